"""A Numba number type that holds one value for each of LANES pixels, in SIMD registers.

Code written with it reads like the code for one pixel. It has arithmetic and comparisons, in which a
plain number stands for every lane, and `where` in place of `if`. Each lane gets the same instructions,
so a pixel's answer is the same to the bit wherever it sits. Numba's loop vectoriser cannot do this job:
it vectorises only innermost loops, and here those run over bands and components.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from dyesplit.kernels import Function
from dyesplit.vocabulary import Array

LANES = 32

Lanes: TypeAlias = Any
Rows: TypeAlias = Any
"""Indexed by row, it loads or stores Lanes; `rows + n` starts n rows further on. See `rows_of`."""

_CACHE_LINE = 64


def inlined(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast("Function", register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function))


def aligned_rows(count: int, width: int, dtype: Any) -> Array:
    """Zeroed (count, width) storage that starts on a cache line."""
    size = count * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(count, width)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


class _Rows(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Rows({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


@register_model(_Rows)
class _RowsModel(models.StructModel):
    def __init__(self, manager: Any, rows: _Rows) -> None:
        super().__init__(manager, rows, [("first", types.CPointer(rows.dtype)), ("stride", types.intp)])


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, dtype: Any) -> Any:
    """Convert a number, or float lanes of either precision, to lanes of dtype."""
    vector = context.get_value_type(_Lanes(dtype))
    if not isinstance(given, _Lanes):
        zeros = ir.VectorType(ir.IntType(32), LANES)(None)
        one = builder.insert_element(
            vector(None), context.cast(builder, value, given, dtype), ir.IntType(32)(0)
        )
        return builder.shuffle_vector(one, one, zeros)
    if given.dtype == dtype:
        return value
    return (builder.fpext if dtype == types.float64 else builder.fptrunc)(value, vector)


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Give a function of two operands, at least one of them Lanes, its meaning as LLVM instructions."""

    def dtype_of(*operands: Any) -> Any:
        return max({operand.dtype for operand in operands if isinstance(operand, _Lanes)}, default=None)

    def typer(a: Any, b: Any) -> Any:
        return dtype_of(a, b) and _Lanes(result or dtype_of(a, b))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = dtype_of(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair, dtype) for pair in pairs))

    type_callable(function)(lambda context: typer)
    for operands in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        lower_builtin(function, *operands)(lower)


def _instruction(name: str, *leading: str, **options: Any) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(*leading, a, b, **options)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in "", "i":
        _define(getattr(operator, _prefix + _name), _instruction(_opcode, flags=["contract"]))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _instruction("fcmp_ordered", _sign), types.boolean)
_define(operator.and_, _instruction("and_"))
_define(max, _choice(">"))  # where either is NaN, max and min give their second operand
_define(min, _choice("<"))


@intrinsic
def where(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane. Two plain numbers give float32 lanes."""
    dtype = max((side.dtype for side in (yes, no) if isinstance(side, _Lanes)), default=types.float32)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = (_as_lanes(context, builder, values[n], signature.args[n], dtype) for n in (1, 2))
        return builder.select(values[0], *sides)

    return _Lanes(dtype)(condition, yes, no), lower


@intrinsic
def filled(typing: Any, rows: Any, number: Any) -> Any:
    """A number in every lane, in the precision of these rows."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_lanes(context, builder, values[1], number, rows.dtype)

    return _Lanes(rows.dtype)(rows, number), lower


def _llvm_function(name: str) -> Any:
    @intrinsic
    def call(typing: Any, lanes: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(values[0].type, [values[0].type])
            symbol = f"llvm.{name}.v{LANES}f{lanes.dtype.bitwidth}"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), values)

        return lanes(lanes), lower

    return call


magnitude, sqrt = _llvm_function("fabs"), _llvm_function("sqrt")


@intrinsic
def anywhere(typing: Any, condition: Any) -> Any:
    """Whether a comparison holds in any lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), lower


@intrinsic
def split_exponent(typing: Any, positive: Any) -> Any:
    """The m within a factor of sqrt(2) of 1, and the whole e, for which float32 lanes equal m * 2**e."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(32), LANES)
        bits, fraction_bits = builder.bitcast(values[0], integers), integers([23] * LANES)
        least = integers([int(np.float32(0.5**0.5).view(np.int32))] * LANES)
        exponent = builder.ashr(builder.sub(bits, least), fraction_bits)
        mantissa = builder.sub(bits, builder.shl(exponent, fraction_bits))
        parts = builder.bitcast(mantissa, floats), builder.sitofp(exponent, floats)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_Lanes(types.float32), 2)(_Lanes(types.float32)), lower


@intrinsic
def rows_of(typing: Any, array: Any, column: Any) -> Any:
    """A view of array[:, column : column + LANES], of a C-ordered matrix that the kernel was passed."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix = context.make_array(array)(context, builder, values[0])
        fields = builder.gep(matrix.data, [values[1]]), builder.extract_value(matrix.shape, 1)
        return cgutils.make_anonymous_struct(builder, fields)

    return _Rows(array.dtype)(array, types.intp), lower


def _address(builder: Any, rows: Any, row: Any) -> Any:
    return builder.gep(builder.extract_value(rows, 0), [builder.mul(row, builder.extract_value(rows, 1))])


@type_callable(operator.add)
def _type_skip(context: Any) -> Any:
    return lambda rows, count: rows if isinstance(rows, _Rows) else None


@type_callable(operator.getitem)
def _type_load(context: Any) -> Any:
    return lambda rows, row: _Lanes(rows.dtype) if isinstance(rows, _Rows) else None


@type_callable(operator.setitem)
def _type_store(context: Any) -> Any:
    return lambda rows, row, value: types.none if isinstance(rows, _Rows) else None


@lower_builtin(operator.add, _Rows, types.Integer)
def _skip(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.insert_value(values[0], _address(builder, *values), 0)


@lower_builtin(operator.getitem, _Rows, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(_address(builder, *values), vector.as_pointer()), align=4)


@lower_builtin(operator.setitem, _Rows, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes = _as_lanes(context, builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(lanes, builder.bitcast(_address(builder, *values[:2]), lanes.type.as_pointer()), align=4)
    return context.get_dummy_value()


@inlined
def log10(positive: Lanes) -> Lanes:
    """The logarithm of float32 lanes, to rounding, from the series for artanh."""
    mantissa, exponent = split_exponent(positive)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square, c = s * s, 2 / np.log(10)
    return s * (c + square * (c / 3 + square * (c / 5 + square * (c / 7)))) + exponent * np.log10(2)


@inlined
def combine(table: Array, row: int, values: Rows) -> Lanes:
    """The sum of table[row, j] * values[j]."""
    total = table[row, 0] * values[0]
    for j in range(1, table.shape[1]):
        total += table[row, j] * values[j]
    return total


@inlined
def minus_dot(total: Lanes, left: Rows, right: Rows, count: int) -> Lanes:
    """Total, less the sum of the first `count` left[j] * right[j]."""
    for j in range(count):
        total -= left[j] * right[j]
    return total
