"""The data arguments of a call, as one checked dataset."""

from typing import Any, NamedTuple

import numpy as np

from gdfast._backends.dataset import Dataset
from gdfast._inputs import frames, labels
from gdfast._inputs.arrays import as_matrix, as_numbers, as_table, check_rows
from gdfast._inputs.cells import Names, place, require_finite
from gdfast._inputs.labels import Labels
from gdfast._inputs.scalars import check_choice
from gdfast._types import Array, Matrix, Table
from gdfast.losses import BY_NAME, Huber, Logistic, Loss, Poisson, Softmax

_TEXTBOOK_NAMES = {"mse": "squared", "mae": "absolute"}
_LOSS_NAMES = (*BY_NAME, *_TEXTBOOK_NAMES, "cross_entropy")


class Schema(NamedTuple):
    """What a model remembers of the data it was trained on."""

    columns: int
    feature_names: Names
    classes: Labels | None
    outputs: int
    #: One output, which users see without an axis of its own.
    is_flat: bool
    has_offset: bool
    #: If y was a frame.
    target_names: Names = None


def read_training(
    X: Any, y: Any, sample_weight: Any, offset: Any, loss: object, classes: Labels | None = None
) -> tuple[Dataset, Schema, Loss]:
    """Also settles the loss, which may depend on the labels. X and y may still hold NaN."""
    frames.check_same_index(X=X, y=y, sample_weight=sample_weight, offset=offset)
    names = frames.require_distinct(frames.column_names(X))
    matrix = as_matrix(X)
    rows, columns = matrix.shape
    chosen = choose_loss(loss)
    if chosen is None or chosen.is_classifier:
        given = labels.as_labels(y, rows)
        classes = labels.find_classes(given) if classes is None else classes
        schema, chosen = settle_schema(columns, names, classes, (), offset is not None, chosen)
        targets = labels.encode(given, classes)
    else:
        table = read_quantities(y, rows, chosen)
        schema, _ = settle_schema(columns, names, None, table.shape[1:], offset is not None, chosen)
        schema = schema._replace(target_names=frames.column_names(y))
        targets = table.reshape(rows, -1)
    return _assemble(matrix, targets, sample_weight, offset, schema), schema, chosen


def settle_schema(
    columns: int,
    names: Names,
    classes: Labels | None,
    target_shape: tuple[int, ...],
    has_offset: bool,
    loss: Loss | None,
) -> tuple[Schema, Loss]:
    """`target_shape` is that of one row of y, if it holds quantities."""
    if classes is not None:
        loss = _classifier_for(loss, classes)
        target_shape = (len(classes),) if isinstance(loss, Softmax) else ()
    assert loss is not None
    outputs = target_shape[0] if target_shape else 1
    if isinstance(loss, Huber) and isinstance(loss.delta, tuple) and len(loss.delta) != outputs:
        raise ValueError(f"Huber has {len(loss.delta)} deltas, but y has {outputs} targets")
    return Schema(columns, names, classes, outputs, not target_shape, has_offset), loss


def read_like(
    schema: Schema, loss: Loss, X: Any, y: Any, sample_weight: Any = None, offset: Any = None
) -> Dataset:
    """More rows for a model that is already trained."""
    X, y, sample_weight, offset = map(computed, (X, y, sample_weight, offset))
    frames.check_same_index(X=X, y=y, sample_weight=sample_weight, offset=offset)
    matrix, y = read_features(schema, X), frames.reordered(y, schema.target_names)
    if schema.classes is not None:
        targets = labels.encode(labels.as_labels(y, matrix.shape[0]), schema.classes)
    else:
        targets = read_quantities(y, matrix.shape[0], loss).reshape(matrix.shape[0], -1)
        if targets.shape[1] != schema.outputs:
            raise ValueError(
                f"y has {targets.shape[1]} targets, but the model has {schema.outputs}"
            )
    return _assemble(matrix, targets, sample_weight, offset, schema)


def is_dask(values: object) -> bool:
    return hasattr(type(values), "__dask_graph__")


def computed(values: Any) -> Any:
    """NumPy's own conversion of a Dask frame would lose its names and its index."""
    return values.compute() if type(values) is not np.ndarray and is_dask(values) else values


def read_features(schema: Schema, X: Any) -> Matrix:
    matrix = as_matrix(frames.match_columns(X, schema.feature_names))
    if matrix.shape[1] != schema.columns:
        hint = ". A 1-D X is one feature; for one row, pass [row]" if matrix.shape[1] == 1 else ""
        raise ValueError(
            f"X has {matrix.shape[1]} columns, but the model has {schema.columns}{hint}"
        )
    return matrix


def read_offset(schema: Schema, offset: Any, rows: int) -> Table | None:
    if offset is None:
        if schema.has_offset:
            raise ValueError("the model was trained with an offset, so pass offset= here too")
        return None
    table = as_numbers("offset", offset)
    if table.ndim == 0:
        table = np.broadcast_to(table, rows)
    check_rows("offset", table, rows)
    require_finite("offset", table)
    table = table.reshape(rows, -1)
    if table.shape[1] not in (1, schema.outputs):
        raise ValueError(
            f"offset has {table.shape[1]} columns, but there are {schema.outputs} outputs"
        )
    return table


def read_sample_weight(sample_weight: Any, rows: int) -> Array | None:
    """Scaled to a mean of 1, so that a batch's mean over its rows estimates the weighted mean."""
    if sample_weight is None:
        return None
    weight = read_unscaled_weight(sample_weight, rows)
    weight /= require_some_weight(weight.max())  # the sum of huge weights could overflow
    weight /= weight.mean()
    return weight


def read_unscaled_weight(sample_weight: Any, rows: int) -> Array:
    """Always a copy."""
    given = as_table("sample_weight", sample_weight, rows)
    if given.size != rows:
        raise ValueError(
            f"sample_weight must hold one number a row, but its shape is {given.shape}"
        )
    weight = given.astype(np.float64).reshape(rows)
    require_finite("sample_weight", weight)
    _require_not_negative("sample_weight", weight, "weights cannot be negative")
    return weight


def require_some_weight(largest: float) -> float:
    if not largest:
        raise ValueError("sample_weight is zero for every row; at least one must be positive")
    return largest


def choose_loss(loss: object) -> Loss | None:
    """None stands for cross-entropy, whose kind the labels decide."""
    if type(loss) in BY_NAME.values() and isinstance(loss, Loss):
        return loss
    name = check_choice("loss", loss, _LOSS_NAMES)
    return None if name == "cross_entropy" else BY_NAME[_TEXTBOOK_NAMES.get(name, name)]()


def _assemble(X: Matrix, y: Table, sample_weight: Any, offset: Any, schema: Schema) -> Dataset:
    rows = X.shape[0]
    if sample_weight is not None:  # a weight of zero would hide a bad target from the sums
        require_finite("y", y[:, 0] if schema.is_flat else y)
    return Dataset(X, y, read_sample_weight(sample_weight, rows), read_offset(schema, offset, rows))


def _classifier_for(loss: Loss | None, classes: Labels) -> Loss:
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two")
    if loss is None:
        return Logistic() if len(classes) == 2 else Softmax()
    if len(classes) > 2 and not isinstance(loss, Softmax):
        raise ValueError(
            f"{loss.name} loss takes two classes, but y has {len(classes):,}; use loss='softmax'"
        )
    return loss


def read_quantities(y: Any, rows: int, loss: Loss) -> Table:
    table = as_table("y", y, rows)
    if table.flat[0] in (0.0, 1.0) and _is_boolean(y):
        raise TypeError(
            f"y is boolean, but {loss.name} loss is for quantities. To classify, pass "
            "loss='cross_entropy'; to regress on 0 and 1, convert y to float."
        )
    if isinstance(loss, Poisson):
        _require_not_negative("y", table, "Poisson loss takes counts or rates")
    return table


def _is_boolean(y: Any) -> bool:
    array = np.asarray(y)
    return isinstance(array.flat[0], (bool, np.bool_))


def _require_not_negative(name: str, values: Table, reason: str) -> None:
    if values.min() < 0.0:
        cell = np.argwhere(values < 0.0)[0]
        raise ValueError(
            f"{name} has the value {values[tuple(cell)]} at {place(cell)}, but {reason}"
        )
