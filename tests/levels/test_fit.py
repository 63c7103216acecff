"""Calibrating linkage levels."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import stanmi
from tests.stan import evaluate, log_jacobian

TRUTH = {"master": 0.85, "non_master": 0.25, "discrimination": 0.6, "base_rate": 0.55}


def level(element, number, students, items, rng, shift=0.0):
    """`shift` is added to the logits, and may be (students, items)."""
    mastered = rng.random((students, 1)) < TRUTH["base_rate"]
    chance = expit(logit(np.where(mastered, TRUTH["master"], TRUTH["non_master"])) + shift)
    scores = pd.DataFrame(rng.random((students, items)) < chance).rename_axis(index="student", columns="item")
    rows = scores.stack().rename("score").reset_index()
    return rows.assign(element=element, level=number, sex=np.where(rows.student % 2, "m", "f"))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    parts = [
        level("sound", 1, 1500, 4, rng),
        level("sound", 2, 1500, 5, rng).sample(frac=0.9, random_state=0),
        level("hard item", 3, 1500, 5, rng, np.array([0, 0, -1, 0, 0])),
        level("continuous", 1, 1500, 9, rng, rng.normal(0, 1.2, (1500, 1))),
        level("biased", 1, 1500, 5, rng, np.arange(1500)[:, None] % 2 * 0.8),
        level("short", 1, 300, 2, rng),
        level("all right", 1, 20, 3, rng, 99),
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def fit(data):
    with pytest.warns(stanmi.InputWarning, match="cannot identify 'all right: 1' and 'short: 1'"):
        return stanmi.fit_linkage_levels(data, item="item", seed=1)


def test_whole_density():
    rng = np.random.default_rng(1)
    data = pd.concat([level("a", 1, 9, 3, rng), level("a", 2, 9, 5, rng)]).sample(frac=0.8, random_state=0)
    data = data.assign(g=data.student % 3, w=1 + data.student)
    priors = {"item_main": (1, 1.5), "item_difference": (0.2, 0.7), "base_rate_difference": (0.1, 3)}
    model = stanmi.LinkageLevels(data, group="g", weights="w", priors=priors)
    point = rng.normal(size=model.n_parameters)
    log_density, output = evaluate(model, point)
    posterior = model.label(output)
    low, high, rate = (posterior[name].values[0, 0] for name in ("non_master", "master", "base_rate"))
    intercept, main, odds = logit(low), logit(high) - logit(low), logit(rate)
    expected = stats.norm.logpdf(intercept[0], -np.log(3), 2).sum() + stats.norm.logpdf(odds[0], 0, 2).sum()
    expected += stats.truncnorm.logpdf(main[0], -1 / 1.5, np.inf, 1, 1.5).sum()
    expected += stats.norm.logpdf(intercept[1:] - intercept[0], 0.2, 0.7).sum()
    expected += stats.truncnorm.logpdf(main[1:] - main[0], (-main[0] - 0.2) / 0.7, np.inf, 0.2, 0.7).sum()
    expected += stats.norm.logpdf(odds[1:] - odds[0], 0.1, 3).sum()
    assert output["log_prior"].item() == pytest.approx(expected, abs=1e-8, rel=0)
    pointwise, weights = [], []
    for (student, number), rows in data.groupby(["student", "level"]):
        unit = student % 3, number - 1
        lacks, has = (stats.bernoulli.pmf(rows.score, p[unit]).prod() for p in (low, high))
        pointwise.append(np.log((1 - rate[unit]) * lacks + rate[unit] * has))
        weights.append(1 + student)
    np.testing.assert_allclose(model.log_likelihood(posterior, model.observations.pattern)[0], pointwise)

    def constrained(output):
        return np.hstack([output[f"{name}_logit"] for name in ("non_master", "master", "base_rate")])

    expected += np.average(pointwise, weights=weights) * len(weights) + log_jacobian(
        model, point, constrained
    )
    assert log_density == pytest.approx(expected, abs=1e-8, rel=0)


def test_recovery_beside_unidentified_levels(fit):
    assert fit.diagnostics().ok
    table = fit.parameters().query("element == 'sound'")
    assert (abs(table["mean"] - table.parameter.map(TRUTH)) < 4 * table.sd).all()
    problems = fit.calibration().query("not identified")
    assert list(problems.problem) == ["every answer is the same", "no student answered three items"]
    assert "posterior" not in set(fit.scores().query("element == 'short'").rule)
    assert "7 linkage levels" in str(fit) and fit.loo().ok


def test_scores(fit, data):
    tests = fit.scores(by="level").query("element == 'sound' and level == 1 and correct == 3")
    low, high, rate = (
        fit.posterior[name].sel(linkage_level="sound: 1") for name in ("non_master", "master", "base_rate")
    )
    has, lacks = rate * high**3 * (1 - high), (1 - rate) * low**3 * (1 - low)
    np.testing.assert_allclose(tests.probability, float((has / (has + lacks)).mean()), atol=0.003)
    scores, new = fit.scores(), data[data.student < 5]
    expected = scores[scores.student < 5]
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).scores(new), expected)
    published = pd.read_csv(io.StringIO(fit.calibration().to_csv()))
    pd.testing.assert_frame_equal(stanmi.score_linkage_levels(new, published), expected)
    with pytest.raises(stanmi.InputError, match="no parameters for 'sound: 3'"):
        fit.scores(new.query("element == 'sound'").assign(level=3))


def test_evidence_on_the_rules(fit):
    scores, shares = fit.scores(), fit.rule_shares().set_index("rule")
    assert shares.statuses["two-down"] == (scores.rule == "two-down").sum() > 0
    by_posterior = scores.levels_mastered[scores.rule == "posterior"].sum()
    assert shares.share_of_levels["posterior"] == by_posterior / scores.levels_mastered.sum()
    tests = fit.scores(by="level").astype({"level": int})
    passed = {"posterior": tests.probability >= 0.8, "percentage": 5 * tests.correct >= 4 * tests.answered}
    highest = pd.DataFrame(passed).mul(tests.level, axis=0).groupby([tests.student, tests.element]).max()
    differ = highest[highest.posterior != highest.percentage]
    expected = [1 - len(differ) / len(highest), (differ.posterior > differ.percentage).mean()]
    np.testing.assert_allclose(fit.rule_agreement(), expected)


def test_misfit_is_found(fit):
    levels = fit.ppc().set_index("element")
    assert levels.flagged["continuous"] and (levels.ppp["sound"] > 0.001).all()
    items = fit.ppc(by="item")
    worst = items.loc[items.z.idxmin()]
    assert (worst.element, worst["item"], worst.flagged) == ("hard item", 2, True)
    assert items.query("element == 'sound'").z.abs().max() < 4


def test_histograms(fit):
    panels = fit.plot_parameters().axes
    assert [sum(bar.get_height() for bar in panel.patches) for panel in panels] == [5] * 4


def test_groups(data):
    data = data.query("element in ['sound', 'biased'] and not (level == 2 and sex == 'm')")
    fit = stanmi.fit_linkage_levels(data, group="sex", seed=1)
    dif = fit.dif()
    planted = np.where(dif.element == "biased", 0.8, 0)
    truth = expit(logit(dif.parameter.map(TRUTH)) + planted) - dif.parameter.map(TRUTH)
    assert (
        list(dif.level) == [1] * 4 and dif.flagged[:2].all() and (abs(dif["mean"] - truth) < 4 * dif.sd).all()
    )
    pd.testing.assert_frame_equal(fit.scores(data), fit.scores())
    assert (
        "Item bias" in str(fit)
        and not stanmi.compare({"by sex": fit, "pooled": fit.update(group=None)}).empty
    )
    with pytest.raises(stanmi.InputError, match="Student 0 has more than one group label"):
        fit.update(group=data.sex.mask(data.index == 0, "m"))


def test_mdm_agrees_with_cdm_and_with_fit_dcm(shared):
    wide = shared.csv("mdm/responses")
    long = wide.melt("id", value_name="score").assign(element="multiplication", level="only")
    fit = stanmi.fit_linkage_levels(long, student="id", seed=1)
    stored = shared.reference("dcm_mdm")["fits"]["fungible"]
    table = fit.parameters().set_index("parameter").loc[["non_master", "master", "base_rate"]]
    assert (
        abs(table["mean"] - [*stored["item_probability"][0], stored["prevalence"][0][1]]) < 0.5 * table.sd
    ).all()
    data = {"X": wide, "Q": shared.csv("mdm/qmatrix")}
    ours, theirs = (
        fit.marginal_likelihood(),
        stanmi.fit_dcm("X ~ Q", data, item_model="fungible", seed=1).marginal_likelihood(),
    )
    assert abs(ours.log_ml - theirs.log_ml) < 4 * np.hypot(ours.mcse, theirs.mcse)
