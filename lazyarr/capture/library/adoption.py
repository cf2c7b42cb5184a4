"""What a library gives back, as values of the evaluator."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import wrap
from lazyarr.capture.context import current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library.packages import is_array_code
from lazyarr.capture.memory import ordering
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import lengths
from lazyarr.capture.values.constness import DICTS, like_tuple, natively
from lazyarr.capture.values.instance import Instance, OutsideObject
from lazyarr.capture.values.objects import Object
from lazyarr.capture.values.protocol import Behaviour, Symbolic, of, opened
from lazyarr.ir.dtypes import ALIASES, as_dtype
from lazyarr.ir.length import Length
from lazyarr.ops.sources import buffer

_OTHER_ORDER = np.dtype(float).newbyteorder().byteorder
_ALIASES = {
    spelling: kind.__name__
    for code in ALIASES
    for kind in [np.dtype(code).type]
    for spelling in (code, kind, kind.__name__)
}


def adopted(value: Any) -> Any:
    """Return `value` with traced arrays for NumPy's. Its containers are new."""
    if isinstance(value, np.ndarray):
        if type(value) is not np.ndarray:
            refuse(f"it makes an array of type {type(value).__name__}")
        refuse_dtype_variants([value.dtype])
        array = wrap(buffer(np.array(value, as_dtype(value.dtype), order="C")))
        return ordering.laid_out(array, ordering.axes_of(value.shape, value.strides))
    if type(value) is Length:
        return lengths.shown(value)
    if fields := bunch_fields(value):
        return Bunch(type(value), len(value), {x: adopted(getattr(value, x)) for x in fields})
    if isinstance(value, tuple):
        return like_tuple(value, map(adopted, value))
    if type(value) is list:
        return scopes.born([*map(adopted, value)])
    if type(value) in DICTS:
        return scopes.born(type(value)((key, adopted(item)) for key, item in value.items()))
    if is_dataclass_instance(value):
        names = [field.name for field in dataclasses.fields(value)]
        names = [x for x in {*names, *getattr(value, "__dict__", ())} if hasattr(value, x)]
        parts = {name: adopted(getattr(value, name)) for name in sorted(names)}
        return (LazyarrsInstance if package_of(value) == "lazyarr" else Instance)(
            type(value), parts
        )
    return scopes.born(value) if type(value) is set or is_array_code(type(value)) else value


def bunch_fields(value: Any) -> tuple[str, ...]:
    """Return the names in one of SciPy's results that unpack as a tuple, and may hold more."""
    is_bunch = isinstance(value, tuple) and package_of(value) == "scipy"
    if not is_bunch or not hasattr(value, "_extra_fields"):
        return ()
    return (*value._fields, *value._extra_fields)


@dataclasses.dataclass(eq=False)
class Bunch(Symbolic):
    of_class: type
    count: int
    fields: dict[str, Any]

    @property
    def kind(self) -> type:
        return self.of_class

    def _items(self) -> Behaviour:
        return of((*self.fields.values(),)[: self.count])

    def attribute(self, name: str) -> Any:
        return self.fields[name] if name in self.fields else super().attribute(name)

    def item(self, key: Any) -> Any:
        return self._items().item(key)

    def length(self) -> Any:
        return self.count

    def iterate(self) -> Iterator[Any]:
        return self._items().iterate()


def is_dataclass_instance(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type | Symbolic)


def refuse_dtype_variants(values: Sequence[Any]) -> None:
    """A graph has only the machine's byte order, and one class for each size of integer."""
    for x in values if not current().is_transformed else ():
        is_name = type(x) in (str, bytes) and x[:1] in (_OTHER_ORDER, _OTHER_ORDER.encode())
        if is_name or (isinstance(x, np.dtype) and not x.isnative):
            refuse(f"the dtype {x} is not in this machine's byte order")
        spelling = x.type if isinstance(x, np.dtype) else x
        if type(spelling) in (str, type) and spelling in _ALIASES:
            refuse(f"it uses the dtype {_ALIASES[spelling]}")


class _Lazyarrs(Object):
    """One of lazyarr's dataclasses, such as a random key. Its own code takes traced arrays."""

    def attribute(self, name: str) -> Any:
        return adopted(getattr(opened(self), name))

    def is_pure(self) -> bool:
        return True

    def iterable(self) -> Any:
        return self

    def iterate(self) -> Iterator[Any]:
        return map(adopted, natively(iter, opened(self)))


class LazyarrsInstance(_Lazyarrs, Instance):
    def attribute(self, name: str) -> Any:
        return self.attributes[name] if name in self.attributes else super().attribute(name)


class LazyarrsOutside(_Lazyarrs, OutsideObject):
    pass
