"""Stochastic descent on dense rows and one model column, with the stages fused.

Each step waits for the one before, so three calls a step would cost more than the arithmetic.
"""

from functools import cache
from typing import Any

import numpy as np

from gdfast import losses
from gdfast._backends.numba.dense import Shape, combine, dots, lines_of
from gdfast._backends.numba.formulas import fetch
from gdfast._backends.numba.intrinsics import broadcast, doubles, lane, pointer
from gdfast._backends.numba.job import EPOCH_LOSS, compiled, inlined, job_at
from gdfast._backends.numba.loop import rescale
from gdfast._backends.numba.passes import scratch_of

#: Steps in one call.
RUN = 64


@cache
def row_steps_stage(shape: Shape, loss_name: str) -> Any:
    cell = np.float32 if shape.cell_bytes == 4 else np.float64
    terms = inlined(losses.BY_NAME[loss_name].terms)

    def row_steps(
        address: int, first: int, picks: int, count: int, rates: int, _a: int, _b: int
    ) -> None:
        job = job_at(address)
        scores, _, scratch = scratch_of(job, 0)
        row_weights, y, offsets = (
            doubles(scratch),
            doubles(scratch + 8 * RUN),
            doubles(scratch + 16 * RUN),
        )
        fetch(job, job.y, 0, first, picks, count, y)
        if job.weight:
            fetch(job, job.weight, 0, first, picks, count, row_weights)
        if job.offset:
            fetch(job, job.offset, 0, first, picks, count, offsets)
        weights, z, parameters = doubles(job.weights), doubles(scores), doubles(job.parameters)
        l2, factor = doubles(job.l2)[0] if job.l2 else 0.0, doubles(job.rule_settings)[0]
        intercept, loss = weights[job.columns], doubles(job.carry)[EPOCH_LOSS]
        for i in range(count):
            row = lines_of(shape, pointer(job.values, cell), job, first + i, picks + 8 * i, 1)
            dots(shape, row, weights, z)
            score = broadcast(z[0] + (intercept + offsets[i] if job.offset else intercept))
            values = terms(
                score, broadcast(y[i]), broadcast(parameters[0]), broadcast(parameters[1])
            )
            rate, weight = (
                doubles(rates)[i * job.rate_stride] * factor,
                row_weights[i] if job.weight else 1.0,
            )
            z[0] = -rate * weight * lane(values[1], 0) if weight > 0.0 else 0.0
            loss += weight * lane(values[0], 0) if weight > 0.0 else 0.0
            intercept += z[0] if job.fit_intercept else 0.0
            if l2:
                loss += l2 * rescale(weights, job.columns, 1.0 - 2.0 * rate * l2)
            combine(shape, row, z, weights)
        weights[job.columns], doubles(job.carry)[EPOCH_LOSS] = intercept, loss

    return compiled(row_steps, *shape, loss_name)
