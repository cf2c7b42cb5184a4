"""Room for an array that a loop makes longer or shorter, so that all its steps have one form."""

from collections.abc import Sequence

from lazyarr.capture import context
from lazyarr.capture.ragged.integers import Linear, bounded, less, minimum
from lazyarr.capture.ragged.layout import Extent
from lazyarr.ir.length import hint
from lazyarr.ir.trace import blaming

MIN_ROOM = 1 << 10
GROWTH = 16
"""By how much a guess of a capacity grows each time that it proves too small."""
_ROOM, _ANY_LINE = "room for arrays", ("", 0)
"""All of a function's arrays grow together, since many lines may add to one."""


def new_room(lengths: Sequence[int]) -> int:
    """Return a capacity for an axis that has had these `lengths`."""
    capture = context.current()
    longest = max(map(hint, lengths))
    if longest <= 8 * (room := max(capture.rooms, default=-1)):  # it may stem from that room
        return room
    needed = max(MIN_ROOM, 2 * longest) * (1 if capture.can_start_over else 4)
    with blaming(_ANY_LINE):
        room = ((1 << (needed - 1).bit_length()) + 1) * int(GROWTH ** context.misses(_ROOM))
    capture.rooms.add(room)
    return room


def room_among(extents: Sequence[Extent]) -> int | None:
    capacities = (x.capacity for x in extents if x.fixed is None and type(x.capacity) is int)
    return max(context.current().rooms.intersection(capacities), default=None)


def within(length: Linear, room: int) -> Extent:
    """Return an extent with that capacity, whose length never counts as fixed."""
    with blaming(_ANY_LINE):
        context.guess_size(less(length, Linear(room + 1)), _ROOM)
    return Extent(bounded(minimum(length, Linear(room)).node, 0, room), room)
