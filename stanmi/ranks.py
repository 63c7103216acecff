"""Ranks of group means, from draws of shape (draw, factor, group)."""

import numpy as np
import pandas as pd

from stanmi.tables import crossed, summarise


def rank_table(means: np.ndarray, factors: list[str], groups: pd.Index, prob: float) -> pd.DataFrame:
    """Rank 1 is the highest."""
    ranks = (-means).argsort().argsort() + 1
    table = summarise(crossed(factor=factors, group=groups), ranks, prob)
    return table.assign(
        p_highest=(ranks == 1).mean(axis=0).ravel(), p_lowest=(ranks == len(groups)).mean(axis=0).ravel()
    )


def pair_table(means: np.ndarray, factors: list[str], groups: pd.Index, prob: float) -> pd.DataFrame:
    """One group at a time, as all pairs of all draws may not fit in memory."""
    tables = []
    for f, g in np.ndindex(means.shape[1:]):
        ahead = means[:, f, [g]] - np.delete(means[:, f], g, axis=1)
        table = summarise(
            crossed(factor=[factors[f]], group=[groups[g]], other=groups.delete(g)), ahead, prob
        )
        tables.append(table.assign(probability=np.mean(ahead > 0, axis=0)))
    return pd.concat(tables, ignore_index=True)
