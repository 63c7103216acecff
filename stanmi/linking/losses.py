"""The smoothed power losses that alignment, Haberman linking and robust joint estimation share."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmi.errors import InputError, number_between, quote, warn

# Annealing divides eps by at most this at each stage.
COOLING = 4.0


@dataclass(frozen=True)
class Loss:
    """(x^2 + eps)^(power / 2), which smooths |x|^power. Power 0 is x^2 / (x^2 + eps), a smoothed count."""

    power: float
    eps: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._value(x * x + self.eps)

    def __str__(self) -> str:
        return f"power {self.power:g}, eps {self.eps:g}"

    @property
    def convex(self) -> bool:
        return self.power >= 1

    def terms(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The loss, its slope divided by x, and its second derivative.

        The second is the curvature of a parabola that touches the loss at x and lies above it elsewhere.
        """
        smoothed = x * x
        smoothed += self.eps
        value = self._value(smoothed)
        inverse = 1 / smoothed
        if self.power == 0:
            weight, bend = 2 * self.eps * inverse * inverse, 4.0
        else:
            weight, bend = self.power * value * inverse, 2 - self.power
        # In place, as this is the inner loop of every estimator: weight * (1 - bend * x^2 / smoothed).
        inverse *= bend * self.eps
        inverse += 1 - bend
        inverse *= weight
        return value, weight, inverse

    def annealing(self, variance: float) -> list["Loss"]:
        """Ever sharper losses, from one that is nearly convex for residuals of this variance to this one."""
        if self.power == 2 or variance <= self.eps:
            return [self]
        stages = int(np.ceil(np.log(variance / self.eps) / np.log(COOLING)))
        return [Loss(self.power, eps) for eps in np.geomspace(variance, self.eps, stages + 1)]

    def warn_if_blunt(self, size: float, what: str) -> None:
        """Within the square root of eps every power acts as a square, so small units undo a robust loss."""
        if self.power < 2 and size**2 < 4 * self.eps:
            warn(
                f"eps={self.eps:g} is large beside {what}, which are about {size:.2g}, so power "
                f"{self.power:g} acts much like least squares. Rescale the items or lower `eps`."
            )

    def _value(self, smoothed: np.ndarray) -> np.ndarray:
        if self.power == 0:
            return 1 - self.eps / smoothed
        # Two square roots are much faster than one power.
        return np.sqrt(np.sqrt(smoothed)) if self.power == 0.5 else smoothed ** (self.power / 2)


SQUARES = Loss(2, 1e-12)


def read_loss(power: Any, eps: Any) -> Loss:
    if isinstance(power, bool) or not isinstance(power, numbers.Real) or not 0 <= float(power) <= 2:
        raise InputError(f"`power` must be a number from 0 to 2, not {quote(power)}.")
    return Loss(float(power), number_between("eps", eps, 1e-13, np.inf))
