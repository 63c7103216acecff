"""Classification, its reliability, and the checks of fit."""

import numpy as np
import pandas as pd
import pytest

import stanmi
from tests.dcm import cases

PEOPLE = 3000
ITEMS = {item: {"intercept": -1, row.idxmax(): 2.2} for item, row in cases.SIMPLE_Q.iterrows()}


def simulated(people, seed):
    design = stanmi.DCM.design(cases.SIMPLE_Q, people, hierarchy="A -> B", group=cases.labels(people))
    return design.simulate(ITEMS, cases.SIMPLE_NETWORK, impact={"b": cases.SIMPLE_IMPACT}, seed=seed)


def fitted(answers, q=cases.SIMPLE_Q):
    group = cases.labels(len(answers))
    return cases.model(answers, q, hierarchy="A -> B", group=group, invariance="measurement").fit(seed=1)


@pytest.fixture(scope="module")
def fit():
    return fitted(simulated(PEOPLE, 0).responses)


@pytest.mark.parametrize("threshold", [None, 0.8])
def test_reliability_matches_new_people_who_sit_the_test_twice(fit, threshold):
    new, rng = simulated(100_000, 1), np.random.default_rng(2)
    logit = -1 + 2.2 * new.profiles.to_numpy() @ cases.SIMPLE_Q.to_numpy().T
    again = pd.DataFrame(rng.logistic(size=logit.shape) < logit, columns=cases.SIMPLE_Q.index)
    first, second = (fit.scores(x, group=new.group, threshold=threshold) for x in (new.responses, again))
    truth = new.profiles.A.astype(str) + new.profiles.B.astype(str)

    def check(row, right, same, people):
        # The estimate rests on a group's 1,500 people, of whom `people` says which share counts.
        error = np.sqrt(0.25 / (PEOPLE * people.mean()))
        assert row.accuracy == pytest.approx(right[people].mean(), abs=3 * error)
        assert row.consistency == pytest.approx(same[people].mean(), abs=3 * error)

    for row in fit.reliability(threshold=threshold).itertuples():
        has, has_again = (scores[row.attribute] >= (threshold or 0.5) for scores in (first, second))
        check(row, has == new.profiles[row.attribute], has == has_again, new.group == row.group)
    for row in fit.reliability("profile", threshold).itertuples():
        people = (new.group == row.group) & ((truth == row.profile) | (row.profile == "all"))
        check(row, first.profile == truth, first.profile == second.profile, people)


def test_a_threshold_is_inclusive(fit):
    edge = fit.scores().A[0]
    scores = fit.scores(threshold=edge)
    assert scores.profile[0][0] == "1"
    assert scores.profile.str[1].astype(int).equals((edge <= scores.B).astype(int))


def test_reclassified_counts(fit):
    shuffled = fit.model.observations.responses.sample(frac=1, random_state=0)
    other = cases.model(shuffled, cases.SIMPLE_Q[["B", "A"]], hierarchy=[]).fit(seed=1)
    before, after = (each.scores().sort_index()[["A", "B"]][1::2] >= 0.5 for each in (fit, other))
    table = fit.reclassified(other).query("group == 'b'").set_index("attribute")
    assert table.lost["A"] == (before.A & ~after.A).sum() > 0
    assert table.gained["B"] == (~before.B & after.B).sum()
    assert table.share["profile"] == (before != after).any(axis=1).mean()
    assert not fit.reclassified(fit).changed.any()


def test_a_true_model_passes(fit):
    table = fit.ppc()
    assert table.groupby("statistic").size().to_dict() == {"item": 20, "pair": 90, "total": 22}
    assert table.z.abs().max() < 4 and not fit.validate_q().flagged.any()
    answers = fit.model.observations.responses[::2]
    own = table[table.group == "a"]
    cells = pd.crosstab(answers.E1, answers.E2).to_numpy() + 0.5
    assert own.query("statistic == 'pair'").observed.iloc[0] == pytest.approx(
        np.log(cells[0, 0] * cells[1, 1] / cells[0, 1] / cells[1, 0])
    )
    np.testing.assert_allclose(own.query("statistic == 'item'").observed, answers.mean())
    assert own.query("score == 4").observed.item() == (answers.sum(axis=1) == 4).mean()


def test_a_dependent_pair_is_found_among_missing_answers():
    answers, rng = simulated(1500, 3).responses.astype(float), np.random.default_rng(4)
    answers["E7"] = answers.E7.mask(rng.random(1500) < 0.3, answers.E2)
    answers.loc[:700, "E1"] = answers.loc[701:, "E10"] = np.nan
    pairs = fitted(answers).ppc("pair")
    worst = pairs.nlargest(2, "z")
    assert worst.flagged.all() and set(worst["item"] + " " + worst.other_item) == {"E2 E7"}
    assert len(pairs) == 2 * 44


def test_wrong_entries_of_q_are_found():
    wrong = cases.SIMPLE_Q.copy()
    wrong.loc["E1"], wrong.loc["E10"] = [0, 1], [1, 1]
    table = fitted(simulated(PEOPLE, 5).responses, wrong).validate_q().set_index("item")
    assert list(table.index[table.flagged]) == ["E1", "E10"]
    assert "A" in table.suggested["E1"] and table.suggested["E10"] == "B"
