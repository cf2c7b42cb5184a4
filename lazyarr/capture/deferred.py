"""The parts of capture that most functions never need, imported when one first does."""

from typing import TYPE_CHECKING, Any

from lazyarr import on_demand
from lazyarr.api.arrays.array import Array

__all__ = [
    "bytecode",
    "commits",
    "densities",
    "draws",
    "forms",
    "generators",
    "handlers",
    "joins",
    "lists",
    "loop_statements",
    "ragged",
]


class _Module:
    """Stands for a module. Some names have answers until any of `_USED` has been imported."""

    def __init__(self, name: str, **until_then: Any) -> None:
        self._name, self._until_then = f"lazyarr.capture.{name}", until_then

    def __getattr__(self, name: str) -> Any:
        if name in self._until_then and not _USED:
            return self._until_then[name]
        module = on_demand.module(self._name)
        if self._until_then:
            _USED.add(self._name)
        setattr(self, name, getattr(module, name))
        return getattr(module, name)


_USED: set[str] = set()


class _NoneYet:
    """In place of a class that can have no instances before its module is imported."""


def _is_generator(value: Any) -> bool:
    is_random = type(value).__module__.startswith("numpy.random")
    return is_random and on_demand.module("lazyarr.capture.draws").is_generator(value) and _use()


def _use() -> bool:
    _USED.add("")
    return True


def _indexes(x: Any, key: Any, *value: Any) -> bool:
    parts = key if type(key) is tuple else (key,)
    ends = (end for x in parts if type(x) is slice for end in (x.start, x.stop, x.step))
    may = any(isinstance(x, Array) and x.dtype == bool for x in parts)
    return (
        (may or any(isinstance(x, Array) for x in ends))
        and _use()
        and ragged.indexes(x, key, *value)
    )


def _takes(function: Any, args: Any, kwargs: Any) -> bool:
    name = getattr(function, "__name__", "")
    sizes = [x for arg in args for x in (arg if type(arg) in (tuple, list) else [arg])]
    may = any(isinstance(x, Array) and not x.ndim and x.dtype.kind in "iu" for x in sizes)
    may = may or name.endswith(("nonzero", "where"))
    return may and _use() and ragged.takes(function, args, kwargs)


if TYPE_CHECKING:
    from lazyarr.capture import (
        bytecode,
        commits,
        densities,
        draws,
        forms,
        generators,
        handlers,
        joins,
        lists,
        loop_statements,
        ragged,
    )
else:
    draws = _Module("draws", Stream=_NoneYet, is_generator=_is_generator)
    lists = _Module("lists", Run=_NoneYet)
    ragged = _Module(
        "ragged",
        Ragged=_NoneYet,
        is_ragged=lambda value: False,
        stored=lambda value: value,
        indexes=_indexes,
        takes=_takes,
    )
    forms, generators, joins = _Module("forms"), _Module("generators"), _Module("joins")
    bytecode, densities = _Module("bytecode"), _Module("densities")
    handlers = _Module("handlers")
    commits, loop_statements = _Module("commits"), _Module("loop_statements")
