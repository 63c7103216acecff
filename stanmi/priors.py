"""Priors by name. Normal priors are written with SDs."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stanmi.errors import InputError, choice
from stanmi.inputs.answers import number

# Each distribution's arguments. All but a mean must be positive.
ARGUMENTS = {
    "normal": ("mean", "sd"),
    "half_normal": ("sd",),
    "inverse_gamma": ("shape", "scale"),
    "gamma": ("shape", "rate"),
    "lognormal": ("mean", "sd"),
    "lkj": ("shape",),
    "power": ("exponent",),
    "laplace": (),
    "horseshoe": (),
    "fixed": ("value",),
}
SMALLEST, LARGEST = 1e-6, 1e6


@dataclass(frozen=True)
class Prior:
    """A distribution and its arguments. `alternatives` names others that may take its place."""

    distribution: str
    arguments: tuple[float, ...]
    alternatives: tuple[str, ...] = ()

    def __getitem__(self, argument: str) -> float:
        return self.arguments[ARGUMENTS[self.distribution].index(argument)]

    def __repr__(self) -> str:
        return _call(self.distribution, [f"{value:.5g}" for value in self.arguments])

    def widened(self, sd: float) -> "Prior":
        """The same prior with another spread, which is its last argument."""
        return Prior(self.distribution, (*self.arguments[:-1], sd), self.alternatives)


def _call(distribution: str, arguments: Sequence[str]) -> str:
    return f"{distribution}({', '.join(arguments)})" if arguments else distribution


def normal(mean: float, sd: float) -> Prior:
    return Prior("normal", (mean, sd))


def parse_prior(name: str, given: Any, default: Prior) -> Prior:
    """From "normal(0, 1)", a tuple of arguments, or one number: a fixed value if allowed, else an SD."""
    allowed = (default.distribution, *default.alternatives)
    distribution, values = default.distribution, [math.nan]
    if isinstance(given, Prior):
        distribution, values = given.distribution, list(given.arguments)
    elif isinstance(given, str) and (call := re.fullmatch(r"([\w -]+)(?:\((.*)\))?", given.strip())):
        distribution = call[1].strip().lower().replace("-", "_")
        distribution = {"n": "normal", "halfnormal": "half_normal"}.get(distribution, distribution)
        values = [number(value) for value in call[2].split(",")] if call[2] else []
        if not values and distribution == default.distribution == "power":
            values = list(default.arguments)
    elif isinstance(given, numbers.Real) and not isinstance(given, bool):
        if "fixed" in allowed:
            distribution, values = "fixed", [float(given)]
        else:
            values = list(default.widened(float(given)).arguments)
    elif isinstance(given, tuple | list):
        values = [number(value) for value in given]
    arguments = ARGUMENTS[distribution] if distribution in allowed else ()
    if (
        distribution not in allowed
        or len(values) != len(arguments)
        or not all(
            (-LARGEST if argument == "mean" else SMALLEST) <= value <= LARGEST
            for argument, value in zip(arguments, values, strict=True)
        )
    ):
        forms = " or ".join(f"'{_call(form, ARGUMENTS[form])}'" for form in allowed)
        raise InputError(
            f"The prior {name!r} cannot be {given!r}. Write it as {forms}, with a spread from "
            f"{SMALLEST:g} to {LARGEST:g}. The default is '{default}'."
        )
    return Prior(distribution, tuple(values), tuple(form for form in allowed if form != distribution))


def resolve_priors(defaults: Mapping[str, Prior], given: Any) -> dict[str, Prior]:
    if given is None:
        return dict(defaults)
    if not isinstance(given, Mapping):
        name, default = next(iter(defaults.items()))
        raise InputError(f"`priors` must map names to priors, as in {{{name!r}: '{default}'}}.")
    names = [choice("prior", name, defaults) for name in given]
    return {**defaults, **{name: parse_prior(name, given[name], defaults[name]) for name in names}}
