"""Generators that the function makes for itself."""

import copy
import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import current, refuse, require
from lazyarr.capture.draws.stream import Stream
from lazyarr.ir.dtypes import INT64

_SEEDS = 1 << 32
"""Every kind of generator takes a seed below this."""


def makes_generator(function: Any) -> bool:
    random = sys.modules.get("numpy.random")
    return random is not None and (function is random.default_rng or function is random.RandomState)


def made(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Stream:
    """Return `function(seed)`, which each call makes afresh before its graph runs."""
    capture = current()
    (seed,) = (*args, *kwargs.values()) or (None,)
    if isinstance(seed, Stream) and function.__name__ == "default_rng" and not seed.is_legacy:
        return seed
    if len(capture.scopes) > 1 or kwargs.keys() - {"seed"}:
        refuse("it makes a random generator inside a loop, a branch or a transform")
    sources = capture.sources
    capture.features.add("entropy" if seed is None else "own generator")
    source = capture.inputs.get(seed._node) if isinstance(seed, Array) else None
    if source is not None and seed.dtype.kind == "i" and not seed.ndim:
        require(((seed >= 0) & (seed.astype(INT64) < _SEEDS))._node)
        seed, given = 0, f"int({source.variable}) % {_SEEDS}"
    elif isinstance(seed, Array) or seed is None or type(seed) is int:
        seed = None if seed is None else operator.index(seed)
        if seed is not None:
            capture.features.add("guess")  # that its draws set no shapes
            if capture.is_static:
                return _known(function(seed))
        given = sources.constant(seed)
    else:
        refuse("the seed of this generator is not an integer")
    value = function(seed)
    maker = sources.constant(functools.partial(function))  # a new name, so that no two are merged
    return Stream(value, sources.read(f"{maker}({given})", "a new generator"))


def _known(generator: Any) -> Stream:
    """Return a stream whose first draws are constants. Each call goes on from a copy of it."""
    sources = current().sources
    source = sources.derived(copy.deepcopy, sources.fixed(generator, "a new generator"))
    return Stream(generator, source, is_known=True)
