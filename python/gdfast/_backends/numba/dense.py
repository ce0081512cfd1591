"""The stages for dense X: the two products of cpp/kernels/products.hpp, which explains them."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gdfast._backends.numba.intrinsics import (
    broadcast,
    doubles,
    integers,
    keep_first,
    lane,
    load,
    load_first,
    pointer,
    prefetch,
    store,
    total,
    totals,
)
from gdfast._backends.numba.job import compiled, inlined, job_at
from gdfast._backends.numba.lanes import LANES
from gdfast._types import Number

RAW, STANDARDISED, SQUARED = range(3)
MOST_NARROW_VECTORS = 4
_BYTES_AHEAD = 4096


class Shape(NamedTuple):
    """What a stage is compiled for."""

    cell_bytes: int
    by_rows: bool
    reading: int
    is_picked: bool
    #: The vectors in a narrow row; 0 for lines of any length.
    vectors: int


class _Lines(NamedTuple):
    cells: Any
    address: int
    picks: Any
    shift: Any
    scale: Any
    first: int
    number: int
    length: int
    stride: int
    #: Cells in whole vectors; a masked vector may follow.
    whole: int
    has_tail: bool
    rows_ahead: int


@inlined
def lines_of(shape: Shape, cells: Any, job: Any, first: int, picks: int, count: int) -> _Lines:
    number, length = (count, job.columns) if shape.by_rows else (job.columns, count)
    whole = LANES * (shape.vectors - 1) if shape.vectors else length & -LANES
    has_tail = shape.vectors > 0 or whole < length
    return _Lines(
        cells, job.values, integers(picks), doubles(job.shift), doubles(job.scale), first, number,
        length, job.row_stride, whole, has_tail, job.lead,
    )  # fmt: skip


@inlined
def _start(shape: Shape, lines: _Lines, line: int) -> int:
    if not shape.by_rows:
        return line * lines.stride + lines.first
    row: int = lines.picks[line] if shape.is_picked else lines.first + line
    return row * lines.stride


@inlined
def _read(shape: Shape, lines: _Lines, start: int, line: int, j: int, is_tail: bool) -> Number:
    left = lines.length - j
    cells = load_first(lines.cells, start + j, left) if is_tail else load(lines.cells, start + j)
    if shape.reading == RAW:
        return cells
    if shape.by_rows:
        cells = (cells - load(lines.shift, j)) * load(lines.scale, j)
    else:
        cells = (cells - lines.shift[line]) * lines.scale[line]
        cells = keep_first(cells, left) if is_tail else cells
    return cells * cells if shape.reading == SQUARED else cells


@inlined
def _fetch_ahead(shape: Shape, lines: _Lines, line: int, j: int, is_tail: bool) -> None:
    """Shuffled rows only: once a cache line, the same place in a row to come."""
    if shape.is_picked and (is_tail or (j * shape.cell_bytes) & 63 == 0):
        row = lines.address + _start(shape, lines, line + lines.rows_ahead) * shape.cell_bytes
        prefetch(row + j * shape.cell_bytes)
        if is_tail:
            prefetch(row + (lines.length - 1) * shape.cell_bytes)


@inlined
def _group(shape: Shape, lines: _Lines, g: int, visit: int) -> tuple[int, int]:
    """The first line and the spacing of a group of four. `visit` is 0 for scores, 1 after."""
    if shape.is_picked or not shape.by_rows:
        return 4 * g, 1
    if not shape.vectors:
        return g, lines.number >> 2
    half_rows = 2 * lines.first + 4 * g + (2 + visit) * lines.number
    ahead = lines.address + half_rows * lines.stride * (shape.cell_bytes >> 1) + _BYTES_AHEAD
    for byte in range(0, 2 * LANES * shape.vectors * shape.cell_bytes, 64):
        prefetch(ahead + byte)
    return 4 * g, 1


@inlined
def _four(
    shape: Shape, lines: _Lines, starts: Any, i: int, step: int, j: int, is_tail: bool, visit: int
) -> Any:
    _fetch_ahead(shape, lines, i + 2 * visit, j, is_tail)
    _fetch_ahead(shape, lines, i + 2 * visit + 1, j, is_tail)
    return (
        _read(shape, lines, starts[0], i, j, is_tail),
        _read(shape, lines, starts[1], i + step, j, is_tail),
        _read(shape, lines, starts[2], i + 2 * step, j, is_tail),
        _read(shape, lines, starts[3], i + 3 * step, j, is_tail),
    )


@inlined
def _starts(shape: Shape, lines: _Lines, i: int, step: int) -> tuple[int, int, int, int]:
    return (
        _start(shape, lines, i),
        _start(shape, lines, i + step),
        _start(shape, lines, i + 2 * step),
        _start(shape, lines, i + 3 * step),
    )


@inlined
def dots(shape: Shape, lines: _Lines, vector: Any, out: Any) -> None:
    """out[i] = line i . vector; for columns, +=."""
    zero = broadcast(0.0)
    for g in range(lines.number >> 2):
        i, step = _group(shape, lines, g, 0)
        starts = _starts(shape, lines, i, step)
        a = b = c = d = zero
        for j in range(0, lines.whole, LANES):
            x, w = _four(shape, lines, starts, i, step, j, False, 0), load(vector, j)
            a, b, c, d = a + x[0] * w, b + x[1] * w, c + x[2] * w, d + x[3] * w
        if lines.has_tail:
            x, w = (
                _four(shape, lines, starts, i, step, lines.whole, True, 0),
                load(vector, lines.whole),
            )
            a, b, c, d = a + x[0] * w, b + x[1] * w, c + x[2] * w, d + x[3] * w
        sums = totals(a, b, c, d)
        if step == 1:
            store(out, i, sums if shape.by_rows else load(out, i) + sums)
        else:
            for r in range(4):
                out[i + r * step] = lane(sums, r)
    for i in range(lines.number & -4, lines.number):
        start = _start(shape, lines, i)
        a = b = c = d = zero
        for j in range(0, lines.whole, LANES):
            _fetch_ahead(shape, lines, i, j, False)
            a, b, c, d = b, c, d, a + _read(shape, lines, start, i, j, False) * load(vector, j)
        _fetch_ahead(shape, lines, i, lines.whole, True)
        if lines.has_tail:
            a += _read(shape, lines, start, i, lines.whole, True) * load(vector, lines.whole)
        out[i] = total((a + b) + (c + d)) + (0.0 if shape.by_rows else out[i])


@inlined
def combine(shape: Shape, lines: _Lines, factors: Any, out: Any) -> None:
    """out += factors[i] * line i, for every i."""
    for g in range(lines.number >> 2):
        i, step = _group(shape, lines, g, 1)
        starts = _starts(shape, lines, i, step)
        a, b, c, d = factors[i], factors[i + step], factors[i + 2 * step], factors[i + 3 * step]
        for j in range(0, lines.whole, LANES):
            x = _four(shape, lines, starts, i, step, j, False, 1)
            store(out, j, load(out, j) + (a * x[0] + b * x[1] + c * x[2] + d * x[3]))
        if lines.has_tail:
            x = _four(shape, lines, starts, i, step, lines.whole, True, 1)
            store(
                out,
                lines.whole,
                load(out, lines.whole) + (a * x[0] + b * x[1] + c * x[2] + d * x[3]),
            )
    for i in range(lines.number & -4, lines.number):
        start, a = _start(shape, lines, i), factors[i]
        for j in range(0, lines.whole, LANES):
            store(out, j, load(out, j) + a * _read(shape, lines, start, i, j, False))
        if lines.has_tail:
            j = lines.whole
            store(out, j, load(out, j) + a * _read(shape, lines, start, i, j, True))


@cache
def score_stage(shape: Shape) -> Any:
    cell = np.float32 if shape.cell_bytes == 4 else np.float64
    by_rows = shape.by_rows

    def score(
        address: int, first: int, picks: int, count: int, coef: int, z: int, columns: int
    ) -> None:
        job = job_at(address)
        lines = lines_of(shape, pointer(job.values, cell), job, first, picks, count)
        for c in range(columns):
            weights, out = doubles(coef + 8 * c * job.stride), doubles(z + 8 * c * job.score_stride)
            if by_rows:
                dots(shape, lines, weights, out)
            else:
                for i in range(0, count, LANES):
                    store(out, i, broadcast(0.0))
                combine(shape, lines, weights, out)

    return compiled(score, *shape)


@cache
def accumulate_stage(shape: Shape) -> Any:
    cell = np.float32 if shape.cell_bytes == 4 else np.float64
    product = combine if shape.by_rows else dots

    def accumulate(
        address: int, first: int, picks: int, count: int, z: int, sums: int, columns: int
    ) -> None:
        job = job_at(address)
        lines = lines_of(shape, pointer(job.values, cell), job, first, picks, count)
        for c in range(columns):
            product(
                shape,
                lines,
                doubles(z + 8 * c * job.score_stride),
                doubles(sums + 8 * c * job.stride),
            )

    return compiled(accumulate, *shape)
