"""The scoring rules on worked cases."""

import numpy as np
import pandas as pd
import pytest

import stanmi
from stanmi.levels.records import DLM_LEVELS

IP, DP, PP, T, S = DLM_LEVELS
# With the first, the posterior rule never passes. With the second, k of n gives the odds 4^(2k - n).
STINGY, FAIR = (0.5, 0.5, 0.5), (0.2, 0.8, 0.5)


def responses(*tests, student="s"):
    rows = [(student, "EE", level, int(k < correct)) for level, correct, of in tests for k in range(of)]
    return pd.DataFrame(rows, columns=["student", "element", "level", "score"])


def published(values):
    return pd.DataFrame([("EE", level, *values) for level in DLM_LEVELS]).set_axis(
        ["element", "level", "non_master", "master", "base_rate"], axis=1
    )


@pytest.mark.parametrize(
    ("values", "tests", "options", "level", "rule"),
    [
        (FAIR, [(T, 2, 3)], {}, T, "posterior"),  # exactly .80
        (FAIR, [(T, 2, 3)], {"posterior_cutoff": 0.8001}, DP, "two-down"),
        (FAIR, [(T, 2, 4)], {"posterior_cutoff": 0.5}, T, "posterior"),
        (FAIR, [(T, 5, 5)], {}, T, "posterior"),  # both rules pass
        (STINGY, [(T, 4, 5)], {}, T, "percentage"),  # exactly 80%
        (STINGY, [(T, 12, 15)], {}, T, "percentage"),
        (STINGY, [(T, 3, 4)], {}, DP, "two-down"),
        (STINGY, [(T, 3, 4)], {"percentage_cutoff": 0.75}, T, "percentage"),
        (STINGY, [(T, 7, 25)], {"percentage_cutoff": 0.28}, T, "percentage"),  # 0.28 * 25 > 7 in floats
        (STINGY, [(T, 5, 5)], {"percentage_cutoff": 1}, T, "percentage"),
        ((np.nan,) * 3, [(T, 4, 5)], {}, T, "percentage"),
        (FAIR, [(S, 0, 3)], {}, PP, "two-down"),
        (FAIR, [(PP, 0, 3)], {}, IP, "two-down"),
        (FAIR, [(DP, 0, 3)], {}, None, "none"),
        (FAIR, [(IP, 0, 3)], {}, None, "none"),
        (FAIR, [(S, 0, 3)], {"levels_down": 1}, T, "two-down"),
        (FAIR, [(S, 0, 3)], {"levels_down": None}, None, "none"),
        (FAIR, [(S, 0, 3), (PP, 0, 3)], {}, IP, "two-down"),  # from the lowest failure
        (FAIR, [(IP, 0, 3), (T, 3, 3)], {}, T, "posterior"),  # mastery implies the levels below
        (FAIR, [(IP, 3, 3), (S, 0, 3)], {}, PP, "two-down"),
        (FAIR, [(IP, 0, 3), (DP, 3, 3), (S, 0, 3)], {}, PP, "two-down"),
        (FAIR, [(DP, 3, 3), (T, 0, 3)], {}, DP, "posterior"),  # a tie with two-down
        (STINGY, [(DP, 3, 3), (T, 0, 3)], {}, DP, "percentage"),
        (FAIR, [(DP, 5, 5), (T, 1, 1)], {"posterior_cutoff": 0.9}, T, "percentage"),  # the higher level wins
    ],
)
def test_worked_cases(values, tests, options, level, rule):
    (row,) = stanmi.score_linkage_levels(responses(*tests), published(values), **options).itertuples()
    assert row.rule == rule
    assert (row.level == level) if level else pd.isna(row.level)
    assert row.levels_mastered == (DLM_LEVELS.index(level) + 1 if level else 0)


def test_students_are_kept_apart_in_any_row_order():
    data = pd.concat([responses((T, 3, 3), (IP, 0, 3), student="b"), responses((S, 0, 4), student="a")])
    blank = responses((T, 0, 2), student="c").assign(score=np.nan)
    data = pd.concat([data, blank], ignore_index=True).sample(frac=1, random_state=0).reindex(range(14))
    scores = stanmi.score_linkage_levels(data.assign(level=data.level.str.lower()), published(FAIR))
    assert list(scores.student) == ["a", "b", "c"] and list(scores.level[:2]) == [PP, T]
    assert scores.iloc[2, 2:].isna().all()


def test_ways_to_order_the_levels():
    names = dict(zip(DLM_LEVELS, "edcba", strict=True))
    data, table = (frame.replace(names) for frame in (responses((T, 0, 3)), published(FAIR)))
    assert stanmi.score_linkage_levels(data, table, levels=list("edcba")).level[0] == "d"
    ordered = data.astype({"level": pd.CategoricalDtype(list("edcba"), ordered=True)})
    assert stanmi.score_linkage_levels(ordered, table).level[0] == "d"


DATA = responses((T, 2, 3), (S, 0, 2))


@pytest.mark.parametrize(
    ("data", "table", "options", "message"),
    [
        (DATA.replace({T: "x", S: "y"}), published(FAIR), {}, "order of the levels 'x' and 'y'"),
        (DATA.replace({T: 3, S: 4}), published(FAIR), {}, "order of the levels 3 and 4"),
        (DATA, published(FAIR), {"levels": [IP, T]}, "Unknown level 'Successor'"),
        (DATA, published(FAIR).head(4), {}, "no parameters for 'EE: Successor'"),
        (DATA, pd.concat([published(FAIR)] * 2), {}, "twice"),
        (DATA, published((0.8, 0.2, 0.5)), {}, "no higher than `master`"),
        (DATA, published((20, 80, 50)), {}, "from 0 to 1"),
        (DATA, published(FAIR), {"student": "id"}, "no column for 'id'"),
        (DATA, published(FAIR), {"percentage_cutoff": 80}, "percentage_cutoff"),
        (DATA.assign(score=2), published(FAIR), {}, "0 or 1"),
        (DATA.assign(student=["s", None, "s", "s", "s"]), published(FAIR), {}, "blank in rows 1"),
        (DATA.assign(item=[1, 2, 1, 1, 2]), published(FAIR), {"item": "item"}, "item 1 twice.*rows 2"),
    ],
)
def test_bad_input(data, table, options, message):
    with pytest.raises(stanmi.InputError, match=message):
        stanmi.score_linkage_levels(data, table, **options)
