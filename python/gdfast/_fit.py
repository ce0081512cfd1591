"""`gdfast.fit`."""

import time
from collections.abc import Callable
from typing import Any

from gdfast._inputs.data import Schema
from gdfast._inputs.options import Settings, read_controls, read_method, read_order, refuse_unknown
from gdfast._inputs.weights import read_init
from gdfast._model import Model
from gdfast._problem import Problem
from gdfast._setup import pose
from gdfast._stop import Stop
from gdfast._training.driver import Ending
from gdfast._training.train import settle_loss, train, unstarted
from gdfast.losses import Loss
from gdfast.optimizers import Optimizer
from gdfast.schedules import LearningRate


def fit(
    X: Any,
    y: Any = None,
    *,
    loss: str | Loss = "squared",
    l1: float = 0.0,
    l2: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    optimizer: str | Optimizer = "auto",
    learning_rate: LearningRate | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    stop: Stop | None = None,
    init: str | tuple[Any, Any] | Model = "zeros",
    on_divergence: str = "raise",
    shuffle: bool = True,
    seed: int = 0,
    validation: Any = None,
    callback: Callable[[Model], object] | None = None,
    progress: bool | str = "auto",
    backend: str = "auto",
    threads: int | None = None,
    **unknown: Any,
) -> Model:
    """Train a linear model by gradient descent.

    It minimises ``weighted mean of loss(z, y) + l1·Σ|coef| + l2·Σcoef²``, where
    ``z = X·coef + intercept + offset``. With a `learning_rate` it runs the textbook recurrence
    on the data as given. Without one it scales the columns internally and finds the optimum.

    Parameters
    ----------
    X
        Rows × features: an array, a list, a data frame or a sparse matrix. 1-D is one feature.
    y
        A number a row, several (rows × targets), or a label of any type for a classifier.
    loss
        "squared", "absolute", "huber", "quantile", "poisson", "logistic", "softmax", "hinge",
        "cross_entropy" (logistic or softmax, from the labels), or an object from `gdfast.losses`.
    l1, l2
        Penalty strengths. The intercept is never penalised.
    sample_weight
        How much each row counts. Only the ratios matter.
    offset
        Added to each row's score, such as log exposure for counts. `Model.predict` then needs it.
    fit_intercept
        False holds the intercept at 0.
    optimizer
        "gd", "sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "lbfgs", or an object
        from `gdfast.optimizers`. "auto" is "gd" given a rate or a batch size, and else "lbfgs".
    learning_rate
        A number, a schedule (see `gdfast.schedules`), or None to let gdfast choose.
    batch_size
        Rows in each update. None is all of them.
    epochs
        Passes over the data. None runs until converged.
    stop
        Rules that end the run sooner.
    init
        "zeros", "random", ``(coef, intercept)`` or a `Model`.
    on_divergence
        "raise" a `DivergenceError`, or "return" the run that blew up.
    shuffle, seed
        Mini-batches take the rows in a fresh order each epoch, which `seed` fixes.
    validation
        Held-out rows, as ``(X, y)`` or a dict that may add ``sample_weight`` and ``offset``. Their
        loss goes to ``history.validation_loss``, which ``Stop(patience=)`` watches.
    callback
        Called with the `Model` so far after each epoch. Returning True ends the run.
    progress
        "auto" shows a bar after a second, in a terminal or a notebook; True at once, anywhere.
    backend
        "cpp", "numba" or "numpy". "auto" is the first of those that loads.
    threads
        None uses the CPUs that the process may use.

    Examples
    --------
    >>> model = fit([0, 1, 2, 3], [1, 3, 2, 6])
    >>> print(model.coef.round(6), round(model.intercept, 6), model.stop_reason)
    [1.4] 0.9 converged
    """
    started = time.perf_counter()
    refuse_unknown(fit, unknown)
    method = read_method(optimizer, learning_rate, batch_size)
    controls = read_controls(epochs, stop, on_divergence, validation, callback, progress)
    problem, schema, settings, start = prepare(
        X,
        y,
        method,
        read_order(shuffle, seed),
        init,
        loss=loss,
        l1=l1,
        l2=l2,
        sample_weight=sample_weight,
        offset=offset,
        fit_intercept=fit_intercept,
        backend=backend,
        threads=threads,
    )
    return train(problem, schema, settings, controls, start, started)


def prepare(
    X: Any,
    y: Any,
    method: tuple[Optimizer, LearningRate | None, int | None],
    order: tuple[bool, int],
    init: object,
    **posing: Any,
) -> tuple[Problem, Schema, Settings, Ending]:
    """All that defines a new run. `posing` holds the keywords of `pose`."""
    problem, schema = pose(X, y, **posing)
    weights = read_init(init, schema, problem.fit_intercept, seed=order[1])
    problem = settle_loss(problem)
    objective = problem.loss, problem.l1, problem.l2, problem.fit_intercept
    settings = Settings(*objective, *method, *order, posing["backend"], posing["threads"])
    return problem, schema, settings, unstarted(weights)
