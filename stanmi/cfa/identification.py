"""Whether the means, thresholds and covariances that the data can show determine the parameters."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from stanmi.cfa.constraints import EQUAL, FIXED, FREE, NEAR
from stanmi.cfa.values import Values, batches, correlations
from stanmi.errors import InputError, listing, quote

if TYPE_CHECKING:
    from stanmi.cfa.model import CFA

# Ranges for a point with no special coincidences, and the value of a fixed parameter.
GENERIC = {
    "loading": (0.5, 1.5, 0),
    "intercept": (-1, 1, 0),
    "threshold": (-2, 2, 0),
    "residual_variance": (0.5, 1.5, 1),
    "residual_covariance": (0.05, 0.2, 0),
    "factor_mean": (0.3, 1, 0),
    "factor_sd": (0.7, 1.4, 1),
    "factor_correlation": (0.2, 0.6, 0),
    "regression": (0.3, 1, 0),
}
STEP, SINGULAR = 1e-5, 1e-10


def require_identified(model: "CFA") -> None:
    """The Jacobian of the moments must have full rank. Each group's own columns are eliminated in turn."""
    terms, rng = model.terms, np.random.default_rng(0)
    low, high, fixed = np.array([GENERIC[kind] for kind in terms.parameter]).T
    common = rng.uniform(low, high)
    # Each row is a direction in which the terms can move. Tau-equivalent loadings move together.
    together = np.arange(len(terms))
    if model.structure.tau_equivalent:
        factor = model.structure.loadings[1]
        together[: len(factor)] = np.searchsorted(factor, factor)
    moves = together == np.arange(len(terms))[:, None]
    shared = np.isin(model.constraints.status, (EQUAL, NEAR)).any(axis=0) & moves.any(axis=1)
    information = np.zeros((shared.sum(), shared.sum()))
    informed = np.zeros(shared.sum(), dtype=bool)
    seen: Counter[bytes] = Counter()
    for g, status in enumerate(model.constraints.status):
        given = (~np.isnan(model.items.values[model.groups.codes == g])).astype(np.float32)
        covered = given.T @ given > 0
        seen[signature := covered.tobytes() + "".join(status).encode()] += 1
        if seen[signature] > 2:
            continue
        point = np.where(status == FIXED, fixed, np.where(status == FREE, rng.uniform(low, high), common))
        jacobian = np.vstack(
            [
                _slopes(model, point[together], moves[part], covered)
                for part in batches(len(moves), covered.size)
            ]
        )
        # An item that the group was not given keeps its prior, and is reported as such.
        visible = (np.abs(jacobian).max(axis=1, initial=0) > 1e-7) | (terms.i.to_numpy() < 0)
        own = (status == FREE) & moves.any(axis=1) & visible
        within = jacobian[own] @ jacobian[own].T
        where = f" in group {quote(model.groups.labels[g])}" if len(model.groups) > 1 else ""
        _require_full_rank(within, terms.name[own].to_numpy(), where)
        across, between = jacobian[own] @ jacobian[shared].T, jacobian[shared] @ jacobian[shared].T
        information += between - across.T @ np.linalg.solve(within, across)
        informed |= visible[shared]
    _require_full_rank(information[np.ix_(informed, informed)], terms.name[shared].to_numpy()[informed], "")


def _slopes(model: "CFA", point: np.ndarray, moves: np.ndarray, covered: np.ndarray) -> np.ndarray:
    above, below = (_moments(model.arrange(point + step * moves), covered) for step in (STEP, -STEP))
    return (above - below) / (2 * STEP)


def _moments(values: Values, covered: np.ndarray) -> np.ndarray:
    given = np.diag(covered)
    slopes, covariance = values.loading @ values.regression, values.response_covariance()
    if values.items.ordinal:
        location = values.standard_thresholds()[:, given[values.items.threshold_item]]
        slopes /= np.sqrt(values.response_variance())[..., None]
        covariance = correlations(covariance)
    else:
        location = values.response_mean()[:, given]
    return np.hstack([location, covariance[:, np.triu(covered)], slopes[:, given].reshape(len(values), -1)])


def _require_full_rank(information: np.ndarray, names: np.ndarray, where: str) -> None:
    if not len(names):
        return
    values, vectors = np.linalg.eigh(information)
    if (flat := values < SINGULAR * max(1, values[-1])).any():
        involved = np.linalg.norm(vectors[:, flat], axis=1) > 1e-3
        raise InputError(
            f"The model is not identified{where}: no amount of data could determine "
            f"{listing(names[involved])}. In every group a factor needs three items with independent "
            "residuals, or two if it is correlated with another factor, and groups that are compared must "
            "share tied items. Add items, or cut cross-loadings, residual covariances or `free`."
        )
