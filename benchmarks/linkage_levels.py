"""Calibrating an operational test's linkage levels: python -m benchmarks.linkage_levels [levels]"""

import sys

import numpy as np
import pandas as pd

import stanmi
from benchmarks.measure import machine, measured, verdict
from stanmi.levels.records import DLM_LEVELS


def simulate(n_levels, students, rng):
    """Parameters spread as in the DLM manual, weak levels included, and testlets of three to five items."""
    non_master = rng.beta(3, 5.5, n_levels)
    master = non_master + (1 - non_master) * rng.beta(4, 1.3, n_levels)
    truth = pd.DataFrame(
        {"non_master": non_master, "master": master, "base_rate": rng.beta(3, 2.3, n_levels)}
    )
    unit = np.repeat(np.arange(n_levels, dtype=np.int16), students)
    mastered = rng.random(len(unit)) < truth.base_rate.to_numpy()[unit]
    test = np.repeat(np.arange(len(unit), dtype=np.int32), rng.integers(3, 6, len(unit)))
    columns = {
        "student": test % (5 * students),
        "element": pd.Categorical.from_codes(unit[test] // 5, [f"EE{k:03}" for k in range(n_levels // 5)]),
        "level": pd.Categorical.from_codes(unit[test] % 5, DLM_LEVELS),
        "score": (rng.random(len(test)) < np.where(mastered, master[unit], non_master[unit])[test]).astype(
            np.int8
        ),
    }
    return pd.DataFrame(columns), truth


if __name__ == "__main__":
    data, truth = simulate(int(sys.argv[1]) if sys.argv[1:] else 815, 2000, np.random.default_rng(20))
    print(f"{machine()}\n{len(truth)} levels, {len(data):,} responses", flush=True)
    with measured() as cost:
        fit = stanmi.fit_linkage_levels(data, seed=20)
    print(f"Calibration: {cost}, {fit.posterior.sizes['draw']:,} draws a chain. {fit.diagnostics()}")
    for call in (fit.parameters, fit.scores, fit.ppc):
        with measured() as each:
            call()
        print(f"{call.__name__}(): {each}")
    table = fit.parameters().query("parameter != 'discrimination'")
    values = truth[["master", "non_master", "base_rate"]].to_numpy().ravel()
    covered = (table.lower <= values) & (values <= table.upper)
    print(f"95% intervals cover {covered.mean():.1%} of the true values.")
    verdict("seconds to calibrate", cost.wall, at_most=180)
    verdict("peak MB", cost.peak_mb, at_most=2000)
