"""Result tables against the plain NumPy version, on the same draws."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy.special import expit, softmax

import stanmi
from tests.dcm import cases
from tests.dcm.obvious import Obvious, read_values

PEOPLE = 1200


@pytest.fixture(scope="module")
def study():
    model, simulated = cases.simple(PEOPLE, cases.SIMPLE_DIF, cases.SIMPLE_IMPACT, unlabelled=6)
    fit = model.fit(seed=1)
    return (
        fit,
        simulated,
        Obvious(cases.SIMPLE_Q, 2, lambda *_: True, [("A", "B")]),
        read_values(fit.posterior),
    )


def assert_summarises(row, draws, prob=0.95):
    expected = [draws.mean(), draws.std(ddof=1), *array_stats.hdi(draws, prob)]
    np.testing.assert_allclose(
        row[["mean", "sd", "lower", "upper"]].to_numpy(float).ravel(), expected, atol=1e-9
    )


def test_item_tables(study):
    fit, _, obvious, values = study
    probabilities = fit.item_probabilities(prob=0.8)
    assert list(probabilities) == ["item", "profile", "group", "mean", "sd", "lower", "upper"]
    assert len(probabilities) == 10 * 4 * 2
    row = probabilities.query("item == 'E7' and profile == '01' and group == 'b'")
    assert_summarises(row, expit(obvious.logit(values, 1, "item", "E7", {"B"})), 0.8)
    b = frozenset("B")
    row = fit.item_parameters().query("item == 'E7' and term == 'B' and group == 'b'")
    assert_summarises(row, values[0, "item", "E7", b] + values[1, "item", "E7", b])


def test_dif_by_term(study):
    fit, _, _, values = study
    dif = fit.dif().set_index(["item", "term"])
    assert_summarises(dif.loc["E7", "B"], values[1, "item", "E7", frozenset("B")])
    np.testing.assert_allclose(np.log(dif[["odds_ratio", "odds_ratio_upper"]]), dif[["mean", "upper"]])
    assert dif.flagged["E7", "B"] and dif.flagged["E2", "intercept"]
    assert dif.flagged.equals(dif.lower * dif.upper > 0)
    assert fit.dif().attrs["expected_flags"] == 1


def test_dif_by_item(study):
    fit, _, obvious, values = study
    weights = [obvious.prevalence(values, 1, profile) for profile in obvious.profiles]
    gaps = [
        expit(obvious.logit(values, 1, "item", "E7", p)) - expit(obvious.logit(values, 0, "item", "E7", p))
        for p in obvious.profiles
    ]
    table = fit.dif(by="item").set_index("item")
    assert_summarises(table.loc["E7"], np.sum(np.multiply(weights, gaps), axis=0))
    assert table.unsigned["E7"] == pytest.approx(np.sum(np.multiply(weights, np.abs(gaps)), axis=0).mean())
    assert list(table.index[table.verdict == "non-invariant"]) == ["E2", "E7"]
    assert set(fit.dif(by="item", rope=0.6).verdict) == {"invariant"}
    assert fit.dif(by="item", rope=table.unsigned["E7"]).verdict[6] == "undecided"


def test_network_and_prevalence(study):
    fit, _, obvious, values = study
    structure = fit.structure()
    assert list(structure.parameter) == ["coefficient", "difference"] * 3
    assert_summarises(structure.iloc[5], values[1, "network", "B", frozenset("A")])
    assert structure.flagged[1] and structure.odds_ratio.isna().equals(structure.group == "a")
    row = fit.prevalence(by="profile").query("profile == '10' and group == 'b'")
    assert_summarises(row, obvious.prevalence(values, 1, {"A"}))
    has_b = [obvious.prevalence(values, g, {"B"}) + obvious.prevalence(values, g, {"A", "B"}) for g in (0, 1)]
    assert_summarises(fit.prevalence().query("attribute == 'B' and group == 'a'"), has_b[0])
    assert_summarises(fit.impact().query("attribute == 'B'"), has_b[1] - has_b[0])


def test_scores_and_group_membership(study):
    fit, simulated, obvious, values = study
    scores, shares = fit.scores(draws=10**6), fit.posterior["group_share"].values.reshape(-1, 2)
    answers = simulated.responses.to_numpy(float)
    joint = [obvious.log_joint(values, g, answers[0]) + np.log(shares[:, g]) for g in (0, 1)]
    unlabelled = softmax(joint, axis=(0, 1)).mean(axis=2)
    np.testing.assert_allclose(fit.group_membership().loc[0], unlabelled.sum(axis=1))
    assert list(fit.group_membership().index) == list(range(6))
    labelled = softmax(obvious.log_joint(values, 1, answers[7]), axis=0).mean(axis=1)
    for person, by_profile in [(0, unlabelled.sum(axis=0)), (7, labelled)]:
        assert scores.A[person] == pytest.approx(by_profile[[1, 3]].sum())
        assert scores.profile[person] == ["00", "10", "01", "11"][by_profile.argmax()]
        assert scores.profile_probability[person] == pytest.approx(by_profile.max())


def test_scores_are_calibrated(study):
    fit, simulated, *_ = study
    probability = fit.scores()[["A", "B"]]
    right = ((probability > 0.5) == simulated.profiles).mean()
    claimed = np.maximum(probability, 1 - probability).mean()
    assert (abs(right - claimed) < 4 * np.sqrt(claimed * (1 - claimed) / PEOPLE)).all()


def test_new_rows_are_matched_by_name(study):
    fit, simulated, *_ = study
    new = simulated.responses.iloc[:10, ::-1].assign(group=cases.labels(PEOPLE, unlabelled=6)[:10])
    pd.testing.assert_frame_equal(fit.scores(new), fit.scores().head(10))
    with pytest.raises(stanmi.InputError, match="no column for 'E1'"):
        fit.scores(new.drop(columns="E1"))
    with pytest.raises(stanmi.InputError, match="Unknown group 'z'"):
        fit.scores(new.assign(group="z"))
    with pytest.raises(stanmi.InputError, match="no column 'group'"):
        fit.scores(new.drop(columns="group"))


def test_recovery(study):
    fit, *_ = study
    table = fit.item_parameters()
    truth = [
        cases.SIMPLE_ITEMS[item][term] + (group == "b") * cases.SIMPLE_DIF.get(item, {}).get(term, 0)
        for item, term, group in table[["item", "term", "group"]].to_numpy()
    ]
    assert (abs(table["mean"] - truth) < 4 * table.sd).all()


def test_printout(study):
    text = " ".join(str(study[0]).split())
    for part in [
        "1,200 people",
        "no label 6",
        "A -> B",
        "item_main: normal(0, 2)",
        "Converged",
        "not item bias",
    ]:
        assert part in text
    assert "2 non-invariant ('E2' and 'E7')" in text
    assert "not fitted" in str(study[0].model)


def test_cells_without_answers_report_no_dif():
    model, simulated = cases.simple(200)
    X = simulated.responses.astype(float)
    X.loc[1::2, "E3"] = np.nan
    X.loc[0] = np.nan
    fit = model.update(data={"X": X, "Q": cases.SIMPLE_Q}).fit(seed=1)
    assert set(fit.dif()["item"]) == set(fit.dif(by="item")["item"]) == set(X) - {"E3"}
    assert "never answered 'E3'" in " ".join(str(fit).split())
    assert fit.scores(draws=10**6).A[0] == pytest.approx(fit.prevalence()["mean"][0])
    assert fit.group_membership().empty


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({"invariance": "full"}, 0),
        ({"invariance": "full", "free": ["E2", "E7 ~ B"]}, 3),
        ({"invariance": "approximate"}, 20),
    ],
)
def test_other_levels_fit_and_print(options, terms):
    fit = cases.simple(300)[0].update(**options).fit(seed=1)
    assert fit.diagnostics().ok
    assert len(fit.dif()) == terms
    assert options["invariance"] in str(fit)


def test_simulation_follows_its_values():
    _, simulated = cases.simple(40_000, cases.SIMPLE_DIF, cases.SIMPLE_IMPACT)
    focal, masters = simulated.group == "b", simulated.profiles.B == 1
    assert simulated.profiles.A[focal].mean() == pytest.approx(expit(1.2), abs=0.012)
    assert simulated.responses.E7[focal & masters].mean() == pytest.approx(expit(-0.5), abs=0.018)
    assert simulated.responses.E7[~focal & masters].mean() == pytest.approx(expit(1.5), abs=0.016)


def test_simulation_checks_its_values():
    design = stanmi.DCM.design(
        cases.SIMPLE_Q, 10, hierarchy="A -> B", group=cases.labels(10), invariance="full"
    )
    as_frame = pd.DataFrame(cases.SIMPLE_ITEMS).T
    first, second = (design.simulate(x, cases.SIMPLE_NETWORK, seed=1) for x in (as_frame, cases.SIMPLE_ITEMS))
    assert first.responses.equals(second.responses)
    with pytest.raises(stanmi.InputError, match="No value was given for 'B ~ intercept' and 'B ~ A'"):
        design.simulate(cases.SIMPLE_ITEMS, {"A": {"intercept": 0}})
    with pytest.raises(stanmi.InputError, match="holds that term equal"):
        design.simulate(cases.SIMPLE_ITEMS, cases.SIMPLE_NETWORK, dif={"b": cases.SIMPLE_DIF})


def test_uncertainty_alone_is_not_called_bias():
    fit = cases.model(cases.noise(30), group=cases.labels(30), hierarchy=[]).fit(seed=1)
    # The answers are noise, yet E9's unsigned interval lies above this region.
    rope = fit.dif(by="item").unsigned_lower.iloc[-1] / 2
    assert fit.dif(by="item", rope=rope).verdict.iloc[-1] == "undecided"


def test_bias_that_cancels_in_the_signed_difference_is_found():
    model = cases.simple(1500, {"E3": {"intercept": 1.2, "A": -2.4}})[0]
    row = model.update(invariance="full", free="E3").fit(seed=1).dif(by="item").iloc[0]
    assert abs(row["mean"]) < 0.05 + 3 * row.sd and row.verdict == "non-invariant"
