"""Primitives that put arrays together, or address them by other arrays."""

from collections.abc import Sequence

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import Region, along, as_index, whole


def _concat_spec(*pieces: Node, axis: int) -> Spec:
    shape = pieces[0].shape
    length = sum(piece.shape[axis] for piece in pieces)
    return Spec((*shape[:axis], length, *shape[axis + 1 :]), pieces[0].dtype)


CONCAT = Op(
    name="concat",
    infer=_concat_spec,
    numpy=lambda *pieces, axis: np.concatenate(pieces, axis=axis),
)


def concat(pieces: Sequence[Node], axis: int) -> Node:
    return pieces[0] if len(pieces) == 1 else CONCAT(*pieces, axis=axis)


def piece_regions(joined: Node) -> list[Region]:
    """Return where each input of a concat lies in the result."""
    axis, start, regions = joined.params["axis"], 0, []
    for piece in joined.inputs:
        regions.append(along(joined.shape, axis, range(start, start + piece.shape[axis])))
        start += piece.shape[axis]
    return regions


def _update(base: NDArray, value: NDArray, *, region: Region) -> NDArray:
    result = np.array(base, order="C")
    result[as_index(region)] = value
    return result


# `base` with `region` replaced by `value`, which has the region's shape.
UPDATE = Op(name="update", infer=lambda base, value, *, region: base.spec, numpy=_update)


def update(base: Node, value: Node, region: Region) -> Node:
    return value if region == whole(base.shape) else UPDATE(base, value, region=region)


# `x[indices]`: int64 arrays of one shape index the leading axes. Negative indices count from the
# end, and any out of range raises IndexError.
GATHER = Op(
    name="gather",
    infer=lambda x, *indices: (indices[0].shape + x.shape[len(indices) :], x.dtype),
    numpy=lambda x, *indices: x[indices],
    fallible=True,
)


def _scatter(
    base: NDArray, values: NDArray, *indices: NDArray, combine: Elementwise | None
) -> NDArray:
    result = np.array(base, order="C")
    # Contiguous, because NumPy visits repeated indices in memory order.
    indices = tuple(np.array(index, order="C") for index in indices)
    if combine is None:
        result[indices] = np.array(values, order="C")
    else:
        assert combine.ufunc is not None
        combine.ufunc.at(result, indices, np.array(values, order="C"))
    return result


# `base` with `base[indices] = values`, indexed as by GATHER: the last write to an element wins.
# With `combine`, each value is folded into its element, as by `ufunc.at`.
SCATTER = Op(
    name="scatter",
    infer=lambda base, values, *indices, combine: base.spec,
    numpy=_scatter,
    fallible=True,
)
