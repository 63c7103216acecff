"""A sample and a specification brought together: standardise, estimate, bootstrap and convert back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanmi.errors import ConvergenceWarning, InputError, listing, warn
from stanmi.executors import run
from stanmi.linking.joint.data import Sample
from stanmi.linking.joint.discrepancies import Likelihood
from stanmi.linking.joint.estimators import estimate
from stanmi.linking.joint.moments import Moments
from stanmi.linking.joint.path import Stop, chosen, penalised, search
from stanmi.linking.joint.penalties import Penalty
from stanmi.linking.joint.result import Estimates, JointFit
from stanmi.linking.joint.solver import Solution
from stanmi.linking.joint.specification import Specification
from stanmi.linking.joint.structure import Structure
from stanmi.linking.matrices import name_cells
from stanmi.tables import rms

# A fused penalty ties all deviations into one dense system of equations.
MOST_FUSED = 2_000
# Item SDs further apart than this make an unweighted loss mostly about the widest item.
UNEVEN_UNITS = 10
# One bootstrap sample often takes less time than sending the data to a worker.
SAMPLES_PER_JOB = 10


class Problem:
    def __init__(self, sample: Sample, specification: Specification, progress: bool | None) -> None:
        self.sample, self.specification, self.progress = sample, specification, progress
        present = sample.moments.present
        self.invariant = Structure(present, specification.tau_equivalent)
        self.structure = replace(self.invariant, deviations=specification.deviations)
        # The fused ridge is the plain ridge, as the paper shows in section 3.3.
        self.fused = specification.fused and specification.penalty != "ridge"

        means, covariances = sample.moments.pairwise()
        counts = sample.moments.together.diagonal(axis1=1, axis2=2)
        self.origin = np.average(means, axis=0, weights=counts)
        self.item_sds = np.sqrt(np.average(covariances.diagonal(axis1=1, axis2=2), axis=0, weights=counts))
        common_sd = np.full_like(self.item_sds, rms(self.item_sds))
        self.unit = common_sd if specification.tau_equivalent else self.item_sds
        self.moments = sample.moments.standardised(self.origin, self.unit)
        # What standardising took off minus the log-likelihood.
        self.log_jacobian = float(counts.sum(axis=0) @ np.log(self.unit))
        self._check()

    def fit(self, bootstrap: int, seed: int | None, executor: Any) -> JointFit:
        specification, likelihood = self.specification, Likelihood(self.moments)
        solution, penalty, path = self._unpenalised(self.moments), None, None
        n_parameters: float = self.structure.n_parameters
        if specification.penalty:
            penalty = Penalty(
                specification.penalty,
                self.fused,
                self.structure,
                self.moments.sizes.mean(),
                (1.0,) * len(specification.deviations),
            )
            stops = search(likelihood, penalty, solution.point, specification.strengths, self.progress)
            best = chosen(stops)
            solution, n_parameters = best.solution, best.n_parameters
            penalty, path = replace(penalty, strengths=best.strengths), self._path(stops, best)

        estimates = self._estimates(solution.point)
        cautions = self._cautions(solution, estimates)
        replicates = self._bootstrap(bootstrap, seed, executor, solution.point, penalty, estimates)
        if replicates and (failed := bootstrap - len(replicates)):
            cautions.append(
                f"{failed:,} of {bootstrap:,} bootstrap samples did not converge and are left out."
            )
        elif bootstrap and not replicates:
            cautions.append("The bootstrap samples did not converge, so there are no standard errors.")
        for caution in cautions:
            warn(caution, ConvergenceWarning)
        by_likelihood = specification.estimator == "ml"
        log_likelihood = -solution.misfit - self.log_jacobian if by_likelihood else np.nan
        return JointFit(
            specification,
            self.sample,
            estimates,
            Estimates(*map(np.array, zip(*replicates, strict=True))) if replicates else None,
            float(solution.value + by_likelihood * self.log_jacobian),
            float(log_likelihood),
            float(n_parameters * np.log(self.moments.sizes.sum()) - 2 * log_likelihood),
            n_parameters,
            dict(zip(specification.deviations, penalty.strengths, strict=True)) if penalty else {},
            path,
            solution.converged,
            cautions,
        )

    def _check(self) -> None:
        specification, items = self.specification, self.sample.items
        if len(items) < 3 and not specification.tau_equivalent:
            raise InputError(
                f"A congeneric factor needs three items, but has only {listing(items)}. "
                "Two are enough with measurement='tau-equivalent'."
            )
        if self.fused and (n := self.structure.present.size * len(specification.deviations)) > MOST_FUSED:
            raise InputError(
                f"A fused penalty would tie {n:,} deviations together; the limit is {MOST_FUSED:,}. "
                "The plain penalty has no such limit and gives similar means."
            )
        if specification.tau_equivalent:
            pooled = (self.moments.together * self.moments.pairwise()[1]).sum(axis=0)
            if (reversed_items := pooled.sum(axis=1) <= pooled.diagonal()).any():
                raise InputError(
                    f"A tau-equivalent model has equal loadings, but {listing(items[reversed_items])} does "
                    "not covary positively with the other items. Reverse its scores, or use "
                    "measurement='congeneric'."
                )
        if specification.estimator == "robust":
            specification.loss.warn_if_blunt(float(np.median(self.item_sds)), "the items' SDs")
        ratio = self.item_sds.max() / self.item_sds.min()
        if ratio > UNEVEN_UNITS and specification.estimator in ("uls", "robust"):
            widest, narrowest = items[self.item_sds.argmax()], items[self.item_sds.argmin()]
            warn(
                f"estimator={specification.estimator!r} counts misfit in the items' own units, and the "
                f"SDs of {listing([widest, narrowest])} differ {ratio:,.0f}-fold. "
                "Rescale the items, or use 'dwls' or 'ml', which do not depend on units."
            )

    def _unpenalised(self, moments: Moments) -> Solution:
        return estimate(
            self.invariant, moments, self.specification.estimator, self.specification.loss, self.unit
        )

    def _estimates(self, point: np.ndarray, like: Estimates | None = None) -> Estimates:
        """The factor points the way of most items, the first breaking a tie, or else the way of `like`."""
        parts, (intercepts, loadings, residuals) = self.structure.parts(point), self.structure.items(point)
        common = parts["loading"][0] * np.ones_like(self.unit)
        votes = (
            np.sign(common).sum() + np.sign(common[0]) / 2
            if like is None
            else common @ (like.common_loading / self.unit)
        )
        sign = -1 if votes < 0 else 1
        return Estimates(
            sign * parts["mean"][:, 0] + 0.0,
            np.exp(parts["log_sd"][:, 0]),
            sign * self.unit * common,
            self.origin + self.unit * parts["intercept"][0],
            sign * self.unit * loadings,
            self.origin + self.unit * intercepts,
            self.unit**2 * residuals,
        )

    def _bootstrap(self, n: int, seed: int | None, executor: Any, *start: Any) -> list[Estimates]:
        """The replicates that converged, if there are enough for a standard error."""
        seeds = np.random.SeedSequence(seed).spawn(n)
        jobs = [(seeds[k : k + SAMPLES_PER_JOB], *start) for k in range(0, n, SAMPLES_PER_JOB)]
        batches = run(self._replicates, jobs, executor, "Bootstrap", self.progress if n else False)
        replicates = [replicate for batch in batches for replicate in batch]
        return replicates if len(replicates) > 1 else []

    def _replicates(
        self, seeds: list[np.random.SeedSequence], point: np.ndarray, penalty: Penalty | None, like: Estimates
    ) -> list[Estimates]:
        replicates = []
        for rng in map(np.random.default_rng, seeds):
            moments = self.sample.resampled(rng).standardised(self.origin, self.unit)
            variances = moments.pairwise()[1].diagonal(axis1=1, axis2=2)
            if (variances[self.structure.present] < 1e-12).any():
                continue
            try:
                solution = (
                    penalised(Likelihood(moments), penalty, point)[0]
                    if penalty
                    else self._unpenalised(moments)
                )
            except np.linalg.LinAlgError:
                continue
            if solution.converged:
                replicates.append(self._estimates(solution.point, like))
        return replicates

    def _path(self, stops: list[Stop], best: Stop) -> pd.DataFrame:
        return pd.DataFrame(
            {
                **dict(zip(self.specification.deviations, stop.strengths, strict=True)),
                "n_parameters": stop.n_parameters,
                "log_likelihood": -stop.solution.misfit - self.log_jacobian,
                "bic": stop.bic + 2 * self.log_jacobian,
                "converged": stop.solution.converged,
                "chosen": stop is best,
            }
            for stop in stops
        )

    def _cautions(self, solution: Solution, estimates: Estimates) -> list[str]:
        groups, cautions = self.sample.groups, []
        if not solution.converged:
            cautions.append(
                "NOT CONVERGED: the estimates were still moving. Does one factor fit in every group?"
            )
        if (negative := self.structure.present & (estimates.residual_variance < 0)).any():
            cautions.append(
                f"The residual variance is negative for {name_cells(negative, groups, self.sample.items)}. "
                "The group may be too small or the model wrong; fit_cfa keeps variances positive."
            )
        if (flat := estimates.sd < estimates.sd.max() / 50).any():
            cautions.append(
                f"The factor hardly varies in group {listing(groups[flat])}, where the items do not "
                "covary as they do elsewhere. Is an item scored in reverse there?"
            )
        return cautions
