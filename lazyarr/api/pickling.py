"""The format of pickled arrays. Stored pickles name `restore`, so it must stay where it is."""

from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind, result, wrap
from lazyarr.ir.dtypes import Shape, as_dtype
from lazyarr.ops.sources import buffer

VERSION = 1


def reduced(x: Array) -> tuple[Any, ...]:
    """Return what `pickle` stores: the version, then built-in values only."""
    little_endian = x.dtype.newbyteorder("<")
    data = x._peek("pickling").astype(little_endian, copy=False).tobytes()
    is_scalar = x._kind is not Kind.ARRAY
    return restore, (VERSION, x.dtype.name, x.shape, data, is_scalar)


def restore(version: int, *fields: Any) -> Array:
    if version != VERSION:
        raise ValueError(
            f"this array was pickled in format {version}, and this lazyarr reads format "
            f"{VERSION}: upgrade lazyarr"
        )
    return _from_version_1(*fields)


def _from_version_1(name: str, shape: Shape, data: bytes, is_scalar: bool) -> Array:
    dtype = as_dtype(name)
    node = buffer(np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape).astype(dtype))
    return result(node) if is_scalar else wrap(node)
