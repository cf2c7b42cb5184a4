"""Random numbers. `key` gives draws that fuse into kernels; every other name is NumPy's."""

from typing import Any

from lazyarr.api.random import streams as _streams
from lazyarr.api.random.keys import Key, key
from lazyarr.api.random.streams import default_rng

__all__ = ["Key", "default_rng", "key"]


def __getattr__(name: str) -> Any:
    return globals().setdefault(name, _streams.numpy_name(name))
