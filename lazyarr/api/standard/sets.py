"""Arrays as sets. The `unique` functions evaluate, since their shapes depend on the values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lazyarr.api import moving, operands
from lazyarr.api.array import Array, wrap
from lazyarr.api.standard import utility
from lazyarr.api.standard.arguments import known, stored


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def isin(
    x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False, invert: bool = False
) -> Array:
    """Return whether each element of `x1` is in `x2`, or with `invert` whether it is not.

    `assume_unique` is NumPy's hint, and changes nothing.
    """
    elements, members = operands.as_array(x1), operands.as_array(x2)
    members = moving.reshaped(members, (members.size,))
    found = utility.any(elements[..., None] == members, axis=-1)
    return wrap((~found if invert else found)._node)


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """Return the distinct values, where each first occurs, `x` as indices of them, and counts."""
    return UniqueAllResult(*map(stored, np.unique_all(known(x, "unique_all()"))))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """Return the distinct values of `x`, and how often each occurs."""
    return UniqueCountsResult(*map(stored, np.unique_counts(known(x, "unique_counts()"))))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """Return the distinct values of `x`, and the indices into them that rebuild it."""
    return UniqueInverseResult(*map(stored, np.unique_inverse(known(x, "unique_inverse()"))))


def unique_values(x: ArrayLike, /) -> Array:
    """Return the distinct values of `x`, sorted. Each NaN is distinct."""
    return stored(np.unique(known(x, "unique_values()"), equal_nan=False))
