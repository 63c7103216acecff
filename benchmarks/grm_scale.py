"""Large rater studies: python -m benchmarks.grm_scale setup | calls | immer04a [DRAWS [CHAINS]]"""

import sys
from contextlib import suppress
from unittest.mock import patch

import pandas as pd

from benchmarks.grm_design import FORMULA, simulate
from benchmarks.measure import DATA, machine, measured, verdict
from stanmi.engine.stan import Stan
from stanmi.grm import fit_grm


class Started(Exception):
    """The first chain is about to start."""


def setup():
    for share in (0.25, 0.5, 1):
        sizes = {"teachers": int(3000 * share), "raters": int(11_000 * share), "rows": int(36_000 * share)}
        ratings = simulate(1, **sizes).ratings
        with measured() as cost, patch.object(Stan, "nuts", side_effect=Started), suppress(Started):
            fit_grm(FORMULA, ratings, seed=1)
        print(f"{sizes}: {cost}", flush=True)
    verdict("seconds until sampling starts", cost.wall, at_most=5)


def calls():
    fit, new = fit_grm(FORMULA, simulate(1).ratings, seed=1), simulate(2).ratings.query("teacher < 50")
    for name, call in {
        "print": fit.__repr__,
        "scores": fit.scores,
        "scores of rows": lambda: fit.scores(facet="row"),
        "scores of 600 new rows, known raters": lambda: fit.scores(new),
        "scores of 600 new rows, new raters": lambda: fit.scores(new.assign(rater=new.rater + 100)),
        **{name: getattr(fit, name) for name in ("raters", "reliability", "ppc", "loo", "dic")},
    }.items():
        with measured() as cost:
            call()
        print(f"{name}: {cost}", flush=True)


def immer04a(draws=None, chains=4):
    formula = "TA + CC + GR + VOC ~ (1 | person) + (1 | task) + (1 + slope + threshold | rater)"
    ratings = pd.read_csv(DATA / "immer04a" / "ratings.csv")
    with measured() as cost:
        fit = fit_grm(formula, ratings, seed=1, draws=draws, chains=chains)
        fit.scores(), fit.raters()
    print(
        f"{cost}; {float(fit.idata['sample_stats']['n_steps'].mean()):.0f} gradients a draw. {fit.diagnostics()}"
    )
    verdict("peak MB", cost.peak_mb, at_most=2000)


print(machine())
{"setup": setup, "calls": calls, "immer04a": immer04a}[sys.argv[1]](*map(int, sys.argv[2:]))
