"""Ordinal items: the factors integrated out on an even grid, as the classes of a mixture."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax, ndtr

from stanmi.cfa.values import Values
from stanmi.mixture import Mixture, Patterns, stan_patterns
from stanmi.tables import rms

# The root mean square error allowed in the log likelihood of the whole sample, over posterior draws.
TOLERANCE = 0.1
MOST_NODES = {1: 500, 2: 5_000, 3: 50_000}
WIDEST_SPACING, FINER = 0.9, 0.88
# As in log_between of stan/functions/factor_probit.stan.
PROBABILITY_FLOOR = 1e-14


@dataclass(frozen=True)
class Grid:
    """Nodes within `radius` SDs of a group's mean, on its factors made independent and standard.

    A person's likelihood is a narrow smooth peak, which even spacing integrates with far fewer nodes than
    Gauss-Hermite rules need.
    """

    n_factors: int
    spacing: float
    radius: float

    @cached_property
    def nodes(self) -> np.ndarray:
        reach = int(self.radius / self.spacing)
        lattice = np.indices((2 * reach + 1,) * self.n_factors).reshape(self.n_factors, -1).T - reach
        # The duals of the densest packings (hexagonal, body-centred) need the fewest nodes for an accuracy.
        dual = np.linalg.cholesky((np.eye(self.n_factors) + 1) / 2)
        nodes = self.spacing * lattice @ np.linalg.inv(dual).T
        return nodes[np.linalg.norm(nodes, axis=1) <= self.radius]

    @cached_property
    def log_weights(self) -> np.ndarray:
        return log_softmax(-0.5 * (self.nodes**2).sum(axis=1))

    def __len__(self) -> int:
        return len(self.nodes)

    def describe(self) -> str:
        return f"{len(self):,} quadrature nodes"

    def finer(self) -> "Grid":
        """A grid whose own error is negligible beside this one's."""
        return replace(self, spacing=self.spacing * FINER**3, radius=self.radius + 1.2)

    def stan_data(self, patterns: Patterns, weights: np.ndarray, n_groups: int) -> dict[str, Any]:
        weight = np.bincount(patterns.of_row, weights, len(patterns)) * (patterns.answers >= 0).any(axis=1)
        x = patterns.covariates
        products = [x.T * (weight * (patterns.group == g)) @ x for g in range(n_groups if x.size else 0)]
        return stan_patterns(patterns, weights, len(self), n_groups) | {
            "n_nodes": len(self),
            "node": self.nodes,
            "node_log_weight": self.log_weights,
            "predictor_products": products,
        }

    def _mixture(self, values: Values) -> Mixture:
        items = values.items
        item = items.threshold_item

        def tables(draws: slice, group: int) -> tuple[np.ndarray, np.ndarray]:
            own = values[draws, group]
            root = own.factor_root()
            location = own.response_mean()[:, None] + self.nodes @ (own.loading @ root).mT
            below = ndtr(
                (own.threshold[:, None] - location[..., item]) / np.sqrt(own.residual_variance)[:, None, item]
            )
            below = np.concatenate([below, np.broadcast_to([0, 1], (*below.shape[:2], 2))], axis=2)
            table = np.log(below[..., items.cuts[1]] - below[..., items.cuts[0]] + PROBABILITY_FLOOR)
            # Moving a normal's mean by m adds node * m - m^2 / 2 to each node's log weight.
            table = np.concatenate([table, self.nodes @ np.linalg.solve(root, own.regression)], axis=2)
            return table, np.broadcast_to(self.log_weights, table.shape[:2])

        return Mixture(tables, len(self), np.zeros(values.intercept.shape[:2]))

    def log_likelihood(self, values: Values, patterns: Patterns, chosen: np.ndarray) -> np.ndarray:
        """(draws, chosen patterns)."""
        result = self._mixture(values).log_likelihood(patterns, chosen)
        for g in np.unique(patterns.group[chosen]) if patterns.covariates.size else ():
            own = patterns.group[chosen] == g
            result[:, own] -= 0.5 * _squared_shift(values[:, g], patterns.covariates[chosen[own]])
        return result

    def score_moments(self, values: Values, patterns: Patterns) -> np.ndarray:
        """The first and second moments of each pattern's factors, over all draws: (2, patterns, factors)."""
        # New rows may have predictors beyond those that the grid was chosen for.
        grid = replace(self, radius=max(self.radius, 5, largest_shift(values, patterns) + 4))
        moments = np.zeros((len(patterns), 2 * self.n_factors))
        for places, draws, joint, _ in grid._mixture(values).joint(patterns, np.arange(len(patterns))):
            own = values[draws, patterns.group[places[0]]]
            factors = own.factor_mean[:, None] + grid.nodes @ own.factor_root().mT
            powers = np.concatenate([factors, factors**2], axis=2)
            moments[places] += (joint.mT @ powers / joint.sum(axis=1)[..., None]).sum(axis=0)
        return np.array(np.hsplit(moments, 2)) / len(values)

    def suited(self, values: Values, patterns: Patterns, weights: np.ndarray, tolerance: float) -> "Grid":
        """The smallest grid that is accurate for these draws, or the largest that is affordable."""
        total = cache(totals_under(values, patterns, weights))
        wide = max(6, largest_shift(values, patterns) + 4.5)
        grid = Grid(self.n_factors, WIDEST_SPACING, wide)
        while True:
            following = replace(grid, spacing=round(grid.spacing * FINER, 6))
            exact = total(replace(grid, spacing=round(following.spacing * FINER, 6)))
            if rms(total(grid) - exact) <= 0.7 * tolerance or len(following) > MOST_NODES[self.n_factors]:
                break
            grid = following
        for radius in np.arange(wide - 2, wide, 0.25):
            if rms(total(narrow := replace(grid, radius=float(radius))) - exact) <= tolerance:
                return narrow
        return grid


def first_grid(loading: np.ndarray) -> Grid:
    """A grid for a sample whose loadings (items by factors) are about these."""
    posterior_sd = (1 + 0.75 * np.linalg.norm(loading, 2) ** 2) ** -0.5
    return Grid(loading.shape[1], float(np.clip(1.3 * posterior_sd, 0.15, 0.6)), 5)


def _squared_shift(own: Values, predictors: np.ndarray) -> np.ndarray:
    """(draws, rows): the squared distance, in SDs, that the predictors move each row's factors."""
    effect = np.linalg.solve(own.factor_root(), own.regression)
    return sum((effect[:, f] @ predictors.T) ** 2 for f in range(effect.shape[1]))  # type: ignore[return-value]


def largest_shift(values: Values, patterns: Patterns) -> float:
    if not patterns.covariates.size:
        return 0
    some, groups = values.spaced(20), np.unique(patterns.group)
    shifts = [_squared_shift(some[:, g], patterns.covariates[patterns.group == g]).max() for g in groups]
    return float(np.sqrt(max(shifts)))


def totals_under(values: Values, patterns: Patterns, weights: np.ndarray) -> Callable[[Any], np.ndarray]:
    """A function from a rule of integration to the whole sample's log likelihood at each draw."""
    weight = np.bincount(patterns.of_row, weights, len(patterns))
    used = np.flatnonzero((weight > 0) & (patterns.answers >= 0).any(axis=1))
    return lambda rule: rule.log_likelihood(values, patterns, used) @ weight[used]
