"""The tasks that work through one part of the rows, and the sum over parts."""

from functools import cache
from typing import Any

from gdfast._backends.numba.intrinsics import broadcast, call, doubles, load, store
from gdfast._backends.numba.job import (
    DERIVATIVE,
    GAIN,
    INTERCEPT,
    LOSS,
    SCORE_SCALE,
    SUMMED,
    compiled,
    inlined,
    job_at,
)
from gdfast._backends.numba.lanes import LANES
from gdfast._backends.numba.team import run_parts
from gdfast._backends.plan import PADDING, padded


def scratch_size(model_columns: int, score_stride: int) -> int:
    """In doubles, for one worker: scores, column sums, three rows, and a vector a column."""
    return (
        (model_columns + 3) * score_stride
        + model_columns * PADDING
        + padded(model_columns * LANES)
        + PADDING
    )


@inlined
def scratch_of(job: Any, worker: int) -> tuple[int, int, int]:
    """The addresses of the worker's scores, column sums and the loss stage's scratch."""
    scores = job.scratch + 8 * worker * job.scratch_size
    columns = scores + 8 * job.model_columns * job.score_stride
    return scores, columns, columns + 8 * job.model_columns * PADDING


@inlined
def _part_range(job: Any, part: int) -> tuple[int, int]:
    return part * job.part_rows, min((part + 1) * job.part_rows, job.batch_count)


@inlined
def _cleared_sums(job: Any, part: int) -> int:
    """Whoever reads the first part's sums, the total, clears them."""
    cells = job.model_columns * job.stride
    sums: int = job.parts + 8 * part * cells
    for j in range(0, cells if part else 0, LANES):
        store(doubles(sums), j, broadcast(0.0))
    return sums


def _add_gradients(
    address: int, part: int, worker: int, _a: int, _b: int, _c: int, _d: int
) -> None:
    """Each row of the sums holds the gradient's, then the intercept's, and last the loss's."""
    job = job_at(address)
    count, stride, intercept_at = job.model_columns, job.stride, job.columns
    scores, columns, scratch = scratch_of(job, worker)
    sums, column = _cleared_sums(job, part), doubles(columns)
    for c in range(count):
        column[c * SUMMED + SCORE_SCALE] = column[c * SUMMED + GAIN] = 1.0
        column[c * SUMMED + LOSS] = column[c * SUMMED + DERIVATIVE] = 0.0
        column[c * SUMMED + INTERCEPT] = doubles(job.weights)[c * stride + intercept_at]
    start, stop = _part_range(job, part)
    while start < stop:
        first, rows = job.batch_first + start, min(job.block_rows, stop - start)
        picks = job.batch_picks + 8 * start if job.batch_picks else 0
        call(job.score, address, first, picks, rows, job.weights, scores, count)
        call(job.loss, address, first, picks, rows, scores, scratch, columns)
        call(job.accumulate, address, first, picks, rows, scores, sums, count)
        start += rows
    for c in range(count):
        doubles(sums)[c * stride + intercept_at] = column[c * SUMMED + DERIVATIVE]
        doubles(sums)[(c + 1) * stride - 1] = column[c * SUMMED + LOSS]


def _add_moments(address: int, part: int, worker: int, _a: int, _b: int, _c: int, _d: int) -> None:
    job = job_at(address)
    factors, sums = scratch_of(job, worker)[0], _cleared_sums(job, part)
    start, stop = _part_range(job, part)
    for first in range(start, stop, job.block_rows):
        rows = min(job.block_rows, stop - first)
        for i in range(rows):
            doubles(factors)[i] = doubles(job.row_weights)[first + i] if job.row_weights else 1.0
        call(job.accumulate, address, first, 0, rows, factors, sums, 1)
        call(job.squared_accumulate, address, first, 0, rows, factors, sums + 8 * job.stride, 1)


def _write_scores(address: int, part: int, worker: int, _a: int, _b: int, _c: int, _d: int) -> None:
    job = job_at(address)
    count, scores, out = job.model_columns, scratch_of(job, worker)[0], doubles(job.out)
    start, stop = _part_range(job, part)
    for first in range(start, stop, job.block_rows):
        rows = min(job.block_rows, stop - first)
        call(job.score, address, first, 0, rows, job.weights, scores, count)
        for c in range(count):
            z, intercept = (
                doubles(scores + 8 * c * job.score_stride),
                doubles(job.weights)[c * job.stride + job.columns],
            )
            for i in range(rows):
                out[(first + i) * count + c] = z[i] + intercept


@inlined
def run_batch(address: int) -> None:
    """Run the task over the job's batch, and add up the parts' sums in order, if it has any."""
    job = job_at(address)
    if job.batch_count <= job.part_rows:
        call(job.task, address, 0, 0, 0, 0, 0, 0)
        return
    parts, cells = (
        (job.batch_count + job.part_rows - 1) // job.part_rows,
        job.model_columns * job.stride,
    )
    run_parts(address, parts)
    sums = doubles(job.parts)
    for part in range(1, parts if job.parts else 0):
        for j in range(0, cells, LANES):
            store(sums, j, load(sums, j) + load(sums, part * cells + j))


def _lead(address: int, _a: int, _b: int, _c: int, _d: int, _e: int, _f: int) -> None:
    run_batch(address)


_STAGES = {
    "gradients": _add_gradients,
    "moments": _add_moments,
    "scores": _write_scores,
    "lead": _lead,
}


@cache
def stage(name: str) -> Any:
    return compiled(_STAGES[name])
