"""How many nodes Stan needs to integrate out the row traits, judged on a fit's own draws.

The guide cannot tell: with few rows a loading's draws reach several times its guess.
"""

from collections.abc import Callable
from functools import cache
from itertools import count

import numpy as np

from stanmi.engine.stan import Stan
from stanmi.errors import ConvergenceWarning, warn
from stanmi.grm.layout import Layout
from stanmi.tables import evenly, rms

FEWEST_NODES, MOST_NODES, GROWTH = 7, 150, 1.32
CHECKED_DRAWS = 64
# The SD that the error in a weighted fit's log density may have. A constant error changes no draw.
TOLERANCE = 0.05


def for_bridge(layout: Layout, points: np.ndarray, allowed: float) -> tuple[int, float]:
    return _fewest_within(allowed, rms, layout, points, FEWEST_NODES)


def for_sampling(layout: Layout, points: np.ndarray) -> int:
    """The nodes that these draws were made with, or more if those were too few."""
    n_nodes, error = _fewest_within(TOLERANCE, np.std, layout, points, layout.n_nodes)
    if n_nodes > layout.n_nodes:
        # Too few nodes keep the chains away from where they err most, so the next fit gets a margin.
        return _fewest_within(TOLERANCE / 5, np.std, layout, points, n_nodes)[0]
    if error > TOLERANCE:
        warn(
            f"Even {n_nodes} nodes leave an error of {error:.2f} in the weighted log likelihood, because "
            "some items are very steep. Narrow the prior on `loading`.",
            ConvergenceWarning,
        )
    return n_nodes


def _fewest_within(
    allowed: float, size: Callable[[np.ndarray], float], layout: Layout, points: np.ndarray, fewest: int
) -> tuple[int, float]:
    """The fewest nodes at which the `size` of the log density's errors is allowed, and that size.

    `points` is (chain, draw, parameter). At `MOST_NODES` the search ends, whatever the error.
    """
    points = points.reshape(-1, points.shape[-1])
    points = points[evenly(len(points), CHECKED_DRAWS)]

    def nodes(step: int) -> int:
        return round(fewest * GROWTH**step)

    @cache
    def log_density(step: int) -> np.ndarray:
        program = layout.built(True, nodes(step))
        # A large fit does not keep its effects' points, which are close to standard normal.
        effects = np.random.default_rng(0).standard_normal((len(points), program.size - points.shape[1]))
        with Stan(program) as stan:
            return stan.log_density(np.hstack([points, effects]))[0]

    for step in count():
        # The error falls geometrically, so two steps on it is negligible beside this one's.
        error = size(log_density(step) - log_density(step + 2))
        if error <= allowed or nodes(step + 1) > MOST_NODES:
            break
    return nodes(step), float(error)
