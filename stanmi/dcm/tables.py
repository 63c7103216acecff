"""From draws of the coefficients to item probabilities and prevalences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stanmi.dcm.coefficients import Coefficients
from stanmi.mixture import CHUNK, Mixture, Patterns

EVERY = slice(None)


@dataclass(frozen=True)
class Tables:
    """`values` is (draws, coefficients), `log_share` (draws, groups) and `slopes` (draws, attributes, z).

    z stands for the predictors, centred so that a coefficient is its value at their means.
    """

    coefficients: Coefficients
    values: np.ndarray
    log_share: np.ndarray
    slopes: np.ndarray

    def logits(self, cells: np.ndarray, draws: slice = EVERY) -> np.ndarray:
        """(draws, *cells.shape), computing each distinct cell once."""
        wanted, place = np.unique(cells, return_inverse=True)
        return (self.coefficients.cells[0][wanted] @ self.values[draws].T).T[:, place.reshape(cells.shape)]

    def item_cells(self, group: int) -> np.ndarray:
        """(profiles, items)."""
        return self.coefficients.cells[1][group, :, : self.coefficients.n_items]

    def log_prevalence(self, group: int, z: np.ndarray, draws: slice = EVERY) -> np.ndarray:
        """(draws, profiles, rows of z)."""
        profiles, shifts = self.coefficients.profiles, self.slopes[draws] @ z.T
        total = np.zeros((len(shifts), len(profiles), len(z)))
        for k, cells in enumerate(self.coefficients.cells[1][group, :, self.coefficients.n_items :].T):
            wanted, place = np.unique(cells[cells >= 0], return_inverse=True)
            logit = self.logits(wanted, draws)[..., None] + shifts[:, None, k]
            log_lacks = -np.logaddexp(0, logit)
            both = np.concatenate([log_lacks, log_lacks + logit], axis=1)
            total[:, cells >= 0] += both[:, place + len(wanted) * (profiles[cells >= 0] >> k & 1)]
        return total

    def prevalence(self, group: int, z: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(draws, profiles), averaged over people with the predictors z."""
        z, person = np.unique(z, axis=0, return_inverse=True)
        share = np.bincount(person, weights) / weights.sum()
        step = max(1, CHUNK // (len(z) * len(self.coefficients.profiles)))
        chunks = (slice(start, start + step) for start in range(0, len(self.values), step))
        return np.vstack([np.exp(self.log_prevalence(group, z, draws)) @ share for draws in chunks])

    def mixture(self) -> Mixture:
        n_profiles, regressed = len(self.coefficients.profiles), self.slopes.shape[2] > 0
        prepared: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

        def tables(draws: slice, group: int) -> tuple[np.ndarray, np.ndarray]:
            if group not in prepared:
                cells = self.item_cells(group)
                wanted, place = np.unique(cells, return_inverse=True)
                logit = self.logits(wanted)
                log_wrong = -np.logaddexp(0, logit)
                weight = np.zeros((len(logit), n_profiles))
                if not regressed:
                    weight = self.log_prevalence(group, np.empty((1, 0)))[..., 0]
                both = np.stack([log_wrong, log_wrong + logit], axis=2)
                prepared[group] = both, place.reshape(cells.shape), weight
            both, place, weight = prepared[group]
            return both[draws][:, place].reshape(-1, n_profiles, 2 * place.shape[1]), weight[draws]

        if regressed:
            return RegressedMixture(tables, n_profiles, self.log_share, self)
        return Mixture(tables, n_profiles, self.log_share)


@dataclass(frozen=True)
class RegressedMixture(Mixture):
    """A mixture whose tables leave out the class weights, as the predictors give each person their own."""

    source: Tables

    def joint(
        self, patterns: Patterns, chosen: np.ndarray
    ) -> Iterator[tuple[np.ndarray, slice, np.ndarray, np.ndarray]]:
        answers_alone = replace(patterns, covariates=patterns.covariates[:, :0])
        for places, draws, joint, peak in super().joint(answers_alone, chosen):
            group, z = patterns.group[chosen[places[0]]], patterns.covariates[chosen[places]]
            groups = [group] if group >= 0 else range(self.log_share.shape[1])
            weights = np.concatenate([self.source.log_prevalence(g, z, draws) for g in groups], axis=1)
            yield places, draws, joint * np.exp(weights), peak
