"""Linear models by gradient descent, at the speed of memory."""

import importlib
from typing import TYPE_CHECKING, Any

from gdfast import losses, optimizers, schedules
from gdfast._calculus import loss_and_gradient, max_learning_rate
from gdfast._config import show_config
from gdfast._errors import ConvergenceWarning, DivergenceError
from gdfast._fit import fit
from gdfast._history import History
from gdfast._model import Model
from gdfast._stop import Stop

if TYPE_CHECKING:
    from gdfast._minimize import minimize
    from gdfast._saving import load
    from gdfast._sweep import sweep

__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "History",
    "Model",
    "Stop",
    "fit",
    "load",
    "loss_and_gradient",
    "losses",
    "max_learning_rate",
    "minimize",
    "optimizers",
    "schedules",
    "show_config",
    "sweep",
]

_IMPORTED_ON_FIRST_USE = {"load": "_saving", "minimize": "_minimize", "sweep": "_sweep"}


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return importlib.import_module("gdfast.sklearn")
    if name not in _IMPORTED_ON_FIRST_USE:
        raise AttributeError(f"module 'gdfast' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gdfast.{_IMPORTED_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
