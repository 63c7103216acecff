"""Default fits to the paper's design and to real ratings."""

import numpy as np
import pytest
from scipy.special import logsumexp, ndtr

import stanmi
from benchmarks.grm_design import FORMULA, TABLE_1, simulate
from stanmi.grm import GRM, fit_grm
from tests.grm import cases

pytestmark = pytest.mark.slow


def test_table_1_is_recovered():
    study = simulate(seed=11)
    fit = fit_grm(FORMULA, study.ratings, seed=1)
    assert fit.diagnostics().ok
    table = fit.parameters()[:-1]
    variances = [
        np.square(TABLE_1[f"{name}_sd"]) for name in ("rater_slope", "rater_threshold", "teacher", "rater")
    ]
    truth = np.hstack([TABLE_1["loading"], *TABLE_1["threshold"].values(), *variances])
    covered = ((table.lower <= truth) & (truth <= table.upper)).sum()
    scores, true_scores = fit.scores(), study.effects["teacher_effect"]
    coverage = ((scores.lower <= true_scores) & (true_scores <= scores.upper)).mean()
    effects = fit.rater_effects().sort_values("parameter", kind="stable")
    true_effects = np.hstack(
        [study.effects[f"rater_{kind}"].to_numpy().ravel() for kind in ("slope", "threshold")]
    )
    effect_coverage = ((effects.lower <= true_effects) & (true_effects <= effects.upper)).mean()
    adjusted, raw = scores[["mean", "observed_average"]].corrwith(true_scores)
    print(
        f"{covered} of 21; teachers {coverage:.3f}; item effects {effect_coverage:.3f}; r "
        f"{adjusted:.3f} v {raw:.3f}"
    )
    # Fewer than 17 of 21 has a chance of 0.3%, and the coverages are allowed three binomial errors.
    assert covered >= 17
    assert abs(coverage - 0.95) < 3 * np.sqrt(0.0475 / 150)
    assert abs(effect_coverage - 0.95) < 3 * np.sqrt(0.0475 / 312)
    assert adjusted > raw


@pytest.mark.parametrize(
    "changes",
    [
        {"rater_sd": 0, "rater_slope_sd": 0, "rater_threshold_sd": 0},
        {"row_trait": False, "rater_slope_sd": 0},
    ],
    ids=["no rater variance", "no row variance"],
)
def test_variances_of_zero_converge(changes):
    fit = fit_grm(FORMULA, simulate(seed=12, **changes).ratings, seed=1)
    print(fit.posterior.sizes["draw"], fit.diagnostics())
    assert fit.diagnostics().ok
    share = fit.variance_components().set_index("source").share
    assert share["rater" if "rater_sd" in changes else "row"] < 0.1


@pytest.mark.parametrize("name", ["ratings1", "ratings2"])
def test_real_ratings(shared, name):
    fit = fit_grm(f"k1 + k2 + k3 + k4 + k5 ~ {cases.FULL}", shared.csv(f"{name}/ratings"), seed=1)
    print(fit.posterior.sizes["draw"], fit.diagnostics())
    assert fit.diagnostics().ok
    for peer in shared.reference("raters_ratings2")["fits"].values() if name == "ratings2" else ():
        severity = fit.raters().set_index("rater").severity[peer["raters"]]
        correlation = np.corrcoef(severity, -np.array(peer["rater_modes"]))[0, 1]
        print(correlation)
        assert correlation > 0.9


def test_marginal_likelihood_equals_the_mean_over_the_prior():
    """With eight rows, plain Monte Carlo from the prior is precise, and it shares no code with the bridge."""
    data = cases.ratings(rows=8, persons=2, raters=2).dropna(subset="a").assign(c=lambda frame: frame.c > 1)
    priors = {"loading": 1, "threshold": 1, "facet_sd": 1}
    estimate = GRM(f"a + c ~ {cases.FULL}", data, priors=priors).fit(seed=1).marginal_likelihood()
    rng, n = np.random.default_rng(0), 400_000
    loading, cut = rng.normal(size=(2, n, 1, 2))
    person, rater = rng.normal(size=(2, n, 2, 1)) * rng.normal(size=(2, n, 1, 1))
    slope, shift = rng.normal(size=(2, n, 2, 2)) * rng.normal(0, 0.5, size=(2, n, 1, 2))
    p, r, sign = data.person, (data.rater == "R1").astype(int), np.where(data[["a", "c"]] == [2, True], 1, -1)
    mean = loading * (person[:, p] + rater[:, r]) - cut - shift[:, r]
    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    rows = sum(
        w * ndtr(sign * (mean + (loading + slope[:, r]) * x)).prod(axis=2)
        for x, w in zip(nodes, weights / weights.sum(), strict=True)
    )
    values = rows.prod(axis=1)
    error = np.hypot(estimate.mcse, values.std() / values.mean() / np.sqrt(n))
    assert estimate.log_ml == pytest.approx(logsumexp(np.log(values + 1e-300), b=1 / n), abs=4 * error)


@pytest.mark.filterwarnings("ignore::stanmi.ConvergenceWarning")
def test_the_ladder_prefers_the_true_model(fit):
    ladder = stanmi.invariance_ladder(fit, criteria=["loo", "dic", "bf"])
    print(ladder)
    assert list(ladder.fits) == ["single-level", "multilevel", "cross-classified", "random item effects"]
    for criterion in (lambda step: step.loo().elpd, lambda step: step.marginal_likelihood().log_ml):
        assert (np.diff([criterion(step) for step in ladder.fits.values()]) > 0).all()
