"""The update loop; the twin of cpp/descend.cpp."""

from functools import cache
from typing import Any

from gdfast._backends.numba.intrinsics import broadcast, call, doubles, integers, load, store, total
from gdfast._backends.numba.job import (
    CARRIED,
    COEF_SCALE,
    DERIVATIVE,
    EPOCH_LOSS,
    GAIN,
    INTERCEPT,
    LOSS,
    SCORE_SCALE,
    SQUARES,
    SUMMED,
    compiled,
    inlined,
    job_at,
)
from gdfast._backends.numba.lanes import LANES
from gdfast._backends.numba.passes import run_batch, scratch_of
from gdfast._backends.plan import LOOKAHEAD
from gdfast._backends.shuffle import mix, permute, round_key, scramble, sweeps

for _function in (mix, scramble, round_key, sweeps, permute):
    inlined(_function)


@inlined
def _fill_order(job: Any, epoch: int, first: int) -> None:
    seed, rows, order, low_bits, high_count = (
        job.seed,
        job.rows,
        integers(job.order),
        job.low_bits,
        job.high_count,
    )
    keys = (
        round_key(seed, epoch, 0), round_key(seed, epoch, 1), round_key(seed, epoch, 2),
        round_key(seed, epoch, 3), round_key(seed, epoch, 4), round_key(seed, epoch, 5),
    )  # fmt: skip
    known = min(job.window + job.lead + LOOKAHEAD, rows - first)
    for sweep in range(sweeps(rows)):
        for i in range(known):
            order[i] = permute(order[i] if sweep else first + i, keys, sweep, low_bits, high_count)
        for i in range(known):
            while order[i] >= rows:
                order[i] = permute(order[i], keys, sweep, low_bits, high_count)


@inlined
def rescale(values: Any, count: int, factor: float) -> float:
    """Returns the sum of squares before it."""
    a = b = c = d = broadcast(0.0)
    for j in range(0, count & -LANES, LANES):
        value = load(values, j)
        a, b, c, d = b, c, d, a + value * value
        store(values, j, value * factor)
    squares: float = total((a + b) + (c + d))
    for j in range(count & -LANES, count):
        squares += values[j] * values[j]
        values[j] *= factor
    return squares


@inlined
def _apply_scale(job: Any, c: int) -> None:
    carry = doubles(job.carry + 8 * CARRIED * c)
    scale, carry[COEF_SCALE] = carry[COEF_SCALE], 1.0
    carry[SQUARES] = (
        scale * scale * rescale(doubles(job.weights + 8 * c * job.stride), job.columns, scale)
    )


@inlined
def _shrink(job: Any, c: int, factor: float) -> float:
    """Multiplies the coefficients by `factor`, and returns their sum of squares before it."""
    if not job.is_lazy:
        return rescale(doubles(job.weights + 8 * c * job.stride), job.columns, factor)
    carry = doubles(job.carry + 8 * CARRIED * c)
    squares: float = carry[COEF_SCALE] * carry[COEF_SCALE] * carry[SQUARES]
    carry[COEF_SCALE] *= factor
    if not 1e-50 <= abs(carry[COEF_SCALE]) <= 1e50:
        _apply_scale(job, c)
    return squares


@inlined
def _direct_step(address: int, first: int, picks: int, rows: int, rate: float) -> None:
    job = job_at(address)
    count, weights, settings = job.model_columns, doubles(job.weights), doubles(job.rule_settings)
    scores, columns, scratch = scratch_of(job, 0)
    step, l2 = rate if rows == 1 else rate / rows, doubles(job.l2)[0] if job.l2 else 0.0
    call(job.score, address, first, picks, rows, job.weights, scores, count)
    for c in range(count):
        sums, carry = doubles(columns + 8 * c * SUMMED), doubles(job.carry + 8 * c * CARRIED)
        sums[SCORE_SCALE], sums[INTERCEPT] = (
            carry[COEF_SCALE],
            weights[c * job.stride + job.columns],
        )
        sums[GAIN], sums[LOSS], sums[DERIVATIVE] = -step * settings[4 * c], 0.0, 0.0
        if l2:
            sums[LOSS] = rows * l2 * _shrink(job, c, 1.0 - 2.0 * rate * settings[4 * c] * l2)
            sums[GAIN] /= carry[COEF_SCALE]
    call(job.loss, address, first, picks, rows, scores, scratch, columns)
    call(job.accumulate, address, first, picks, rows, scores, job.weights, count)
    for c in range(count):
        sums, carry = doubles(columns + 8 * c * SUMMED), doubles(job.carry + 8 * c * CARRIED)
        carry[EPOCH_LOSS] += sums[LOSS]
        if job.is_lazy:
            carry[SQUARES] += doubles(job.growth)[c]
            doubles(job.growth)[c] = 0.0
        if job.fit_intercept:
            weights[c * job.stride + job.columns] -= step * settings[4 * c] * sums[DERIVATIVE]


@inlined
def _record(job: Any, records: int, entry: int, values: int, factor: float) -> None:
    length, to = job.columns + 1, doubles(records)
    for c in range(job.model_columns):
        for j in range(length):
            to[(entry * job.model_columns + c) * length + j] = (
                factor * doubles(values)[c * job.stride + j]
            )


@inlined
def _rule_step(address: int, first: int, picks: int, rows: int, rate_at: int, entry: int) -> None:
    job = job_at(address)
    job.batch_first, job.batch_picks, job.batch_count = first, picks, rows
    run_batch(address)
    sums = doubles(job.parts)
    for c in range(job.model_columns):
        doubles(job.carry)[c * CARRIED + EPOCH_LOSS] += sums[(c + 1) * job.stride - 1]
        if not job.fit_intercept:
            sums[c * job.stride + job.columns] = 0.0
    if job.gradient_records:
        _record(job, job.gradient_records, entry, job.parts, 1.0 / rows)
    for c in range(job.model_columns):
        call(job.update, address, c, rate_at, rows, 0, 0, 0)


@cache
def loop_stage(is_direct: bool, is_shuffled: bool) -> Any:
    def descend(address: int, _a: int, _b: int, _c: int, _d: int, _e: int, _f: int) -> None:
        job = job_at(address)
        rows, size, count, carry = job.rows, job.batch_size, job.model_columns, doubles(job.carry)
        steps_an_epoch = (rows + size - 1) // size
        epoch, position = job.first_step // steps_an_epoch, job.first_step % steps_an_epoch * size
        step = entry = window_start = window_stop = picks = 0
        while step < job.steps:
            if is_shuffled:
                if position >= window_stop:
                    window_start, window_stop = position, position + job.window
                    _fill_order(job, epoch + entry, position)
                picks = job.order + 8 * (position - window_start)
            batch_rows, rate_at = min(size, rows - position), job.rates + 8 * step * job.rate_stride
            step += 1
            if is_direct and job.row_steps:
                last = min(rows, window_stop) if is_shuffled else rows
                batch_rows = min(job.block_rows, job.steps - step + 1, last - position)
                step += batch_rows - 1
                call(job.row_steps, address, position, picks, batch_rows, rate_at, 0, 0)
            elif is_direct:
                for c in range(count if job.is_lazy and position == 0 else 0):
                    _apply_scale(job, c)  # measures the squares afresh
                _direct_step(address, position, picks, batch_rows, doubles(rate_at)[0])
            else:
                _rule_step(address, position, picks, batch_rows, rate_at, entry)
            position += batch_rows
            if position < rows:
                continue
            for c in range(count):
                if is_direct and job.is_lazy:
                    _apply_scale(job, c)
                doubles(job.loss_records)[entry * count + c] = (
                    carry[c * CARRIED + EPOCH_LOSS] / rows
                )
                carry[c * CARRIED + EPOCH_LOSS] = 0.0
            if job.weight_records:
                _record(job, job.weight_records, entry, job.weights, 1.0)
            entry, position, window_stop = entry + 1, 0, 0

    return compiled(descend, is_direct, is_shuffled)
