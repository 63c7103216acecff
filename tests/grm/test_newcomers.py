"""Scores of new people against integration over a grid and over the population of raters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr

from stanmi import InputError
from stanmi.grm import GRM
from stanmi.grm.draws import Draws
from stanmi.grm.newcomers import NewRows
from stanmi.grm.scoring import Score
from tests.grm import cases
from tests.grm.conftest import quickly

CHAINS = 1500
PERSON, ROW = np.linspace(-7, 7, 57), np.linspace(-5, 5, 21)


def likelihood(draw, answers, effect, slope, shift):
    """(raters, PERSON) for one row, where each argument has a leading axis of possible raters."""
    loading, total = draw["loading"], 1
    for i, (cuts, answer) in enumerate(zip(np.split(draw["threshold"], [3, 5]), answers, strict=True)):
        if not np.isnan(answer):
            mean = loading[i] * (PERSON[:, None] + effect[:, None, None]) - shift[:, i, None, None]
            mean = mean + (loading[i] + slope[:, i, None, None]) * ROW
            ends = [-np.inf, *cuts, np.inf]
            total = total * (ndtr(mean - ends[int(answer)]) - ndtr(mean - ends[int(answer) + 1]))
    return total @ stats.norm.pdf(ROW)


def assert_scores(fit, draw, rows, densities):
    """The chains are independent, so the error is at most that of one value from each."""
    draws = Draws(fit.model, {name: np.repeat(value[None], CHAINS, axis=0) for name, value in draw.items()})
    score = Score.of(draws, fit.model.person, True)
    values = NewRows.read(draws, rows, score).score_draws(draws, score, np.random.default_rng(0))
    for own, density in zip(values.T, densities, strict=True):
        mean = np.average(PERSON, weights=density)
        sd = np.sqrt(np.average((PERSON - mean) ** 2, weights=density))
        assert own.mean() == pytest.approx(mean, abs=3 * sd / np.sqrt(CHAINS))
        assert own.std() == pytest.approx(sd, abs=3 * sd / np.sqrt(2 * CHAINS))


@pytest.fixture
def draw(fit):
    means = {name: values.values for name, values in fit.posterior.mean(["chain", "draw"]).items()}
    return means | {"rater_slope_sd": np.array([0.6, 0.3, 0.5])}


def table(*rows):
    return pd.DataFrame(rows, columns=["person", "rater", "a", "b", "c"])


def test_known_raters(fit, draw):
    best = [("best", f"R{k}", 3, 2, 1) for k in range(8)]
    rows = table(*best, ("mixed", "R1", 1, np.nan, 0), ("mixed", "r9 ", 2, 1, 1))
    densities = []
    for _, own in rows.groupby("person"):
        densities.append(stats.norm.pdf(PERSON, 0, draw["person_sd"]))
        for row in own.itertuples():
            place = fit.model.rater.labels.index(row.rater.strip().upper())
            effects = [draw[f"rater_{part}"][[place]] for part in ("effect", "slope", "threshold")]
            densities[-1] *= likelihood(draw, row[3:], *effects)[0]
    assert_scores(fit, draw, rows, densities)


def test_a_new_rater_is_learnt_from_everyone_they_rated(fit, draw):
    rows = table(("p", "new", 3, 0, 1), ("q", "new", 0, 2, 1), ("r", "new", 3, 1, np.nan))
    rng, n = np.random.default_rng(1), 8000
    effects = [
        draw[f"rater_{part}sd"] * stats.norm.ppf(stats.qmc.LatinHypercube(k, rng=rng).random(n)).squeeze()
        for part, k in [("", 1), ("slope_", 3), ("threshold_", 3)]
    ]
    joint = np.array([likelihood(draw, row[3:], *effects) for row in rows.itertuples()])
    joint *= stats.norm.pdf(PERSON, 0, draw["person_sd"])
    evidence = joint.sum(axis=2)
    assert_scores(
        fit,
        draw,
        rows,
        [(evidence.prod(axis=0) / own) @ each for own, each in zip(evidence, joint, strict=True)],
    )


def test_fitted_people_score_alike_as_newcomers(fit, study):
    rows = study.ratings.query("person < 12")
    old, new = fit.scores().head(12), fit.scores(rows.sample(frac=1, random_state=0))
    assert new.person.tolist() == old.person.tolist()
    assert (abs(new["mean"] - old["mean"]) < 0.25 * old["sd"]).all()
    strangers = fit.scores(rows.assign(rater=np.arange(len(rows))))
    assert (new.attrs["new_raters"], strangers.attrs["new_raters"]) == ([], list(range(48)))
    assert strangers["sd"].mean() > new["sd"].mean()


def test_performances_of_new_people_are_new_whatever_their_labels():
    data = cases.ratings().assign(essay=lambda frame: 2 * frame.person + frame.task)
    fit = quickly(GRM("a + b + c ~ (1 | person) + (1 | essay)", data))
    assert fit.scores(data).equals(fit.scores(data.assign(essay=data.essay + 100)))


def test_bad_new_rows(fit, study):
    rows = study.ratings.head(4)
    for changed, message in [
        (rows.drop(columns="rater"), "no column for 'rater'"),
        (rows.drop(columns="b"), "no column for 'b'"),
        (rows.assign(a=7), "holds 7"),
        (rows.assign(person=np.nan), "missing label"),
    ]:
        with pytest.raises(InputError, match=message):
            fit.scores(changed)
