"""Flat result tables: label columns, then mean, sd, lower and upper."""

import itertools
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmi.errors import number_between

WIDTH = 100


def hdi(draws: np.ndarray, prob: float) -> tuple[np.ndarray, np.ndarray]:
    """The shortest interval holding `prob` of each column's draws: ArviZ's rule, for all columns at once."""
    ordered = np.sort(draws.T, axis=1)
    span = int(number_between("prob", prob) * len(draws))
    start = (ordered[:, span:] - ordered[:, : len(draws) - span]).argmin(axis=1)
    return ordered[np.arange(len(ordered)), start], ordered[np.arange(len(ordered)), start + span]


def summarise(labels: pd.DataFrame, draws: np.ndarray, prob: float) -> pd.DataFrame:
    """One row for each row of `labels`, whose draws are the trailing axes of `draws` in C order."""
    draws = draws.reshape(len(draws), len(labels))
    lower, upper = hdi(draws, prob)
    figures = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1), "lower": lower, "upper": upper}
    return labels.reset_index(drop=True).assign(**figures)


def crossed(**labels: Iterable[Any]) -> pd.DataFrame:
    """Every combination of the labels, the last varying fastest."""
    return pd.DataFrame(itertools.product(*labels.values()), columns=list(labels))


def flagged(table: pd.DataFrame) -> pd.Series:
    """Whether each interval excludes zero."""
    return (table["lower"] > 0) | (table["upper"] < 0)


def flatten(posterior: xr.Dataset) -> tuple[pd.Index, np.ndarray]:
    """Names such as "item[E1 ~ A]" and their draws as (chain, draw, parameter)."""
    names, draws = [], []
    for name, variable in posterior.data_vars.items():
        cells = itertools.product(*(variable[dim].values for dim in variable.dims[2:]))
        names += [f"{name}[{', '.join(map(str, cell))}]" if cell else str(name) for cell in cells]
        draws.append(variable.values.reshape(*variable.shape[:2], -1))
    return pd.Index(names, name="parameter"), np.concatenate(draws, axis=2)


def evenly(length: int, most: int) -> np.ndarray:
    """Evenly spaced positions along a length: `most` of them, but at least one and none twice."""
    return np.linspace(0, length - 1, min(length, max(1, most))).astype(int)


def thinned(posterior: xr.Dataset, draws: int) -> xr.Dataset:
    """About `draws` draws, evenly spaced within each chain."""
    return posterior.isel(draw=evenly(posterior.sizes["draw"], draws // posterior.sizes["chain"]))


def pooled(variable: xr.DataArray) -> np.ndarray:
    """A variable's values with the chains laid end to end."""
    return variable.values.reshape(variable.shape[0] * variable.shape[1], *variable.shape[2:])


def printout(title: str, sections: Iterable[tuple[str, str]]) -> str:
    """A title over labelled paragraphs. Lines that begin with a space are tables, and are not wrapped."""
    lines = [title]
    for heading, body in sections:
        for i, line in enumerate(body.splitlines()):
            margin = f"  {heading if i == 0 else '':<13}"
            if line.startswith(" "):
                lines.append(margin + line[1:])
            else:
                lines += textwrap.wrap(
                    line, WIDTH, initial_indent=margin, subsequent_indent=" " * 15, break_on_hyphens=False
                )
    return "\n".join(lines)


def inset(table: pd.DataFrame, most: int = 12, **options: Any) -> str:
    """A table for a `printout` section."""
    text = table.head(most).to_string(float_format="{:z.2f}".format, **options)
    rest = f"\n... and {len(table) - most:,} more" if len(table) > most else ""
    return textwrap.indent(text + rest, " ")


def predictive_table(
    labels: pd.DataFrame, observed: np.ndarray, replicated: np.ndarray, prob: float
) -> pd.DataFrame:
    """Observed statistics beside their replicates, with the mid p-value of a replicate being larger."""
    table = summarise(labels.assign(observed=observed), replicated, prob)
    ppp = ((replicated > observed).mean(axis=0) + (replicated >= observed).mean(axis=0)) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        z = (observed - table["mean"].to_numpy()) / table["sd"].to_numpy()
    return table.assign(z=z, ppp=ppp, flagged=np.abs(ppp - 0.5) > prob / 2)


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
