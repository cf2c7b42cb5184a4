"""The array: a shared cell, and a chain of movements over its value."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from typing import Any

from lazyarr.api import views
from lazyarr.api.cell import Cell, escaped
from lazyarr.api.methods import NumpyMethods
from lazyarr.api.protocols import Protocols
from lazyarr.api.views import Step, View
from lazyarr.ir.dtypes import DType, NDArray, Shape
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Trace
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise


class Kind(enum.Enum):
    """What NumPy code would hold in an array's place."""

    ARRAY = enum.auto()
    SCALAR = enum.auto()
    """A NumPy scalar: `+=` rebinds the name."""
    WEAK = enum.auto()
    """A Python number, traced: it also takes the precision of the arrays that it meets."""


# Recording is quicker without a lookup in the enum.
ARRAY, SCALAR, WEAK = Kind.ARRAY, Kind.SCALAR, Kind.WEAK


def _operators(op: Elementwise | str) -> tuple[Callable[[Array, Any], Array], ...]:
    """Return the plain, reflected and in-place methods of a binary operator."""

    function = None if isinstance(op, str) else op

    def plain(self: Array, other: Any, /) -> Array:
        if function and self._kind is not WEAK and type(other) in (Array, float, int):
            return arithmetic.elementwise(function, self, other)
        return arithmetic.operate(op, self, other)

    def reflected(self: Array, other: Any, /) -> Array:
        if function and self._kind is not WEAK and type(other) in (Array, float, int):
            return arithmetic.elementwise(function, other, self)
        return arithmetic.operate(op, other, self)

    def in_place(self: Array, other: Any, /) -> Array:
        result = arithmetic.operate(op, self, other)
        if result is NotImplemented or self._kind is not Kind.ARRAY:
            return result
        return indexing.store_result(self, result)

    return plain, reflected, in_place


class Array(NumpyMethods, Protocols):
    """A lazy array. Its shape and dtype are known, and `compute` gives its values.

    Make one with `asarray` or any other function of the namespace.
    """

    __slots__ = ("__weakref__", "_cell", "_kind", "_view")
    _cell: Cell
    _view: View
    _kind: Kind

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make an array with lazyarr.asarray, lazyarr.zeros or the like")

    @property
    def _node(self) -> Node:
        """The current value."""
        node = views.read(self._cell.node, self._view) if self._view else self._cell.node
        if node.trace is not None and node.trace.closed:
            raise escaped(node if self._cell.node.trace is None else self._cell.node)
        return node

    @property
    def _trace(self) -> Trace | None:
        """The innermost trace on whose parameters the value depends."""
        if views.split(self._view)[1]:
            return views.read(self._cell.node, self._view).trace
        return self._cell.node.trace

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._view[-1].shape if self._view else self._cell.node.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._view = self.reshape(shape, copy=False)._view

    @property
    def dtype(self) -> DType:
        """The `numpy.dtype` of the elements."""
        return self._cell.node.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return moving.permuted(self, range(self.ndim)[::-1])

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        return moving.permuted(self, (*range(self.ndim - 2), self.ndim - 1, self.ndim - 2))

    def compute(self) -> NDArray:
        """Evaluate the array, and return its values as a NumPy array."""
        return evaluation.compute_all([self])[0]

    def __getitem__(self, key: Any, /) -> Array:
        return indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        indexing.set_item(self, key, value)

    __add__, __radd__, __iadd__ = _operators(scalar.ADD)
    __sub__, __rsub__, __isub__ = _operators(scalar.SUBTRACT)
    __mul__, __rmul__, __imul__ = _operators(scalar.MULTIPLY)
    __truediv__, __rtruediv__, __itruediv__ = _operators(scalar.DIVIDE)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(scalar.FLOOR_DIVIDE)
    __mod__, __rmod__, __imod__ = _operators(scalar.REMAINDER)
    __pow__, __rpow__, __ipow__ = _operators(scalar.POW)
    __and__, __rand__, __iand__ = _operators(scalar.BITWISE_AND)
    __or__, __ror__, __ior__ = _operators(scalar.BITWISE_OR)
    __xor__, __rxor__, __ixor__ = _operators(scalar.BITWISE_XOR)
    __lshift__, __rlshift__, __ilshift__ = _operators(scalar.BITWISE_LEFT_SHIFT)
    __rshift__, __rrshift__, __irshift__ = _operators(scalar.BITWISE_RIGHT_SHIFT)
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __lt__, __gt__ = _operators(scalar.LESS)[:2]
    __le__, __ge__ = _operators(scalar.LESS_EQUAL)[:2]
    __eq__: Callable[[Array, Any], Array] = _operators(scalar.EQUAL)[0]  # type: ignore[assignment]
    __ne__: Callable[[Array, Any], Array] = _operators(scalar.NOT_EQUAL)[0]  # type: ignore[assignment]
    __hash__ = Protocols.__hash__

    def __neg__(self, /) -> Array:
        return arithmetic.operate(scalar.NEGATIVE, self)

    def __abs__(self, /) -> Array:
        return arithmetic.operate(scalar.ABS, self)

    def __invert__(self, /) -> Array:
        return arithmetic.operate(scalar.BITWISE_INVERT, self)

    def __pos__(self, /) -> Array:
        return arithmetic.positive(self)

    def __divmod__(self, other: Any, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Any, /) -> tuple[Array, Array]:
        return other // self, other % self

    def _values(self, action: str) -> NDArray:
        """Return the values for a quick look: the caller must neither write nor keep them."""
        return evaluation.peek(self, action)

    def _number(self, action: str) -> NDArray:
        if self.ndim:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self._values(action)

    def __bool__(self, /) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of an array with {self.size} elements is ambiguous: "
                "use any(x), all(x) or x.size > 0"
            )
        return bool(self._values("bool()"))

    def __int__(self, /) -> int:
        return int(self._number("int()"))

    def __float__(self, /) -> float:
        return float(self._number("float()").item())

    def __complex__(self, /) -> complex:
        return complex(self._number("complex()"))

    def __index__(self, /) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self._values("use as a Python integer"))


def wrap(node: Node, kind: Kind = ARRAY) -> Array:
    """Return a new array, which aliases no other, with the value `node`."""
    array = object.__new__(Array)
    array._cell = Cell(node)
    array._view, array._kind = (), kind
    return array


def result(node: Node) -> Array:
    """Like `wrap`, for an operation where NumPy returns a scalar instead of a 0-d array."""
    return wrap(node, ARRAY if node.shape else SCALAR)


def view_of(x: Array, step: Step | None = None) -> Array:
    """Return an array that shows the cell of `x` through one more movement."""
    if x._kind is not ARRAY:
        x = wrap(x._node)
    view = object.__new__(Array)
    view._cell, view._kind = x._cell, ARRAY
    view._view = views.extended(x._view, step) if step else x._view
    return view


# These need the class above, and it needs them only when its methods run.
from lazyarr.api import arithmetic, evaluation, indexing, moving  # noqa: E402
