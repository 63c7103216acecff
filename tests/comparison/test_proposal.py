"""The bridge's proposal, on targets whose densities are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

from stanmi.comparison.bridge import Bridge, Evaluated
from stanmi.comparison.proposal import Proposal


class LogGammas:
    """Stands in for `Stan`: logarithms of gamma variables, mixed in neighbouring pairs, of mass e^100."""

    def __init__(self, size, shape=3):
        self.program, self.shape = SimpleNamespace(size=size), shape
        self.mixing = np.kron(np.eye(size // 2), [[1, 0.2], [0, 2]])

    def draw(self, rng, draws):
        return np.log(rng.gamma(self.shape, size=(4, draws, self.program.size))) @ self.mixing

    def log_density(self, points):
        unmixing = np.linalg.inv(self.mixing)
        x = points @ unmixing
        density = (self.shape * x - np.exp(x) - gammaln(self.shape)).sum(axis=1)
        return 100 + density + np.linalg.slogdet(unmixing)[1], (self.shape - np.exp(x)) @ unmixing.T


def bridged(target, method, rng, draws=500):
    return Bridge(target, *(Evaluated.of(target, target.draw(rng, draws)) for _ in range(2)), method, rng)


def test_the_density_is_that_of_the_points_drawn():
    rng = np.random.default_rng(0)
    target = LogGammas(4, shape=1)
    fitting = Evaluated.of(target, target.draw(rng, 500))
    # Wide enough to reach past the ends of the margins' tables.
    held = 3 * target.draw(rng, 12).reshape(-1, 4)
    proposal = Proposal(fitting.points, fitting.gradients, held)
    points, log_density = proposal.at(proposal.held)
    np.testing.assert_allclose(points, held, atol=1e-9)
    for own, point, found in zip(proposal.held, points, log_density, strict=True):
        jacobian = (proposal.at(own + 1e-7 * np.eye(4))[0] - point) / 1e-7
        assert found == pytest.approx(stats.norm.logpdf(own).sum() - np.linalg.slogdet(jacobian)[1], abs=1e-5)


@pytest.mark.parametrize("method", ["normal", "warp"])
def test_many_skewed_parameters_keep_their_overlap(method):
    """A normal proposal is over 20 nats from this target, and leaves an error of 0.6."""
    log_ml, mcse = bridged(LogGammas(600), method, np.random.default_rng(1)).estimate(1)
    assert mcse < 0.1 and abs(log_ml - 100) < 4 * mcse


def test_dropping_the_correlations_that_are_noise_brings_the_proposal_closer(monkeypatch):
    """With barely more draws than dimensions. The mean log ratio exceeds 100 by the divergence."""
    target = LogGammas(400)
    target.mixing = np.kron(np.eye(200), [[1, 1], [0, 1]])
    sparse = bridged(target, "normal", np.random.default_rng(4), 150).at_posterior
    monkeypatch.setattr("stanmi.comparison.proposal.CLEAR_OF_NOISE", 0)
    gain = bridged(target, "normal", np.random.default_rng(4), 150).at_posterior - sparse
    assert sparse.mean() > 100 and gain.mean() > 4 * gain.std() / np.sqrt(gain.size)


def test_the_estimate_is_unbiased_and_its_error_honest():
    rng, target = np.random.default_rng(2), LogGammas(40, shape=0.7)
    log_ml, mcse = np.array([bridged(target, "auto", rng, 50).estimate(1) for _ in range(200)]).T
    assert abs(log_ml.mean() - 100) < 4 * log_ml.std() / np.sqrt(200)
    assert log_ml.std() == pytest.approx(np.sqrt((mcse**2).mean()), rel=4 / np.sqrt(2 * 200))


@pytest.mark.parametrize("draws", [5, 100])
def test_short_chains_with_a_stuck_parameter_still_give_a_distribution(draws):
    chains = np.random.default_rng(3).normal(size=(1, draws, 8))
    chains[..., 0] = 2
    points, log_density = Proposal(chains, -chains, chains[0] + 0.1).at(np.ones((3, 8)))
    assert np.isfinite(points).all() and np.isfinite(log_density).all()
