"""Small made-up tests for the DCM's tests."""

import numpy as np
import pandas as pd

import stanmi

Q = pd.DataFrame(
    [[1, 0, 0], [0, 1, 0], [0, 0, 1]] * 2 + [[1, 1, 0], [0, 1, 1], [1, 1, 1]],
    index=[f"E{i}" for i in range(1, 10)],
    columns=["A", "B", "C"],
)


def noise(people, q=Q, missing=0.0, seed=0):
    """Answers with no structure, for checks of arithmetic."""
    rng = np.random.default_rng(seed)
    answers = pd.DataFrame(rng.integers(2, size=(people, len(q))), columns=q.index)
    return answers.mask(rng.random(answers.shape) < missing) if missing else answers


def labels(people, groups="ab", unlabelled=0):
    return [None] * unlabelled + [groups[n % len(groups)] for n in range(people - unlabelled)]


def model(responses, q=Q, **options):
    return stanmi.DCM("X ~ Q", {"X": responses, "Q": q}, **options)


SIMPLE_Q = pd.DataFrame(
    {"A": [1] * 5 + [0] * 5, "B": [0] * 5 + [1] * 5}, index=[f"E{i}" for i in range(1, 11)]
)
SIMPLE_ITEMS = {item: {"intercept": -1.5, row.idxmax(): 3} for item, row in SIMPLE_Q.iterrows()}
SIMPLE_NETWORK = {"A": {"intercept": 0}, "B": {"intercept": -1, "A": 2}}
SIMPLE_DIF = {"E2": {"intercept": 1.5}, "E7": {"B": -2}}
SIMPLE_IMPACT = {"A": {"intercept": 1.2}}


def simple(people, dif=None, impact=None, seed=0, unlabelled=0):
    """A model of two groups' simulated answers to ten clear items, and the simulation."""
    options = {"hierarchy": "A -> B", "group": labels(people, unlabelled=unlabelled)}
    design = stanmi.DCM.design(SIMPLE_Q, people, **options)
    simulated = design.simulate(SIMPLE_ITEMS, SIMPLE_NETWORK, {"b": dif or {}}, {"b": impact or {}}, seed)
    return model(simulated.responses, SIMPLE_Q, **options), simulated
