"""What Numba lacks: raw pointers, vector loads and sums, prefetch, atomics and calls by address.

Each takes Numba's typing context first, which callers leave out.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as numba_intrinsic

from gdfast._backends.numba.lanes import LANES, VECTOR, call_llvm, lanes, shuffle, spread

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_BITS = ir.VectorType(_I64, LANES)
_INT = types.int64


def typed(signature: Any, build: Callable[..., Any]) -> tuple[Any, Any]:
    return signature, lambda context, builder, _, arguments: build(builder, *arguments)


def _pointer_to(element: Any) -> Callable[..., Any]:
    def at(typing: Any, address: Any) -> Any:
        result = types.CPointer(element)
        return result(_INT), lambda context, builder, _, arguments: builder.inttoptr(
            arguments[0], context.get_value_type(result)
        )

    return intrinsic(at)


doubles, integers, vectors = _pointer_to(types.float64), _pointer_to(_INT), _pointer_to(lanes)


@intrinsic
def pointer(typing: Any, address: Any, dtype: Any) -> Any:
    result = types.CPointer(dtype.dtype)
    return result(_INT, dtype), lambda context, builder, _, arguments: builder.inttoptr(
        arguments[0], context.get_value_type(result)
    )


def _vector_at(builder: Any, cells: Any, index: Any, dtype: Any) -> tuple[Any, Any]:
    cell = ir.FloatType() if dtype == types.float32 else ir.DoubleType()
    vector = ir.VectorType(cell, LANES)
    return builder.bitcast(builder.gep(cells, [index]), vector.as_pointer()), vector


def _widened(builder: Any, vector: Any) -> Any:
    return vector if vector.type == VECTOR else builder.fpext(vector, VECTOR)


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", ir.Constant(_BITS, list(range(LANES))), spread(builder, count))


@intrinsic
def load(typing: Any, cells: Any, index: Any) -> Any:
    def build(builder: Any, base: Any, at: Any) -> Any:
        return _widened(
            builder, builder.load(_vector_at(builder, base, at, cells.dtype)[0], align=4)
        )

    return typed(lanes(cells, _INT), build)


@intrinsic
def load_first(typing: Any, cells: Any, index: Any, count: Any) -> Any:
    """Reads `count` cells, touches no memory past them, and gives zeros there."""

    def build(builder: Any, base: Any, at: Any, wanted: Any) -> Any:
        address, vector = _vector_at(builder, base, at, cells.dtype)
        name = f"llvm.masked.load.v{LANES}f{cells.dtype.bitwidth}.p0"
        arguments = [address, _I32(4), _first_lanes(builder, wanted), ir.Constant(vector, None)]
        return _widened(builder, call_llvm(builder, name, vector, arguments))

    return typed(lanes(cells, _INT, _INT), build)


@intrinsic
def store(typing: Any, cells: Any, index: Any, value: Any) -> Any:
    def build(builder: Any, base: Any, at: Any, vector: Any) -> None:
        builder.store(vector, _vector_at(builder, base, at, cells.dtype)[0], align=8)

    return typed(types.void(cells, _INT, lanes), build)


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    return typed(lanes(types.float64), spread)


@intrinsic
def keep_first(typing: Any, value: Any, count: Any) -> Any:
    def build(builder: Any, vector: Any, kept: Any) -> Any:
        return builder.select(_first_lanes(builder, kept), vector, ir.Constant(VECTOR, None))

    return typed(lanes(lanes, _INT), build)


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    return typed(
        types.float64(lanes, _INT), lambda builder, *arguments: builder.extract_element(*arguments)
    )


def _add_halves(builder: Any, a: Any, b: Any, left: list[int], right: list[int]) -> Any:
    return builder.fadd(shuffle(builder, a, b, left), shuffle(builder, a, b, right))


@intrinsic
def total(typing: Any, value: Any) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        pair = builder.fadd(vector, shuffle(builder, vector, vector, [2, 3, 2, 3]))
        return builder.fadd(*(builder.extract_element(pair, _I32(i)) for i in range(2)))

    return typed(types.float64(lanes), build)


@intrinsic
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four vectors, as one."""

    def build(builder: Any, *four: Any) -> Any:
        ab = _add_halves(builder, four[0], four[1], [0, 4, 2, 6], [1, 5, 3, 7])
        cd = _add_halves(builder, four[2], four[3], [0, 4, 2, 6], [1, 5, 3, 7])
        return _add_halves(builder, ab, cd, [0, 1, 6, 7], [2, 3, 4, 5])

    return typed(lanes(lanes, lanes, lanes, lanes), build)


@intrinsic
def shifted_bits(typing: Any, value: Any, addend: Any, right: Any, left: Any) -> Any:
    """``(bits + addend) >> right << left``, on each lane's bits."""

    def build(builder: Any, vector: Any, *numbers: Any) -> Any:
        add, down, up = (spread(builder, number) for number in numbers)
        bits = builder.lshr(builder.add(builder.bitcast(vector, _BITS), add), down)
        return builder.bitcast(builder.shl(bits, up), VECTOR)

    return typed(lanes(lanes, _INT, _INT, _INT), build)


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def build(builder: Any, at: Any) -> None:
        to_read_and_keep = [
            builder.inttoptr(at, ir.IntType(8).as_pointer()),
            _I32(0),
            _I32(3),
            _I32(1),
        ]
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), to_read_and_keep)

    return typed(types.void(_INT), build)


#: Every compiled stage takes this many integers, of which the first is the job's address.
STAGE_ARGUMENTS = 7


@intrinsic
def call(typing: Any, stage: Any, job: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    def build(builder: Any, address: Any, *arguments: Any) -> None:
        function = ir.FunctionType(ir.VoidType(), [_I64] * STAGE_ARGUMENTS)
        builder.call(builder.inttoptr(address, function.as_pointer()), arguments)

    return typed(types.void(*[_INT] * (1 + STAGE_ARGUMENTS)), build)


def _counter(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _I64.as_pointer())


@intrinsic
def atomic_read(typing: Any, address: Any) -> Any:
    return typed(
        _INT(_INT), lambda builder, at: builder.load_atomic(_counter(builder, at), "acquire", 8)
    )


@intrinsic
def atomic_add(typing: Any, address: Any, amount: Any) -> Any:
    def build(builder: Any, at: Any, by: Any) -> Any:
        return builder.atomic_rmw("add", _counter(builder, at), by, "acq_rel")

    return typed(_INT(_INT, _INT), build)


@intrinsic
def atomic_step(typing: Any, address: Any, expected: Any) -> Any:
    """Adds 1 if the counter is still `expected`, and says whether it was."""

    def build(builder: Any, at: Any, value: Any) -> Any:
        result = builder.cmpxchg(
            _counter(builder, at), value, builder.add(value, _I64(1)), "acq_rel", "acquire"
        )
        return builder.extract_value(result, 1)

    return typed(types.boolean(_INT, _INT), build)


@intrinsic
def yield_core(typing: Any) -> Any:
    return typed(types.int32(), lambda builder: call_llvm(builder, "sched_yield", _I32, []))
