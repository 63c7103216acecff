"""Penalties on the groups' deviations, plain and fused."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from stanmi.linking.joint.structure import Structure
from stanmi.linking.losses import Loss
from stanmi.linking.objectives import pairs_of

PENALTIES = ("lasso", "scad", "ridge")
# SCAD stops growing at this many times its strength. The value is the usual one.
SCAD_FLAT = 3.7
# The lasso's corner is rounded over about 1e-7, so what it holds at zero ends far below this.
ZERO = 1e-5
SHARP = 1e-14


@dataclass(frozen=True)
class Penalty:
    """`size` times the penalty of each deviation or, if fused, of each difference between two groups.

    An item's differences are weighted by one over its number of groups. One strength then means much
    the same plain and fused, and exactly the same for the ridge. Deviations are (group, kind, item).
    """

    name: str
    fused: bool
    structure: Structure
    size: float
    strengths: tuple[float, ...]
    eps: float = SHARP

    @property
    def sparse(self) -> bool:
        return self.name != "ridge"

    @property
    def columns(self) -> slice:
        return slice(self.structure.n_common, self.structure.columns["mean"].start)

    @cached_property
    def weights(self) -> np.ndarray:
        present = self.structure.present
        if not self.fused:
            return self.size * present[:, None]
        pairs = pairs_of(len(present))
        return self.size * (present[pairs.first] * present[pairs.second] / present.sum(axis=0))[:, None]

    def deviations(self, point: np.ndarray) -> np.ndarray:
        return point[:, self.columns].reshape(len(point), len(self.strengths), -1)

    def contrasts(self, point: np.ndarray) -> np.ndarray:
        """What is penalised."""
        deviations, pairs = self.deviations(point), pairs_of(len(point))
        return deviations[pairs.first] - deviations[pairs.second] if self.fused else deviations

    def __call__(self, point: np.ndarray) -> float:
        return float(np.sum(self.weights * self.of(self.contrasts(point))))

    def of(self, x: np.ndarray) -> np.ndarray:
        strength = np.array(self.strengths)[:, None]
        if self.name == "ridge":
            return strength * x**2
        length = Loss(1, self.eps)(x)
        if self.name == "lasso":
            return strength * length
        length = np.minimum(length, SCAD_FLAT * strength)
        return strength * length - np.maximum(length - strength, 0) ** 2 / (2 * (SCAD_FLAT - 1))

    def signs(self, x: np.ndarray) -> np.ndarray:
        return x / Loss(1, self.eps)(x)

    def derivatives(self, x: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope and a curvature for each contrast.

        Newton's method fails at a corner unless the contrasts' signs are unknowns of their own, which
        lag behind (a primal-dual method). SCAD is locally a lasso with a lower strength.
        """
        strength = np.array(self.strengths)[:, None]
        if self.name == "ridge":
            return 2 * self.weights * strength * x, 2 * self.weights * strength * np.ones_like(x)
        length = Loss(1, self.eps)(x)
        if self.name == "scad":
            strength = np.clip((SCAD_FLAT * strength - length) / (SCAD_FLAT - 1), 0, strength)
        scale = self.weights * strength / length
        return scale * x, scale * (1 - signs * x / length)

    def next_signs(self, x: np.ndarray, signs: np.ndarray, change: np.ndarray) -> np.ndarray:
        length = Loss(1, self.eps)(x)
        return np.clip((x + (1 - signs * x / length) * change) / length, -1, 1)

    def centred(self, point: np.ndarray) -> np.ndarray:
        """The same model, with each item's common value moved to the best of the groups' own values.

        With two groups, or two halves, the penalty alone would leave it midway and no deviation at zero.
        """
        deviations, present = self.deviations(point), self.structure.present[:, None]
        gaps = deviations[:, None] - deviations
        each = np.abs(gaps) > ZERO if self.fused else replace(self, eps=0).of(gaps)
        costs = np.where(present, np.sum(each * present, axis=1), np.inf)
        # The first group breaks ties.
        best = (costs <= costs.min(axis=0) * (1 + 1e-6)).argmax(axis=0)
        shift = np.take_along_axis(deviations, best[None], axis=0)
        point = point.copy()
        point[:, self.columns] = ((deviations - shift) * present).reshape(len(point), -1)
        parts = self.structure.parts(point)
        parts["intercept"] += shift[:, 0]
        if "loadings" in parts:
            parts["loading"] *= np.exp(shift[:, 1])
        return point

    def snapped(self, point: np.ndarray) -> np.ndarray:
        """Deviations within rounding of zero, or if fused of each other, made exactly so."""
        point = point.copy()
        deviations = point[:, self.columns]
        deviations[np.abs(deviations) < ZERO] = 0
        if self.fused:
            first_alike = (np.abs(deviations[:, None] - deviations) < ZERO).argmax(axis=1)
            deviations[:] = np.take_along_axis(deviations, first_alike, axis=0)
        return point

    def n_distinct(self, point: np.ndarray) -> int:
        """The degrees of freedom that a sparse penalty's deviations use.

        Each distinct value of an item is one, but for the common value. A set of groups that shares no
        value with the rest gives one back, as its means or SDs then add nothing.
        """
        groups, items = np.nonzero(self.structure.present)
        used = 0
        for deviations in self.deviations(point).swapaxes(0, 1):
            values = deviations[groups, items]
            labels = values if self.fused else (values != 0) * (groups + 1)
            _, value = np.unique(np.column_stack([items, labels]), axis=0, return_inverse=True)
            has = sparse.csr_array((np.ones(len(value)), (groups, value)))
            used += has.shape[1] - deviations.shape[1] - (connected_components(has @ has.T)[0] - 1)
        return used
