"""Stan's quadrature over the row traits follows the draws, even where they stray far from the guide."""

import numpy as np
import pytest

import stanmi
from stanmi.engine.stan import Stan
from stanmi.grm import GRM, layout, nodes
from tests.grm import cases
from tests.grm.conftest import quickly

FORMULA = "a + b + c ~ (1 | person) + (1 | rater)"
# Under this prior the first loading's draws go far beyond the guide's guess from 60 rows.
STEEP = {"loading": "normal(4, 3)"}


@pytest.fixture(scope="module")
def ratings():
    truth = {"loading": [6, 0.6, 0.6], "threshold": [[-1, 1]] * 3, "person_sd": 0.5, "rater_sd": 0.3}
    drawn = GRM.design(FORMULA, cases.plan(20, 5, 3), 3).simulate(truth, seed=0).ratings
    return drawn.assign(weight=np.resize([0.8, 1.2], len(drawn)))


def errors(fit, program):
    """In the log density at 200 draws, against 301 nodes."""
    points = np.vstack(fit.idata["unconstrained_posterior"]["point"].values)
    points = points[:: len(points) // 200]
    with Stan(program) as stan, Stan(fit.model.layout.built(True, 301)) as exact:
        return stan.log_density(points)[0] - exact.log_density(points)[0]


def test_the_bridge_takes_fewer_nodes_than_the_guide_where_they_suffice(fit):
    points = fit.idata["unconstrained_posterior"]["point"].values
    program, error = fit.model.checked_bridge_program(points, 0.1)
    assert program.data["n_nodes"] < fit.model.layout.n_nodes and 0 < error <= 0.1
    assert abs(errors(fit, program).mean()) < 0.1


def test_the_bridge_takes_more_nodes_for_steep_draws(ratings):
    fit = quickly(GRM(FORMULA, ratings, priors=STEEP))
    assert abs(errors(fit, fit.model.bridge_program()).mean()) > 0.1
    program, _ = fit.model.checked_bridge_program(fit.idata["unconstrained_posterior"]["point"].values, 0.01)
    assert abs(errors(fit, program).mean()) < 0.01


@pytest.mark.parametrize("large", [False, True])
def test_a_weighted_fit_is_repeated_with_enough_nodes(ratings, tmp_path, monkeypatch, large):
    monkeypatch.setattr(layout, "MOST_POINTS_KEPT", 0 if large else 4000)
    model = GRM(FORMULA, ratings, priors=STEEP, weights="weight")
    fit = quickly(model)
    used = fit.model.stan_data()["n_nodes"]
    assert used > model.stan_data()["n_nodes"]
    assert stanmi.load(fit.save(tmp_path / "fit.nc")).model.stan_data()["n_nodes"] == used
    assert fit.model.without(np.arange(len(ratings)) < 5).stan_data()["n_nodes"] == used
    if not large:
        assert errors(fit, fit.model.program()).std() < 0.05 < errors(fit, model.program()).std()


def test_a_weighted_fit_warns_if_no_number_of_nodes_will_do(ratings, monkeypatch):
    monkeypatch.setattr(nodes, "MOST_NODES", 5)
    with pytest.warns(stanmi.ConvergenceWarning) as caught:
        GRM(FORMULA, ratings, priors=STEEP, weights="weight").fit(seed=1, chains=2, draws=100, warmup=80)
    assert any("nodes leave an error" in str(each.message) for each in caught)


def test_a_marginal_likelihood_is_marked_if_no_number_of_nodes_will_do(ratings, monkeypatch):
    fit = quickly(GRM(FORMULA, ratings, priors=STEEP))
    monkeypatch.setattr(nodes, "MOST_NODES", 5)
    with pytest.warns(stanmi.ConvergenceWarning, match="the quadrature errs by"):
        estimate = fit.marginal_likelihood(tolerance=0.3)
    assert not estimate.ok and estimate.mcse > 0.3
