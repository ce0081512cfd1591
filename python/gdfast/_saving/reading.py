"""The fields of the file, checked, as a model."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from gdfast import _backends, losses, optimizers
from gdfast._backends.base import State
from gdfast._inputs.cells import Names
from gdfast._inputs.data import Schema
from gdfast._inputs.options import Settings, read_method, read_order
from gdfast._inputs.scalars import check_choice, check_count, check_flag, check_number
from gdfast._model import Model
from gdfast._saving import archive, schedules
from gdfast._saving.archive import Arrays
from gdfast._training.driver import Ending
from gdfast._training.run import Final
from gdfast._types import Array
from gdfast._updating.seen import Seen, Updates
from gdfast.schedules import LearningRate

_LARGEST_INTEGER = 2**63 - 1


def load(path: str | os.PathLike[str], *, learning_rate: LearningRate | None = None) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is ever run.

    A file cannot hold a schedule that is a function of your own. Such a model predicts as it is;
    to resume or update it, pass the same function as `learning_rate`.
    """
    header, arrays = archive.read(path)
    try:
        model = _model(header, arrays)
    except KeyError as error:
        raise archive.damaged(path, f"{error} is missing or unknown") from error
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise archive.damaged(path, error) from error
    if learning_rate is not None:
        rate = schedules.restore(model._settings.learning_rate, learning_rate)
        model._settings = replace(model._settings, learning_rate=rate)
    return model


def _model(header: dict[str, Any], arrays: Arrays) -> Model:
    settings = _settings(header)
    schema = _schema(header, arrays, settings.loss)
    outputs, columns = schema.outputs, schema.columns
    weights = np.column_stack(
        [_floats(arrays, "coef", outputs, columns), _floats(arrays, "intercept", outputs)]
    )
    weights = np.ascontiguousarray(weights)
    epochs, steps, rows = (
        check_count(name, header[name], at_least=0, at_most=_LARGEST_INTEGER)
        for name in ("epochs_run", "steps_run", "rows")
    )
    updates = check_count("updates", header["updates"], at_least=0)
    entry_shapes = {
        "loss": (),
        "learning_rate": (),
        "validation_loss": (),
        "weights": weights.shape,
    }
    log = {
        name: _floats(arrays, f"history_{name}", epochs, *shape)
        for name, shape in entry_shapes.items()
        if f"history_{name}" in arrays
    }
    state = _state(arrays, steps, weights.shape) if "state_weights" in arrays else None
    moments = (
        _floats(arrays, f"column_{each}", columns) for each in ("mean", "variance", "density")
    )
    final = Final(weights, steps, None, state)
    origin = (
        _floats(arrays, "history_origin", *weights.shape) if "history_origin" in arrays else None
    )
    last = None
    if check_flag("kept_best", header["kept_best"]):
        last = final._replace(weights=log["weights"][-1]) if "weights" in log else final
    return Model(
        schema,
        settings,
        Ending(str(header["stop_reason"]), final, epochs, log, last, origin),
        float(_floats(arrays, "final_loss")),
        str(header["trained_on"]),
        Seen(rows, *moments),
        _updates(arrays, updates, schema) if updates else None,
    )


def _settings(header: dict[str, Any]) -> Settings:
    threads = header["threads"]
    return Settings(
        _build(header["loss"], losses.BY_NAME),
        check_number("l1", header["l1"], at_least=0.0),
        check_number("l2", header["l2"], at_least=0.0),
        check_flag("fit_intercept", header["fit_intercept"]),
        *read_method(
            _build(header["optimizer"], optimizers.BY_NAME),
            schedules.from_json(header["learning_rate"]),
            header["batch_size"],
        ),
        *read_order(header["shuffle"], header["seed"]),
        check_choice("backend", header["backend"], ("auto", *_backends.NAMES)),
        None if threads is None else check_count("threads", threads),
    )


def _build(fields: dict[str, Any], kinds: dict[str, Any]) -> Any:
    return kinds[fields["name"]](**{key: fields[key] for key in fields if key != "name"})


def _schema(header: dict[str, Any], arrays: Arrays, loss: losses.Loss) -> Schema:
    if arrays["coef"].ndim != 2 or not arrays["coef"].size:
        raise ValueError(f"coef has the shape {arrays['coef'].shape}")
    outputs, columns = arrays["coef"].shape
    names = _names("feature_names", header["feature_names"], columns)
    target_names = _names("target_names", header.get("target_names"), outputs)
    is_flat = check_flag("flat", header["flat"])
    classes = arrays["classes"] if loss.is_classifier else None
    is_softmax = isinstance(loss, losses.Softmax)
    if (
        (is_flat and outputs != 1)
        or (classes is not None and (classes.shape != (max(outputs, 2),) or is_flat == is_softmax))
        or (isinstance(loss, losses.Huber) and np.size(loss.delta or ()) not in (1, outputs))
    ):
        raise ValueError(f"its loss and classes do not agree with its {outputs} outputs")
    has_offset = check_flag("has_offset", header["has_offset"])
    return Schema(columns, names, classes, outputs, is_flat, has_offset, target_names)


def _names(key: str, names: Any, columns: int) -> Names:
    if names is not None and len(names) != columns:
        raise ValueError(f"it has {len(names)} {key} for {columns} columns")
    return None if names is None else tuple(map(str, names))


def _state(arrays: Arrays, steps: int, shape: tuple[int, ...]) -> State:
    carried = ("state_epoch_loss", "state_coef_scale", "state_coef_squares")
    carry = [_floats(arrays, name, shape[0]) for name in carried]
    return State(
        steps,
        _floats(arrays, "state_weights", *shape),
        _floats(arrays, "state_moments", 2, *shape),
        np.column_stack([*carry, _floats(arrays, "state_moment_mass", shape[0], 2)]),
    )


def _updates(arrays: Arrays, count: int, schema: Schema) -> Updates:
    memory, mean_weight, heaviest = (
        check_number(name, float(_floats(arrays, name)), at_least=0.0)
        for name in ("update_memory", "update_mean_weight", "update_heaviest")
    )
    size = _floats(arrays, "update_size", schema.outputs if schema.classes is None else 1)
    lead = _floats(arrays, "update_lead", schema.outputs, schema.columns + 1)
    return Updates(count, memory, mean_weight, heaviest, size, lead)


def _floats(arrays: Arrays, name: str, *shape: int) -> Array:
    array = arrays[name]
    if array.shape != shape or array.dtype.char != "d":
        raise ValueError(f"{name} is {array.dtype} {array.shape}, not float64 {shape}")
    return np.asarray(array, dtype=np.float64, order="C")
