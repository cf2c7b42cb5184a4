"""Whether a callee may read its caller's variables by name, as pandas does in `query(text)`."""

import ast
import builtins
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lazyarr.capture import syntax
from lazyarr.capture.values import FROZEN_PACKAGES, home_of

FRAME_ACCESS = frozenset({"f_locals", "_getframe", "currentframe", "set_trace", "embed"})
_UNTRUSTED = {"inspect", "pdb", "code", "importlib", "pickle"}
"""These read frames, or may give objects of any library."""
_TRUSTED = FROZEN_PACKAGES - _UNTRUSTED | {"os", "sys", "matplotlib"}
_METHODS = frozenset(name for kind in (np.ndarray, list, dict, set, str) for name in dir(kind))


def may_read_by_name(later: Iterable[ast.AST], filename: str, variables: Mapping[str, Any]) -> bool:
    """Return whether any of the `later` nodes is a call that is not known to leave frames alone."""
    module, harmless, methods = variables.get("__name__"), set(vars(builtins)), set(_METHODS)
    tree = syntax.tree_of(filename, dict(variables))
    # A program that reaches only trusted packages can hold no object of another.
    is_closed = module == "__main__" and tree is not None and _TRUSTED.issuperset(_imports(tree))
    for name, value in variables.items():
        is_named = issubclass(type(value), type | types.FunctionType)
        if (value if is_named else type(value)).__module__ == module:
            is_trusted = not _reads_frames(value)
            methods.update(vars(value) if is_named and is_trusted else ())
        else:
            is_trusted = home_of(value) in _TRUSTED or name.startswith("__")
        is_closed &= is_trusted
        if is_trusted and (is_named or type(value) is types.ModuleType):
            harmless.add(name)
        else:
            harmless.discard(name)

    def is_harmless(call: ast.Call) -> bool:
        name, root = getattr(call.func, "attr", ""), call.func
        while isinstance(root, ast.Attribute):
            root = root.value
        is_known = is_closed or name in methods or getattr(root, "id", "") in harmless
        return is_known and name != "bmat"  # which is the one such function of NumPy's

    return not all(is_harmless(node) for node in later if isinstance(node, ast.Call))


def _imports(tree: ast.Module) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").partition(".")[0]


def _reads_frames(value: Any) -> bool:
    parts = vars(value).values() if issubclass(type(value), type) else [value]
    codes = (part.__code__ for part in parts if type(part) is types.FunctionType)
    return any(not FRAME_ACCESS.isdisjoint(code.co_names) for code in codes)
