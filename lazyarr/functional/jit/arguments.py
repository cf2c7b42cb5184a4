"""The arguments of a call: their leaves, their names, and the key that selects a trace."""

import inspect
import struct
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from array_api_compat import is_dask_array

from lazyarr.api import operands
from lazyarr.api.array import Array, Kind
from lazyarr.api.cell import without_parameters
from lazyarr.functional import tracing, trees
from lazyarr.functional.jit import writes

WEAK_TYPES = (float, complex)
PLAIN_TYPES = frozenset({bool, int, str})
"""Types whose values are the same exactly when they compare equal."""

_Parameter = inspect.Parameter
_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


class Parameters:
    """The names of a function's parameters, and those that are static or mutable."""

    def __init__(
        self,
        function: Callable[..., Any],
        static: str | Iterable[str],
        mutable: str | Iterable[str],
    ) -> None:
        try:
            signature = inspect.signature(function)
        except ValueError:  # some functions written in C have none
            signature = _ANY_ARGUMENTS
        kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
        rest = {kind: name for name, kind in kinds.items()}
        self._names = list(kinds)
        self._positional = [n for n, kind in kinds.items() if kind < _Parameter.VAR_POSITIONAL]
        self._more_positional = rest.get(_Parameter.VAR_POSITIONAL, "args")
        self._more_keywords = rest.get(_Parameter.VAR_KEYWORD)
        self.static = self._validated("static", static)
        self.mutable = self._validated("mutable", mutable)
        if both := set(self.static) & set(self.mutable):
            raise ValueError(f"{min(both)!r} cannot be both static and mutable")

    def _validated(self, option: str, given: str | Iterable[str]) -> tuple[str, ...]:
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        names: tuple[Any, ...] = (given,) if is_one else tuple(given)
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"{option}= takes a parameter's name or several, not {name!r}")
            if name not in self._names and self._more_keywords is None:
                raise ValueError(
                    f"{option}= names {name!r}, but the function's parameters are {self._names}"
                )
        return names

    def includes(self, names: tuple[str, ...], place: int | str) -> bool:
        """Return whether `names` cover the argument at a position or keyword."""
        if isinstance(place, str):
            return place in names or (place not in self._names and self._more_keywords in names)
        named = place < len(self._positional)
        return (self._positional[place] if named else self._more_positional) in names

    def name(self, place: int | str) -> str:
        """Return what the function calls the argument at a position or keyword."""
        if isinstance(place, str):
            return place
        extra = place - len(self._positional)
        return self._positional[place] if extra < 0 else f"{self._more_positional}[{extra}]"


class _Static:
    """Makes one leaf of an argument, whatever it holds."""

    def __init__(self, value: Any) -> None:
        self.value = value


@dataclass(frozen=True)
class ValueKey:
    """Stands for a leaf that the function gets as it is."""

    identity: object


def value_key(value: Any) -> object:
    """Return a key that tells `1`, `True` and `1.0` apart, and `0.0` from `-0.0`, at any depth."""
    if isinstance(value, np.generic):
        return value.dtype, value.tobytes()
    if isinstance(value, WEAK_TYPES):
        return type(value), struct.pack("dd", value.real, value.imag)
    if type(value) is frozenset:
        return frozenset(map(value_key, value))
    if type(value) in PLAIN_TYPES:
        return type(value), value
    leaves, tree = trees.flatten(value)
    if tree.is_leaf():
        return type(value), value
    # What cannot be hashed in a hashable container is left to that container's own equality.
    parts = [value_key(leaf) for leaf in leaves if isinstance(leaf, Hashable)]
    return tree, *parts, value if len(parts) < len(leaves) else None


class Arguments:
    """The leaves of one call. Arrays of other libraries, but for Dask's, become NumPy arrays."""

    def __init__(
        self, parameters: Parameters, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._parameters = parameters
        if parameters.static:
            args = tuple(self._marked(place, value) for place, value in enumerate(args))
            kwargs = {place: self._marked(place, value) for place, value in kwargs.items()}
        self.leaves, self.tree = trees.flatten((args, kwargs))
        self.destination = tracing.Destination.NUMPY
        self.keys: list[object] = [
            (leaf.shape, leaf.dtype, leaf.strides) if type(leaf) is np.ndarray else self._key(i)
            for i, leaf in enumerate(self.leaves)
        ]
        """For each leaf: an array's shape, dtype and strides, a number's type, or a `ValueKey`."""

    def _marked(self, place: int | str, value: Any) -> Any:
        is_static = self._parameters.includes(self._parameters.static, place)
        return _Static(value) if is_static else value

    def _key(self, position: int) -> object:
        leaf = self.leaves[position]
        if type(leaf) in WEAK_TYPES:
            return type(leaf)
        if isinstance(leaf, Array):
            if self.destination is tracing.Destination.NUMPY:
                self.destination = tracing.Destination.LAZY
            return _lazy_key(leaf)
        if type(leaf) is _Static:
            self.leaves[position] = leaf.value
        elif type(leaf) not in PLAIN_TYPES and tracing.is_array(leaf):
            return self._foreign_key(position)
        try:
            hash(self.leaves[position])
        except TypeError as error:
            raise TypeError(
                f"jit keys argument {self.names[position]!r} by its value, so it must be hashable "
                f"({error}). Pass a tuple or a frozen dataclass, or, without `static=`, arrays and "
                "numbers in tuples, lists, dicts and dataclasses"
            ) from None
        return ValueKey(value_key(self.leaves[position]))

    def _foreign_key(self, position: int) -> object:
        leaf = self.leaves[position]
        if isinstance(leaf, np.generic):
            return type(leaf)
        if is_dask_array(leaf):
            self.destination = tracing.Destination.DASK
            return _lazy_key(operands.as_array(leaf))
        try:
            array = self.leaves[position] = operands.to_numpy(leaf)
        except TypeError as error:
            raise TypeError(f"argument {self.names[position]!r}: {error}") from None
        return array.shape, array.dtype, array.strides

    @cached_property
    def _places(self) -> list[tuple[int | str, trees.Tree]]:
        args, kwargs = self.tree.children()
        return [*enumerate(args.children()), *zip(kwargs.entries(), kwargs.children())]

    @cached_property
    def names(self) -> list[str]:
        """For each leaf, such as `state['u']`."""
        name = self._parameters.name
        return [path for place, tree in self._places for path in trees.paths(tree, name(place))]

    @cached_property
    def mutable(self) -> list[bool]:
        """For each leaf, whether it is in an argument named in `mutable=`."""
        parameters = self._parameters
        return [
            parameters.includes(parameters.mutable, place)
            for place, tree in self._places
            for _ in range(tree.num_leaves)
        ]


def _lazy_key(x: Array) -> object:
    """Return the key of what NumPy code would hold in place of `x`, so that both share a trace."""
    if x._cell.node.trace is not None:
        without_parameters(x._node, "calling a jit function")  # says why it has no value
    if x._kind is Kind.SCALAR:
        return x.dtype.type
    if x._kind is Kind.WEAK:
        return type(x.dtype.type().item())
    if x._view or x._cell.strides is not None:
        return x.shape, x.dtype, writes.phantom(x).strides
    return x.shape, x.dtype, writes.c_byte_strides(x.shape, x.dtype)
