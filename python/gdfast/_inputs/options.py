"""`fit`'s keywords, checked and sorted into what defines a run and what steers it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdfast import optimizers
from gdfast._inputs.scalars import check_choice, check_count, check_flag, check_number, suggestion
from gdfast._stop import Stop
from gdfast.losses import Loss
from gdfast.optimizers import GD, LBFGS, Optimizer
from gdfast.schedules import LearningRate

_OPTIMIZER_NAMES = ("auto", *optimizers.BY_NAME, "sgd")
_NO_RULES = Stop()
_DATA_ARGUMENTS = ("X", "y", "sample_weight", "offset")

#: What other libraries call our options.
_OUR_NAMES = {
    "learning_rate=": ("lr", "eta", "eta0", "rate", "step_size", "learning_rate_init"),
    "epochs=": ("max_iter", "n_iter", "n_epochs", "num_epochs", "iterations", "max_epochs"),
    "l2= or l1= for the penalty (scikit-learn's alpha is 2·l2), or learning_rate=": ("alpha",),
    "l2= or l1=": ("C", "penalty", "l1_ratio", "weight_decay", "regularization", "lambda_"),
    "stop=gdfast.Stop(tol=...)": ("tol", "tolerance"),
    "stop=gdfast.Stop(patience=...) with validation=": ("patience", "early_stopping"),
    "optimizer=gdfast.optimizers.Momentum(...)": ("momentum",),
    "loss=gdfast.losses.Huber(delta=...)": ("delta",),
    "loss=gdfast.losses.Quantile(q=...)": ("q", "quantile"),
    "optimizer=": ("solver", "method"),
    "seed=": ("random_state",),
    "threads=": ("n_jobs", "n_threads", "num_threads"),
    "sample_weight=": ("weight", "weights", "class_weight"),
    "validation=(X, y)": ("validation_data", "eval_set", "validation_fraction", "validation_split"),
    "progress=": ("verbose",),
    "gradient=": ("jac", "grad", "fprime"),
    "data=": ("args",),
    "init=": ("warm_start", "coef_init"),
}


@dataclass(frozen=True)
class Settings:
    """What defines a run, apart from its data and its start."""

    loss: Loss
    l1: float
    l2: float
    fit_intercept: bool
    optimizer: Optimizer
    learning_rate: LearningRate | None
    batch_size: int | None
    shuffle: bool
    seed: int
    #: As requested, so possibly "auto" and None.
    backend: str
    threads: int | None

    @property
    def shuffle_seed(self) -> int | None:
        return self.seed if self.shuffle else None


@dataclass(frozen=True)
class Controls:
    """What steers a run, and may differ when it is resumed."""

    epochs: int | None
    stop: Stop
    on_divergence: str
    validation: Any = None
    callback: Callable[[Any], object] | None = None
    progress: bool | str = False

    def tol(self, default: float) -> float | None:
        """For a run at a given rate. The default must not forestall a limit of the user's own."""
        is_limited = self.epochs is not None or self.stop.tests_progress
        return self.stop.tol or (None if is_limited else default)


def refuse_unknown(function: Callable[..., Any], unknown: Mapping[str, Any]) -> None:
    for name in unknown:
        options = list(function.__kwdefaults__ or ())
        ours = [
            use
            for use, theirs in _OUR_NAMES.items()
            if name in theirs and use.partition("=")[0] in options
        ]
        hint = f" Use {ours[0]}." if ours else suggestion(name, options)
        raise TypeError(
            f"{function.__name__}() has no option {name!r}.{hint} It takes: {', '.join(options)}."
        )


def read_method(
    optimizer: object, learning_rate: Any, batch_size: object
) -> tuple[Optimizer, LearningRate | None, int | None]:
    size = None if batch_size is None else check_count("batch_size", batch_size)
    rate = learning_rate
    if rate is not None and not callable(rate):
        rate = check_number("learning_rate", rate, above=0.0)
    if type(optimizer) in optimizers.BY_NAME.values() and isinstance(optimizer, Optimizer):
        chosen = optimizer
    elif (name := check_choice("optimizer", optimizer, _OPTIMIZER_NAMES)) == "sgd":
        chosen, size = GD(), size or 1
    elif name == "auto":
        chosen = LBFGS() if rate is None and size is None else GD()
    else:
        chosen = optimizers.BY_NAME[name]()
    if isinstance(chosen, LBFGS) and (rate is not None or size is not None):
        ignored = "batch_size" if rate is None else "learning_rate"
        raise ValueError(
            f"'lbfgs' takes the full batch and finds its own steps, so it would ignore {ignored}; "
            "leave that out, or choose another optimizer"
        )
    return chosen, rate, size


def read_controls(
    epochs: object,
    stop: object,
    on_divergence: object,
    validation: Any = None,
    callback: Any = None,
    progress: object = False,
) -> Controls:
    stop = _NO_RULES if stop is None else stop
    if not isinstance(stop, Stop):
        raise TypeError(f"stop must be a gdfast.Stop, such as Stop(tol=1e-6), not {stop!r}")
    if stop.patience and validation is None:
        raise ValueError(
            "Stop(patience=) watches the validation loss, so it needs validation=(X, y)"
        )
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the result so far, not {callback!r}")
    if not (isinstance(progress, (bool, np.bool_)) or progress == "auto"):
        raise ValueError(f"progress must be 'auto', True or False, not {progress!r}")
    return Controls(
        None if epochs is None else check_count("epochs", epochs),
        stop,
        check_choice("on_divergence", on_divergence, ("raise", "return")),
        validation,
        callback,
        "auto" if progress == "auto" else bool(progress),
    )


def read_order(shuffle: object, seed: object) -> tuple[bool, int]:
    return check_flag("shuffle", shuffle), check_count("seed", seed, at_least=0, at_most=2**63 - 1)


def read_data_arguments(name: str, given: Any) -> dict[str, Any]:
    """All four, in `fit`'s order, from ``(X, y)`` or a dict."""
    if isinstance(given, (tuple, list)) and len(given) == 2:
        given = {"X": given[0], "y": given[1]}
    if not isinstance(given, Mapping) or not {"X", "y"} <= set(given) <= set(_DATA_ARGUMENTS):
        found = f"keys {list(given)}" if isinstance(given, Mapping) else type(given).__name__
        raise TypeError(
            f"{name} must be (X, y), or a dict with the keys 'X', 'y' and optionally "
            f"'sample_weight' and 'offset'; got {found}"
        )
    return {key: given.get(key) for key in _DATA_ARGUMENTS}


def is_chunks(values: Any) -> bool:
    """In any of the ways that users hold them: a function, an iterator or a list."""
    if not (isinstance(values, (list, tuple)) and values):
        return callable(values) or isinstance(values, Iterator)
    first = values[0]
    if isinstance(first, Mapping):
        return "X" in first
    return isinstance(first, tuple) and len(first) == 2 and bool(getattr(first[0], "shape", ()))
