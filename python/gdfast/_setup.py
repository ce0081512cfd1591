"""From a call's data and objective arguments to a `Problem`."""

from typing import Any

from gdfast import _backends
from gdfast._backends.threads import choose_threads
from gdfast._inputs.data import Schema, read_training
from gdfast._inputs.labels import Labels
from gdfast._inputs.scalars import check_flag, check_number
from gdfast._problem import Problem
from gdfast._source import InMemory

#: Solvers hold several copies of the weights, each 2 GB at this limit.
MOST_WEIGHTS = 2**28


def pose(
    X: Any,
    y: Any,
    *,
    loss: object,
    l1: object,
    l2: object,
    sample_weight: Any,
    offset: Any,
    fit_intercept: object,
    backend: object,
    threads: object,
    classes: Labels | None = None,
) -> tuple[Problem, Schema]:
    penalties = check_number("l1", l1, at_least=0.0), check_number("l2", l2, at_least=0.0)
    has_intercept = check_flag("fit_intercept", fit_intercept)
    bind, thread_count = _backends.choose(backend), choose_threads(threads)
    dataset, schema, chosen = read_training(X, y, sample_weight, offset, loss, classes)
    if schema.outputs * (schema.columns + 1) > MOST_WEIGHTS:
        raise ValueError(
            f"{schema.outputs:,} outputs × {schema.columns:,} columns is over the limit of "
            f"{MOST_WEIGHTS:,} weights"
        )
    source = InMemory(bind(dataset, thread_count), schema.feature_names)
    return Problem(source, chosen, schema.outputs, *penalties, has_intercept), schema
