"""The table of parameters: raw, standardised, and in delta form."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanmi.cfa.checks import resting_on_prior
from stanmi.cfa.constraints import EQUAL, FIXED, FREE, NEAR
from stanmi.cfa.description import LABELS
from stanmi.cfa.labels import by_term
from stanmi.cfa.values import Values
from stanmi.tables import summarise

if TYPE_CHECKING:
    from stanmi.cfa.fit import CFAFit
    from stanmi.cfa.model import CFA


def marginal(model: "CFA", values: Values) -> Values:
    """With the factors' moments taken over each group's own predictors."""
    if not model.predictors:
        return values
    means, covariances = [], []
    for g in range(len(model.groups)):
        members = model.rows.group == g
        x, weights = model.rows.predictors[members], model.observations.weights[members] + 1e-12
        means.append(np.average(x, axis=0, weights=weights))
        covariances.append(np.atleast_2d(np.cov(x.T, aweights=weights, bias=True)))
    return values.over_predictors(np.array(means), np.array(covariances))


def rescale(values: Values, item_unit: np.ndarray, factor_unit: np.ndarray) -> Values:
    first, second = values.structure.pairs.T
    return replace(
        values,
        loading=values.loading * factor_unit[..., None, :] / item_unit[..., None],
        intercept=values.intercept / item_unit,
        threshold=values.threshold / item_unit[..., values.items.threshold_item],
        residual_variance=values.residual_variance / item_unit**2,
        residual_covariance=values.residual_covariance / (item_unit[..., first] * item_unit[..., second]),
        factor_mean=values.factor_mean / factor_unit,
        factor_sd=values.factor_sd / factor_unit,
        regression=values.regression / factor_unit[..., None],
    )


def standardise(model: "CFA", values: Values) -> Values:
    total = marginal(model, values)
    standard = rescale(values, np.sqrt(total.response_variance()), total.factor_sd)
    # As in lavaan, a standardised residual covariance is the residuals' correlation.
    variances = standard.residual_variance[..., model.structure.pairs]
    return replace(
        standard, residual_covariance=standard.residual_covariance / np.sqrt(variances.prod(axis=-1))
    )


def delta_form(model: "CFA", values: Values) -> tuple[Values, np.ndarray]:
    """The values and the scale factors. An item with any tie keeps one unit, so that the tie still shows."""
    sd = np.sqrt(marginal(model, values).response_variance())
    tied = np.isin(
        np.arange(len(model.items)), model.terms.i[np.isin(model.constraints.status[0], (EQUAL, NEAR))]
    )
    unit = np.where(tied, sd[:, model.constraints.anchor, np.arange(len(model.items))][:, None], sd)
    return rescale(values, unit, np.ones_like(values.factor_sd)), unit / sd


def table(fit: "CFAFit", standardized: bool, form: str, prob: float) -> pd.DataFrame:
    model, values, scale_factors = fit.model, fit.values, None
    if standardized:
        values = standardise(model, values)
    elif form == "delta":
        values, scale_factors = delta_form(model, values)
    labels, status, on_prior = model.terms[LABELS], model.constraints.status, resting_on_prior(model)
    if scale_factors is not None:
        own = (labels.parameter == "residual_variance").to_numpy()
        labels = pd.concat([labels, labels[own].assign(parameter="scale_factor")])
        status = np.hstack([status, np.where(np.ptp(scale_factors, axis=0) == 0, FIXED, FREE)])
        on_prior = np.hstack([on_prior, on_prior[:, own]])
    tables = []
    for g, group in enumerate(model.groups.labels):
        draws = by_term(model, values[:, g])
        if scale_factors is not None:
            draws = np.hstack([draws, scale_factors[:, g]])
        figures = summarise(labels.assign(group=group), draws, prob)
        # A value that is fixed on the model's own scale need not be on another.
        state = np.where((status[g] == FIXED) & (figures["sd"] > 1e-12), "derived", status[g])
        tables.append(figures.assign(status=state, rests_on_prior=on_prior[g]))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
