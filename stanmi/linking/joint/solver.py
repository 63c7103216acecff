"""Fisher scoring for the joint model, in time that grows with the number of groups, not its cube."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from stanmi.linking.joint.discrepancies import Discrepancy, Misfit
from stanmi.linking.joint.penalties import Penalty
from stanmi.linking.joint.structure import Structure
from stanmi.linking.objectives import pairs_of

MOST_STEPS = 1_000
MOST_HALVINGS = 40
# Relative to the curvature. Deviations are redundant with the other parameters until a penalty holds them.
DAMPING = 1e-7
# Stop when a step promises less than this share of the objective.
ROUGH, FINE = 1e-8, 1e-14


class Solution(NamedTuple):
    point: np.ndarray
    misfit: float
    value: float
    converged: bool


class Equations:
    """The equations of one step. Each group's own parameters are eliminated before the shared ones.

    The common parameters are shared, and so are the deviations when a fused penalty ties them together.
    """

    def __init__(self, structure: Structure, point: np.ndarray, misfit: Misfit) -> None:
        jacobian = structure.jacobian(point)
        groups, own, _ = jacobian.shape
        self.gradient = (misfit.gradient.reshape(groups, 1, own) @ jacobian)[:, 0]
        self.curvature = jacobian.mT @ (misfit.curvature.reshape(groups, own, own) @ jacobian)
        self.diagonal = np.einsum("gpp->gp", self.curvature)
        self.diagonal += DAMPING * self.diagonal + 1e-10 * DAMPING * self.diagonal.max(axis=0) + 1e-300
        self.places = np.tile(np.arange(structure.n_common), (groups, 1))
        self.between: np.ndarray | None = None

    def penalise(self, penalty: Penalty, slopes: np.ndarray, bends: np.ndarray) -> None:
        groups, common = self.places.shape
        slopes, bends = slopes.reshape(len(slopes), -1), bends.reshape(len(bends), -1)
        if penalty.fused:
            pairs = pairs_of(groups)
            self.between = bends
            self.places = np.hstack(
                [self.places, common + np.arange(groups * bends.shape[1]).reshape(groups, -1)]
            )
            slopes, bends = pairs.signed_total @ slopes, pairs.total @ bends
        self.gradient[:, penalty.columns] += slopes
        self.diagonal[:, penalty.columns] += bends

    def step(self) -> np.ndarray:
        k = self.places.shape[1]
        crossed = self.curvature[:, k:, :k]
        solved = np.linalg.solve(
            self.curvature[:, k:, k:], np.concatenate([crossed, self.gradient[:, k:, None]], axis=2)
        )
        reduced = self.gradient[:, :k] - (crossed.mT @ solved[..., k:])[..., 0]
        matrix, vector = self._shared(solved[..., :k]), np.bincount(self.places.ravel(), reduced.ravel())
        _, shared, failed = dposv(matrix, vector)
        shared = (np.linalg.lstsq(matrix, vector)[0] if failed else shared)[self.places]
        return -np.hstack([shared, solved[..., k] - (solved[..., :k] @ shared[..., None])[..., 0]])

    def own_variances(self) -> np.ndarray:
        """The diagonal of the inverse curvature for the groups' own parameters, without fusion."""
        k = self.places.shape[1]
        inverse = np.linalg.inv(self.curvature[:, k:, k:])
        solved = inverse @ self.curvature[:, k:, :k]
        return inverse.diagonal(axis1=1, axis2=2) + np.sum(
            solved @ np.linalg.inv(self._shared(solved)) * solved, axis=2
        )

    def _shared(self, solved: np.ndarray) -> np.ndarray:
        k, size = self.places.shape[1], self.places.max() + 1
        blocks = self.curvature[:, :k, :k] - self.curvature[:, :k, k:] @ solved
        cells = self.places[:, :, None] * size + self.places[:, None]
        matrix = np.bincount(cells.ravel(), blocks.ravel(), size * size).reshape(size, size)
        if self.between is not None:
            pairs, deviations = pairs_of(len(blocks)), self.places[:, -self.between.shape[1] :]
            first, second = deviations[pairs.first], deviations[pairs.second]
            matrix[first, second] = matrix[second, first] = -self.between
        return matrix


def solve(
    structure: Structure,
    discrepancy: Discrepancy,
    point: np.ndarray,
    penalty: Penalty | None = None,
    tolerance: float = FINE,
) -> Solution:
    def evaluate(point: np.ndarray) -> tuple[Misfit, float]:
        misfit = discrepancy(structure.own(point))
        return misfit, misfit.value + (penalty(point) if penalty else 0)

    misfit, value = evaluate(point)
    if penalty:
        signs = penalty.signs(penalty.contrasts(point))
    for _ in range(MOST_STEPS):
        equations = Equations(structure, point, misfit)
        if penalty:
            contrasts = penalty.contrasts(point)
            equations.penalise(penalty, *penalty.derivatives(contrasts, signs))
        step = equations.step() * structure.free
        promise = -np.sum(step * equations.gradient)
        if promise <= tolerance * abs(value) or np.abs(step).max() < 1e-10:
            return Solution(point, misfit.value, value, True)
        if penalty:
            signs = penalty.next_signs(contrasts, signs, penalty.contrasts(step))
        # The items are standardised, so no step needs to be longer than 1.
        length = min(1, 1 / np.abs(step).max())
        for _ in range(MOST_HALVINGS):
            new_misfit, new_value = evaluate(point + length * step)
            if new_value < value - length * promise / 10:
                break
            length /= 2
        else:
            # Rounding hides what is left to gain.
            return Solution(point, misfit.value, value, bool(promise <= ROUGH * abs(value)))
        point, misfit, value = point + length * step, new_misfit, new_value
    return Solution(point, misfit.value, value, False)
