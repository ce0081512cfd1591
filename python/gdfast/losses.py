"""The losses. Each sees only a row's score ``z`` and its target ``y``.

``terms`` serves both NumPy and Numba, and has a twin of the same name in cpp/kernels/losses.hpp.
Its ``shape`` is the loss's own parameter; ``width`` smooths a kink, and is 0 for the true loss.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gdfast._elementary import exp, log, log1p, maximum, minimum, smooth_abs, where
from gdfast._inputs.scalars import check_number
from gdfast._types import Array, Number

__all__ = [
    "Absolute",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Poisson",
    "Quantile",
    "Softmax",
    "Squared",
]


@dataclass(frozen=True)
class Loss:
    """The base of all losses."""

    name: ClassVar[str]
    #: Takes labels, which it sees as 0, 1, 2...
    is_classifier: ClassVar[bool] = False
    #: Has a kink at ``residual == 0``.
    is_kinked: ClassVar[bool] = False
    #: The score is in the units of y; otherwise it has no unit.
    scores_in_units_of_y: ClassVar[bool] = False

    @property
    def shape(self) -> float | tuple[float, ...]:
        return 0.0

    @staticmethod
    def terms(z: Number, y: Number, shape: Number, width: Number) -> tuple[Number, Number]:
        """The loss of each row, and its derivative by z."""
        raise NotImplementedError

    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        """The second derivative, or a positive stand-in where that vanishes."""
        raise NotImplementedError

    def steepest_curvature(self, y: Array, unit: float) -> Array | float:
        """The curvature that safe steps must allow for, given residuals of about `unit`."""
        raise NotImplementedError

    def residual(self, z: Array, y: Array) -> Array:
        return z - y

    def mean(self, z: Array) -> Array:
        """The prediction that a score stands for."""
        return z


def _kink_curvature(residual: Array, width: float) -> Array:
    # The smoothed |r| has curvature 1 / width near the kink and none elsewhere. The tail keeps
    # the matrix definite, and lets rows be felt before a step carries them into the kink.
    nearness = width / np.maximum(np.abs(residual), width)
    return nearness * np.sqrt(nearness) / width


@dataclass(frozen=True)
class Squared(Loss):
    """``(y - z)²``, with no factor of one half."""

    name = "squared"
    scores_in_units_of_y = True

    @staticmethod
    def terms(z: Number, y: Number, shape: Number, width: Number) -> tuple[Number, Number]:
        return (z - y) * (z - y), 2.0 * (z - y)

    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        return np.full_like(z, 2.0)

    def steepest_curvature(self, y: Array, unit: float) -> float:
        return 2.0


@dataclass(frozen=True)
class Absolute(Loss):
    """``|y - z|``: fits the median."""

    name = "absolute"
    is_kinked = True
    scores_in_units_of_y = True

    @staticmethod
    def terms(z: Number, y: Number, shape: Number, width: Number) -> tuple[Number, Number]:
        return smooth_abs(z - y, width)

    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        return _kink_curvature(z - y, width)

    def steepest_curvature(self, y: Array, unit: float) -> float:
        return 1.0 / unit


@dataclass(frozen=True)
class Huber(Loss):
    """``r²/2`` for residuals within ``delta``, and ``delta·(|r| - delta/2)`` beyond.

    ``delta`` is in the units of y; a tuple gives one for each target. None fixes it at 1.345 × the
    normalised median absolute residual of a pilot fit, and ``Model.loss`` then holds that value.
    """

    delta: float | tuple[float, ...] | None = None
    name = "huber"
    scores_in_units_of_y = True

    def __post_init__(self) -> None:
        if self.delta is not None:
            deltas = [check_number("delta", d, above=0.0) for d in np.ravel(self.delta).tolist()]
            object.__setattr__(self, "delta", tuple(deltas) if np.ndim(self.delta) else deltas[0])

    @property
    def shape(self) -> float | tuple[float, ...]:
        assert self.delta is not None
        return self.delta

    @staticmethod
    def terms(z: Number, y: Number, shape: Number, width: Number) -> tuple[Number, Number]:
        reach = maximum(shape, width)
        clipped = minimum(maximum(z - y, -reach), reach)
        derivative = shape / reach * clipped
        return derivative * (z - y - 0.5 * clipped), derivative

    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        return shape * _kink_curvature(z - y, max(shape, width))

    def steepest_curvature(self, y: Array, unit: float) -> float:
        return min(1.0, float(np.max(self.shape)) / unit)


@dataclass(frozen=True)
class Quantile(Loss):
    """``max(q·r, (q - 1)·r)`` with ``r = y - z``: fits the ``q``-th quantile."""

    q: float = 0.5
    name = "quantile"
    is_kinked = True
    scores_in_units_of_y = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "q", check_number("q", self.q, above=0.0, below=1.0))

    @property
    def shape(self) -> float:
        return self.q

    @staticmethod
    def terms(z: Number, y: Number, shape: Number, width: Number) -> tuple[Number, Number]:
        value, slope = smooth_abs(z - y, width)
        return 0.5 * value + (0.5 - shape) * (z - y), 0.5 * slope + (0.5 - shape)

    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        return 0.5 * _kink_curvature(z - y, width)

    def steepest_curvature(self, y: Array, unit: float) -> float:
        return 0.5 / unit


@dataclass(frozen=True)
class Poisson(Loss):
    """``exp(z) - y·z + y·log(y) - y``, half the deviance, for counts. Predicts ``exp(z)``."""

    name = "poisson"

    @staticmethod
    def terms(z: Number, y: Number, shape: Number, width: Number) -> tuple[Number, Number]:
        excess = exp(z) - y
        return excess - y * (z - log(maximum(y, 1e-300))), excess

    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        return np.exp(np.minimum(z, 700.0))

    def steepest_curvature(self, y: Array, unit: float) -> Array:
        return np.maximum(y, float(y.mean()))

    @np.errstate(under="ignore")
    def mean(self, z: Array) -> Array:
        return np.exp(z)


@dataclass(frozen=True)
class Logistic(Loss):
    """``log(1 + exp(z)) - y·z``, for two labels."""

    name = "logistic"
    is_classifier = True

    @staticmethod
    def terms(z: Number, y: Number, shape: Number, width: Number) -> tuple[Number, Number]:
        sign = 1.0 - 2.0 * y
        wrong, small = sign * z, exp(-abs(z))
        miss = where(wrong < 0.0, small, 1.0) / (1.0 + small)
        return maximum(wrong, 0.0) + log1p(small), sign * miss

    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        small = np.exp(-np.abs(z))
        return small / (1.0 + small) ** 2

    def steepest_curvature(self, y: Array, unit: float) -> float:
        return 0.25

    @np.errstate(under="ignore")
    def mean(self, z: Array) -> Array:
        small = np.exp(-np.abs(z))
        return np.where(z < 0.0, small, 1.0) / (1.0 + small)


@dataclass(frozen=True)
class Hinge(Loss):
    """``max(0, 1 - s·z)`` with ``s = ±1``, for two labels: a linear support vector machine."""

    name = "hinge"
    is_classifier = True
    is_kinked = True

    @staticmethod
    def terms(z: Number, y: Number, shape: Number, width: Number) -> tuple[Number, Number]:
        sign = 1.0 - 2.0 * y
        shortfall = 1.0 + sign * z
        value, slope = smooth_abs(shortfall, width)
        return 0.5 * (value + shortfall), 0.5 * sign * (slope + 1.0)

    def curvature(self, z: Array, y: Array, shape: float, width: float) -> Array:
        residual = self.residual(z, y)  # rows many margins away will not be back
        return 0.5 * _kink_curvature(residual, width) / (1.0 + 0.01 * residual * residual) ** 2

    def steepest_curvature(self, y: Array, unit: float) -> float:
        return 0.5

    def residual(self, z: Array, y: Array) -> Array:
        return z - (2.0 * y - 1.0)


@dataclass(frozen=True)
class Softmax(Loss):
    """The cross-entropy of a true multinomial model, for any number of labels."""

    name = "softmax"
    is_classifier = True

    @staticmethod
    def coupled_terms(z: Number, y: Number, classes: int) -> Number:
        """Replace the scores ``z[0]`` to ``z[classes - 1]`` with derivatives; return the loss."""
        top = maximum(z[0], z[1])
        for c in range(2, classes):
            top = maximum(top, z[c])
        own = total = 0.0 * y
        for c in range(classes):
            own = where(y == float(c), z[c] - top, own)
            z[c] = exp(z[c] - top)
            total = total + z[c]
        inverse = 1.0 / total
        for c in range(classes):
            z[c] = z[c] * inverse - where(y == float(c), 1.0, 0.0)
        return log(total) - own

    def steepest_curvature(self, y: Array, unit: float) -> float:
        return 0.5

    @np.errstate(under="ignore")
    def mean(self, z: Array) -> Array:
        odds = z.T.copy()  # NumPy reduces a long axis far faster than a short one
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return odds.T


BY_NAME: dict[str, type[Loss]] = {loss.name: loss for loss in Loss.__subclasses__()}
