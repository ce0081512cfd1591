"""The stages for compressed sparse rows."""

from functools import cache
from typing import Any

from gdfast._backends.numba.dense import RAW, SQUARED
from gdfast._backends.numba.intrinsics import doubles, integers, pointer, prefetch
from gdfast._backends.numba.job import compiled, inlined, job_at

_ROWS_AHEAD, _MOST_ENTRIES = 8, 256


@inlined
def _read(value: float, column: int, shift: Any, scale: Any, reading: int) -> float:
    if reading == RAW:
        return value
    standardised: float = (value - shift[column]) * scale[column]
    return standardised * standardised if reading == SQUARED else standardised


@inlined
def _fetch(array: int, size: int, start: int, last: int) -> None:
    for byte in range(start * size, last * size, 64):
        prefetch(array + byte)
    prefetch(array + last * size)


@cache
def score_stage(cell_dtype: Any, position_dtype: Any, reading: int) -> Any:
    cell, cell_bytes = cell_dtype.type, cell_dtype.itemsize
    position, position_bytes = position_dtype.type, position_dtype.itemsize

    def sparse_score(
        address: int, first: int, picks: int, count: int, coef: int, z: int, columns: int
    ) -> None:
        job = job_at(address)
        values, indices = pointer(job.values, cell), pointer(job.indices, position)
        starts, picked = pointer(job.row_starts, position), integers(picks)
        shift, scale = doubles(job.shift), doubles(job.scale)
        for c in range(columns):
            weights, out = doubles(coef + 8 * c * job.stride), doubles(z + 8 * c * job.score_stride)
            for i in range(count):
                row = later = first + i
                skip = _MOST_ENTRIES
                if picks:  # two trips to memory: for where a row starts, then for its entries
                    row, later, skip = picked[i], picked[i + _ROWS_AHEAD], 0
                    prefetch(job.row_starts + position_bytes * picked[i + 3 * _ROWS_AHEAD])
                start = starts[later] + skip
                last = min(starts[later + 1] + skip, start + _MOST_ENTRIES) - 1
                _fetch(job.values, cell_bytes, start, last)
                _fetch(job.indices, position_bytes, start, last)
                a = b = p = q = 0.0
                for entry in range(starts[row], starts[row + 1]):
                    j = indices[entry]
                    a, b, p, q = (
                        b,
                        p,
                        q,
                        a + _read(1.0 * values[entry], j, shift, scale, reading) * weights[j],
                    )
                out[i] = (a + b) + (p + q)

    return compiled(sparse_score, cell_dtype, position_dtype, reading)


@cache
def accumulate_stage(cell_dtype: Any, position_dtype: Any, reading: int, with_norm: bool) -> Any:
    """`with_norm` also adds the change in each column's sum of squares to `job.growth`."""
    cell, position = cell_dtype.type, position_dtype.type

    def sparse_accumulate(
        address: int, first: int, picks: int, count: int, z: int, sums: int, columns: int
    ) -> None:
        job = job_at(address)
        values, indices = pointer(job.values, cell), pointer(job.indices, position)
        starts, shift, scale = (
            pointer(job.row_starts, position),
            doubles(job.shift),
            doubles(job.scale),
        )
        for c in range(columns):
            factors, out = doubles(z + 8 * c * job.score_stride), doubles(sums + 8 * c * job.stride)
            growth = 0.0
            for i in range(count):
                row, factor = integers(picks)[i] if picks else first + i, factors[i]
                for entry in range(starts[row], starts[row + 1]):
                    j = indices[entry]
                    before, change = (
                        out[j],
                        factor * _read(1.0 * values[entry], j, shift, scale, reading),
                    )
                    out[j] = before + change
                    growth += change * (before + (before + change))
            if with_norm:
                doubles(job.growth)[c] += growth

    return compiled(sparse_accumulate, cell_dtype, position_dtype, reading, with_norm)
