"""Keys: the explicit state from which random arrays are computed."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyarr.api import operands
from lazyarr.api.array import Array, result, wrap
from lazyarr.api.callback import required
from lazyarr.api.random import philox
from lazyarr.api.random.philox import WORD
from lazyarr.api.standard.manipulation import broadcast_to, stack
from lazyarr.api.standard.searching import where
from lazyarr.ir.dtypes import UINT64, DType, Shape, as_dtype
from lazyarr.ops.elementwise import cast
from lazyarr.ops.sources import IOTA

# Counters from here on make keys, and no array is long enough for its draws to reach them.
_SPLIT_COUNTERS = 1 << 63


@dataclass(frozen=True, eq=False)
class Key:
    """A random key, or an array of them. One key always gives the same draws: `split` it for more.

    It passes through `jit`, `vmap` and `scan` as the array that it holds.
    """

    data: Any
    """Four uint32 words on the last axis: Philox's key, then the upper half of its counter."""

    @property
    def shape(self) -> Shape:
        """`()` for one key, and `(n,)` for the result of `split(n)`."""
        return tuple(self.data.shape[:-1])

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("this is a single key: use key.split(n) to get several")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Key]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Key:
        len(self)  # refuses a single key
        index = index if isinstance(index, tuple) else (index,)
        return Key(operands.as_array(self.data)[(*index, slice(None))])

    def split(self, n: int = 2) -> Key:
        """Return `n` independent keys, to unpack, index, or map over with `vmap` or `scan`."""
        words = self._words(_positions(operands.as_shape(operator.index(n))) + _SPLIT_COUNTERS)
        return Key(stack([word.astype(np.uint32) for word in words], axis=-1))

    def uniform(self, shape: Any = (), *, dtype: Any = np.float64) -> Array:
        """Return floats drawn evenly from [0, 1)."""
        position = _positions(operands.as_shape(shape))
        a, b, c, d = self._words(position >> 1)
        bits = where((position & 1) == 0, philox.joined(a, b), philox.joined(c, d))
        return philox.uniform(bits, _of_kind(dtype, "f", "float32 or float64"))

    def normal(self, shape: Any = (), *, dtype: Any = np.float64) -> Array:
        """Return floats drawn from the normal distribution with mean 0 and variance 1."""
        draws = philox.normal(self._words(_positions(operands.as_shape(shape))))
        return result(cast(draws._node, _of_kind(dtype, "f", "float32 or float64")))

    def integers(self, low: Any, high: Any, shape: Any = (), *, dtype: Any = np.int64) -> Array:
        """Return integers drawn evenly from [low, high). The bounds may be integer arrays."""
        shape, dtype = operands.as_shape(shape), _of_kind(dtype, "iu", "an integer type")
        start, span = _start_and_span(low, high, shape, dtype)
        draws = philox.below(self._words(_positions(shape)), span) + start
        return result(cast(draws._node, dtype))

    def _words(self, counter: Array) -> list[Array]:
        data = operands.as_array(self.data)
        if data.shape[-1:] != (4,) or data.dtype != np.uint32:
            raise TypeError("a key holds four uint32 words: make one with random.key(seed)")
        data = data.astype(UINT64).reshape(self.shape + (1,) * counter.ndim + (4,))
        state = [data[..., i] for i in range(4)]
        return philox.block([counter & WORD, counter >> 32, *state[2:]], state[:2])


def key(seed: Any) -> Key:
    """Return the key for an integer seed in [0, 2**64), or keys for an array of seeds."""
    if isinstance(seed, int | np.integer):
        if not 0 <= seed < 2**64:
            raise ValueError(f"a seed must be at least 0 and below 2**64, not {seed}")
        return Key(operands.as_array(np.array([int(seed) & WORD, int(seed) >> 32, 0, 0], "u4")))
    if not operands.is_operand(seed) or (seeds := operands.as_array(seed)).dtype.kind not in "iu":
        raise TypeError(f"a seed must be an integer, not {seed!r}")
    seeds = required(seeds, seeds >= 0, "a seed must be at least 0").astype(UINT64)
    return Key(stack([seeds, seeds >> 32, seeds & 0, seeds & 0], axis=-1).astype(np.uint32))


def _positions(shape: Shape) -> Array:
    return wrap(cast(IOTA(length=math.prod(shape)), UINT64)).reshape(shape)


def _of_kind(dtype: Any, kinds: str, wanted: str) -> DType:
    named = as_dtype(dtype)
    if named.kind not in kinds:
        raise TypeError(f"the dtype of these draws must be {wanted}, not {named}")
    return named


def _start_and_span(low: Any, high: Any, shape: Shape, dtype: DType) -> list[Array | int]:
    """Return `low` and `high - low`, modulo 2**64."""
    low, high = map(_bound, (low, high))
    limits = np.iinfo(dtype)
    last = high - 1
    valid = (limits.min <= low) & (low < high) & (last <= limits.max)
    message = f"integers needs low < high, and values that fit {dtype}"
    if isinstance(valid, bool):
        if not valid:
            raise ValueError(f"{message}: got {low} and {high}")
        return [low % 2**64, high - low]
    low, last = (
        operands.as_array(np.uint64(x % 2**64)) if isinstance(x, int) else x.astype(UINT64)
        for x in (low, last)
    )
    span = required(last - low + 1, valid, message)
    # A span of 2**64 wraps to zero.
    span = where(span == 0, 2**64 - 1, span)
    return [broadcast_to(low, shape), broadcast_to(span, shape)]


def _bound(value: Any) -> Any:
    if isinstance(value, int | np.integer):
        return int(value)
    bound = operands.as_array(value)
    if bound.dtype.kind not in "iu":
        raise TypeError(f"the bounds of integers must be integers, not {bound.dtype}")
    return bound
