"""Default priors, and the family of priors on a group's deviation from the common value."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from scipy.special import gammaln

from stanmi.errors import InputError
from stanmi.priors import Prior, normal, resolve_priors

# In units of each item's pooled SD, about its pooled mean.
CONTINUOUS = {
    "loading": normal(0, 1.5),
    "intercept": normal(0, 2),
    "residual_sd": Prior("gamma", (2, 2)),
    "residual_correlation": normal(0, 0.75),
}
# In units of the reference group's residual SD.
ORDINAL = {
    "loading": normal(0, 1.5),
    "threshold": normal(0, 2.5),
    "threshold_difference": normal(0, 1),
    "intercept": normal(0, 1.5),
    "residual_sd": Prior("lognormal", (0, 0.5)),
}
BOTH = {
    "factor_mean": normal(0, 2),
    "factor_sd": Prior("lognormal", (0, 0.75)),
    "factor_correlation": Prior("lkj", (1,)),
    "regression": normal(0, 1),
    "alignment": Prior("power", (0.5,), ("laplace", "horseshoe")),
    "difference_scale": Prior("half_normal", (0.25,), ("fixed",)),
}
LOWEST_POWER = 0.25


@dataclass(frozen=True)
class Kernel:
    """The density of u = deviation / difference_scale.

    It is exp(-(u^2 + smoothing)^(power / 2)), unless `spreads` and `shares` give a mixture of normals.
    `spread` is the SD of the normal density that is as sharp, by Fisher's information.
    """

    log_normaliser: float
    spread: float
    power: float = 2
    smoothing: float = 0
    spreads: np.ndarray = field(default_factory=lambda: np.empty(0))
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def heavy_tailed(self) -> bool:
        return self.power < 1 or len(self.spreads) > 0

    def stan_data(self) -> dict[str, Any]:
        return {
            "spread_per_scale": self.spread,
            "power": self.power,
            "smoothing": self.smoothing,
            "n_spreads": len(self.spreads),
            "mixture_spread": self.spreads,
            "mixture_share": self.shares,
        }


@cache
def power_kernel(power: float) -> Kernel:
    """With power 2 a deviation has SD scale / sqrt(2), so the difference of any two has SD `scale`."""
    if power >= 1:
        information = np.exp(2 * np.log(power) + gammaln(2 - 1 / power) - gammaln(1 / power))
        return Kernel(float(np.log(2) + gammaln(1 + 1 / power)), float(information**-0.5), power)
    # With u = sinh(t) the integrands are smooth and short-tailed, where the trapezoid rule is exact.
    t, step = np.linspace(-30, 30, 2401, retstep=True)
    mass = np.exp(-(np.cosh(t) ** power)) * np.cosh(t) * step
    slope = power * np.sinh(t) * np.cosh(t) ** (power - 2)
    return Kernel(float(np.log(mass.sum())), float((mass @ slope**2 / mass.sum()) ** -0.5), power, 1)


def horseshoe_kernel() -> Kernel:
    """The half-Cauchy local scale is summed out on a grid, whose first point rounds off the pole at zero."""
    spreads = np.exp(np.arange(-2, 7.1, 0.75))
    borders = np.sqrt(spreads[1:] * spreads[:-1])
    shares = np.diff(np.arctan([0, *borders, np.inf])) * 2 / np.pi
    return Kernel(0.5 * np.log(2 * np.pi), 0.55, spreads=spreads, shares=shares)


def read_priors(given: Any, ordinal: bool, level: str) -> tuple[dict[str, Prior], Kernel]:
    defaults = (ORDINAL if ordinal else CONTINUOUS) | BOTH
    shape = resolve_priors(defaults, given)["alignment"]
    if shape.distribution == "power" and not LOWEST_POWER <= shape["exponent"] <= 2:
        raise InputError(f"The prior 'alignment' needs an exponent from {LOWEST_POWER} to 2, not '{shape}'.")
    kernel = power_kernel(2)
    if level == "alignment":
        power = shape["exponent"] if shape.distribution == "power" else 1
        kernel = horseshoe_kernel() if shape.distribution == "horseshoe" else power_kernel(power)
        # Whatever the shape, the default then expects deviations of about the same size.
        defaults["difference_scale"] = BOTH["difference_scale"].widened(float(f"{0.15 / kernel.spread:.1g}"))
    return resolve_priors(defaults, given), kernel
