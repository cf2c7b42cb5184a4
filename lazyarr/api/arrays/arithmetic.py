"""Elementwise operations and matrix products, with NumPy's promotion and broadcasting."""

import functools
import math
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands, sparse_operands
from lazyarr.api.arrays.array import WEAK, Array, Kind, result, wrap
from lazyarr.api.arrays.cell import is_capturing
from lazyarr.ir.dtypes import BOOL, FLOAT32, INT64, UINT64, DType, Shape, checked_shape
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node
from lazyarr.ir.trace import user_line
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise, cast
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.powers import power
from lazyarr.ops.reductions import MATMUL
from lazyarr.ops.sources import constant
from lazyarr.ops.standard_cases import STANDARD_CASES

_COMPARISONS = (scalar.EQUAL, scalar.NOT_EQUAL, scalar.LESS, scalar.LESS_EQUAL)
# `~` is among them because a traced condition has no other way to say `not`.
_LOGICAL = (scalar.BITWISE_AND, scalar.BITWISE_OR, scalar.BITWISE_XOR, scalar.BITWISE_INVERT)


@functools.cache
def _loop(op: Elementwise, *types: DType | type) -> tuple[tuple[DType, ...], DType]:
    """Return the dtypes that NumPy would cast the operands to, and that of the result."""
    assert op.ufunc is not None
    if all(isinstance(kind, type) for kind in types):
        types = tuple(map(np.dtype, types))
    try:
        loop = op.ufunc.resolve_dtypes((*types, None))
    except TypeError as error:
        names = ", ".join(getattr(kind, "__name__", str(kind)) for kind in types)
        hint = f": {error}" if "boolean" in str(error) else ""
        raise TypeError(f"{op.name} is not defined for {names}{hint}") from None
    *inputs, output = (FLOAT32 if dtype == np.float16 else dtype for dtype in loop)
    return tuple(inputs), output


def elementwise(op: Elementwise, *values: Any, as_numpy: bool = False) -> Array:
    """Record a scalar function on arrays, NumPy arrays, lists or numbers.

    Its special values are the standard's, unless it is to be `as_numpy`.
    """
    nodes: list[Any] = []
    types: list[Any] = []
    shape: Shape | None = None
    for value in values:
        if type(value) in operands.NUMBERS:
            nodes.append(value)
            types.append(operands.NUMBER_TYPES[type(value)])
            continue
        if type(value) is Array:
            node = value._node
            types.append(operands.promotion_type(value) if value._kind is WEAK else node.dtype)
        else:
            node = operands.as_node(value)
            types.append(node.dtype)
        nodes.append(node)
        if node.shape != shape:
            shape = node.shape if shape is None else operands.common_shape(shape, node.shape)
    shape = shape or ()
    dtypes, dtype = _loop(op, *types)
    if op in _COMPARISONS and dtypes[0].kind in "iu":
        exact = _compare_integers(op, nodes, dtypes, shape)
        if exact is not None:
            return result(exact)
    origin = user_line()
    for i, node in enumerate(nodes):
        wanted = dtypes[i]
        if type(node) is not Node:
            nodes[i] = constant(node, wanted, shape, origin)
        elif node.dtype is not wanted or node.shape != shape:
            nodes[i] = broadcast(cast(node, wanted), shape)
    if op is scalar.POW:
        takes_root = as_numpy and dtype.kind == "f" and _is_one_for_all(values[1], shape)
        return result(power(*nodes, takes_root=takes_root))
    if dtype.kind == "c" and op in STANDARD_CASES and not as_numpy:
        return result(STANDARD_CASES[op](*nodes))
    if not shape and op is scalar.MULTIPLY and dtype.kind == "c":
        return result(_scalar_product(*nodes))
    return result(Node(op, tuple(nodes), {}, shape, dtype, origin))


def _is_one_for_all(operand: Any, shape: Shape) -> bool:
    """Return whether NumPy's loop would read the operand with a stride of zero."""
    own = np.shape(operand)
    return not own or (math.prod(own) == 1 and own != shape)


def _compare_integers(
    op: Elementwise, values: list[Any], dtypes: tuple[DType, ...], shape: Shape
) -> Node | None:
    """Compare integers that no one dtype holds. Return None if one does."""
    assert op.ufunc is not None
    for position, value in enumerate(values):
        if type(value) in (int, Length) and not _holds(dtypes[position], value):
            # Every element lies on the same side of it as zero does.
            signs = [0, 0]
            signs[position] = 1 if value > 0 else -1
            return constant(op.ufunc(*signs), BOOL, shape)
    if dtypes[0] == dtypes[1]:
        return None
    nodes = [broadcast(cast(node, dtype), shape) for node, dtype in zip(values, dtypes)]
    negative = scalar.LESS(nodes[dtypes.index(INT64)], 0)
    if_negative = constant(op.ufunc(*(-(dtype == INT64) for dtype in dtypes)), BOOL, shape)
    return scalar.WHERE(negative, if_negative, op(*(cast(node, UINT64) for node in nodes)))


def _holds(dtype: DType, value: int) -> bool:
    bits = 8 * dtype.itemsize
    return 0 <= value + (dtype.kind == "i") * (1 << bits - 1) < 1 << bits


def _scalar_product(z: Node, w: Node) -> Node:
    """Round each real product, as Python's and NumPy's complex scalars do. Arrays fuse them."""
    (a, b), (c, d) = ((scalar.REAL(x), scalar.IMAG(x)) for x in (z, w))
    times = scalar.MULTIPLY
    return scalar.COMPLEX(
        scalar.SUBTRACT(times(a, c), times(b, d)), scalar.ADD(times(a, d), times(b, c))
    )


def operate(op: Elementwise | str, *values: Any) -> Array:
    """Apply a Python operator. Traced Python numbers stay weakly typed among themselves."""
    weak = True
    for value in values:
        if type(value) is Array:
            weak = weak and value._kind is Kind.WEAK
        elif type(value) not in operands.NUMBERS:
            if not operands.is_operand(value):
                name = op if isinstance(op, str) else op.name
                return sparse_operands.operate(name, *values)  # type: ignore[no-any-return]
            weak = False
    if isinstance(op, str):
        return matmul(*values)
    if op is scalar.POW and type(values[1]) is int and values[1] == 2 and _is_mask(values[0]):
        return result(cast(values[0]._node, np.dtype(np.int8)))  # NumPy calls `square`
    if op is scalar.POW and is_capturing() and any(map(_is_array, values)):
        return _power_of_arrays(*values)
    if not weak:
        return elementwise(op, *values)
    answer = elementwise(op, *(values if op in _LOGICAL else map(_counting, values)))
    answer._kind = Kind.WEAK
    return answer


def _power_of_arrays(x: Any, y: Any) -> Array:
    """NumPy's operator, unlike its ufunc, takes a complex root too, for a Python float."""
    is_float = type(y) is float or (type(y) is Array and y._kind is WEAK and y.dtype.kind == "f")
    if is_float and x.dtype.kind == "c":
        exponent = broadcast(operands.as_node(y, x.dtype), x.shape)
        return result(power(x._node, exponent, takes_root=True))
    return elementwise(scalar.POW, x, y, as_numpy=True)


def _is_array(x: Any) -> bool:
    return type(x) is Array and x._kind is Kind.ARRAY


def _is_mask(x: Any) -> bool:
    return _is_array(x) and x.dtype == BOOL


def _counting(number: Any) -> Any:
    """Return a Python number as Python's arithmetic sees it: `True + True` is 2."""
    if type(number) is Array and number.dtype == BOOL:
        return wrap(cast(number._node, INT64), Kind.WEAK)
    return number


def positive(x: Any) -> Array:
    x = operands.as_array(x)
    if x._kind is Kind.WEAK:
        return wrap(_counting(x)._node, Kind.WEAK)
    if x.dtype == BOOL:
        raise TypeError("positive is not defined for bool")
    return result(operands.snapshot(x._node))


def matmul(x1: Any, x2: Any) -> Array:
    a, b = operands.promoted(x1, x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an operand has no axes; use * to multiply by a scalar")
    left = a.shape if a.ndim > 1 else (1, *a.shape)
    right = b.shape if b.ndim > 1 else (*b.shape, 1)
    if left[-1] != right[-2]:
        raise ValueError(
            f"matmul: shapes {a.shape} and {b.shape} do not fit: {left[-1]} != {right[-2]}"
        )
    batch = operands.common_shape(left[:-2], right[:-2])
    shape = checked_shape((*batch, *a.shape[-2:-1], *(right[-1:] if b.ndim > 1 else ())))
    product = MATMUL(
        broadcast(reshape(a, left), batch + left[-2:]),
        broadcast(reshape(b, right), batch + right[-2:]),
    )
    return result(reshape(product, shape))
