"""Robitzsch's (2022) results, on population moments. Equation numbers are the paper's."""

import numpy as np
import pytest

from stanmi.linking import align, fit_joint, haberman
from tests.linking.population import EVERYWHERE, MEANS, PARTIAL, SDS, Population, cells, rho_slope

TAU = {"measurement": "tau-equivalent"}
tau_population = Population(EVERYWHERE, tau_equivalent=True)


def assert_balanced(terms):
    """Each group's terms cancel, without being trivially zero."""
    terms = np.asarray(terms)
    assert np.abs(terms).max(axis=1).min() > 1e-3
    np.testing.assert_allclose(terms.sum(axis=1), 0, atol=1e-4 * np.abs(terms).max())


@pytest.mark.parametrize("power", [0.25, 0.5, 1, 2])
def test_equation_21(power):
    assert_balanced(
        rho_slope(fit_joint(**tau_population.moments(), **TAU, power=power).mean_residuals, power)
    )
    assert_balanced(rho_slope(haberman(*tau_population.configural(), power).intercept_residuals, power))


@pytest.mark.parametrize("estimator", ["ml", "uls", "dwls"])
def test_equation_21_for_squares_returns_the_truth_when_deviations_sum_to_zero(estimator):
    centred = Population(EVERYWHERE - EVERYWHERE.mean(axis=1, keepdims=True), tau_equivalent=True)
    fit = fit_joint(**centred.moments(), **TAU, estimator=estimator)
    assert_balanced(fit.mean_residuals)
    # ML takes the misfit of the means into the variances, so only the product is the true one.
    np.testing.assert_allclose(fit.means * fit.common["loading"].iloc[0], 0.8 * MEANS, atol=1e-6)


@pytest.mark.parametrize("power", [0.5, 1, 2])
def test_equation_39(power):
    population = Population(EVERYWHERE)
    fit = fit_joint(**population.moments(), power=power)
    assert_balanced(fit.loadings * rho_slope(fit.mean_residuals, power))
    linked = haberman(*population.configural(), power)
    assert_balanced(linked.loadings * rho_slope(linked.intercept_residuals, power))


def test_equation_39_under_ml_has_the_residual_precisions_as_weights():
    fit = fit_joint(**Population(EVERYWHERE).moments())
    assert_balanced(fit.loadings * fit.mean_residuals / fit.residual_variances)


def test_equation_30_small_effects_cancel_under_scad():
    small = np.random.default_rng(2).normal(0, 0.02, PARTIAL.shape)
    fit = fit_joint(
        **Population(PARTIAL + small, tau_equivalent=True).moments(), **TAU, penalty="scad", strength=0.14
    )
    effects = fit.mean_residuals + fit.intercept_deviations
    np.testing.assert_array_equal(fit.intercept_deviations != 0, PARTIAL != 0)
    assert_balanced(effects * (fit.intercept_deviations == 0))


def test_equation_30_becomes_hubers_loss_under_the_lasso():
    fit = fit_joint(**tau_population.moments(), **TAU, penalty="lasso", strength=0.2)
    unit = np.sqrt(np.mean([np.diag(matrix) for matrix in tau_population.moments()["covariances"]]))
    threshold = 0.2 * fit.residual_variances / unit
    effects = fit.mean_residuals + fit.intercept_deviations
    np.testing.assert_array_equal(fit.intercept_deviations == 0, effects.abs() < threshold)
    assert_balanced(effects.clip(-threshold, threshold))


@pytest.mark.parametrize("power", [0.5, 1, 2])
def test_equation_36_linking_the_output_of_the_ridge(power):
    fit = fit_joint(**tau_population.moments(), **TAU, penalty="ridge", strength=0.5)
    shrinkage = fit.intercept_deviations / (fit.mean_residuals + fit.intercept_deviations)
    # Equation 34: one factor for all of a group's items.
    np.testing.assert_allclose(shrinkage.std(axis=1), 0, atol=1e-4)
    assert shrinkage.stack().between(0.3, 0.9).all()
    adjusted = fit.intercepts + fit.loadings.mul(fit.means, axis=0)
    linked = haberman(fit.loadings.mul(fit.sds, axis=0), adjusted, power)
    assert_balanced(rho_slope(linked.intercept_residuals, power))
    if power == 2:
        np.testing.assert_allclose(linked.intercept_residuals, fit.intercept_deviations, atol=1e-6)


@pytest.mark.parametrize("power", [0.25, 0.5, 1, 2])
def test_robust_joint_estimation_is_haberman_linking(power):
    fit = fit_joint(**tau_population.moments(), **TAU, power=power)
    linked = haberman(*tau_population.configural(), power)
    np.testing.assert_allclose([fit.means, fit.sds], [linked.means, linked.sds], atol=1e-5)


def test_robust_joint_estimation_is_nearly_haberman_linking_with_unequal_loadings():
    # The misfit of the means pulls on the joint loadings, by less the sharper the loss.
    population = Population(EVERYWHERE)
    fit, linked = fit_joint(**population.moments(), eps=1e-6), haberman(*population.configural(), eps=1e-6)
    np.testing.assert_allclose([fit.means, fit.sds], [linked.means, linked.sds], atol=1e-3)


@pytest.mark.parametrize("strength", [0.01, 1, 100])
def test_ridge_agrees_with_least_squares(strength):
    ridge = fit_joint(**tau_population.moments(), **TAU, penalty="ridge", strength=strength)
    squares = fit_joint(**tau_population.moments(), **TAU, estimator="uls")
    # In the paper's units, where the loadings are 1, the agreement is exact.
    np.testing.assert_allclose(*(fit.loadings.mul(fit.means, axis=0) for fit in (ridge, squares)), atol=1e-5)
    assert np.abs(squares.means - MEANS).max() > 0.1


def test_a_power_near_zero_recovers_the_truth_under_partial_invariance():
    population = Population(PARTIAL + cells(b_x2=0.5, a_x6=0.4), cells(c_x3=0.4, d_x2=-0.5))
    for power in (0, 0.02):
        sharp = {"power": power, "eps": 1e-5}
        for result in (
            align(*population.configural(), **sharp),
            haberman(*population.configural(), **sharp),
            fit_joint(**population.moments(), **sharp),
        ):
            np.testing.assert_allclose([result.means, result.sds], [MEANS, SDS], atol=1e-3)
    assert np.abs(align(*population.configural(), power=2).means - MEANS).max() > 0.05


@pytest.mark.parametrize("fused", [False, True])
def test_scad_by_bic_finds_the_deviations_and_the_truth(fused):
    loading_dif = cells(c_x3=0.4, d_x1=-0.5)
    fit = fit_joint(
        **Population(PARTIAL, loading_dif).moments(5000), penalty="scad", fused=fused, deviations="loadings"
    )
    np.testing.assert_allclose([fit.means, fit.sds], [MEANS, SDS], atol=1e-4)
    np.testing.assert_allclose(fit.intercept_deviations, PARTIAL, atol=1e-4)
    np.testing.assert_array_equal(fit.intercept_deviations != 0, PARTIAL != 0)
    np.testing.assert_array_equal(fit.loading_deviations != 0, loading_dif != 0)
    assert fit.n_parameters == 12 + 6 + 24 + 5
    assert fit.bic == pytest.approx(fit.path["bic"].min(), abs=1e-3)
