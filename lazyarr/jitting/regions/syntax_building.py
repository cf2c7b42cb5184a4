"""Makes syntax trees, and compiles them as if they stood where the user's function does."""

import ast
import types
from collections.abc import Iterable, Sequence
from typing import Any

from lazyarr.capture.source.syntax import compile_again
from lazyarr.jitting.regions.outline import N, blocks_of, inner_codes

LOAD, STORE = ast.Load(), ast.Store()


class Builder:
    """Makes nodes that are all on one line. The names that it is given may hold a dot."""

    def __init__(self, line: int) -> None:
        self._place = {"lineno": line, "end_lineno": line, "col_offset": 0, "end_col_offset": 0}

    def __call__(self, kind: type[N], *fields: Any, **named: Any) -> N:
        return kind(*fields, **named, **self._place)

    def constant(self, value: Any) -> ast.expr:
        return self(ast.Constant, value)

    def name(self, name: str, context: ast.expr_context = LOAD) -> ast.expr:
        return self(ast.Name, name, context)

    def names(self, names: Iterable[str]) -> ast.expr:
        return self(ast.Tuple, [self.name(name) for name in names], LOAD)

    def attribute(self, owner: ast.expr, name: str, context: ast.expr_context = LOAD) -> ast.expr:
        return self(ast.Attribute, owner, name, context)

    def method(self, owner: ast.expr, name: str, *args: ast.expr) -> ast.expr:
        return self(ast.Call, self.attribute(owner, name), list(args), [])

    def compare(self, left: ast.expr, op: type[ast.cmpop], right: ast.expr | int) -> ast.expr:
        other = right if isinstance(right, ast.expr) else self.constant(right)
        return self(ast.Compare, left, [op()], [other])

    def assign(self, target: ast.expr | str, value: ast.expr) -> ast.stmt:
        place = self.name(target, STORE) if isinstance(target, str) else target
        return self(ast.Assign, [place], value)

    def when(
        self, test: ast.expr, body: Sequence[ast.stmt], orelse: Sequence[ast.stmt] = ()
    ) -> ast.stmt:
        return self(ast.If, test, list(body) or [self(ast.Pass)], list(orelse))

    def parameters(self, names: Iterable[str] = ()) -> ast.arguments:
        return ast.arguments([], [self(ast.arg, name) for name in names], None, [], [], None, [])

    def function(
        self, name: str, parameters: ast.arguments, body: Sequence[ast.stmt]
    ) -> ast.FunctionDef:
        return self(ast.FunctionDef, name, parameters, list(body), [], **_generic(ast.FunctionDef))


def _generic(kind: type[ast.AST]) -> dict[str, Any]:
    return {"type_params": []} if "type_params" in kind._fields else {}


def compile_function(
    node: ast.FunctionDef, original: types.CodeType, class_name: str, free: Iterable[str]
) -> types.CodeType:
    """Return the code of `node`, named like `original`, in that class and with `free` in reach."""
    make = Builder(node.lineno)
    statements = list(node.body)
    for part in statements:
        statements += (x for owner, name in blocks_of(part) for x in getattr(owner, name))
        if isinstance(part, ast.AnnAssign) and part.value is not None:
            part.simple = 0  # which is what lets its variable be declared `nonlocal`
    # Leading underscores do not count in mangling, and keep the name from hiding the real class.
    name = f"___{class_name}"
    holder = make(ast.ClassDef, name, [], [], [node], [], **_generic(ast.ClassDef))
    variables = make.parameters(name for name in free if name != "__class__")
    module = compile_again([make.function("<outer>", variables, [holder])], original)
    code = next(part for part in inner_codes(module) if part.co_name == node.name)
    code = _renamed(code, code.co_qualname, original.co_qualname)
    return code.replace(co_name=original.co_name)


def _renamed(code: types.CodeType, old: str, new: str) -> types.CodeType:
    """Change how qualified names start. A class body has its own among its constants."""

    def constant(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return _renamed(value, old, new)
        return name if type(value) is str and value == code.co_qualname != name else value

    name = code.co_qualname.replace(old, new, 1)
    return code.replace(co_qualname=name, co_consts=tuple(map(constant, code.co_consts)))


def with_objects(code: types.CodeType, objects: dict[str, Any]) -> types.CodeType:
    """Put objects in place of the strings that stood for them, so that they take up no names."""

    def constant(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return with_objects(value, objects)
        return objects.get(value, value) if type(value) is str else value

    return code.replace(co_consts=tuple(map(constant, code.co_consts)))
