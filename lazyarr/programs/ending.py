"""Spares an ending program Python's searches for garbage, if they could have no effect.

They take up to a sixth of a short run, since they pass over all that it has imported.
"""

import contextlib
import gc
import io
import itertools
import sys
import types
from typing import Any

from lazyarr.capture.source.ownership import file_of, home_of
from lazyarr.jitting.regions import readers

_FILES = (io.FileIO, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)


def _is_finished(value: Any) -> bool:
    """Return whether the finaliser of an object has nothing left to do for the program."""
    if type(value) is types.GeneratorType:
        return not value.gi_suspended
    if type(value) in _FILES:
        return bool(value.closed or not value.writable() or _is_standard(value))
    return home_of(value) in ("lazyarr", "llvmlite")


def _is_standard(file: Any) -> bool:
    """Python flushes these itself, before it looks for garbage and after."""
    streams: Any = (x for x in (sys.stdout, sys.stderr) if type(x) is io.TextIOWrapper)
    return any(file in (x, x.buffer, getattr(x.buffer, "raw", None)) for x in streams)


def skip_collection() -> None:
    """Run as the last handler of `atexit`."""
    if sys.flags.inspect or sys.flags.dev_mode or sys.warnoptions or gc.get_freeze_count():
        return
    # Other packages may have native objects that write as they are freed, unseen by `gc`.
    if not readers.is_closed(file_of(sys.modules.get("__main__"))):
        return
    with contextlib.suppress(Exception):  # a detached file, or a class that has no hash
        objects = gc.get_objects()
        kinds = [*map(type, objects)]
        finalised = {x for x in set(kinds) if any("__del__" in vars(base) for base in x.__mro__)}
        if all(map(_is_finished, itertools.compress(objects, map(finalised.__contains__, kinds)))):
            gc.freeze()
