"""Default fits of larger models, against the values that made the data."""

import numpy as np
import pytest

from stanmi.cfa import fit_cfa
from tests.cfa.samples import cell, factors, sample

pytestmark = pytest.mark.slow


def test_alignment_priors_recover_the_means_under_one_sided_dif():
    rng = np.random.default_rng(0)
    means, shift = np.append(0, rng.normal(0, 0.5, 19)), np.zeros((20, 8))
    shift.flat[rng.choice(160, 32, replace=False)] = 0.8
    data = sample((500,) * 20, 8, means=means, shift=shift)
    errors = {}
    for level in ("scalar", "approximate", "alignment"):
        fit = fit_cfa(factors(1, 8), data, group="g", invariance=level, seed=1)
        assert fit.diagnostics().ok
        errors[level] = np.sqrt(np.mean((fit.group_means()["mean"] - means)[1:] ** 2))
    print("Root mean square error of the group means:", errors)
    assert errors["alignment"] <= 0.5 * min(errors["scalar"], errors["approximate"])
    found = fit.dif().pivot(index="group", columns="item", values="flagged").to_numpy()
    assert found[shift > 0].all()
    assert found[shift == 0].mean() < 0.05


@pytest.mark.parametrize("n_factors", [2, 3])
def test_several_ordinal_factors(n_factors):
    data = sample((150, 150), 3, n_factors, categories=[4, 3], means=[0, 0.5], blank=0.02)
    fit = fit_cfa(factors(n_factors, 3), data, group="g", ordered=True, invariance="strict", seed=1)
    assert fit.diagnostics().ok
    table = fit.parameters().query("group == 'b'")
    for kind, truth in {"loading": 0.8 / 0.6, "factor_correlation": 0.4, "factor_mean": 0.5}.items():
        rows = table[table.parameter == kind]
        assert (abs(rows["mean"] - truth) < 3.5 * rows["sd"]).all()
    # Conditional on sampled scores, the effective number of parameters would be in the hundreds.
    loo = fit.loo()
    assert loo.p == pytest.approx(fit.model.n_parameters, rel=0.25)
    assert loo.pareto_k.max() < 0.7
    assert np.corrcoef(fit.scores().f2, data.true2)[0, 1] > 0.8


def test_a_latent_regression_with_ordinal_items():
    data = sample((600,), 5, categories=[2, 4], slope=0.05)
    fit = fit_cfa(factors(1, 5), data, ordered=True, predictors="age + C(school)", seed=1)
    assert fit.diagnostics().ok
    for term, truth in {"age": 0.05, "C(school)[T.q]": 0}.items():
        row = cell(fit.parameters(), parameter="regression", term=term)
        assert abs(row["mean"] - truth) < 3.5 * row["sd"]
