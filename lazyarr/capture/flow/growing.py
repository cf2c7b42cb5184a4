"""Variables that hold an array of another length at each step of a loop, or after each arm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture import context
from lazyarr.capture.context import Feature
from lazyarr.capture.flow import forms, scopes
from lazyarr.capture.memory import ordering, sharing
from lazyarr.capture.memory.sharing import Ownership, memory_of
from lazyarr.capture.ragged import delayed, growth, slices
from lazyarr.capture.ragged.stand_in import Ragged, cell_of, order_of, unwrapped
from lazyarr.capture.ragged.variants import as_delayed
from lazyarr.capture.values.choice import OneOf, split
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import hint
from lazyarr.ir.node import Spec
from lazyarr.ops.elementwise import EQUAL
from lazyarr.ops.sources import constant

if TYPE_CHECKING:
    from lazyarr.capture.flow.joins import Place

_REPLACED = "an array from outside is replaced"


@exact_equality
class Growing(NamedTuple):
    place: Place
    axis: int
    spec: Spec
    """That of its storage, which has room along `axis`."""

    def house(self) -> None:
        """Move the place's array into such storage, unless it is there."""
        if (value := self.housed(self.place.value())) is not self.place.value():
            scopes.touch(self.place.box)[self.place.key] = value

    def housed(self, value: Any) -> Any:
        return split(self._moved, value) if any(map(self._must_move, _options(value))) else value

    def _must_move(self, x: Any) -> bool:
        if not _is_array(x) or (x.ndim, x.dtype) != (len(self.spec.shape), self.spec.dtype):
            return False
        shape = x.shape if isinstance(x, Array) else tuple(n.capacity for n in x.form.extents)
        if isinstance(x, Ragged) and isinstance(x.form, slices.Slice):
            shape = x.form.base.shape if x.form.base.ndim == x.ndim else shape
        others = zip(shape, self.spec.shape)
        is_alike = all(a == b for axis, (a, b) in enumerate(others) if axis != self.axis)
        return is_alike and shape[self.axis] != self.spec.shape[self.axis]

    def _moved(self, x: Any) -> Any:
        if not self._must_move(x):
            return x
        value, old = as_delayed(unwrapped(x)), cell_of(x)
        extents = list(value.extents)
        extents[self.axis] = growth.within(extents[self.axis].length, self.spec.shape[self.axis])
        storage = delayed.evaluated(value._replace(extents=tuple(extents)))
        view = slices.owning(storage, tuple(extents))
        if order_of(x) not in ("", "C"):
            ordering.laid_out(view.base, None)
        new, given = view.base._cell, context.current().arrays
        for cell in (old, *sharing.partners(old)):
            sharing.pair(new, cell)
        if reason := memory_of(old).read_only:
            sharing.forbid_writes(new, reason)
        if inputs := frozenset(sharing.partners(new) & given.keys()):
            memory_of(new).ownership = Ownership(constant(0, INT64), inputs, is_known=True)
        return Ragged(view)

    def finish(self) -> None:
        """A copy cannot stand for the caller's array for good, so guess that it was replaced."""
        for x in _options(self.place.value()):
            if isinstance(x, Ragged) and (ownership := memory_of(cell_of(x)).ownership):
                context.guess_size(EQUAL(ownership.tag, forms.NO_INPUT), _REPLACED)


def _options(value: Any) -> list[Any]:
    return list(value.options) if isinstance(value, OneOf) else [value]


def _is_array(x: Any) -> bool:
    return isinstance(x, Ragged) or (type(x) is Array and x._kind is Kind.ARRAY)


def _storage(form: forms.Form) -> Spec | None:
    if isinstance(form, forms.Structure) and form.kind.is_traced:
        form = form.parts[0]
    form = forms.loosened(form)
    return form.spec if isinstance(form, forms.Tensor) else None


def depends_on_values(first: forms.Form, last: forms.Form) -> bool:
    """Return whether a step that starts and ends with these forms has a choice of shapes."""
    before, after = (x.options if isinstance(x, forms.Union) else [x] for x in (first, last))
    return len(after) > len(before) or any(isinstance(x, forms.Structure) for x in after)


def found(
    place: Place, form: forms.Form, steps: int = 0, *, is_due: bool = False
) -> Growing | None:
    """Return what to do for a place whose arrays differ along one axis, if it needs room.

    If that `is_due`, it does after a third length. After a break it does at once.
    """
    capture = context.current()
    specs = list(filter(None, map(_storage, form.options))) if isinstance(form, forms.Union) else []
    specs = [x for x in specs if (len(x.shape), x.dtype) == (len(specs[-1].shape), specs[-1].dtype)]
    lengths = list(zip(*(x.shape for x in specs)))
    axes = [axis for axis, each in enumerate(lengths) if len(set(map(hint, each))) > 1]
    if len(axes) != 1 or context.misses(_REPLACED):
        return None
    if not capture.experience.unites_lengths:
        capture.features.add(Feature.CHOSEN_LENGTH)
        if not is_due or len(specs) < 3:
            return None
    shape = list(specs[-1].shape)
    shape[axes[0]] = growth.new_room([*lengths[axes[0]], min(steps, 1 << 20)])
    return Growing(place, axes[0], Spec(tuple(shape), specs[-1].dtype))
