"""Arrays whose shape is known only at run time, in a graph whose shapes are all fixed.

A length is a scalar node with a fixed capacity (`layout`). An array that has one takes one of three
forms (`variants`): a view of a cell (`slices`), a function of elements (`delayed`), or all of an
array's values with a mask (`masks`). What consumes it (`folds`, `writes`) is a loop of steps over
the real length. So `a[i, :i] @ b[:i]` is one loop of `i` steps, and stores nothing. An array
that a loop lengthens gets room for that (`growth`). Functions that have no loop here are called at
run time (`cut_calls`).
"""

from lazyarr.capture.ragged.integers import note_counter
from lazyarr.capture.ragged.parts import flatten, is_ragged, length, stored, to_numpy, unflatten
from lazyarr.capture.ragged.stand_in import (
    Ragged,
    apply,
    call,
    cell_of,
    get_item,
    holds_ragged,
    in_place,
    indexes,
    set_item,
    takes,
)

__all__ = [
    "Ragged",
    "apply",
    "call",
    "cell_of",
    "flatten",
    "get_item",
    "holds_ragged",
    "in_place",
    "indexes",
    "is_ragged",
    "length",
    "note_counter",
    "set_item",
    "stored",
    "takes",
    "to_numpy",
    "unflatten",
]
