"""From draws of the coefficients to item probabilities and prevalences."""

from dataclasses import dataclass

import numpy as np

from stanmi.dcm.coefficients import Coefficients
from stanmi.mixture import Mixture


@dataclass(frozen=True)
class Tables:
    """`values` is (draws, coefficients) and `log_share` is (draws, groups)."""

    coefficients: Coefficients
    n_items: int
    values: np.ndarray
    log_share: np.ndarray

    def logits(self, cells: np.ndarray, draws: slice = slice(None)) -> np.ndarray:
        """(draws, *cells.shape), computing each distinct cell once."""
        wanted, place = np.unique(cells, return_inverse=True)
        return (self.coefficients.cells[0][wanted] @ self.values[draws].T).T[:, place.reshape(cells.shape)]

    def item_cells(self, group: int) -> np.ndarray:
        """(profiles, items)."""
        return self.coefficients.cells[1][group, :, : self.n_items]

    def log_prevalence(self, group: int) -> np.ndarray:
        """(draws, profiles)."""
        profiles = self.coefficients.profiles
        total = np.zeros((len(self.values), len(profiles)))
        for k, cells in enumerate(self.coefficients.cells[1][group, :, self.n_items :].T):
            possible = cells >= 0
            sign = np.where(profiles[possible] >> k & 1, -1, 1)
            total[:, possible] -= np.logaddexp(0, sign * self.logits(cells[possible]))
        return total

    def mixture(self) -> Mixture:
        prepared: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

        def tables(draws: slice, group: int) -> tuple[np.ndarray, np.ndarray]:
            if group not in prepared:
                cells = self.item_cells(group)
                wanted, place = np.unique(cells, return_inverse=True)
                logit = self.logits(wanted)
                log_wrong = -np.logaddexp(0, logit)
                both = np.stack([log_wrong, log_wrong + logit], axis=2)
                prepared[group] = both, place.reshape(cells.shape), self.log_prevalence(group)
            both, place, log_prevalence = prepared[group]
            return both[draws][:, place].reshape(-1, len(place), 2 * self.n_items), log_prevalence[draws]

        return Mixture(tables, len(self.coefficients.profiles), self.log_share)
