"""Bridge sampling against marginal likelihoods that are known independently."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.special import expit, logsumexp

import stanmi
from stanmi.comparison import bridge
from tests.dcm import cases
from tests.dcm.obvious import Obvious

pytestmark = pytest.mark.filterwarnings("ignore::stanmi.InputWarning")


@pytest.fixture(scope="module")
def one_item():
    """Thirty answers to one item, and their marginal likelihood by Gauss-Legendre quadrature."""
    answers = pd.DataFrame({"E1": [1] * 21 + [0] * 9})
    nodes, weights = np.polynomial.legendre.leggauss(150)
    intercept, main, network = np.meshgrid(
        14 * nodes, 7 * (nodes + 1), 14 * nodes, indexing="ij", sparse=True
    )
    prior = (
        stats.norm.pdf(intercept, np.log(1 / 3), 2)
        * stats.halfnorm.pdf(main, 0, 2)
        * stats.norm.pdf(network, 0, 2)
    )
    p = expit(network) * expit(intercept + main) + expit(-network) * expit(intercept)
    integral = np.einsum("ijk,i,j,k", prior * p**21 * (1 - p) ** 9, 14 * weights, 7 * weights, 14 * weights)
    return cases.model(answers, pd.DataFrame({"A": [1]}, ["E1"])), np.log(integral)


@pytest.mark.parametrize("method", ["auto", "normal", "warp"])
def test_against_quadrature(one_item, method):
    model, exact = one_item
    estimate = model.fit(seed=1).marginal_likelihood(method)
    assert estimate.ok and method in ("auto", estimate.method)
    assert abs(estimate.log_ml - exact) < min(0.05, 4 * estimate.mcse)


@pytest.fixture(scope="module")
def dozen():
    q = cases.Q.loc[["E1", "E2", "E7"], ["A", "B"]]
    answers, labels = cases.noise(12, q, missing=0.1), cases.labels(12, unlabelled=2)
    return cases.model(answers, q, hierarchy="A -> B", group=labels), q, answers, labels


def test_against_plain_monte_carlo_from_the_prior(dozen):
    model, q, answers, labels = dozen
    rng, size = np.random.default_rng(0), 1_000_000
    obvious = Obvious(q, 2, lambda *_: True, [("A", "B")])
    values, shares = obvious.draw_from_prior(size, rng), rng.dirichlet([6, 6], size).T
    log_likelihood = sum(
        obvious.log_likelihood(values, label and "ab".index(label), row, shares)
        for label, row in zip(labels, answers.to_numpy(), strict=True)
    )
    likelihood = np.exp(log_likelihood - log_likelihood.max())
    assert likelihood.std() / likelihood.mean() / np.sqrt(size) < 0.015
    estimate = model.fit(seed=1).marginal_likelihood()
    assert estimate.log_ml == pytest.approx(logsumexp(log_likelihood, b=1 / size), abs=0.05)


@pytest.mark.slow
def test_the_reported_error_matches_the_spread_over_seeds(dozen):
    estimates = [dozen[0].fit(seed=seed).marginal_likelihood() for seed in range(20)]
    ratio = np.std([each.log_ml for each in estimates], ddof=1) / np.mean([each.mcse for each in estimates])
    assert 0.5 < ratio < 2


def test_the_error_allows_for_autocorrelation():
    """A standard normal target of mass e^1000 and a wider proposal, with sticky chains."""
    rng = np.random.default_rng(0)

    def log_ratio(x):
        return 1000 + stats.norm.logpdf(x) - stats.norm.logpdf(x, 1, 1.5)

    def estimate():
        chains = signal.lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=(4, 1200)))[:, 200:]
        return bridge.solve_bridge(log_ratio(chains), log_ratio(rng.normal(1, 1.5, 200)))

    log_ml, mcse = np.array([estimate() for _ in range(200)]).T
    assert abs(log_ml.mean() - 1000) < 4 * log_ml.std() / np.sqrt(200)
    assert log_ml.std() == pytest.approx(mcse.mean(), rel=0.25)


def test_more_draws_are_taken_until_the_error_is_small(one_item):
    fit = one_item[0].fit(seed=1)
    first = fit.marginal_likelihood()
    # Four times the proposals cannot gain this much without longer chains.
    finer = fit.marginal_likelihood(tolerance=first.mcse / 2.5)
    assert finer.mcse <= first.mcse / 2.5 and finer.posterior_draws > first.posterior_draws
    assert abs(finer.log_ml - one_item[1]) < 4 * finer.mcse
    assert fit.posterior.sizes["draw"] * 2 == first.posterior_draws


def test_a_large_error_is_marked_or_refused(one_item, monkeypatch):
    fit = one_item[0].fit(seed=1)
    monkeypatch.setattr(bridge, "DOUBLINGS", 0)
    monkeypatch.setattr(bridge, "LARGEST_SOUND_ERROR", 1e-4)
    with pytest.warns(stanmi.ConvergenceWarning, match="error stayed at"):
        assert "UNRELIABLE" in str(fit.marginal_likelihood(tolerance=1e-5))
    monkeypatch.setattr(bridge, "solve_bridge", lambda *_: (0.0, 0.9))
    with pytest.raises(stanmi.SamplingError, match="well enough to use"):
        fit.marginal_likelihood()
    with pytest.warns(stanmi.ConvergenceWarning):
        table = stanmi.compare({"only": fit}, ["dic", "bf"])
    assert table.log_bf.isna().all() and table.dic.notna().all() and not table.ok.any()
