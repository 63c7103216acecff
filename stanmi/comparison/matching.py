"""Checking that fits saw the same responses, and pairing their rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stanmi.errors import InputError, listing, quote
from stanmi.inputs.names import text

if TYPE_CHECKING:
    from stanmi.model import Observations


def matched_rows(observations: Mapping[Any, "Observations"]) -> dict[Any, np.ndarray]:
    """For each fit, the order in which its answered rows are the first fit's."""
    first_name, first = next(iter(observations.items()))
    return {
        name: _match(first, other, f"{quote(first_name)} and {quote(name)} cannot be compared")
        for name, other in observations.items()
    }


def _match(first: "Observations", other: "Observations", refusal: str) -> np.ndarray:
    kinds = [dict(zip(map(text, each.responses), each.kinds, strict=True)) for each in (first, other)]
    if unshared := sorted(kinds[0].keys() ^ kinds[1].keys()):
        raise InputError(f"{refusal}: they model different responses. Only one has {listing(unshared)}.")
    if differing := [item for item in kinds[0] if kinds[0][item] != kinds[1][item]]:
        item = differing[0]
        raise InputError(
            f"{refusal}: they treat the responses as different types, so their likelihoods are on different "
            f"scales. Item {item!r} is {kinds[0][item]} in one and {kinds[1][item]} in the other."
        )
    a, b = (each.responses.rename(columns=text).loc[each.answered, list(kinds[0])] for each in (first, other))
    if len(a) != len(b):
        raise InputError(f"{refusal}: they have different responses, in {len(a):,} and {len(b):,} rows.")

    def agree(order: np.ndarray) -> bool:
        return np.array_equal(a.to_numpy(), b.to_numpy()[order], equal_nan=True)

    order = np.arange(len(a))
    if a.index.is_unique and b.index.is_unique and not agree(order):
        order = b.index.get_indexer(a.index)
    if (order < 0).any() or not agree(order):
        shared = first.labels.columns.intersection(other.labels.columns)
        order[_sorted(first, a, shared)] = _sorted(other, b, shared)
    if not agree(order):
        raise InputError(f"{refusal}: they have different responses, in whatever order the rows are taken.")
    if not np.allclose(first.weights[first.answered], other.weights[other.answered][order]):
        raise InputError(f"{refusal}: they weight the rows differently.")
    return order


def _sorted(observations: "Observations", responses: pd.DataFrame, shared: pd.Index) -> np.ndarray:
    """Rows by their answers, with ties broken by weight and by the labels that both fits know."""
    labels = observations.labels.loc[observations.answered, shared]
    codes = [pd.factorize(column.astype(object).map(text), sort=True)[0] for _, column in labels.items()]
    return np.lexsort([*codes, observations.weights[observations.answered].round(9), *responses.to_numpy().T])
