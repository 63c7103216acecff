"""Penalised maximum likelihood, at one strength or along a path."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from stanmi.engine.chains import progress_bar
from stanmi.linking.joint.discrepancies import Likelihood
from stanmi.linking.joint.penalties import Penalty
from stanmi.linking.joint.solver import ROUGH, Equations, Solution, solve

T = TypeVar("T")

PATH_LENGTH = 30
# The lasso's corner is sharpened in these stages.
ROUNDINGS = (1e-5, 1e-9)
MOST_RECENTRINGS = 5


class Stop(NamedTuple):
    """One place on a path."""

    strengths: tuple[float, ...]
    solution: Solution
    n_parameters: float
    bic: float


def with_deviations(penalty: Penalty, invariant: np.ndarray) -> np.ndarray:
    """A point of the invariant model, with deviations of zero."""
    common = penalty.structure.n_common
    zeros = np.zeros((len(invariant), penalty.columns.stop - common))
    return np.hstack([invariant[:, :common], zeros, invariant[:, common:]])


def penalised(likelihood: Likelihood, penalty: Penalty, point: np.ndarray) -> tuple[Solution, np.ndarray]:
    """The solution, and a start for the next strength.

    SCAD has local minima. It always starts from the lasso, so that a strength has one answer on any path.
    """
    structure = penalty.structure
    if not penalty.sparse:
        solution = solve(structure, likelihood, point, penalty)
        return solution, solution.point
    for eps in ROUNDINGS:
        point = solve(structure, likelihood, point, replace(penalty, name="lasso", eps=eps), ROUGH).point
    start = point
    for _ in range(MOST_RECENTRINGS):
        solution = solve(structure, likelihood, point, penalty)
        point = penalty.centred(solution.point)
        if penalty(point) > penalty(solution.point) * (1 - 1e-4):
            break
    return solution._replace(point=penalty.snapped(point)), start


def degrees_of_freedom(likelihood: Likelihood, penalty: Penalty, point: np.ndarray) -> float:
    """For the ridge, the trace of the hat matrix."""
    structure = penalty.structure
    if penalty.sparse:
        return structure.n_parameters + penalty.n_distinct(point)
    equations = Equations(structure, point, likelihood(structure.own(point)))
    contrasts = penalty.contrasts(point)
    slopes, bends = penalty.derivatives(contrasts, penalty.signs(contrasts))
    equations.penalise(penalty, slopes, bends)
    bends = bends.reshape(len(point), -1)
    shrinkage = np.sum(bends * equations.own_variances()[:, : bends.shape[1]])
    return structure.n_parameters + float(np.count_nonzero(bends) - shrinkage)


def default_path(likelihood: Likelihood, penalty: Penalty, invariant: np.ndarray) -> np.ndarray:
    """From a strength that leaves no deviation to one that lets mere sampling error through."""
    if not penalty.sparse:
        return np.geomspace(1e3, 0.5 / penalty.size, PATH_LENGTH)
    structure = penalty.structure
    pull = Equations(structure, invariant, likelihood(structure.own(invariant))).gradient[:, penalty.columns]
    weakest = 0.3 * np.sqrt(likelihood.moments.sizes.min()) / penalty.size
    strongest = 1.05 * (2 if penalty.fused else 1) * np.abs(pull).max() / penalty.size
    return np.geomspace(max(strongest, 10 * weakest), weakest, PATH_LENGTH)


def counted(fits: Sequence[T], title: str, progress: bool | None) -> Iterator[T]:
    """Each of `fits`, under a progress bar."""
    with progress_bar(progress) as bar:
        bar.unit = " fits"
        bar.set_description(title)
        bar.reset(total=len(fits))
        for fit in fits:
            yield fit
            bar.update()


def follow(
    likelihood: Likelihood, penalty: Penalty, point: np.ndarray, path: Iterable[tuple[float, ...]]
) -> Iterator[Stop]:
    log_n = np.log(likelihood.moments.sizes.sum())
    for strengths in path:
        here = replace(penalty, strengths=strengths)
        solution, point = penalised(likelihood, here, point)
        used = degrees_of_freedom(likelihood, here, solution.point)
        yield Stop(strengths, solution, used, 2 * solution.misfit + used * log_n)


def chosen(stops: list[Stop]) -> Stop:
    """The lowest BIC. SCAD gives one fit over a range of strengths, and then the first is taken."""
    stops = [stop for stop in stops if stop.solution.converged] or stops
    lowest = min(stop.bic for stop in stops)
    return next(stop for stop in stops if stop.bic < lowest + 1e-3)


def search(
    likelihood: Likelihood,
    penalty: Penalty,
    invariant: np.ndarray,
    strengths: dict[str, np.ndarray] | None,
    progress: bool | None,
) -> list[Stop]:
    """One path for all deviations together, and then one for each kind at the other's best strength."""
    start = with_deviations(penalty, invariant)
    kinds = penalty.structure.deviations
    if strengths is None:
        strengths = dict.fromkeys(kinds, default_path(likelihood, penalty, start))
    paths = [strengths[kind].tolist() for kind in kinds]
    longest = max(map(len, paths))
    together = list(zip(*(path + path[-1:] * (longest - len(path)) for path in paths), strict=True))
    stops = list(follow(likelihood, penalty, start, counted(together, "Penalty path", progress)))
    for k in (1, 0) if len(kinds) == 2 else ():
        best, tried = chosen(stops).strengths, {stop.strengths for stop in stops}
        apart = [(*best[:k], strength, *best[k + 1 :]) for strength in paths[k]]
        untried = [pair for pair in apart if pair not in tried]
        stops += follow(likelihood, penalty, start, counted(untried, f"Path for {kinds[k]}", progress))
    return stops
