"""Rough estimates of each group's parameters and their precision, which only steer the sampler."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

if TYPE_CHECKING:
    from stanmi.cfa.model import CFA


@dataclass(frozen=True)
class Rough:
    """Arrays of (groups + 1, terms) on the standardised scale. The last row is for all groups together.

    `error` is about the standard error of a location or of a log loading. `gap_error` is that of the gap
    below a threshold. `people` has each row's sample size.
    """

    start: np.ndarray
    error: np.ndarray
    gap_error: np.ndarray
    people: np.ndarray


def rough_estimates(model: "CFA") -> Rough:
    items, structure, terms = model.items, model.structure, model.terms
    group, weights, n_groups = model.groups.codes, model.observations.weights, len(model.groups)
    kind, i = terms.parameter.to_numpy(), terms.i.to_numpy()

    def with_total(by_group: np.ndarray) -> np.ndarray:
        return np.concatenate([by_group, by_group.sum(axis=0, keepdims=True)])

    def summed(columns: np.ndarray) -> np.ndarray:
        return with_total(np.column_stack([np.bincount(group, weights * x, n_groups) for x in columns.T]))

    answers = summed(~np.isnan(items.values))
    # Correlations of category numbers fall short of those of the latent responses.
    loading = (
        structure.rough_loading
        * np.where(items.n_thresholds > 1, 1.05, 1 + 0.3 * items.n_thresholds)[:, None]
    )
    loading = loading.clip(-0.9, 0.9)
    residual_sd = np.sqrt(1 - (loading**2).sum(axis=1))
    start, gap_error = np.zeros((2, n_groups + 1, len(terms)))
    if items.ordinal:
        loading, noise = loading / residual_sd[:, None], np.full(len(items), 1.6)
        counts = with_total(items.category_counts(group, n_groups, weights)) + 0.75
        for item, first in enumerate(items.lowest):
            own, places = (
                counts[:, first : first + items.n_thresholds[item] + 1],
                (kind == "threshold") & (i == item),
            )
            cuts = ndtri(np.cumsum(own, axis=1)[:, :-1] / own.sum(axis=1, keepdims=True)) / residual_sd[item]
            start[:, places] = cuts
            gap_error[:, np.flatnonzero(places)[1:]] = np.diff(cuts, axis=1) / np.sqrt(own[:, 1:-1])
    else:
        noise = residual_sd
        standardised = np.nan_to_num((items.values - items.centre) / items.scale)
        start[:, kind == "intercept"] = summed(standardised) / (answers + 1)
        start[:, kind == "residual_variance"] = residual_sd
    start[:, kind == "loading"] = loading[structure.loadings]
    error = noise[i] / np.sqrt(answers[:, i] + 1e-4)
    error[:, kind == "loading"] *= 1.2 / np.maximum(0.2, np.abs(loading[structure.loadings]))
    return Rough(start, error, gap_error, answers.max(axis=1))
