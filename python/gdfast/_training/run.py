"""What the driver asks of a solver."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gdfast._backends.base import State
from gdfast._types import Array


class Wanted(NamedTuple):
    """Which of the larger records the driver will read."""

    weights: bool
    gradients: bool


class Epochs(NamedTuple):
    """An entry for each epoch that ended, and within it for each model. In the data's units."""

    loss: Array
    #: At the epoch's first step.
    rate: Array
    #: After the epoch.
    weights: Array | None
    #: Of the whole objective, before the epoch.
    gradients: Array | None

    def part(self, which: Any) -> "Epochs":
        weights, gradients = (None if field is None else field[which] for field in self[2:])
        return Epochs(self.loss[which], self.rate[which], weights, gradients)


#: What a run of one model reports from a slice in which no epoch ended.
NO_EPOCHS = Epochs(np.empty((0, 1)), np.empty((0, 1)), None, None)


def one_epoch(loss: float, rate: float, weights: Array, gradient: Array | None) -> Epochs:
    """Of one model, whose weights and gradient have a row for each output."""
    gradients = None if gradient is None else gradient[None, None]
    return Epochs(np.array([[loss]]), np.array([[rate]]), weights[None, None], gradients)


class Final(NamedTuple):
    """Where one model stands."""

    weights: Array
    steps: int
    #: The objective at those weights, if the solver happens to know it.
    objective: float | None = None
    #: What carries the run on, bit for bit.
    state: State | None = None


class Run(ABC):
    """One or more models in training."""

    #: Never changed in place, so the driver rewinds by putting an earlier one back.
    state: Any
    #: For each model: None, or "converged", "separable", "stalled" or "diverged".
    outcomes: list[str | None]

    @property
    @abstractmethod
    def epoch(self) -> int:
        """How many epochs have ended."""

    @property
    def position(self) -> float:
        """`epoch`, and the share of the next one that is done, if the run can tell."""
        return self.epoch

    @abstractmethod
    def advance(self, epochs: int, wanted: Wanted) -> Epochs:
        """Some tens of milliseconds of work: up to that many whole epochs, or part of one."""

    @abstractmethod
    def final(self, model: int) -> Final: ...
