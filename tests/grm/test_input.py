import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import ndtr

from benchmarks.grm_design import TABLE_1, simulate
from stanmi import InputError, InputWarning
from stanmi.grm import GRM, fit_grm
from stanmi.grm.formula import parse
from tests.grm import cases
from tests.grm.conftest import quickly

FORMULA = f"a + b + c ~ {cases.FULL}"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a+b~1", "a + b ~ 1"),
        ("a ~ 1 + x + (threshold+slope|r) + C(g)", "a ~ x + C(g) + (1 + slope + threshold | r)"),
        ("a ~ (1 | r) + (0 + slope | r)", "a ~ (1 + slope | r)"),
        ("a ~ (1 | school/teacher)", "a ~ (1 | school) + (1 | school:teacher)"),
        ("`a (1)` ~ (1 | `x|y` : task)", "`a (1)` ~ (1 | `x|y`:task)"),
    ],
)
def test_formulas(written, meant):
    assert str(parse(written)) == meant


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("a + b", {}, "one '~'"),
        ("a + b ~ ", {}, "~ 1"),
        ("a + b ~ (1 | person", {}, "brackets"),
        ("a + b ~ 1 | person", {}, r"Unknown term '1 \| person'"),
        ("a + b ~ (1 || person)", {}, "Unknown term"),
        ("a + b ~ (1 + slop | rater)", {}, "Unknown term 'slop'"),
        ("a + b ~ (0 | rater)", {}, "0 removes"),
        ("a + b ~ (1 | rater) + (slope | rater)", {}, "repeat an effect"),
        ("a + b ~ (1 | judge)", {}, "'judge'"),
        ("a + b ~ height", {}, "'height'"),
        ("a + z ~ 1", {}, "no column for 'z'"),
        ("a + b ~ (1 | a)", {}, "both an item and a facet"),
        ("a ~ 1", {}, "one item"),
        ("a ~ (1 | person) + (1 + threshold | rater)", {}, "repeats the overall effect"),
        ("a + b ~ (1 | rater)", {"row_trait": False}, "needs a term for the people"),
        ("a + b ~ 1", {"separate_loadings": True}, "needs a term for the people"),
        ("a + b ~ (1 | rater)", {"correlated": True}, "needs item effects"),
        ("a + b ~ (1 | rater)", {"item_predictors": "experience"}, "0 such facets"),
        (FORMULA, {"item_predictors": "age"}, "'age' changes between the rows of one rater"),
        (FORMULA, {"person": "rater", "rater": "rater"}, "cannot be both"),
        (FORMULA, {"priors": {"judge_sd": 1}}, "Unknown prior 'judge_sd'"),
        (FORMULA, {"group": "task"}, "Unknown option 'group'"),
    ],
)
def test_bad_models(formula, options, message):
    with pytest.raises(InputError, match=message):
        fit_grm(formula, cases.ratings(), **options)


@pytest.mark.parametrize(
    ("column", "rows", "value", "message"),
    [
        ("rater", slice(None), "R0", "'rater' has only one level, 'R0'"),
        ("rater", [4, 9], None, "'rater' has a missing label in rows 4 and 9"),
        ("rater", [4], " ", "missing label in row 4"),
        ("rater", [4], ".", "missing label in row 4"),
        ("rater", [4], "r0 ", "'R0' and 'r0 ', which differ only"),
        ("b", [6], 2.5, "'b' holds 2.5 .*row 6"),
        ("b", [6], 99, "missing="),
    ],
)
def test_bad_data(column, rows, value, message):
    data = cases.ratings()
    data.loc[rows, column] = value
    with pytest.raises(InputError, match=message):
        fit_grm(FORMULA, data)


def test_size_limit():
    data = pd.DataFrame(np.tile([[0], [1]], 201)).add_prefix("i")
    with pytest.raises(InputError, match="201 items; the limit is 200"):
        GRM(" + ".join(data) + " ~ 1", data)


def test_the_same_data_in_other_forms():
    data = cases.ratings()
    expected = GRM(FORMULA, data).stan_data()
    words = pd.Categorical(data.a.map({1: "low", 2: "high"}), ["low", "high"], ordered=True)
    for other, options in [
        (pl.DataFrame(data.to_dict("list")), {}),
        (data.fillna(-9).astype(str), {"missing": -9}),
        (data.assign(a=words, b=10 * data.b).set_axis(["same"] * len(data)), {}),
    ]:
        np.testing.assert_equal(GRM(FORMULA, other, **options).stan_data(), expected)


@pytest.mark.parametrize(
    ("terms", "person", "rater"),
    [
        ("(1 | rater) + (1 | task) + (1 | person)", "person", "rater"),
        ("(1 | age) + (1 | experience)", "age", "experience"),
        ("(1 + slope | experience) + (1 | age) + (1 | task)", "age", "experience"),
        ("(1 | person:task) + (1 | age)", "age", None),
    ],
)
def test_roles(terms, person, rater):
    model = GRM(f"a + b ~ {terms}", cases.ratings())
    assert (model.person.name, model.rater and model.rater.name) == (person, rater)


def test_general_priors_reach_the_specific_ones():
    priors = {"facet_sd": 1, "rater_sd": 0.3, "item_sd": "inverse_gamma(1, 0.005)"}
    used = GRM(FORMULA, cases.ratings(), priors=priors).priors_in_use()
    assert [str(used[f"{name}_sd"]) for name in ("person", "rater", "slope")] == [
        "half_normal(1)",
        "half_normal(0.3)",
        "inverse_gamma(1, 0.005)",
    ]


def test_unconnected_raters_are_reported_with_their_sets():
    data = cases.ratings()
    data["rater"] = np.where(data.person < 2, "A", "B") + data.task.astype(str)
    with pytest.warns(InputWarning, match="2 unconnected sets.*'A0' and 'A1'; 'B0' and 'B1'"):
        fit = quickly(GRM("a + b + c ~ (1 | person) + (1 | rater)", data))
    assert fit.raters()["set"].tolist() == [1, 1, 2, 2]
    assert "unconnected" in str(fit)
    assert not GRM(FORMULA, cases.ratings()).cautions


def test_confounded_facets_are_reported():
    data = cases.ratings().assign(essay=range(24))
    assert "Every essay has one row" in GRM("a + b ~ (1 | essay)", data).cautions[0]
    assert "group the rows alike" in GRM("a + b ~ (1 | person) + (1 | age)", data).cautions[0]


def test_unused_categories_and_single_ratings():
    data = cases.ratings()
    data["b"] = data.b.replace(3, 4)
    data.loc[0, "rater"], data.loc[7, "rater"] = "once", "never"
    fit = quickly(GRM(FORMULA, data))
    assert fit.parameters().query("item == 'b'").term.dropna().tolist() == ["1|2", "2|4"]
    raters = fit.raters().set_index("rater")
    assert raters.loc[["once", "never"], "count"].tolist() == [1, 0]
    assert raters.drop("never").notna().all(axis=None)


def test_ladder_has_the_four_models():
    model = GRM(f"a + b ~ age + {cases.FULL}", cases.ratings(), correlated=True, priors={"rater_sd": 1})
    steps = [model.update(**changes) for changes in model.ladder().values()]
    assert [str(step.parsed).partition("age")[2] for step in steps] == [
        "",
        " + (1 | person)",
        " + (1 | person) + (1 | rater)",
        f" + {cases.FULL}",
    ]
    assert [step.correlated for step in steps] == [False, False, False, True]
    assert all({"person", "rater"} <= set(step.observations.labels) for step in steps)
    assert steps[2].update(**steps[2].ladder()["random item effects"]).parsed == model.parsed


def test_simulation_has_the_stated_distribution():
    study = simulate(0, teachers=20_000, raters=10_000, rows=40_000)
    a, slope, shift = (
        np.array(TABLE_1[name]) for name in ("loading", "rater_slope_sd", "rater_threshold_sd")
    )
    first = np.array([cuts[0] for cuts in TABLE_1["threshold"].values()])
    expected = ndtr(-first / np.sqrt(1 + a**2 * (1 + 0.32 + 0.26) + slope**2 + shift**2))
    np.testing.assert_allclose((study.ratings[list(TABLE_1["threshold"])] > 0).mean(), expected, atol=0.012)
    np.testing.assert_allclose(study.effects["rater_slope"].std(), slope, rtol=0.03)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loading": [1, 1, 1]}, "a value for each of 'a' and 'b'"),
        ({"threshold": {"a": [1, 0], "b": [0, 1]}}, "must rise"),
        ({"person_sd": -1}, "negative"),
        ({"rater_sd": 1}, "Unknown parameter"),
    ],
)
def test_bad_simulation_values(changes, message):
    model = GRM.design("a + b ~ (1 | person)", cases.plan(5, 3, 2), 3)
    with pytest.raises(InputError, match=message):
        model.simulate({"loading": 1, "threshold": [[0, 1], [0, 1]], "person_sd": 1} | changes)
