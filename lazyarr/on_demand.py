"""Imports the names in `exports.py` one by one, so that a program waits only for what it uses."""

import functools
import gc
import importlib
import importlib.util
import sys
from types import FrameType, ModuleType
from typing import Any

from lazyarr.cpu.shield import shielded


def _sources() -> dict[str, str]:
    """Return the module of each public name. The code of `exports.py` lists each before its names.

    That code is there even where its text is not, as in a frozen program.
    """
    spec: Any = importlib.util.find_spec("lazyarr.exports")
    sources, source = {}, ""
    for name in spec.loader.get_code(spec.name).co_names:
        if name.partition(".")[0] == "lazyarr":
            source = name
        elif source:
            sources[name] = source
    return sources


SOURCES = _sources()


def _is_importing_lazyarr() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        name = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "<module>" and str(name).startswith("lazyarr."):
            return True
        frame = frame.f_back
    return False


def _import_as_old(name: str) -> ModuleType:
    """Put what an import makes in the oldest generation, sparing two searches for garbage in it."""
    found = importlib.import_module(name)
    if not gc.get_freeze_count():  # what the user has frozen must stay so
        gc.freeze()
        gc.unfreeze()
    return found


@functools.cache
def module(name: str) -> ModuleType:
    """Import a module. Ctrl-C, or a second thread, cannot leave it half made."""
    if _is_importing_lazyarr():  # another thread could wait for ever for that import's locks
        return importlib.import_module(name)
    return shielded(lambda: _import_as_old(name))


def public(name: str) -> dict[str, Any]:
    """Return the object of a public name, and those of its aliases, which must be the same one."""
    if SOURCES[name] == "lazyarr":
        return {name: module(f"lazyarr.{name}")}
    theirs = vars(np := module("numpy"))
    if name not in theirs:
        return {name: getattr(module(SOURCES[name]), name)}
    aliases = [each for each in SOURCES if each in theirs and theirs[each] is theirs[name]]
    found = {each: getattr(module(SOURCES[each]), each) for each in aliases}
    found["__name__"] = "lazyarr"
    module("lazyarr.api.overrides").share(found, np)
    return found
