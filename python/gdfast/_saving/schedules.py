"""A learning rate as JSON. The user's own function cannot be written, so it is asked for again."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from gdfast import schedules
from gdfast._types import Indices
from gdfast.schedules import LearningRate, rates_at

_BY_NAME = {
    "step_decay": schedules.StepDecay,
    "exponential_decay": schedules.ExponentialDecay,
    "inverse_time_decay": schedules.InverseTimeDecay,
    "cosine_decay": schedules.CosineDecay,
    "warm_up": schedules.WarmUp,
}
_NAMES = {kind: name for name, kind in _BY_NAME.items()}


@dataclass(frozen=True)
class Unsaved:
    """Stands in for a function, with a few of the rates it gave, by which to know it again."""

    function: str
    steps: list[int]
    rates: list[float]

    def __call__(self, steps: Indices | None = None) -> NoReturn:
        raise ValueError(
            f"this model's learning_rate was the function {self.function!r}, which a file cannot "
            "hold. To go on training, pass it again: gdfast.load(path, learning_rate=function)."
        )


def require_schedule(rate: LearningRate | None) -> None:
    if isinstance(rate, Unsaved):
        rate()


def to_json(rate: Any, steps_run: int) -> Any:
    if rate is None or _is_ours(rate):
        return _fields(rate)
    if not isinstance(rate, Unsaved):
        steps = (1 << np.arange(steps_run.bit_length())) - 1
        rates = rates_at(rate, steps).tolist() if steps_run else []
        rate = Unsaved(getattr(rate, "__name__", type(rate).__name__), steps.tolist(), rates)
    return {"name": "function", **vars(rate)}


def from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    fields = {key: from_json(field) for key, field in value.items() if key != "name"}
    return (Unsaved if value["name"] == "function" else _BY_NAME[value["name"]])(**fields)


def restore(saved: LearningRate | None, given: LearningRate) -> LearningRate:
    if not isinstance(saved, Unsaved):
        raise ValueError(
            "learning_rate= is only for a schedule that the file could not hold, and this file "
            "lacks nothing. For a new rate, call gdfast.fit(X, y, init=model, learning_rate=...)."
        )
    if not callable(given):
        raise TypeError(f"learning_rate must be the function {saved.function!r}, not {given!r}")
    rates = rates_at(given, np.array(saved.steps, dtype=np.int64))
    for step, now, before in zip(saved.steps, rates, saved.rates, strict=True):
        if abs(now - before) > 1e-9 * before:
            raise ValueError(
                f"learning_rate is not the function that the model was trained with, "
                f"{saved.function!r}: for update {step} it gives {now:g}, not {before:g}"
            )
    return given


def _is_ours(rate: Any) -> bool:
    return not callable(rate) or (type(rate) in _NAMES and _is_ours(rate.rate))


def _fields(value: Any) -> Any:
    if callable(value):
        fields = {key: _fields(field) for key, field in vars(value).items()}
        return {"name": _NAMES[type(value)], **fields}
    return value if value is None else int(value) if isinstance(value, Integral) else float(value)
