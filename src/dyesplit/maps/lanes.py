"""A Numba number type that holds one value for each of LANES pixels, in SIMD registers.

Code written with it reads like the code for one pixel. It has arithmetic and comparisons, in which a
plain number stands for every lane, and `where` in place of `if`. Each lane gets the same instructions,
so a pixel's answer is the same to the bit wherever it sits. Numba's loop vectoriser cannot do this job:
it vectorises only innermost loops, and here those run over bands and components.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from dyesplit.kernels import Function

LANES = 32

Lanes: TypeAlias = Any


def inlined(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's `intrinsic`. Kernels call the result without the definition's first parameter."""
    return intrinsic(definition)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES)
        super().__init__(manager, lanes, vector)  # type: ignore[no-untyped-call]


def as_lanes(context: Any, builder: Any, value: Any, given: Any, dtype: Any) -> Any:
    """Convert a number, or float lanes of either precision, to lanes of dtype."""
    vector = context.get_value_type(LanesType(dtype))
    if not isinstance(given, LanesType):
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
        return max({operand.dtype for operand in operands if isinstance(operand, LanesType)}, default=None)

    def typer(a: Any, b: Any) -> Any:
        return dtype_of(a, b) and LanesType(result or dtype_of(a, b))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = dtype_of(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(as_lanes(context, builder, *pair, dtype) for pair in pairs))

    type_callable(function)(lambda context: typer)
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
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


@primitive
def where(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane. Two plain numbers give float32 lanes."""
    dtype = max((side.dtype for side in (yes, no) if isinstance(side, LanesType)), default=types.float32)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = (as_lanes(context, builder, values[n], signature.args[n], dtype) for n in (1, 2))
        return builder.select(values[0], *sides)

    return LanesType(dtype)(condition, yes, no), lower


def _llvm_function(name: str) -> Any:
    @primitive
    def call(typing: Any, lanes: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(values[0].type, [values[0].type])
            symbol = f"llvm.{name}.v{LANES}f{lanes.dtype.bitwidth}"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), values)

        return lanes(lanes), lower

    return call


magnitude, sqrt = _llvm_function("fabs"), _llvm_function("sqrt")


@primitive
def anywhere(typing: Any, condition: Any) -> Any:
    """Whether a comparison holds in any lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), lower


@primitive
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

    return types.UniTuple(LanesType(types.float32), 2)(LanesType(types.float32)), lower


@inlined
def log10(positive: Lanes) -> Lanes:
    """The logarithm of float32 lanes, to rounding, from the series for artanh."""
    mantissa, exponent = split_exponent(positive)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square, c = s * s, 2 / np.log(10)
    return s * (c + square * (c / 3 + square * (c / 5 + square * (c / 7)))) + exponent * np.log10(2)
