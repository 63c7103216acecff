"""Population moments and samples of a one-factor model with known group means and SDs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

GROUPS = pd.Index(["a", "b", "c", "d"])
ITEMS = pd.Index([f"x{i}" for i in range(1, 7)])
FORMULA = "f =~ " + " + ".join(ITEMS)
MEANS = np.array([0, 0.3, -0.5, 0.8])
SDS = np.array([1, 1.2, 0.8, 1.1])
LOADINGS = np.array([0.9, 0.7, 0.8, 0.6, 1.0, 0.75])
INTERCEPTS = np.array([1.0, 2.0, 0.5, 3.0, -1.0, 0.0])


def cells(**values):
    """A group-by-item array that is zero but for cells named as b_x1=0.5."""
    table = pd.DataFrame(0.0, GROUPS, ITEMS)
    for name, value in values.items():
        table.loc[tuple(name.split("_"))] = value
    return table.to_numpy()


NONE = cells()
PARTIAL = cells(b_x1=0.6, c_x2=0.8, d_x5=0.7)
EVERYWHERE = np.random.default_rng(1).normal(0, 0.08, NONE.shape) + PARTIAL


@dataclass
class Population:
    intercept_dif: np.ndarray
    log_loading_dif: np.ndarray | float = 0.0
    tau_equivalent: bool = False

    @property
    def loadings(self):
        return (NONE + (0.8 if self.tau_equivalent else LOADINGS)) * np.exp(self.log_loading_dif)

    @property
    def residual_variances(self):
        return NONE + (0.5 if self.tau_equivalent else np.linspace(0.3, 0.8, len(ITEMS)))

    def configural(self):
        """Loadings and intercepts with the factor standardised in every group."""
        intercepts = INTERCEPTS + self.intercept_dif + MEANS[:, None] * self.loadings
        return tuple(pd.DataFrame(x, GROUPS, ITEMS) for x in (SDS[:, None] * self.loadings, intercepts))

    def moments(self, n=1000):
        loadings, means = self.configural()
        covariances = [
            np.outer(row, row) + np.diag(own)
            for row, own in zip(loadings.to_numpy(), self.residual_variances, strict=True)
        ]
        return {"means": means, "covariances": covariances, "sizes": np.full(len(GROUPS), n), "ddof": 0}

    def sample(self, n, rng):
        moments = self.moments()
        answers = [
            rng.multivariate_normal(mean, covariance, n)
            for mean, covariance in zip(moments["means"].to_numpy(), moments["covariances"], strict=True)
        ]
        return pd.DataFrame(np.vstack(answers), columns=ITEMS).assign(group=GROUPS.repeat(n))


def rho(x, power, eps=0.001):
    return x**2 / (x**2 + eps) if power == 0 else (x**2 + eps) ** (power / 2)


def rho_slope(x, power, eps=0.001):
    return power * x * (x**2 + eps) ** (power / 2 - 1)
