"""What is done around the sampling: conditioning the posterior, and choosing and checking the quadrature."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from stanmi.cfa.adaptive import Adaptive
from stanmi.cfa.conditioning import Conditioner
from stanmi.cfa.quadrature import MOST_NODES, TOLERANCE, Grid, totals_under
from stanmi.cfa.values import Values
from stanmi.engine.chains import Settings, Tuning
from stanmi.engine.stan import Program
from stanmi.sampling import sample
from stanmi.tables import rms

if TYPE_CHECKING:
    from stanmi.cfa.model import CFA

# Up to this size a dense metric is cheap, and learns what the curvature at the mode missed.
LARGEST_DENSE = 150
PILOT = Settings(chains=2, draws=12, warmup=30, seed=0, progress=False)
CHECKED_DRAWS = 40
# Where the scores are sampled the integral serves only comparisons, whose own errors are larger.
SAMPLED_TOLERANCE, ERROR_EACH, SAMPLED_DRAWS = 0.25, 0.01, 4


def prepared(model: "CFA") -> "CFA":
    """A copy with the same posterior that is quick to sample."""
    model = copy.copy(model)
    if model.samples_scores:
        return model
    model.mapped = None
    model.mapped = model.conditioner.at_mode(_smoothed(model), np.array(model.layout.owner))
    deviates = bool(model.layout.scales)
    model.tuning = Tuning(
        warmup=300 if deviates else 120,
        target_accept=0.85 if deviates else 0.8,
        from_mode=False,
        dense=len(model.layout) <= LARGEST_DENSE,
    )
    if model.items.ordinal and model.observations.weights.any():
        refine(model, model.values(sample(model, PILOT).posterior), TOLERANCE / 2)
    return model


def _smoothed(model: "CFA") -> Program:
    """A sparse prior's peak says little about its bulk, so the mode is sought under a milder one."""
    program, kernel = model.program(), model.kernel
    if kernel.power == 2 and not kernel.heavy_tailed:
        return program
    mild = replace(kernel, spreads=kernel.spread * np.array([1, 3, 9]), shares=np.array([0.5, 0.4, 0.1]))
    return replace(program, data={**program.data, **mild.stan_data()})


def refine(model: "CFA", values: Values, tolerance: float) -> None:
    model.rule = model.rule.suited(values, model.patterns, model.observations.weights, tolerance)


def settle_rule(model: "CFA", values: Values) -> bool:
    """Check the integration on a fit's draws. False means that the grid was refined and needs a new fit."""
    values = values.spaced(SAMPLED_DRAWS if model.samples_scores else CHECKED_DRAWS)
    if model.samples_scores:
        refine(model, values, max(SAMPLED_TOLERANCE, ERROR_EACH * len(model.items.values) ** 0.5))
    total = totals_under(values, model.patterns, model.observations.weights)
    used = model.rule
    model.integration_error = rms(total(used) - total(used.finer()))
    if model.samples_scores or model.integration_error <= TOLERANCE:
        return True
    assert isinstance(used, Grid)
    refine(model, values, TOLERANCE / 3)
    assert isinstance(model.rule, Grid)
    # Never coarser in either respect, so that repeated refinement comes to an end.
    finer = replace(
        used, spacing=min(used.spacing, model.rule.spacing), radius=max(used.radius, model.rule.radius)
    )
    model.rule = finer if len(finer) <= 2 * MOST_NODES[used.n_factors] else used
    return model.rule == used


def learnt(model: "CFA") -> dict[str, Any]:
    state: dict[str, Any] = {"tuning": asdict(model.tuning), "integration_error": model.integration_error}
    if (mapped := model.mapped) is not None:
        matrix = mapped.matrix
        state["map"] = [mapped.centre, (matrix.data, matrix.indices, matrix.indptr), mapped.log_determinant]
    if model.items.ordinal:
        state["grid" if isinstance(model.rule, Grid) else "adaptive"] = asdict(model.rule)
    return state


def restore(model: "CFA", state: Mapping[str, Any]) -> None:
    model.tuning, model.integration_error = Tuning(**state["tuning"]), state["integration_error"]
    if "map" in state:
        centre, entries, log_determinant = state["map"]
        model.mapped = Conditioner(
            centre, sparse.csr_array(entries, shape=(len(centre),) * 2), log_determinant
        )
    if model.items.ordinal:
        model.rule = Grid(**state["grid"]) if "grid" in state else Adaptive(**state["adaptive"])
