"""A distribution close to the posterior that can be drawn from and evaluated: a normal copula."""

import numpy as np
from scipy.special import ndtri

from stanmi.engine.metric import from_draws, power
from stanmi.mixing import mean_ess

# Each parameter is linear in its normal score between these scores, and beyond them.
SCORES, SPACING = np.linspace(-4, 4, 81, retstep=True)
BENDS = np.linspace(-2, 2, 7)
# In SDs for each unit of score. Few draws can suggest a tail that ends abruptly.
FLATTEST_SLOPE = 0.2
# A squared partial correlation counts as real from this many times the median, which is 2.2 SDs of noise.
CLEAR_OF_NOISE = 11
# The shares that are tried of the correlations that do not count as real.
SHARES = np.linspace(0, 1, 11)


def _smooth_curves(scores: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(scores)), scores, np.logaddexp(0, 2 * (scores[:, None] - BENDS))])


class Margins:
    """Each parameter as an increasing function of a standard normal score, from (chain, draw, parameter).

    A little skew in each of a thousand parameters leaves a normal proposal no overlap with the posterior.
    """

    def __init__(self, chains: np.ndarray) -> None:
        ordered = np.sort(chains.reshape(-1, chains.shape[-1]), axis=0)
        expected = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
        sd = np.maximum(ordered.std(axis=0), 1e-12)
        line = ordered.mean(axis=0) + np.outer(SCORES, sd)
        bend = _smooth_curves(SCORES) @ np.linalg.lstsq(_smooth_curves(expected), ordered)[0] - line
        # A bend no larger than chance would only blur the correlations.
        chance = len(BENDS) / np.fmin(len(ordered), mean_ess(np.moveaxis(chains, -1, 0)))
        size = np.average((bend / sd) ** 2, axis=0, weights=np.exp(-(SCORES**2) / 2))
        quantiles = line + bend * (1 - chance / np.maximum(size, chance))
        self.slopes = np.maximum(np.diff(quantiles, axis=0) / SPACING, FLATTEST_SLOPE * sd)
        rises = SPACING * (self.slopes.cumsum(axis=0) - self.slopes)
        self.starts = rises + (quantiles[:-1] - rises)[len(SCORES) // 2]

    def points(self, scores: np.ndarray) -> np.ndarray:
        piece = self._piece(scores)
        return _at(self.starts, piece) + _at(self.slopes, piece) * (scores - SCORES[piece])

    def scores(self, points: np.ndarray) -> np.ndarray:
        piece = np.column_stack(list(map(np.searchsorted, self.starts[1:].T, points.T)))
        return SCORES[piece] + (points - _at(self.starts, piece)) / _at(self.slopes, piece)

    def log_jacobian(self, scores: np.ndarray) -> np.ndarray:
        return _at(np.log(self.slopes), self._piece(scores)).sum(axis=1)

    def gradients(self, scores: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """Those of the scores' log density, with the steps in the Jacobian smoothed out."""
        piece, steepening = self._piece(scores), np.gradient(np.log(self.slopes), SPACING, axis=0)
        return gradients * _at(self.slopes, piece) + _at(steepening, piece)

    def _piece(self, scores: np.ndarray) -> np.ndarray:
        return ((scores - SCORES[0]) / SPACING).clip(0, len(self.slopes) - 1).astype(int)


def _at(table: np.ndarray, piece: np.ndarray) -> np.ndarray:
    return np.take_along_axis(table, piece, axis=0)


def _without_noise(precision: np.ndarray) -> np.ndarray:
    """Most parameters are independent given the rest, so the median partial correlation is noise."""
    squares = np.maximum(precision**2 / np.outer(np.diag(precision), np.diag(precision)), 1e-30)
    kept = np.maximum(1 - CLEAR_OF_NOISE * np.median(squares) / squares, 0)
    np.fill_diagonal(kept, 1)
    return kept * precision


class Proposal:
    """Fitted to `chains` and their `gradients`. The `held` draws choose only one of the `SHARES`.

    Standard values are independent standard normals under the proposal, one row for each point. The
    attribute `held` has those of the held draws.
    """

    def __init__(self, chains: np.ndarray, gradients: np.ndarray, held: np.ndarray) -> None:
        self.margins, size = Margins(chains), chains.shape[-1]
        scores = self.margins.scores(chains.reshape(-1, size))
        # Gradients sharpen both moments: an error in the covariance costs overlap in every dimension.
        gradients = self.margins.gradients(scores, gradients.reshape(-1, size))
        covariance = np.diag(from_draws(scores, gradients, np.ones(size)))
        for _ in range(2):
            covariance = from_draws(scores, gradients, covariance)
        self.mean = scores.mean(axis=0) + covariance @ gradients.mean(axis=0)
        whitening = power(_without_noise(np.linalg.inv(covariance)), 0.5, 1e-4)
        variances, axes = np.linalg.eigh(whitening @ covariance @ whitening)
        whitening = whitening @ axes
        # What the sparse precision leaves out is noise, but for a few directions that stand clear of it.
        logs = np.log(np.maximum(variances, 1e-12))
        noise = np.quantile(np.abs(logs), 0.95)
        options = np.exp(logs - np.outer(1 - SHARES, logs.clip(-noise, noise)))
        along = (self.margins.scores(held) - self.mean) @ whitening
        lengths = np.sqrt(options[(np.log(options) + (along**2).mean(axis=0) / options).sum(axis=1).argmin()])
        self.held, self.root = along / lengths, np.linalg.inv(whitening / lengths)
        self.log_constant = np.linalg.slogdet(self.root)[1] + size * np.log(2 * np.pi) / 2

    def at(self, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points, and the proposal's log density there."""
        scores = self.mean + standard @ self.root
        log_normal = -0.5 * (standard**2).sum(axis=1) - self.log_constant
        return self.margins.points(scores), log_normal - self.margins.log_jacobian(scores)
