import warnings

import numpy as np
import pytest

from stanmi import ConvergenceWarning
from stanmi.grm import GRM
from tests.grm import cases

FORMULA = f"a + b + c ~ {cases.FULL}"
TRUTH = {
    "loading": [1.0, 0.8, 0.7],
    "threshold": {"a": [-1.5, 0, 1.5], "b": [-1, 1], "c": [0.2]},
    "person_sd": 1.3,
    "rater_sd": 0.8,
    "rater_slope_sd": 0.1,
    "rater_threshold_sd": [0.05, 0.05, 1.2],
}


def quickly(model, **settings):
    """A short fit, for testing what is computed from the draws."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(**{"seed": 1, "chains": 2, "draws": 100, "warmup": 80, **settings})


@pytest.fixture(scope="session")
def study():
    study = GRM.design(FORMULA, cases.plan(60, 16, 4), {"a": 4, "b": 3, "c": 2}).simulate(TRUTH, seed=1)
    study.ratings.loc[[3, 10], "b"] = np.nan
    return study


@pytest.fixture(scope="session")
def fit(study):
    return quickly(GRM(FORMULA, study.ratings), draws=500)
