"""`gdfast.minimize`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gdfast._inputs.options import read_controls, read_method, read_order, refuse_unknown
from gdfast._minimize.function import Function
from gdfast._minimize.inputs import read_function, read_validation
from gdfast._minimize.probes import require_sound_start
from gdfast._minimize.result import Result
from gdfast._minimize.search import SearchRun
from gdfast._minimize.steps import GivenRate, OwnRate
from gdfast._minimize.verdict import conclude
from gdfast._stop import Stop
from gdfast._training.driver import Ending, Steering, drive
from gdfast._training.run import Run
from gdfast._training.train import unstarted
from gdfast.optimizers import LBFGS, Optimizer
from gdfast.schedules import LearningRate

#: With no `epochs`, a run may call the function about this often, and take at least these epochs.
_CAP_CALLS, _LEAST_CAP = 200_000, 1000


def minimize(
    function: Callable[..., Any],
    x0: Any,
    *,
    gradient: Callable[..., Any] | bool | None = None,
    data: Any = None,
    optimizer: str | Optimizer = "auto",
    learning_rate: LearningRate | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    stop: Stop | None = None,
    on_divergence: str = "raise",
    shuffle: bool = True,
    seed: int = 0,
    validation: Any = None,
    callback: Callable[[Result], object] | None = None,
    progress: bool | str = "auto",
    **unknown: Any,
) -> Result:
    """Descend any function from `x0`, to the bottom of a valley.

    With a `learning_rate` it runs the textbook recurrence. Without one it finds its own steps.

    Parameters
    ----------
    function
        ``function(x)`` returns a number. With `data`, ``function(x, *batch)`` returns the mean
        over the batch's rows.
    x0
        A number, or an array of any shape.
    gradient
        A function of the same arguments that returns an array in the shape of x; True if
        `function` returns ``(value, gradient)``; or None for finite differences, which cost two
        calls for each entry of x.
    data
        A tuple of arrays with the same rows, such as ``(X, y)``.
    validation
        Held-out rows, in the form of `data`.
    optimizer, learning_rate, batch_size, epochs, stop, on_divergence, shuffle, seed, progress
        As in `gdfast.fit`. Without `batch_size`, an epoch is one step.
    callback
        Called with the result so far after each epoch. Returning True ends the run.

    Examples
    --------
    >>> result = minimize(lambda w: (w - 3) ** 2, 0.0, learning_rate=0.1, epochs=20)
    >>> print(f"{result.x:.4f} {result.final_loss:.4f}")
    2.9654 0.0012
    """
    started = time.perf_counter()
    refuse_unknown(minimize, unknown)
    rule, rate, size = read_method(optimizer, learning_rate, batch_size)
    controls = read_controls(epochs, stop, on_divergence, validation, callback, progress)
    shuffle, seed = read_order(shuffle, seed)
    objective, x = read_function(function, gradient, x0, data, size)
    validate = None if validation is None else read_validation(objective, data, validation)
    last_epoch = controls.epochs or _epoch_cap(objective, x.size)
    with np.errstate(all="ignore"):
        start = objective.at(x)
        require_sound_start(objective, start)

    def begin() -> Run:
        if isinstance(rule, LBFGS):
            return SearchRun(objective, start, controls.stop.tol, rule.memory)
        common = objective, start, rule, seed if shuffle else None
        default_tol = 1e-2 if objective.batch_size else 1e-6
        if rate is None:
            return OwnRate(*common, last_epoch, controls.stop.tol or default_tol)
        return GivenRate(*common, rate, controls.tol(default_tol))

    def present(_: int, ending: Ending) -> Result:
        return Result(objective, rule.name, ending)

    steering = Steering(controls, last_epoch, started, validate, present)
    finish = partial(conclude, objective, rule, rate, start, controls)
    return drive(begin, steering, finish, [unstarted(x[None])])


def _epoch_cap(objective: Function, size: int) -> int:
    steps = objective.rows / (objective.batch_size or objective.rows)
    calls = 2 * size + 1 if objective.gradient is None else 2
    return max(_LEAST_CAP, int(_CAP_CALLS / (steps * calls)))
