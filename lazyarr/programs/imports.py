"""Keeps lazyarr's imports apart from the program's, whose `random.py` or `sys.path` is its own."""

import contextlib
import importlib.machinery
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from types import FrameType, ModuleType
from typing import Any

from lazyarr.capture.source.ownership import file_of

_find = importlib.machinery.PathFinder.find_spec
_PACKAGE = os.sep + "__init__.py"


def _is_lazyarr_importing() -> bool:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("lazyarr.")


class OwnImports(threading.local):
    """A finder for the modules that lazyarr loads while a program runs. It passes on all others."""

    _is_inside = False

    def __init__(self, path: Sequence[str]) -> None:
        """`path` is that of the installed packages."""
        self._path = list(path)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not (self._is_inside or name.startswith("lazyarr.") or _is_lazyarr_importing()):
            return None
        spec: Any = _find(name, self._path if path is None else path, target)
        if spec is None or self._is_inside or not hasattr(spec.loader, "path"):
            return spec
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            del spec.loader.exec_module
            with self._apart():
                execute(module)

        spec.loader.exec_module = exec_module
        return spec

    @contextlib.contextmanager
    def _apart(self) -> Iterator[None]:
        """Take the program's namesakes of standard modules out of sight."""
        folders = tuple(x for x in self._path if x)
        hidden = {}
        for name in sys.stdlib_module_names.intersection(sys.modules):
            file = file_of(sys.modules[name])
            if file and os.path.dirname(file.removesuffix(_PACKAGE)) not in folders:
                hidden[name] = sys.modules.pop(name)
        known, self._is_inside = set(sys.modules), True
        try:
            yield
        finally:
            self._is_inside = False
            self.forget_namesakes(sys.modules.keys() - known)
            sys.modules.update(hidden)

    def forget_namesakes(self, names: set[str]) -> None:
        """Let the program import its own modules of these names, if it has any."""
        folders = [x for x in sys.path if x not in self._path]
        packages = {x for x in names if "." not in x and x != "lazyarr"}
        # A folder without `__init__.py` has no loader, and hides nothing.
        theirs = {x for x in packages if getattr(_find(x, folders), "loader", None)}
        for name in names:
            if name.partition(".")[0] in theirs:
                del sys.modules[name]


def keep_apart(first: str | None) -> None:
    """Put the program's folder `first` on `sys.path`, where Python would."""
    if not sys.flags.safe_path:
        del sys.path[0]
    finder = OwnImports(tuple(sys.path))
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), finder)
    if first is not None:
        sys.path.insert(0, first)
    names = list(sys.modules)
    started = names.index("site" if "site" in names else "__main__")
    finder.forget_namesakes(set(names[started + 1 :]) - {"__main__"})
