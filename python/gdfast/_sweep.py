"""`gdfast.sweep`."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from gdfast._errors import DivergenceError
from gdfast._fit import prepare
from gdfast._inputs.options import read_controls, read_method, read_order, refuse_unknown
from gdfast._inputs.scalars import check_number
from gdfast._model import Model
from gdfast._setup import MOST_WEIGHTS
from gdfast._stop import Stop
from gdfast._training.train import Training
from gdfast._training.verdict import divergence_message, warn_if_short
from gdfast.losses import Loss
from gdfast.optimizers import Optimizer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_RATES = 1024


class Sweep(Sequence[Model]):
    """A `Model` for each learning rate, in the order given."""

    def __init__(
        self, models: Sequence[Model], learning_rates: Sequence[float], advice: str | None
    ) -> None:
        """Not for users. `advice` is for when every model diverged."""
        self._models, self._advice = tuple(models), advice
        self.learning_rates = tuple(learning_rates)

    @property
    def best(self) -> Model:
        """The model with the lowest validation loss, or without validation, final loss."""
        return self._models[self._best_index()]

    @property
    def best_rate(self) -> float:
        return self.learning_rates[self._best_index()]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each rate's loss by epoch, and return the axes. Needs the extra ``plot``."""
        from gdfast._plots import plot_sweep

        return plot_sweep(self, ax)

    def _best_index(self) -> int:
        sound = [index for index, model in enumerate(self) if model.stop_reason != "diverged"]
        if not sound:
            raise DivergenceError(f"every rate diverged. Even the smallest: {self._advice}", self)
        return min(sound, key=lambda index: np.nan_to_num(_score(self[index]), nan=np.inf))

    @overload
    def __getitem__(self, index: int) -> Model: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Model]: ...
    def __getitem__(self, index: int | slice) -> Model | Sequence[Model]:
        return self._models[index]

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        is_validated = any(model.history.validation_loss is not None for model in self)
        best = None if self._advice else self.best
        measure = "validation loss" if is_validated else "final loss"
        lines = [f"{'rate':>10} {measure:>16} {'epochs':>8}  stop_reason"]
        lines += [
            f"{rate:>10.4g} {_score(model):>16.6g} {model.epochs_run:>8,}  {model.stop_reason}"
            + " (best)" * (model is best)
            for rate, model in zip(self.learning_rates, self, strict=True)
        ]
        return "\n".join(lines)


def _score(model: Model) -> float:
    losses = model.history.validation_loss
    if losses is None:
        return model.final_loss
    # Under patience a model holds the weights of its best epoch.
    return float(np.nanmin(losses) if model._ending.last else losses[-1])


def sweep(
    X: Any,
    y: Any = None,
    learning_rates: Iterable[float] | None = None,
    *,
    loss: str | Loss = "squared",
    l1: float = 0.0,
    l2: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    optimizer: str | Optimizer = "auto",
    batch_size: int | None = None,
    epochs: int | None = None,
    stop: Stop | None = None,
    init: str | tuple[Any, Any] | Model = "zeros",
    shuffle: bool = True,
    seed: int = 0,
    validation: Any = None,
    callback: Callable[[Model], object] | None = None,
    progress: bool | str = "auto",
    backend: str = "auto",
    threads: int | None = None,
    **unknown: Any,
) -> Sweep:
    """Train a model for each learning rate, in shared passes over the data.

    The options are `gdfast.fit`'s, and each model is the one that it would return. Stop rules and
    the callback apply to each model apart. One that blows up raises nothing: its ``stop_reason``
    is ``"diverged"``.

    Examples
    --------
    >>> models = sweep([0, 1, 2, 3], [1, 3, 2, 6], [0.01, 0.1, 1.0], epochs=50)
    >>> models.best_rate, [model.stop_reason for model in models]
    (0.1, ['epochs', 'epochs', 'diverged'])
    """
    started = time.perf_counter()
    refuse_unknown(sweep, unknown)
    rates = _read_rates(learning_rates)
    method = read_method(optimizer, rates[0], batch_size)
    controls = read_controls(epochs, stop, "return", validation, callback, progress)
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
    if len(rates) * start.final.weights.size > MOST_WEIGHTS:
        raise ValueError(
            f"{len(rates)} models of {start.final.weights.size:,} weights are over the limit of "
            f"{MOST_WEIGHTS:,} in all; sweep fewer rates at a time"
        )
    each = [replace(settings, learning_rate=rate) for rate in rates]

    def conclude(models: Sequence[Model]) -> Sweep:
        if all(model.stop_reason == "diverged" for model in models):
            gentlest = rates.index(min(rates))
            advice = divergence_message(problem, each[gentlest], models[gentlest]._ending)
            return Sweep(models, rates, advice)
        result = Sweep(models, rates, None)
        # That the other rates fall short is what a sweep is there to show.
        if all(model.stop_reason != "interrupted" for model in models):
            warn_if_short(settings, result.best._ending, controls.epochs is None)
        return result

    return Training(problem, schema, each, controls, start).run(started, conclude)


def _read_rates(given: Any) -> list[float]:
    if given is None:
        raise TypeError(
            "learning_rates is missing: call sweep(X, y, [0.01, 0.1]), or for chunks "
            "sweep(chunks, learning_rates=[0.01, 0.1])"
        )
    if isinstance(given, str) or not np.iterable(given):
        raise TypeError(
            f"learning_rates must be a list of numbers, such as [0.01, 0.1], not {given!r}"
        )
    rates = [
        check_number(f"learning_rates[{index}]", rate, above=0.0)
        for index, rate in zip(range(_MOST_RATES + 1), given, strict=False)
    ]
    if not 1 <= len(rates) <= _MOST_RATES:
        raise ValueError(f"learning_rates must hold from 1 to {_MOST_RATES:,} rates")
    return rates
