"""Symbols for the lengths from outside that have been seen to change, so that one trace serves all.

A symbol's guards are the conditions that capture meets: see `ir/length.py`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lazyarr.capture.context import current, guard
from lazyarr.capture.outside import signatures
from lazyarr.capture.outside.guards import (
    AllOf,
    Equals,
    HasSignature,
    Is,
    Item,
    LengthOf,
    Meets,
    Source,
    Sources,
    TypeOf,
)
from lazyarr.ir.dtypes import INT64, Shape, as_dtype
from lazyarr.ir.length import Length, Symbols, same
from lazyarr.ir.node import Node, Spec
from lazyarr.schedule.strided import strides_like


def changing_axes(source: Source, shape: Shape) -> list[int]:
    """Note the shape of an array. Return the axes that get a symbol: broadcasting needs 0 and 1."""
    capture, key = current(), (source.label, len(shape))
    if not capture.makes_symbols:
        return []
    seen = capture.experience.shapes.get(key, shape)
    capture.experience.shapes[key] = seen = tuple(
        a if a == b else None for a, b in zip(seen, shape)
    )
    return [axis for axis, length in enumerate(shape) if seen[axis] is None and length > 1]


def array_input(source: Source, key: tuple[Any, ...], axes: list[int]) -> tuple[Node, Shape]:
    """Return a parameter for an array with symbols for some `axes`, and its strides."""
    capture, (shape, dtype, strides) = current(), key
    guard(HasSignature(Is(TypeOf(source), np.ndarray), True))
    found = capture.sources.derived(signatures.signature, source)
    guard(AllOf(Equals(Item(found, 1), dtype), Equals(LengthOf(Item(found, 0)), len(shape))))
    given = [_symbol(n, Item(Item(found, 0), axis)) for axis, n in enumerate(shape)]
    lengths = tuple([_shared(n) if axis in axes else int(n) for axis, n in enumerate(given)])
    steps = [_symbol(step, Item(Item(found, 2), axis)) for axis, step in enumerate(strides)]
    node = capture.input(source, Spec(lengths, as_dtype(dtype)))
    for axis, length in enumerate(lengths):
        if type(length) is Length:
            capture.places.setdefault(length, (node, axis))
    capture.assumptions[source.label] = True, key
    return node, strides_like(lengths, steps)


def is_count(value: int, source: Source) -> bool:
    """Return whether an integer gets a symbol, since it has changed and sets a shape."""
    capture = current()
    return capture.makes_symbols and source.label in capture.experience.counts and 1 < value < 2**62


def count_input(value: int, source: Source) -> int:
    capture = current()
    guard(Is(TypeOf(source), int))
    length = _shared(_symbol(value, source))
    capture.places.setdefault(length, (capture.input(source, Spec((), INT64)), None))
    return length


def _symbol(value: int, expression: Any) -> Length:
    capture = current()
    capture.symbols = capture.symbols or Symbols()
    return capture.symbols.new(value, capture.sources.text(expression))


def _shared(length: Length) -> int:
    """Lengths that are equal now get one symbol, and must stay equal."""
    length.symbols.assume(length, 2, math.inf)
    return same(length, current().lengths.setdefault(length.hint, length))


def guard_conditions(symbols: Symbols, sources: Sources) -> None:
    """Nothing may examine the lengths of the trace after this."""
    symbols.close()
    sources.guard(Meets(symbols.test(), symbols.sources))
