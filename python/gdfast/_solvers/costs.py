"""Rough costs in nanoseconds. They come from shapes, never from a clock, so that runs repeat."""

from gdfast._backends.base import SPARSER, Method
from gdfast._problem import Problem
from gdfast._sources.base import Source
from gdfast.losses import Squared

#: The largest side of a matrix to factor: 128 MB.
LARGEST_SIDE = 4096


def one_pass(source: Source, outputs: int = 1) -> float:
    a_cell = 1.0 * outputs if source.is_sparse else 0.2 + 0.06 * outputs
    return source.cells * a_cell + source.rows * outputs


def row_by_row(source: Source, outputs: int = 1) -> float:
    """A few array operations on a number for each row."""
    return 15.0 * source.rows * outputs


def gram(rows: int, side: int) -> float:
    return rows * side * (0.5 + 0.013 * side)


def gram_of_data(source: Source, rows: int, side: int) -> float:
    """A `side` other than that of its rows makes them dense."""
    cells_a_row = source.cells / source.rows
    if source.is_sparse and side == source.columns + 1 and side > SPARSER * cells_a_row:
        return rows * (50.0 + cells_a_row * (25.0 + 4.0 * cells_a_row)) + 10.0 * side * side + 3e5
    return gram(rows, side)


def cholesky(side: int) -> float:
    return side * side * (10.0 + 0.006 * side)


def epoch_to_compress_at(problem: Problem, method: Method, epochs: int | None) -> int | None:
    """At once if the planned epochs repay it; with no plan, once as much time has gone by."""
    source, side = problem.source, problem.source.columns + 1
    if not isinstance(problem.loss, Squared) or method.batch_size < source.rows:
        return None
    if side > LARGEST_SIDE or source.cells < 8 * side * side:
        return None
    an_epoch = one_pass(source, len(method.rule_settings)) + source.pass_overhead
    cost = (
        gram_of_data(source, source.rows, side)
        + 3.0 * cholesky(side)
        + 4.0 * one_pass(source)
        + 2e6
    )
    cost += 7.0 * source.pass_overhead
    break_even = int(2.0 * cost / an_epoch) + 1
    return break_even if epochs is None else 0 if epochs >= break_even else None
