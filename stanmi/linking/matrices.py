"""Group-by-item tables of loadings, intercepts and weights, checked for linking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from stanmi.errors import InputError, count, listing, quote
from stanmi.inputs.answers import number, numeric
from stanmi.inputs.frames import as_frame, as_series, is_frame, is_numbered, is_unnamed
from stanmi.inputs.names import Names, key

MOST_GROUPS = 500
MOST_ITEMS = 1_000
# Alignment holds a few numbers for each item and pair of groups.
MOST_PAIRED_CELLS = 10_000_000
LABEL_COLUMNS = ("group", "groups", "country", "study")


@dataclass(frozen=True)
class Matrices:
    """Loadings and intercepts under the same labels, with the reference group first and NaN for no cell."""

    loadings: pd.DataFrame
    intercepts: pd.DataFrame
    weights: np.ndarray


def name_cells(mask: np.ndarray, groups: Sequence[Any] | pd.Index, items: Sequence[Any] | pd.Index) -> str:
    """Such as "'x1' in group 'A'; 'x2' in group 'B'"."""
    found = np.argwhere(mask)
    shown = [f"{quote(items[i])} in group {quote(groups[g])}" for g, i in found[:8]]
    return "; ".join(shown) + (f" and {len(found) - 8:,} more" if len(found) > 8 else "")


def is_label(column: pd.Series, twin: pd.Series | None) -> bool:
    """Whether a column names the groups: it is text, is called so, or is the same codes in both tables."""
    if key(column.name) in LABEL_COLUMNS or is_unnamed(column.name):
        return True
    values = np.array([number(value) for value in column.dropna()])
    if len(values) and np.isnan(values).all():
        return not column.astype(str).str.fullmatch(r"\s*-?\d+,\d+\s*").any()
    codes = isinstance(column.name, str) and column.is_unique and (values == values.round()).all()
    return codes and twin is not None and set(column) == set(twin)


def labelled(frame: pd.DataFrame, other: pd.DataFrame, what: str) -> pd.DataFrame:
    """The table as floats, with its leading label columns, if it has any, moved to the index."""
    Names(frame.columns, "item").require_unique()
    while frame.shape[1] and is_label(frame.iloc[:, 0], other.get(frame.columns[0])):
        frame = frame.set_index(frame.columns[0])
    if frame.empty:
        raise InputError(f"{what} holds labels but no numbers. It needs a column for each item.")
    if isinstance(frame.index, pd.MultiIndex) or frame.index.hasnans:
        raise InputError(f"{what} must have one label for each row, which is a group.")
    if len(frame) > MOST_GROUPS or frame.shape[1] > MOST_ITEMS:
        raise InputError(
            f"{what} has {len(frame):,} groups and {frame.shape[1]:,} items; the limits are {MOST_GROUPS} "
            f"and {MOST_ITEMS:,}. It must have one row for each group and one column for each item."
        )
    Names(frame.index, "group").require_unique()
    if stray := [name for name in frame.columns if is_label(frame[name], other.get(name))]:
        raise InputError(
            f"{what} has the column {listing(stray)}, which holds labels rather than an item's values. "
            "Make it the index with `set_index`, or drop it."
        )
    try:
        values = np.column_stack([numeric(column) for _, column in frame.items()])
    except InputError as error:
        cause = str(error).partition(" If that means")[0]
        raise InputError(f"{what}: {cause} An absent cell must be NaN.") from None
    return pd.DataFrame(values, frame.index, frame.columns)


def order_of(labels: pd.Index, wanted: pd.Index, kind: str, what: str, model: str) -> list[int]:
    """The position in `labels` of each of `wanted`. The two must hold the same labels."""
    have, want = Names(labels, kind).require_unique(), Names(wanted, kind)
    lacking = [label for label in wanted if label not in have]
    extra = [label for label in labels if label not in want]
    if lacking or extra or len(labels) != len(wanted):
        raise InputError(
            f"{what} and {model} must have the same {kind}s. Only in {what}: {listing(extra)}. "
            f"Only in {model}: {listing(lacking)}."
        )
    return [have.position(label) for label in wanted]


def matched(frame: pd.DataFrame, model: pd.DataFrame, what: str) -> np.ndarray:
    """A table's values in the order of the loadings."""
    if list(frame.index) == list(model.columns) != list(frame.columns):
        raise InputError(f"{what} has items in its rows and `loadings` in its columns. Rows must be groups.")
    rows = order_of(frame.index, model.index, "group", what, "`loadings`")
    columns = order_of(frame.columns, model.columns, "item", what, "`loadings`")
    return frame.to_numpy()[np.ix_(rows, columns)]


def read_table(given: Any, model: pd.DataFrame, raw_model: pd.DataFrame, what: str) -> np.ndarray:
    """A frame is matched to the loadings by its labels, and an array by position."""
    frame = labelled(as_frame(given, what), raw_model, what)
    if is_frame(given):
        return matched(frame, model, what)
    if frame.shape != model.shape:
        raise InputError(f"{what} has shape {frame.shape}, but `loadings` has shape {model.shape}.")
    return frame.to_numpy()


def by_group(given: Any, groups: pd.Index, what: str) -> np.ndarray:
    """One number for each group, from a mapping or a labelled Series, or else by position."""
    series = pd.Series(given) if isinstance(given, Mapping) else as_series(given, what)
    values = numeric(series.rename(what.strip("`")))
    named = not is_numbered(series.index) or set(series.index) == set(groups)
    if isinstance(given, Mapping) or (isinstance(given, pd.Series) and named):
        return values[order_of(series.index, groups, "group", what, "the data")]
    if len(values) != len(groups):
        raise InputError(f"{what} has {count(len(values), 'value')}, but there are {len(groups)} groups.")
    return values


def read_weights(given: Any, model: pd.DataFrame) -> np.ndarray:
    """(group, item) weights that average 1 over groups for each item, and are 0 where `model` is NaN."""
    present = model.notna().to_numpy()
    if given is None:
        return present.astype(float)
    if isinstance(given, str) or not pd.api.types.is_list_like(given):
        raise InputError(
            f"`weights` must have a number for each group or for each cell, not be {quote(given)}. "
            "The square roots of the group sizes are the usual choice."
        )
    if is_frame(given) or (not isinstance(given, Mapping) and np.ndim(given) == 2):
        weights = read_table(given, model, model, "`weights`")
    else:
        weights = np.broadcast_to(by_group(given, model.index, "`weights`")[:, None], model.shape)
    if (unusable := present & ~(weights > 0)).any():
        raise InputError(
            f"Weights must be positive, but are not for {name_cells(unusable, model.index, model.columns)}. "
            "To leave a cell out, make its loading and intercept NaN."
        )
    weights = np.where(weights > 0, weights, 0)
    return present * weights / np.maximum(weights.mean(axis=0), np.finfo(float).tiny)


def require_connected(
    present: np.ndarray, groups: Sequence[Any] | pd.Index, items: Sequence[Any] | pd.Index
) -> None:
    """Every group must be joined to the first by a chain of shared items."""
    _, part = connected_components(present @ present.T)
    if (apart := part != part[0]).any():
        own = present & apart[:, None]
        cells = f"Their cells are {name_cells(own, groups, items)}." if own.any() else "They have no cells."
        raise InputError(
            f"The groups {listing(pd.Index(groups)[apart])} share no items with "
            f"{listing(pd.Index(groups)[~apart])}, so nothing puts them on one scale. {cells} "
            "Link the two sets separately."
        )


def require_one_direction(loadings: np.ndarray, groups: Sequence[Any] | pd.Index) -> None:
    """Each group's factor must point the way of the others'. Absent cells are 0 here."""
    signs = np.sign(loadings)
    # The first group breaks ties.
    usual = np.sign(signs.sum(axis=0) + signs[0] / 2)
    if (reflected := (loadings * usual).sum(axis=1) < 0).any():
        raise InputError(
            f"The loadings of group {listing(pd.Index(groups)[reflected])} have the opposite sign to the "
            "other groups', so its factor is reversed. Multiply that group's loadings by -1."
        )


def reference_first(groups: pd.Index, reference: Any) -> list[int]:
    first = 0 if reference is None else Names(groups, "group").position(reference)
    return [first, *(g for g in range(len(groups)) if g != first)]


def read_matrices(loadings: Any, intercepts: Any, weights: Any, reference: Any) -> Matrices:
    raw, other = as_frame(loadings, "`loadings`"), as_frame(intercepts, "`intercepts`")
    slopes = labelled(raw, other, "`loadings`")
    if not is_frame(loadings) and (named := labelled(other, raw, "`intercepts`")).shape == slopes.shape:
        slopes = pd.DataFrame(slopes.to_numpy(), named.index, named.columns)
    groups, items = slopes.index, slopes.columns
    levels = pd.DataFrame(read_table(intercepts, slopes, raw, "`intercepts`"), groups, items)
    if len(groups) < 2:
        raise InputError("Linking needs at least two groups, one to a row, but `loadings` has one row.")
    if (half := (slopes.isna() != levels.isna()).to_numpy()).any():
        raise InputError(
            f"Only one of the loading and the intercept is given for {name_cells(half, groups, items)}. "
            "Give both, or make both NaN."
        )
    if (empty := slopes.isna().all()).any():
        raise InputError(f"No group has values for {listing(items[empty])}. Remove the column.")
    cell_weights = read_weights(weights, slopes)
    order = reference_first(groups, reference)
    return Matrices(slopes.iloc[order], levels.iloc[order], cell_weights[order])
