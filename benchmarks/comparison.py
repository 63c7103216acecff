"""What comparing models costs beside fitting them: python -m benchmarks.comparison"""

import warnings

import stanmi
from benchmarks.measure import machine, measured, verdict
from stanmi.dcm import DCMFit
from vignettes.fraction_design import HIERARCHY, Q, simulate

print(machine())
X, _ = simulate(seed=21)
with measured() as fitting:
    fit = stanmi.fit_dcm("X ~ Q", hierarchy=HIERARCHY, group="credential", seed=21)
print(f"Fit of {fit.model.n_parameters} parameters: {fitting}")
seconds = 0
for estimate in (fit.loo, fit.dic, fit.marginal_likelihood):
    with measured() as cost:
        result = estimate()
    seconds += cost.wall
    print(f"{estimate.__name__}: {cost}")
print(result)
verdict("error of the log marginal likelihood", result.mcse, at_most=0.1)
verdict("LOO, DIC and bridge over the fit's time", seconds / fitting.wall, at_most=1)

# LOO's cost depends on the numbers of people and draws, not on where the draws lie, so the small fit's
# 4,000 draws stand in for those of a fit that would take a quarter of an hour.
X, _ = simulate(seed=21, scale=102)
large = fit.model.update(data={"X": X, "Q": Q})
with measured() as cost, warnings.catch_warnings(action="ignore"):
    loo = DCMFit(large, fit.settings, fit.idata, fit.diagnostics(), fit.inverse_metric).loo()
print(f"LOO of {loo.n_data_points:,} people in {len(large.patterns):,} patterns: {cost}")
verdict("peak MB", cost.peak_mb, at_most=2000)
