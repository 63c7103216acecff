"""The functions that linking minimises, for many starts or posterior draws at once.

With the mean written as a multiple of the SD, linking falls apart into a problem for the SDs and one for
the means. Each has one shift per group that moves the group's cells. Arrays of cells are
(group, item, draw), and arrays of parameters are (batch, parameter).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dposv

from stanmi.linking.losses import Loss

# A loading this many times its item's median, or this many times smaller, is far from it.
FAR = 1.5
# An item's common value starts from the best of this many of its cells. Trying all would be quadratic.
MOST_CENTRES = 32


class Local(NamedTuple):
    """An objective near a batch of points. `bound` stands in for the Hessian, and is positive definite.

    Both are stored as `Objective.solve` takes them.
    """

    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    bound: np.ndarray


@dataclass(frozen=True)
class Objective(ABC):
    """Cells `values - shift * slopes` with the first shift at 0.

    Without slopes the cells are `values / exp(shift)` and the shifts sum to 0, so the SDs multiply to 1.
    `weights` is (group, item), and 0 for an absent cell.
    """

    values: np.ndarray
    slopes: np.ndarray | None
    weights: np.ndarray

    @property
    @abstractmethod
    def size(self) -> int:
        """Roughly how many numbers one evaluation holds."""

    @abstractmethod
    def local(self, points: np.ndarray, loss: Loss) -> Local: ...

    @abstractmethod
    def centres(self, points: np.ndarray) -> np.ndarray:
        """(item, batch): each item's typical cell."""

    @abstractmethod
    def group_costs(self, points: np.ndarray, moved: np.ndarray, loss: Loss) -> np.ndarray:
        """(group, batch): what each group would contribute if its cells alone were `moved`."""

    def identity(self) -> np.ndarray:
        return np.eye(len(self.values) - 1)

    def solve(self, matrix: np.ndarray, gradient: np.ndarray) -> np.ndarray | None:
        """Newton's step, or None if the matrix is not positive definite."""
        return _solve(matrix, gradient)

    def points(self, shifts: np.ndarray, loss: Loss) -> np.ndarray:
        """Parameters for shifts of shape (group, batch)."""
        return (shifts - (shifts.mean(axis=0) if self.slopes is None else shifts[0]))[1:].T

    def shifts(self, points: np.ndarray) -> np.ndarray:
        others = points[:, : len(self.values) - 1].T
        return np.vstack([-others.sum(axis=0) if self.slopes is None else np.zeros(len(points)), others])

    def cells(self, shifts: np.ndarray) -> np.ndarray:
        if self.slopes is None:
            return self.values * np.exp(-shifts[:, None])
        return self.values - shifts[:, None] * self.slopes

    def matching(self, targets: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """For each cell, the shift that puts it on its item's target, or else the group's `otherwise`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.slopes is None:
                shifts = np.log(self.values / targets)
            else:
                shifts = (self.values - targets) / self.slopes
        return np.where(np.isfinite(shifts) & (self.weights[..., None] > 0), shifts, otherwise[:, None])

    def collapsed(self, points: np.ndarray) -> np.ndarray:
        """Which points have given up a group: all its loadings lie far to one side of the others'.

        A loss near power 0 is nearly bounded, so that is cheap, and with the product of the SDs fixed it
        shrinks every other group's loadings together. Such a point is low but aligns nothing.
        """
        sizes, present = np.abs(self.cells(self.shifts(points))), self.weights > 0
        typical, shared = medians(sizes, present), (present & (present.sum(axis=0) > 1))[..., None]
        above = (sizes > FAR * typical).all(axis=1, where=shared)
        return (above | (FAR * sizes < typical).all(axis=1, where=shared)).any(axis=0)

    def draws(self, which: np.ndarray) -> Self:
        """Some of the draws. A lone draw serves any batch."""
        if self.values.shape[2] == 1:
            return self
        slopes = None if self.slopes is None else np.ascontiguousarray(self.slopes[..., which])
        return replace(self, values=np.ascontiguousarray(self.values[..., which]), slopes=slopes)

    def averaged(self) -> Self:
        slopes = None if self.slopes is None else self.slopes.mean(axis=2, keepdims=True)
        return replace(self, values=self.values.mean(axis=2, keepdims=True), slopes=slopes)

    def towards(self, centre: Self, share: float) -> Self:
        """The draws, at this share of their distance from `centre`."""
        values, slopes = centre.values + share * (self.values - centre.values), None
        if self.slopes is not None and centre.slopes is not None:
            slopes = centre.slopes + share * (self.slopes - centre.slopes)
        return replace(self, values=values, slopes=slopes)


def _solve(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray | None:
    """Reads only the upper triangle."""
    _, solution, failed = dposv(matrix, vector)
    return None if failed else solution


def _solve_bordered(matrix: np.ndarray, down: np.ndarray, across: np.ndarray) -> list[np.ndarray] | None:
    """The unknowns of the rows and of the columns of a system stored as `Common`'s. Rows are eliminated."""
    if not matrix[:-1, -1].min() > 0:
        return None
    root = matrix[:-1, -1] ** -0.5
    between, down = matrix[:-1, :-1] * root[:, None], down * root
    rest = _solve(
        dsyrk(-1, between.T, 1, np.diag(matrix[-1, :-1])), across - np.einsum("r,rc", down, between)
    )
    return None if rest is None else [root * (down - np.einsum("rc,c", between, rest)), rest]


def _ranked(cells: np.ndarray, present: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each row of `ranks`, the cell of that rank in each item, among the groups that are present."""
    return np.sort(np.where(present[..., None], cells, np.inf), axis=0)[ranks, np.arange(present.shape[1])]


def medians(cells: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Over the first axis, which is groups, leaving out the (group, item) cells that are not present."""
    counts = present.sum(axis=0)
    return _ranked(cells, present, np.array([counts - 1, counts]) // 2).mean(axis=0)


class Pairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    difference: sparse.csr_array
    signed_total: sparse.csr_array
    total: sparse.csr_array


@cache
def pairs_of(groups: int) -> Pairs:
    first, second = np.triu_indices(groups, 1)
    identity = sparse.eye_array(groups, format="csr")
    difference = identity[first] - identity[second]
    return Pairs(first, second, difference, difference.T.tocsr(), abs(difference).T.tocsr())


def times(matrix: sparse.csr_array, array: np.ndarray) -> np.ndarray:
    return (matrix @ array.reshape(len(array), -1)).reshape(-1, *array.shape[1:])


class Pairwise(Objective):
    """Alignment: the loss of the difference between two groups' cells, over all ordered pairs."""

    @property
    def size(self) -> int:
        return self.weights.size * len(self.weights) // 2

    def local(self, points: np.ndarray, loss: Loss) -> Local:
        groups = len(self.values)
        pairs = pairs_of(groups)
        cells = self.cells(self.shifts(points))
        slopes = cells if self.slopes is None else np.broadcast_to(self.slopes, cells.shape)
        gaps = times(pairs.difference, cells)
        value, weight, curvature = loss.terms(gaps)

        both = 2 * self.weights[pairs.first] * self.weights[pairs.second]
        weight *= both[..., None]
        curvature *= both[..., None]
        gaps *= weight
        gradient = -np.einsum("gib,gib->gb", times(pairs.signed_total, gaps), slopes)
        crossed, squared = slopes[pairs.first] * slopes[pairs.second], slopes * slopes

        matrices = np.empty((2, groups, groups, len(points)))
        diagonal = np.arange(groups)
        for matrix, bends in zip(matrices, (curvature, weight), strict=True):
            between = -np.einsum("pib,pib->pb", bends, crossed)
            matrix[pairs.first, pairs.second] = matrix[pairs.second, pairs.first] = between
            matrix[diagonal, diagonal] = np.einsum("gib,gib->gb", times(pairs.total, bends), squared)
        free = matrices[:, 1:, 1:]
        if self.slopes is None:
            matrices[0, diagonal, diagonal] -= gradient
            free = free - matrices[:, :1, 1:] - matrices[:, 1:, :1] + matrices[:, :1, :1]
            gradient = gradient - gradient[0]
        hessian, bound = np.ascontiguousarray(np.moveaxis(free, 3, 1))
        # Not a matrix product: NumPy's BLAS threads would compete with those of SciPy's solver.
        return Local(np.einsum("pi,pib->b", both, value), gradient[1:].T, hessian, bound)

    def centres(self, points: np.ndarray) -> np.ndarray:
        return medians(self.cells(self.shifts(points)), self.weights > 0)

    def group_costs(self, points: np.ndarray, moved: np.ndarray, loss: Loss) -> np.ndarray:
        others = self.cells(self.shifts(points))
        both = self.weights[:, None] * self.weights * (1 - np.eye(len(others)))[..., None]
        return np.einsum("ghib,ghi->gb", loss(moved[:, None] - others), both)


class Common(Objective):
    """Haberman linking: the loss of each cell's distance from its item's common value.

    The parameters are the shifts and then the common values. Neither kind meets its own, so a Hessian is
    stored as (shifts, items), with the shifts' diagonal as a last column and the items' as a last row.
    """

    @property
    def size(self) -> int:
        return self.weights.size

    def local(self, points: np.ndarray, loss: Loss) -> Local:
        assert self.slopes is not None
        shifted, slopes = len(self.values) - 1, self.slopes[1:]
        residuals = self.cells(self.shifts(points)) - points[:, shifted:].T
        value, weight, curvature = (term * self.weights[..., None] for term in loss.terms(residuals))
        pull = weight * residuals
        gradient = -np.vstack([(pull[1:] * slopes).sum(axis=1), pull.sum(axis=0)])

        matrices = np.zeros((2, len(points), shifted + 1, len(self.weights.T) + 1))
        for matrix, bends in zip(matrices, (curvature, weight), strict=True):
            between = bends[1:] * slopes
            matrix[:, :-1, :-1] = between.transpose(2, 0, 1)
            matrix[:, :-1, -1], matrix[:, -1, :-1] = (between * slopes).sum(axis=1).T, bends.sum(axis=0).T
        return Local(value.sum(axis=(0, 1)), gradient.T, *matrices)

    def identity(self) -> np.ndarray:
        return np.pad(np.zeros_like(self.weights[1:], float), (0, 1), constant_values=1)

    def solve(self, matrix: np.ndarray, gradient: np.ndarray) -> np.ndarray | None:
        """The more numerous kind is eliminated, so the work grows only in proportion to it."""
        shifts, items = gradient[: len(matrix) - 1], gradient[len(matrix) - 1 :]
        if len(shifts) >= len(items):
            parts = _solve_bordered(matrix, shifts, items)
            return None if parts is None else np.concatenate(parts)
        parts = _solve_bordered(matrix.T, items, shifts)
        return None if parts is None else np.concatenate(parts[::-1])

    def points(self, shifts: np.ndarray, loss: Loss) -> np.ndarray:
        free, present = super().points(shifts, loss), self.weights > 0
        cells = self.cells(self.shifts(free))
        if loss.convex:
            return np.hstack([free, medians(cells, present).T])
        # A sharp loss is least at one of the cells themselves.
        ranks = np.linspace(0, present.sum(axis=0) - 1, min(len(cells), MOST_CENTRES)).round().astype(int)
        options = _ranked(cells, present, ranks)
        costs = np.array([np.einsum("gib,gi->ib", loss(cells - row), self.weights) for row in options])
        return np.hstack([free, np.take_along_axis(options, costs.argmin(axis=0)[None], axis=0)[0].T])

    def centres(self, points: np.ndarray) -> np.ndarray:
        return points[:, len(self.values) - 1 :].T

    def group_costs(self, points: np.ndarray, moved: np.ndarray, loss: Loss) -> np.ndarray:
        return np.einsum("gib,gi->gb", loss(moved - self.centres(points)), self.weights)
