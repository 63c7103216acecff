"""The marginal likelihood by bridge sampling (Meng & Wong, 1996), on the unconstrained scale.

No correction for sign or label modes appears here. A program that folds such modes away normalises its
prior on the part that it keeps, which multiplies the density by the number of modes.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy
from scipy.special import log_expit, logsumexp

from stanmi.comparison.criteria import Estimate, caveat, fit_problems
from stanmi.comparison.proposal import Proposal
from stanmi.engine.chains import Chains, progress_bar
from stanmi.engine.stan import Stan
from stanmi.errors import InputError, SamplingError, choice, number_between, whole_number
from stanmi.mixing import mean_ess
from stanmi.tables import evenly

if TYPE_CHECKING:
    from stanmi.fit import Fit

MOST_DIMENSIONS = 4000
# Above the first error an estimate is marked. Above the second the two samples hardly overlap, so the
# error itself cannot be estimated, and the estimate is refused.
LARGEST_SOUND_ERROR, LARGEST_ERROR = 0.2, 0.5
# The chains are doubled in length at most this many times.
DOUBLINGS = 2
PROPOSALS_PER_DRAW = (1, 2, 4)
# The share of the tolerance that a quadrature's error may take.
QUADRATURE_SHARE = 0.1
# Warping is tried on this many draws.
WARP_TRIAL, WARP_GAIN = 300, 0.8


@dataclass(frozen=True, repr=False)
class MarginalLikelihood(Estimate):
    """`log_ml`, its Monte Carlo error `mcse` (any quadrature's included), and the draws behind it."""

    log_ml: float
    mcse: float
    method: str
    posterior_draws: int
    proposal_draws: int

    def __repr__(self) -> str:
        return (
            f"Log marginal likelihood {self.log_ml:.3f} (Monte Carlo error {self.mcse:.3f}), by "
            f"{self.method} bridge sampling on {self.posterior_draws:,} posterior and "
            f"{self.proposal_draws:,} proposal draws{caveat(self.problems)}"
        )


def solve_bridge(at_posterior: np.ndarray, at_proposal: np.ndarray) -> tuple[float, float]:
    """The log normalising constant and its standard error, from log(target / proposal) at both samples.

    `at_posterior` is (chain, draw). The error is Fruhwirth-Schnatter's (2004), with the posterior draws
    counted by their effective number.
    """

    def effective(values: np.ndarray) -> float:
        return float(np.fmin(values.size, mean_ess(values[None])[0]))

    odds = np.log(effective(at_posterior) / at_proposal.size)

    def log_terms(log_ml: float) -> tuple[np.ndarray, np.ndarray]:
        return log_expit(at_proposal - log_ml + odds) - odds, log_expit(log_ml - odds - at_posterior)

    def imbalance(log_ml: float) -> float:
        proposal, posterior = log_terms(log_ml)
        return float(logsumexp(proposal, b=1 / proposal.size) - logsumexp(posterior, b=1 / posterior.size))

    if not (np.isfinite(at_posterior).all() and np.isfinite(at_proposal).any()):
        return np.nan, np.inf
    # The imbalance falls steadily, so bracketing its root cannot fail to converge as iterating can.
    seen = np.append(at_posterior, at_proposal.max())
    log_ml = scipy.optimize.brentq(imbalance, seen.min() - 50, seen.max() + 50, xtol=1e-8)
    proposal, posterior = (np.exp(terms - terms.max()) for terms in log_terms(log_ml))
    variance = proposal.var() / proposal.mean() ** 2 / proposal.size
    variance += posterior.var() / posterior.mean() ** 2 / effective(posterior)
    return float(log_ml), float(np.sqrt(variance))


class Evaluated(NamedTuple):
    """Posterior draws with their log densities and gradients. Each begins with (chain, draw)."""

    points: np.ndarray
    log_density: np.ndarray
    gradients: np.ndarray

    @classmethod
    def of(cls, stan: Stan, points: np.ndarray) -> "Evaluated":
        log_density, gradients = stan.log_density(points.reshape(-1, points.shape[-1]))
        return cls(points, log_density.reshape(points.shape[:2]), gradients.reshape(points.shape))


class Bridge:
    """A proposal fitted to one part of each chain, bridged to the next part.

    With `warp` the target is averaged with its reflection about the proposal's centre (Warp-III of Meng &
    Schilling, 2002), which removes skew at twice the evaluations.
    """

    def __init__(
        self, stan: Stan, fitting: Evaluated, held: Evaluated, method: str, rng: np.random.Generator
    ) -> None:
        self.stan, self.rng = stan, rng
        points = held.points.reshape(-1, stan.program.size)
        self.proposal = Proposal(fitting.points, fitting.gradients, points)
        standard = self.proposal.held
        ratios = held.log_density.ravel() - self.proposal.at(standard)[1]
        self.warp = method == "warp"
        if method == "auto":
            # Warping pays if it narrows the ratios by more than its second evaluation would.
            few = evenly(len(ratios), WARP_TRIAL)
            self.warp = bool(self._warped(ratios[few], standard[few]).var() < WARP_GAIN * ratios[few].var())
        ratios = self._warped(ratios, standard) if self.warp else ratios
        self.at_posterior, self.at_proposal = ratios.reshape(held.log_density.shape), np.empty(0)

    def _log_ratios(self, standard: np.ndarray) -> np.ndarray:
        points, log_proposal = self.proposal.at(standard)
        return self.stan.log_density(points)[0] - log_proposal

    def _warped(self, ratios: np.ndarray, standard: np.ndarray) -> np.ndarray:
        return np.logaddexp(ratios, self._log_ratios(-standard)) - np.log(2)

    def estimate(self, proposals_per_draw: int) -> tuple[float, float]:
        while len(self.at_proposal) < proposals_per_draw * self.at_posterior.size:
            standard = self.rng.standard_normal((self.at_posterior.size, self.stan.program.size))
            ratios = self._log_ratios(standard)
            self.at_proposal = np.append(
                self.at_proposal, self._warped(ratios, standard) if self.warp else ratios
            )
        return solve_bridge(self.at_posterior, self.at_proposal)


def require_unweighted(fit: "Fit", name: str = "This fit") -> None:
    if fit.model.observations.weighted:
        raise InputError(
            f"{name} is weighted, and a weighted likelihood is not a probability of the data, so it has "
            "no marginal likelihood or Bayes factor. Compare by LOO, or fit without weights."
        )


def marginal_likelihood(
    fit: "Fit", method: str, tolerance: float | None, seed: int | None
) -> MarginalLikelihood:
    choice("method", method, ["auto", "normal", "warp"])
    require_unweighted(fit)
    model, program = fit.model, fit.model.bridge_program()
    if tolerance is None:
        # The error grows with the dimension, and so does the cost of more draws.
        tolerance = 0.05 if program.size <= 100 else 0.1
    number_between("tolerance", tolerance, 0, LARGEST_ERROR)
    if program.size > MOST_DIMENSIONS:
        raise InputError(
            f"Bridge sampling would face {program.size:,} dimensions; the limit is {MOST_DIMENSIONS:,}. "
            "Compare by loo() or kfold()."
        )
    fit = fit.resumable()
    model = fit.model
    rng = np.random.default_rng(
        [fit.settings.seed or 0, 1 if seed is None else 2 + whole_number("seed", seed, 0)]
    )
    points, problems = fit.idata["unconstrained_posterior"]["point"].to_numpy(), fit_problems(fit)
    program, quadrature_error = model.checked_bridge_program(points, QUADRATURE_SHARE * tolerance)
    with Stan(program) as stan:
        fitting, held = (
            Evaluated.of(stan, model.bridge_points(half)) for half in np.array_split(points, 2, 1)
        )
        for doublings_left in range(DOUBLINGS, -1, -1):
            bridge = Bridge(stan, fitting, held, method, rng)
            # A proposal draw costs one gradient and a posterior draw dozens, so proposals are added first, if
            # they could suffice. The error falls with about the fourth root of their number.
            for per_draw in PROPOSALS_PER_DRAW:
                log_ml, mcse = bridge.estimate(per_draw)
                out_of_reach = mcse * (per_draw / PROPOSALS_PER_DRAW[-1]) ** 0.25 > tolerance
                if mcse <= tolerance or (out_of_reach and doublings_left):
                    break
            if mcse <= tolerance or not doublings_left:
                break
            fitting = Evaluated(*(np.hstack(parts) for parts in zip(fitting, held, strict=True)))
            points, divergences = _further_draws(fit, points[:, -1], fitting.points.shape[1], rng)
            held = Evaluated.of(stan, model.bridge_points(points))
            if divergences > points.shape[0] * points.shape[1] / 1000:
                problems = (*problems[:1], "the further draws had divergences")
    if not mcse <= LARGEST_ERROR:
        raise SamplingError(
            f"The marginal likelihood cannot be estimated well enough to use: its error is still {mcse:.2f} "
            f"after {fitting.points.shape[1] + held.points.shape[1]:,} draws a chain in {program.size:,} "
            "dimensions. Fit with more `draws`, or compare by loo() or kfold()."
        )
    error, sizes = math.hypot(mcse, quadrature_error), (bridge.at_posterior.size, bridge.at_proposal.size)
    # Sampling stops at the tolerance, so a user who widens it accepts that much from either source.
    sound = max(tolerance, LARGEST_SOUND_ERROR)
    if mcse > sound:
        problems += (f"the bridge's error stayed at {mcse:.2f}, so fit with more `draws`",)
    if quadrature_error > sound:
        problems += (f"the quadrature errs by {quadrature_error:.2f}, which more draws cannot reduce",)
    return MarginalLikelihood(log_ml, error, "warp" if bridge.warp else "normal", *sizes, problems=problems)


def _further_draws(
    fit: "Fit", ends: np.ndarray, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The chains continued from their `ends`, and the divergences on the way. The fit is unchanged."""
    program = fit.model.program().for_chains(len(ends))
    step_size = float(fit.idata["sample_stats"].to_dataset()["step_size"][0, -1])
    with Stan(program) as stan, progress_bar(fit.settings.progress) as bar:
        chains = Chains(stan, ends, rng, bar, fit.inverse_metric, step_size)
        more = chains.draw(max(500, draws), "Sampling on for the bridge")
    return more.points(program), int(more["divergent__"].sum())
