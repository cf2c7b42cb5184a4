"""NumPy's functions that mean just what ours do, and so may be called on small stored arrays.

Each is wrapped to raise `Unfit` where it would mean something else, warn, or give a large result.
"""

import functools
import math
import operator
import sys
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands, thin
from lazyarr.api.arrays.array import ARRAY, Array
from lazyarr.api.arrays.result_order import following
from lazyarr.api.arrays.thin import Function, Unfit, broadcasting
from lazyarr.ir.dtypes import DTYPES
from lazyarr.lazy.eager import MAX_WORK
from lazyarr.lazy.history import attention
from lazyarr.lazy.threshold import small
from lazyarr.ops import elementwise as scalar
from lazyarr.ops import numpy_rules
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.standard_cases import STANDARD_CASES
from lazyarr.runtime.settings import current

_AS_IN_SCIPY = {
    "betainc",
    "betaincc",
    "entr",
    "erf",
    "expit",
    "rel_entr",
    "stdtr",
    "xlog1py",
    "xlogy",
}
_FEW = 1024
"""For more elements, a kernel soon overtakes SciPy's loops."""
_sum: Function = np.add.reduce
_vecdot: Function = np.vecdot
_REFUSED_KEYWORDS = frozenset({"like", "out", "overwrite_input", "subok", "where"})


def _by_rule(op: Elementwise, *values: Any) -> Any:
    """Apply a primitive whose NumPy rule is more than its ufunc, and so does not promote."""
    common = np.result_type(*values)
    if common.kind != "f":
        return op.ufunc(*values)  # type: ignore[misc]
    return op.numpy(*[np.asarray(value, common) for value in values])[()]


def power(base: Any, exponent: Any) -> Any:
    if type(base) in (bool, int, float, complex):
        return _by_rule(scalar.POW, base, exponent)
    if type(exponent) is int and 2 <= exponent <= 4 and base.dtype.kind in "iuf":
        square = base * base
        return square if exponent == 2 else square * (base if exponent == 3 else square)
    if type(exponent) in (int, float) and exponent != 0.5:
        return base**exponent
    return _by_rule(scalar.POW, base, exponent)


def floor_divide(x: Any, y: Any) -> Any:
    is_whole = type(y) is int and type(x) is not float and x.dtype.kind in "iu"
    return x // y if is_whole else _by_rule(scalar.FLOOR_DIVIDE, x, y)


def product(a: Any, b: Any) -> Any:
    if a.size * b.size > small.size:
        size = math.prod(a.shape[-2:-1]) * (b.shape[-1] if b.ndim > 1 else 1)
        if a.ndim > 2 or b.ndim > 2:
            size *= math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
        limit = (
            16 * MAX_WORK if current.settings.threads is None else small.size
        )  # BLAS has threads
        if size > small.size or size * a.shape[-1] > limit:
            raise Unfit
    return a @ b


def _dot(a: Any, b: Any) -> Any:
    if a.ndim > 2 or b.ndim > 2:
        raise Unfit
    return product(a, b)


def _real(function: Function) -> Function:
    """The standard has its own special values for some complex functions."""

    def apply(x: Any, *args: Any, **kwargs: Any) -> Any:
        if x.dtype.kind == "c" or not x.size:
            raise Unfit
        return function(x, *args, **kwargs)

    return apply


def _bounded(function: Function, size: Function) -> Function:
    def apply(*args: Any, **kwargs: Any) -> Any:
        if not 0 <= size(*args, **kwargs) <= small.size:
            raise Unfit
        return function(*args, **kwargs)

    return apply


def _on_one_thread(function: Function) -> Function:
    """LAPACK has threads of its own, which recording holds to the setting."""

    def apply(a: Any, *args: Any, **kwargs: Any) -> Any:
        if current.settings.threads is not None or not a.size:
            raise Unfit
        return function(a, *args, **kwargs)

    return apply


def _extreme(fold: Function) -> Function:
    def apply(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if x.dtype.kind == "c":
            raise Unfit
        return fold(x, axis, None, None, keepdims)

    return apply


def _total(fold: Function) -> Function:
    return lambda x, axis=None, dtype=None, *, keepdims=False: fold(x, axis, dtype, None, keepdims)


def _test(fold: Function) -> Function:
    return lambda x, axis=None, *, keepdims=False: fold(x, axis, bool, None, keepdims)


def _mean(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if x.dtype.kind != "f" or not x.size:
        return _real(np.mean)(x, axis, keepdims=keepdims)
    total = _sum(x, axis, None, None, keepdims)
    return total / (x.size // total.size)


def _variance(
    x: Any, axis: Any = None, *, keepdims: bool = False, ddof: Any = 0, correction: Any = 0
) -> Any:
    centre = _mean(x, axis, keepdims=True)
    count = x.size // centre.size - float(ddof or correction)
    if count <= 0 or (ddof and correction):
        raise Unfit
    deviations = x - centre
    return _sum(deviations * deviations, axis, None, None, keepdims) / count


def _where(mask: Any, x: Any, y: Any) -> Any:
    if type(x) is int or type(y) is int:  # NumPy would wrap one that does not fit
        common = np.result_type(x, y)
        x, y = np.asarray(x, common), np.asarray(y, common)
    return np.where(mask, x, y)


def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else _MAXIMUM(x, min)
    return x if max is None else _MINIMUM(x, max)


def _astype(x: Any, dtype: Any, *, copy: bool = True, device: Any = None) -> Any:
    source, target = x.dtype.kind, np.dtype(dtype)
    if (source == "c" and target.kind != "c") or device not in (None, "cpu"):
        raise Unfit
    if not copy and target == x.dtype:
        raise Unfit
    if source == "f" and target.kind in "iu":
        cast = numpy_rules.truncate(np.asarray(x), target)
        return cast if type(x) is np.ndarray else cast[()]
    return x.astype(target)


def _asarray(
    x: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None
) -> Any:
    if copy is False or device not in (None, "cpu"):
        raise Unfit
    if isinstance(x, np.ndarray | np.generic):
        if dtype is not None and x.dtype != dtype:
            return np.asarray(_astype(x, dtype), order=order)
        if type(x) is np.ndarray and not copy:
            raise Unfit
    return np.array(x, dtype, order=order or "K")


def _array(x: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K") -> Any:
    return _asarray(x, dtype, order, copy=copy)


def _size(shape: Any, *args: Any, **kwargs: Any) -> int:
    return math.prod(shape) if type(shape) in (tuple, list) else operator.index(shape)


def _size_like(x: Any, *args: Any, shape: Any = None, **kwargs: Any) -> int:
    return int(x.size) if shape is None else _size(shape)


def _range_size(start: Any, stop: Any = None, step: Any = 1, *args: Any, **kwargs: Any) -> Any:
    return abs((start if stop is None else stop - start) / step)


def _taken_size(x: Any, indices: Any, axis: Any = None) -> int:
    if indices.dtype.kind != "i":
        raise Unfit
    return int(indices.size * (1 if axis is None else x.size // x.shape[axis]))


def _fourier(function: Function) -> Function:
    def transform(x: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
        if not x.size or (n is not None and n * x.size > small.size * x.shape[axis]):
            raise Unfit
        return function(x, n, axis, norm)

    return transform


def _fourier_axes(function: Function, default: Any) -> Function:
    def transform(x: Any, s: Any = None, axes: Any = default, norm: Any = None) -> Any:
        if (
            not x.size
            or not x.ndim
            or (axes is not None and not 0 < len(axes) == len({a % x.ndim for a in axes}))
        ):
            raise Unfit
        if s is not None and (
            min(s) < 1 or math.prod(s) * x.size > small.size * math.prod([x.shape[a] for a in axes])
        ):
            raise Unfit
        return function(x, s, axes, norm)

    return transform


def _without_nans(function: Function) -> Function:
    """With none to skip, and so no warning to give, a `nan` reduction is the plain one."""

    def apply(x: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if dtype is not None or np.isnan(x).any():
            raise Unfit
        return function(x, *args, **kwargs)

    return apply


def _joint_size(a: Any, b: Any, /, *args: Any, **kwargs: Any) -> int:
    return int(max(a.size, b.size) if a.shape == b.shape else a.size * b.size)


def _along_size(x: Any, indices: Any, axis: Any = -1) -> int:
    lengths = [max(pair) for pair in zip(x.shape, indices.shape, strict=True)]
    lengths[axis] = indices.shape[axis]
    return int(math.prod(lengths))


def _padded_size(x: Any, pad_width: Any, mode: str = "constant", **options: Any) -> int:
    if any(np.any(value) for value in options.values()):  # NumPy wraps what does not fit
        raise Unfit
    return int(math.prod([length + 2 * int(np.max(pad_width)) for length in x.shape]))


def _norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if ord != 2 or x.dtype.kind != "f":
        return np.linalg.vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    return np.sqrt(_sum(x * x, axis, None, None, keepdims))


def _stable(sort: Function) -> Function:
    return lambda x, axis=-1, *, stable=True: sort(x, axis, stable=stable is None or stable)


_MAXIMUM, _MINIMUM = broadcasting(np.maximum), broadcasting(np.minimum)
_COMPOSED_UFUNCS = (
    *(np.ceil, np.conj, np.deg2rad, np.floor, np.logical_and, np.logical_not, np.logical_or),
    *(np.logical_xor, np.positive, np.rad2deg, np.square, np.trunc, np.greater, np.greater_equal),
)
_UFUNCS: dict[Any, Function] = {
    **{ufunc: ufunc for ufunc in _COMPOSED_UFUNCS},
    **{
        op.ufunc: _real(op.numpy) if op in STANDARD_CASES else op.numpy
        for op in vars(scalar).values()
        if isinstance(op, Elementwise) and op.ufunc is op.numpy
    },
    np.power: lambda x, y: (
        np.square(x)
        if type(y) is int and y == 2 and x.dtype.kind == "f"
        else _by_rule(scalar.POW, x, y)
    ),
    np.floor_divide: floor_divide,
}
_REDUCTIONS: dict[Any, Function] = {
    np.sum: _total(_sum),
    np.prod: _total(np.multiply.reduce),
    np.max: _extreme(np.maximum.reduce),
    np.min: _extreme(np.minimum.reduce),
    np.amax: _extreme(np.maximum.reduce),
    np.amin: _extreme(np.minimum.reduce),
    np.all: _test(np.logical_and.reduce),
    np.any: _test(np.logical_or.reduce),
    np.mean: _mean,
    np.var: _variance,
    np.std: lambda *args, **kwargs: np.sqrt(_variance(*args, **kwargs)),
    np.argmax: _real(np.ndarray.argmax),
    np.argmin: _real(np.ndarray.argmin),
}
_CREATIONS: dict[Any, Function] = {
    np.asarray: _asarray,
    np.array: _array,
    **{f: _bounded(f, _size) for f in (np.zeros, np.ones, np.full)},
    **{f: _bounded(f, _size_like) for f in (np.zeros_like, np.ones_like, np.full_like)},
    np.empty: _bounded(np.zeros, _size),
    np.empty_like: _bounded(np.zeros_like, _size_like),
    np.arange: _bounded(np.arange, _range_size),
    np.linspace: _bounded(np.linspace, lambda a, b, num=50, **_: num * np.size(a) * np.size(b)),
    np.eye: _bounded(np.eye, lambda N, M=None, *_, **__: N * (N if M is None else M)),
}
_FOURIER = ("fft", "ifft", "rfft", "irfft")
_NO_LARGER = (
    *(np.column_stack, np.concatenate, np.copy, np.count_nonzero, np.cumprod, np.cumsum),
    *(np.cumulative_prod, np.cumulative_sum, np.hstack, np.roll, np.stack, np.trace, np.vstack),
    *(np.fft.fftshift, np.fft.ifftshift, np.searchsorted, np.linalg.norm),
)
FUNCTIONS: dict[Any, Function] = {
    **{ufunc: f if ufunc.nin == 1 else broadcasting(f) for ufunc, f in _UFUNCS.items()},
    **_REDUCTIONS,
    **_CREATIONS,
    **{function: function for function in _NO_LARGER},
    **{f: _on_one_thread(f) for f in (np.linalg.cholesky, np.linalg.det, np.linalg.inv)},
    np.linalg.solve: _bounded(
        _on_one_thread(np.linalg.solve), lambda a, b: b.size * (a.size // a.shape[-1] ** 2)
    ),
    **{getattr(np.fft, name): _fourier(getattr(np.fft, name)) for name in _FOURIER},
    **{
        getattr(np.fft, name + end): _fourier_axes(getattr(np.fft, name + end), axes)
        for name in _FOURIER
        for end, axes in (("2", (-2, -1)), ("n", None))
    },
    **{
        getattr(np, f"nan{f.__name__}"): _without_nans(_REDUCTIONS[f])
        for f in (np.sum, np.prod, np.max, np.min, np.mean, np.var, np.std, np.argmax, np.argmin)
    },
    np.take_along_axis: _bounded(np.take_along_axis, _along_size),
    np.vecdot: _bounded(lambda a, b, *, axis=-1: _vecdot(a, b, axis=axis), _joint_size),
    np.tile: _bounded(np.tile, lambda x, reps: x.size * _size(reps)),
    np.repeat: _bounded(np.repeat, lambda x, repeats, axis=None: x.size * operator.index(repeats)),
    np.bincount: _bounded(
        np.bincount, lambda x, weights=None, minlength=0: max(x.max(), minlength)
    ),
    np.median: _real(lambda x, axis=None, *, keepdims=False: np.median(x, axis, keepdims=keepdims)),
    np.polyval: _bounded(np.polyval, lambda p, x: x.size if p.ndim == 1 and p.size else -1),
    **{f: _bounded(f, lambda x, k=0: x.size if x.ndim > 1 else -1) for f in (np.tril, np.triu)},
    np.pad: _bounded(np.pad, _padded_size),
    np.linalg.vector_norm: _norm,
    np.astype: _astype,
    np.clip: _clip,
    np.diff: lambda x, n=1, axis=-1: np.diff(x, n, axis),
    np.dot: _dot,
    np.matmul: product,
    np.outer: _bounded(np.outer, lambda a, b: a.size * b.size),
    np.round: _real(lambda x, decimals=0: x.round(decimals) if x.dtype.kind == "f" else None),
    np.sort: _stable(np.sort),
    np.argsort: _stable(np.argsort),
    np.take: _bounded(np.ndarray.take, _taken_size),
    np.where: broadcasting(_where),
}
_VIEWS: dict[Any, Function] = {
    np.reshape: lambda x, shape: x.reshape(shape),
    np.ravel: np.ndarray.ravel,
    np.squeeze: np.ndarray.squeeze,
    np.swapaxes: np.ndarray.swapaxes,
    np.transpose: lambda x, axes=None: x.transpose(axes),
    np.matrix_transpose: operator.attrgetter("mT"),
    np.moveaxis: lambda x, a, b: (
        x[...] if x.ndim == 1 and a in (0, -1) and b in (0, -1) else np.moveaxis(x, a, b)
    ),
    **{f: f for f in (np.broadcast_to, np.expand_dims, np.flip)},
}


def in_front_of(door: Function, ours: Function, theirs: Function) -> Function:
    """Return `door`, the way into `ours`, but with NumPy's `theirs` for small stored arrays."""
    if theirs in _VIEWS:
        return _viewing(_VIEWS[theirs], ours, door)
    if (function := FUNCTIONS.get(theirs)) is None:
        return door
    code, creates = ours.__code__, theirs in _CREATIONS
    names = code.co_varnames[: code.co_argcount]
    most = names.index("out") if "out" in names else len(names)
    takes_out = _UFUNCS.get(theirs) is theirs

    def general(*args: Any, **kwargs: Any) -> Any:
        if creates and args and type(args[0]) is not Array:
            attention.notice_input()
        if 0 < len(args) <= most and (not kwargs or _REFUSED_KEYWORDS.isdisjoint(kwargs)):
            if (answer := thin.call(function, ours, args, kwargs)) is not None:
                return answer
            return following(door(*args, **kwargs), function, args, kwargs)
        if takes_out and len(args) == most and kwargs.keys() == {"out"}:
            is_written = thin.write(_into(theirs), _into(ours), kwargs["out"], *args)
            return kwargs["out"] if is_written else door(*args, **kwargs)
        return door(*args, **kwargs)

    if theirs is np.asarray:
        return _unless_unchanged(general)
    is_unary = theirs in _REDUCTIONS or (theirs in _UFUNCS and most == 1)
    return thin.unary(function, general) if is_unary else general


@functools.cache
def _into(function: Function) -> Function:
    return lambda out, *operands: function(*operands, out=out)


def _viewing(function: Function, ours: Function, door: Function) -> Function:
    second = set(ours.__code__.co_varnames[1 : min(2, ours.__code__.co_argcount)])

    def view(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("copy", False) is None:
            del kwargs["copy"]
        is_by_place = len(args) == 1 and kwargs.keys() == second if kwargs else bool(args)
        answer = thin.view(function, ours, *args, *kwargs.values()) if is_by_place else None
        return door(*args, **kwargs) if answer is None else answer

    return view


def _unless_unchanged(convert: Function) -> Function:
    """Libraries pass each array through `asarray`, many times over. NumPy's own is shared."""

    def asarray(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and type(x := args[0]) is Array and x._kind is ARRAY:
            for key, value in kwargs.items():
                if value is None and key in ("dtype", "device", "copy", "order"):
                    continue
                if not (value == "cpu" if key == "device" else key == "dtype" and value is x.dtype):
                    break
            else:
                return x
        elif len(args) == 1 and not kwargs and type(x) is np.ndarray and x.dtype in DTYPES:
            return operands.borrow(x)
        return convert(*args, **kwargs)

    return asarray


def special_call(module: str, ours: Function, args: Any) -> Array | None:
    """Call the namesake of `ours` in SciPy's `module`, if that is loaded and is as accurate."""
    name = ours.__name__
    if name not in _AS_IN_SCIPY or (theirs := sys.modules.get(f"{module}._ufuncs")) is None:
        return None

    def apply(*values: Any) -> Any:
        is_double = all(type(x) is float or x.dtype == np.float64 for x in values)
        if not is_double or len(values) != ufunc.nin or np.broadcast(*values).size > _FEW:
            raise Unfit
        with np.errstate(all="ignore"):
            return ufunc(*values)

    ufunc = getattr(theirs, name)
    return thin.call(apply, ours, args, {})


def ufunc_call(ufunc: np.ufunc, args: tuple[Any, ...]) -> Array | None:
    """Make a call that NumPy has handed over, as in `numpy.float64(2) * x`."""
    if ufunc in _REFLECTED and type(x := args[1]) is Array:
        return _REFLECTED[ufunc](x, args[0])  # type: ignore[no-any-return]
    return thin.call(FUNCTIONS[ufunc], ufunc, args, {}) if ufunc in FUNCTIONS else None


def _reflected(ufunc: np.ufunc) -> Function:
    def general(x: Array, other: Any) -> Array | None:
        return thin.call(FUNCTIONS[ufunc], ufunc, (other, x), {})

    return thin.binary(ufunc, general, swaps=True)


_REFLECTED = {
    f: _reflected(f) for f in (np.add, np.subtract, np.multiply, np.divide, np.less, np.greater)
}
