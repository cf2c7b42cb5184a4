"""Keys: the explicit state from which random arrays are computed."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.callback import required
from lazyarr.api.random import continuous, discrete, philox
from lazyarr.api.random.philox import WORD
from lazyarr.api.random.rejection import Bits
from lazyarr.api.standard.manipulation import broadcast_to, stack
from lazyarr.api.standard.searching import where
from lazyarr.ir.dtypes import FLOAT64, INT64, UINT64, DType, Shape, as_dtype
from lazyarr.ir.length import Length
from lazyarr.ir.trace import quiet
from lazyarr.ops.elementwise import FLOOR, ISFINITE, cast
from lazyarr.ops.sources import IOTA
from lazyarr.ops.terms import Term, apply

# Counters from here on make keys, and no array is long enough for its draws to reach them.
_SPLIT_COUNTERS, _FOLD_COUNTER = 1 << 63, np.uint64(2**64 - 1)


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
        return self._keys(_positions(operands.as_shape(operator.index(n))) + _SPLIT_COUNTERS)

    def fold_in(self, i: Any) -> Key:
        """Return the key for the integer `i`, such as a step's number, or keys for an array.

        Each is independent of the others, and of those that `split` gives.
        """
        if isinstance(i, int | Length):
            if not -(2**63) <= i < 2**64:
                raise ValueError(f"fold_in needs an integer of 64 bits, not {i}")
            i = np.uint64(i % 2**64)
        if not operands.is_operand(i) or (numbers := operands.as_array(i)).dtype.kind not in "iu":
            raise TypeError(f"fold_in needs an integer, not {i!r}")
        return self._keys(operands.as_array(_FOLD_COUNTER))._keys(numbers.astype(UINT64))

    def uniform(self, shape: Any = (), *, dtype: Any = np.float64) -> Array:
        """Return floats drawn evenly from [0, 1)."""
        position = _positions(operands.as_shape(shape))
        a, b, c, d = self._words(position >> 1)
        bits = where((position & 1) == 0, philox.joined(a, b), philox.joined(c, d))
        return philox.uniform(bits, _of_kind(dtype, "f", "float32 or float64"))

    def normal(self, shape: Any = (), *, dtype: Any = np.float64) -> Array:
        """Return floats drawn from the normal distribution with mean 0 and variance 1."""
        return _floats(
            philox.normal(_terms(self._words(_positions(operands.as_shape(shape))))), dtype
        )

    def integers(self, low: Any, high: Any, shape: Any = (), *, dtype: Any = np.int64) -> Array:
        """Return integers drawn evenly from [low, high). The bounds may be integer arrays."""
        shape, dtype = operands.as_shape(shape), _of_kind(dtype, "iu", "an integer type")
        start, span = _start_and_span(low, high, shape, dtype)
        draws = philox.below(self._words(_positions(shape)), span) + start
        return result(cast(draws._node, dtype))

    def exponential(self, shape: Any = (), *, dtype: Any = np.float64) -> Array:
        """Return floats drawn from the exponential distribution with mean 1."""
        return _floats(continuous.exponential(self._bits(shape)), dtype)

    @quiet
    def gamma(self, a: Any, shape: Any = None, *, dtype: Any = np.float64) -> Array:
        """Return floats drawn from the gamma distribution with scale 1, or NaN unless `a > 0`."""
        a = _real("a", a)
        return _floats(continuous.gamma(self._bits(shape, a.shape), a), dtype)

    @quiet
    def beta(self, a: Any, b: Any, shape: Any = None, *, dtype: Any = np.float64) -> Array:
        """Return floats drawn from the beta distribution, or NaN unless `a > 0` and `b > 0`."""
        a, b = _real("a", a), _real("b", b)
        return _floats(continuous.beta(self._bits(shape, a.shape, b.shape), a, b), dtype)

    @quiet
    def student_t(self, df: Any, shape: Any = None, *, dtype: Any = np.float64) -> Array:
        """Return floats drawn from Student's t distribution, or NaN unless `df > 0`."""
        df = _real("df", df)
        return _floats(continuous.student_t(self._bits(shape, df.shape), df), dtype)

    @quiet
    def dirichlet(self, alpha: Any, shape: Any = None, *, dtype: Any = np.float64) -> Array:
        """Return `shape` rows of shares that sum to 1. A row is NaN unless all its `alpha > 0`."""
        alpha = _vectors("alpha", alpha)
        shape = (*_draw_shape(shape, alpha.shape[:-1]), alpha.shape[-1])
        return _floats(continuous.dirichlet(self._bits(shape), alpha), dtype)

    @quiet
    def poisson(self, rate: Any, shape: Any = None) -> Array:
        """Return counts drawn from the Poisson distribution with mean `rate`."""
        rate = _real("rate", rate)
        valid = (rate >= 0) & (rate <= discrete.MAX_COUNT)
        rate = _checked(rate, valid, f"poisson needs a rate from 0 to {discrete.MAX_COUNT}")
        return result(discrete.poisson(self._bits(shape, rate.shape), rate).node)

    @quiet
    def binomial(self, n: Any, p: Any, shape: Any = None) -> Array:
        """Return how many of `n` trials succeed, each with probability `p`."""
        size, p = _real("n", n), _real("p", p)
        valid = (size >= 0) & (size <= discrete.MAX_COUNT) & size.equals(apply(FLOOR, size))
        message = f"binomial needs a whole number n from 0 to {discrete.MAX_COUNT}"
        trials = _checked(Term(operands.as_node(n)), valid, message).astype(INT64)
        p = _checked(p, (p >= 0) & (p <= 1), "binomial needs a probability p from 0 to 1")
        return result(discrete.binomial(self._bits(shape, size.shape, p.shape), trials, p).node)

    @quiet
    def categorical(self, logits: Any, shape: Any = None) -> Array:
        """Return positions on the last axis of `logits`, with chances `softmax(logits, -1)`."""
        logits = _vectors("logits", logits)
        message = "categorical needs a finite logit in each row, and none that is NaN or +inf"
        logits = _checked(logits, apply(ISFINITE, discrete.largest(logits)), message)
        return result(discrete.categorical(self._bits(shape, logits.shape[:-1]), logits).node)

    def permutation(self, n: Any) -> Array:
        """Return `arange(n)` in a random order. Given an array, return its rows so."""
        if np.ndim(n):
            rows = operands.as_array(n)
            return rows[self.permutation(rows.shape[0])]
        return result(discrete.permutation(self._bits(operator.index(n))).node)

    def _state(self, ndim: int) -> list[Array]:
        """Return the four words, each with `ndim` more axes to broadcast along."""
        data = operands.as_array(self.data)
        if data.shape[-1:] != (4,) or data.dtype != np.uint32:
            raise TypeError("a key holds four uint32 words: make one with random.key(seed)")
        data = data.astype(UINT64).reshape(self.shape + (1,) * ndim + (4,))
        return [data[..., i] for i in range(4)]

    def _words(self, counter: Array) -> list[Array]:
        state = self._state(counter.ndim)
        return philox.block([counter & WORD, counter >> 32, *state[2:]], state[:2])

    def _keys(self, counter: Array) -> Key:
        return Key(stack([word.astype(np.uint32) for word in self._words(counter)], axis=-1))

    def _bits(self, shape: Any, *parameters: Shape) -> Bits:
        shape = _draw_shape(shape, *parameters)
        return Bits(_terms(self._state(len(shape))), shape)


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


def _terms(arrays: list[Array]) -> list[Term]:
    return [Term(x._node) for x in arrays]


def _draw_shape(given: Any, *parameters: Shape) -> Shape:
    common = operands.common_shape((), *parameters)
    shape = common if given is None else operands.as_shape(given)
    fits = len(common) <= len(shape) and all(n in (1, m) for n, m in zip(common[::-1], shape[::-1]))
    if not fits:
        raise ValueError(
            f"parameters of shape {common} do not broadcast to the draws' shape {shape}"
        )
    return shape


def _real(name: str, value: Any) -> Term:
    node = operands.as_node(float(value) if type(value) is int else value)
    if node.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not {node.dtype}")
    return Term(cast(node, FLOAT64))


def _vectors(name: str, value: Any) -> Term:
    vectors = _real(name, value)
    if vectors.shape[-1:] in ((), (0,)):
        raise ValueError(
            f"{name} needs a last axis with some categories, not shape {vectors.shape}"
        )
    return vectors


def _checked(parameter: Term, valid: Term, message: str) -> Term:
    """Refuse a bad parameter of draws that cannot be NaN."""
    return Term(required(wrap(parameter.node), wrap(valid.node), message)._node)


def _floats(draws: Term, dtype: Any) -> Array:
    return result(cast(draws.node, _of_kind(dtype, "f", "float32 or float64")))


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
