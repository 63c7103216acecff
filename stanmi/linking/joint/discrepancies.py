"""How far one-factor models lie from the groups' data: by likelihood, or by a loss on the moments.

Each takes the groups' own parameters as (group, 3, item): the item means, the loadings on a
standardised factor, and the residual variances.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from stanmi.linking.joint.moments import Moments
from stanmi.linking.losses import Loss

MEAN, LOADING, RESIDUAL = range(3)


class Misfit(NamedTuple):
    """The value, its gradient (group, 3, item), and positive curvature (group, 3, item, 3, item)."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


class Discrepancy(Protocol):
    def __call__(self, own: np.ndarray) -> Misfit: ...


def diagonal(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., None] * np.eye(vectors.shape[-1])


def implied_covariances(own: np.ndarray) -> np.ndarray:
    return own[:, LOADING, :, None] * own[:, LOADING, None] + diagonal(own[:, RESIDUAL])


@dataclass(frozen=True)
class Likelihood:
    """Minus the normal log-likelihood of every answer given, with Fisher's information for curvature."""

    moments: Moments

    def __call__(self, own: np.ndarray) -> Misfit:
        value, gradient, curvature = 0.0, np.zeros_like(own), np.zeros((*own.shape, *own.shape[1:]))
        try:
            for block in self.moments.blocks(own[:, MEAN], implied_covariances(own)):
                precision, loadings = block.precision, own[block.group, LOADING, :, None]
                scaled = precision @ loadings
                value += block.deviance / 2
                gradient[:, MEAN] -= block.total(block.pull)
                gradient[:, LOADING] -= block.total((block.excess @ loadings)[..., 0])
                gradient[:, RESIDUAL] -= block.total(block.excess.diagonal(axis1=1, axis2=2)) / 2
                curvature[:, MEAN, :, MEAN] += block.total(precision)
                curvature[:, LOADING, :, LOADING] += block.total(
                    loadings.mT @ scaled * precision + scaled * scaled.mT
                )
                curvature[:, RESIDUAL, :, LOADING] += block.total(scaled * precision)
                curvature[:, RESIDUAL, :, RESIDUAL] += block.total(precision**2) / 2
        except np.linalg.LinAlgError:
            value = np.inf
        curvature[:, LOADING, :, RESIDUAL] = curvature[:, RESIDUAL, :, LOADING].mT
        return Misfit(value, gradient, curvature)


@dataclass(frozen=True)
class MomentLoss:
    """A weighted loss on the misfit of each mean and each distinct covariance (the paper's equation 4).

    The moments are standardised, and `unit` takes their misfit to the scale on which the loss applies.
    """

    means: np.ndarray
    covariances: np.ndarray
    mean_weights: np.ndarray
    covariance_weights: np.ndarray
    unit: np.ndarray
    loss: Loss

    def __call__(self, own: np.ndarray) -> Misfit:
        loadings = own[:, LOADING, :, None]
        # Each covariance appears twice in its matrix, and each variance once.
        halved = self.covariance_weights * (1 + np.eye(len(self.unit))) / 2
        first, mean_slope, mean_bend = self._terms(own[:, MEAN] - self.means, self.unit, self.mean_weights)
        second, slope, bend = self._terms(
            implied_covariances(own) - self.covariances, np.outer(self.unit, self.unit), halved
        )
        variance_slope, variance_bend = (array.diagonal(axis1=1, axis2=2) for array in (slope, bend))

        gradient = np.stack([mean_slope, 2 * (slope @ loadings)[..., 0], variance_slope], axis=1)
        curvature = np.zeros((*own.shape, *own.shape[1:]))
        curvature[:, MEAN, :, MEAN] = diagonal(mean_bend)
        curvature[:, LOADING, :, LOADING] = 2 * (
            diagonal((bend @ loadings**2)[..., 0]) + bend * loadings * loadings.mT
        )
        curvature[:, RESIDUAL, :, RESIDUAL] = diagonal(variance_bend)
        curvature[:, LOADING, :, RESIDUAL] = diagonal(2 * variance_bend * loadings[..., 0])
        curvature[:, RESIDUAL, :, LOADING] = curvature[:, LOADING, :, RESIDUAL]
        return Misfit(first + second, gradient, curvature)

    def _terms(
        self, misfit: np.ndarray, unit: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        value, weight, curvature = self.loss.terms(misfit * unit)
        # Where the loss is concave, a little of the bounding parabola keeps steps downhill.
        scale = weights * unit**2
        return np.sum(weights * value), scale * weight * misfit, scale * np.maximum(curvature, weight / 10)
