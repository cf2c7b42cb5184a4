"""Calls that the library makes when the graph runs, since only then are their shapes known.

Two rehearsals with different lengths and values show which axes of the results seem fixed, and how
long the others may get. Those are guesses, which each run checks. A result that may be a view is a
copy, so writing to it or to its source is a break if the other is used later.
"""

import functools
import itertools
import math
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.api.arrays.dispatch import found_in, map_nested, namespace
from lazyarr.capture import context
from lazyarr.capture.context import CannotCapture, RunPlain, current, refuse
from lazyarr.capture.library import rehearsal
from lazyarr.capture.library.passing import leaves_of
from lazyarr.capture.library.row_format import LibraryCall
from lazyarr.capture.memory import sharing
from lazyarr.capture.ragged import delayed, growth, variants
from lazyarr.capture.ragged.cut_calls import (
    CUT_CALL,
    OTHER_TYPES,
    CutCallee,
    CutResult,
    Cuts,
    Function,
)
from lazyarr.capture.ragged.integers import Linear, bounded
from lazyarr.capture.ragged.layout import Extent
from lazyarr.capture.ragged.stand_in import Ragged, cell_of, order_of, ordered, unwrapped, viewing
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import lengths
from lazyarr.capture.values.constness import NUMBERS, is_constant
from lazyarr.ir.dtypes import NDArray, as_dtype
from lazyarr.ir.length import Length, hint, larger
from lazyarr.ir.node import Node, Spec
from lazyarr.ir.trace import modes_of, user_line
from lazyarr.ops.elementwise import NOT_EQUAL

Operand = Array | Ragged
_VALUES = (np.ndarray, np.generic, Array, *NUMBERS)
_MODEL_LENGTHS = (12, 24), (840, 1680)
"""They have many divisors."""
_LARGEST_MODEL = 1 << 24
_WORTH_A_PAUSE = 1 << 15
"""On fewer elements, leaving a native loop for a call costs more than Python's step would."""


def _fitted_polynomial(x: Any, y: Any, deg: int, rcond: Any = None, *, w: Any = 1.0) -> Any:
    xp = namespace()
    weights = xp.reshape(xp.asarray(w), (-1, 1))
    powers = xp.vander(x, int(deg) + 1) * weights
    scale = xp.linalg.norm(powers, axis=0)
    found = xp.linalg.lstsq(powers / scale, xp.reshape(y, (len(y), -1)) * weights, rcond)[0]
    return xp.reshape(found / scale[:, None], (-1, *y.shape[1:]))


def _distinct(ar: Any, *_: Any, axis: Any = None, **__: Any) -> Any:
    if axis is not None:
        raise TypeError("`unique` has no derivative along an axis")
    ordered = namespace().sort(ar.ravel())
    return namespace().append(ordered[:1], ordered[1:][ordered[1:] > ordered[:-1]])


_DIFFERENTIABLE: dict[Any, Any] = {
    np.polyfit: _fitted_polynomial,
    np.unique: _distinct,
    np.c_.__getitem__: lambda key: namespace().c_[key],
    np.r_.__getitem__: lambda key: namespace().r_[key],
}
"""For functions that would not hand traced arrays over to lazyarr."""


def _function_of_arrays(function: Any, arguments: Any, kinds: list[Kind]) -> Function:
    """Return a function that puts its arrays where `arguments` have an `_Open` place."""
    file, line = origin = user_line()
    modes: Any = dict(zip(("divide", "over", "under", "invalid"), modes_of(origin)))
    code = (lambda f, args, kwargs: f(*args, **kwargs)).__code__
    # The library's warnings name the caller's line.
    from_there = types.FunctionType(code.replace(co_filename=file, co_firstlineno=line), {})
    left_to_python = (FloatingPointError,) if current().can_start_over else ()

    def call(*arrays: Any) -> Any:
        given = map(_as_given, arrays, kinds)
        args, kwargs = map_nested(lambda _: next(given), _Open, arguments)
        try:
            with np.errstate(**modes):
                return from_there(function, args, kwargs)
        except left_to_python as error:  # it would pass for one of lazyarr's own checks
            raise RunPlain(str(error)) from None

    return call


class _Open:
    pass


def _as_given(x: Any, kind: Kind) -> Any:
    if kind is Kind.ARRAY or type(x) is Array:
        return x
    return x.item() if kind is Kind.WEAK else x[()]


def _flat(function: Function) -> Function:
    return lambda *arrays: found_in(function(*arrays), _VALUES)


def _is_open(extent: Extent) -> bool:
    return type(extent.fixed) is not int


def _model(x: Operand, length: int | None, *, is_second: bool) -> NDArray:
    """Return values in rising order. The second has other whole numbers, and floats with ties."""
    if isinstance(x, Array) and x._trace is None:
        return np.array(x)
    extents = variants.extents_of(unwrapped(x))
    shape = tuple(
        hint(n.capacity) if length is None or not _is_open(n) else length for n in extents
    )
    if any(map(_is_open, extents)) and math.prod(shape) > _LARGEST_MODEL:
        raise ValueError("an example would be too large")
    if x.dtype.kind in "fc":
        values = rehearsal.harmless(shape)
        return np.array(np.round(values * 4) / 4 if is_second else values, x.dtype)
    size, count = math.prod(shape), 2 + is_second
    values = np.arange(size) * count // size if shape else np.array(count - 1)
    return values.reshape(shape).astype(x.dtype)


def _laid_out(model: NDArray, x: Operand, *, has_gaps: bool) -> NDArray:
    """Some functions follow Fortran order only if it is dense, as a slice of it may not be."""
    if order_of(x) != "F":
        return model
    return np.asfortranarray(np.concatenate([model] * (1 + has_gaps)))[: len(model)]


def _rehearsed(
    name: str, function: Function, operands: Sequence[Operand]
) -> tuple[list[list[NDArray]], list[Any]]:
    """Return two sets of models and their results. An open length may have to equal another."""
    extents = (n for x in operands for n in variants.extents_of(unwrapped(x)))
    problem = ""
    others = sorted({hint(n.capacity) for n in extents if n.fixed is not None})
    for pair in (_MODEL_LENGTHS[0], *((n, n) for n in others), (None, None), _MODEL_LENGTHS[1]):
        try:
            models = [
                [_laid_out(_model(x, n, is_second=i > 0), x, has_gaps=i > 0) for x in operands]
                for i, n in enumerate(pair)
            ]
            with rehearsal.warnings_as("ignore"), np.errstate(all="ignore"):
                return models, [function(*each) for each in models]
        except Exception as error:
            problem = problem or f"{type(error).__name__}: {error}"
    refuse(f"`{name}` has a shape that only a run knows, and on examples it raises {problem}")


def _guess(result: int, axis: int) -> str:
    return f"length of axis {axis} of result {result}"


def _result(position: int, examples: Sequence[NDArray], given: int, capacity: int) -> CutResult:
    """`given` is the longest axis of the models, and `capacity` the most that it stands for."""
    pairs = list(zip(*(x.shape for x in examples)))
    misses = [context.misses(_guess(position, i)) - (a == b) for i, (a, b) in enumerate(pairs)]
    is_free = tuple(missed >= 0 for missed in misses)
    least = math.ceil(growth.MIN_ROOM ** (1 / max(sum(is_free), 1)))
    shape = tuple(
        larger(capacity * -(-max(pair) // given), least) * growth.GROWTH**missed
        if missed >= 0
        else pair[0]
        for pair, missed in zip(pairs, misses)
    )
    spec = Spec(shape, as_dtype(examples[0].dtype))
    if hint(math.prod(shape)) * spec.dtype.itemsize > delayed.MAX_TEMPORARY_BYTES:
        refuse(f"this array of run-time shape could be as large as {shape}")
    return CutResult(spec, is_free)


def _check(misfit: Node, results: Sequence[CutResult]) -> None:
    error = RunPlain if current().can_start_over else ValueError
    context.require(NOT_EQUAL(misfit, OTHER_TYPES), error, "values have changed a result's type")
    axes = (_guess(i, axis) for i, x in enumerate(results) for axis in range(len(x.is_free)))
    for number, kind in enumerate(axes):
        context.guess_size(NOT_EQUAL(misfit, number), kind)


def _stored(x: Operand, counts: list[Node]) -> tuple[Node, Cuts]:
    """Return an array that has `x` in its corner, and add the lengths of that to `counts`."""
    if isinstance(x, Array):
        return x._node, ()
    value, first = variants.as_delayed(x.form), len(counts)
    counts += [extent.length.node for extent in value.extents]
    return variants.storage_of(value), tuple(range(first, len(counts)))


def call(made: LibraryCall, *, aliases: bool = False) -> Any:
    """Record a call that writes to none of its arguments. With `aliases`, it may give views."""
    name, capture = made.name, current()
    arguments = map_nested(lengths.shown, Length, (tuple(made.args), made.kwargs))
    operands: list[Operand] = found_in(arguments, Operand)
    for leaf in leaves_of(arguments):
        is_plain = is_constant(leaf) and (isinstance(leaf, type) or not callable(leaf))
        if not (is_plain or isinstance(leaf, Operand)):
            refuse(f"`{name}` with these arguments needs a fixed shape")
        follows_order = type(leaf) is str and leaf.upper() in ("K", "A")
        if follows_order and any(order_of(x) not in ("", "C") for x in operands):
            refuse(f"`{name}` needs a fixed shape to follow an order in memory")
    if modes_of(user_line()).call is not None or capture.on_check is not None:
        refuse(f"`{name}` needs a fixed shape where errors have a handler")
    size = sum(math.prod(n.capacity for n in variants.extents_of(unwrapped(x))) for x in operands)
    if (
        capture.experience.is_thrifty
        and capture.lesson
        and not capture.is_transformed
        and hint(size) < _WORTH_A_PAUSE
    ):
        raise CannotCapture(f"a native loop would pause for `{name}` at each step", is_certain=True)
    arguments = map_nested(lambda _: _Open(), Operand, arguments)
    kinds = [x._kind if isinstance(x, Array) else Kind.ARRAY for x in operands]
    function = _function_of_arrays(made.function, arguments, kinds)
    models, answers = _rehearsed(name, function, operands)
    examples = [list(map(np.asarray, found_in(x, _VALUES))) for x in answers]
    layouts = [[(x.ndim, x.dtype) for x in each] for each in examples]
    if layouts[0] != layouts[1] or not 0 < len(examples[0]) == len([*leaves_of(answers[0])]):
        refuse(f"what `{name}` gives depends on a shape that only a run knows")

    axes = [
        (extent, length)
        for x, model in zip(operands, models[1])
        for extent, length in zip(variants.extents_of(unwrapped(x)), model.shape)
    ]
    axes = [pair for pair in axes if _is_open(pair[0])] or axes
    given = max([1, *(length for _, length in axes)])
    capacity = functools.reduce(larger, (extent.capacity for extent, _ in axes), 1)
    results = tuple(_result(i, pair, given, capacity) for i, pair in enumerate(zip(*examples)))
    smooth = _DIFFERENTIABLE.get(made.function, made.function)
    if package_of(smooth) == "scipy":  # capture has lazyarr's version of it
        smooth = namespace().jit(smooth)
    smooth = _function_of_arrays(smooth, arguments, kinds)
    counts: list[Node] = []
    arrays, cuts = zip(*(_stored(x, counts) for x in operands))
    callee = CutCallee(name, _flat(function), _flat(smooth))
    nodes = CUT_CALL.results(*counts, *arrays, callee=callee, cuts=cuts, results=results)
    _check(nodes[-1], results)
    found, position = iter(nodes[len(results) :]), itertools.count()

    def standing_for(example: Any) -> Any:
        i = next(position)
        if not isinstance(example, np.ndarray | Array):
            return wrap(nodes[i], Kind.SCALAR if isinstance(example, np.generic) else Kind.WEAK)
        value = _array(nodes[i], results[i], found)
        return _with_memory(value, [x[i] for x in examples], operands, models[0], aliases)

    return map_nested(standing_for, _VALUES, answers[0])


def _array(node: Node, result: CutResult, found: Iterator[Node]) -> Operand:
    if not any(result.is_free):
        return wrap(node)
    extents = (
        Extent(bounded(next(found), 0, n) if flag else Linear(n), n)
        for n, flag in zip(node.shape, result.is_free)
    )
    return Ragged(delayed.corner(node, tuple(extents)))


def _with_memory(
    value: Operand,
    examples: list[NDArray],
    operands: Sequence[Operand],
    models: list[NDArray],
    aliases: bool,
) -> Any:
    """Give `value` the order in memory that the library's result has, and what it shares."""
    orders = {
        "C" if x.flags.c_contiguous else "F" if x.flags.f_contiguous else None for x in examples
    }
    if value.ndim > 1:
        is_known = len(orders) == 1 and None not in map(order_of, operands)
        value = ordered(value, orders.pop() if is_known else None)
    # Whether it is a view or a copy depends on strides and values, which no model can tell.
    shown = [x for x, model in zip(operands, models) if np.may_share_memory(examples[0], model)]
    if shown or aliases:
        value = viewing(value, (shown or operands)[0])
    if not examples[0].flags.writeable:
        sharing.forbid_writes(cell_of(value), "it writes to an array that is read-only")
    return value
