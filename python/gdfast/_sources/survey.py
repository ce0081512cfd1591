"""The first pass over chunks or partitions, which finds what no single one can tell."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gdfast._backends.dataset import Dataset
from gdfast._errors import blaming
from gdfast._inputs import data, frames, labels
from gdfast._inputs.arrays import as_matrix
from gdfast._inputs.cells import Names, require_finite
from gdfast._inputs.data import Schema
from gdfast._inputs.labels import Labels
from gdfast._inputs.options import read_data_arguments
from gdfast.losses import Loss


class Extent(NamedTuple):
    """What one chunk holds."""

    rows: int
    columns: int
    cells: int
    is_sparse: bool
    names: Names
    classes: Labels | None
    target_shape: tuple[int, ...]
    target_names: Names
    has_offset: bool
    #: None without sample weights.
    heaviest: float | None
    #: The sum of its weights in units of the heaviest, which cannot overflow.
    weight: float


def measure(loss: Loss | None, name: str, chunk: Any) -> Extent | None:
    """None for a chunk with no rows."""
    with blaming(name):
        if (arguments := _unpack(chunk)) is None:
            return None
        X, y, sample_weight, offset = arguments
        names = frames.require_distinct(frames.column_names(X))
        matrix = as_matrix(X)
        rows, columns = matrix.shape
        classes, shape = None, ()
        if loss is None or loss.is_classifier:
            classes = labels.find_classes(labels.as_labels(y, rows))
        else:
            table = data.read_quantities(y, rows, loss)
            shape = table.shape[1:]
            if sample_weight is not None:  # a weight of zero would hide a bad target from the sums
                require_finite("y", table)
        heaviest, total = None, float(rows)
        if sample_weight is not None:
            weight = data.read_unscaled_weight(sample_weight, rows)
            heaviest = float(weight.max())
            total = float((weight / (heaviest or 1.0)).sum())
    of_X = rows, columns, matrix.size, not isinstance(matrix, np.ndarray), names
    of_y = classes, shape, frames.column_names(y)
    return Extent(*of_X, *of_y, offset is not None, heaviest, total)


@dataclass(frozen=True)
class Survey:
    """What all the chunks hold, and so how to read each one."""

    schema: Schema
    loss: Loss
    rows: int
    cells: int
    is_sparse: bool
    #: Rows in the largest chunk.
    longest: int
    chunk_count: int
    heaviest: float | None
    #: In units of the heaviest.
    mean_weight: float

    def read(self, name: str, chunk: Any) -> Dataset | None:
        """None for a chunk with no rows. Weights have a mean of 1 over all chunks."""
        with blaming(name):
            if (arguments := _unpack(chunk)) is None:
                return None
            X, y, sample_weight, offset = arguments
            _require_everywhere("sample_weight", sample_weight is not None, bool(self.heaviest))
            dataset = data.read_like(self.schema, self.loss, X, y, None, offset)
            if self.heaviest:
                weight = data.read_unscaled_weight(sample_weight, dataset.X.shape[0])
                weight /= self.heaviest
                weight /= self.mean_weight
                dataset = dataset._replace(weight=weight)
        if self.is_sparse and dataset.layout != "sparse":
            from scipy.sparse import csr_array

            return dataset._replace(X=as_matrix(csr_array(dataset.X)))
        return dataset

    def weight_of(self, extent: Extent) -> float:
        """The sum of a chunk's weights, as `read` scales them."""
        return _relative_weight(extent, self.heaviest) / self.mean_weight


def survey(
    extents: Iterable[tuple[str, Extent | None]], loss: Loss | None, classes: Labels | None
) -> Survey:
    """Adds up named extents, in constant memory. `classes`, if given, replace those found."""
    whole, longest, count = None, 0, 0
    for name, extent in extents:
        if extent is not None:
            with blaming(name):
                whole = extent if whole is None else _merge(whole, extent)
            longest, count = max(longest, extent.rows), count + 1
    if whole is None:
        raise ValueError("X has no rows: every chunk of it is empty, or there is none")
    if whole.heaviest is not None:
        data.require_some_weight(whole.heaviest)
    classes = whole.classes if classes is None or whole.classes is None else classes
    schema, settled = data.settle_schema(
        whole.columns, whole.names, classes, whole.target_shape, whole.has_offset, loss
    )
    schema = schema._replace(target_names=whole.target_names)
    sizes = whole.rows, whole.cells, whole.is_sparse, longest, count
    return Survey(schema, settled, *sizes, whole.heaviest, whole.weight / whole.rows)


def _unpack(chunk: Any) -> tuple[Any, ...] | None:
    given = read_data_arguments("each item", chunk)
    frames.check_same_index(**given)
    return None if _is_empty(given["X"]) and _is_empty(given["y"]) else tuple(given.values())


def _is_empty(values: Any) -> bool:
    if hasattr(values, "shape"):
        return bool(values.shape[:1] == (0,))
    return isinstance(values, (list, tuple)) and not values


def _merge(whole: Extent, part: Extent) -> Extent:
    if whole.names and part.names and (differing := set(whole.names) ^ set(part.names)):
        raise ValueError(f"X and the earlier chunks do not share the columns {sorted(differing)}")
    if part.columns != whole.columns:
        raise ValueError(f"X has {part.columns} columns, but earlier chunks have {whole.columns}")
    ours, theirs = (sum(extent.target_shape) or 1 for extent in (part, whole))
    if ours != theirs:
        raise ValueError(f"y has {ours} targets, but earlier chunks have {theirs}")
    _require_everywhere("offset", part.has_offset, whole.has_offset)
    _require_everywhere("sample_weight", part.heaviest is not None, whole.heaviest is not None)
    heaviest = None if whole.heaviest is None else max(whole.heaviest, part.heaviest or 0.0)
    return whole._replace(
        rows=whole.rows + part.rows,
        cells=whole.cells + part.cells,
        is_sparse=whole.is_sparse or part.is_sparse,
        names=whole.names or part.names,
        target_names=whole.target_names or part.target_names,
        classes=_union(whole.classes, part.classes),
        heaviest=heaviest,
        weight=_relative_weight(whole, heaviest) + _relative_weight(part, heaviest),
    )


def _relative_weight(extent: Extent, heaviest: float | None) -> float:
    return extent.weight * ((extent.heaviest or 0.0) / heaviest if heaviest else 1.0)


def _require_everywhere(argument: str, is_here: bool, is_elsewhere: bool) -> None:
    if is_here != is_elsewhere:
        raise ValueError(
            f"{argument} is {'given' if is_here else 'missing'}, unlike in earlier chunks; "
            "give it in every chunk or in none"
        )


def _union(known: Labels | None, found: Labels | None) -> Labels | None:
    if known is None or found is None or np.array_equal(known, found):
        return known
    kinds = {known.dtype.kind, found.dtype.kind}
    is_alike = len(kinds) == 1 or kinds <= set("biuf")  # NumPy would turn numbers into text
    return labels.find_classes(np.concatenate([known, found], dtype=None if is_alike else object))
