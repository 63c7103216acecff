"""The priors of the graded response model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import erf, gammaincc

from stanmi.errors import InputError
from stanmi.grm.formula import ITEM_EFFECTS
from stanmi.priors import Prior, normal, resolve_priors

DEFAULT_PRIORS = {
    "loading": normal(0, 2.5),
    "threshold": normal(0, 5),
    "coefficient": normal(0, 2.5),
    "facet_sd": Prior("half_normal", (2.5,), ("inverse_gamma",)),
    "item_sd": Prior("half_normal", (0.5,), ("inverse_gamma",)),
    "item_coefficient": normal(0, 0.5),
    "correlation_shape": Prior("fixed", (2,)),
}


def read_priors(given: Any, facets: list[str]) -> dict[str, Prior]:
    """`facet_sd` is the default for each "<facet>_sd", and `item_sd` for `slope_sd` and `threshold_sd`."""
    if clash := set(facets) & {"facet", "item", *ITEM_EFFECTS}:
        raise InputError(
            f"A facet cannot be called {clash.pop()!r}, which names a part of the model. Rename it."
        )
    general = {f"{name}_sd": "facet_sd" for name in facets} | {
        f"{kind}_sd": "item_sd" for kind in ITEM_EFFECTS
    }
    priors = resolve_priors(
        DEFAULT_PRIORS | {name: DEFAULT_PRIORS[source] for name, source in general.items()}, given
    )
    return priors | {name: priors[source] for name, source in general.items() if name not in (given or {})}


def sd_arguments(priors: Mapping[str, Prior], names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Shapes and scales as Stan takes them: a shape of 0 means half-normal."""
    shape, scale = np.reshape([(0, *priors[name].arguments)[-2:] for name in names], (-1, 2)).T.astype(float)
    return shape, scale


def mass_below(prior: Prior, variance: float) -> float:
    """The chance of a smaller variance. A half-normal is on the SD, an inverse gamma on the variance."""
    if prior.distribution == "inverse_gamma":
        return float(gammaincc(prior["shape"], prior["scale"] / variance))
    return float(erf(np.sqrt(variance / 2) / prior["sd"]))
