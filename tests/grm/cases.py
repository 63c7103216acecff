"""Small designs that between them use every part of the model."""

import numpy as np
import pandas as pd

from stanmi.grm import GRM

FULL = "(1 | person) + (1 + slope + threshold | rater)"

# Each case's right-hand side and options.
CASES = {
    "single-level": ("1", {}),
    "cross-classified": ("(1 | person) + (1 | rater) + (1 | person:task)", {}),
    "full": (FULL, {"priors": {"loading": "normal(1, 1)", "threshold": "normal(0.5, 2)"}}),
    "two facets of item effects": (
        "age + (1 | person) + (0 + slope + threshold | rater) + (1 + threshold | task)",
        {"item_predictors": {"rater": "experience"}, "priors": {"threshold_sd": "inverse_gamma(1, 0.005)"}},
    ),
    "separate and correlated": (f"age + C(task) + {FULL}", {"separate_loadings": True, "correlated": True}),
    "no row trait": (FULL, {"row_trait": False, "priors": {"rater_sd": "inverse_gamma(3, 1)"}}),
    "weighted": (FULL, {"weights": "weight"}),
    "weighted with no row trait": ("(1 | rater) + (1 | person)", {"weights": "weight", "row_trait": False}),
}


def ratings(rows=24, persons=4, raters=3):
    """Items of 2, 4 and 3 categories, the last of them reversed, with gaps and one blank row."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"person": np.arange(rows) % persons, "task": np.arange(rows) // persons % 2})
    frame["rater"] = [f"R{k}" for k in np.minimum(np.arange(rows) % (raters + 2), raters - 1)]
    trait = rng.normal(size=rows)
    for item, size, sign in [("a", 2, 1), ("b", 4, 1), ("c", 3, -1)]:
        frame[item] = pd.qcut(sign * trait + rng.normal(size=rows), size, labels=False) + 1.0
    frame.loc[[1, 5], "b"] = frame.loc[7, ["a", "b", "c"]] = np.nan
    frame["experience"] = frame.rater.str[1:].astype(int) ** 2 + 3
    return frame.assign(age=30 + 2 * frame.person, weight=rng.uniform(0.5, 2, rows))


def model(case, data=None):
    terms, options = CASES[case]
    return GRM(f"a + b + c ~ {terms}", ratings() if data is None else data, **options)


def plan(persons, raters, each, seed=0):
    """Each person is rated by `each` different raters."""
    rng = np.random.default_rng(seed)
    chosen = np.argsort(rng.random((persons, raters)), axis=1)[:, :each]
    return pd.DataFrame(
        {"person": np.repeat(np.arange(persons), each), "rater": [f"R{k}" for k in chosen.ravel()]}
    )
