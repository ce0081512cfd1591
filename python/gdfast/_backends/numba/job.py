"""The record that compiled stages read their work from, and how a stage is compiled.

As in C++, stages call each other by address. So each is compiled alone, only when first needed,
and storages, losses and rules add to the compile time instead of multiplying it.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from gdfast._backends.numba.intrinsics import STAGE_ARGUMENTS, intrinsic
from gdfast._errors import warn

F = TypeVar("F", bound=Callable[..., Any])

#: Every field is an int64: a count, a flag, or the address of an array or a stage (0 for none).
_FIELDS = """
    values indices row_starts rows columns row_stride shift scale
    y weight offset
    model_columns stride block_rows part_rows score_stride scratch_size
    score accumulate squared_accumulate loss update task row_steps
    weights parts scratch out row_weights classes parameters
    team batch_first batch_picks batch_count
    rule_settings moments carry l1 l2 fit_intercept batch_size is_lazy growth
    seed order window lead low_bits high_count
    first_step steps rates rate_stride loss_records weight_records gradient_records
"""
FIELDS = _FIELDS.split()
_JOB = numba.from_dtype(np.dtype([(name, np.int64) for name in FIELDS]))

#: The columns of a row of `job.carry`, as `base.State` lays them out.
EPOCH_LOSS, COEF_SCALE, SQUARES, FIRST_MASS, SECOND_MASS, CARRIED = range(6)
#: What the loss stage reads and adds up for each model column: z = SCORE_SCALE * score +
#: INTERCEPT + offset, and GAIN multiplies the derivatives that are left in place of the scores.
SCORE_SCALE, INTERCEPT, GAIN, LOSS, DERIVATIVE, SUMMED = range(6)

_OPTIONS = {"error_model": "numpy", "_nrt": False}


@intrinsic
def job_at(typing: Any, address: Any) -> Any:
    return _JOB(numba.int64), lambda context, builder, _, arguments: builder.inttoptr(
        arguments[0], context.get_value_type(_JOB)
    )


def inlined(function: F) -> F:
    """Lets compiled code call the function. Python still can."""
    register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    return function


def compiled(function: Callable[..., None], *variant: object) -> Any:
    """A stage, cached on disk. `variant` is what tells it from other closures of its code."""
    # Numba names cache files after the function, and sees no edit outside the function's own file.
    function.__qualname__ = "_".join([function.__name__, *map(str, variant), _source_hash()])
    signature = numba.void(*[numba.int64] * STAGE_ARGUMENTS)
    return numba.cfunc(signature, cache=_can_cache(), fastmath={"contract"}, **_OPTIONS)(function)


@cache
def _source_hash() -> str:
    here = Path(__file__).parent
    formulas = ("losses", "optimizers", "_elementary", "_backends/shuffle", "_backends/plan")
    paths = [*sorted(here.glob("*.py")), *(here.parents[1] / f"{name}.py" for name in formulas)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@cache
def _can_cache() -> bool:
    try:
        numba.njit(cache=True)(inlined)
    except RuntimeError as error:
        warn(
            f"Numba has no writable cache folder, so every process compiles its kernels anew; "
            f"set NUMBA_CACHE_DIR. It said: {error}",
            RuntimeWarning,
        )
        return False
    return True
