"""Alignment and Haberman linking as two objectives each: one for the SDs, then one for the means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanmi.errors import InputError, choice, whole_number
from stanmi.linking.losses import Loss, read_loss
from stanmi.linking.matrices import MOST_PAIRED_CELLS, name_cells
from stanmi.linking.newton import Minima
from stanmi.linking.objectives import Common, Objective, Pairwise

FORMS = {"alignment": ("product_of_sds", "log_loadings"), "haberman": ("intercepts", "difficulties")}
STARTS = {"alignment": 20, "haberman": 100}
MOST_STARTS = 10_000


@dataclass(frozen=True)
class Method:
    """Loadings and intercepts are (group, item, draw). Weights average 1, and are 0 in absent cells."""

    name: str
    form: str
    loss: Loss
    starts: int

    def __str__(self) -> str:
        title = "Alignment" if self.name == "alignment" else "Haberman linking"
        return f"{title} ({self.form}; {self.loss})"

    @property
    def logarithmic(self) -> bool:
        return self.form != "product_of_sds"

    def for_sds(self, loadings: np.ndarray, weights: np.ndarray) -> Objective:
        """Its shifts are the log SDs."""
        if self.logarithmic:
            return self._objective(np.log(np.abs(loadings)), np.broadcast_to(1.0, loadings.shape), weights)
        return self._objective(loadings, None, weights)

    def for_means(
        self, loadings: np.ndarray, intercepts: np.ndarray, weights: np.ndarray, sds: np.ndarray
    ) -> Objective:
        if self.form == "difficulties":
            return self._objective(
                -sds[:, None] * intercepts / loadings, np.broadcast_to(-1.0, loadings.shape), weights
            )
        return self._objective(intercepts, loadings, weights)

    def sds(self, objective: Objective, minima: Minima) -> np.ndarray:
        if not np.isfinite(minima.values).all():
            raise InputError(
                f"{self} degenerates on these loadings: the loss falls by giving up one group and "
                "shrinking the rest. Use form='log_loadings' or a higher power."
            )
        shifts = objective.shifts(minima.points)
        return np.exp(shifts - shifts[0])

    def means(self, shifts: np.ndarray, sds: np.ndarray) -> np.ndarray:
        return shifts if self.form == "difficulties" else shifts * sds

    def require_positive(
        self,
        unusable: np.ndarray,
        groups: Sequence[Any] | pd.Index,
        items: Sequence[Any] | pd.Index,
        remedy: str,
    ) -> None:
        if self.logarithmic and unusable.any():
            raise InputError(
                f"{self} takes the logarithms of the loadings, which are not positive for "
                f"{name_cells(unusable, groups, items)}. {remedy} Alignment in its default form takes "
                "loadings of either sign."
            )

    def _objective(self, values: np.ndarray, slopes: np.ndarray | None, weights: np.ndarray) -> Objective:
        if self.name == "haberman":
            return Common(values, slopes, weights)
        objective = Pairwise(values, slopes, weights / len(weights))
        if objective.size > MOST_PAIRED_CELLS:
            raise InputError(
                f"Aligning {len(weights):,} groups on {weights.shape[1]:,} parameters compares "
                f"{objective.size:,} pairs of cells; the limit is {MOST_PAIRED_CELLS:,}. Haberman linking "
                "gives similar results without forming pairs."
            )
        return objective


def read_method(name: Any, form: Any, power: Any, eps: Any, starts: Any) -> Method:
    name = choice("method", name, FORMS)
    if isinstance(form, str) and form == "first_sd_fixed":
        raise InputError(
            "Fixing the first SD while aligning raw loadings degenerates: the loss falls as every other "
            "group's SD is inflated. Use form='product_of_sds' or 'log_loadings'."
        )
    return Method(
        name,
        FORMS[name][0] if form is None else choice("form", form, FORMS[name]),
        read_loss(power, eps),
        STARTS[name] if starts is None else whole_number("starts", starts, 1, MOST_STARTS),
    )


def r_squared(configural: np.ndarray, implied: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The share of the sum of squares that is reproduced, over the first two axes: groups and items."""
    unexplained, total = (np.sum(x[present] ** 2, axis=0) for x in (configural - implied, configural))
    return 1 - unexplained / np.where(total > 0, total, np.inf)
