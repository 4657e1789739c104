"""Neighbouring values of an array as one value in a kernel, which the processor keeps in vector registers.

LLVM vectorises only innermost loops, whose sums then go through memory at every term. With lanes the loop
over pixels can be the outermost. They take `+`, `-`, `*` and `/`, with one another or with a number.
With AVX2, `nnls` in plain loops took 1.2 (3 dyes) to 1.4 times (12 dyes) as long, on one core.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dyesplit.kernels import subroutine
from dyesplit.vocabulary import Array

Lanes: TypeAlias = Any

LINE_BYTES = 64  # of a cache line
_BYTES = 2 * LINE_BYTES  # several registers, so that each sum is several that do not wait for one another
LANES = _BYTES // 4  # of float32
SQUARE = 8  # rows and columns that are transposed at once

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _LanesType(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.count = dtype, 8 * size // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


register_model(_LanesType)(
    lambda manager, lanes: models.PrimitiveModel(
        manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count)
    )
)


@subroutine
def lanes_in(array: Array) -> int:
    """How many of its values `load` takes."""
    return _BYTES // array.itemsize


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, lanes: _LanesType) -> Any:
    """To the lanes at an index of an array, which are the first two arguments. Bounds are not checked."""
    array, index = signature.args[:2]
    places = zip(cgutils.unpack_tuple(builder, arguments[1]), index, strict=True)
    at = [context.cast(builder, place, kind, types.intp) for place, kind in places]
    held = context.make_array(array)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, array, held, at)
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


def _loader(size: int) -> Callable[..., Lanes]:
    def typed(_: Any, array: Any, index: Any) -> Any:
        lanes = _LanesType(array.dtype, size)

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_pointer(context, builder, signature, arguments, lanes), align=4)

        return (lanes(array, index), build) if array.layout == "C" and len(index) == array.ndim else None

    return _intrinsic(typed)


load = _loader(_BYTES)  # (array, index): the lanes from there on, along the last axis
load_line = _loader(LINE_BYTES)  # the same, but only a cache line of them
_load_side = _loader(4 * SQUARE)


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Put lanes where `load` would take them from."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, lanes), align=4)

    fits = array.layout == "C" and len(index) == array.ndim and array.dtype == lanes.dtype
    return (types.void(array, index, lanes), build) if fits else None


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Have a cache line on its way before it is loaded."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        line = _pointer(context, builder, signature, arguments, _LanesType(array.dtype, LINE_BYTES))
        for_reading, in_every_cache, is_data = map(ir.IntType(32), (0, 3, 1))
        values = [builder.bitcast(line, cgutils.voidptr_t), for_reading, in_every_cache, is_data]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), values)

    return types.void(array, index), build


@_intrinsic
def _transposed(_: Any, rows: Any) -> Any:
    """Of a square, given as a tuple of lanes."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lines, side = cgutils.unpack_tuple(builder, arguments[0]), len(rows)
        mask = ir.VectorType(ir.IntType(32), side)
        for size in (2**power for power in range(side.bit_length() - 1)):  # swap the corners of each square
            left = [at - size + side if at & size else at for at in range(side)]
            halves = mask(left), mask([at + size for at in left])
            pairs = [(lines[at & ~size], lines[at | size], halves[bool(at & size)]) for at in range(side)]
            lines = [builder.shuffle_vector(*pair) for pair in pairs]
        return context.make_tuple(builder, rows, lines)

    return rows(rows), build


@subroutine
def transpose(source: Array, target: Array, height: int, width: int) -> None:
    """Store the transpose of a float32 matrix's first rows and columns, in whole squares of side SQUARE."""
    for y in range(0, height, SQUARE):
        for x in range(0, width, SQUARE):
            columns = _transposed(_four_rows(source, y, x) + _four_rows(source, y + 4, x))
            for n in range(SQUARE):
                store(target, (x + n, y), columns[n])


@subroutine
def _four_rows(matrix: Array, y: int, x: int) -> tuple[Lanes, ...]:
    first, second = _load_side(matrix, (y, x)), _load_side(matrix, (y + 1, x))
    return first, second, _load_side(matrix, (y + 2, x)), _load_side(matrix, (y + 3, x))


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    """Lanes as they are, or a number in every lane."""
    if kind == lanes:
        return value
    empty, number = (
        context.get_value_type(lanes)(ir.Undefined),
        context.cast(builder, value, kind, lanes.dtype),
    )
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.count)(None))


def _elementwise(emit: Callable[[Any, Any, Any], Any], *functions: Callable[..., Any]) -> None:
    """Let these functions of two values take lanes. An overload would be compiled as a function itself."""

    def result(a: Any, b: Any) -> _LanesType | None:
        return next((each for each in (a, b) if isinstance(each, _LanesType)), None)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, signature.return_type) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda _: result)
        for kinds in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
            lower_builtin(function, *kinds)(build)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The larger in each lane, or `b` if either is NaN."""
    return np.where(a > b, a, b)


def is_above(a: Lanes, b: Lanes) -> Lanes:
    """1 in each lane where `a` is, or else 0."""
    return np.where(a > b, 1.0, 0.0)


_FUSED = ["contract"]  # a product and a sum may be one instruction
_elementwise(lambda builder, a, b: builder.fadd(a, b, flags=_FUSED), operator.add, operator.iadd)
_elementwise(lambda builder, a, b: builder.fsub(a, b, flags=_FUSED), operator.sub, operator.isub)
_elementwise(lambda builder, a, b: builder.fmul(a, b, flags=_FUSED), operator.mul)
_elementwise(lambda builder, a, b: builder.fdiv(a, b), operator.truediv)
_elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), maximum)
_elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type), is_above)


def _call(builder: Any, name: str, result: Any, vector: Any) -> Any:
    """One of LLVM's own functions."""
    name = f"llvm.{name}.v{vector.type.count}{vector.type.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [vector.type]), name)
    return builder.call(function, [vector])


def _unary(name: str) -> Callable[[Lanes], Lanes]:
    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, name, arguments[0].type, arguments[0])

    return _intrinsic(lambda _, lanes: (lanes(lanes), build))


@_intrinsic
def zeros_like(_: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda _, __, ___, arguments: arguments[0].type(None)


root, magnitude = _unary("sqrt"), _unary("fabs")


@_intrinsic
def all_zero(_: Any, lanes: Any) -> Any:
    """Whether every lane is."""

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        is_zero = builder.fcmp_ordered("==", arguments[0], arguments[0].type(None))
        return _call(builder, "vector.reduce.and", ir.IntType(1), is_zero)

    return types.boolean(lanes), build


@_intrinsic
def most_negative(_: Any, lanes: Any) -> Any:
    """The number of that lane, and whether it is negative. Values that differ only by rounding tie."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # As unsigned integers, negative values come last. Their lowest bits give way to the lane's number.
        whole, count = ir.IntType(32), lanes.count
        keys = ir.VectorType(whole, count)
        leading = builder.and_(builder.bitcast(arguments[0], keys), keys([-count] * count))
        last = _call(builder, "vector.reduce.umax", whole, builder.or_(leading, keys([*range(count)])))
        found = builder.and_(last, whole(count - 1)), builder.icmp_unsigned(">=", last, whole(2**31 + count))
        return context.make_tuple(builder, signature.return_type, found)

    return (
        (types.Tuple([types.uint32, types.boolean])(lanes), build) if lanes.dtype == types.float32 else None
    )
