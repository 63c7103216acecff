"""The reduced item models. Each is a choice of terms, or of items that share them, for the one program."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from stanmi.dcm.network import Network
from stanmi.dcm.regressions import Regression, item_regression
from stanmi.errors import InputError, choice, quote
from stanmi.inputs.names import Names, key

ITEM_MODELS = ("lcdm", "dina", "dino", "crum", "fungible")


@dataclass(frozen=True)
class ItemSets:
    """One regression for each item, or for each set of fungible items. `of_item` gives an item's."""

    models: list[str]
    labels: list[Any]
    regressions: list[Regression]
    of_item: np.ndarray


def read_item_models(given: Any, items: list[Any]) -> list[str]:
    def checked(model: Any) -> str:
        return choice(
            "item model", key(model).replace("-", "") if isinstance(model, str) else model, ITEM_MODELS
        )

    if isinstance(given, str):
        return [checked(given)] * len(items)
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(
            "`item_model` must be one name, or map items to names as in {'E1': 'dina'}, "
            f"not {quote(given)}."
        )
    known, models = Names(items, "item"), ["lcdm"] * len(items)
    for item, model in given.items():
        models[known.position(item)] = checked(model)
    return models


def item_sets(q: pd.DataFrame, network: Network, item_model: Any, order: int | None) -> ItemSets:
    @cache
    def shape(measured: int, model: str) -> Regression:
        lcdm = item_regression(measured, network, 1 if model == "crum" else order)
        if model in ("dina", "dino"):
            return Regression(measured, lcdm.cells, [0, measured], [0, 1], True, any_suffices=model == "dino")
        return lcdm

    models = read_item_models(item_model, q.index.tolist())
    masks = (q.to_numpy() @ (1 << np.arange(q.shape[1]))).tolist()
    sets: dict[Any, int] = {}
    regressions, of_item = [], []
    for item, measured, model in zip(q.index.tolist(), masks, models, strict=True):
        label = f"fungible {network.term_name(measured)}" if model == "fungible" else item
        if label not in sets:
            sets[label] = len(sets)
            regressions.append(shape(measured, model))
        of_item.append(sets[label])
    return ItemSets(models, list(sets), regressions, np.array(of_item))
