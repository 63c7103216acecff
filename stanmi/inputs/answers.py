"""Columns of answers and weights, read as numbers."""

from typing import Any

import numpy as np
import pandas as pd

from stanmi.errors import InputError, listing, quote
from stanmi.inputs.names import key

MISSING_HINT = "If that means no answer, say so with `missing=`."


def missing_codes(missing: Any) -> list[Any]:
    if missing is None:
        return []
    return list(missing) if pd.api.types.is_list_like(missing) else [missing]


def number(value: Any) -> float:
    """A cell as a number, or NaN if it is none. Spreadsheets write booleans as text."""
    try:
        return float({"true": 1, "false": 0}.get(key(value), key(value)))
    except ValueError:
        return np.nan


def distinct(column: pd.Series, missing: Any = None) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the column's distinct answers (-1 for no answer), and those answers."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise InputError(f"Column {quote(column.name)} holds lists or other collections.") from None
    texts = {"", *map(key, missing_codes(missing))}
    numbers = [number(code) for code in missing_codes(missing)]
    absent = np.array([key(value) in texts or number(value) in numbers for value in values], dtype=bool)
    renumbered = np.append(np.where(absent, -1, np.cumsum(~absent) - 1), -1)
    return renumbered[codes], values[~absent].tolist()


def numeric(column: pd.Series, missing: Any = None) -> np.ndarray:
    """A column as floats, with NaN for no answer."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
        values[np.isin(values, [number(code) for code in missing_codes(missing)])] = np.nan
        unreadable = np.isinf(values)
    else:
        codes, answers = distinct(column, missing)
        values = np.array([*map(number, answers), np.nan])[codes]
        unreadable = (codes >= 0) & ~np.isfinite(values)
    if unreadable.any():
        found = column[unreadable]
        comma = found.astype(str).str.fullmatch(r"\s*-?\d+,\d+\s*").all()
        hint = "For decimal commas, read the file with decimal=','." if comma else MISSING_HINT
        raise InputError(
            f"Column {quote(column.name)} holds {listing(found.unique(), 4)} (first in row "
            f"{quote(found.index[0])}), where a number is needed. {hint}"
        )
    return values


def binary(frame: pd.DataFrame, missing: Any = None) -> np.ndarray:
    """Items scored 0 or 1, with -1 for no answer."""
    if clash := [code for code in missing_codes(missing) if number(code) in (0, 1)]:
        raise InputError(f"`missing` includes {listing(clash)}, but 0 and 1 are the answers themselves.")
    answers = np.empty(frame.shape, dtype=np.int8)
    for i, (item, column) in enumerate(frame.items()):
        values = numeric(column, missing)
        other = ~np.isin(values, (0, 1)) & ~np.isnan(values)
        if other.any():
            one_two = set(values[~np.isnan(values)]) <= {1, 2}
            hint = "If the items are coded 1/2, subtract 1." if one_two else MISSING_HINT
            found = [f"{value:g}" for value in np.unique(values[other])[:4]]
            raise InputError(
                f"Item {quote(item)} must be scored 0 or 1, but it holds {', '.join(found)} (first in "
                f"row {quote(column.index[other.argmax()])}). {hint}"
            )
        answers[:, i] = np.nan_to_num(values, nan=-1)
    return answers


def survey_weights(column: pd.Series, answered: np.ndarray) -> np.ndarray:
    """Weights scaled to average 1 over the rows that have answers."""
    values = numeric(column.rename(column.name or "weights"))
    unusable = answered & ~(values > 0)
    if unusable.any():
        raise InputError(
            f"Weights must be positive, but rows {listing(column.index[unusable])} have "
            f"{listing(values[unusable])}. Give them a weight or remove them."
        )
    return np.where(answered, values / values[answered].mean() if answered.any() else 1.0, 1.0)
