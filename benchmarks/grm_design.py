"""The classroom study of Kelcey, McGinn and Hill (2014), simulated from the estimates in their Table 1."""

import numpy as np
import pandas as pd

from stanmi.grm import GRM

FORMULA = "rich + wws + cwcm + spmmr ~ (1 | teacher) + (1 + slope + threshold | rater)"
TABLE_1 = {
    "loading": [1.05, 1.46, 0.74, 1.16],
    "threshold": {"rich": [0.56, 2.71], "wws": [0.48, 3.12], "cwcm": [-2.39], "spmmr": [0.83, 2.97]},
    "teacher_sd": np.sqrt(0.32),
    "rater_sd": np.sqrt(0.26),
    "rater_slope_sd": np.sqrt([0.10, 0.19, 0.08, 0.11]),
    "rater_threshold_sd": np.sqrt([0.12, 0.07, 0.09, 0.25]),
}


def simulate(seed, teachers=150, raters=39, rows=1800, row_trait=True, **changes):
    """Each teacher has an equal share of the rows, and each row a rater drawn at random."""
    rng = np.random.default_rng([seed, 1])
    plan = pd.DataFrame({"teacher": np.arange(rows) % teachers, "rater": rng.permutation(rows) % raters})
    categories = {item: len(cuts) + 1 for item, cuts in TABLE_1["threshold"].items()}
    values = TABLE_1 | changes
    if not row_trait:
        del values["teacher_sd"]
    return GRM.design(FORMULA, plan, categories, row_trait=row_trait).simulate(values, seed)
