"""What every family's unfitted model is, and the few things that it must provide."""

import copy
import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from stanmi import saving
from stanmi.engine.chains import Settings, Tuning
from stanmi.engine.stan import Output, Program
from stanmi.errors import InputError, unknown, warn
from stanmi.fit import Fit
from stanmi.inputs.rows import describe_left_out
from stanmi.inputs.scope import Scope, snapshot
from stanmi.prior_predictive import PriorDraw, prior_predictive
from stanmi.priors import Prior
from stanmi.reporting import Printed, Printout
from stanmi.sampling import sample

F = TypeVar("F", bound=Fit)
SETTINGS = [setting.name for setting in fields(Settings)]


@dataclass(frozen=True)
class Observations:
    """The rows that the likelihood factorises over.

    Attributes
    ----------
    unit : str
        What a row is, such as "person".
    responses : pandas.DataFrame
        The answers as floats, with NaN for none, under the user's index and item names.
    kinds : list of str
        How each item is modelled: "continuous", or such as "2 categories".
    labels : pandas.DataFrame
        What else the model knows of each row, such as its group or rater.
    pattern : numpy.ndarray
        For each row, a number from 0 that it shares only with rows that have the same likelihood.
    weights : numpy.ndarray
        The power of each row's likelihood: 1, a survey weight, or 0 for a row that is held out.
    """

    unit: str
    responses: pd.DataFrame
    kinds: list[str]
    labels: pd.DataFrame
    pattern: np.ndarray
    weights: np.ndarray

    @property
    def answered(self) -> np.ndarray:
        return self.responses.notna().any(axis=1).to_numpy()

    @property
    def weighted(self) -> bool:
        return not np.isin(self.weights, (0, 1)).all()

    @property
    def row_labels(self) -> np.ndarray:
        """The user's index where it can serve as a coordinate, and otherwise row numbers."""
        index = self.responses.index
        return index.to_numpy() if index.is_unique and index.nlevels == 1 else np.arange(len(index))

    def observed_data(self) -> xr.Dataset:
        """ArviZ's group of that name."""
        cells = {self.unit: self.row_labels, "item": list(map(str, self.responses))}
        return xr.Dataset({"response": (tuple(cells), self.responses.to_numpy())}, cells)


@dataclass(frozen=True)
class Sensitivity:
    """The name of the prior on item differences, and the changes that remove those differences."""

    prior: str
    null: dict[str, Any]


class Model(Printed, Generic[F]):
    """A model with its data, checked and ready to fit.

    A family's constructor takes `formula, data=None`, its options by keyword, and `**others`. It passes
    its `locals()` here, sets `priors` and `observations`, and adds to `cautions` whatever deserves an
    InputWarning.
    """

    title: ClassVar[str]
    fit_class: type[F]
    tuning = Tuning()
    # Posterior variables with a value for each person or row, which the convergence rule leaves out.
    person_level: tuple[str, ...] = ()
    priors: dict[str, Prior]
    observations: Observations

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        options = {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
        data, others = options.pop("data"), options.pop("others")
        for name in others:
            if name in (*SETTINGS, "file"):
                raise InputError(f"{name!r} is a sampling option: pass it to the model's `fit`.")
            raise unknown("option", name, [*options, *SETTINGS])
        for name, value in options.items():
            # `update` would find it used up, and quietly fit another model.
            if isinstance(value, Iterator):
                raise InputError(
                    f"`{name}` is a {type(value).__name__}, which can be read only once. Pass a list."
                )
        self.scope = data if isinstance(data, Scope) else Scope(data)
        self.options = snapshot(options)
        self.cautions: list[str] = []

    @property
    def formula(self) -> str:
        return self.options["formula"]

    @classmethod
    def build_and_fit(cls, arguments: Mapping[str, Any]) -> F:
        """What a `fit_*` function does with its `locals()`."""
        options = dict(arguments)
        settings = {name: options.pop(name) for name in [*SETTINGS, "file"] if name in options}
        others = options.pop("others")
        return cls(**options, **others).fit(**settings)

    @abstractmethod
    def program(self) -> Program:
        """The Stan program and its data, with each row weighted by `observations.weights`.

        Its density is normalised, and it writes out the log prior density as `log_prior`.
        """

    @abstractmethod
    def initial_point(self, rng: np.random.Generator) -> np.ndarray:
        """An unconstrained starting point, more dispersed than the posterior."""

    @abstractmethod
    def label(self, output: Output) -> xr.Dataset:
        """Stan's draws as variables of (chain, draw, ...), under the user's labels."""

    @abstractmethod
    def log_likelihood(self, posterior: xr.Dataset, patterns: np.ndarray) -> np.ndarray:
        """(draws, patterns), with the row's own latent variables integrated out and the chains pooled."""

    @abstractmethod
    def describe(self) -> list[tuple[str, str]]:
        """Headed paragraphs on the data and the model, for printouts."""

    @abstractmethod
    def constraint_summary(self) -> str:
        """What is equal and what is free, in a phrase."""

    @abstractmethod
    def prior_draw(self, rng: np.random.Generator, draws: int = 1) -> PriorDraw:
        """Parameters drawn from the priors without Stan, and responses simulated from them."""

    def prior_predictive(self, draws: int = 500, seed: int | None = None) -> xr.DataTree:
        """What the priors alone expect: ArviZ's groups `prior` and `prior_predictive`, for the model's rows.

        Examples
        --------
        >>> model.prior_predictive(seed=1)["prior_predictive"]["response"].mean("draw")  # doctest: +SKIP
        """
        return prior_predictive(self, draws, seed)

    def ladder(self) -> dict[str, dict[str, Any]]:
        """The family's standard sequence of models, as named changes for `update`."""
        raise InputError("This kind of model has no invariance ladder.")

    def sensitivity(self) -> Sensitivity:
        raise InputError("This kind of model has no prior on differences between groups.")

    def bridge_program(self) -> Program:
        """The program to bridge sample. A family may integrate more out of it than out of `program`."""
        return self.program()

    def checked_bridge_program(self, points: np.ndarray, allowed: float) -> tuple[Program, float]:
        """`bridge_program`, and its quadrature's error at these draws: within `allowed` if it can choose."""
        return self.bridge_program(), 0

    def bridge_points(self, points: np.ndarray) -> np.ndarray:
        """Unconstrained draws of `program`, along the last axis, as draws of `bridge_program`."""
        return points

    @property
    def n_parameters(self) -> int:
        return self.program().size

    def stan_code(self) -> str:
        """The Stan program, with its included functions written out."""
        return self.program().code

    def stan_data(self) -> dict[str, Any]:
        """The data that the Stan program receives."""
        return dict(self.program().data)

    def fit(self, file: str | os.PathLike[str] | None = None, **settings: Any) -> F:
        """Sample the posterior, with the family's `fit_*` options from `chains` to `file`."""
        for name in settings.keys() - SETTINGS:
            raise unknown("sampling option", name, SETTINGS)
        chosen = Settings(**settings)
        self.scope.settle()
        for caution in self.cautions:
            warn(caution)
        fit = self._sample(chosen) if file is None else saving.reused_or_fitted(self, chosen, file)
        fit.warn_unless_converged()
        return fit

    def _sample(self, settings: Settings) -> F:
        return sample(self, settings)

    def learnt(self) -> dict[str, Any]:
        """What sampling added to the model, as plain values and arrays, to be saved with its fit."""
        return {}

    def restored(self, learnt: Mapping[str, Any]) -> Self:
        """The model as it was when it gave `learnt`."""
        return self

    def update(self, **changes: Any) -> Self:
        """A new model with some arguments changed; the rest, data included, stay as they were."""
        scope = Scope(changes.pop("data", self.scope.data), self.scope.remembered)
        return type(self)(**{"data": scope, **self.options, **changes})

    def without(self, rows: np.ndarray) -> Self:
        """The same parameters and priors, with the rows in a boolean mask left out of the likelihood."""
        model = copy.copy(self)
        weights = np.where(rows, 0.0, self.observations.weights)
        model.observations = replace(self.observations, weights=weights)
        return model

    def sections(self) -> list[tuple[str, str]]:
        sections = self.describe() + describe_left_out(self.scope.left_out)
        if self.observations.weighted:
            sections.append(("Weights", "Scaled to the sample size, so the result is a pseudo-posterior."))
        priors = "\n".join(f"{name}: {prior}" for name, prior in self.priors_in_use().items())
        return [*sections, ("Priors", priors), *(("Caution", caution) for caution in self.cautions)]

    def priors_in_use(self) -> dict[str, Prior]:
        return self.priors

    def _printout(self) -> Printout:
        return f"{self.title}, not fitted", self.sections()
