"""Times every public call: python -m benchmarks.calls [FAMILY...] [--part PART...] [--seed N]

`usual` takes default fits of a small and a usual input. `growth` gives each call a fixed amount of
sampling, on the usual input and on ten times its size in each direction. `large` takes default fits of
those tenfold inputs, for the two calls that sample until they are accurate. `shapes` takes default fits of
awkward inputs. Each input has a process of its own, and each timing is appended to --out.
"""

import argparse
import inspect
import io
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd

import stanmi
from benchmarks.inputs import FAMILIES
from benchmarks.measure import machine, measured, verdict
from stanmi.comparison import bridge

PARTS = ["usual", "growth", "large", "shapes"]
SHORT = {"chains": 2, "draws": 200}
# Beside a short fit the bridge makes one pass, whatever its error.
ONE_PASS = {"DOUBLINGS": 0, "PROPOSALS_PER_DRAW": (1,), "LARGEST_ERROR": np.inf}
# These refit, work through every row at every draw, or write a file, so the limit on tables is not theirs.
NOT_TABLES = {"fit", "loo", "waic", "dic", "marginal_likelihood", "compare", "add_log_likelihood", "report"}
NOT_TABLES |= {"update", "kfold", "invariance_ladder", "prior_sensitivity", "simulation_study"}
NOT_TABLES |= {"bayes_factor", "align", "align.report", "fit_joint", "fit_joint(scad)"}
# These work on every pair, so their job grows a hundredfold.
ON_PAIRS = {
    "10 x items": {
        "ppc",
        "plot_ppc",
        "fit_indices",
        "residual_correlations",
        "polychoric",
        "report",
        "fit_joint",
        "fit_joint(scad)",
    },
    "10 x groups": {"align", "align(tables)"},
}


def methods(owner, given, prefix=""):
    """Every public method. One that needs arguments and has none in `given` fails, so that none is missed."""
    for name, _ in inspect.getmembers(type(owner), inspect.isfunction):
        if not name.startswith("_"):
            yield prefix + name, partial(getattr(owner, name), *given.get(name, ()))


def calls(fit, study, folder):
    rows, model = study.rows, fit.model
    given = {
        "save": [folder / "fit.nc"],
        "report": [folder / "report.html"],
        "kfold": [2],
        "reclassified": [fit],
        "correlate": ["person"],
        "plot_mastery": [rows.index[0]],
    }
    yield "print", partial(repr, fit)
    yield from methods(fit, given)
    yield "load", partial(stanmi.load, fit.save(folder / "saved.nc"))
    yield "scores(new rows)", partial(fit.scores, rows.head(len(rows) // 2))
    yield "prior_predictive", partial(model.prior_predictive, seed=1)
    yield "design and simulate", lambda: study.design().simulate(**study.truth, seed=1)
    yield "stan_code", model.stan_code
    yield "stan_data", model.stan_data
    yield "compare", partial(stanmi.compare, {"a": fit, "b": fit}, ["loo", "dic"])
    if isinstance(model, stanmi.GRM):
        yield "compare_scores", partial(stanmi.compare_scores, {"a": fit, "b": fit})
    if isinstance(model, stanmi.LinkageLevels):
        parameters = fit.calibration().query("group == 0").drop(columns="group")
        yield "score_linkage_levels", partial(stanmi.score_linkage_levels, rows, parameters)
    if isinstance(model, stanmi.CFA) and model.items.ordinal:
        yield "polychoric", partial(stanmi.polychoric, rows.drop(columns="g"))


def refitting_calls(fit, folder, short):
    yield "bayes_factor", partial(stanmi.bayes_factor, fit, stanmi.load(fit.save(folder / "twin.nc")))
    yield "invariance_ladder", partial(stanmi.invariance_ladder, fit, ["dic"] if short else None)
    if isinstance(model := fit.model, stanmi.CFA):
        if not model.items.ordinal:
            truth = model, {"loading": 0.7}
            yield "simulation_study", partial(stanmi.simulation_study, truth, replications=4)
        if model.invariance == "scalar":
            # The calls from here on need items that differ between groups.
            fit = fit.update(invariance="approximate")
            yield from ((name, getattr(fit, name)) for name in ["plot_dif", "plot_heatmap", "align"])
    yield "prior_sensitivity", partial(stanmi.prior_sensitivity, fit, [0.5] if short else None)


def linking_calls(rng, folder, settings, groups=10, items=10, people=300):
    study = FAMILIES["continuous"][0](rng, groups * people, items, groups, 1, invariance="configural")
    fit = study.fit(seed=1, **settings)
    loadings = fit.posterior["loading"].mean(["chain", "draw", "factor"]).to_pandas()
    intercepts = fit.posterior["intercept"].mean(["chain", "draw"]).to_pandas()
    results = {}
    for name, call in {
        "align(tables)": partial(stanmi.align, loadings, intercepts),
        "haberman": partial(stanmi.haberman, loadings, intercepts),
        "fit_joint": (joint := partial(stanmi.fit_joint, fit.model.formula, study.rows, group="g")),
        "fit_joint(scad)": partial(joint, penalty="scad"),
        "align": fit.align,
        "compare_means": lambda: stanmi.compare_means(dict(results)),
    }.items():
        yield name, lambda name=name, call=call: results.update({name: call()})
    given = {"report": [folder / "report.html"], "deviation": ["intercept"]}
    for name, result in results.items():
        yield from methods(result, given, f"{name}.")


def timed(name, call):
    """A figure is also rendered. A call that this model refuses is marked, and is no timing."""
    note = ""
    with measured() as cost:
        try:
            if hasattr(result := call(), "savefig"):
                result.savefig(io.BytesIO(), format="png")
            if isinstance(result, bridge.MarginalLikelihood):
                note = f"error {result.mcse:.3f}, {result.posterior_draws} + {result.proposal_draws} draws"
        except (stanmi.InputError, stanmi.SamplingError) as error:
            result, note = None, f"refused: {str(error)[:60]}"
    return result, {"call": name, **vars(cost), "note": note}


def run(family, part, sizes, seed, folder, only):
    warnings.simplefilter("ignore")
    settings = SHORT if part == "growth" else {}
    vars(bridge).update(ONE_PASS if settings else {})
    rng = np.random.default_rng(seed)
    if family == "linking":
        return [timed(*each)[1] for each in linking_calls(rng, folder, settings, **sizes)]
    study = FAMILIES[family][0](rng, **sizes)
    fit, row = timed("fit", partial(study.fit, seed=seed, **settings))
    if fit is None:
        return [row]
    found, draws, rows = fit.diagnostics(), fit.posterior.sizes["draw"], [row]
    row["note"] = f"ok {found.ok}, {draws} draws, median ESS {found.median_ess_bulk:.0f}"
    chosen = chain(calls(fit, study, folder), refitting_calls(fit, folder, bool(settings)))
    if part == "large":
        chosen = [("marginal_likelihood", fit.marginal_likelihood)]
    pristine = dict(vars(fit))
    for name, call in chosen:
        if only is None or name in only:
            # No call may profit from what an earlier one left on the fit.
            fit.__dict__ = pristine | {"_estimates": {}, "idata": pristine["idata"].copy()}
            rows.append(timed(name, call)[1])
    return rows


def inputs(family, part):
    linking = None, {"groups": 3, "items": 4}, {"groups": {"groups": 100}, "items": {"items": 100}}, {}
    _, small, tenfold, shapes = FAMILIES.get(family, linking)
    return {
        "usual": {"small": small, "usual": {}},
        "growth": {"short": {}} | {f"10 x {name}": sizes for name, sizes in tenfold.items()},
        "large": {f"large in {name}": sizes for name, sizes in tenfold.items() if family in FAMILIES},
        "shapes": shapes,
    }[part]


def import_seconds():
    """With the bytecode cached, as it is after pip, even where Python is told not to write any."""

    def once(cache):
        start = time.perf_counter()
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        subprocess.run([sys.executable, "-c", "import stanmi"], env=environment, check=True)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache:
        once(cache)
        return np.median([once(cache) for _ in range(5)])


def judge(table):
    refused = table.note.str.startswith("refused")
    for family, call in refused.groupby([table.family, table.call]).all().loc[lambda never: never].index:
        print(f"untimed {family}: every input refused {call}")
    table = table[~refused]
    usual = table[table.input == "usual"]
    for row in usual[usual.call == "fit"].itertuples():
        verdict(f"{row.family}: Python's CPU seconds in a fit", row.own, at_most=max(1, 0.2 * row.cpu))
    for family, own in usual[~usual.call.isin(NOT_TABLES)].groupby("family"):
        slowest = own.loc[own.wall.idxmax()]
        verdict(f"{family}: seconds for the slowest table or figure, {slowest.call}", slowest.wall, at_most=2)
    base = table[table.input == "short"].set_index(["family", "call"])
    for (family, label), own in table[table.input.str.startswith("10 x")].groupby(["family", "input"]):
        own, before, name = own.set_index("call"), base.loc[family], f"{family}, {label}"
        verdict(f"{name}: largest growth in memory", (own.peak_mb / before.peak_mb).max(), at_most=10)
        # Calls that stay under half a second are too quick for their ratio to mean anything.
        ratio = (own.wall / before.wall).dropna()[own.wall > 0.5]
        on_pairs = ratio.index.isin(ON_PAIRS.get(label, ()))
        for job, part in [(10, ratio[~on_pairs]), (100, ratio[on_pairs])]:
            for call, growth in part[(part > job) | (part == part.max())].items():
                verdict(f"{name}: growth in seconds, {call}", growth, at_most=job)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[*FAMILIES, "linking"])
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--call", nargs="+", help="time only each input's fit and these calls")
    parser.add_argument("--seed", type=int, default=int(np.random.default_rng().integers(10_000)))
    parser.add_argument("--out", type=Path, default=Path("timings.csv"))
    options = parser.parse_args()
    print(f"{machine()}; seed {options.seed}")
    if "usual" in options.part:
        verdict("seconds to import", import_seconds(), at_most=1.5)
    tables = []
    for part, family in product(options.part, options.families):
        for label, sizes in inputs(family, part).items():
            with ProcessPoolExecutor(1) as process, tempfile.TemporaryDirectory() as folder:
                rows = process.submit(
                    run, family, part, sizes, options.seed, Path(folder), options.call
                ).result()
            tables.append(table := pd.DataFrame(rows).assign(family=family, input=label, seed=options.seed))
            table.to_csv(options.out, mode="a", header=not options.out.exists(), index=False)
            print(f"\n{family}, {label}\n{table.iloc[:, :-3].round(2).to_string(index=False)}", flush=True)
    judge(pd.concat(tables, ignore_index=True))
