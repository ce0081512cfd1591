"""The stages that apply a loss to a block of scores, and an update rule to the weights."""

from functools import cache
from typing import Any

import numpy as np

from gdfast import losses, optimizers
from gdfast._backends.numba.elementary import teach_numba_the_formulas
from gdfast._backends.numba.intrinsics import (
    broadcast,
    doubles,
    integers,
    keep_first,
    load,
    pointer,
    prefetch,
    store,
    total,
    vectors,
)
from gdfast._backends.numba.job import (
    CARRIED,
    DERIVATIVE,
    EPOCH_LOSS,
    FIRST_MASS,
    GAIN,
    INTERCEPT,
    LOSS,
    SCORE_SCALE,
    SECOND_MASS,
    SUMMED,
    compiled,
    inlined,
    job_at,
)
from gdfast._backends.numba.lanes import LANES
from gdfast._elementary import soft_threshold, where
from gdfast._types import Number
from gdfast.losses import Softmax
from gdfast.optimizers import Constants

teach_numba_the_formulas()
_coupled_terms = inlined(Softmax.coupled_terms)

_TARGET_BYTES_AHEAD = 2048


@inlined
def _gather(
    cells: Any,
    address: int,
    size: int,
    stride: int,
    first: int,
    picks: int,
    count: int,
    lead: int,
    into: Any,
) -> None:
    if picks:
        rows = integers(picks)
        for i in range(count):
            prefetch(address + rows[i + lead] * stride * size)
            into[i] = cells[rows[i] * stride]
        return
    whole = count & -LANES if stride == 1 else 0
    for i in range(0, whole, LANES):
        prefetch(address + (first + i) * size + _TARGET_BYTES_AHEAD)
        store(into, i, load(cells, first + i))
    for i in range(whole, count):
        into[i] = cells[(first + i) * stride]


@inlined
def fetch(
    job: Any, table_address: int, c: int, first: int, picks: int, count: int, into: Any
) -> None:
    """A table is five integers: its address, cell size, columns, row stride and column stride."""
    table = integers(table_address)
    size, columns, stride = table[1], table[2], table[3]
    address = table[0] + (0 if columns == 1 else c % columns * table[4] * size)
    if size == 4:
        _gather(
            pointer(address, np.float32), address, 4, stride, first, picks, count, job.lead, into
        )
    else:
        _gather(doubles(address), address, 8, stride, first, picks, count, job.lead, into)


@inlined
def _weighted(value: Number, weight: Number) -> Number:
    """A weight of zero removes a row even if its loss has overflowed."""
    return where(weight > 0.0, weight * value, 0.0)


@inlined
def _load(values: Any, i: int, count: int) -> Number:
    # A vector load of a number just stored alone would stall, at every step of stochastic descent.
    return broadcast(values[0]) if count == 1 else load(values, i)


@cache
def loss_stage(name: str) -> Any:
    if name == Softmax.name:
        return compiled(_apply_softmax)
    terms = inlined(losses.BY_NAME[name].terms)

    def apply_loss(
        address: int, first: int, picks: int, count: int, scores: int, scratch: int, columns: int
    ) -> None:
        job = job_at(address)
        weights, y = doubles(scratch), doubles(scratch + 8 * job.score_stride)
        offsets = doubles(scratch + 16 * job.score_stride)
        has_weights, has_offsets = job.weight != 0, job.offset != 0
        if has_weights:
            fetch(job, job.weight, 0, first, picks, count, weights)
        for c in range(job.model_columns):
            fetch(job, job.y, c, first, picks, count, y)
            if has_offsets:
                fetch(job, job.offset, c, first, picks, count, offsets)
            z, sums = doubles(scores + 8 * c * job.score_stride), doubles(columns + 8 * c * SUMMED)
            shape, width = (
                broadcast(doubles(job.parameters)[2 * c]),
                broadcast(doubles(job.parameters)[2 * c + 1]),
            )
            scale, intercept, gain = sums[SCORE_SCALE], sums[INTERCEPT], sums[GAIN]
            loss_sum = derivative_sum = broadcast(0.0)
            for i in range(0, count, LANES):
                score = scale * _load(z, i, count) + intercept
                if has_offsets:
                    score += _load(offsets, i, count)
                value, derivative = terms(score, _load(y, i, count), shape, width)
                if has_weights:
                    weight = _load(weights, i, count)
                    value, derivative = _weighted(value, weight), _weighted(derivative, weight)
                if count - i < LANES:
                    value, derivative = (
                        keep_first(value, count - i),
                        keep_first(derivative, count - i),
                    )
                store(z, i, gain * derivative)
                loss_sum += value
                derivative_sum += derivative
            sums[LOSS] += total(loss_sum)
            sums[DERIVATIVE] += total(derivative_sum)

    return compiled(apply_loss, name)


def _apply_softmax(
    address: int, first: int, picks: int, count: int, scores: int, scratch: int, columns: int
) -> None:
    """Each model's loss is added to the sums of its first class."""
    job = job_at(address)
    stride, classes = job.score_stride, job.classes
    weights, y, offsets = (
        doubles(scratch),
        doubles(scratch + 8 * stride),
        doubles(scratch + 16 * stride),
    )
    by_class, z, sums = vectors(scratch + 24 * stride), doubles(scores), doubles(columns)
    if job.weight:
        fetch(job, job.weight, 0, first, picks, count, weights)
    fetch(job, job.y, 0, first, picks, count, y)
    for i in range(0, count, LANES):
        store(weights, i, keep_first(load(weights, i) if job.weight else broadcast(1.0), count - i))
    for c in range(job.model_columns):
        if job.offset:
            fetch(job, job.offset, c, first, picks, count, offsets)
        for i in range(0, count, LANES):
            score = (
                sums[c * SUMMED + SCORE_SCALE] * load(z, c * stride + i)
                + sums[c * SUMMED + INTERCEPT]
            )
            store(z, c * stride + i, score + load(offsets, i) if job.offset else score)
    for model in range(0, job.model_columns, classes):
        loss = broadcast(0.0)
        for i in range(0, count, LANES):
            for c in range(classes):
                by_class[c] = load(z, (model + c) * stride + i)
            loss += _weighted(_coupled_terms(by_class, load(y, i), classes), load(weights, i))
            for c in range(classes):
                store(z, (model + c) * stride + i, _weighted(by_class[c], load(weights, i)))
        sums[model * SUMMED + LOSS] += total(loss)
    for c in range(job.model_columns):
        derivative, gain = broadcast(0.0), sums[c * SUMMED + GAIN]
        for i in range(c * stride, c * stride + count, LANES):
            derivative += load(z, i)
            store(z, i, gain * load(z, i))
        sums[c * SUMMED + DERIVATIVE] += total(derivative)


@cache
def update_stage(name: str) -> Any:
    """Moves one model column's weights, clears its gradient and adds its penalty to the loss."""
    move = inlined(optimizers.BY_NAME[name].move)

    def update(address: int, c: int, rate_at: int, rows: int, _a: int, _b: int, _c: int) -> None:
        job = job_at(address)
        row = 8 * c * job.stride
        weights, gradients = doubles(job.weights + row), doubles(job.parts + row)
        firsts = doubles(job.moments + row)
        seconds = doubles(job.moments + row + 8 * job.model_columns * job.stride)
        settings, carry = doubles(job.rule_settings + 32 * c), doubles(job.carry + 8 * CARRIED * c)
        first_decay, second_decay = settings[1], settings[2]
        carry[FIRST_MASS] = first_decay * carry[FIRST_MASS] + (1.0 - first_decay)
        carry[SECOND_MASS] = second_decay * carry[SECOND_MASS] + (1.0 - second_decay)
        constants = Constants(
            first_decay,
            second_decay,
            settings[3],
            1.0 / carry[FIRST_MASS],
            1.0 / carry[SECOND_MASS],
        )
        rate, inverse_rows = doubles(rate_at)[0] * settings[0], 1.0 / rows
        is_penalised, l1s, l2s = job.l2 != 0, doubles(job.l1), doubles(job.l2)
        penalty = l1 = broadcast(0.0)
        for j in range(0, job.columns + 1, LANES):
            weight, gradient = load(weights, j), load(gradients, j) * inverse_rows
            if is_penalised:
                pull, l1 = load(l2s, j) * weight, load(l1s, j)
                penalty += l1 * abs(weight) + pull * weight
                gradient += 2.0 * pull
            direction, gain, first, second = move(
                gradient, load(firsts, j), load(seconds, j), constants
            )
            store(firsts, j, first)
            store(seconds, j, second)
            weight -= rate * direction
            store(weights, j, soft_threshold(weight, rate * l1 * gain) if is_penalised else weight)
            store(gradients, j, broadcast(0.0))
        carry[EPOCH_LOSS] += rows * total(penalty)

    return compiled(update, name)
