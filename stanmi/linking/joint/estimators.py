"""The joint estimators, without deviations: ML, ULS, DWLS and the robust power loss."""

from dataclasses import replace

import numpy as np

from stanmi.linking.joint.discrepancies import MEAN, Likelihood, MomentLoss, implied_covariances
from stanmi.linking.joint.moments import Moments
from stanmi.linking.joint.solver import ROUGH, Solution, solve
from stanmi.linking.joint.structure import Structure
from stanmi.linking.losses import SQUARES, Loss
from stanmi.linking.objectives import Common
from stanmi.linking.search import lowest

ESTIMATORS = {
    "ml": "maximum likelihood",
    "uls": "unweighted least squares",
    "dwls": "diagonally weighted least squares",
    "robust": "a robust loss",
}
STARTS = 30
# The least residual variance, as a share of the item's variance, in starting values and DWLS weights.
LEAST_UNIQUENESS = 0.05


def starting_point(structure: Structure, moments: Moments) -> np.ndarray:
    """Principal-axis loadings of the pooled covariances, and each group's regression on them."""
    means, covariances = moments.pairwise()
    together, present = moments.together, structure.present
    pooled = (together * covariances).sum(axis=0) / np.maximum(together.sum(axis=0), 1)
    apart = (together > 0) & ~np.eye(len(pooled), dtype=bool)
    for _ in range(10):
        values, vectors = np.linalg.eigh(pooled)
        loadings = vectors[:, -1] * np.sqrt(values[-1])
        pooled = np.where(apart.any(axis=0), pooled, np.outer(loadings, loadings))
    if structure.tau_equivalent:
        loadings = np.full_like(loadings, np.abs(loadings).mean())

    products = apart * np.outer(loadings, loadings)
    variances = np.clip(
        (products * covariances).sum(axis=(1, 2)) / ((products**2).sum(axis=(1, 2)) + 1e-9), 0.1, 10
    )
    totals = np.where(present, covariances.diagonal(axis1=1, axis2=2), 1)
    residuals = np.maximum(totals - variances[:, None] * loadings**2, 4 * LEAST_UNIQUENESS * totals)
    # Items are centred, and the intercepts are where the reference group would lie.
    factor_means = (present * means) @ loadings / (present @ loadings**2 + 1e-9)
    scale = np.sqrt(variances[0])
    return structure.point(
        intercept=factor_means[0] * loadings,
        loading=scale * (loadings[:1] if structure.tau_equivalent else loadings),
        mean=(factor_means - factor_means[0])[:, None] / scale,
        log_sd=np.log(variances / variances[0])[:, None] / 2,
        residual_variance=residuals.mean(axis=1, keepdims=True) if structure.tau_equivalent else residuals,
    )


def estimate(
    structure: Structure, moments: Moments, estimator: str, loss: Loss, unit: np.ndarray
) -> Solution:
    """`moments` are standardised, and `unit` holds the SDs that they were divided by."""
    start = starting_point(structure, moments)
    if estimator == "ml":
        return solve(structure, Likelihood(moments), start)
    means, covariances = moments.saturated()
    squares = MomentLoss(
        means, covariances, 1.0 * moments.present, 1.0 * (moments.together > 0), unit, SQUARES
    )
    if estimator == "dwls":
        standardised = replace(squares, unit=np.ones_like(unit))
        first = solve(structure, standardised, start).point
        return solve(structure, weighted(standardised, moments, structure.items(first)[2]), first)
    solution = solve(structure, squares, start)
    return solution if estimator == "uls" else robust(structure, replace(squares, loss=loss), solution.point)


def weighted(squares: MomentLoss, moments: Moments, residual_variances: np.ndarray) -> MomentLoss:
    """The weights that bring least squares close to ML: the people counted, over the residual variances."""
    least = LEAST_UNIQUENESS * squares.covariances.diagonal(axis1=1, axis2=2)
    precision = 1 / np.where(moments.present, np.maximum(residual_variances, least), 1)
    together = moments.together
    return replace(
        squares,
        mean_weights=together.diagonal(axis1=1, axis2=2) * precision,
        covariance_weights=together * precision[:, :, None] * precision[:, None],
    )


def robust(structure: Structure, discrepancy: MomentLoss, point: np.ndarray) -> Solution:
    """Anneal from least squares, and then try the means that a wider search gives."""
    own, unit, loss = structure.own(point), discrepancy.unit, discrepancy.loss
    misfits = (
        ((own[:, MEAN] - discrepancy.means) * unit)[discrepancy.mean_weights > 0],
        ((implied_covariances(own) - discrepancy.covariances) * np.outer(unit, unit))[
            discrepancy.covariance_weights > 0
        ],
    )
    for stage in loss.annealing(2 * max(np.mean(misfit**2) for misfit in misfits))[:-1]:
        point = solve(structure, replace(discrepancy, loss=stage), point, tolerance=ROUGH).point
    annealed = solve(structure, discrepancy, point)
    if loss.convex:
        return annealed

    # Given the loadings, the mean structure is Haberman's problem (equations 38 and 41).
    slopes = structure.items(annealed.point)[1] * unit
    linking = Common((discrepancy.means * unit)[..., None], slopes[..., None], 1.0 * structure.present)
    found, point = lowest(linking, loss, STARTS).points, annealed.point.copy()
    parts = structure.parts(point)
    parts["mean"][:], parts["intercept"][:] = linking.shifts(found), linking.centres(found).T / unit
    return min(annealed, solve(structure, discrepancy, point), key=lambda solution: solution.value)
