"""The parts of the sampler that only large hierarchical models use."""

from dataclasses import replace

import numpy as np
import pytest

from stanmi import sampling
from stanmi.engine import chains
from stanmi.engine.stan import Output, Stan
from stanmi.grm import layout
from tests.grm import cases
from tests.grm.conftest import quickly


def test_draws_come_back_in_the_programs_own_coordinates(monkeypatch):
    monkeypatch.setattr(chains, "PIECE_NUMBERS", 1)
    model = cases.model("no row trait")
    fit = quickly(model, draws=120)
    points = fit.idata["unconstrained_posterior"]["point"].values.reshape(240, -1)
    with Stan(model.program()) as stan:
        np.testing.assert_allclose(
            stan.log_density(points)[0], fit.idata["sample_stats"]["lp"].values.ravel(), atol=1e-5
        )
    assert len(np.unique(points[:, 0])) > 220


def test_chains_resume_without_the_row_traits(fit):
    program, points = fit.model.program(), fit.idata["unconstrained_posterior"]["point"].values
    assert points.shape[2] == program.size - program.parameters["raw_row"] == fit.model.bridge_program().size
    step_size = float(fit.idata["sample_stats"]["step_size"][0, 0])
    with Stan(program) as stan, chains.progress_bar(False) as bar:
        more = chains.Chains(
            stan, points[:, -1], np.random.default_rng(0), bar, fit.inverse_metric, step_size
        ).draw(20)
    assert more.points(program).shape == (2, 20, points.shape[2])
    lp = fit.idata["sample_stats"]["lp"]
    assert abs(more["lp__"] - float(lp.mean())).max() < 5 * float(lp.std())


@pytest.mark.filterwarnings("ignore::stanmi.ConvergenceWarning")
def test_a_large_fit_thins_rather_than_grows(monkeypatch):
    monkeypatch.setattr(layout, "MOST_POINTS_KEPT", 10)
    for name, value in {"MOST_BYTES": 1, "FIRST_DRAWS": 40, "MOST_DRAWS": 200}.items():
        monkeypatch.setattr(sampling, name, value)
    diagnose = sampling.diagnose
    monkeypatch.setattr(sampling, "diagnose", lambda *arguments: replace(diagnose(*arguments), max_rhat=2))
    fit = quickly(cases.model("cross-classified"), draws=None)
    assert fit.posterior.sizes["draw"] == 100
    assert (fit.posterior.person_effect.dtype, fit.posterior.loading.dtype) == (np.float32, np.float64)
    assert np.isfinite(fit.scores()["mean"]).all()


def test_thinning_keeps_divergences():
    output = Output(["divergent__", "x"], np.array([[1.0, 1], [0, 2], [0, 3], [0, 4]]))
    assert chains.thinned(output, 2).values.tolist() == [[1, 2], [0, 4]]
