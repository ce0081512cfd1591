"""Linear models by gradient descent, at the speed of memory."""

from gdfast import losses, optimizers, schedules
from gdfast._calculus import loss_and_gradient, max_learning_rate
from gdfast._config import show_config
from gdfast._errors import ConvergenceWarning, DivergenceError
from gdfast._fit import fit
from gdfast._history import History
from gdfast._model import Model
from gdfast._stop import Stop

__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "History",
    "Model",
    "Stop",
    "fit",
    "loss_and_gradient",
    "losses",
    "max_learning_rate",
    "optimizers",
    "schedules",
    "show_config",
]
