"""Arrays as sets. The `unique` functions evaluate, since their shapes depend on the values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lazyarr.api.arrays import moving, operands
from lazyarr.api.arrays.arithmetic import elementwise
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.standard import utility
from lazyarr.api.standard.arguments import known, stored
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import EQUAL, MINIMUM, cast
from lazyarr.ops.sorting import SEARCHSORTED, SORT

_FEW_MEMBERS = 32
"""Up to this many, comparing with every member fuses and is no slower than a search."""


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
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """Return whether each element of `x1` is in `x2`, or with `invert` whether it is not.

    `assume_unique` and `kind` are NumPy's hints, and change nothing.
    """
    if type(x2) in operands.NUMBERS:
        found = elementwise(EQUAL, x1, x2)
    elif type(x1) in operands.NUMBERS:
        found = utility.any(elementwise(EQUAL, x1, x2))
    else:
        elements, members = operands.as_array(x1), operands.as_array(x2)
        members = moving.reshaped(members, (members.size,))
        if members.size <= _FEW_MEMBERS:
            found = utility.any(elements[..., None] == members, axis=-1)
        else:
            found = elements == _nearest(elements, members)
    return wrap((~found if invert else found)._node)


def _nearest(elements: Array, members: Array) -> Array:
    """Return for each element the one member that might equal it, by binary search."""
    # Integers stay integers, since int64 and uint64 promote to an inexact dtype.
    integers = elements.dtype.kind in "iu" and members.dtype.kind in "iu"
    dtype = members.dtype if integers else np.result_type(elements.dtype, members.dtype)
    table = SORT(cast(members._node, dtype), stable=False)
    index = SEARCHSORTED(table, cast(elements._node, dtype), side="left")
    return wrap(GATHER(table, MINIMUM(index, members.size - 1)))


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
