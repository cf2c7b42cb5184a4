"""Guesses the shapes that NumPy's calls give, and their times. A bad guess only costs speed."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.equality import exact_equality

Shape = tuple[int, ...]


@exact_equality
class Shaped(NamedTuple):
    """A value of which only the shape is known. With no axes, it may be anything small."""

    shape: Shape


@exact_equality
class Price(NamedTuple):
    """A call's result, and its nanoseconds: those that compiling saves most of, and the rest."""

    result: Any
    fusible: float
    library: float = 0.0
    steps: int = 1
    """As how many simple operations it counts for the compiler."""


UNKNOWN = Shaped(())
COSTLY = 10.0
"""The nanoseconds of an `exp` or a power, where an addition takes one."""
_PER_ROW, _PER_REDUCED_ROW = 8, 25
"""NumPy starts its inner loop again for each row that is broadcast or reduced."""
_SEQUENCES = (tuple, list, range)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_REDUCTIONS = _names(
    "sum prod mean std var min max amin amax argmin argmax any all norm trace count_nonzero ptp"
    " nansum nanmean nanmax nanmin logsumexp average median allclose array_equal trapezoid det"
)
_CREATION = _names("zeros ones empty full")
_SIZE_POSITION = {
    **dict.fromkeys(_names("random random_sample standard_normal permutation"), 0),
    **dict.fromkeys(_names("choice exponential poisson"), 1),
    **dict.fromkeys(_names("normal uniform integers randint binomial gamma beta lognormal"), 2),
}
_TRANSCENDENTAL = _names(
    "exp log sin cos tan tanh sinh cosh arctan2 arctan arcsin arccos power log1p expm1 log10 log2"
    " hypot mod remainder erf expit gammaln"
)
_COMPOSED = {
    **dict.fromkeys(_names("mean clip norm diff tile column_stack stack"), (5_000, 1)),
    **dict.fromkeys(_names("std var allclose isclose gradient cross"), (20_000, 4)),
    **dict.fromkeys(_names("logsumexp softmax log_softmax"), (60_000, 12)),
    **dict.fromkeys(_names("where cumsum cumprod"), (1_500, 3)),
    "density": (60_000, 20),
    "roll": (8_000, 1),
    "pad": (25_000, 1),
}
"""For functions that take longer than one ufunc: their overhead, and passes over the elements."""
_VIEWS = _names("reshape ravel transpose swapaxes squeeze asarray expand_dims broadcast_to")
_SORTS = _names(
    "sort argsort unique median percentile quantile partition argpartition searchsorted interp"
    " convolve correlate histogram polyfit lstsq"
)
_FACTORISATIONS = _names(
    "solve inv cholesky eig eigh eigvals eigvalsh svd qr det slogdet pinv solve_triangular expm"
)
_JOINS = _names("concatenate vstack column_stack")


def is_sequence(value: Any) -> bool:
    return type(value) in _SEQUENCES


def integer(value: Any) -> int | None:
    return int(value) if type(value) is int or issubclass(type(value), np.integer) else None


def shape_of(value: Any, depth: int = 0) -> Shape:
    if type(value) is Shaped or type(value) is np.ndarray:
        return tuple(value.shape)
    if is_sequence(value) and depth < 4:
        return (length(value), *(shape_of(value[0], depth + 1) if value else ()))
    return ()


def length(sequence: Any) -> int:
    try:
        return len(sequence)
    except OverflowError:
        return 2**62


def size_of(value: Any) -> int:
    return math.prod(shape_of(value))


def broadcast(values: Sequence[Any]) -> Shape:
    shapes = [shape for shape in map(shape_of, values) if shape]
    rank = max(map(len, shapes), default=0)
    return tuple(map(max, zip(*((1,) * (rank - len(shape)) + shape for shape in shapes))))


def indexed(shape: Shape, key: Any) -> tuple[Shape, bool]:
    """Return the shape of `x[key]`, and whether it is a copy."""
    keys = list(key) if type(key) is tuple else [key]
    rest, result, arrays = list(shape), [], []
    for position, part in enumerate(keys):
        if part is None:
            result.append(1)
        elif part is Ellipsis:
            kept = max(len(rest) - sum(k is not None for k in keys[position + 1 :]), 0)
            result, rest = result + rest[:kept], rest[kept:]
        elif type(part) is slice and rest:
            result.append(_sliced(rest.pop(0), part))
        elif (index := shape_of(part)) and list(index) == rest[: len(index)]:  # probably a mask
            arrays.append(Shaped((math.prod(index) // 2 + 1,)))
            rest = rest[len(index) :]
        else:
            arrays += [part] if index else []
            rest = rest[1:]
    return (*broadcast(arrays), *result, *rest), bool(arrays)


def _sliced(extent: int, part: slice) -> int:
    bounds = [part.start, part.stop, part.step]
    if all(x is None or integer(x) is not None for x in bounds) and integer(part.step) != 0:
        return len(range(extent)[part])
    return math.isqrt(extent)


def _as_shape(value: Any) -> Shape:
    parts = value if type(value) in (tuple, list) else [] if value is None else [value]
    return tuple(max(integer(part) or 1, 1) for part in parts[:32])


def product(first: Any, second: Any) -> Price:
    left, right = shape_of(first) or (1,), shape_of(second) or (1,)
    shape = left[:-1] + right[-1:] * (len(right) > 1)
    return Price(Shaped(shape), 1200, 0.06 * math.prod(shape) * left[-1])


def elementwise(values: Sequence[Any], weight: float = 1.0) -> Price:
    shape = broadcast(values)
    if not shape:
        return Price(UNKNOWN, 60 * math.sqrt(weight))
    is_spread = any(own and own != shape for own in map(shape_of, values))
    rows = math.prod(shape[:-1]) * is_spread
    return Price(Shaped(shape), 600 + weight * math.prod(shape) + _PER_ROW * rows)


def _made(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Shape | None:
    """Return the shape that a creation function or a random draw is asked for."""
    first = args[0] if args else None
    if name in _CREATION:
        return _as_shape(kwargs.get("shape", first))
    if name in ("rand", "randn"):
        return _as_shape(list(args))
    if name in _SIZE_POSITION:
        size = kwargs.get("size", (*args, None, None, None)[_SIZE_POSITION[name]])
        return _as_shape(size) or (broadcast(args) if name != "choice" else ())
    if name in ("eye", "identity"):
        return _as_shape(first) * 2
    if name == "linspace":
        return _as_shape(kwargs.get("num", args[2] if len(args) > 2 else 50))
    if name == "arange" and args and all(type(x) in (int, float) for x in args):
        start, stop, step = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
        return (max(int((stop - start) / step), 0),)
    return None


def call(name: str, module: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Price:
    """Price a function of NumPy or SciPy, or a method of an array or a random generator."""
    if (made := _made(name, args, kwargs)) is not None:
        is_draw = name in _SIZE_POSITION or name in ("rand", "randn")
        overhead = 2500 if name in ("randint", "integers", "choice") else 700
        return Price(Shaped(made), overhead + 0.5 * math.prod(made), 8 * math.prod(made) * is_draw)
    largest = max(map(shape_of, args), key=math.prod, default=())
    size = math.prod(largest)
    if name in ("dot", "matmul") and len(args) > 1:
        return product(args[0], args[1])
    if name == "outer":
        return elementwise([Shaped(tuple(map(size_of, args[:2])))])
    if name in ("split", "array_split") and largest and (count := integer((*args, None)[1])):
        axis = (integer(kwargs.get("axis")) or 0) % len(largest)
        piece = Shaped((*largest[:axis], largest[axis] // count, *largest[axis + 1 :]))
        return Price([piece] * min(count, 1000), 1000 * count)
    if name == "transpose" and args:
        axes = args[1] if len(args) == 2 else args[1:] or range(len(largest))[::-1]
        return Price(Shaped(tuple(largest[axis] for axis in axes)), 300)
    if name == "meshgrid":
        grid = Shaped(tuple(map(size_of, args)))
        return Price((grid,) * len(args), 10_000 + size_of(grid) * len(args))
    result = Shaped(_reduced(largest, args, kwargs) if name in _REDUCTIONS else largest)
    if name == "reshape" and len(args) > 1:
        return Price(Shaped(_reshaped(args[0], args[1] if len(args) == 2 else args[1:])), 300)
    if name in _VIEWS:
        return Price(result, 300)
    if name in _FACTORISATIONS:
        return Price(result, 4000, 0.3 * size * min(largest[-2:], default=1), steps=15)
    if "fft" in module:  # compiled, it takes about a third of the time
        return Price(
            result, 4000 + 0.2 * size * math.log2(size + 1), 0.1 * size * math.log2(size + 1)
        )
    if name in _SORTS:
        return Price(result, 2000, 3000 + size * math.log2(size + 1))
    if name == "hstack" and len(largest) > 2:
        result = Shaped((largest[1], largest[0] * largest[2], *largest[3:]))
    elif name in _JOINS and len(largest) > 2:
        result = Shaped((largest[0] * largest[1], *largest[2:]))
    weight = COSTLY if name in _TRANSCENDENTAL else 1.0
    overhead, passes = _COMPOSED.get(name, (2500 if name in _REDUCTIONS else 700, 1))
    rows = math.prod(largest[:-1]) if name in _REDUCTIONS and result.shape else 0
    return Price(result, overhead + passes * (weight * size + _PER_REDUCED_ROW * rows), 0, passes)


def _reshaped(array: Any, wanted: Any) -> Shape:
    lengths = [*map(integer, wanted if is_sequence(wanted) else [wanted])][:32]
    known = [n for n in lengths if n is not None and n > 0]
    if len(known) < len(lengths) - 1:
        return shape_of(array)
    rest = max(size_of(array) // math.prod(known), 1)
    return tuple(n if n is not None and n > 0 else rest for n in lengths)


def _reduced(shape: Shape, args: Sequence[Any], kwargs: dict[str, Any]) -> Shape:
    axis = integer(kwargs.get("axis", args[1] if len(args) > 1 else None))
    if axis is None or not shape:
        return ()
    axis %= len(shape)
    return shape[:axis] + (1,) * (kwargs.get("keepdims") is True) + shape[axis + 1 :]


ARITHMETIC: dict[str, Any] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": lambda x, y: x**y if abs(y) < 64 else UNKNOWN,
    "LShift": lambda x, y: x << y if y < 64 else UNKNOWN,
}
"""What the sizes of arrays and loops are computed with."""
