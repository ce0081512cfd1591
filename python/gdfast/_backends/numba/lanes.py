"""A vector of doubles as a Numba type, so that the formulas run on whole vectors.

Left to itself, LLVM vectorises neither a loop that prefetches nor one that calls exp.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from gdfast import _elementary

LANES = 4
VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, llvm_type: Any) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: _Vector) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


lanes = _Vector("lanes", VECTOR)
mask = _Vector("lane_mask", ir.VectorType(ir.IntType(1), LANES))


def spread(builder: Any, scalar: Any) -> Any:
    """The LLVM scalar in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return shuffle(builder, first, first, [0] * LANES)


def shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        left, right, ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)
    )


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _define(function: Any, arity: int, result: _Vector, build: Callable[..., Any]) -> None:
    """Give the function a meaning wherever an argument is a vector. Floats fill every lane."""

    def typer(*arguments: Any) -> Any:
        are_numbers = all(isinstance(each, (_Vector, types.Float)) for each in arguments)
        return (
            result if are_numbers and any(isinstance(each, _Vector) for each in arguments) else None
        )

    by_arity = {
        1: lambda a: typer(a),
        2: lambda a, b: typer(a, b),
        3: lambda a, b, c: typer(a, b, c),
    }
    type_callable(function)(lambda context: by_arity[arity])

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = (
            a if isinstance(a.type, ir.VectorType) else spread(builder, a) for a in arguments
        )
        return build(builder, *vectors)

    kinds = (_Vector, types.Float)
    pairs = [(left, right) for left in kinds for right in kinds]
    signatures: dict[int, list[Any]] = {
        1: [(_Vector,)],
        2: pairs[:-1],
        3: [(_Vector, *pair) for pair in pairs],
    }
    for each in signatures[arity]:
        lower_builtin(function, *each)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    # Only fused multiply-adds: the rest of fast math would break the tests for NaN.
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, x: call_llvm(builder, f"llvm.{name}.v{LANES}f64", VECTOR, [x])


def _extreme(sign: str) -> Callable[..., Any]:
    # When `a` is NaN this gives NaN, so that a bad cell reaches the sums.
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), 2, lanes, _arithmetic(_instruction))
for _name, _sign in {"lt": "<", "gt": ">", "eq": "=="}.items():
    _define(getattr(operator, _name), 2, mask, _comparison(_sign))
_define(operator.neg, 1, lanes, lambda builder, x: builder.fneg(x))
_define(abs, 1, lanes, _llvm("fabs"))
_define(_elementary.sqrt, 1, lanes, _llvm("sqrt"))
_define(_elementary.maximum, 2, lanes, _extreme(">"))
_define(_elementary.minimum, 2, lanes, _extreme("<"))
_define(_elementary.where, 3, lanes, lambda builder, *arguments: builder.select(*arguments))
