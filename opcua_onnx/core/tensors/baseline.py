"""A baseline: the mean and the covariance of a model's inputs on healthy data, and distances from it."""

import math
from collections.abc import Sequence

import numpy as np

from opcua_onnx.core.tensors.operand import Array

MAX_INPUTS = 256  # a run's distance takes their square in multiplications, on the event loop
_RIDGE = 1e-6  # makes collinear inputs work. It is far below the variance of any real sensor's noise
_CONSTANT = 1e-6  # of an input's size: what FLOAT's rounding may move it by


class Baseline:
    """`limit` is the Mahalanobis distance at which Novelty is 1."""

    def __init__(self, names: Sequence[str], mean: Array, covariance: Array, limit: float = 1) -> None:
        """Raises numpy's LinAlgError for a matrix that is no covariance."""
        self.names, self.mean, self.covariance, self.limit = tuple(names), mean, covariance, limit
        std = np.sqrt(np.maximum(np.diag(covariance), 0))
        least = _CONSTANT * np.where(mean == 0, 1, np.abs(mean))
        constant, std = std < least, np.maximum(std, least)
        correlation = covariance / np.outer(std, std)
        correlation[constant, :] = correlation[:, constant] = 0  # any real change of such an input is novel
        np.fill_diagonal(correlation, 1 + _RIDGE)
        whitening = np.linalg.inv(np.linalg.cholesky(correlation))
        precision = whitening.T @ whitening
        self._whitening = whitening / std / limit
        # Row i gives what the other inputs fail to predict of input i, in standard deviations of that residual.
        self._residuals = precision / np.sqrt(np.diag(precision))[:, None] / std

    def novelty(self, inputs: Array) -> float:
        whitened = self._whitening.dot(inputs - self.mean)
        return math.sqrt(whitened.dot(whitened))

    def novelties(self, rows: Array) -> Array:
        return np.asarray(np.linalg.norm((rows - self.mean) @ self._whitening.T, axis=1))

    def suspect(self, inputs: Array) -> str:
        return self.names[int(np.abs(self._residuals.dot(inputs - self.mean)).argmax())]
