"""Looking inside a Stan program at one point."""

import numpy as np

from stanmi.engine.stan import Output, Stan


def evaluate(model, point):
    """The log density, and everything the program writes out there as a posterior of one draw."""
    with Stan(model.program()) as stan:
        written = stan.transform(point)
        return stan.log_density(point[None])[0][0], Output(written.columns, written.values[None])


def log_jacobian(model, point, constrained, step=1e-3):
    """Of `constrained(output)` with respect to the point, by fourth-order differences."""
    offsets = np.array([-2, -1, 1, 2]) * step
    points = (point + offsets[:, None, None] * np.eye(len(point))).reshape(-1, len(point))
    with Stan(model.program()) as stan:
        values = np.array([constrained(output) for output in stan.each(stan.transform, points)])
    jacobian = np.tensordot([1, -8, 8, -1], values.reshape(4, len(point), -1), 1) / (12 * step)
    return np.linalg.slogdet(jacobian)[1]
