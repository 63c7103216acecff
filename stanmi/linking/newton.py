"""Newton's method for a batch of linking problems."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from stanmi.linking.losses import Loss
from stanmi.linking.objectives import Objective

# Numbers in one batch's largest array: small enough to stay in the processor's cache.
BATCH = 50_000
MOST_STEPS = 500
# The powers at which `Objective.collapsed` needs watching.
COLLAPSES_BELOW = 0.25
# Stop when a step promises less than this share of the objective.
ROUGH, FINE = 1e-5, 1e-11
RIDGE = 1e-12


class Minima(NamedTuple):
    points: np.ndarray
    values: np.ndarray
    converged: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Minima"]) -> "Minima":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Minima":
        return Minima(*(field[rows] for field in self))

    def best(self) -> "Minima":
        return self.take(np.array([self.values.argmin()]))

    def improve(self, rows: np.ndarray, found: "Minima") -> np.ndarray:
        """Replace those of `rows` that `found` betters by more than rounding, and return them."""
        lower = found.values < self.values[rows] * (1 - 1e-9)
        for old, new in zip(self, found, strict=True):
            old[rows[lower]] = new[lower]
        return rows[lower]


def batches(objective: Objective, n: int) -> list[tuple[Objective, np.ndarray]]:
    """`n` starts or draws, a few rows at a time, each with its own part of the objective."""
    parts = np.array_split(np.arange(n), min(n, n * objective.size // BATCH + 1))
    return [(objective.draws(rows), rows) for rows in parts]


def in_batches(objective: Objective, n: int, work: Callable[[Objective, np.ndarray], Minima]) -> Minima:
    return Minima.joined(work(*batch) for batch in batches(objective, n))


def minimise(objective: Objective, starts: np.ndarray, losses: list[Loss], tolerance: float = FINE) -> Minima:
    """Descend from each start under each loss in turn. With several draws, start b belongs to draw b."""

    def anneal(some: Objective, rows: np.ndarray) -> Minima:
        points = starts[rows]
        for loss in losses[:-1]:
            points = descend(some, points, loss, ROUGH).points
        return descend(some, points, losses[-1], tolerance)

    return in_batches(objective, len(starts), anneal)


def descend(objective: Objective, starts: np.ndarray, loss: Loss, tolerance: float) -> Minima:
    """Each step uses a blend of the Hessian and its bound, whose steps are slow but sure.

    `caution` is the bound's share. It falls after a step that went down, and rises after one that did not.
    """
    points = starts.copy()
    here = objective.local(points, loss)
    caution = np.full(len(points), 0.1)
    active = np.arange(len(points))
    for _ in range(MOST_STEPS):
        steps = np.empty((len(active), points.shape[1]))
        for row, b in enumerate(active):
            steps[row], caution[b] = step(
                objective, here.gradient[b], here.hessian[b], here.bound[b], caution[b]
            )
        promise = np.einsum("bp,bp->b", steps, here.gradient[active])
        # Far from a minimum the loss can be almost flat, and a full step would overflow the SDs.
        if objective.slopes is None:
            steps /= np.maximum(1, np.abs(steps).max(axis=1, keepdims=True))
        # The second condition is for power 0, whose loss can reach zero.
        going = (promise > tolerance * here.value[active]) & (promise > 1e-15)
        if objective.slopes is None and loss.power < COLLAPSES_BELOW:
            collapsed = objective.draws(active).collapsed(points[active])
            here.value[active[collapsed]] = np.inf
            going &= ~collapsed
        active, steps = active[going], steps[going]
        if not len(active):
            break
        with np.errstate(over="ignore", invalid="ignore"):
            there = objective.draws(active).local(points[active] - steps, loss)
        lower = there.value < here.value[active]
        points[active[lower]] -= steps[lower]
        for old, new in zip(here, there, strict=True):
            old[active[lower]] = new[lower]
        caution[active] = np.where(lower, caution[active] / 5, 3 * caution[active] + 0.2)
    return Minima(points, here.value, np.isfinite(here.value) & ~np.isin(np.arange(len(points)), active))


def step(
    objective: Objective, gradient: np.ndarray, hessian: np.ndarray, bound: np.ndarray, caution: float
) -> tuple[np.ndarray, float]:
    """The step for the least caution, from the one given, at which the blend is positive definite."""
    while caution < 1:
        if (solution := objective.solve(hessian + caution * (bound - hessian), gradient)) is not None:
            return solution, caution
        caution = 2 * caution + 0.05
    # Where a group is far from all the rest, a nearly bounded loss leaves even the bound singular.
    solution = objective.solve(bound + RIDGE * bound.max() * objective.identity(), gradient)
    return (0 * gradient if solution is None else solution / caution), caution
