"""Learning rates that change over a run.

A schedule is any function from an array of update numbers, counted from 0 across epochs, to the
rates for those updates. Pass one as ``learning_rate``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gdfast._inputs.scalars import check_count, check_number
from gdfast._types import Array, Indices

__all__ = ["CosineDecay", "ExponentialDecay", "InverseTimeDecay", "StepDecay", "WarmUp"]

LearningRate: TypeAlias = float | Callable[[Indices], Any]


@dataclass(frozen=True)
class StepDecay:
    """``rate · factor ** (t // every)``

    >>> StepDecay(0.1, factor=0.5, every=2)(np.arange(5))
    array([0.1  , 0.1  , 0.05 , 0.05 , 0.025])
    """

    rate: float
    factor: float
    every: int

    def __post_init__(self) -> None:
        check_number("rate", self.rate, above=0.0)
        check_number("factor", self.factor, above=0.0, at_most=1.0)
        check_count("every", self.every)

    def __call__(self, steps: Indices) -> Array:
        return self.rate * np.float64(self.factor) ** (steps // self.every)


@dataclass(frozen=True)
class ExponentialDecay(StepDecay):
    """``rate · factor ** (t / every)``

    >>> ExponentialDecay(0.1, factor=0.25, every=2)(np.arange(3))
    array([0.1  , 0.05 , 0.025])
    """

    every: int = 1

    def __call__(self, steps: Indices) -> Array:
        return self.rate * np.float64(self.factor) ** (steps / self.every)


@dataclass(frozen=True)
class InverseTimeDecay:
    """``rate / (1 + decay · t)``

    >>> InverseTimeDecay(0.6, decay=1.0)(np.arange(3))
    array([0.6, 0.3, 0.2])
    """

    rate: float
    decay: float

    def __post_init__(self) -> None:
        check_number("rate", self.rate, above=0.0)
        check_number("decay", self.decay, at_least=0.0)

    def __call__(self, steps: Indices) -> Array:
        return self.rate / (1.0 + np.float64(self.decay) * steps)


@dataclass(frozen=True)
class CosineDecay:
    """Half a cosine wave from ``rate`` down to ``final`` over ``steps`` updates, then ``final``.

    >>> CosineDecay(0.1, steps=2)(np.arange(4))
    array([0.1 , 0.05, 0.  , 0.  ])
    """

    rate: float
    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        check_number("rate", self.rate, above=0.0)
        check_count("steps", self.steps)
        check_number("final", self.final, at_least=0.0)

    def __call__(self, steps: Indices) -> Array:
        wave: Array = np.cos(np.pi * np.minimum(steps / self.steps, 1.0))
        return self.final + (self.rate - self.final) * 0.5 * (1.0 + wave)


@dataclass(frozen=True)
class WarmUp:
    """A straight climb over ``steps`` updates, and then ``rate``: a number or another schedule.

    >>> WarmUp(StepDecay(0.1, factor=0.5, every=1), steps=2)(np.arange(4))
    array([0.05, 0.1 , 0.1 , 0.05])
    """

    rate: LearningRate
    steps: int

    def __post_init__(self) -> None:
        if not callable(self.rate):
            check_number("rate", self.rate, above=0.0)
        check_count("steps", self.steps)

    def __call__(self, steps: Indices) -> Array:
        climb: Array = np.minimum((steps + 1) / self.steps, 1.0)
        return climb * rates_at(self.rate, np.maximum(steps - self.steps, 0))


def rates_at(learning_rate: LearningRate, steps: Indices) -> Array:
    """The checked rate for each of the steps."""
    if not callable(learning_rate):
        return np.full(np.shape(steps), learning_rate, dtype=np.float64)
    if isinstance(learning_rate, np.vectorize):
        # It takes its type from the first rate, so a whole number there would truncate the rest.
        learning_rate = np.vectorize(learning_rate.pyfunc, otypes=[float])
    try:
        given = np.asarray(learning_rate(steps), dtype=np.float64)
        rates = np.ascontiguousarray(np.broadcast_to(given, np.shape(steps)))
    except (TypeError, ValueError) as error:
        raise ValueError(
            "learning_rate must turn an array of update numbers into an array of as many rates; "
            f"write it with np.where and np.exp, or wrap it in np.vectorize. It failed: {error}"
        ) from error
    if not (usable := np.isfinite(rates) & (rates >= 0.0)).all():
        bad = usable.argmin()
        raise ValueError(
            f"learning_rate gave {rates[bad]} for update {np.ravel(steps)[bad]}; "
            "a schedule's rates must be finite and not negative"
        )
    return rates
