"""Maximum likelihood with free means and covariances, which continuous models are measured against."""

import numpy as np

from stanmi.cfa.normal import by_pattern

MOST_ITERATIONS = 500


class Sample:
    """One group's design (a constant, then predictors), weights and pattern of missing answers.

    Its methods take several data sets with that pattern at once, as (sets, rows, items).
    """

    def __init__(self, given: np.ndarray, design: np.ndarray, weights: np.ndarray) -> None:
        self.given, self.design, self.weights = given, design, weights
        self._patterns = [(rows, np.flatnonzero(~given[rows[0]])) for rows in by_pattern(given)]
        self._projection = np.linalg.pinv(design * np.sqrt(weights)[:, None]) * np.sqrt(weights)
        self.rank = int(np.linalg.matrix_rank(design))
        weight = given.astype(float)
        self.covered = weight.T @ weight > 0

    @property
    def n_moments(self) -> int:
        return int(self.rank * len(self.covered) + np.triu(self.covered).sum())

    @property
    def estimable(self) -> bool:
        """With too few people the covariance matrix is singular, and the likelihood has no maximum."""
        return bool(self.given.sum(axis=0).min() > self.rank + self.given.sum(axis=1).max())

    def _expect(
        self, y: np.ndarray, mean: np.ndarray, covariance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The deviance less its constant, the residuals with missing ones predicted, and their spread."""
        whole, log_determinant = np.linalg.inv(covariance), np.linalg.slogdet(covariance)[1]
        residual = np.where(self.given, y - mean, 0)
        deviance, spread = self.weights.sum() * log_determinant, np.zeros_like(covariance)
        for rows, absent in self._patterns:
            if len(absent):
                border = whole[:, absent]
                unknown = np.linalg.inv(border[..., absent])
                residual[:, rows[:, None], absent] = -residual[:, rows] @ border.mT @ unknown
                spread[:, absent[:, None], absent] += self.weights[rows].sum() * unknown
                deviance -= self.weights[rows].sum() * np.linalg.slogdet(unknown)[1]
        return deviance + (residual @ whole * residual).sum(axis=2) @ self.weights, residual, spread

    def deviance(self, y: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        return self._expect(y, mean, covariance)[0]

    def saturate(
        self, y: np.ndarray, mean: np.ndarray, covariance: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The EM algorithm from these starting values. Returns the least deviance, means and covariance."""
        previous = np.array(np.inf)
        for iteration in range(MOST_ITERATIONS):
            deviance, residual, spread = self._expect(y, mean, covariance)
            if np.mean(previous - deviance) < tolerance or (iteration and self.given.all()):
                break
            filled, previous = mean + residual, deviance
            mean = self.design @ (self._projection @ filled)
            residual = filled - mean
            covariance = (residual.mT * self.weights @ residual + spread) / self.weights.sum()
        return deviance, mean, covariance

    def independence_deviance(self, y: np.ndarray) -> float:
        """For one data set (rows, items), with each item its own mean and variance and nothing else."""
        weights = self.weights[:, None] * self.given
        people, y = weights.sum(axis=0), np.nan_to_num(y)
        variance = (weights * (y - (weights * y).sum(axis=0) / people) ** 2).sum(axis=0) / people
        return float(people @ (np.log(variance) + 1))
