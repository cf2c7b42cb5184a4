"""NumPy's own random functions and generator, with NumPy's streams."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.dispatch import are_atoms, through_numpy
from lazyarr.api.numpy.fallback import adopted

_NOT_DRAWS = {"get_bit_generator", "get_state", "seed", "set_bit_generator", "set_state", "spawn"}


def _draw(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    name = f"random.{function.__name__}"
    if name == "random.shuffle" and args and isinstance(args[0], list):
        return function(*args, **kwargs)  # the list itself, whatever it holds
    return through_numpy(name, function, *args, **kwargs)


def numpy_name(name: str) -> Any:
    """Return what `numpy.random` has under `name`. Its draws come back as lazyarr arrays."""
    if name not in np.random.__all__:
        raise AttributeError(f"module 'lazyarr.random' has no attribute {name!r}")
    function = getattr(np.random, name)
    if isinstance(function, type) or name in _NOT_DRAWS:
        return function

    @functools.wraps(function)
    def draw(*args: Any, **kwargs: Any) -> Any:
        is_plain = are_atoms(args, kwargs)
        drawn = function(*args, **kwargs) if is_plain else _draw(function, args, kwargs)
        return drawn if type(drawn) is float or type(drawn) is int else adopted(drawn)

    return draw


class _Generator(np.random.Generator):
    """NumPy's generator, whose methods take lazyarr arrays too, and may write to them."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        super().__init__(bit_generator)
        # A plain twin on the same state, because NumPy's methods call one another.
        self._twin = np.random.Generator(bit_generator)


def _method(theirs: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(theirs)
    def draw(self: _Generator, /, *args: Any, **kwargs: Any) -> Any:
        if are_atoms(args, kwargs):
            return theirs(self._twin, *args, **kwargs)
        return _draw(getattr(self._twin, theirs.__name__), args, kwargs)

    return draw


for _name in dir(np.random.Generator):
    if not _name.startswith("_") and _name not in ("bit_generator", "spawn"):
        setattr(_Generator, _name, _method(getattr(np.random.Generator, _name)))


def default_rng(seed: Any = None) -> np.random.Generator:
    """Return NumPy's default generator, which gives NumPy arrays."""
    if isinstance(seed, _Generator):
        return seed
    generator = through_numpy("random.default_rng", np.random.default_rng, seed)
    return _Generator(generator.bit_generator)
