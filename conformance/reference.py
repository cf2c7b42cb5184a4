"""What the comparisons with array-api-strict share: inputs, and the meaning of "equal"."""

import math
import warnings

import array_api_strict as strict
import numpy as np
from hypothesis import Phase, settings

import lazyarr
from lazyarr.ir.dtypes import DTYPES


def effort(backend):
    """Compiled examples cost more. Shrinking is off, because it would compile hundreds."""
    examples = {"numpy": 12, "numba": 5}[backend]
    return settings(max_examples=examples, phases=[Phase.generate])


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = {low, low + 1, -7, -1, 0, 1, 2, 3, 8 * dtype.itemsize, high - 1, high}
        return np.array(sorted(value for value in values if value >= low), dtype)
    if dtype.kind == "c":
        parts = [0.0, -0.0, 0.5, -2.0, math.inf, -math.inf, math.nan]
        return np.array([complex(a, b) for a in parts for b in parts], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, 3, 1e9, info.max, math.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), math.nan], dtype)


def from_reference(function, dtypes=DTYPES):
    """Return `function(strict, dtype)` for each dtype that the standard defines it for."""
    results = {}
    for dtype in dtypes:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                results[dtype] = function(strict, dtype)
            except TypeError:
                continue
    assert results, "the reference accepts no dtype"
    return results


def evaluated(results):
    """Return a list of NumPy arrays for each result (an array or a tuple), in one evaluation."""
    groups = [list(result) if isinstance(result, tuple) else [result] for result in results]
    arrays = [x for group in groups for x in group]
    if arrays and isinstance(arrays[0], lazyarr.Array):
        values = lazyarr.compute(*arrays) if len(arrays) > 1 else [arrays[0].compute()]
        assert [(x.shape, x.dtype) for x in arrays] == [(x.shape, x.dtype) for x in values]
    else:
        values = map(np.from_dlpack, arrays)
    remaining = iter(values)
    return [[next(remaining) for _ in group] for group in groups]


def differing(actual, expected, *, ulps=0, scale=0, signed_zeros=True):
    """Return where two arrays differ by over `ulps`, of each element or else of `scale`."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind not in "fc":
        return actual != expected
    info = np.finfo(expected.dtype)
    wrong = np.zeros(expected.shape, bool)
    with np.errstate(all="ignore"):
        parts = np.abs([expected.real, expected.imag])
        size = np.max(parts, axis=0, where=np.isfinite(parts), initial=max(scale, info.tiny))
        for a, b in [(actual.real, expected.real), (actual.imag, expected.imag)]:
            close = (a == b) | (np.abs(a - b) <= ulps * info.eps * size)
            if signed_zeros:
                close &= (a != 0) | (b != 0) | (np.signbit(a) == np.signbit(b))
            wrong |= ~(close | (np.isnan(a) & np.isnan(b)))
    return wrong
