"""Stan's log density and the NumPy likelihood, against tests/cfa/oracle.py."""

import numpy as np
import pytest
from scipy import special, stats

from stanmi.cfa import CFA
from stanmi.cfa.adaptive import Adaptive
from stanmi.cfa.preparation import prepared
from stanmi.cfa.priors import horseshoe_kernel
from stanmi.cfa.quadrature import Grid
from stanmi.engine.stan import Output, Stan
from tests.cfa import oracle
from tests.cfa.samples import factors, sample

pytestmark = pytest.mark.filterwarnings("ignore::stanmi.InputWarning")


def build(n_items=4, n_factors=1, categories=None, extra="", sizes=(25, 20), **options):
    data = sample(sizes, n_items, n_factors, categories, blank=0.12)
    data.loc[3, data.columns.str.startswith("x")] = np.nan
    if n_items > 3:
        data.loc[data.g == "b", "x2"] = np.nan
    if categories is None:
        data["x1"], data["x3"] = 500 + 100 * data.x1, -data.x3 / 100
    model = CFA(
        factors(n_factors, n_items) + extra, data, group="g", ordered=categories is not None, **options
    )
    if categories is not None and n_factors < 4:
        model.rule = Grid(n_factors, *{1: (0.15, 9), 2: (0.2, 7.5), 3: (0.4, 6.5)}[n_factors])
    return model


def labelled(model, stan, point):
    output = stan.transform(point)
    return model.label(Output(output.columns, output.values[None]))


def a_point(model):
    return 0.4 * model.initial_point(np.random.default_rng(1))


CASES = {
    "configural": {},
    "three factors": {
        "n_items": 3,
        "n_factors": 3,
        "invariance": "strict",
        "priors": {"factor_correlation": 2},
    },
    "cross-loading, predictors, weights": {
        "n_items": 3,
        "n_factors": 2,
        "extra": "; f2 =~ x3",
        "invariance": "scalar",
        "predictors": "age",
        "weights": "w",
    },
    "residual covariance": {
        "n_items": 5,
        "extra": "; x1 ~~ x4",
        "invariance": "scalar",
        "free": ["x3 ~ 1"],
        "predictors": "age + school",
        "weights": "w",
    },
    "approximate": {"invariance": "approximate", "priors": {"difference_scale": 0.1}, "n_items": 3},
    "power": {"invariance": "alignment", "free": ["x4"]},
    "laplace": {"invariance": "alignment", "priors": {"alignment": "laplace"}, "n_items": 3},
    "horseshoe": {"invariance": "alignment", "priors": {"alignment": "horseshoe"}, "n_items": 3},
    "ordinal configural": {"categories": [2, 3, 4]},
    "ordinal metric, predictors": {
        "categories": [4, 3, 2],
        "invariance": "metric",
        "predictors": "age + school",
    },
    "ordinal alignment, weights": {
        "categories": [3, 2],
        "invariance": "alignment",
        "weights": "w",
        "n_items": 3,
    },
    "two ordinal factors": {
        "categories": [3, 2],
        "n_items": 3,
        "n_factors": 2,
        "extra": "; f2 =~ x3",
        "invariance": "scalar",
        "predictors": "age",
    },
}


@pytest.mark.parametrize("case", CASES)
def test_log_density_is_likelihood_prior_and_jacobian(case):
    model = build(**CASES[case])
    point, step = a_point(model), 1e-6
    with Stan(model.program()) as stan:
        actual = stan.log_density(point[None])[0][0]
        posterior = labelled(model, stan, point)
        moved = [labelled(model, stan, each) for each in point + step * np.eye(len(point))]
    draw = posterior.isel(chain=0, draw=0)
    coordinates, log_prior = oracle.prior(model, draw)
    jacobian = [(oracle.prior(model, each.isel(chain=0, draw=0))[0] - coordinates) / step for each in moved]
    rows = oracle.row_log_likelihood(model, draw)
    expected = rows @ model.observations.weights + log_prior + np.linalg.slogdet(jacobian)[1]
    assert actual == pytest.approx(expected, abs=1e-4)
    np.testing.assert_allclose(
        model.log_likelihood(posterior, model.observations.pattern)[0], rows, atol=1e-6
    )


@pytest.mark.parametrize(
    "options",
    [
        {"measurement": "tau-equivalent", "invariance": "scalar"},
        {"n_items": 4, "n_factors": 2, "extra": "; x1 ~~ x5 + x6; x5 ~~ x3; x3 ~~ x6"},
        {"categories": [4], "invariance": "scalar", "free": ["x1 | t2"]},
    ],
)
def test_holding_rows_out_removes_just_their_likelihood(options):
    model = prepared(build(**options))
    point = a_point(model)
    held_out = (np.arange(45) % 3 == 0) | (model.groups.codes == 1)
    totals = []
    for each in (model, model.without(held_out)):
        with Stan(each.program()) as stan, Stan(without_likelihood(each.program())) as empty:
            rows = oracle.row_log_likelihood(each, labelled(each, stan, point).isel(chain=0, draw=0))
            totals.append(stan.log_density(point[None])[0][0] - empty.log_density(point[None])[0][0])
        assert totals[-1] == pytest.approx(
            rows @ each.observations.weights, abs=0.1 if model.items.ordinal else 1e-7
        )
    assert totals[1] > totals[0] / 2


def without_likelihood(program):
    silent = {"has_answers": [0, 0], "log_unit_jacobian": 0, "n_blocks": 0, "blocks": []}
    return type(program)(program.name, {**program.data, **silent}, program.parameters)


def test_sampled_scores_have_the_conditional_likelihood_and_a_marginal_one():
    model = build(3, 3, [3, 2], invariance="scalar", predictors="age")
    point = a_point(model)
    with Stan(model.program()) as stan, Stan(without_likelihood(model.program())) as empty:
        posterior = labelled(model, stan, point)
        prior = empty.log_density(point[None])[0][0]
        actual = stan.log_density(point[None])[0][0] - prior
    draw, raw = posterior.isel(chain=0, draw=0), point[model.n_parameters :]
    z = np.vstack([raw[:75].reshape(3, 25).T, raw[75:].reshape(3, 20).T])
    expected = 0
    for row in range(45):
        mean, phi = oracle.factor_distribution(model, draw, row)
        expected += np.log(oracle.conditional(model, draw, row, mean + z[[row]] @ np.linalg.cholesky(phi).T))[
            0
        ]
    assert actual == pytest.approx(expected, abs=1e-6)

    marginal = oracle.row_log_likelihood(model, draw)
    np.testing.assert_allclose(
        model.log_likelihood(posterior, model.observations.pattern)[0], marginal, atol=1e-3
    )
    with Stan(model.bridge_program()) as stan:
        bridged = stan.log_density(model.bridge_points(point[None]))[0][0]
    assert bridged == pytest.approx(prior - stats.norm.logpdf(raw).sum() + marginal.sum(), abs=5e-3)


def test_adaptive_nodes_integrate_four_factors():
    model = build(3, 4, [3, 2], invariance="scalar", predictors="age")
    model.rule = Adaptive(2048)
    with Stan(model.program()) as stan:
        posterior = labelled(model, stan, a_point(model))
    rows = np.array([0, 1, 3, 30, 31])
    expected = oracle.row_log_likelihood(model, posterior.isel(chain=0, draw=0), rows)
    np.testing.assert_allclose(
        model.log_likelihood(posterior, model.observations.pattern[rows])[0], expected, atol=0.01
    )


def test_the_horseshoe_grid_follows_the_exact_density_away_from_its_pole():
    kernel, u = horseshoe_kernel(), np.array([0.3, 0.5, 1, 3, 10, 30])
    ours = stats.norm.pdf(u[:, None], 0, kernel.spreads) @ kernel.shares
    exact = np.exp(u**2 / 2) * special.exp1(u**2 / 2) / np.sqrt(2 * np.pi**3)
    np.testing.assert_allclose(ours, exact, rtol=0.06)
    assert kernel.shares.sum() == pytest.approx(1)
