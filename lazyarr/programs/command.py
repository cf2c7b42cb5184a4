"""The command line. It sets the process up as `python` would, and runs the program in regions."""

import ast
import builtins
import contextlib
import importlib.machinery
import importlib.util
import itertools
import os
import sys
import types
from typing import Any, NoReturn

from lazyarr.capture.source import syntax
from lazyarr.capture.source.ownership import OUR_FOLDER
from lazyarr.jitting import depth, regions
from lazyarr.jitting.regions import lending, twins
from lazyarr.programs.imports import keep_apart
from lazyarr.programs.options import OPTIONS, applied

_USAGE = "usage: python -m lazyarr [--report] [--check] (script.py | -m module) [arguments ...]"
_HELP = f"""{_USAGE}

Runs a program as `python` would, and compiles the parts of it that repay compiling.

  --report   afterwards, print to stderr where the time went, and why a line was not compiled
  --check    compare compiled code with Python as the program runs, and stop at a difference
  -m module  run a module, as `python -m` does"""

Program = bytes | str | types.CodeType


def main() -> None:
    # Not argparse: all that follows the program's name is the program's, `--` included.
    arguments = sys.argv[1:]
    options = [*itertools.takewhile(OPTIONS.__contains__, arguments)]
    name, *rest = arguments[len(options) :] or [""]
    if name in ("-h", "--help"):
        return print(_HELP)
    if not name or (name.startswith("-") and not (name == "-m" and rest)):
        _fail(f"{name or 'nothing'} is not a program to run\n{_USAGE}", 2)
    try:
        module, source = _module(rest[0], rest[1:]) if name == "-m" else _script(name, rest)
        _run(module, source, options)
    except SystemExit:
        raise
    except BaseException:
        _hide_our_frames()
        raise


def _fail(message: str, status: int) -> NoReturn:
    print(f"python -m lazyarr: {message}", file=sys.stderr)
    sys.exit(status)


def _script(name: str, arguments: list[str]) -> tuple[types.ModuleType, Program]:
    path = os.path.join(os.getcwd(), name)
    sys.argv[:] = [name, *arguments]
    for hook in sys.path_hooks:  # a folder or a zip file
        with contextlib.suppress(ImportError):
            finder = hook(path)
            keep_apart(path)
            if (spec := finder.find_spec("__main__")) is None:
                _fail(f"can't find '__main__' module in {path!r}", 1)
            return _loaded(spec)
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        _fail(f"can't open file {path!r}: [Errno {error.errno}] {error.strerror}", 2)
    keep_apart(None if sys.flags.safe_path else os.path.dirname(os.path.realpath(path)))
    module, loader = types.ModuleType("__main__"), importlib.machinery.SourceFileLoader
    vars(module).update(__file__=path, __cached__=None, __loader__=loader("__main__", path))
    if source.startswith(importlib.util.MAGIC_NUMBER):
        module.__loader__ = importlib.machinery.SourcelessFileLoader("__main__", path)
        return module, module.__loader__.get_code("__main__") or source
    return module, source


def _module(name: str, arguments: list[str]) -> tuple[types.ModuleType, Program]:
    sys.argv[:] = ["-m", *arguments]
    keep_apart(None if sys.flags.safe_path else os.getcwd())
    try:
        spec: Any = importlib.util.find_spec(name)
        if spec is not None and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(name := f"{name}.__main__")
    except ModuleNotFoundError as error:
        _fail(str(error), 1)
    if spec is None:
        _fail(f"No module named {name}", 1)
    sys.argv[0] = spec.origin
    return _loaded(spec)


def _loaded(spec: Any) -> tuple[types.ModuleType, Program]:
    source = spec.loader.get_source(spec.name)
    if (program := spec.loader.get_code(spec.name) if source is None else source) is None:
        _fail(f"No code object available for {spec.name}", 1)
    module = importlib.util.module_from_spec(spec)
    module.__name__ = "__main__"
    return module, program


def _rewritten(source: bytes | str, filename: str) -> types.CodeType:
    original = compile(source, filename, "exec", dont_inherit=True)
    try:
        with syntax.no_warnings():
            tree = ast.parse(source, filename)
    except (RecursionError, MemoryError):  # the compiler goes deeper than the `ast` module
        return original
    return regions.module_code(tree, original, is_open=bool(sys.flags.inspect))


def _run(module: types.ModuleType, program: Program, options: list[str]) -> None:
    if not isinstance(program, types.CodeType):
        program = _rewritten(program, str(module.__file__))
    launcher = vars(sys.modules["__main__"])
    vars(module).update({"__annotations__": {}} if "__annotations__" in launcher else {})
    vars(module)["__builtins__"] = builtins
    sys.modules["__main__"] = module
    lending.follow_into_workers(twins.adopt)
    with applied(options):
        depth.discount_stack()
        exec(program, vars(module))


def _hide_our_frames() -> None:
    """Let Python report the exception, and choose the exit status, but from the user's frames."""
    hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        sys.excepthook, kept = hook, []
        while traceback is not None:
            filename = traceback.tb_frame.f_code.co_filename
            if not (filename.startswith(OUR_FOLDER) or filename == "<frozen runpy>"):
                kept.append(traceback)
            elif traceback.tb_frame.f_code.co_name == "finish_region":
                kept.pop()  # the rest of that call follows, at the line that it has reached
            traceback = traceback.tb_next
        for entry in reversed(kept):
            entry.tb_next, traceback = traceback, entry
        sys.last_traceback = traceback
        hook(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = report
