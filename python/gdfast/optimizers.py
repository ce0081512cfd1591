"""The optimizers. An update rule sees only the gradient and its own two moments.

Formulas and defaults follow ``torch.optim``. ``move`` serves both NumPy and Numba, and has a twin
in cpp/kernels/rules.hpp.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gdfast._elementary import decayed, sqrt
from gdfast._inputs.scalars import check_count, check_number
from gdfast._types import Number

__all__ = ["GD", "LBFGS", "AdaGrad", "Adam", "Momentum", "Nesterov", "Optimizer", "RMSProp"]

#: Direction, gain, and the new first and second moments. The weights move by ``-rate *
#: direction``. Under a steady gradient, ``direction = gain * gradient``, which scales l1's step.
Move = tuple[Number, Number, Number, Number]


class Constants(NamedTuple):
    first_decay: Number
    second_decay: Number
    epsilon: Number
    #: ``1 / (1 - decay**t)``
    first_correction: Number
    second_correction: Number


@dataclass(frozen=True)
class Optimizer:
    """The base of all optimizers."""

    name: ClassVar[str]
    #: Divides by the gradient's own size, so that the rate is a distance.
    is_adaptive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "epsilon":
                checked = check_number(name, value, above=0.0)
            elif name == "memory":
                checked = check_count(name, value)
            else:
                checked = check_number(name, value, at_least=0.0, below=1.0)
            object.__setattr__(self, name, checked)

    @property
    def settings(self) -> tuple[float, float, float]:
        """The first moment's decay, the second's, and epsilon."""
        return 0.0, 0.0, 0.0

    @staticmethod
    def move(gradient: Number, first: Number, second: Number, k: Constants) -> Move:
        raise NotImplementedError


@dataclass(frozen=True)
class GD(Optimizer):
    """Plain descent: ``w -= rate·g``."""

    name = "gd"

    @staticmethod
    def move(gradient: Number, first: Number, second: Number, k: Constants) -> Move:
        return gradient, 1.0, first, second


@dataclass(frozen=True)
class Momentum(Optimizer):
    """Polyak's heavy ball (1964): ``b = momentum·b + g``, then ``w -= rate·b``."""

    momentum: float = 0.9
    name = "momentum"

    @property
    def settings(self) -> tuple[float, float, float]:
        return self.momentum, 0.0, 0.0

    @staticmethod
    def move(gradient: Number, first: Number, second: Number, k: Constants) -> Move:
        first = decayed(first, k.first_decay) + gradient
        return first, 1.0 / (1.0 - k.first_decay), first, second


@dataclass(frozen=True)
class Nesterov(Momentum):
    """Momentum that looks ahead (Sutskever et al. 2013): ``w -= rate·(g + momentum·b)``."""

    name = "nesterov"

    @staticmethod
    def move(gradient: Number, first: Number, second: Number, k: Constants) -> Move:
        first = decayed(first, k.first_decay) + gradient
        return gradient + k.first_decay * first, 1.0 / (1.0 - k.first_decay), first, second


@dataclass(frozen=True)
class AdaGrad(Optimizer):
    """Duchi, Hazan and Singer (2011): ``v += g²``, then ``w -= rate·g / (√v + epsilon)``."""

    epsilon: float = 1e-10
    name = "adagrad"
    is_adaptive = True

    @property
    def settings(self) -> tuple[float, float, float]:
        return 0.0, 0.0, self.epsilon

    @staticmethod
    def move(gradient: Number, first: Number, second: Number, k: Constants) -> Move:
        second = second + gradient * gradient
        gain = 1.0 / (sqrt(second) + k.epsilon)
        return gain * gradient, gain, first, second


@dataclass(frozen=True)
class RMSProp(Optimizer):
    """Tieleman and Hinton (2012): AdaGrad with ``v = decay·v + (1 - decay)·g²``."""

    decay: float = 0.99
    epsilon: float = 1e-8
    name = "rmsprop"
    is_adaptive = True

    @property
    def settings(self) -> tuple[float, float, float]:
        return 0.0, self.decay, self.epsilon

    @staticmethod
    def move(gradient: Number, first: Number, second: Number, k: Constants) -> Move:
        second = decayed(second, k.second_decay) + (1.0 - k.second_decay) * gradient * gradient
        gain = 1.0 / (sqrt(second) + k.epsilon)
        return gain * gradient, gain, first, second


@dataclass(frozen=True)
class Adam(Optimizer):
    """Kingma and Ba (2015): ``w -= rate·m / (√v + epsilon)``.

    ``m`` and ``v`` are running means of ``g`` and ``g²``, corrected for their start at zero.
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    name = "adam"
    is_adaptive = True

    @property
    def settings(self) -> tuple[float, float, float]:
        return self.beta1, self.beta2, self.epsilon

    @staticmethod
    def move(gradient: Number, first: Number, second: Number, k: Constants) -> Move:
        first = decayed(first, k.first_decay) + (1.0 - k.first_decay) * gradient
        second = decayed(second, k.second_decay) + (1.0 - k.second_decay) * gradient * gradient
        gain = 1.0 / (sqrt(second * k.second_correction) + k.epsilon)
        return gain * first * k.first_correction, gain, first, second


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """Preconditioned L-BFGS (Liu and Nocedal 1989) over the last ``memory`` steps.

    It uses the full batch and finds its own steps, so it takes no learning rate.
    """

    memory: int = 20
    name = "lbfgs"


BY_NAME: dict[str, type[Optimizer]] = {
    optimizer.name: optimizer
    for optimizer in (GD, Momentum, Nesterov, AdaGrad, RMSProp, Adam, LBFGS)
}
