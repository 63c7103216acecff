"""The unfitted graded response model."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from stanmi.engine.chains import Settings, Tuning
from stanmi.engine.stan import Output, Program
from stanmi.errors import InputError, flag, listing, require_within, whole_number
from stanmi.grm import description, draws, nodes, sequences
from stanmi.grm.draws import Draws, Ratings, variable
from stanmi.grm.facets import (
    Covariates,
    Facet,
    combine,
    design_cautions,
    guess_person,
    guess_rater,
    rater_sets,
    read_facet,
    read_facets,
)
from stanmi.grm.fit import GRMFit
from stanmi.grm.formula import Term, parse
from stanmi.grm.guide import orientation
from stanmi.grm.layout import Layout
from stanmi.grm.prior_draws import prior_draw
from stanmi.grm.priors import read_priors
from stanmi.grm.simulation import Simulation, simulate
from stanmi.inputs.answers import survey_weights
from stanmi.inputs.frames import as_frame, select
from stanmi.inputs.names import Names, key
from stanmi.inputs.ordinal import read_ordinal
from stanmi.inputs.predictors import read_predictors
from stanmi.inputs.rows import without_empty_rows
from stanmi.mixture import distinct_rows
from stanmi.model import Model, Observations, Sensitivity
from stanmi.prior_predictive import PriorDraw
from stanmi.priors import Prior
from stanmi.sampling import sample

MOST_ITEMS = 200
MOST_RESPONSES = 5_000_000  # rows x items
MOST_EFFECTS = 500_000
MOST_CORRELATED = 40
# The effects of a larger facet are left out of the convergence rule, as persons' are.
MOST_LEVELS_CHECKED = 500
# The errors of this many row traits keep the steps far too short to diverge, so they need no safety margin.
MANY_ROWS = 10_000


class GRM(Model[GRMFit]):
    """A graded response model with its ratings. `fit_grm` describes the arguments.

    Examples
    --------
    >>> model = GRM("k1 + k2 + k3 ~ (1 | person) + (1 + threshold | rater)", ratings)  # doctest: +SKIP
    >>> model.priors["item_sd"]  # doctest: +SKIP
    half_normal(0.5)
    >>> fit = model.fit(seed=1)  # doctest: +SKIP
    """

    title = "Graded response model for ratings (probit)"
    fit_class = GRMFit
    tuning = Tuning(warmup=150, target_accept=0.9, from_mode=False, dense=False)
    # Set where a weighted fit's draws called for more nodes than the guide did.
    n_nodes: int | None = None

    def __init__(
        self,
        formula: str,
        data: Any = None,
        *,
        person: str | None = None,
        rater: str | None = None,
        row_trait: bool | None = None,
        separate_loadings: bool = False,
        correlated: bool = False,
        item_predictors: Any = None,
        priors: Mapping[str, Any] | None = None,
        weights: Any = None,
        missing: Any = None,
        **others: Any,
    ) -> None:
        super().__init__(locals())
        self.parsed = parsed = parse(formula)
        frame = self.scope.frame(parsed.items)
        present = Names(frame.columns, "column")
        roles = [name for name in (person, rater) if isinstance(name, str) and name in present]
        columns = [*parsed.columns, *roles]
        self.frame = frame = without_empty_rows(self.scope, frame, parsed.items, missing, columns=columns)
        responses = select(frame, parsed.items, "The data")
        self.items = responses.columns.tolist()
        require_within("items", len(self.items), MOST_ITEMS)
        require_within("rows x items", responses.size, MOST_RESPONSES)
        items = Names(self.items, "item")
        if both := [column for term in parsed.terms for column in term.columns if column in items]:
            raise InputError(f"{listing(both)} cannot be both an item and a facet.")
        self.ordinal = read_ordinal(responses, missing)
        self.facets = read_facets(parsed.terms, self.scope, frame, item_predictors)
        self.rater = guess_rater(self.facets) if rater is None else self.facet(rater)
        self.person = guess_person(self.facets, self.rater) if person is None else self.facet(person)
        if self.person is not None and self.person is self.rater:
            if rater is not None:
                raise InputError(f"{self.person.name!r} cannot be both `person` and `rater`.")
            self.rater = guess_rater([facet for facet in self.facets if facet is not self.person])
        self.row_trait = len(self.items) > 1 if row_trait is None else flag("row_trait", row_trait)
        self.separate_loadings = flag("separate_loadings", separate_loadings)
        self.correlated = flag("correlated", correlated)
        self._require_identified()
        self.priors = read_priors(priors, [facet.name for facet in self.facets if facet.term.intercept])
        self.covariates = None
        if parsed.predictors:
            predictors = read_predictors(" + ".join(parsed.predictors), self.scope, frame)
            self.covariates = Covariates.over(predictors, np.arange(len(frame)))
        self._set_observations(weights)
        self.scope.require_data_used()
        self.key = orientation(self.ratings.answers, self.ordinal.sizes)
        self.person_level = tuple(
            variable(facet.name, part)
            for facet in self.facets
            if facet.contains(self.person) or len(facet) > MOST_LEVELS_CHECKED
            for part in ["effect"] * facet.term.intercept + list(facet.term.item_effects)
        )
        if len(frame) > MANY_ROWS:
            self.tuning = replace(self.tuning, target_accept=0.8)
        self._note_design()

    @classmethod
    def design(cls, formula: str, data: Any, categories: int | Mapping[str, int], **options: Any) -> Self:
        """A model for ratings that have not been made yet, to `simulate` from.

        `data` has a row for each planned rating, with its facets and predictors. `categories` is the number
        of categories, scored from 0, for all items or by item. `options` are `GRM`'s.
        """
        frame = as_frame(data, "`data`")
        for item in parse(formula).items:
            size = categories.get(item) if isinstance(categories, Mapping) else categories
            frame[item] = np.arange(len(frame)) % whole_number(f"categories of {item}", size, 2, len(frame))
        return cls(formula, frame, **options)

    def simulate(self, values: Mapping[str, Any], seed: int | None = None) -> Simulation:
        """Draw new effects for every facet, and a full set of scores for each of the model's rows.

        Parameters
        ----------
        values : mapping
            The true parameters, named as in a fit's posterior: ``loading`` by item; ``threshold``, a list
            for each item; each facet's SD, such as ``teacher_sd``; and where the model has them
            ``rater_slope_sd``, ``rater_threshold_sd``, ``person_loading``, ``coefficient``,
            ``rater_item_coefficient`` and ``rater_correlation``. One number serves for all items.
        seed : int, optional

        Returns
        -------
        Simulation
            `ratings`, ready to fit, and the true `effects` by name.
        """
        return simulate(self, values, seed)

    def prior_draw(self, rng: np.random.Generator, draws: int = 1) -> PriorDraw:
        return prior_draw(self, rng, draws)

    def facet(self, name: Any) -> Facet:
        """A facet of the model, or else any column read as one that has no effects."""
        if not isinstance(name, str):
            raise InputError(
                f"A facet is named by its column, such as 'teacher', not by {type(name).__name__}."
            )
        whole = name in Names(self.frame.columns, "column")
        columns = (name,) if whole else tuple(part.strip() for part in name.split(":"))
        for facet in [*self.facets, getattr(self, "person", None), getattr(self, "rater", None)]:
            if facet is not None and set(map(key, facet.term.columns)) == set(map(key, columns)):
                return facet
        return read_facet(Term(columns, False, ()), self.scope, self.frame)

    def has_term(self, facet: Facet | None) -> bool:
        """Whether the formula has this facet. The persons and raters may be mere columns."""
        return any(facet is each for each in self.facets)

    def _require_identified(self) -> None:
        has_person = self.person is not None and self.person.term.intercept
        if len(self.items) == 1:
            if self.row_trait or not has_person:
                raise InputError(
                    "With one item a row's own trait cannot be told from chance. Add items, or add a term "
                    "such as (1 | person) for people who were rated more than once and leave `row_trait` "
                    "unset."
                )
            if both := [
                f.name for f in self.facets if f.term.intercept and "threshold" in f.term.item_effects
            ]:
                raise InputError(
                    f"With one item, 'threshold' repeats the overall effect of {listing(both)}. Remove it."
                )
        if not has_person and (self.separate_loadings or not self.row_trait):
            option = "separate_loadings=True" if self.separate_loadings else "row_trait=False"
            raise InputError(f"{option} needs a term for the people who were rated, such as (1 | person).")
        if self.separate_loadings and not self.row_trait:
            raise InputError(
                "separate_loadings=True separates persons' loadings from rows', so it needs the row trait."
            )
        if not self.row_trait and self.person is not None and "slope" in self.person.term.item_effects:
            raise InputError(
                f"Without a row trait, slopes multiply the effect of {self.person.name!r}, so it "
                "cannot have its own."
            )
        widths = [len(self.items) * len(facet.term.item_effects) for facet in self.facets]
        if self.correlated:
            if max(widths, default=0) < 2:
                raise InputError("correlated=True needs item effects, as in (1 + slope + threshold | rater).")
            require_within("correlated item effects for one facet", max(widths), MOST_CORRELATED)
        effects = sum(
            len(f) * (f.term.intercept + width) for f, width in zip(self.facets, widths, strict=True)
        )
        require_within("effects", effects, MOST_EFFECTS)

    def _set_observations(self, weights: Any) -> None:
        answers, index = self.ordinal.answers, self.frame.index
        x = self.covariates.centred() if self.covariates else np.zeros((len(index), 0))
        self.ratings = Ratings(answers, {facet.name: facet.codes for facet in self.facets}, x)
        levels = combine(list(self.ratings.codes.values()), len(index))
        self.first_rows, pattern = distinct_rows(np.column_stack([answers, levels, x]))
        row_weights = np.ones(len(index))
        if weights is not None:
            column = self.scope.column(weights, self.frame, "`weights`")
            row_weights = survey_weights(column, answers.max(axis=1) >= 0)
        labels = {
            name: column.to_numpy()[facet.codes]
            for facet in [*self.facets, self.person, self.rater]
            if facet is not None
            for name, column in [*facet.levels.items(), (facet.name, pd.Series(facet.labels))]
        }
        self.observations = Observations(
            unit="row",
            responses=pd.DataFrame(answers, index, self.items).where(answers >= 0).astype(float),
            kinds=[f"{size} categories" for size in self.ordinal.sizes],
            labels=pd.DataFrame(labels, index),
            pattern=pattern,
            weights=row_weights,
        )

    def _note_design(self) -> None:
        self.cautions += self.ordinal.cautions + design_cautions(self.facets, self.row_trait)
        self.sets = None
        if self.rater is None or self.person is None:
            return
        self.sets = rater_sets(self.rater, self.person, self.observations.answered)
        rated = np.unique(self.rater.codes[self.observations.answered])
        found = pd.Series(self.rater.labels).iloc[rated].groupby(self.sets[rated])
        if found.ngroups > 1 and self.rater.term.intercept + len(self.rater.term.item_effects):
            shown = "; ".join(listing(found.get_group(k), 6) for k in np.unique(self.sets[rated])[:6])
            self.cautions.append(
                f"The levels of {self.rater.name!r} fall into {found.ngroups:,} unconnected sets, with no "
                f"{self.person.name} in common: {shown}{'; and more' if found.ngroups > 6 else ''}. "
                "Comparisons between sets rest on the assumption that they rated equally able people. "
                "`raters()` has each set."
            )

    @cached_property
    def layout(self) -> Layout:
        return Layout(self)

    def without(self, rows: np.ndarray) -> Self:
        model = super().without(rows)
        model.__dict__.pop("layout", None)
        return model

    def program(self) -> Program:
        return self.layout.program

    def bridge_program(self) -> Program:
        """The row traits are integrated out. Their draws are not kept, so the points need no change."""
        return self.layout.built(integrated=self.row_trait)

    def checked_bridge_program(self, points: np.ndarray, allowed: float) -> tuple[Program, float]:
        if not self.row_trait:
            return self.bridge_program(), 0
        n_nodes, error = nodes.for_bridge(self.layout, points, allowed)
        return self.layout.built(True, n_nodes), error

    def _sample(self, settings: Settings) -> GRMFit:
        fit = sample(self, settings)
        if self.row_trait and self.observations.weighted:
            n_nodes = nodes.for_sampling(
                self.layout, fit.idata["unconstrained_posterior"]["point"].to_numpy()
            )
            if n_nodes > self.layout.n_nodes:
                return self.restored({"n_nodes": n_nodes})._sample(settings)
        return fit

    def learnt(self) -> dict[str, Any]:
        return {"n_nodes": self.n_nodes} if self.n_nodes else {}

    def restored(self, learnt: Mapping[str, Any]) -> Self:
        if not learnt:
            return self
        model = copy.copy(self)
        model.n_nodes = learnt["n_nodes"]
        model.__dict__.pop("layout", None)
        return model

    @property
    def n_parameters(self) -> int:
        """Loadings, thresholds, coefficients, SDs and correlations; not the facets' effects."""
        return self.program().parameters["raw_shared"]

    def initial_point(self, rng: np.random.Generator) -> np.ndarray:
        return self.layout.initial_point(rng)

    def label(self, output: Output) -> xr.Dataset:
        return draws.label(self, output)

    def log_likelihood(self, posterior: xr.Dataset, patterns: np.ndarray) -> np.ndarray:
        return Draws.of(self, posterior).log_likelihood(self.ratings[self.first_rows[patterns]])

    def priors_in_use(self) -> dict[str, Prior]:
        fixed = self.person if self.separate_loadings or not self.row_trait else None
        used = ["loading", "threshold", *["coefficient"] * (self.covariates is not None)]
        used += [f"{facet.name}_sd" for facet in self.facets if facet.term.intercept and facet is not fixed]
        used += [f"{kind}_sd" for facet in self.facets for kind in facet.term.item_effects]
        used += ["item_coefficient"] * any(facet.characteristics for facet in self.facets)
        return {name: self.priors[name] for name in used + ["correlation_shape"] * self.correlated}

    def ladder(self) -> dict[str, dict[str, Any]]:
        return sequences.ladder(self)

    def sensitivity(self) -> Sensitivity:
        return sequences.sensitivity(self)

    def constraint_summary(self) -> str:
        return description.constraint_summary(self)

    def describe(self) -> list[tuple[str, str]]:
        return description.describe(self)
