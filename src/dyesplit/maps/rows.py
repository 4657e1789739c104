"""Loading, storing and multiplying Lanes. Nothing here checks bounds."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from dyesplit.maps.lanes import LANES, Lanes, LanesType, as_lanes, inlined, primitive
from dyesplit.vocabulary import Array

Rows: TypeAlias = Any
"""Indexed by row, it loads or stores Lanes; `rows + n` starts n rows further on. See `rows_of`."""

_CACHE_LINE = 64


def aligned_rows(count: int, width: int, dtype: Any) -> Array:
    """Zeroed (count, width) storage that starts on a cache line."""
    size = count * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray((count, width), dtype, memory.data, -memory.ctypes.data % _CACHE_LINE)


class _RowsType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Rows({dtype})")


@register_model(_RowsType)
class _RowsModel(models.StructModel):
    def __init__(self, manager: Any, rows: _RowsType) -> None:
        fields = [("first", types.CPointer(rows.dtype)), ("stride", types.intp)]
        super().__init__(manager, rows, fields)  # type: ignore[no-untyped-call]


@primitive
def filled(typing: Any, rows: Any, number: Any) -> Any:
    """A number in every lane, in the precision of these rows."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return as_lanes(context, builder, values[1], number, rows.dtype)

    return LanesType(rows.dtype)(rows, number), lower


@primitive
def rows_of(typing: Any, array: Any, column: Any) -> Any:
    """A view of array[:, column : column + LANES], of a C-ordered matrix that the kernel was passed."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _view(context, builder, array, *values)

    return _RowsType(array.dtype)(array, types.intp), lower


@primitive
def four_columns(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """The columns of array[row : row + LANES, column : column + 4], of a C-ordered float32 matrix."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pick(a: Any, b: Any, lanes: range) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))

        rows, four = _view(context, builder, array, values[0], values[2]), ir.VectorType(ir.FloatType(), 4)
        starts = (_address(builder, rows, builder.add(values[1], values[1].type(n))) for n in range(LANES))
        parts = [builder.load(builder.bitcast(start, four.as_pointer()), align=4) for start in starts]
        while len(parts) > 2:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [pick(a, b, range(2 * a.type.count)) for a, b in pairs]
        columns = [pick(parts[0], parts[1], range(n, 4 * LANES, 4)) for n in range(4)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(LanesType(types.float32), 4)(array, types.intp, types.intp), lower


def _view(context: Any, builder: Any, array: Any, value: Any, column: Any) -> Any:
    matrix = context.make_array(array)(context, builder, value)
    fields = builder.gep(matrix.data, [column]), builder.extract_value(matrix.shape, 1)
    return cgutils.make_anonymous_struct(builder, fields)


def _address(builder: Any, rows: Any, row: Any) -> Any:
    return builder.gep(builder.extract_value(rows, 0), [builder.mul(row, builder.extract_value(rows, 1))])


@type_callable(operator.add)
def _type_skip(context: Any) -> Any:
    return lambda rows, count: rows if isinstance(rows, _RowsType) else None


@type_callable(operator.getitem)
def _type_load(context: Any) -> Any:
    return lambda rows, row: LanesType(rows.dtype) if isinstance(rows, _RowsType) else None


@type_callable(operator.setitem)
def _type_store(context: Any) -> Any:
    return lambda rows, row, value: types.none if isinstance(rows, _RowsType) else None


def _skip(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.insert_value(values[0], _address(builder, *values), 0)


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(_address(builder, *values), vector.as_pointer()), align=4)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes = as_lanes(context, builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(lanes, builder.bitcast(_address(builder, *values[:2]), lanes.type.as_pointer()), align=4)
    return context.get_dummy_value()


lower_builtin(operator.add, _RowsType, types.Integer)(_skip)
lower_builtin(operator.getitem, _RowsType, types.Integer)(_load)
lower_builtin(operator.setitem, _RowsType, types.Integer, types.Any)(_store)


@inlined
def multiply(table: Array, values: Rows, product: Rows) -> None:
    """Store the matrix product of a table and each lane's values. Two rows at once fill the registers."""
    for a in range(0, len(table), 2):
        b = min(a + 1, len(table) - 1)
        first = second = filled(product, 0.0)
        for j in range(table.shape[1]):
            first += table[a, j] * values[j]
            second += table[b, j] * values[j]
        product[a], product[b] = first, second


@inlined
def minus_dot(total: Lanes, left: Rows, right: Rows, count: int) -> Lanes:
    """Total, less the sum of the first `count` left[j] * right[j]."""
    for j in range(count):
        total -= left[j] * right[j]
    return total
