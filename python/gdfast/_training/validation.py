"""The loss of many sets of weights on rows that a model is not trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gdfast._backends.base import Dataset
from gdfast._inputs.cells import require_finite
from gdfast._inputs.data import Schema, read_like
from gdfast._problem import Problem
from gdfast._types import Array
from gdfast.losses import Loss

_DATA_ARGUMENTS = ("X", "y", "sample_weight", "offset")
#: Sets of weights share a pass while it visits no more cells than this, up to this many sets.
_SHARED_CELLS, _MOST_SHARING = 1 << 19, 128


def read_rows(name: str, given: Any, schema: Schema, loss: Loss) -> Dataset:
    """`given` is ``(X, y)``, or a dict of `fit`'s data arguments."""
    if isinstance(given, (tuple, list)) and len(given) == 2:
        given = {"X": given[0], "y": given[1]}
    if not isinstance(given, Mapping) or not {"X", "y"} <= set(given) <= set(_DATA_ARGUMENTS):
        found = f"keys {list(given)}" if isinstance(given, Mapping) else type(given).__name__
        raise TypeError(
            f"{name} must be (X, y), or a dict with the keys 'X', 'y' and optionally "
            f"'sample_weight' and 'offset'; got {found}"
        )
    if schema.has_offset and given.get("offset") is None:
        raise ValueError(f"the model has an offset, so pass {name}=dict(X=, y=, offset=)")
    try:
        dataset = read_like(schema, loss, **given)
        assert dataset.y is not None
        require_finite("X", dataset.X, schema.feature_names)
        require_finite("y", dataset.y[:, 0] if schema.is_flat else dataset.y)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in {name}, {error}") from error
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
