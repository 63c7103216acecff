"""The comparison table, the ladder and prior sensitivity."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import stanmi
from stanmi.comparison.matching import matched_rows
from tests.dcm import cases


@pytest.fixture(scope="module")
def free():
    return cases.simple(300, unlabelled=4)[0].fit(seed=1)


@pytest.fixture(scope="module")
def full(free):
    return free.update(invariance="full")


def with_answers(fit, answers, **changes):
    return fit.update(data={"X": answers, "Q": cases.SIMPLE_Q}, **changes)


def test_the_table(free, full):
    table = stanmi.compare({"free": free, "full": full}, ["loo", "dic", "bf", "waic"]).set_index("model")
    assert table.ok.all() and list(table.n_parameters) == [47, 24]
    difference = (free.loo().elpd_i - full.loo().elpd_i).values
    assert list(table.elpd_diff) == pytest.approx([difference.sum(), 0])
    assert list(table.elpd_diff_se) == pytest.approx([difference.std() * np.sqrt(300), 0])
    assert table.dic["free"] == free.dic().dic and table.waic_elpd["full"] == full.waic().elpd
    estimates = free.marginal_likelihood(), full.marginal_likelihood()
    factor = stanmi.bayes_factor(free, full)
    assert table.log_bf["free"] == factor.log_bf == estimates[0].log_ml - estimates[1].log_ml
    assert table.log_bf_mcse["free"] == factor.mcse == np.hypot(estimates[0].mcse, estimates[1].mcse)
    np.testing.assert_allclose(table.probability, softmax([each.log_ml for each in estimates]))
    assert "wide priors on the differences favour invariance" in str(factor)


@pytest.mark.parametrize("keep_index", [True, False])
def test_rows_and_columns_in_another_order(free, full, keep_index):
    observations = full.model.observations
    shuffled = observations.responses.join(observations.labels).sample(frac=1, random_state=0).iloc[:, ::-1]
    other = with_answers(full, shuffled if keep_index else shuffled.reset_index(drop=True), group="group")
    table = stanmi.compare({"free": free, "full": full, "shuffled": other}, ["loo"])
    assert table.elpd_diff_se[1:].max() < 1e-9 < table.elpd_diff_se[0]


def test_other_responses_are_refused(free):
    observations = free.model.observations
    answers = observations.responses
    flipped = answers.copy()
    flipped.iloc[5, 2] = 1 - flipped.iloc[5, 2]
    for changes, reason in [
        ({"responses": flipped}, "different responses, in whatever order"),
        ({"responses": answers.iloc[1:]}, "300 and 299 rows"),
        ({"responses": answers.rename(columns={"E1": "F1"})}, "Only one has 'E1' and 'F1'"),
        ({"kinds": ["continuous"] * 10}, "'E1' is 2 categories in one and continuous in the other"),
        ({"weights": np.linspace(0.5, 1.5, 300)}, "weight the rows differently"),
    ]:
        with pytest.raises(stanmi.InputError, match=f"'a' and 'b' cannot be compared.*{reason}"):
            matched_rows({"a": observations, "b": replace(observations, **changes)})
    with pytest.raises(stanmi.InputError, match="different responses"):
        stanmi.bayes_factor(free, with_answers(free, flipped, invariance="full"))


def test_weighted_fits_have_no_bayes_factor(full):
    weighted = full.update(weights=np.linspace(1, 3, 300))
    for call in (weighted.marginal_likelihood, lambda: stanmi.bayes_factor(weighted, weighted)):
        with pytest.raises(stanmi.InputError, match="weighted"):
            call()
    assert "log_bf" not in stanmi.compare({"w": weighted}) and "pseudo-posterior" in str(weighted)


def test_an_unconverged_fit_marks_all_that_rests_on_it(free, full):
    with pytest.warns(stanmi.ConvergenceWarning):
        short = free.update(draws=40)
    for estimate in (short.loo, short.dic, short.waic, short.marginal_likelihood):
        with pytest.warns(stanmi.ConvergenceWarning, match="has not converged"):
            assert "UNRELIABLE" in str(estimate())
    with pytest.warns(stanmi.ConvergenceWarning):
        assert not stanmi.bayes_factor(short, full).ok
        assert list(stanmi.compare({"short": short, "full": full}, ["loo"]).ok) == [False, True]
        assert (
            "rest on unreliable figures for 'short'" in stanmi.compare({"short": short, "full": full}).note[1]
        )


def test_bad_calls(free):
    with pytest.raises(stanmi.InputError, match="Unknown criterion 'aic'"):
        stanmi.compare({"free": free}, ["aic"])
    with pytest.raises(stanmi.InputError, match="by name"):
        stanmi.compare([free, free])
    with pytest.raises(stanmi.InputError, match="cannot be"):
        stanmi.prior_sensitivity(free, [0])


@pytest.mark.parametrize(
    ("truth", "dif", "impact"),
    [
        ("measurement", False, True),
        pytest.param("full", False, False, marks=pytest.mark.slow),
        pytest.param("structural", True, False, marks=pytest.mark.slow),
        pytest.param("configural", True, True, marks=pytest.mark.slow),
    ],
)
def test_the_ladder_picks_the_generating_model(truth, dif, impact):
    fit = cases.simple(1500, dif and cases.SIMPLE_DIF, impact and cases.SIMPLE_IMPACT)[0].fit(seed=1)
    ladder = stanmi.invariance_ladder(fit)
    table = ladder.table.set_index("model")
    assert ladder.fits["configural"] is fit and table.ok.all()
    assert list(table.n_parameters) == [46, 43, 26, 23]
    assert table.constraints["measurement"] == "items equal, network free"
    assert table.probability.idxmax() == truth
    assert table.elpd_diff[truth] >= -2 * table.elpd_diff_se[truth]
    assert "favour invariance" in str(ladder)


def test_wider_priors_favour_invariance(free):
    result = stanmi.prior_sensitivity(free, [0.01, 0.5, 2])
    assert (
        result.fits[2] is free and repr(result.fits[0.5].model.priors["item_difference"]) == "normal(0, 0.5)"
    )
    table = result.table
    # As the scale goes to zero the model becomes the invariant one.
    assert abs(table.log_bf[0]) < 0.05 + 4 * table.log_bf_mcse[0]
    assert table.log_bf.is_monotonic_increasing and table.n_flagged[0] == 0
    assert table.n_flagged[2] == free.dif().flagged.sum() and len(result.dif) == 60
    assert "Wide priors favour invariance" in str(result)
