"""Facets: who was rated, by whom and on what, and how those labels hang together."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stanmi.errors import InputError, count, listing, quote
from stanmi.grm.formula import Term
from stanmi.inputs.groups import read_labels
from stanmi.inputs.names import Names, key, text
from stanmi.inputs.predictors import Predictors, read_predictors
from stanmi.inputs.scope import Scope

ROW = "row"
RATER_WORDS = re.compile("rater|judge|marker|examiner|observer|reader|scorer|coder|grader|assessor|reviewer")
PERSON_WORDS = re.compile("person|teacher|student|pupil|candidate|examinee|subject|participant|patient|ratee")


@dataclass(frozen=True)
class Covariates:
    """Predictors, with the means and SDs by which the model standardises them."""

    predictors: Predictors
    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def over(cls, predictors: Predictors, rows: np.ndarray) -> "Covariates":
        return cls(predictors, predictors.matrix[rows].mean(axis=0), predictors.matrix[rows].std(axis=0))

    def centred(self, frame: pd.DataFrame | None = None) -> np.ndarray:
        """The fitted rows' values, or those of other rows."""
        return (self.predictors.matrix if frame is None else self.predictors.of_new_rows(frame)) - self.mean


@dataclass(frozen=True)
class Facet:
    """`levels` has a row for each level and a column for each label. `codes` gives each row's level."""

    term: Term
    levels: pd.DataFrame
    codes: np.ndarray
    characteristics: Covariates | None = None

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def name(self) -> str:
        return self.term.name

    @property
    def labels(self) -> list[Any]:
        if len(self.term.columns) == 1:
            return self.levels.iloc[:, 0].tolist()
        return [":".join(map(text, level)) for level in self.levels.itertuples(index=False)]

    @property
    def index(self) -> pd.Index:
        return self.levels.set_index(list(self.term.columns)).index

    @cached_property
    def first_rows(self) -> np.ndarray:
        return np.unique(self.codes, return_index=True)[1]

    def contains(self, other: "Facet | None") -> bool:
        """Whether this is `other`, or an interaction with it."""
        return other is not None and set(map(key, other.term.columns)) <= set(map(key, self.term.columns))

    def is_constant(self, values: np.ndarray) -> np.ndarray:
        """For each column of `values`, whether it never varies within a level."""
        return np.isclose(values, values[self.first_rows][self.codes], rtol=1e-9, atol=0).all(axis=0)

    def positions_in(self, fitted: "Facet") -> np.ndarray:
        """Each level's position among another reading of the same facet, or -1."""
        known = {tuple(map(key, level)): k for k, level in enumerate(fitted.levels.itertuples(index=False))}
        return np.array(
            [known.get(tuple(map(key, level)), -1) for level in self.levels.itertuples(index=False)]
        )


def combine(codes: list[np.ndarray], n_rows: int) -> np.ndarray:
    """One code from 0 for each combination of codes that occurs, in sorted order."""
    combined = np.zeros(n_rows, dtype=np.int64)
    for each in codes:
        combined = np.unique(combined * (each.max(initial=0) + 2) + each + 1, return_inverse=True)[1]
    return combined


def read_facet(term: Term, scope: Scope, frame: pd.DataFrame) -> Facet:
    columns = {}
    for name in term.columns:
        column = scope.column(name, frame, f"The term {term}")
        codes, labels = read_labels(column, f"The facet {name!r}")
        # SAS, SPSS and Stata write a full stop for a missing value.
        blank = np.array([*(key(label) == "." for label in labels), True])[codes]
        if blank.any():
            raise InputError(
                f"The facet {name!r} has a missing label in {'rows' if blank.sum() > 1 else 'row'} "
                f"{listing(column.index[blank])}. Fill in the labels, or remove those rows."
            )
        columns[name] = codes, pd.Index(labels)
    codes = combine([own for own, _ in columns.values()], len(frame))
    first = np.unique(codes, return_index=True)[1]
    return Facet(
        term, pd.DataFrame({name: labels[own[first]] for name, (own, labels) in columns.items()}), codes
    )


def read_facets(terms: list[Term], scope: Scope, frame: pd.DataFrame, item_predictors: Any) -> list[Facet]:
    facets = [read_facet(term, scope, frame) for term in terms]
    for facet in facets:
        if facet.name == ROW:
            raise InputError(
                f"A facet cannot be called {ROW!r}, which names each row's own trait. Rename it."
            )
        if len(facet) < 2:
            raise InputError(
                f"The facet {facet.name!r} has only one level, {quote(facet.labels[0])}, so it has no "
                f"variance to estimate. Remove {facet.term} from the formula."
            )
    if item_predictors is None:
        return facets
    varying = Names([facet.name for facet in facets if facet.term.item_effects], "facet with item effects")
    if not isinstance(item_predictors, Mapping):
        if len(varying.labels) != 1:
            raise InputError(
                "`item_predictors` explain a facet's 'slope' or 'threshold' effects, and the formula has "
                f"{count(len(varying.labels), 'such facet')}. With several, write {{'rater': 'experience'}}."
            )
        item_predictors = {varying.labels[0]: item_predictors}
    wanted = {varying.label(name): terms for name, terms in item_predictors.items()}
    return [
        _with_characteristics(facet, read_predictors(wanted[facet.name], scope, frame))
        if facet.name in wanted
        else facet
        for facet in facets
    ]


def _with_characteristics(facet: Facet, predictors: Predictors) -> Facet:
    require_constant(facet, predictors.matrix, predictors.columns)
    return replace(facet, characteristics=Covariates.over(predictors, facet.first_rows))


def require_constant(facet: Facet, values: np.ndarray, names: list[str]) -> None:
    if not (constant := facet.is_constant(values)).all():
        raise InputError(
            f"`item_predictors` must describe each {facet.name}, but {listing(np.array(names)[~constant])} "
            f"changes between the rows of one {facet.name}. Use it as a plain term of the formula instead."
        )


def guess_rater(facets: list[Facet]) -> Facet | None:
    simple = [facet for facet in facets if len(facet.term.columns) == 1]
    others = [facet for facet in simple if not PERSON_WORDS.search(key(facet.name))]

    def crosses_the_rest(facet: Facet) -> bool:
        # Essays lie within persons, and persons within schools; raters do neither.
        rest = [other for other in simple if other is not facet]
        return not any(facet.is_constant(other.codes) or other.is_constant(facet.codes) for other in rest)

    candidates = [
        *(facet for facet in simple if RATER_WORDS.search(key(facet.name))),
        *(facet for facet in others if facet.term.item_effects),
        *(facet for facet in others[::-1] if len(simple) > 1 and crosses_the_rest(facet)),
    ]
    return candidates[0] if candidates else None


def guess_person(facets: list[Facet], rater: Facet | None) -> Facet | None:
    others = [facet for facet in facets if facet.term.intercept and not facet.contains(rater)]
    return min(
        others,
        key=lambda facet: (len(facet.term.columns), not PERSON_WORDS.search(key(facet.name))),
        default=None,
    )


def rater_sets(rater: Facet, person: Facet, rows: np.ndarray) -> np.ndarray:
    """A number from 0 for each rater, shared by raters who are linked by a chain of shared persons."""
    ends = rater.codes[rows], len(rater) + person.codes[rows]
    links = coo_array((np.ones(len(ends[0])), ends), shape=(len(rater) + len(person),) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][: len(rater)])[0]


def design_cautions(facets: list[Facet], row_trait: bool) -> list[str]:
    cautions = []
    additive = [facet for facet in facets if facet.term.intercept]
    for facet in additive:
        if row_trait and len(facet) == len(facet.codes):
            cautions.append(
                f"Every {facet.name} has one row, so only the priors divide the variance between "
                f"{facet.name!r} and the row trait. Remove the term, or set row_trait=False."
            )
    for one, other in combinations(additive, 2):
        if len(one) == len(other) and one.is_constant(other.codes):
            cautions.append(
                f"{one.name!r} and {other.name!r} group the rows alike, so only the priors divide the "
                "variance between them. Remove one."
            )
    return cautions
