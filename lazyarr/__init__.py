"""Lazy Array API tensors, fused and run on every core as machine code."""

import sys as _sys

# Under `python -m lazyarr`, a file such as `token.py` in the working folder must not be taken for
# the standard module. The command then puts the program's folder in this place.
_command = _sys.orig_argv[-len(_sys.argv) :][:1] if _sys.argv[:1] == ["-m"] else []
if _command in (["lazyarr"], ["-mlazyarr"]) and not _sys.flags.safe_path:
    _sys.path[0] = __path__[0] + "/__main__.py"

# ruff: noqa: E402
import typing as _typing

from lazyarr import on_demand as _on_demand
from lazyarr.runtime import settings as _settings  # noqa: F401 (it checks the environment)

__all__ = [name for name in _on_demand.SOURCES if not name.startswith("_")]
__version__ = "0.2.0"

# Once glibc has freed a block, it keeps smaller ones for reuse. Until then, NumPy's temporaries get
# fresh pages each time, which costs a program of middling arrays up to a quarter of its time.
bytes(8 << 20)


def __getattr__(name: str) -> _typing.Any:
    """Import a name of ours, or give any other of NumPy's, which evaluates its arguments."""
    if name in _on_demand.SOURCES:
        for alias, value in _on_demand.public(name).items():
            globals().setdefault(alias, value)  # another thread may have been quicker
        return globals()[name]
    if name.startswith("_") or not hasattr(numpy := _on_demand.module("numpy"), name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _on_demand.module("lazyarr.api.numpy.fallback").numpy_name(numpy, name)


def load_ipython_extension(shell: _typing.Any) -> None:
    """Give IPython the `%%lazyarr` cell, on `%load_ext lazyarr`."""
    _on_demand.module("lazyarr.programs.notebook").register(shell)


def __dir__() -> list[str]:
    return sorted({*globals(), *_on_demand.SOURCES})
