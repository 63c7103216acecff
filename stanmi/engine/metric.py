"""Estimates of the posterior's covariance, which NUTS takes as its inverse metric."""

import numpy as np

from stanmi.engine.stan import Stan

# Stan factorises a dense metric at every iteration, which stops paying at about this many parameters.
LARGEST_DENSE = 700
# The curvature at a mode says nothing reliable about directions flatter than this.
FLATTEST = 0.5


def power(matrix: np.ndarray, exponent: float, floor: float = 1e-12) -> np.ndarray:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (vectors * np.maximum(np.abs(values), floor) ** exponent) @ vectors.T


def pack(dense: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """A metric that is dense in its first parameters and diagonal in the rest, as one vector."""
    return np.append(dense, diagonal)


def unpack(packed: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    return packed[: block**2].reshape(block, block), packed[block**2 :]


def updated(points: np.ndarray, gradients: np.ndarray, previous: np.ndarray, block: int) -> np.ndarray:
    """`from_draws`, for a metric that is packed unless `block` is 0."""
    if not block:
        return from_draws(points, gradients, previous)
    dense, diagonal = unpack(previous, block)
    return pack(
        from_draws(points[:, :block], gradients[:, :block], dense),
        from_draws(points[:, block:], gradients[:, block:], diagonal),
    )


def from_curvature(stan: Stan, mode: np.ndarray, block: int | None = None) -> np.ndarray:
    """The inverse of the Hessian in all or the first `block` parameters, by differencing gradients."""
    step = 1e-5
    gradient = stan.log_density(np.vstack([mode, mode + step * np.eye(block or len(mode), len(mode))]))[1][
        :, :block
    ]
    return power(np.nan_to_num(gradient[0] - gradient[1:]) / step, -1, FLATTEST)


def from_draws(points: np.ndarray, gradients: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """The geometric mean of the points' covariance and the inverse of their gradients' covariance.

    For a normal target the two estimates err in opposite directions, so the mean is exact from one more
    point than there are dimensions. Directions that the points do not span keep `previous`, which is a
    matrix or a diagonal, as the result is.
    """
    points, gradients = points - points.mean(axis=0), gradients - gradients.mean(axis=0)
    pseudo_draws = 5
    if previous.ndim == 1:
        spread = (points**2).sum(axis=0) + pseudo_draws * previous
        return np.sqrt(spread / ((gradients**2).sum(axis=0) + pseudo_draws / previous))
    root = np.linalg.cholesky(previous)
    points, gradients = np.linalg.solve(root, points.T), root.T @ gradients.T
    ridge = pseudo_draws * np.eye(len(root))
    spread, information = points @ points.T + ridge, gradients @ gradients.T + ridge
    half, inverse_half = power(information, 0.5), power(information, -0.5)
    estimate = root @ inverse_half @ power(half @ spread @ half, 0.5) @ inverse_half @ root.T
    return (estimate + estimate.T) / 2
