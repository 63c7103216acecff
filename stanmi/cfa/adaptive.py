"""Ordinal items with too many factors for a grid: nodes placed about each person's own posterior mode."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import chdtri, logsumexp, ndtr, ndtri, softmax

from stanmi.cfa.quadrature import PROBABILITY_FLOOR, totals_under
from stanmi.cfa.values import Values, batches
from stanmi.mixture import Patterns
from stanmi.probit import interval_derivatives
from stanmi.tables import rms

FEWEST_NODES, MOST_NODES = 64, 2048
# Nodes reach this much further than a normal's, since a person's posterior has the longer tails.
WIDER = 1.25
TURNS = 1009


@lru_cache(16)
def normal_rule(n_factors: int, size: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Quasi-random nodes and weights for a standard normal, exact up to its third moments."""
    # Importing scipy.stats takes longer than many fits.
    from scipy.stats.qmc import Sobol

    half = ndtri(Sobol(n_factors, rng=seed).random(size // 2))
    # Turning the nodes cannot average out an error in their radii, so those are made exact quantiles.
    radius = np.linalg.norm(half, axis=1)
    beyond = 1 - (radius.argsort().argsort() + 0.5) / len(half)
    half *= (WIDER * np.sqrt(chdtri(n_factors, beyond)) / radius)[:, None]
    nodes = np.vstack([half, -half])
    weights = softmax(-0.5 * (1 - WIDER**-2) * (nodes**2).sum(axis=1))
    return np.linalg.solve(np.linalg.cholesky(nodes.T * weights @ nodes), nodes.T).T, weights


def _problem(
    own: Values, patterns: Patterns, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one draw and group: the ends of each answer's interval, and the slopes on standard factors."""
    answers, sd = patterns.answers[chosen], np.sqrt(own.residual_variance)
    mean = own.intercept + own.expected_factors(patterns.covariates[chosen]) @ own.loading.T
    lower, upper = (edge[own.items.lowest + answers] for edge in own.items.edges(own.threshold))
    lower, upper = np.where(answers < 0, -np.inf, lower), np.where(answers < 0, np.inf, upper)
    lower, upper = (((edge - mean) / sd).clip(-1e3, 1e3) for edge in (lower, upper))
    return lower, upper, own.loading @ own.factor_root() / sd[:, None]


def _peaks(
    lower: np.ndarray, upper: np.ndarray, slope: np.ndarray, mode: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each person's mode, and a root of the covariance there, by Newton's method."""
    for _ in range(steps):
        location = mode @ slope.T
        _, score, curvature = interval_derivatives(lower - location, upper - location)
        covariance = np.linalg.inv(np.eye(slope.shape[1]) + slope.T * curvature[:, None] @ slope)
        mode = mode + (covariance @ (score @ slope - mode)[..., None])[..., 0]
    return mode, np.linalg.cholesky(covariance)


@dataclass(frozen=True)
class Adaptive:
    """Adaptive quadrature with `size` nodes a person. It has the methods of a `Grid`."""

    size: int = 256
    seed: int = 0

    def describe(self) -> str:
        return f"{self.size:,} adaptive nodes a person"

    def finer(self) -> "Adaptive":
        return Adaptive(4 * self.size, self.seed + 1)

    def _joint(
        self, values: Values, patterns: Patterns, chosen: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Chunks of (draw, places in `chosen`, the factors at each node, their log joint probability)."""
        nodes, weights = normal_rule(len(values.structure.factors), self.size, self.seed)
        log_weights = np.log(weights) + 0.5 * (nodes**2).sum(axis=1)
        average, n_factors = values.average(), nodes.shape[1]
        # Turning the nodes by person keeps their errors from all pointing one way.
        rng = np.random.default_rng(self.seed)
        turns = np.linalg.qr(rng.standard_normal((TURNS, n_factors, n_factors)))[0]
        turn_of = patterns.answers @ rng.integers(TURNS, size=len(values.items)) % TURNS
        for g in np.unique(patterns.group[chosen]):
            members = np.flatnonzero(patterns.group[chosen] == g)
            for batch in batches(len(members), 8 * self.size * len(values.items)):
                people = chosen[members[batch]]
                start = np.zeros((len(people), n_factors))
                start = _peaks(*_problem(average[g], patterns, people), start, 8)[0]
                for d in range(len(values)):
                    own = values[d, g]
                    lower, upper, slope = _problem(own, patterns, people)
                    mode, root = _peaks(lower, upper, slope, start, 2)
                    z = mode[:, None] + nodes @ (root @ turns[turn_of[people]]).mT
                    location = z @ slope.T
                    mass = ndtr(upper[:, None] - location) - ndtr(lower[:, None] - location)
                    prior = log_weights - 0.5 * (z**2).sum(axis=2) + np.linalg.slogdet(root)[1][:, None]
                    expected = own.expected_factors(patterns.covariates[people])
                    factors = expected[:, None] + z @ own.factor_root().T
                    yield d, members[batch], factors, prior + np.log(mass + PROBABILITY_FLOOR).sum(axis=2)

    def log_likelihood(self, values: Values, patterns: Patterns, chosen: np.ndarray) -> np.ndarray:
        result = np.empty((len(values), len(chosen)))
        for d, places, _, joint in self._joint(values, patterns, chosen):
            result[d, places] = logsumexp(joint, axis=1)
        return result

    def score_moments(self, values: Values, patterns: Patterns) -> np.ndarray:
        moments = np.zeros((2, len(patterns), len(values.structure.factors)))
        for _, places, factors, joint in self._joint(values, patterns, np.arange(len(patterns))):
            moments[:, places] += np.einsum("nq,knqf->knf", softmax(joint, axis=1), [factors, factors**2])
        return moments / len(values)

    def suited(self, values: Values, patterns: Patterns, weights: np.ndarray, tolerance: float) -> "Adaptive":
        total, rule = totals_under(values, patterns, weights), Adaptive(FEWEST_NODES)
        while rule.size < MOST_NODES and rms(total(rule) - total(rule.finer())) > tolerance:
            rule = Adaptive(2 * rule.size)
        return rule


def sample_scores(values: Values, patterns: Patterns, rng: np.random.Generator) -> np.ndarray:
    """One draw of each row's factors, given `values` that hold one draw: a node picked by its weight."""
    n_factors = len(values.structure.factors)
    rule = Adaptive(128 if n_factors < 3 else 512, int(rng.integers(2**31)))
    scores = np.empty((len(patterns.of_row), n_factors))
    for _, places, factors, joint in rule._joint(values, patterns, patterns.of_row):
        picked = (joint + rng.gumbel(size=joint.shape)).argmax(axis=1)
        scores[places] = factors[np.arange(len(places)), picked]
    return scores
