"""Labels of any type, as the class numbers 0, 1, 2... that the losses see."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gdfast._inputs.arrays import as_array, check_rows
from gdfast._inputs.cells import require_finite
from gdfast._inputs.frames import is_missing
from gdfast._types import Table

Labels: TypeAlias = NDArray[Any]

MOST_CLASSES = 10_000
_PLAIN_TYPES = (bool, int, float, str, bytes)


def as_labels(y: Any, rows: int) -> Labels:
    labels = as_array("y", y)
    check_rows("y", labels, rows)
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError(
            f"y must hold one label a row, but its shape is {labels.shape}. "
            "For one-hot rows, pass y.argmax(axis=1)."
        )
    labels = labels.reshape(rows)
    if labels.dtype.kind == "f":
        require_finite("y", labels)
    return labels


def find_classes(labels: Labels) -> Labels:
    """The distinct labels, sorted."""
    if labels.dtype.kind in "biuf":  # two classes, the common case, need no sort
        ends = np.array([labels.min(), labels.max()])
        if np.count_nonzero(labels == ends[0]) + np.count_nonzero(labels == ends[1]) == len(labels):
            return ends
    if labels.dtype.kind != "O":
        return _within_limit(np.unique(labels))
    distinct = set(labels.tolist())
    if any(map(is_missing, distinct)):
        row = next(row for row, label in enumerate(labels) if is_missing(label))
        raise ValueError(f"y has a missing label at row {row}; fill it or drop that row")
    try:
        ordered = sorted(distinct)
    except TypeError as error:
        raise TypeError(f"y mixes labels that cannot be ordered: {error}") from error
    # NumPy's own types are faster, and can be saved, but would alter enums, tuples and the like.
    if all(type(label) in _PLAIN_TYPES or isinstance(label, np.generic) for label in ordered):
        plain = np.array(ordered)
        if plain.tolist() == ordered:
            return _within_limit(plain)
    return _within_limit(np.fromiter(ordered, dtype=object))


def _within_limit(classes: Labels) -> Labels:
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} distinct labels, and the limit is {MOST_CLASSES:,}. "
            "If y is a quantity, use a regression loss such as 'squared'."
        )
    return classes


def encode(labels: Labels, classes: Labels) -> Table:
    """Each label's position in the sorted `classes`, as a column."""
    numeric = labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf"
    if numeric and len(classes) == 2:
        codes = labels == classes[1]
        known = codes | (labels == classes[0])
    elif numeric or labels.dtype.kind == classes.dtype.kind != "O":
        codes = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
        known = classes[codes] == labels
    else:
        positions = {label: position for position, label in enumerate(classes.tolist())}
        codes = np.array([positions.get(label, -1) for label in labels.tolist()])
        known = codes >= 0
    if not known.all():
        row = int(known.argmin())
        raise ValueError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r} at row {row}, "
            f"which is not one of the model's classes, {np.array2string(classes, threshold=20)}"
        )
    column: Table = codes.astype(np.float32)[:, None]
    return column
