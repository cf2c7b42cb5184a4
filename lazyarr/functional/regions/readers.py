"""Whether a library may read a caller's variables by name, as pandas does in `query(text)`."""

import ast
import builtins
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lazyarr.capture.values import FROZEN_PACKAGES, home_of

_UNTRUSTED = {"inspect", "pdb", "code", "importlib", "pickle"}
"""These read frames, or may give objects of any library."""
_TRUSTED = FROZEN_PACKAGES - _UNTRUSTED | {"os", "sys", "matplotlib"}
_METHODS = frozenset(name for kind in (np.ndarray, list, dict, set, str) for name in dir(kind))
_NUMPYS_READERS = frozenset({"bmat"})


def may_read_by_name(
    later: Iterable[ast.AST], whole: Iterable[ast.AST], variables: Mapping[str, Any]
) -> bool:
    """Return whether any of the `later` nodes is a call that is not known to leave frames alone."""
    own = variables.get("__name__")
    origins = {
        name: home_of(value)
        for name, value in variables.items()
        if not name.startswith("__") and _module_of(value) != own
    }
    for node in whole:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = alias.name if isinstance(node, ast.Import) else node.module or ""
                name = alias.asname or alias.name.partition(".")[0]
                origins[name] = module.partition(".")[0]
    is_all_known = _TRUSTED.issuperset(origins.values())
    modules = {
        name
        for name, package in origins.items()
        if package in _TRUSTED and isinstance(variables.get(name), types.ModuleType)
    }

    def is_harmless(call: ast.Call) -> bool:
        name, root = getattr(call.func, "attr", getattr(call.func, "id", "")), call.func
        while isinstance(root, ast.Attribute):
            root = root.value
        if name in _NUMPYS_READERS:
            return False
        if is_all_known or getattr(root, "id", "") in modules:
            return True
        if isinstance(call.func, ast.Name):
            return name in vars(builtins) and name not in variables
        return name in _METHODS

    return not all(is_harmless(node) for node in later if isinstance(node, ast.Call))


def _module_of(value: Any) -> str:
    is_named = issubclass(type(value), type | types.FunctionType)
    return (value if is_named else type(value)).__module__
