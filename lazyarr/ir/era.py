"""One comparison that tells whether an array may be computed on as a plain NumPy array.

An array that carries the token `era.now` has its current values at hand, and nothing asks for more
than NumPy's answer. Whatever could make that untrue, in any thread, starts a new era.
"""

from collections.abc import Hashable


class _Era:
    __slots__ = ("holds", "now")

    def __init__(self) -> None:
        self.now = object()
        self.holds: set[Hashable] = set()
        """While there are any, no array gets the token, so each operation asks its thread."""

    def end(self) -> None:
        self.now = object()

    def hold(self, reason: Hashable) -> None:
        self.holds.add(reason)
        self.now = object()


era = _Era()
