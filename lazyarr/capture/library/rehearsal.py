"""Asks a library what a call means, by making it on small models of its arguments.

Types, dtypes, sharing, order, and the errors and warnings that depend on no value are then those of
the installed version. Where lazyarr's result cannot be made to agree, the call is a break.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import current, refuse
from lazyarr.capture.library.adoption import Bunch
from lazyarr.capture.library.packages import is_array_code
from lazyarr.capture.library.passing import leaves_of
from lazyarr.capture.library.row_format import LibraryCall, Order, Row
from lazyarr.capture.memory import ordering, sharing
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values.constness import NUMBERS, is_constant, like_tuple
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.equality import constant_key
from lazyarr.ir.length import Length, hint
from lazyarr.ir.trace import NeedsValue

SIZES = frozenset(
    {"shape", "new_shape", "dimensions", "num", "n", "N", "M", "s", "reps", "repeats"}
    | {"pad_width", "bins", "minlength"}
)
"""The parameters whose integers set the size of a result."""
POSITIONS = frozenset({"kth", "obj", "indices", "ind", "k", "offset", "shift"})
AXES = frozenset(
    {"axis", "axes", "axis1", "axis2", "axisa", "axisb", "axisc", "source", "destination", "start"}
)
_OPTIONS = frozenset({"order", "casting", "device", "kind", "correction", "side", "method"})
"""An error that names one of these is not about lengths or values."""


class _InThisThread:
    """Takes the place of a filter's pattern, so that no other thread's warning matches."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def match(self, message: str) -> bool:
        return threading.get_ident() == self._thread


@contextlib.contextmanager
def warnings_as(action: str) -> Iterator[None]:
    """`catch_warnings` would make Python repeat the warnings that it has shown."""
    filters: Any = warnings.filters
    filters.insert(0, entry := (action, _InThisThread(), Warning, None, 0))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(entry)


@contextlib.contextmanager
def warnings_as_breaks(name: str) -> Iterator[None]:
    """Python must warn at each call."""
    try:
        with warnings_as("error"):
            yield
    except Warning as warning:
        refuse(f"`{name}` warns: {warning}")


def harmless(shape: Shape) -> NDArray:
    """Return floats that most functions take: rising in (0, 1), or positive definite."""
    if len(shape) < 2:
        return np.linspace(0.25, 0.75, shape[0]) if shape else np.array(0.5)
    ramp: NDArray = np.indices(shape).sum(0) / (20 * sum(shape) + 1)
    return np.eye(shape[-2], shape[-1]) * 0.5 + 0.25 + ramp


_harmless = functools.lru_cache(256)(harmless)


class _Rehearsal:
    """One call on models, with the arrays whose order is unknown in the order `guess`."""

    def __init__(self, call: LibraryCall, row: Row, longest: int, guess: str) -> None:
        self._longest, self._guess = longest, guess
        self.models: dict[int, tuple[Array, NDArray]] = {}
        names = [x if x[0] != "*" else "" for x in row.parameters.split()]
        names = names[: names.index("")] if "" in names else names
        names += [""] * (len(call.args) - len(names))
        args = [self._small(x, name) for x, name in zip(call.args, names)]
        kwargs = {name: self._small(x, name) for name, x in call.kwargs.items()}
        self.result = call.function(*args, **kwargs)

    def _small(self, value: Any, name: str) -> Any:
        if type(value) in (tuple, list):
            return type(value)([self._small(item, name) for item in value])
        if type(value) is Length:
            value = hint(value)
        if type(value) is Array:
            is_integer = not value.ndim and value.dtype.kind in "iu"
            if not is_integer or not (name in SIZES or name in AXES):
                return self._model(value, name)
            try:
                value = value.item()  # the implementation has already fixed it
            except NeedsValue:
                return self._model(value, name)
        if not isinstance(value, int | np.integer) or type(value) is bool:
            return value
        if name in POSITIONS:
            return int(value > 0)
        return min(int(value), self._longest) if name in SIZES else value

    def _model(self, array: Array, name: str) -> Any:
        if array._kind is not Kind.ARRAY:
            scalar = array.dtype.type(name not in POSITIONS)
            return scalar.item() if array._kind is Kind.WEAK else scalar
        if id(array) not in self.models:
            model = ordering.model(array, self._longest, self._guess)
            if model.flags.writeable and array.dtype.kind in "fc":
                model[...] = _harmless(model.shape)
            elif model.flags.writeable and name not in POSITIONS:
                model[...] = _harmless(model.shape) > 0.5 if model.ndim > 1 else 1
            model = model.view(np.memmap) if sharing.may_be_mapped(array._cell) else model
            self.models[id(array)] = array, model
        return self.models[id(array)][1]

    def source_of(self, example: NDArray) -> tuple[Array | None, bool]:
        """Return the argument whose memory a result shows, and whether it is that very array."""
        for array, model in self.models.values():
            if example is model:
                return array, True
        shown = (x for x, model in self.models.values() if np.may_share_memory(example, model))
        return next(shown, None), False


class _FullRehearsal(_Rehearsal):
    """One on models of the true shapes, whose values are random or the true constants."""

    def __init__(self, call: LibraryCall, guess: str) -> None:
        self._generator = np.random.default_rng(0)
        super().__init__(call, Row("*args"), sys.maxsize, guess)

    def _small(self, value: Any, name: str) -> Any:
        if id(value) in (understudies := current().understudies):
            return understudies[id(value)][1]
        return super()._small(value, "")

    def _model(self, array: Array, name: str) -> Any:
        if id(array) not in self.models:
            model = ordering.model(array, self._longest, self._guess)
            if array._trace is None or array.dtype.kind not in "fc":
                model[...] = array._peek("a library")
            else:
                model[...] = self._generator.uniform(0.25, 0.75, model.shape)
            self.models[id(array)] = array, model
        model = self.models[id(array)][1]
        if array._kind is Kind.ARRAY:
            return model
        return model.item() if array._kind is Kind.WEAK else model[()]


def conformed(call: LibraryCall, row: Row, arrays: Sequence[Array], result: Any) -> Any:
    """Return lazyarr's `result` of a call on `arrays`, with the library's types and memory."""
    results = result if isinstance(result, tuple | list) else [result]
    longest = ordering.longest_model([*arrays, *(x for x in results if type(x) is Array)])
    try:
        with warnings_as_breaks(call.name), np.errstate(all="ignore"):
            rehearsals = [_Rehearsal(call, row, longest, way) for way in ordering.guesses(arrays)]
    except (TypeError, OverflowError, NotImplementedError) as error:
        refuse(f"`{call.name}` raises {type(error).__name__}: {error}")
    except (ValueError, IndexError) as error:
        if not _may_blame_models(error, call, arrays, longest):
            refuse(f"`{call.name}` raises {type(error).__name__}: {error}")
        return _unrehearsed(call, row, arrays, result)
    return _matched(call, arrays, result, rehearsals, [x.result for x in rehearsals])


def conformed_in_full(call: LibraryCall, arrays: Sequence[Array], result: Any) -> Any:
    """Like `conformed`, for a function of which nothing is known, not even which lengths matter."""
    try:
        with warnings_as_breaks(call.name):
            runs = [_FullRehearsal(call, way) for way in ordering.guesses(arrays)]
    except Exception as error:
        refuse(f"`{call.name}` raises {type(error).__name__} for arrays like these: {error}")
    example = runs[0].result
    if is_array_code(type(result)) and type(example) is type(result) and len(runs) == 1:
        current().understudies[id(result)] = result, example
        return result
    ours, theirs = result, [x.result for x in runs]
    if is_bunch := isinstance(result, Bunch) and result.kind is type(example):
        ours = (*result.fields.values(),)
        theirs = [tuple(getattr(x, name) for name in result.fields) for x in theirs]
    if not _are_alike(ours, theirs[0]):
        refuse(f"`{call.name}` gives another kind of result for NumPy's arrays")
    ours = _matched(call, arrays, ours, [*runs], theirs)
    for x, model in zip(leaves_of(ours), leaves_of(theirs[0])):
        if type(model) is np.ndarray and not model.flags.writeable:
            sharing.forbid_writes(x._cell, "it writes to an array that is read-only")
    return dataclasses.replace(result, fields=dict(zip(result.fields, ours))) if is_bunch else ours


def _are_alike(result: Any, example: Any) -> bool:
    if isinstance(result, tuple | list):
        is_same = type(result) is type(example) and len(result) == len(example)
        return is_same and all(map(_are_alike, result, example))
    if type(result) is Array:
        return isinstance(example, (np.ndarray, np.generic, *NUMBERS)) and (
            result.shape == np.shape(example)
        )
    return is_constant((result, example)) and constant_key(result) == constant_key(example)


def prefer_order(call: LibraryCall, row: Row, result: Array) -> None:
    """Let one of lazyarr's own results be returned in NumPy's order, which needs no transposing."""
    arrays = [x for x in leaves_of(call.args) if type(x) is Array]
    if all(map(ordering.is_c_ordered, arrays)) or not ordering.has_order(result.shape):
        return
    with contextlib.suppress(Exception), warnings_as("ignore"), np.errstate(all="ignore"):
        example = _Rehearsal(call, row, ordering.longest_model(arrays), "C").result
        if example.ndim == result.ndim:
            axes = ordering.axes_of(example.shape, example.strides)
            sharing.memory_of(result._cell).quickest_order = axes


def _may_blame_models(
    error: Exception, call: LibraryCall, arrays: Sequence[Array], longest: int
) -> bool:
    """Return whether the real arguments may escape an error that their models have met."""
    if any(name in str(error) for name in call.named.keys() & _OPTIONS):
        return False
    judges_values = isinstance(error, np.linalg.LinAlgError) or package_of(call.function) == "scipy"
    is_cut = any(not x.ndim or max(map(hint, x.shape)) > longest for x in arrays)
    return judges_values or is_cut or not call.named.keys().isdisjoint(SIZES | POSITIONS)


def _unrehearsed(call: LibraryCall, row: Row, arrays: Sequence[Array], result: Any) -> Any:
    """Return `result`, with only what the row says of its memory."""
    if isinstance(result, tuple | list):
        items = [_unrehearsed(call, row, arrays, x) for x in result]
        return items if isinstance(result, list) else like_tuple(result, items)
    if type(result) is not Array or any(x._cell is result._cell for x in arrays):
        return result
    is_c = row.order is Order.KEPT and call.named.get("order") in (None, "C", "K")
    is_c = is_c and all(map(ordering.is_c_ordered, arrays))
    if row.aliases and arrays and not sharing.memory_of(result._cell).viewed:
        result = ordering.view_copy(result, arrays[0])
    return ordering.laid_out(result, ordering.c(result.shape) if is_c else None)


def _matched(
    call: LibraryCall,
    arrays: Sequence[Array],
    result: Any,
    runs: list[_Rehearsal],
    examples: list[Any],
) -> Any:
    example = examples[0]
    if isinstance(example, tuple | list) and isinstance(result, tuple | list):
        if len(example) != len(result):  # one for each item of an axis, and so views
            return result
        items = [_matched(call, arrays, x, runs, each) for x, *each in zip(result, *examples)]
        firsts = [next(i for i, y in enumerate(example) if y is x) for x in example]
        items = [
            items[i] if type(x) is np.ndarray else y for i, x, y in zip(firsts, example, items)
        ]
        return items if isinstance(example, list) else like_tuple(example, items)
    if type(result) is not Array:
        return result
    if isinstance(example, np.ndarray) and sharing.may_be_mapped(result._cell):
        if type(example) is np.memmap and runs[0].source_of(example)[0] is not None:
            return result
        refuse(f"`{call.name}` gives another class for a memory map")
    is_number = type(example) in NUMBERS
    if not is_number and type(example) is not np.ndarray and not isinstance(example, np.generic):
        refuse(f"`{call.name}` gives a {type(example).__name__}")
    if (dtype := np.result_type(example)) != result.dtype:
        refuse(f"`{call.name}` gives {dtype} for these arguments, and lazyarr's {result.dtype}")
    if type(example) is not np.ndarray:
        kind = Kind.WEAK if is_number else Kind.SCALAR
        return result if result._kind is kind or result.ndim else wrap(result._node, kind)
    sources = [run.source_of(x) for run, x in zip(runs, examples)]
    source = next((x for x, _ in sources if x is not None), None)
    if sharing.memory_of(result._cell).viewed:  # the implementation knows that it cannot tell
        return (
            result
            if len(runs) == 1 and source is not None
            else ordering.ordered_like(result, examples)
        )
    if source is not None and source.shape == result.shape and all(x[1] for x in sources):
        return source
    if source is not None and result._cell is source._cell:
        return result
    is_shared = _is_among(result, arrays)
    if result._kind is not Kind.ARRAY or (result.size if is_shared else result._view):
        result = wrap(result._node)
    if source is None:
        return result if _is_among(result, arrays) else ordering.ordered_like(result, examples)
    result = ordering.ordered_like(wrap(result._node), examples)
    sharing.stand_for_view(result._cell, sharing.Viewed(source._cell))
    return result


def _is_among(result: Array, arrays: Sequence[Array]) -> bool:
    return any(x._cell is result._cell for x in arrays)
