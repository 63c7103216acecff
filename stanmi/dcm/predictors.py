"""Predictors of the attributes: their scaling, and the data for stan/functions/network.stan."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanmi.dcm.coefficients import Coefficients
from stanmi.inputs.predictors import Predictors, read_predictors
from stanmi.inputs.scope import Scope
from stanmi.mixture import Patterns


@dataclass(frozen=True)
class Covariates:
    """`z` is centred and in the user's units. A slope's prior is per `unit`: one SD, or a dummy's step."""

    predictors: Predictors | None
    names: list[str]
    z: np.ndarray
    unit: np.ndarray

    @classmethod
    def read(cls, terms: str | None, scope: Scope, frame: pd.DataFrame) -> "Covariates":
        if terms is None:
            return cls(None, [], np.empty((len(frame), 0)), np.empty(0))
        predictors = read_predictors(terms, scope, frame)
        x = predictors.matrix
        dummy = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        unit = np.where(dummy, np.ptp(x, axis=0), x.std(axis=0))
        return cls(predictors, predictors.columns, x - x.mean(axis=0), unit)

    def of_new_rows(self, frame: pd.DataFrame) -> np.ndarray:
        if self.predictors is None:
            return np.empty((len(frame), 0))
        return self.predictors.of_new_rows(frame) - self.predictors.matrix.mean(axis=0)

    def stan_data(
        self, patterns: Patterns, row_weights: np.ndarray, coefficients: Coefficients
    ) -> dict[str, Any]:
        """Without predictors there are no people here, as the faster mixture likelihood has them."""
        weight = np.bincount(patterns.of_row, row_weights, len(patterns)) * bool(self.names)
        used = np.flatnonzero((weight > 0) & (patterns.answers >= 0).any(axis=1))
        group = patterns.group[used] % (coefficients.n_groups + 1)
        people = used[np.argsort(group, kind="stable")]
        answers = patterns.answers[people]
        network = coefficients.cells[1][..., coefficients.n_items :]
        first = np.unique(network[0], return_index=True)[1]
        profile, attribute = np.divmod(first[network[0].ravel()[first] >= 0], network.shape[2])
        if not self.names:
            profile, attribute = profile[:0], attribute[:0]
        applies = network[0][:, attribute] == network[0, profile, attribute]
        columns = [answers >= 0, answers == 1, patterns.covariates[people] / self.unit, np.ones(len(people))]
        return {
            "n_predictors": len(self.names),
            "n_people": len(people),
            "person": np.column_stack(columns),
            "person_weight": weight[people],
            "first_person": np.cumsum([1, *np.bincount(group, minlength=coefficients.n_groups + 1)]),
            "n_nodes": len(attribute),
            "node_cell": network[:, profile, attribute] + 1,
            "node_attribute": attribute + 1,
            "applies": applies.astype(int),
            "mastered": applies * (coefficients.profiles[:, None] >> attribute & 1),
        }
