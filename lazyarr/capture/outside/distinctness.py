"""Guards that a write to one object shows in no other that capture took for a different one."""

import itertools
from collections.abc import Sequence
from typing import Any

from lazyarr.capture.context import current, guard, refuse
from lazyarr.capture.outside.guards import Attribute, Distinct, IsNot
from lazyarr.capture.outside.state import Globals, Outside, known_objects


def guard_distinct(places: Sequence[Any]) -> None:
    if len(places) > 1:
        guard(Distinct(*places))


def guard_distinctness(changed: Sequence[Outside]) -> None:
    known = known_objects()
    _guard_against_vars(known, changed)
    sharers = _guard_own_dicts(known)
    for kind in dict.fromkeys(x.kind for x in (*changed, *current().streams)):
        alike = [x for x in known if x.kind is kind]
        if not all(x.source.is_fixed for x in alike) and not sharers.issuperset(alike):
            guard_distinct([x.source for x in alike])


def _variables(owner: Outside) -> tuple[Any, Any]:
    """Return the dict of an object's attributes, if it has one, and how a call finds that."""
    if isinstance(owner, Globals):
        return owner.value, owner.source
    if owner.kind.__dictoffset__ and not issubclass(owner.kind, type):
        return vars(owner.value), Attribute(owner.source, "__dict__")
    return None, None


def _guard_against_vars(known: Sequence[Outside], changed: Sequence[Outside]) -> None:
    """`vars(owner)` may be one of the dicts."""
    dicts = [x for x in known if x.kind is dict and not isinstance(x, Globals)]
    for owner, items in itertools.product(known, dicts):
        if owner.assigned or (owner.reads and items in changed):
            own, place = _variables(owner)
            if own is items.value:
                refuse(f"`{items.source.label}` holds variables that it also uses by name")
            if own is not None and not callable(owner.value):
                guard(IsNot(place, items.source))


def _guard_own_dicts(known: Sequence[Outside]) -> set[Outside]:
    """Guard that objects whose attributes could meet have a `__dict__` each, and return them."""
    assigned = {name for owner in known for name in owner.assigned}
    places, dicts = {}, set()
    for owner in known:
        if assigned.isdisjoint((*owner.assigned, *owner.looked_up, *owner.reads)):
            continue
        own, place = _variables(owner)
        if own is not None:
            if id(own) in dicts:
                refuse(f"`{owner.source.label}` shares its attributes with another object")
            dicts.add(id(own))
            places[owner] = place
    if not all(isinstance(owner, Globals) for owner in places):
        guard_distinct([*places.values()])
    return set(places)
