"""Scoring a million people, and DINA with 256 classes: python -m benchmarks.dcm_operational"""

import numpy as np
import pandas as pd

import stanmi
from benchmarks.measure import DATA, machine, measured, verdict

print(machine())
X, Q = pd.read_csv(DATA / "ecpe/responses.csv"), pd.read_csv(DATA / "ecpe/qmatrix.csv", index_col="item")
fit = stanmi.fit_dcm("X ~ Q", hierarchy="lexical -> cohesive -> morphosyntactic", seed=20)
# Coin flips make nearly every pattern distinct, which is the slowest case.
new = pd.DataFrame(
    np.random.default_rng(20).integers(2, size=(1_000_000, len(Q))), columns=Q.index, copy=False
)
with measured() as cost:
    scores = fit.scores(new, draws=200)
print(f"Scoring {len(scores):,} people over 200 draws: {cost}")
verdict("seconds", cost.wall, at_most=60)
verdict("peak MB", cost.peak_mb, at_most=1000)
del new, scores

X, Q = pd.read_csv(DATA / "fraction/responses.csv"), pd.read_csv(DATA / "fraction/qmatrix.csv")
with measured() as cost:
    fit = stanmi.fit_dcm("X ~ Q", item_model="dina", seed=20)
print(
    f"Fraction subtraction, DINA: {cost}, {fit.posterior.sizes['draw']:,} draws a chain. {fit.diagnostics()}"
)
verdict("seconds to converge", cost.wall if fit.diagnostics().ok else np.inf, at_most=300)
