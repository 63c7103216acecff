"""A factor model and its constraints, in words."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanmi.cfa.constraints import EQUAL, FIXED, FREE, NEAR
from stanmi.cfa.quadrature import TOLERANCE
from stanmi.errors import count, listing

if TYPE_CHECKING:
    from stanmi.cfa.model import CFA

PLURALS = {
    "loading": "loadings",
    "intercept": "intercepts",
    "threshold": "thresholds",
    "residual_variance": "residual variances",
    "residual_covariance": "residual covariances",
    "factor_mean": "factor means",
    "factor_sd": "factor SDs",
    "factor_correlation": "factor correlations",
    "regression": "regressions",
}
IN_WORDS = {EQUAL: "equal", NEAR: "approximately equal", FREE: "free", FIXED: "fixed"}
LABELS = ["parameter", "item", "factor", "term"]


def _states(model: "CFA") -> np.ndarray:
    """Each term's status. One that is fixed in some groups to identify the others counts as free."""
    status = model.constraints.status
    return np.where((status == FREE).any(axis=0), FREE, status[0])


def constraint_table(model: "CFA") -> pd.DataFrame:
    fixed = model.constraints.status == FIXED
    groups = np.array(model.groups.labels, dtype=object)
    unit = model.terms.parameter.isin(["residual_variance", "factor_sd"])
    return model.terms[["name", *LABELS]].assign(
        status=_states(model),
        fixed_in=["all" if column.all() else ", ".join(map(str, groups[column])) for column in fixed.T],
        fixed_at=np.where(fixed.any(axis=0), unit, np.nan),
    )


def constraint_summary(model: "CFA") -> str:
    if len(model.groups) == 1:
        return "one group"
    terms = model.terms.assign(state=_states(model))
    kinds: dict[str, list[str]] = {state: [] for state in IN_WORDS}
    exceptions = []
    for kind, own in terms.groupby("parameter", sort=False):
        ordinary = own.state[~model.freed[own.index]]
        state = ordinary.mode().iloc[0] if len(ordinary) else own.state.iloc[0]
        kinds[state].append(PLURALS[kind])
        exceptions += own.name[(own.state == FREE) & (state != FREE) & model.freed[own.index]].tolist()
    summary = "; ".join(f"{IN_WORDS[state]}: {', '.join(names)}" for state, names in kinds.items() if names)
    return summary + (f"; released: {listing(exceptions)}" if exceptions else "")


def integration(model: "CFA") -> str:
    text = f"Integrated out on {model.rule.describe()}"
    if model.samples_scores:
        text = f"Sampled; for comparisons and scores, integrated out on {model.rule.describe()}"
    if model.integration_error is None:
        return f"{text}, to be refined when the model is fitted."
    text += f", with an error of {model.integration_error:.1g} in the total log likelihood."
    if model.integration_error > (1 if model.samples_scores else TOLERANCE):
        text += (
            " That is INACCURATE, and no finer quadrature is affordable. Very large loadings are the usual "
            "cause: remove near-duplicate items, or narrow the prior 'loading'."
        )
    return text


def describe(model: "CFA") -> list[tuple[str, str]]:
    items, structure, responses = model.items, model.structure, model.observations.responses
    names = np.array(items.names, dtype=object)
    data = f"{count(len(responses), 'person', 'people')}, "
    if items.ordinal:
        sizes = sorted(set(items.ordinal.sizes.tolist()))
        data += f"{len(items)} ordinal items with {listing(sizes)} categories (probit, theta form)"
    else:
        data += f"{len(items)} continuous items (priors are in each item's pooled SDs, about its mean)"
    if blank := int(np.isnan(items.values).sum()):
        data += f", {count(blank, 'missing answer')} ({blank / responses.size:.1%})"
    if silent := int((~model.observations.answered).sum()):
        data += f"\n{count(silent, 'person', 'people')} with no answers: kept, and scored by their group"
    if cells := [f"{names[i]} in {model.groups.labels[g]}" for g, i in np.argwhere(~model.administered)]:
        data += f"\nNever given: {listing(cells)}"
    lines = []
    for f, factor in enumerate(structure.factors):
        lines.append(f"{factor} =~ {' + '.join(map(str, names[structure.pattern[:, f]]))}")
        if len(reverse := names[structure.keys[:, f] < 0]):
            lines[-1] += f" (reverse-keyed: {listing(reverse)})"
    lines += [f"{names[i]} ~~ {names[j]}" for i, j in structure.pairs]
    if structure.tau_equivalent:
        lines.append("Tau-equivalent: each factor's loadings are equal, but for their sign")
    sections = [("Data", data), ("Model", "\n".join(lines))]
    if model.predictors:
        sections.append(
            ("Predictors", f"{model.predictors.terms}, centred on the means of all groups together")
        )
    if model.groups.name is not None:
        sections.append(("Groups", model.groups.describe()))
        level = "as `equal` sets it" if model.equal and model.invariance == "configural" else model.invariance
        sections.append(("Invariance", f"{level} ({constraint_summary(model)})"))
    if items.ordinal:
        sections.append(("Factors", integration(model)))
    return [*sections, ("Size", count(model.n_parameters, "free parameter"))]
