"""Items and attributes as logistic regressions on attributes: their terms, cells and monotonicity."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stanmi.dcm.network import Network, members
from stanmi.mixture import distinct_rows


@dataclass(frozen=True, eq=False)
class Regression:
    """The shape of one regression. Items with the same row of Q share one.

    Attributes
    ----------
    inputs : int
        The attributes that it depends on.
    cells : list of int
        The combinations of `inputs` in which the outcome is possible.
    terms : list of int
        In order of degree. A term counts in each cell that has all its attributes.
    degrees : list of int
        0 for the intercept, 1 for a main effect, and more for an interaction.
    any_suffices : bool
        Whether a term counts in each cell that has any of its attributes instead, as in DINO.
    """

    inputs: int
    cells: list[int]
    terms: list[int]
    degrees: list[int]
    monotone: bool
    any_suffices: bool = False

    @cached_property
    def design(self) -> np.ndarray:
        """(cells, terms): whether each term counts in each cell."""
        terms = np.array(self.terms)
        shared = np.array(self.cells)[:, None] & terms
        return (shared == terms) | (self.any_suffices & (shared > 0))

    @cached_property
    def constraints(self) -> list[tuple[int, ...]]:
        """Sets of terms whose sum is the gain from one more attribute, and so may not be negative."""
        if not self.monotone:
            return []
        row = dict(zip(self.cells, self.design, strict=True))
        steps = ((cell, cell & ~(1 << k)) for cell in self.cells for k in members(cell))
        gains = (np.flatnonzero(row[upper] & ~row[lower]).tolist() for upper, lower in steps if lower in row)
        return sorted({tuple(gain) for gain in gains if gain})

    def cell_of(self, profiles: np.ndarray) -> np.ndarray:
        """Each profile's place in `cells`, or -1 where the outcome is impossible.

        Cells that have the same terms, as most do under DINA, all get the first one's place.
        """
        first, alike = distinct_rows(self.design)
        place = np.full(self.inputs + 1, -1)
        place[self.cells] = first[alike]
        return place[profiles & self.inputs]


def subsets(mask: int) -> list[int]:
    found = [0]
    for k in members(mask):
        found += [subset | 1 << k for subset in found]
    return sorted(found, key=lambda subset: (subset.bit_count(), members(subset)))


def item_regression(measured: int, network: Network, order: int | None) -> Regression:
    cells = [cell for cell in subsets(measured) if network.permits(cell, measured)]

    def degree(term: int) -> int:
        # Under a strict A -> B, "A:B" is all that B can add, so it is B's main effect.
        implied = 0
        for k in members(term) if network.strict else ():
            implied |= network.ancestors[k]
        return (term & ~implied).bit_count()

    terms = [cell for cell in cells if order is None or degree(cell) <= order]
    return Regression(measured, cells, terms, list(map(degree, terms)), monotone=True)


def attribute_regression(attribute: int, network: Network, order: int | None) -> Regression:
    parents = network.parents[attribute]
    if network.strict:
        return Regression(parents, [parents], [0], [0], monotone=False)
    cells = subsets(parents)
    terms = [cell for cell in cells if order is None or cell.bit_count() <= order]
    return Regression(parents, cells, terms, [term.bit_count() for term in terms], monotone=network.stated)
