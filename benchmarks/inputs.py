"""Simulated studies of every family, at the sizes and shapes that benchmarks.calls times."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import stanmi


@dataclass
class Study:
    """`fit` takes sampling options, and `rows` are ready for a fit's `scores`.

    `design` makes a model of the same size, whose `simulate` takes `truth`.
    """

    fit: Any
    rows: pd.DataFrame
    design: Any
    truth: dict


def booklets(answers, share, rng):
    """Each person keeps a run of neighbouring items."""
    n_items = answers.shape[1]
    place = (np.arange(n_items) - rng.integers(n_items, size=(len(answers), 1))) % n_items
    return answers.where(place < share * n_items)


def dcm(rng, people=1000, items=24, groups=2, attributes=3, share=1.0, strength=3.0, predictors=None):
    q = np.eye(attributes, dtype=int)[np.arange(items) % attributes]
    double = np.arange(2 * items // 3, items)
    q[double, (double + 1) % attributes] = 1
    Q = pd.DataFrame(q, [f"i{i}" for i in range(items)], [f"A{k}" for k in range(attributes)])
    mastery = rng.normal(size=(people, 1)) + rng.normal(size=(people, attributes)) > 0
    chance = expit(
        strength * (mastery @ (q / q.sum(axis=1, keepdims=True)).T - 0.5) + rng.normal(0, 0.4, items)
    )
    rows = booklets(pd.DataFrame(1.0 * (rng.random(chance.shape) < chance), columns=Q.index), share, rng)
    rows["g"] = np.arange(people) % groups
    if predictors:
        rows[predictors] = mastery[:, 0] + rng.normal(size=people)
    data, chain = {"X": rows, "Q": Q}, " -> ".join(Q)
    fit = partial(stanmi.fit_dcm, "X ~ Q", data, group="g", hierarchy=chain, predictors=predictors)
    needs = {item: Q.columns[row == 1] for item, row in Q.iterrows()}
    truth = {
        "items": {
            item: dict.fromkeys([*own, ":".join(own)], 1) | {"intercept": -1} for item, own in needs.items()
        },
        "network": {name: dict.fromkeys(["intercept", *Q.columns[:k][-1:]], 0.5) for k, name in enumerate(Q)},
    }
    return Study(fit, rows, partial(stanmi.DCM.design, Q, people, group=rows.g, hierarchy=chain), truth)


def cfa(rng, people=1000, items=12, groups=2, factors=3, share=1.0, strength=0.7, categories=None, **options):
    group, factor = np.arange(people) % groups, np.arange(items) % factors
    eta = 0.6 * rng.normal(size=(people, 1)) + 0.8 * rng.normal(size=(people, factors))
    eta += rng.normal(0, 0.3, groups)[group, None]
    loading = strength * rng.uniform(0.8, 1.2, items)
    y = loading * eta[:, factor] + np.sqrt(1 - loading**2) * rng.normal(size=(people, items))
    y += rng.normal(0, 0.3, items)
    y = y if categories is None else np.digitize(y, np.linspace(-1.6, 1.6, categories + 1)[1:-1])
    rows = booklets(pd.DataFrame(y).add_prefix("x"), share, rng)
    formula = "; ".join(f"f{f} =~ {' + '.join(rows.columns[factor == f])}" for f in range(factors))
    rows["g"] = group
    options = {"group": "g", "ordered": categories is not None, "invariance": "scalar"} | options
    design = partial(stanmi.CFA.design, formula, people, categories, group=group)
    truth = {"loading": strength}
    if categories:
        truth["threshold"] = np.tile(np.linspace(-1, 1, categories - 1), items)
    return Study(partial(stanmi.fit_cfa, formula, rows, **options), rows, design, truth)


def grm(rng, people=120, items=4, raters=15, each=5, strength=1.0):
    plan = pd.DataFrame({"person": np.arange(people * each) % people})
    plan["rater"] = rng.permutation(len(plan)) % raters
    formula = f"{' + '.join(f'k{i}' for i in range(items))} ~ (1 | person) + (1 + slope + threshold | rater)"
    values = {
        "loading": strength * rng.uniform(0.7, 1.3, items),
        "threshold": np.array([-1.5, 0, 1.5]) + rng.normal(0, 0.3, (items, 1)),
        "person_sd": 1.0,
        "rater_sd": 0.4,
        "rater_slope_sd": 0.15,
        "rater_threshold_sd": 0.25,
    }
    design = partial(stanmi.GRM.design, formula, plan, 4)
    rows = design().simulate(values, int(rng.integers(2**31))).ratings
    return Study(partial(stanmi.fit_grm, formula, rows), rows, design, {"values": values})


def levels(rng, people=1000, items=4, groups=2, elements=4):
    axes = {"student": people, "element": elements, "level": 5, "item": items}
    rows = pd.MultiIndex.from_product(map(range, axes.values()), names=list(axes)).to_frame(index=False)
    mastery = np.repeat(rng.random(len(rows) // items) < 0.6, items)
    rows = rows.assign(score=1 * (rng.random(len(rows)) < 0.25 + 0.6 * mastery), g=rows.student % groups)
    design = partial(stanmi.LinkageLevels.design, people, 5 * elements, items, np.arange(people) % groups)
    truth = {"master": 0.85, "non_master": 0.25, "base_rate": 0.6}
    return Study(partial(stanmi.fit_linkage_levels, rows, item="item", group="g"), rows, design, truth)


ordinal = partial(cfa, items=8, factors=1, categories=5)

# For each family: its generator, its small input, each size made tenfold, and awkward shapes. More groups
# come with more people, as they do in practice.
FAMILIES = {
    "dcm": (
        dcm,
        {"people": 200, "items": 10, "attributes": 2},
        {"people": {"people": 10_000}, "items": {"items": 240}, "groups": {"groups": 20, "people": 10_000}},
        {
            "sparse booklets": {"people": 2000, "items": 60, "share": 0.25},
            "8 attributes": {"attributes": 8, "items": 36, "people": 600},
            "weak items": {"strength": 1.2},
            "a predictor": {"predictors": "age"},
        },
    ),
    "continuous": (
        cfa,
        {"people": 200, "items": 4, "factors": 1},
        {"people": {"people": 10_000}, "items": {"items": 120}, "groups": {"groups": 20, "people": 10_000}},
        {
            "sparse booklets": {"people": 2000, "items": 24, "share": 0.4},
            "weak items": {"strength": 0.35},
            "60 groups": {
                "groups": 60,
                "people": 18_000,
                "items": 6,
                "factors": 1,
                "invariance": "alignment",
            },
        },
    ),
    "ordinal": (
        ordinal,
        {"people": 200, "items": 4},
        {"people": {"people": 10_000}, "items": {"items": 80}, "groups": {"groups": 20, "people": 10_000}},
        {"sparse booklets": {"people": 2000, "items": 24, "share": 0.25}, "weak items": {"strength": 0.35}},
    ),
    "grm": (
        grm,
        {"people": 40, "items": 3, "raters": 6, "each": 4},
        {"people": {"people": 1200}, "items": {"items": 40}, "raters": {"raters": 150}},
        {"weak items": {"strength": 0.4}},
    ),
    "levels": (
        levels,
        {"people": 200, "elements": 1},
        {"people": {"people": 10_000}, "items": {"elements": 40}, "groups": {"groups": 20, "people": 10_000}},
        {},
    ),
}
