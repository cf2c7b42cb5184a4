"""Generators that the function makes for itself."""

import copy
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import CannotCapture, Feature, current, refuse, require
from lazyarr.capture.flow import scopes
from lazyarr.capture.library.draws.stream import Stream
from lazyarr.capture.outside.guards import ResultOf
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.values.constness import natively
from lazyarr.capture.values.protocol import as_constant
from lazyarr.ir.dtypes import INT64

_SEEDS = 1 << 32
"""Every kind of generator takes a seed below this."""


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a function or a class of `numpy.random` that is no generator's method."""
    if function is np.random.seed:
        return lift_fixed(np.random.mtrand._rand).call_method("seed", args, kwargs)
    if function is np.random.default_rng or function is np.random.RandomState:
        return _made(function, args, kwargs)
    raise CannotCapture(f"it calls numpy.random.{function.__name__}", is_certain=True)


def _made(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Stream:
    """Return `function(seed)`, which each call makes afresh before its graph runs."""
    capture = current()
    (seed,) = (*args, *kwargs.values()) or (None,)
    if isinstance(seed, Stream) and function.__name__ == "default_rng" and not seed.is_legacy:
        return seed
    if capture.is_transformed and not kwargs.keys() - {"seed"} and seed is not None:
        seed = as_constant(seed, "it seeds a generator with")
        stream = Stream(
            generator := natively(function, seed), capture.sources.fixed(generator, "a generator")
        )
        stream.known_in = scopes.innermost()
        return stream
    if len(capture.scopes) > 1 or kwargs.keys() - {"seed"}:
        refuse("it makes a random generator inside a loop, a branch or a transform")
    sources = capture.sources
    given: Any
    capture.features.add(Feature.UNSEEDED_GENERATOR if seed is None else Feature.SEEDED_GENERATOR)
    source = capture.inputs.get(seed._node) if isinstance(seed, Array) else None
    if source is not None and seed.dtype.kind == "i" and not seed.ndim:
        require(((seed >= 0) & (seed.astype(INT64) < _SEEDS))._node)
        seed, given = 0, ResultOf(_valid_seed, source)
    elif isinstance(seed, Array) or seed is None or type(seed) is int:
        seed = None if seed is None else operator.index(seed)
        if seed is not None:
            capture.features.add(Feature.GUESS)  # that its draws set no shapes
            if capture.is_second_try:
                return _known(function(seed))
        given = seed
    else:
        refuse("the seed of this generator is not an integer")
    value = function(seed)
    maker = functools.partial(function)  # a new name, so that no two are merged
    return Stream(value, sources.read(ResultOf(maker, given), "a new generator"))


def _valid_seed(seed: Any) -> int:
    return int(seed) % _SEEDS


def _known(generator: Any) -> Stream:
    """Return a stream whose first draws are constants. Each call goes on from a copy of it."""
    sources = current().sources
    source = sources.derived(copy.deepcopy, sources.fixed(generator, "a new generator"))
    stream = Stream(generator, source)
    stream.known_in = scopes.innermost()
    return stream
