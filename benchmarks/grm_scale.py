"""Large rater studies: python -m benchmarks.grm_scale setup | immer04a [DRAWS [CHAINS [WARMUP]]]"""

import sys
from contextlib import suppress
from unittest.mock import patch

import pandas as pd

from benchmarks.grm_design import FORMULA, simulate
from benchmarks.measure import DATA, machine, measured, verdict
from stanmi.engine.stan import Stan
from stanmi.grm import fit_grm


class Started(Exception):
    """Stops a fit at the point to which it is timed."""


def until(step, ratings):
    with measured() as cost, patch.object(Stan, step, side_effect=Started), suppress(Started):
        fit_grm(FORMULA, ratings, seed=1)
    return cost


def setup():
    """Warm-up begins by asking Stan for the curvature at a starting point, and then the chains move."""
    for share in (0.25, 1):
        sizes = {"teachers": int(3000 * share), "raters": int(11_000 * share), "rows": int(36_000 * share)}
        ratings = simulate(1, **sizes).ratings
        ready, moving = until("log_density", ratings), until("nuts", ratings)
        print(f"{sizes}: warm-up begins after {ready}; the chains move after {moving}", flush=True)
    verdict("seconds until the chains move", moving.wall, at_most=5)


def immer04a(draws=None, chains=4, warmup=None):
    formula = "TA + CC + GR + VOC ~ (1 | person) + (1 | task) + (1 + slope + threshold | rater)"
    ratings = pd.read_csv(DATA / "immer04a" / "ratings.csv")
    with measured() as cost:
        fit = fit_grm(formula, ratings, seed=1, draws=draws, chains=chains, warmup=warmup)
        fit.scores(), fit.raters()
    steps = float(fit.idata["sample_stats"]["n_steps"].mean())
    print(f"{cost}; {steps:.0f} gradients a draw. {fit.diagnostics()}")
    verdict("peak MB", cost.peak_mb, at_most=2000)


print(machine())
{"setup": setup, "immer04a": immer04a}[sys.argv[1]](*map(int, sys.argv[2:]))
