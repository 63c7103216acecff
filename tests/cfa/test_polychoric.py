import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from stanmi import ConvergenceWarning
from stanmi.cfa import polychoric
from tests.cfa.samples import sample

ITEMS = ["x1", "x2", "x3", "x4"]


def by_brute_force(first, second):
    table = pd.crosstab(first, second).to_numpy()
    a, b = (
        [-9, *stats.norm.ppf(x.value_counts(normalize=True).sort_index().cumsum().iloc[:-1]), 9]
        for x in (first, second)
    )
    corners = np.stack(np.meshgrid(a, b, indexing="ij"), axis=-1)

    def deviance(rho):
        below = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(corners)
        return -(table * np.log(np.diff(np.diff(below, axis=0), axis=1))).sum()

    return optimize.minimize_scalar(deviance, bounds=(-0.95, 0.95), options={"xatol": 1e-7}).x


def test_correlations_maximise_each_pairs_likelihood():
    data = sample((300,), categories=[2, 2, 3, 5], blank=0.1)[ITEMS].assign(x3=lambda d: -d.x3)
    result = polychoric(data)
    for first, second in [("x1", "x2"), ("x1", "x4"), ("x3", "x4")]:
        expected = by_brute_force(data[first], data[second])
        assert result.correlations.loc[second, first] == pytest.approx(expected, abs=1e-4)
        assert result.counts.loc[first, second] == len(data[[first, second]].dropna())
    assert result.thresholds.query("item == 'x3'").threshold.tolist() == ["-2|-1", "-1|0"]


def test_median_splits_have_a_closed_form_and_weights_count_as_copies():
    table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [40, 10, 10, 40]})
    expected = np.cos(np.pi * 0.2)
    assert polychoric(table, weights="n").correlations.loc["a", "b"] == pytest.approx(expected, abs=1e-6)
    copies = table.loc[table.index.repeat(table.n), ["a", "b"]].to_numpy()
    assert polychoric(copies).correlations.loc[0, 1] == pytest.approx(expected, abs=1e-6)


def test_empty_cells_and_pairs_never_seen_together():
    data = sample((200,), categories=[2, 2, 4, 4])[ITEMS]
    data = data.assign(x2=data.x1 * data.x2, x3=data.x3[:100], x4=data.x4[100:])
    correlations = polychoric(data).correlations
    assert 0.8 < correlations.loc["x1", "x2"] < 0.998
    assert np.isnan(correlations.loc["x3", "x4"])
    with pytest.warns(ConvergenceWarning, match="x3 with copy"):
        polychoric(data.assign(copy=data.x3))
