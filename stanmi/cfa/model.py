"""The unfitted factor model."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from stanmi.cfa import checks, description, labels, normal, preparation
from stanmi.cfa.adaptive import Adaptive
from stanmi.cfa.conditioning import Conditioner
from stanmi.cfa.constraints import WITH_DEVIATIONS, constrain, read_equal, read_level
from stanmi.cfa.fit import CFAFit
from stanmi.cfa.identification import require_identified
from stanmi.cfa.items import codes, read_items
from stanmi.cfa.layout import Layout
from stanmi.cfa.prior_draws import prior_draw
from stanmi.cfa.priors import read_priors
from stanmi.cfa.program import build_program
from stanmi.cfa.quadrature import MOST_NODES, TOLERANCE, Grid, first_grid
from stanmi.cfa.simulation import Simulation, placeholder, simulate
from stanmi.cfa.structure import read_structure
from stanmi.cfa.terms import read_free, term_table
from stanmi.cfa.values import Rows, Values
from stanmi.engine.chains import Settings, Tuning
from stanmi.engine.stan import Output, Program
from stanmi.errors import ConvergenceWarning, InputError, choice, require_within, warn
from stanmi.inputs.answers import survey_weights
from stanmi.inputs.frames import select
from stanmi.inputs.groups import read_groups
from stanmi.inputs.lavaan import parse_factor_model
from stanmi.inputs.predictors import predictor_columns, read_predictors
from stanmi.inputs.rows import without_empty_rows
from stanmi.mixture import Patterns
from stanmi.model import Model, Observations, Sensitivity
from stanmi.prior_predictive import PriorDraw
from stanmi.priors import Prior
from stanmi.sampling import sample

MOST_INTEGRATED = 2
# An integral that is this far out would spoil any comparison of models.
UNUSABLE_ERROR = 2


class CFA(Model[CFAFit]):
    """A factor model with its data. `fit_cfa` describes the arguments.

    Attributes
    ----------
    administered : numpy.ndarray
        Groups by items: whether anyone in the group answered the item.

    Examples
    --------
    >>> model = CFA("f =~ x1 + x2 + x3", df, group="school", invariance="scalar")  # doctest: +SKIP
    >>> model.constraint_table()  # doctest: +SKIP
    >>> fit = model.fit(seed=1)  # doctest: +SKIP
    """

    title = "Confirmatory factor model"
    fit_class = CFAFit

    def __init__(
        self,
        formula: str,
        data: Any = None,
        *,
        ordered: Any = None,
        measurement: str = "congeneric",
        group: Any = None,
        reference: Any = None,
        invariance: str = "configural",
        equal: Any = None,
        free: Any = None,
        predictors: str | None = None,
        priors: Mapping[str, Any] | None = None,
        weights: Any = None,
        missing: Any = None,
        **others: Any,
    ) -> None:
        super().__init__(locals())
        syntax = parse_factor_model(formula)
        require_within("items", len(syntax.items), checks.MOST_ITEMS)
        require_within("factors", len(syntax.factors), checks.MOST_FACTORS)
        frame = self.scope.frame(syntax.items)
        require_within("people x items", len(frame) * len(syntax.items), checks.MOST_ANSWERS)
        columns = predictor_columns(predictors)
        frame = without_empty_rows(self.scope, frame, syntax.items, missing, group, columns)
        self.items = read_items(select(frame, syntax.items, "The data"), ordered, missing)
        self.invariance = read_level(invariance, self.items)
        self.priors, self.kernel = read_priors(priors, bool(self.items.ordinal), self.invariance)
        self.groups = read_groups(self.scope, frame, group, reference, missing)
        if group is None and (invariance != "configural" or equal is not None or free is not None):
            raise InputError("`invariance`, `equal` and `free` compare groups, so they need `group`.")
        checks.require_labels(self, frame.index)
        spelling = measurement.replace("_", "-") if isinstance(measurement, str) else measurement
        tau_equivalent = (
            choice("measurement model", spelling, ["congeneric", "tau-equivalent"]) != "congeneric"
        )
        self.structure = read_structure(syntax, self.items, self.groups.codes, tau_equivalent)
        self.predictors = None if predictors is None else read_predictors(predictors, self.scope, frame)
        self._set_observations(frame, weights)
        self.scope.require_data_used()
        self._set_constraints(equal, free)
        self._set_sampling()
        self.cautions += checks.cautions(self)

    @classmethod
    def design(
        cls, formula: str, people: Any, categories: int | Mapping[str, int] | None = None, **options: Any
    ) -> Self:
        """A model for people who have not answered yet, to `simulate` from.

        `people` is their number, or a frame with a row for each that holds any groups and predictors.
        `categories` makes the items ordinal, scored from 0: one number for all items, or one by item.
        `options` are `CFA`'s.
        """
        return cls(formula, placeholder(formula, people, categories, options.get("ordered")), **options)

    def _set_observations(self, frame: pd.DataFrame, weights: Any) -> None:
        items, group = self.items, self.groups.codes
        given = ~np.isnan(items.values)
        self.administered = pd.DataFrame(given).groupby(group).any().to_numpy()
        row_weights = np.ones(len(frame))
        if weights is not None:
            row_weights = survey_weights(self.scope.column(weights, frame, "`weights`"), given.any(axis=1))
        x = self.predictors.matrix if self.predictors else np.empty((len(frame), 0))
        self.predictor_centre = row_weights @ x / row_weights.sum()
        self.predictor_scale = x.std(axis=0)
        self.rows = Rows(items.values, group, x - self.predictor_centre)
        if items.ordinal:
            self.patterns = self.patterns_of(self.rows)
            pattern = self.patterns.of_row
        else:
            # Rows of one group and booklet share their precision at each draw, so they are kept together.
            self.row_of_pattern = np.lexsort([*np.packbits(given, axis=1).T, group])
            pattern = self.row_of_pattern.argsort()
        self.observations = Observations(
            unit="person",
            responses=pd.DataFrame(items.values, frame.index, pd.Index(items.names)),
            kinds=[f"{n + 1} categories" if n else "continuous" for n in items.n_thresholds],
            labels=self.groups.frame(frame.index),
            pattern=pattern,
            weights=row_weights,
        )

    def patterns_of(self, rows: Rows) -> Patterns:
        return Patterns.find(codes(rows.values), rows.group, self.items.n_thresholds + 1, rows.predictors)

    def _set_constraints(self, equal: Any, free: Any) -> None:
        items, structure = self.items, self.structure
        self.terms = term_table(items, structure, self.predictors.columns if self.predictors else [])
        require_within("parameters over all groups", len(self.terms) * len(self.groups), checks.MOST_VALUES)
        require_within("parameters in a group", len(self.terms), checks.MOST_TERMS)
        self.equal = read_equal(equal, self.invariance, items)
        if structure.tau_equivalent and self.invariance in WITH_DEVIATIONS:
            # A deviation in all of a factor's loadings at once would be the group's SD over again.
            self.equal.add("loading")
        self.freed = read_free(free, self.terms, items, structure)
        checks.require_measured(self)
        self.constraints = constrain(
            self.terms, items, self.invariance, self.equal, self.freed, self.administered
        )
        if self.predictors:
            checks.require_within_group_predictors(self)
        if not items.ordinal:
            checks.require_spread(self)
        require_identified(self)
        self.loading_unit = np.ones(structure.pattern.shape)
        if structure.tau_equivalent:
            # No item can have a loading beyond its own SD, so the narrowest sets the scale of the prior.
            narrowest = np.where(structure.pattern, items.scale[:, None], np.inf).min(axis=0)
            self.loading_unit = structure.keys * narrowest / items.scale[:, None]

    def _set_sampling(self) -> None:
        n_factors = len(self.structure.factors)
        self.samples_scores = bool(self.items.ordinal) and n_factors > MOST_INTEGRATED
        if self.samples_scores:
            checks.require_samplable_scores(self)
            self.tuning = Tuning(warmup=400, from_mode=False, dense=False)
        self.layout = Layout(self)
        self.mapped: Conditioner | None = None
        self.integration_error: float | None = None
        if self.items.ordinal:
            start = self.arrange(self.layout.rough.start[-1])
            self.rule: Grid | Adaptive = first_grid(start.loading) if n_factors in MOST_NODES else Adaptive()

    @property
    def conditioner(self) -> Conditioner:
        return self.mapped or Conditioner.diagonal(self.layout.start, self.layout.unit)

    @cached_property
    def within_group_sd(self) -> np.ndarray:
        """The pooled SD of each item's scores, which for ordinal items are category numbers."""
        scores = pd.DataFrame(self.items.values)
        return (scores - scores.groupby(self.groups.codes).transform("mean")).std().to_numpy()

    def status_of(self, kind: str) -> np.ndarray:
        """(groups, terms of one kind)."""
        return self.constraints.status[:, (self.terms.parameter == kind).to_numpy()]

    def arrange(self, flat: np.ndarray) -> Values:
        return labels.arrange(self, flat)

    def values(self, posterior: xr.Dataset) -> Values:
        return labels.unlabel(self, posterior)

    @property
    def n_parameters(self) -> int:
        """The free parameters, without any sampled scores."""
        return len(self.layout)

    def priors_in_use(self) -> dict[str, Prior]:
        used = set(self.layout.prior)
        if self.layout.scales:
            used |= {"difference_scale", self.invariance}
        return {name: prior for name, prior in self.priors.items() if name in used}

    def program(self) -> Program:
        integrated = self.items.ordinal and not self.samples_scores
        return build_program(self, self.rule if integrated and isinstance(self.rule, Grid) else None)

    def bridge_program(self) -> Program:
        if not self.samples_scores:
            return self.program()
        if not isinstance(self.rule, Grid):
            raise InputError(
                "A marginal likelihood needs the factors integrated out on a grid, which is beyond reach for "
                f"more than {max(MOST_NODES)} ordinal factors. Compare such models by LOO."
            )
        self._require_accuracy()
        return build_program(self, self.rule)

    def checked_bridge_program(self, points: np.ndarray, allowed: float) -> tuple[Program, float]:
        """The grid is part of the fitted model, and was checked on these draws then."""
        return self.bridge_program(), self.integration_error or 0

    def bridge_points(self, points: np.ndarray) -> np.ndarray:
        return points[..., : len(self.layout)]

    def initial_point(self, rng: np.random.Generator) -> np.ndarray:
        scores = self.samples_scores * len(self.items.values) * len(self.structure.factors)
        reach = 0.7 if self.mapped is None else 2.5
        return np.append(rng.uniform(-reach, reach, len(self.layout)), rng.uniform(-1, 1, scores))

    def label(self, output: Output) -> xr.Dataset:
        return labels.label(self, output["value"])

    def log_likelihood(self, posterior: xr.Dataset, patterns: np.ndarray) -> np.ndarray:
        if not self.items.ordinal:
            return normal.log_likelihood(self.values(posterior), self.rows, self.row_of_pattern[patterns])
        self._require_accuracy()
        return self.rule.log_likelihood(self.values(posterior), self.patterns, patterns)

    def _require_accuracy(self) -> None:
        if (self.integration_error or 0) > UNUSABLE_ERROR:
            raise InputError(f"This model cannot be compared with others. {description.integration(self)}")

    def without(self, rows: np.ndarray) -> Self:
        model = super().without(rows)
        model.layout = Layout(model)
        return model

    def learnt(self) -> dict[str, Any]:
        return preparation.learnt(self)

    def restored(self, learnt: Mapping[str, Any]) -> Self:
        model = copy.copy(self)
        preparation.restore(model, learnt)
        return model

    def _sample(self, settings: Settings) -> CFAFit:
        model = preparation.prepared(self)
        fit = sample(model, settings)
        while model.items.ordinal and not preparation.settle_rule(model, fit.values):
            fit = sample(model, settings)
        if not model.samples_scores and (model.integration_error or 0) > TOLERANCE:
            warn(description.integration(model), ConvergenceWarning)
        return fit

    def simulate(self, seed: int | None = None, **values: Any) -> Simulation:
        """Draw factor scores and a full set of answers for each of the model's people.

        Parameters
        ----------
        seed : int, optional
        **values
            By the names in `parameters()`: `loading`, `intercept`, `threshold`, `residual_variance`,
            `residual_covariance`, `factor_mean`, `factor_sd`, `factor_correlation` and `regression`. Each
            is a number, one value for each such row of `constraint_table()`, or a row of those for each
            group. Loadings and thresholds are required; other variances default to 1 and the rest to 0.

        Returns
        -------
        Simulation
            `responses`, the true `scores` and the `group`.

        Examples
        --------
        >>> model.simulate(loading=[0.8, 0.7, 0.6], factor_mean=[[0], [0.5]], seed=1)  # doctest: +SKIP
        """
        return simulate(self, values, seed)

    def prior_draw(self, rng: np.random.Generator, draws: int = 1) -> PriorDraw:
        return prior_draw(self, rng, draws)

    def constraint_table(self) -> pd.DataFrame:
        """Each parameter, and whether it is fixed, equal, approximately equal or free across the groups."""
        return description.constraint_table(self)

    def ladder(self) -> dict[str, dict[str, Any]]:
        self.groups.require_several("Invariance")
        most = self.items.n_thresholds.max()
        skipped = {"thresholds": most < 3, "metric": most == 1}
        levels = ("configural", "thresholds", "metric", "scalar", "strict")
        return {level: {"invariance": level, "equal": None} for level in levels if not skipped.get(level)}

    def sensitivity(self) -> Sensitivity:
        if self.invariance not in WITH_DEVIATIONS or not self.layout.scales:
            raise InputError(
                "This model has no prior on differences between groups. Fit it with "
                "invariance='approximate' or 'alignment'."
            )
        return Sensitivity("difference_scale", {"invariance": "strict" if self.items.ordinal else "scalar"})

    def constraint_summary(self) -> str:
        return description.constraint_summary(self)

    def describe(self) -> list[tuple[str, str]]:
        return description.describe(self)
