"""Result tables, against the draws worked through by hand and against the truth of simulated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanmi
from stanmi import InputError, InputWarning
from stanmi.cfa import CFA, fit_cfa, preparation
from stanmi.cfa.quadrature import TOLERANCE, Grid
from stanmi.comparison import bridge
from tests.cfa import oracle
from tests.cfa.samples import cell, factors, sample

pytestmark = pytest.mark.filterwarnings("ignore::stanmi.ConvergenceWarning")
SHORT = {"seed": 1, "chains": 2, "draws": 300}


def covers(row, truth):
    return abs(row["mean"] - truth) < 3.5 * row["sd"]


def first_draw(fit):
    return fit.posterior.isel(chain=0, draw=0)


@pytest.fixture(scope="module")
def awkward():
    """The first item reversed, hundreds beside hundredths, an item never given, and a group of 15."""
    shift = [[0] * 6, [0, 0, 0, 0.6, 0, 0], [0] * 6]
    data = sample((300, 300, 15), 6, means=[0, 0.5, -1], shift=shift, slope=0.04, blank=0.03)
    data = data.assign(x1=-data.x1, x2=500 + 100 * data.x2, x3=data.x3 / 100, x4=data.x4.where(data.g != "c"))
    return data, fit_cfa(
        factors(1, 6), data, group="g", invariance="scalar", free="x4", predictors="age", seed=1
    )


@pytest.fixture(scope="module")
def graded():
    data = sample(
        (300, 300), 5, categories=[4, 3, 2], means=[0, 0.5], shift=[[0] * 5, [0, 0, 0, 0.7, 0]], blank=0.03
    )
    data["x1"] = 3 - data.x1
    return data, fit_cfa(
        factors(1, 5), data, group="g", ordered=True, invariance="scalar", free="x4 ~ 1", **SHORT
    )


def test_awkward_continuous_data_give_the_truth_in_their_own_units(awkward):
    _, fit = awkward
    assert fit.diagnostics().ok
    table = fit.parameters()
    for item, loading in {"x1": -0.8, "x2": 80, "x3": 0.008}.items():
        assert covers(cell(table, parameter="loading", item=item, group="c"), loading)
    assert covers(cell(table, parameter="intercept", item="x2", group="a"), 500)
    assert covers(cell(table, parameter="residual_variance", item="x3", group="b"), 0.36e-4)
    assert covers(cell(table, parameter="regression", term="age", group="a"), 0.04)
    assert set(map(tuple, table[table.rests_on_prior][["item", "group"]].to_numpy())) == {("x4", "c")}
    for group, mean in {"b": 0.5, "c": -1}.items():
        assert covers(cell(fit.group_means(), group=group), mean)
        assert covers(cell(fit.group_sds(), group=group), 1)
    assert "reverse-keyed: 'x1'" in repr(fit)
    assert "'x4 in c'" in repr(fit)


def test_dif_is_the_expected_score_difference_where_the_item_was_given(awkward):
    data, fit = awkward
    table = fit.dif()
    assert table[["item", "group", "against", "flagged"]].to_numpy().tolist() == [["x4", "b", "a", True]]
    b, a = (fit.posterior.sel(group=group, item="x4", factor="f1") for group in "ba")
    mean = b.factor_mean + b.regression.squeeze() * (data.age[data.g == "b"].mean() - data.age.mean())
    expected = b.intercept - a.intercept + (b.loading - a.loading) * mean
    assert table["mean"][0] == pytest.approx(expected.mean())
    assert covers(table.iloc[0], 0.6)
    assert table.effect_size_lower[0] < 0.6 / np.hypot(1, 0.32) < table.effect_size_upper[0]
    assert fit.dif(by="parameter").parameter.tolist() == ["loading", "intercept"]


def test_ranks_follow_the_draws(awkward):
    _, fit = awkward
    assert fit.ranks().set_index("group")["mean"].round().to_dict() == {"a": 2, "b": 1, "c": 3}
    means = fit.posterior.factor_mean.squeeze()
    share = (means.sel(group="a") > means.sel(group="c")).mean()
    assert cell(fit.ranks(pairwise=True), group="a", other="c").probability == pytest.approx(share)


def test_standardised_values_and_omega(awkward):
    _, fit = awkward
    table = fit.parameters(standardized=True)
    true_loading = 0.8 * 1.16**0.5 / (0.64 * 1.16 + 0.36) ** 0.5
    for item, sign in {"x1": -1, "x2": 1, "x3": 1}.items():
        loading = cell(table, parameter="loading", item=item, group="a")
        assert covers(loading, sign * true_loading)
        residual = cell(table, parameter="residual_variance", item=item, group="a")["mean"]
        assert loading["mean"] ** 2 + loading["sd"] ** 2 + residual == pytest.approx(1, abs=1e-5)
    # The sum score is all but x2 alone, since that is in hundreds.
    assert covers(cell(fit.reliability(), group="a"), true_loading**2)


def test_continuous_scores_are_the_conditional_normal(awkward):
    data, fit = awkward
    draw, scores = first_draw(fit), fit.scores(draws=1)
    for row in [0, np.flatnonzero(data.x2.isna())[0], 614]:
        loading, intercept, theta, *_ = oracle.matrices(fit.model, draw, fit.model.groups.codes[row])
        mean, phi = oracle.factor_distribution(fit.model, draw, row)
        y = data.iloc[row, :6].to_numpy(float)
        weight = ~np.isnan(y) * loading[:, 0] / np.diag(theta)
        precision = 1 / phi.item() + weight @ loading[:, 0]
        expected = (mean.item() / phi.item() + weight @ np.nan_to_num(y - intercept)) / precision
        np.testing.assert_allclose(scores.iloc[row], [expected, precision**-0.5])


@pytest.mark.parametrize("name", ["awkward", "graded"])
def test_scores_and_plausible_values_for_old_and_new_rows(name, request):
    data, fit = request.getfixturevalue(name)
    scores = fit.scores()
    assert np.corrcoef(scores.f1, data.true1)[0, 1] > 0.85
    new = data.iloc[[5, 400, 2], ::-1].set_axis(list("uvw"))
    np.testing.assert_allclose(fit.scores(new), scores.iloc[[5, 400, 2]], atol=1e-9)
    assert fit.scores(new.drop(columns="g"), group=["a", "b", "a"]).index.tolist() == list("uvw")
    z = (fit.plausible_values(20).sub(scores.f1, axis=0)).div(scores.f1_sd, axis=0)
    assert abs(z.to_numpy().mean()) < 0.1
    assert z.to_numpy().std() == pytest.approx(1, abs=0.04)
    with pytest.raises(InputError, match="'x1' holds -99"):
        fit.scores(new.assign(x1=-99))
    with pytest.raises(InputError, match="no group"):
        fit.scores(new.assign(g=None))


def test_ordinal_scores_reliability_and_dif_against_direct_integration(graded):
    _, fit = graded
    model, draw = fit.model, first_draw(fit)
    nodes, weights = oracle.hermite(1, 201)
    mean, phi = oracle.factor_distribution(model, draw, 400)
    eta = mean + nodes * phi**0.5
    posterior = weights * oracle.conditional(model, draw, 400, eta)
    expected = np.average(eta[:, 0], weights=posterior)
    assert fit.scores(draws=1).f1[400] == pytest.approx(expected, abs=2e-3)

    means = fit.posterior.mean(["chain", "draw"])
    kinds = ["intercept", "threshold", "residual_variance", "factor_mean", "factor_sd", "loading"]
    many = CFA(factors(1, 5), sample((10, 100_000), 5, categories=[4, 3, 2]), group="g", ordered=True)
    drawn = many.simulate(seed=1, **{kind: means[kind].values.reshape(2, -1) for kind in kinds})
    total, eta = drawn.responses[10:] @ [-1, 1, 1, 1, 1], drawn.scores.f1[10:]
    explained = total.groupby(pd.qcut(eta, 100)).transform("mean").var() / total.var()
    assert cell(fit.reliability(), group="b")["mean"] == pytest.approx(explained, abs=0.01)

    own = means.sel(item="x4", factor="f1", item_threshold=means.threshold_item == "x4")
    scores = [
        special.ndtr(
            (each.intercept.item() + each.loading.item() * eta.to_numpy()[:, None] - each.threshold.values)
            / each.residual_variance.item() ** 0.5
        ).sum(axis=1)
        for each in (own.sel(group="b"), own.sel(group="a"))
    ]
    row = cell(fit.dif(), item="x4")
    assert row["mean"] == pytest.approx(np.mean(scores[0] - scores[1]), abs=0.2 * row["sd"])
    assert row.flagged
    assert covers(cell(fit.group_means(), group="b"), 0.5)


def test_delta_form_keeps_ties_and_gives_the_reference_unit_variance(graded):
    _, fit = graded
    delta, standard = fit.parameters(form="delta"), fit.parameters(standardized=True)
    loadings = delta.query("parameter == 'loading'").pivot(index="item", columns="group", values="mean")
    np.testing.assert_allclose(loadings.a, loadings.b)
    np.testing.assert_allclose(loadings.a, standard.query("parameter == 'loading' and group == 'a'")["mean"])
    assert covers(cell(delta, parameter="loading", item="x1", group="a"), -0.8)
    assert cell(delta, parameter="scale_factor", item="x2", group="a")["mean"] == 1
    assert covers(cell(delta, parameter="scale_factor", item="x2", group="b"), 1)


def test_predictive_checks_pass_a_true_model_and_catch_a_false_one(awkward, graded):
    for _, fit in (awkward, graded):
        assert 0.02 < cell(fit.fit_indices(draws=100), measure="ppp")["mean"] < 0.98
    for categories in (None, 3):
        data = sample((500,), 3, 2, categories, blank=0.05)
        fit = fit_cfa(factors(1, 6), data, ordered=bool(categories), **SHORT)
        assert cell(fit.ppc(draws=50), group="total").ppp == 0
        residuals = fit.residual_correlations()
        assert residuals["mean"].max() > 0.15
        assert cell(fit.fit_indices(draws=20), measure="srmr")["mean"] > 0.1


def test_booklets_get_a_pairwise_check_that_tells_a_true_model_from_a_false_one():
    data = sample((1200,), 4, 2)
    items = data.filter(regex="^x").columns
    booklet = np.random.default_rng(0).random((len(data), 8)).argsort(axis=1) < 3
    data[items] = data[items].where(booklet)
    true, false = (fit_cfa(model, data, **SHORT).ppc(100) for model in (factors(2, 4), factors(1, 8)))
    assert set(true.discrepancy) == {"pairwise"}
    assert false.ppp.iloc[-1] < 0.02 < true.ppp.iloc[-1] < 0.98


def test_alignment_reaches_a_deviation_of_hundreds_of_standard_errors():
    data = sample((60_000,) * 3, 5, shift=np.outer([0, 0, 1], [0, 0, 0, 0, 3]))
    fit = fit_cfa(factors(1, 5), data, group="g", invariance="alignment", **SHORT)
    intercept = fit.posterior["intercept"].sel(item="x5")
    gap = intercept.isel(group=2) - intercept.isel(group=0)
    assert not fit.diagnostics().divergences
    assert abs(gap.mean() - 3) < 4 * gap.std()


def test_a_group_with_fewer_people_than_items_still_gets_a_predictive_check():
    fit = fit_cfa(factors(1, 8), sample((200, 7), 8), group="g", invariance="strict", **SHORT)
    with pytest.warns(InputWarning, match="'b' has too few people"):
        table = fit.fit_indices(draws=100)
    assert 0.02 < cell(table, measure="ppp")["mean"] < 0.98


def test_unidentified_comparisons_are_refused_with_the_models_that_allow_them():
    fit = fit_cfa(factors(1, 4), sample(), group="g", invariance="metric", free="f1 =~ x2", **SHORT)
    for call in (fit.group_means, fit.ranks, fit.dif):
        with pytest.raises(InputError, match="'scalar', 'strict', 'approximate' or 'alignment'"):
            call()
    assert len(fit.group_sds()) == 2
    assert fit.dif(by="parameter").item.tolist() == ["x2"]
    with pytest.raises(InputError, match="'metric'"):
        fit.update(invariance="configural").group_sds()
    assert fit.update(invariance="scalar", free=None).dif().empty


def test_thresholds_beside_an_unused_category_are_marked():
    data = sample((150, 80), categories=4)
    data["x2"] = data.x2.where((data.g == "a") | (data.x2 < 3), 2).map({0: 10, 1: 20, 2: 30, 3: 50})
    with pytest.warns(InputWarning, match=r"x2 \| 30\|50 in b"):
        fit = fit_cfa(factors(1, 4), data, group="g", ordered=True, **SHORT)
    marked = fit.parameters().query("rests_on_prior")
    assert marked[["item", "term", "group"]].to_numpy().tolist() == [["x2", "30|50", "b"]]


def test_a_grid_that_turns_out_too_coarse_is_refined_and_the_model_refitted(monkeypatch):
    model, coarse = CFA(factors(1, 5), sample((300,), 5, categories=5), ordered=True), Grid(1, 1.5, 3)
    prepare = preparation.prepared

    def misjudged(model):
        model = prepare(model)
        model.rule = coarse
        return model

    expected = model.fit(**SHORT).parameters().query("parameter == 'loading'")
    monkeypatch.setattr(preparation, "prepared", misjudged)
    fit = model.fit(**SHORT)
    assert len(fit.model.rule) > len(coarse)
    assert fit.model.integration_error <= TOLERANCE
    gaps = fit.parameters().query("parameter == 'loading'")["mean"] - expected["mean"]
    assert (gaps.abs() < 4 * expected["sd"] * (2 / 300) ** 0.5).all()


def test_weights_count_as_copies_and_are_labelled():
    data = sample((100, 100)).assign(w=lambda d: 1 + 2 * (d.x1 > 0))
    fit = fit_cfa(factors(1, 4), data, weights="w", **SHORT)
    row = cell(fit.parameters(), parameter="intercept", item="x1")
    assert row["mean"] == pytest.approx(np.average(data.x1, weights=data.w), abs=4 * row["sd"] / 300**0.5)
    assert row["sd"] == pytest.approx((np.cov(data.x1, aweights=data.w) / 200) ** 0.5, rel=0.2)
    assert "pseudo-posterior" in repr(fit)


@pytest.mark.parametrize("n_groups", [2, 6])
def test_the_approximate_prior_is_the_sd_of_a_difference_for_any_number_of_groups(n_groups):
    data = sample((20,) * n_groups, 3).assign(x1=lambda d: 100 * d.x1)
    model = CFA(factors(1, 3), data, group="g", invariance="approximate", priors={"difference_scale": 0.2})
    prior = model.without(np.ones(len(data), dtype=bool)).fit(seed=1, chains=2, draws=1000).posterior
    intercepts, loadings = (
        prior.intercept / data[["x1", "x2", "x3"]].std().to_numpy(),
        np.log(abs(prior.loading)),
    )
    for draws in (intercepts, loadings):
        for pair in ([0, 1], [-2, -1]):
            assert draws.isel(group=pair).diff("group").std() == pytest.approx(0.2, rel=0.06)


def test_the_error_of_an_ordinal_marginal_likelihood_includes_the_grids(graded, monkeypatch):
    _, fit = graded
    found = bridge.marginal_likelihood(fit, "normal", None, 1)
    grid_error = fit.model.integration_error
    monkeypatch.setattr(fit.model, "integration_error", 0)
    sampling_error = bridge.marginal_likelihood(fit, "normal", None, 1).mcse
    assert grid_error > 0 and found.mcse**2 == pytest.approx(sampling_error**2 + grid_error**2)


def test_the_ladder_finds_the_step_that_fails():
    data = sample((300, 300), shift=[[0] * 4, [0.6, 0, 0, 0]])
    fits = {
        level: fit_cfa(factors(1, 4), data, group="g", invariance=level, seed=1, chains=2)
        for level in ("metric", "scalar")
    }
    metric, scalar = fits.values()
    assert metric.loo().elpd > scalar.loo().elpd + 10
    assert metric.dic().p_d == pytest.approx(metric.model.n_parameters, abs=1)
    assert metric.marginal_likelihood().log_ml > scalar.marginal_likelihood().log_ml + 10
    assert len(stanmi.compare(fits)) == 2


def test_alignment_dif_is_against_common_values_and_skips_an_item_never_given():
    shift = [[0, 0, 0, 0, 1], [0] * 5, [0] * 5]
    data = sample((200, 200, 200), 5, means=[0, 0.5, -0.5], shift=shift)
    fit = fit_cfa(
        factors(1, 5),
        data.assign(x1=data.x1.where(data.g != "b")),
        group="g",
        invariance="alignment",
        **SHORT,
    )
    table = fit.dif()
    assert len(table) == 14
    assert table.query("item == 'x1'").group.tolist() == ["a", "c"]
    assert table.query("flagged")[["item", "group", "against"]].to_numpy().tolist() == [["x5", "a", "common"]]
    assert fit.dif(against="reference").query("flagged").group.tolist() == ["b", "c"]
    assert covers(cell(fit.group_means(), group="b"), 0.5)


def test_tau_equivalent_loadings_are_equal_in_the_items_own_units():
    data = sample((300,)).assign(x1=lambda d: -d.x1, x2=lambda d: d.x2 + d.age / 5)
    fit = fit_cfa(factors(1, 4), data, measurement="tau-equivalent", **SHORT)
    loadings = fit.parameters().query("parameter == 'loading'")
    np.testing.assert_allclose(loadings["mean"], loadings["mean"].iloc[1] * np.array([-1, 1, 1, 1]))
    assert covers(loadings.iloc[1], 0.8)
