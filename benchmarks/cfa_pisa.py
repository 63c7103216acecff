"""Default fits to PISA 2006 reading in 26 countries: python -m benchmarks.cfa_pisa [units] [items]"""

import sys

import pandas as pd

from benchmarks.measure import DATA, machine, measured, verdict
from stanmi.cfa import fit_cfa

RUNS = {
    "units": ("testlets.csv", {"invariance": "alignment"}, 180),
    "items": ("items.csv", {"ordered": True}, 900),
}

print(machine())
for name in sys.argv[1:] or RUNS:
    file, options, seconds = RUNS[name]
    data = pd.read_csv(DATA / "pisa06_reading" / file)
    with measured() as cost:
        fit = fit_cfa(f"reading =~ {' + '.join(data.columns[1:])}", data, group="country", seed=1, **options)
    print(f"{name}: {fit.model.n_parameters:,} parameters, {fit.posterior.sizes['draw']:,} draws; {cost}.")
    print(fit.diagnostics(), *(text for heading, text in fit.model.describe() if heading == "Factors"))
    verdict("converged", fit.diagnostics().ok, at_least=1)
    verdict("seconds", cost.wall, at_most=seconds)
    verdict("peak MB", cost.peak_mb, at_most=2000)
