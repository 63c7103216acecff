"""A linear map from the sampler's point to the model's free values that makes the posterior about round.

Groups meet only through the values that they share, so the curvature is a block for each group with a
border. The map keeps that shape, and costs time in proportion to the number of groups; a dense metric
would cost its square at every step and its cube at every iteration.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from stanmi.engine.metric import power
from stanmi.engine.stan import Program, Stan

STEP = 1e-4
# Before conditioning, a unit is a generous posterior SD. No direction is stretched beyond three.
FLATTEST = 0.1


@dataclass(frozen=True)
class Conditioner:
    """Free values are `centre + matrix @ point`."""

    centre: np.ndarray
    matrix: sparse.csr_array
    log_determinant: float

    @classmethod
    def diagonal(cls, centre: Any, unit: Any) -> Self:
        return cls(np.array(centre), sparse.diags_array(unit).tocsr(), float(np.log(unit).sum()))

    def stan_data(self) -> dict[str, Any]:
        return {
            "n_free": len(self.centre),
            "n_entries": self.matrix.nnz,
            "centre": self.centre,
            "map_entry": self.matrix.data,
            "map_column": self.matrix.indices + 1,
            "map_first": self.matrix.indptr + 1,
            "map_log_determinant": self.log_determinant,
        }

    def at_mode(self, program: Program, owner: np.ndarray) -> "Conditioner":
        """Centred on the mode of `program`, which uses this diagonal map, and scaled by its curvature.

        `owner` is each value's group, or -1 if it is shared.
        """
        blocks = [np.flatnonzero(owner == g) for g in np.unique(owner[owner >= 0])]
        shared = np.flatnonzero(owner < 0)
        # One step moves the same position in every group, since no two groups' values interact.
        widest = max(map(len, blocks), default=0)
        steps = np.zeros((widest + len(shared), len(owner)))
        for block in blocks:
            steps[np.arange(len(block)), block] = STEP
        steps[widest + np.arange(len(shared)), shared] = STEP
        starts = np.random.default_rng(0).uniform(-1, 1, (2, len(owner))) * [[0.1], [0.5]]
        with Stan(program) as stan:
            modes = np.array(stan.each(stan.optimize, starts, [1000, 1000]))
            mode = modes[stan.log_density(modes)[0].argmax()]
            gradient = stan.log_density(np.vstack([mode, mode + steps]))[1]
        curvature = np.nan_to_num(gradient[0] - gradient[1:]) / STEP
        matrix, log_determinant = _inverse_root(curvature[:widest], curvature[widest:], blocks, shared)
        return Conditioner(
            self.centre + self.matrix @ mode,
            (self.matrix @ matrix).tocsr(),
            self.log_determinant + log_determinant,
        )


def _inverse_root(
    within: np.ndarray, border: np.ndarray, blocks: list[np.ndarray], shared: np.ndarray
) -> tuple[sparse.csr_array, float]:
    """A root of the covariance: the shared values' own, and each group's given those."""
    roots = [power(within[: len(block), block], -0.5, FLATTEST) for block in blocks]
    responses = [-root @ root @ border[:, block].T for root, block in zip(roots, blocks, strict=True)]
    remainder = border[:, shared]
    for block, response in zip(blocks, responses, strict=True):
        remainder += border[:, block] @ response
    shared_root = power(remainder, -0.5, FLATTEST)
    parts = [(shared, shared, shared_root)]
    for block, root, response in zip(blocks, roots, responses, strict=True):
        parts += [(block, block, root), (block, shared, response @ shared_root)]
    rows = np.concatenate([np.repeat(down, len(across)) for down, across, _ in parts])
    columns = np.concatenate([np.tile(across, len(down)) for down, across, _ in parts])
    entries = np.concatenate([part.ravel() for _, _, part in parts])
    matrix = sparse.csr_array((entries, (rows, columns)), shape=(within.shape[1],) * 2)
    return matrix, float(sum(np.linalg.slogdet(root)[1] for root in [*roots, shared_root]))
