"""Eight complex numbers as one Numba value, which a CPU keeps in its vector registers.

Numba vectorizes plain loops by itself, but not an FFT's, whose arrays overlap. LLVM maps these
operations to whichever vector instructions the CPU has. Nothing here checks an index.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from molscatter.scattering.plans import LANES

_FLOATS = ir.VectorType(ir.FloatType(), 2 * LANES)  # real and imaginary parts alternate
_HALF = ir.VectorType(ir.FloatType(), LANES)
_FUSABLE = ("contract",)
_intrinsic: Any = intrinsic  # callers leave out the first argument, which its annotations keep
_TINY = 1e-36  # keeps the phase of zero at zero


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="ComplexLanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _operation(*arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits LLVM instructions into one that Numba code can call."""

    def decorate(emit: Callable[..., Any]) -> Any:
        found = _lanes(*arguments), lambda _, builder, __, values: emit(builder, *values)
        typings = [lambda _: found, lambda _, a: found, lambda _, a, b: found]
        return intrinsic(typings[len(arguments)])

    return decorate


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, item: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, item.as_pointer()), [index])


def _shuffled(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(first, second, mask)


def _repeated(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return _shuffled(builder, vector, vector, [0] * 2 * LANES)


def _swapped(builder: Any, z: Any) -> Any:
    return _shuffled(builder, z, z, [i ^ 1 for i in range(2 * LANES)])


def _moduli(builder: Any, z: Any, floor: float) -> Any:
    squares = builder.fmul(z, z)
    sums = builder.fadd(squares, _swapped(builder, squares))
    sums = _shuffled(builder, sums, sums, list(range(0, 2 * LANES, 2)))
    sums = builder.fadd(sums, _HALF([floor] * LANES)) if floor else sums
    kind = ir.FunctionType(_HALF, [_HALF])
    return builder.call(
        get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), [sums]
    )


@_intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous complex64 array of shape (rows, LANES)."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(
            _address(context, builder, array, values[0], values[1], _FLOATS), align=4
        )

    return _lanes(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, row: Any, z: Any) -> Any:
    """Write a row that `load` can read."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], _FLOATS)
        builder.store(values[2], address, align=4)

    return types.void(array, types.intp, _lanes), emit


@_intrinsic
def number(_: Any, array: Any, index: Any) -> Any:
    """An element of a contiguous float32 array, without the test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], ir.FloatType()))

    return types.float32(array, types.intp), emit


@_operation()
def zeros(builder: Any) -> Any:
    return _FLOATS([0.0] * 2 * LANES)


@_operation(_lanes)
def times_i(builder: Any, z: Any) -> Any:
    return builder.fmul(_swapped(builder, z), _FLOATS([-1.0, 1.0] * LANES), flags=_FUSABLE)


@_operation(_lanes)
def conjugate(builder: Any, z: Any) -> Any:
    return builder.fmul(z, _FLOATS([1.0, -1.0] * LANES))


@_operation(_lanes)
def modulus(builder: Any, z: Any) -> Any:
    places = [LANES if i % 2 else i // 2 for i in range(2 * LANES)]
    return _shuffled(builder, _moduli(builder, z, floor=0), _HALF([0.0] * LANES), places)


@_operation(_lanes, _lanes)
def with_phase_of(builder: Any, values: Any, z: Any) -> Any:
    """The real parts of `values`, times z / |z|."""
    real = _shuffled(builder, values, values, list(range(0, 2 * LANES, 2)))
    ratios = builder.fdiv(real, _moduli(builder, z, floor=_TINY))
    return builder.fmul(z, _shuffled(builder, ratios, ratios, [i // 2 for i in range(2 * LANES)]))


@_operation(_lanes, _lanes)
def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=_FUSABLE)


@_operation(_lanes, _lanes)
def _subtract(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b, flags=_FUSABLE)


@_operation(_lanes, types.float32)
def _scale(builder: Any, z: Any, factor: Any) -> Any:
    return builder.fmul(z, _repeated(builder, factor), flags=_FUSABLE)


def _define(symbol: Callable[..., Any], operation: Any) -> None:
    @overload(symbol)
    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: operation(a, b)) if a == _lanes else None


_define(operator.add, _add)
_define(operator.sub, _subtract)
_define(operator.mul, _scale)
