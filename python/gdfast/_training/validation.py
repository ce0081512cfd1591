"""The loss of many sets of weights on rows that a model is not trained on."""

from typing import Any

import numpy as np

from gdfast._backends.dataset import Dataset
from gdfast._errors import blaming
from gdfast._inputs.cells import require_finite
from gdfast._inputs.data import Schema, read_like
from gdfast._inputs.options import is_chunks, read_data_arguments
from gdfast._problem import Problem
from gdfast._types import Array
from gdfast.losses import Loss

#: Sets of weights share a pass while it visits no more cells than this, up to this many sets.
_SHARED_CELLS, _MOST_SHARING = 1 << 19, 128


def read_rows(name: str, given: Any, schema: Schema, loss: Loss) -> Dataset:
    """`given` is ``(X, y)``, or a dict of `fit`'s data arguments."""
    if is_chunks(given) or is_chunks((rows := read_data_arguments(name, given))["X"]):
        raise TypeError(
            f"{name} is held in memory, so it cannot be chunks. Join them, or a sample of their "
            f"rows, and pass {name}=(X, y)."
        )
    if schema.has_offset and rows["offset"] is None:
        raise ValueError(f"the model has an offset, so pass {name}=dict(X=, y=, offset=)")
    with blaming(name):
        dataset = read_like(schema, loss, **rows)
        assert dataset.y is not None
        require_finite("X", dataset.X, schema.feature_names)
        require_finite("y", dataset.y[:, 0] if schema.is_flat else dataset.y)
    return dataset


def objectives(problem: Problem, weights: Array) -> Array:
    """One for each set of weights, which the last two axes hold."""
    sets = weights.reshape(-1, *weights.shape[-2:])
    # Every pass has the same width, so that a set's bits do not depend on how many came with it.
    affordable = _SHARED_CELLS // ((problem.source.cells + sets.shape[-1]) * problem.outputs)
    width = min(1 << max(affordable.bit_length() - 1, 0), _MOST_SHARING)
    padded = np.zeros((-(-len(sets) // width) * width, *sets.shape[1:]))
    padded[: len(sets)] = sets
    groups = padded.reshape(-1, width * problem.outputs, sets.shape[-1])
    by_output = np.concatenate([problem.objective(group) for group in groups])
    by_set: Array = by_output.reshape(-1, problem.outputs).sum(axis=1)
    return by_set[: len(sets)].reshape(weights.shape[:-2])
