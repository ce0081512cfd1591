"""One row for each loss. Every test that ranges over the losses reads this table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax, xlogy

from gdfast import losses


class LossRow(NamedTuple):
    loss: losses.Loss
    #: The loss of each row and its derivative by the score, from scores and targets.
    value: Callable
    slope: Callable
    #: Noisy targets, from a generator and a true score for each row.
    draw: Callable
    #: The gap to the optimum that the default solver promises.
    tol: float = 1e-8
    #: Scores a row, where the loss couples several.
    classes: int | None = None

    def shapes(self, columns):
        """Of coef and of the intercept."""
        return ((self.classes, columns), (self.classes,)) if self.classes else ((columns,), ())


def quantities(rng, z):
    return z + rng.standard_t(5, z.shape)


def counts(rng, z):
    return rng.poisson(np.exp(np.clip(z, -3, 3) / 2)).astype(float)


def labels(classes):
    def draw(rng, z):
        y = np.argmax(np.outer(z, np.arange(classes)) + rng.gumbel(size=(len(z), classes)), axis=1)
        y[:classes] = np.arange(classes)[: len(y)]
        return y

    return draw


def one_hot(y, z):
    return np.eye(z.shape[1])[y]


LOSSES = {
    row.loss.name: row
    for row in [
        LossRow(losses.Squared(), lambda z, y: (y - z) ** 2, lambda z, y: 2 * (z - y), quantities),
        LossRow(
            losses.Absolute(),
            lambda z, y: abs(y - z),
            lambda z, y: np.sign(z - y),
            quantities,
            tol=1e-4,
        ),
        LossRow(
            losses.Huber(delta=0.7),
            lambda z, y: np.where(abs(y - z) <= 0.7, (y - z) ** 2 / 2, 0.7 * (abs(y - z) - 0.35)),
            lambda z, y: np.clip(z - y, -0.7, 0.7),
            quantities,
        ),
        LossRow(
            losses.Quantile(q=0.8),
            lambda z, y: np.maximum(0.8 * (y - z), -0.2 * (y - z)),
            lambda z, y: np.where(y > z, -0.8, 0.2),
            quantities,
            tol=1e-4,
        ),
        LossRow(
            losses.Poisson(),
            lambda z, y: np.exp(z) - y * z + xlogy(y, y) - y,
            lambda z, y: np.exp(z) - y,
            counts,
        ),
        LossRow(
            losses.Logistic(),
            lambda z, y: np.logaddexp(0, z) - y * z,
            lambda z, y: expit(z) - y,
            labels(2),
        ),
        LossRow(
            losses.Hinge(),
            lambda z, y: np.maximum(0, 1 - (2 * y - 1) * z),
            lambda z, y: np.where((2 * y - 1) * z < 1, 1.0 - 2 * y, 0.0),
            labels(2),
            tol=1e-4,
        ),
        LossRow(
            losses.Softmax(),
            lambda z, y: logsumexp(z, axis=1) - (z * one_hot(y, z)).sum(axis=1),
            lambda z, y: softmax(z, axis=1) - one_hot(y, z),
            labels(3),
            classes=3,
        ),
    ]
}
SQUARED = LOSSES["squared"]

every_loss = pytest.mark.parametrize("row", LOSSES.values(), ids=LOSSES)
