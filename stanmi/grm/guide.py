"""Rough estimates, from which the Stan program centres and scales what it samples.

Nothing here changes the posterior: a poor guide only slows the sampler. Everything is on the probit
scale, where a trait reaches the items through `direction`, and takes time in proportion to the rows.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import ndtri, softmax

from stanmi.grm.facets import combine
from stanmi.mixture import distinct_rows
from stanmi.probit import density, interval, interval_derivatives, with_ends

# Keeps a row's precision positive when its items have no loading. The Stan program adds the same.
LEAST_PRECISION = 0.02
NO_INFORMATION = 1e4
GRID = np.linspace(-5, 5, 61)


def one_factor(answers: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Loadings on a standard normal trait and thresholds, from the covariances of normal scores."""
    given, scores, cuts = answers >= 0, np.zeros(answers.shape), []
    for i, size in enumerate(sizes):
        counts = np.bincount(answers[given[:, i], i], minlength=size) + 0.5
        cuts.append(ndtri(counts.cumsum()[:-1] / counts.sum()))
        score = -np.diff(density(with_ends(cuts[i]))) / (counts / counts.sum())
        # Dividing by the score's variance undoes most of the attenuation from having few categories.
        scores[:, i] = np.append(score / np.average(score**2, weights=counts), 0)[answers[:, i]]
    apart = 1 - np.eye(len(sizes))
    pairs = (given.T.astype(float) @ given) * apart
    products = (scores.T @ scores) * apart
    correlations = np.clip(products / (pairs + 5), -0.9, 0.9)
    leading = np.linalg.eigh(correlations)[1][:, -1]
    loading = np.where(leading * np.sign(leading.sum() or 1) < 0, -0.7, 0.7)
    for _ in range(50):
        fitted = (products @ loading + 3 * loading) / (pairs @ loading**2 + 3)
        loading = np.clip((loading + fitted) / 2, -0.95, 0.95)
    stretch = 1 / np.sqrt(1 - loading**2)
    return loading * stretch, [cut * factor for cut, factor in zip(cuts, stretch, strict=True)]


def trait_posterior(answers: np.ndarray, loading: np.ndarray, cuts: list[np.ndarray]) -> np.ndarray:
    """(rows, GRID) in the single-level model."""
    joint = np.tile(-(GRID**2) / 2, (len(answers), 1))
    for slope, cut, own in zip(loading, cuts, answers.T, strict=True):
        ends = with_ends(cut)[:, None] - slope * GRID
        joint += np.vstack([np.log(interval(ends[:-1], ends[1:])), 0 * GRID])[own]
    return softmax(joint, axis=1)


def single_level(answers: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """`one_factor`, which is well off for lopsided items, improved by EM on a few thousand of the rows."""
    loading, cuts = one_factor(answers, sizes)
    answers = answers[:: 1 + len(answers) // 3000]
    for _ in range(25 if len(sizes) > 1 else 0):
        posterior = trait_posterior(answers, loading, cuts)
        for i, cut in enumerate(cuts):
            counts = (answers[:, i] == np.arange(sizes[i])[:, None]) @ posterior
            ends = with_ends(cut)[:, None] - loading[i] * GRID
            p, height = interval(ends[:-1], ends[1:]) + 1e-12, density(ends)
            # The derivatives of each category's probability in the loading and in each threshold.
            on_cuts = np.diff(np.eye(len(ends))[1:-1, :, None] * height, axis=1)
            slopes = np.concatenate([-np.diff(height, axis=0)[None] * GRID, on_cuts]).reshape(sizes[i], -1)
            information = (slopes * (counts.sum(axis=0) / p).ravel()) @ slopes.T + np.eye(sizes[i])
            step = np.linalg.solve(information, slopes @ (counts / p).ravel()).clip(-0.3, 0.3)
            loading[i] = np.clip(loading[i] + step[0], -6, 6)
            gaps = np.maximum(np.diff(cut + step[1:]), np.maximum(np.diff(cut) / 2, 0.01))
            cuts[i] = np.cumsum([cut[0] + step[1], *gaps])
    return loading, cuts


def orientation(answers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Weights whose product with the loadings is kept positive: the trait runs with most of the items."""
    signs = np.where(one_factor(answers, sizes)[0] < 0, -1.0, 1.0)
    return signs * np.sign(signs.sum() or signs[0]) / len(sizes)


@dataclass(frozen=True)
class Sites:
    """Each response as a normal observation, `target` with `precision`, of its item's linear predictor.

    Both are (patterns, items). `pattern` gives each row's pattern, and `expected` each pattern's trait.
    """

    answers: np.ndarray
    pattern: np.ndarray
    precision: np.ndarray
    target: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, answers: np.ndarray, loading: np.ndarray, cuts: list[np.ndarray]) -> "Sites":
        first, pattern = distinct_rows(answers) if len(answers) else (np.zeros(0, dtype=int),) * 2
        answers = answers[first]
        posterior = trait_posterior(answers, loading, cuts)
        expected, (score, precision) = posterior @ GRID, np.zeros((2, *answers.shape))
        for i, (cut, own) in enumerate(zip(cuts, answers.T, strict=True)):
            ends, given = with_ends(cut)[:, None] - loading[i] * GRID, np.flatnonzero(own >= 0)
            _, first_derivative, curvature = interval_derivatives(ends[:-1], ends[1:])
            score[given, i] = (posterior @ first_derivative.T)[given, own[given]]
            precision[given, i] = (posterior @ curvature.T)[given, own[given]]
        target = expected[:, None] * loading + score / np.maximum(precision, 1e-9)
        return cls(answers, pattern, precision, target, expected)


class Guide:
    """Item parameters, then a linear mixed model for each row's trait as its responses alone show it.

    `levels` has the codes of the facets that add to the trait, and `n_levels` their sizes. `stand_in` is
    the position of the facet that replaces the row trait. `variance` is (1, the row trait's, each facet's).
    """

    def __init__(
        self,
        answers: np.ndarray,
        sizes: np.ndarray,
        key: np.ndarray,
        x: np.ndarray,
        levels: list[np.ndarray],
        n_levels: list[int],
        stand_in: int | None,
    ) -> None:
        self.levels, self.n_levels, self.n_rows = levels, n_levels, len(answers)
        loading, self.cuts = single_level(answers, sizes)
        loading = np.sign(key) * np.maximum(np.abs(loading), 0.15)
        self.direction = loading / (key @ loading)
        self.sites = sites = Sites.of(answers, loading, self.cuts)
        self.precision = (sites.precision @ self.direction**2 + LEAST_PRECISION)[sites.pattern]
        self.observed = observed = ((sites.precision * sites.target) @ self.direction)[
            sites.pattern
        ] / self.precision

        total = float(key @ loading) ** 2
        weight = 1 / (1 / self.precision + total)
        self.coefficient = np.linalg.solve((x.T * weight) @ x + np.eye(x.shape[1]), x.T @ (weight * observed))
        regression = x @ self.coefficient
        total = max(total - (regression**2).sum() / max(1, self.n_rows), 0.1 * total)
        facets = np.clip(self._facet_variances(observed - regression, weight), 1e-3 * total, total)
        row = max(total - facets.sum(), 0.1 * total) if stand_in is None else 0.0
        if stand_in is not None:
            facets[stand_in] = max(facets[stand_in], 0.1 * total)
        self.variance = np.array([1, row, *facets])
        self.unit = np.sqrt(row if stand_in is None else facets[stand_in])
        self.weight = 1 / (1 / self.precision + row)
        self.effects, self.residual = self._backfit(observed - regression)
        self.trait = observed - self.residual

    def _facet_variances(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Two rows that share a level have a mean product of the variances of all the facets they share."""
        n = len(self.levels)
        if not n or not self.n_rows:
            return np.full(n, 0.3)
        products, shared = np.zeros(n), np.zeros((n, n))
        for f, own in enumerate(self.levels):
            scaled = weight / np.sqrt(np.bincount(own)[own])
            products[f] = _over_pairs(own, scaled * values)
            shared[f] = [_over_pairs(combine([own, other], self.n_rows), scaled) for other in self.levels]
        size = np.diag(shared) + 1e-9
        return scipy.optimize.nnls(shared / size[:, None], products / size)[0]

    def _backfit(self, values: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        effects = [np.zeros(n) for n in self.n_levels]
        for _ in range(20):
            for f, (own, n) in enumerate(zip(self.levels, self.n_levels, strict=True)):
                values = values + effects[f][own]
                precision = np.bincount(own, self.weight, n) + 1 / self.variance[2 + f]
                effects[f] = np.bincount(own, self.weight * values, n) / precision
                values = values - effects[f][own]
        return effects, values

    def level_noise(self, f: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How a level's mean residual, given the facets before it, departs from the level's effect.

        Returns each row's share in that mean; each level's expected departure, which is what other rows say
        about its levels of later facets; and the departure's variance as multiples of `variance`.
        """
        own, n = self.levels[f], self.n_levels[f]
        share = self.weight / np.bincount(own, self.weight, n)[own]
        offset, noise = np.zeros(n), np.zeros((n, len(self.variance)))
        noise[:, 0] = np.bincount(own, share**2 / self.precision, n)
        noise[:, 1] = np.bincount(own, share**2, n)
        noise[noise[:, 1] == 0, 0] = NO_INFORMATION
        for later in range(f + 1, len(self.levels)):
            theirs, variance = self.levels[later], self.variance[2 + later]
            both = combine([own, theirs], self.n_rows)
            information, evidence = (
                np.bincount(theirs, values)[theirs] - np.bincount(both, values)[both]
                for values in (self.weight, self.weight * (self.residual + self.effects[later][theirs]))
            )
            unexplained = 1 / (1 + variance * np.maximum(information, 0))
            offset += np.bincount(own, share * variance * unexplained * evidence, n)
            noise[:, 2 + later] = np.bincount(own, share * np.bincount(both, share)[both] * unexplained, n)
        return share, offset, noise

    def beside(self, i: int) -> np.ndarray:
        """(patterns, thresholds): a response's target moves with the thresholds on either side of it."""
        n = len(self.cuts[i])
        beside = np.eye(n + 1, n) + np.eye(n + 1, n, -1)
        return (beside / beside.sum(axis=1, keepdims=True))[self.sites.answers[:, i]]

    def shared_scores(self, item_scores: np.ndarray) -> np.ndarray:
        """Each row's gradient in the loadings on the row trait, those on the facets, and the thresholds."""
        slopes, shifts = np.split(item_scores, 2, axis=1)
        cuts = [shift[:, None] * self.beside(i)[self.sites.pattern] for i, shift in enumerate(shifts.T)]
        return np.hstack([slopes * (self.variance[1] > 0), -shifts * self.trait[:, None], *cuts])

    def item_scores(self) -> np.ndarray:
        """(rows, 2 x items): each row's gradient in its slope effects and then its threshold effects."""
        precision, target = self.sites.precision[self.sites.pattern], self.sites.target[self.sites.pattern]
        row = self.variance[1]
        spread = 1 / (1 + row * self.precision)
        alpha = np.sqrt(row) * self.precision * spread * self.residual
        pull = precision * (target - np.outer(self.trait + np.sqrt(row) * alpha, self.direction))
        slopes = alpha[:, None] * pull - precision * np.outer(np.sqrt(row) * spread, self.direction)
        return np.hstack([slopes, -pull])


def _over_pairs(codes: np.ndarray, values: np.ndarray) -> float:
    """The sum of products over ordered pairs of different rows with the same code."""
    return float((np.bincount(codes, values) ** 2).sum() - (values**2).sum())
