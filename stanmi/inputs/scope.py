"""Where the names in a call are looked up. This is a look-up, never `eval`."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import pandas as pd

from stanmi.errors import InputError, calling_frame, listing
from stanmi.inputs.frames import aligned, as_frame, as_series, is_frame
from stanmi.inputs.names import Names


def caller_variables() -> Mapping[str, Any]:
    frame = calling_frame()[0]
    scopes = [frame.f_locals]
    # Before Python 3.12 a comprehension has a frame of its own, without its function's variables.
    while frame.f_back and frame.f_code.co_name in ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"):
        frame = frame.f_back
        scopes.append(frame.f_locals)
    return ChainMap(*map(dict, scopes), frame.f_globals)


def snapshot(value: Any) -> Any:
    """A copy of a table or vector, so that the caller's later changes cannot reach a model."""
    if isinstance(value, Mapping):
        return {name: snapshot(entry) for name, entry in value.items()}
    if is_frame(value):
        return as_frame(value, "The data")
    return value.copy() if hasattr(value, "copy") else value


class Scope:
    """`data` first, then the caller's variables.

    The variables that were used are remembered, so that a model can be updated after they have gone.
    """

    def __init__(self, data: Any, remembered: Mapping[str, Any] | None = None) -> None:
        self.data = data if data is None or isinstance(data, Mapping) else as_frame(data, "`data`")
        if isinstance(self.data, Mapping):
            self.data = snapshot(self.data)
        self.remembered = dict(remembered or {})
        self.data_used = False
        self.columns_used: list[str] = []
        # The table that the responses came from, once known. Its other columns can be named later.
        self.source: pd.DataFrame | None = None

    def variable(self, name: str) -> Any:
        """The entry of `data` or the caller's variable with this name, or None."""
        if isinstance(self.data, Mapping) and name in self.data:
            self.data_used = True
            return self.data[name]
        if name not in self.remembered and (value := caller_variables().get(name)) is not None:
            self.remembered[name] = snapshot(value)
        return self.remembered.get(name)

    def table(self, name: str) -> pd.DataFrame:
        value = self.variable(name)
        if value is None:
            raise InputError(
                f"The formula names {name!r}, which is neither an entry of `data` nor one of your "
                f"variables. Define it, or pass data={{{name!r}: ...}}."
            )
        return as_frame(value, name)

    def frame(self, columns: list[str]) -> pd.DataFrame:
        """The table that holds these columns: `data`, a frame within it, or the named vectors together."""
        if isinstance(self.data, pd.DataFrame):
            self.data_used = True
            return self.data
        for frame in self._frames():
            if any(column in Names(frame.columns, "column") for column in columns):
                self.data_used = True
                return frame
        vectors = {column: self.variable(column) for column in columns}
        if absent := [column for column, vector in vectors.items() if vector is None]:
            raise InputError(
                f"Could not find {listing(absent)} in `data` or among your variables. "
                "Pass the frame that holds them as `data`."
            )
        index = as_series(vectors[columns[0]], repr(columns[0])).index
        return pd.DataFrame({name: aligned(vector, index, repr(name)) for name, vector in vectors.items()})

    def column(self, given: Any, responses: pd.DataFrame, what: str) -> pd.Series:
        """One value per row of `responses`, from a vector or from the name of a column or variable."""
        self.columns_used.append(given if isinstance(given, str) else str(getattr(given, "name", "")))
        if not isinstance(given, str):
            return aligned(given, responses.index, what)
        if isinstance(self.data, Mapping) and given in self.data:
            return aligned(self.variable(given), responses.index, what).rename(given)
        frames = [self.data, responses] if isinstance(self.data, pd.DataFrame) else [responses]
        for frame in [*frames, *self._frames()]:
            columns = Names(frame.columns, "column")
            if given in columns:
                self.data_used |= frame is not responses
                return aligned(frame.iloc[:, columns.position(given)], responses.index, what)
        if (vector := self.variable(given)) is None:
            raise InputError(
                f"{what} names {given!r}, which is neither a column nor one of your variables. "
                f"The columns are {listing(frames[0].columns, 12)}."
            )
        return aligned(vector, responses.index, what).rename(given)

    def require_data_used(self) -> None:
        if self.data is not None and not self.data_used:
            raise InputError(
                "Nothing in the call was found in `data`, which would be ignored in favour of your "
                "variables. Name its columns in the formula, or pass a mapping such as data={'X': frame}."
            )

    def _frames(self) -> list[pd.DataFrame]:
        entries = self.data.values() if isinstance(self.data, Mapping) else []
        return [entry for entry in entries if isinstance(entry, pd.DataFrame)]
