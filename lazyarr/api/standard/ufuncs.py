"""What NumPy's ufuncs have beyond the standard: `out=`, `where=`, `dtype=` and methods."""

from __future__ import annotations

import functools
import itertools
import math
import typing
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypedDict

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from lazyarr.api.arrays import dispatch, index_parsing, indexing, moving, operands
from lazyarr.api.arrays.arithmetic import elementwise
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.standard import manipulation, reducing
from lazyarr.api.standard.arguments import Axes, Out, check_cast, deliver, deliver_exactly
from lazyarr.api.standard.data_types import astype, result_type
from lazyarr.ir.dtypes import BOOL, as_dtype
from lazyarr.ops.elementwise import Elementwise

P = ParamSpec("P")


class Options(TypedDict, total=False):
    """The keywords of NumPy's ufuncs, which every elementwise function takes."""

    where: ArrayLike
    dtype: DTypeLike | None
    casting: str
    order: str


def apply(
    function: Elementwise | Callable[..., Array], out: Out, options: Options, *values: Any
) -> Array:
    """Record a scalar function, or a composition of them, with a ufunc's arguments."""
    if isinstance(function, Elementwise):
        if out is None and not options:
            return elementwise(function, *values)
        function = functools.partial(elementwise, function)
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    answer, casting = function(*values), options.get("casting", "same_kind")
    dtype = answer.dtype if options.get("dtype") is None else as_dtype(options["dtype"])
    if answer.dtype != dtype:
        for value in values:
            is_weak = type(value) in operands.NUMBERS
            source = result_type(value, dtype) if is_weak else operands.as_array(value).dtype
            check_cast(source, dtype, casting)
        answer = function(
            *(astype(operands.as_array(value), dtype, copy=False) for value in values)
        )
        if answer.dtype != dtype:
            raise TypeError(f"this function gives {answer.dtype} for {dtype}: use astype instead")
    return deliver(answer, out, options.get("where", True), casting)


class Ufunc(Generic[P]):
    """The methods of a binary elementwise function, which `ufunc` attaches to it."""

    if typing.TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Array: ...

    def __init__(self, function: Callable[..., Array], op: Elementwise | None, logical: bool):
        self._function, self._op, self._logical = function, op, logical

    def outer(self, x1: ArrayLike, x2: ArrayLike, /, **options: Any) -> Array:
        """Apply the function to every pair of an element of `x1` and one of `x2`."""
        x1, x2 = operands.as_array(x1), operands.as_array(x2)
        return self._function(moving.with_unit_axes(x1, x1.shape + (1,) * x2.ndim), x2, **options)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Array:
        """Fold `array` along `axis`. Unless it is associative, this records a step per slice."""
        if self._op is not None and self._op.associative:
            dtype = BOOL if self._logical else dtype
            return reducing.fold(self._op, array, axis, dtype, out, keepdims, initial, where)
        if where is not True:
            name = self._function.__name__
            arguments = array, axis, dtype, None, keepdims
            options = {"where": where} | ({} if initial is None else {"initial": initial})
            theirs = getattr(np, name).reduce
            total = dispatch.through_numpy(
                f"{name}.reduce with `where`", theirs, *arguments, **options
            )
            return deliver_exactly(operands.as_array(total), out)
        x = self._operand(array, reducing.folding_dtype(array, dtype, out))
        axes = reducing.reduced_axes(axis, x.ndim)
        first = manipulation.moveaxis(x, axes, range(len(axes)))
        shape = first.shape[len(axes) :]
        slices = list(moving.reshaped(first, (math.prod(first.shape[: len(axes)]), *shape)))
        if initial is not None:
            slices.insert(0, moving.broadcasted(astype(initial, x.dtype), shape))
        if not slices:
            raise ValueError(f"zero-size array to {self._function.__name__}.reduce: pass `initial`")
        total = moving.copied(functools.reduce(self._function, slices))
        total = manipulation.expand_dims(total, axes) if keepdims else total
        return deliver_exactly(result(total._node), out)

    def accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Out = None
    ) -> Array:
        """Return every partial result of `reduce` along `axis`."""
        x = operands.as_array(array)
        if not x.ndim:
            raise TypeError("cannot accumulate on a scalar")
        axis = normalize_axis_index(axis, x.ndim)
        if self._op is not None and self._op.associative:
            totals = reducing.running(self._op, x, axis, BOOL if self._logical else dtype, out)
            return deliver_exactly(wrap(totals), out)
        x = self._operand(x, reducing.folding_dtype(x, dtype, out))
        steps = list(itertools.accumulate(manipulation.unstack(x, axis=axis), self._function))
        return deliver_exactly(manipulation.stack(steps, axis) if steps else moving.copied(x), out)

    def reduceat(self, x: ArrayLike, /, *args: Any, **kwargs: Any) -> Array:
        """Fold the slices between given indices. This evaluates, and calls NumPy."""
        name = self._function.__name__
        theirs = getattr(np, name).reduceat
        totals = dispatch.through_numpy(f"{name}.reduceat", theirs, x, *args, **kwargs)
        return operands.as_array(totals)

    def at(self, x: Array, index: Any, values: ArrayLike, /) -> None:
        """Update `x[index]` in place with `values`, once for each time that an index appears."""
        name = self._function.__name__
        if not isinstance(x, Array):
            raise TypeError(f"{name}.at writes to a lazyarr array, not to {type(x).__name__}")
        if not index_parsing.parse(x, index).arrays:
            x[index] = self._function(x[index], values)
            return
        example = values if type(values) in operands.NUMBERS else operands.as_array(values)
        dtype = self._function(x.dtype.type(1), example).dtype
        check_cast(dtype, x.dtype, "same_kind")
        if self._op is None or (dtype == BOOL and x.dtype != BOOL):
            raise TypeError(f"{name}.at takes no index arrays for {x.dtype}: assign to x[index]")
        indexing.set_item(x, index, example, combine=self._op)

    def _operand(self, x: ArrayLike, dtype: DTypeLike | None) -> Array:
        """Return `x` in the dtype of the function's results, which are its operands too."""
        x = operands.as_array(x)
        x = x if dtype is None else astype(x, dtype, copy=False)
        folded = self._function(x, x).dtype
        check_cast(x.dtype, folded, "same_kind")
        return astype(x, folded, copy=False)


def ufunc(
    op: Elementwise | None = None, *, logical: bool = False
) -> Callable[[Callable[P, Array]], Ufunc[P]]:
    """Give a binary function the methods of `Ufunc`. It stays a plain function.

    `op` is the primitive that it records, if there is one: on truth values, if it is `logical`.
    """

    def decorate(function: Callable[P, Array]) -> Ufunc[P]:
        methods: Ufunc[P] = Ufunc(function, op, logical)
        for name in dispatch.UFUNC_METHODS:
            setattr(function, name, getattr(methods, name))
        return typing.cast("Ufunc[P]", function)

    return decorate
