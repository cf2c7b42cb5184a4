"""Whose Python is inlined, and whose is run on the traced arrays."""

import inspect
import types
from typing import Any

import numpy as np

from lazyarr.capture.context import current
from lazyarr.capture.source.ownership import package_of

ARRAY_PACKAGES = frozenset({"array_api_compat", "array_api_extra", "einops", "opt_einsum"})
_ARRAY_PARTS_OF_SCIPY = frozenset(
    {"special", "stats", "fft", "linalg", "signal", "integrate", "cluster", "spatial", "ndimage"}
    | {"constants", "differentiate", "interpolate"}
)
_ARRAY_CLASSES = ("xarray.core.", "scipy.spatial.transform.")
_RANDOM_PARAMETERS = frozenset({"rng", "random_state", "seed"})


def is_array_code(function: Any) -> bool:
    """Return whether a library's function is pure, and may be given traced arrays."""
    if isinstance(function, type):
        module = function.__module__
        return module.startswith(_ARRAY_CLASSES) or not ARRAY_PACKAGES.isdisjoint(module.split("."))
    if not isinstance(function, types.FunctionType):
        if package_of(function) in ("scipy", "uarray"):  # the functions of `scipy.fft` are objects
            return getattr(function, "__module__", "").startswith("scipy.fft")
        return package_of(function) == "numpy" and isinstance(function, type(np.sum))
    package, *parts = function.__globals__.get("__name__", "").split(".")
    if package == "scipy" and not is_within(function):
        path = (function.__module__ or "").split(".")
        is_public = "." not in function.__qualname__ and not function.__name__.startswith("_")
        is_random = not _RANDOM_PARAMETERS.isdisjoint(inspect.signature(function).parameters)
        return is_public and not is_random and not _ARRAY_PARTS_OF_SCIPY.isdisjoint(path[1:2])
    return package in ARRAY_PACKAGES or not ARRAY_PACKAGES.isdisjoint(parts)


def is_within(function: types.FunctionType) -> bool:
    """Return whether `function` is of the package that was decorated, and so is the user's code."""
    if not (packages := current().packages):
        return package_of(function) not in ("scipy", "numpy") or "<locals>" in function.__qualname__
    return packages[-1] == package_of(function)
