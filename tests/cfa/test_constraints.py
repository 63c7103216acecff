"""What each level ties and frees, and which models are refused as not identified."""

import numpy as np
import pytest

from stanmi import InputError
from stanmi.cfa import CFA
from tests.cfa.samples import cell, factors, sample

LEVELS = ["configural", "thresholds", "metric", "scalar", "strict"]
# semTools' degrees of freedom for 8 items and 2 groups, by number of categories.
DF = {4: [40, 48, 55, 62, 70], 3: [40, 40, 47, 54, 62], 2: [40, None, None, 46, 54]}


def ordinal(categories, sizes=(200, 200), **options):
    data = sample(sizes, 8, categories=categories)
    return CFA(factors(1, 8), data, group="g", ordered=True, **options)


def statuses(model):
    return model.constraint_table().set_index("name").status


@pytest.mark.parametrize("categories", [4, 3, 2])
@pytest.mark.parametrize("level", LEVELS)
def test_degrees_of_freedom_match_semtools(categories, level):
    df = DF[categories][LEVELS.index(level)]
    if df is None:
        with pytest.raises(InputError, match=r"binary items.*straight to 'scalar'"):
            ordinal(categories, invariance=level)
    else:
        assert 2 * (8 * (categories - 1) + 28) - ordinal(categories, invariance=level).n_parameters == df


def test_a_threshold_step_that_tests_nothing_says_so_and_is_left_off_the_ladder():
    assert "configural model again" in ordinal(3, invariance="thresholds").cautions[0]
    assert not ordinal(4, invariance="thresholds").cautions
    assert list(ordinal(4).ladder()) == LEVELS
    assert list(ordinal(3).ladder()) == ["configural", "metric", "scalar", "strict"]
    assert list(ordinal(2).ladder()) == ["configural", "scalar", "strict"]


def test_levels_stay_nested_when_items_differ_in_their_categories():
    counts = [ordinal([2, 3, 4, 4], invariance=level).n_parameters for level in LEVELS]
    # Thresholds: one tie in each of four items. Metric: six loadings less a variance. Scalar: 8 less a mean.
    assert (-np.diff(counts)).tolist() == [4, 5, 7, 8]


def test_equal_follows_lavaan():
    assert statuses(ordinal(4, equal=["loadings", "thresholds"])).equals(
        statuses(ordinal(4, invariance="weak"))
    )
    loadings_only = statuses(ordinal(4, equal="loadings"))
    assert loadings_only[["f1 ~~ f1", "f1 ~ 1", "x1 ~~ x1"]].tolist() == ["free", "fixed", "fixed"]
    assert ordinal(2, equal=["loadings", "thresholds"]).n_parameters == 72 - 47
    everything = ["means", "lv.variances", "lv.covariances"]
    data = sample(n_items=3, n_factors=2)
    pooled = CFA(factors(2, 3), data, group="g", invariance="strict", equal=everything)
    assert pooled.n_parameters == CFA(factors(2, 3), data).n_parameters == 19
    with pytest.raises(InputError, match=r"Add 'lv\.variances'"):
        CFA(factors(2, 3), data, group="g", invariance="metric", equal=["lv.covariances"])


@pytest.mark.parametrize(
    ("free", "released"),
    [
        ("x3", {"f1 =~ x3", "x3 ~ 1", "x3 ~~ x3"}),
        (["x3 ~ 1", "f1=~X2"], {"x3 ~ 1", "f1 =~ x2"}),
        (["x3 ~ intercept", "`x1` ~~ x1"], {"x3 ~ 1", "x1 ~~ x1"}),
    ],
)
def test_free_releases_what_it_names(free, released):
    table = statuses(CFA(factors(1, 4), sample(), group="g", invariance="strict", free=free))
    assert set(table.index[table == "free"]) == released | {"f1 ~ 1", "f1 ~~ f1"}


def test_a_released_ordinal_item_is_identified_as_in_the_configural_model():
    table = statuses(ordinal(4, invariance="scalar", free=["x1", "x2 | t2", "x3 | 0|1"]))
    assert table[["f1 =~ x1", "x1 | 0|1", "x1 ~ 1", "x1 ~~ x1"]].tolist() == [
        "free",
        "free",
        "fixed",
        "fixed",
    ]
    assert table[["x2 | 0|1", "x2 | 1|2", "x2 ~~ x2", "x3 | 0|1"]].tolist() == [
        "equal",
        "free",
        "free",
        "free",
    ]


def test_an_item_that_the_reference_lacks_takes_its_scale_from_the_next_group():
    data = sample((90, 90, 90), 4, categories=4)
    data.loc[data.g == "a", "x4"] = np.nan
    table = CFA(factors(1, 4), data, group="g", ordered=True, invariance="scalar").constraint_table()
    assert cell(table, name="x4 ~~ x4").fixed_in == "a, b"
    assert cell(table, name="x3 ~~ x3").fixed_in == "a"


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("f =~ x1 + x2", "f =~ x1"),
        ("f =~ x1 + x2 + x3; x1 ~~ x2", "x1 ~~ x2"),
        ("f =~ x1 + x2 + x3; h =~ x4", "h =~ x4"),
        ("f =~ x1 + x2 + x3 + x4 + x5 + x6; h =~ x1 + x2 + x3 + x4 + x5 + x6", "f =~ x1"),
    ],
)
def test_an_unidentified_model_is_refused_by_name(formula, named):
    with pytest.raises(InputError, match=f"not identified.*{named}"):
        CFA(formula, sample(n_items=6))


def test_small_models_that_are_identified_are_accepted():
    data = sample(n_items=6)
    assert CFA("f =~ x1 + x2; h =~ x3 + x4", data).n_parameters == 13
    assert CFA("f =~ x1 + x2", data, measurement="tau-equivalent").n_parameters == 5


def test_groups_must_be_linked_by_tied_items():
    data = sample((40, 40, 40), 9)
    for group, absent in {"a": "6789", "b": "1289", "c": "12345"}.items():
        data.loc[data.g == group, [f"x{i}" for i in absent]] = np.nan
    assert CFA(factors(1, 9), data, group="g", invariance="scalar").constraints.means_linked.all()
    with pytest.raises(InputError, match="not identified"):
        CFA(factors(1, 9), data, group="g", invariance="scalar", free=["x6", "x7"])
    with pytest.raises(InputError, match="not identified in group 'c'"):
        CFA(factors(1, 7), data, group="g")
