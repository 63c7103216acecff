"""Sufficient statistics of normal data, by group and pattern of missing answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Numbers in one block's covariance matrices.
BLOCK = 500_000
MOST_EM_STEPS = 2_000


class Block(NamedTuple):
    """Some patterns at given means and covariances. Rows and columns of unanswered items are 0.

    `precision` is the inverse covariance K. With d a row's distance from the mean, `pull` is the
    average of K d, and `excess` that of K d d' K - K.
    """

    group: np.ndarray
    counts: np.ndarray
    deviance: float
    precision: np.ndarray
    pull: np.ndarray
    excess: np.ndarray

    def total(self, array: np.ndarray) -> np.ndarray:
        """The sum over each group's people."""
        return (self.counts @ array.reshape(len(array), -1)).reshape(-1, *array.shape[1:])


@dataclass(frozen=True)
class Moments:
    """For each pattern: its group, size, answered items, means, and covariances with divisor n."""

    group: np.ndarray
    n: np.ndarray
    answered: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.group, self.n)

    @property
    def present(self) -> np.ndarray:
        """(group, item): whether anyone answered."""
        return self._total(self.answered) > 0

    @property
    def together(self) -> np.ndarray:
        """(group, item, item): how many answered both."""
        return self._total(self.answered[:, :, None] & self.answered[:, None])

    def pairwise(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's means and covariances from the answers at hand; 0 where there are none."""
        together = np.maximum(self.together, np.finfo(float).tiny)
        means = self._total(self.means) / together.diagonal(axis1=1, axis2=2)
        gaps = (self.answered * (self.means - means[self.group]))[..., None]
        return means, self._total(self.covariances + gaps * gaps.mT) / together

    def standardised(self, origin: np.ndarray, unit: np.ndarray) -> "Moments":
        means = self.answered * (self.means - origin) / unit
        return Moments(self.group, self.n, self.answered, means, self.covariances / np.outer(unit, unit))

    def blocks(self, means: np.ndarray, covariances: np.ndarray) -> Iterator[Block]:
        """Raises LinAlgError unless the covariances are positive definite."""
        groups, items = means.shape
        length = max(1, BLOCK // max(items**2, groups))
        for start in range(0, len(self.n), length):
            rows = slice(start, start + length)
            group, n, answered = self.group[rows], self.n[rows], self.answered[rows]
            both = answered[:, :, None] & answered[:, None]
            padded = np.where(both, covariances[group], np.eye(items))
            log_det = 2 * np.log(np.linalg.cholesky(padded).diagonal(axis1=1, axis2=2)).sum(axis=1)
            precision = np.linalg.inv(padded) * both
            gap = (self.means[rows] - means[group])[..., None]
            scaled = precision @ (self.covariances[rows] + gap * gap.mT)
            deviance = answered.sum(axis=1) * np.log(2 * np.pi) + log_det + scaled.trace(axis1=1, axis2=2)
            counts = (np.arange(groups)[:, None] == group) * n
            pull = (precision @ gap)[..., 0]
            yield Block(group, counts, n @ deviance, precision, pull, scaled @ precision - precision)

    def saturated(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's unrestricted means and covariances, by EM if some answers are missing."""
        if len(self.n) == len(self.sizes):
            return self.means, self.covariances
        means, covariances = self.pairwise()
        covariances = np.where(self.present[..., None], covariances, 1) * np.eye(means.shape[1])
        for _ in range(MOST_EM_STEPS):
            pull, excess = np.zeros_like(means), np.zeros_like(covariances)
            for block in self.blocks(means, covariances):
                pull += block.total(block.pull) / self.sizes[:, None]
                excess += block.total(block.excess) / self.sizes[:, None, None]
            shift = covariances @ pull[..., None]
            change = covariances @ excess @ covariances - shift * shift.mT
            means, covariances = means + shift[..., 0], covariances + (change + change.mT) / 2
            if max(np.abs(shift).max(), np.abs(change).max()) < 1e-8:
                break
        return means, covariances

    def resampled(self, rng: np.random.Generator) -> "Moments":
        """The moments of new normal samples of the same sizes, with these as the population."""
        means, covariances = np.zeros_like(self.means), np.zeros_like(self.covariances)
        for p, (n, answered) in enumerate(zip(self.n, self.answered, strict=True)):
            cells, k = np.ix_(answered, answered), answered.sum()
            root = np.linalg.cholesky(self.covariances[p][cells])
            means[p, answered] = self.means[p, answered] + root @ rng.normal(size=k) / np.sqrt(n)
            # Bartlett's decomposition of a Wishart matrix.
            factor = np.tril(rng.normal(size=(k, k)), -1) + np.diag(
                np.sqrt(rng.chisquare(n - 1 - np.arange(k)))
            )
            covariances[p][cells] = root @ factor @ factor.T @ root.T / n
        return Moments(self.group, self.n, self.answered, means, covariances)

    def _total(self, array: np.ndarray) -> np.ndarray:
        # Patterns are sorted by group.
        starts = np.flatnonzero(np.diff(self.group, prepend=-1))
        return np.add.reduceat((array.T * self.n).T, starts)


class Rows:
    """People's answers, with NaN for none, sorted into patterns once."""

    def __init__(self, answers: np.ndarray, group: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights
        self.members = [np.flatnonzero(group == g) for g in range(group.max() + 1)]
        self.patterns, code = np.unique(
            np.column_stack([group, ~np.isnan(answers)]), axis=0, return_inverse=True
        )
        self.order = np.argsort(code, kind="stable")
        self.edges = np.cumsum(np.bincount(code))[:-1]
        self.answers = np.split(np.nan_to_num(answers[self.order]), self.edges)

    def moments(self, counts: np.ndarray | float = 1.0) -> Moments:
        """With each row taken `counts` times."""
        kept, statistics = [], []
        for p, weights in enumerate(np.split((self.weights * counts)[self.order], self.edges)):
            if (n := weights.sum()) > 0:
                mean = weights @ self.answers[p] / n
                centred = self.answers[p] - mean
                kept.append(p)
                statistics.append((n, mean, (centred.T * weights) @ centred / n))
        n, means, covariances = map(np.array, zip(*statistics, strict=True))
        return Moments(self.patterns[kept, 0], n, self.patterns[kept, 1:] == 1, means, covariances)

    def resampled(self, rng: np.random.Generator) -> Moments:
        """The moments of people drawn with replacement within each group."""
        drawn = np.concatenate([rng.choice(members, len(members)) for members in self.members])
        return self.moments(np.bincount(drawn, minlength=len(self.weights)))
