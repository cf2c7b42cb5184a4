"""The array: a shared cell, and a chain of movements over its value.

A small one that NumPy has computed only wraps its values, until something asks for its cell.
"""

from __future__ import annotations

import enum
import math
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from lazyarr.api.arrays import views
from lazyarr.api.arrays.cell import Cell, escaped
from lazyarr.api.arrays.views import Lens, View, ViewStep
from lazyarr.ir.dtypes import DType, NDArray, Shape
from lazyarr.ir.era import era
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Trace, recording
from lazyarr.lazy.concrete import value_of
from lazyarr.lazy.evaluate import materialise
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.movement import PERMUTE
from lazyarr.ops.sources import BUFFER, CONSTANT

_MAX_WAITING_KEYS = 4
_F = TypeVar("_F", bound=Callable[..., Any])


class Kind(enum.Enum):
    """What NumPy code would hold in an array's place."""

    ARRAY = enum.auto()
    SCALAR = enum.auto()
    """A NumPy scalar: `+=` rebinds the name."""
    WEAK = enum.auto()
    """A Python number, traced: it also takes the precision of the arrays that it meets."""


# Recording is quicker without a lookup in the enum.
ARRAY, SCALAR, WEAK = Kind.ARRAY, Kind.SCALAR, Kind.WEAK


class Array:
    """A lazy array. Its shape and dtype are known, and `compute` gives its values.

    Make one with `asarray` or any other function of the namespace.
    """

    __slots__ = ("__weakref__", "_data", "_era", "_held", "_kind", "_outer", "_shown", "_step")
    __array_priority__ = 100
    _kind: Kind
    _data: Any
    """The values, or None. They are current without a cell, or while `_era` is `era.now`."""
    _era: object
    _held: Cell | None
    """The cell, once there is one. The other slots are set only then."""
    _shown: Lens | None
    _step: Any
    """For a view that NumPy made of what `_outer` shows, until `_shown` is worked out: the index,
    or a list of our function and its options."""
    _outer: Lens | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make an array with lazyarr.asarray, lazyarr.zeros or the like")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` tries second. An integer passes for NumPy's, as an index often must.

        A float does not: NumPy's is also Python's, which the standard tells from an array.
        """
        if self._kind is not SCALAR or self.dtype.kind not in "iu" or self._trace is not None:
            return Array
        is_ours = str(sys._getframe(1).f_globals.get("__name__")).startswith("lazyarr.")
        return Array if is_ours else self.dtype.type

    @property
    def _cell(self) -> Cell:
        if (cell := self._held) is None:
            with graph_lock:
                if (cell := self._held) is None:
                    self._shown = self._step = None
                    cell = self._held = Cell.of_memory(self._data)
        return cell

    @property
    def _lens(self) -> Lens | None:
        if (cell := self._held) is None:
            return None
        if (step := self._step) is not None:
            self._shown = _moved(over(cell, self._outer), step)._lens
            self._step = None
        return self._shown

    def _followed_by(self, step: Any) -> tuple[Lens | None, Any]:
        """Return `_outer` and `_step` for a view of this one."""
        own = self._step
        steps = own[1:] if type(own) is list and own[0] is _moved else [own]
        if own is None or len(steps) >= _MAX_WAITING_KEYS:
            return self._lens, step
        return self._outer, [_moved, *steps, step]

    @property
    def _view(self) -> View:
        """The movements from the cell's value to this array."""
        if (lens := self._lens) is None:
            return ()
        view, keys, shape = lens
        if keys:
            for key in keys:
                view = views.indexed(view, view[-1].shape if view else self._cell.shape, key)
            self._shown = (view, (), shape) if view else None
        return view

    @_view.setter
    def _view(self, view: View) -> None:
        self._held = self._cell
        self._shown = (view, (), view[-1].shape) if view else None
        self._data = self._era = self._step = None

    @property
    def _node(self) -> Node:
        """The current value."""
        node = (self._held or self._cell).node
        if self._step is not None or self._shown is not None:
            node = views.read(node, self._view)
        if node.trace is not None and node.trace.closed:
            raise escaped(node if self._cell.node.trace is None else self._cell.node)
        return node

    @property
    def _trace(self) -> Trace | None:
        """The innermost trace on whose parameters the value depends."""
        if self._held is None or self._era is era.now:
            return None
        if (lens := self._lens) is not None and views.split(lens[0])[1]:
            return views.read(self._cell.node, self._view).trace
        return None if self._cell.memory is not None else self._cell.node.trace

    @property
    def _is_python_number(self) -> bool:
        """Whether it stands for a Python number, whose value a trace can ask for."""
        return self._kind is WEAK

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        if self._data is not None:
            return self._data.shape  # type: ignore[no-any-return]
        return self._held.shape if self._shown is None else self._shown[2]  # type: ignore[union-attr]

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._view = self.reshape(shape, copy=False)._view

    @property
    def dtype(self) -> DType:
        """The `numpy.dtype` of the elements."""
        if self._data is not None:
            return self._data.dtype  # type: ignore[no-any-return]
        cell = self._cell
        memory = cell.memory
        return cell.node.dtype if memory is None else memory.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape if self._data is None else self._data.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape) if self._data is None else self._data.size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take once computed."""
        return self.size * self.itemsize

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        if (token := self._era) is not era.now or self._kind is not ARRAY:
            return _transposed(self)
        view = over(self._cell)
        view._data, view._era = self._data.T, token
        view._outer, view._step = self._followed_by([_transposed])
        return view

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        *stack, rows, columns = self.shape
        axes = (*range(len(stack)), len(stack) + 1, len(stack))
        return view_of(self, ViewStep(PERMUTE, {"axes": axes}, (*stack, columns, rows)))

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError("len() of unsized object")
        return shape[0]

    def __iter__(self) -> Iterator[Array]:
        if not (shape := self.shape):
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(shape[0]))

    def _peek(self, action: str) -> NDArray:
        """Return the values for a quick look: the caller must neither write nor keep them."""
        if self._held is None or self._era is era.now:
            return np.asarray(self._data)
        if (memory := self._cell.memory) is not None:
            shown = memory if self._lens is None else views.through(self._lens, memory)
            if shown is not None:
                return np.asarray(shown)
        if self._trace is not None:
            return value_of(self._node, action)
        node = self._cell.node
        if node.op is CONSTANT and not views.split(self._view)[1]:
            return np.broadcast_to(node.params["value"], self.shape)
        if node.op is not BUFFER:
            if self.size < node.size:
                return value_of(self._node, action)
            materialise([node])
        return views.read_numpy(node.params["value"], self._view)

    def _number(self, action: str) -> NDArray:
        if self.shape:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self._peek(action)

    def __bool__(self, /) -> bool:
        if self._held is None and self._kind is SCALAR:
            return bool(self._data)
        if self.size != 1:
            raise ValueError(
                f"the truth value of an array with {self.size} elements is ambiguous: "
                "use any(x), all(x) or x.size > 0"
            )
        if self._trace is not None and recording.trace and recording.trace.guess_truth:
            return recording.trace.guess_truth(self)
        return bool(self._peek("bool()"))

    def __int__(self, /) -> int:
        if self._held is None and self._kind is SCALAR and self._data.dtype.kind != "c":
            return int(self._data)
        return int(self._number("int()"))

    def __float__(self, /) -> float:
        if self._held is None and isinstance(value := self._data, float):
            return float(value)
        return float(self._number("float()").item())

    def __complex__(self, /) -> complex:
        return complex(self._number("complex()"))

    def __index__(self, /) -> int:
        if self._held is None and isinstance(value := self._data, np.integer):
            return int(value)
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self._peek("use as a Python integer"))

    def __floor__(self) -> int:
        return int(math.floor(self._number("math.floor()").item()))  # noqa: RUF046

    def __ceil__(self) -> int:
        return int(math.ceil(self._number("math.ceil()").item()))  # noqa: RUF046

    def __trunc__(self) -> int:
        return int(self._number("math.trunc()").item())

    def __hash__(self) -> int:
        """Evaluate and hash what NumPy would have given as a scalar, for sets and dicts."""
        if self._kind is ARRAY or (self._kind is SCALAR and self._trace is not None):
            raise TypeError("unhashable type: 'Array'")
        return hash(self.item())

    def item(self, *index: Any) -> Any:
        """Evaluate one element, as a Python number."""
        return self._peek("item()").item(*index)

    def tolist(self) -> Any:
        """Evaluate the array, as nested lists of Python numbers."""
        return self._peek("tolist()").tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """Evaluate the array, as raw bytes."""
        return self._peek("tobytes()").astype(self.dtype, copy=False).tobytes(order)

    def tofile(self, *args: Any, **kwargs: Any) -> None:
        """Evaluate the array, and write it to a file as NumPy does."""
        self._peek("tofile()").astype(self.dtype, copy=False).tofile(*args, **kwargs)

    def is_integer(self) -> bool:
        """Evaluate whether a scalar is a whole number."""
        return float(self).is_integer()

    # The other methods are built on the functions, which are built on this class. So they are
    # defined above those, in `operator_methods.py` and its neighbours, with `method`.
    if TYPE_CHECKING:

        def compute(self) -> NDArray:
            """Evaluate the array, and return its values as a NumPy array."""

        def __getitem__(self, key: Any, /) -> Array: ...
        def __setitem__(self, key: Any, value: Any, /) -> None: ...
        def __eq__(self, other: Any, /) -> Array: ...  # type: ignore[override]
        def __ne__(self, other: Any, /) -> Array: ...  # type: ignore[override]
        def __divmod__(self, other: Any, /) -> tuple[Array, Array]: ...
        def __contains__(self, value: Any, /) -> bool: ...
        def __round__(self, ndigits: int | None = None) -> Any: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray: ...
        def __array_namespace__(self, /, *, api_version: str | None = None) -> Any: ...
        def _unary(self, /) -> Array: ...
        def _operator(self, other: Any, /) -> Array: ...
        def _method(self, /, *args: Any, **kwargs: Any) -> Array: ...
        def _other_method(self, /, *args: Any, **kwargs: Any) -> Any: ...

        __neg__ = __pos__ = __abs__ = __invert__ = _unary
        __lt__ = __le__ = __gt__ = __ge__ = _operator
        __add__ = __radd__ = __iadd__ = _operator
        __sub__ = __rsub__ = __isub__ = _operator
        __mul__ = __rmul__ = __imul__ = _operator
        __truediv__ = __rtruediv__ = __itruediv__ = _operator
        __floordiv__ = __rfloordiv__ = __ifloordiv__ = _operator
        __mod__ = __rmod__ = __imod__ = _operator
        __pow__ = __rpow__ = __ipow__ = _operator
        __and__ = __rand__ = __iand__ = _operator
        __or__ = __ror__ = __ior__ = _operator
        __xor__ = __rxor__ = __ixor__ = _operator
        __lshift__ = __rlshift__ = __ilshift__ = _operator
        __rshift__ = __rrshift__ = __irshift__ = _operator
        __matmul__ = __rmatmul__ = __imatmul__ = _operator
        all = any = argmax = argmin = argpartition = argsort = astype = choose = clip = _method
        compress = conj = conjugate = copy = cumprod = cumsum = diagonal = dot = flatten = _method
        max = mean = min = prod = ravel = repeat = reshape = round = searchsorted = _method
        squeeze = std = sum = swapaxes = take = to_device = trace = transpose = var = view = _method
        fill = nonzero = partition = put = sort = __dlpack__ = __dlpack_device__ = _other_method
        real = imag = flat = device = property()


def method(function: _F, name: str | None = None) -> _F:
    """Make `function` the method of `Array` that has its name, or `name`."""
    function.__name__ = name = name or function.__name__
    function.__qualname__ = f"Array.{name}"
    setattr(Array, name, function)
    return function


def attribute(name: str, read: Callable[[Array], Any], write: Any = None) -> None:
    """Give `Array` a property."""
    setattr(Array, name, property(read, write))


def over(cell: Cell, lens: Lens | None = None, kind: Kind = ARRAY) -> Array:
    """Return an array that shows `cell` through `lens`."""
    array = object.__new__(Array)
    array._held, array._shown, array._kind = cell, lens, kind
    array._data = array._era = array._step = None
    return array


def owning(values: Any) -> Array:
    """Return an array of a few `values`, which NumPy has just computed outside any trace."""
    array = object.__new__(Array)
    now = era.now
    array._data, array._era, array._held = values, None if era.holds else now, None
    array._kind = ARRAY if type(values) is np.ndarray else SCALAR
    return array


def wrap(node: Node, kind: Kind = ARRAY) -> Array:
    """Return a new array, which aliases no other, with the value `node`."""
    return over(Cell(node), None, kind)


def result(node: Node) -> Array:
    """Like `wrap`, for an operation where NumPy returns a scalar instead of a 0-d array."""
    return wrap(node, ARRAY if node.shape else SCALAR)


def view_of(x: Array, step: ViewStep | None = None) -> Array:
    """Return an array that shows the cell of `x` through one more movement."""
    if x._kind is not ARRAY:
        x = wrap(x._node)
    if step is None:
        return over(x._cell, x._lens)
    return over(x._cell, (views.extended(x._view, step), (), step.shape))


def _transposed(x: Array) -> Array:
    shape = x.shape
    return view_of(x) if len(shape) < 2 else indexed(x, None, shape[::-1])


def _moved(x: Array, *steps: Any) -> Array:
    """Return the view that steps of the kind in `Array._step` give."""
    for step in steps:
        if type(step) is list:
            x = step[0](x, *step[1:])
        else:
            view = views.indexed(x._view, x.shape, step if type(step) is tuple else (step,))
            x = over(x._cell, (view, (), view[-1].shape) if view else None)
    return x


def indexed(x: Array, key: tuple[Any, ...] | None, shape: Shape) -> Array:
    """Return the view of `x` by a valid basic index, which gives `shape`."""
    cell, lens = x._cell, x._lens
    if lens is None:
        return over(cell, ((), (key,), shape))
    if len(lens[1]) < _MAX_WAITING_KEYS:
        return over(cell, (lens[0], (*lens[1], key), shape))
    return over(cell, (x._view, (key,), shape))
