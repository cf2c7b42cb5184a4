"""`eval` and `exec` of constant text, in a dict of variables that the function has made."""

import ast
import builtins
from typing import Any

from lazyarr.capture import calls, containers, outside, scopes, syntax
from lazyarr.capture.context import refuse
from lazyarr.capture.values import UserFunction

_FILENAME = "<string>"
_VARIABLES = "<variables>"
_NO_GLOBALS: dict[str, Any] = {}
# They bind a name in some other way than as a target, or may raise NameError without reading it.
_UNMATCHED = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Global, ast.AnnAssign),
    *(ast.Import, ast.ImportFrom, ast.NamedExpr, ast.ExceptHandler, ast.Match, ast.Delete),
)


class _InDict(ast.NodeTransformer):
    """Makes each global an item of the dict, which other code may read and change meanwhile."""

    def __init__(self) -> None:
        self._locals: set[str] = set()

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._locals or node.id == "__debug__":
            return node
        variables, key = ast.Name(_VARIABLES, ast.Load()), ast.Constant(node.id)
        item = ast.Subscript(variables, key, node.ctx)
        if not isinstance(node.ctx, ast.Load):
            return item
        return ast.IfExp(ast.Compare(key, [ast.In()], [variables]), item, node)

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.AST]:
        if not isinstance(node.target, ast.Name):
            return [self.generic_visit(node)]
        read = ast.Name(node.target.id, ast.Load())  # for its NameError
        return [self.visit(ast.Assign([node.target], read)), self.generic_visit(node)]

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        names = {x.arg for x in ast.iter_child_nodes(node.args) if isinstance(x, ast.arg)}
        self.visit(node.args)
        outer, self._locals = self._locals, self._locals | names
        node.body = self.visit(node.body)
        self._locals = outer
        return node

    def _comprehension(self, node: Any) -> Any:
        first = node.generators[0]
        iterable, first.iter = self.visit(first.iter), ast.Constant(None)
        names = syntax.bound_names(x.target for x in node.generators)
        outer, self._locals = self._locals, self._locals | names
        self.generic_visit(node)
        self._locals, first.iter = outer, iterable
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension


def run(mode: str, text: Any, variables: Any = None, /) -> Any:
    """Evaluate `text` as the body of a function that takes `variables`."""
    text = containers.as_constant(text, f"it calls `{mode}` on")
    if type(text) is not str or type(variables) is not dict or "__builtins__" in variables:
        refuse(f"it calls `{mode}` on something other than text and a new dict")
    if mode == "eval":
        text = text.lstrip(" \t")
    compile(text, _FILENAME, mode, dont_inherit=True)  # a function's body would allow `return`
    tree: Any = ast.parse(text, _FILENAME, mode)
    has_docstring = mode == "exec" and ast.get_docstring(tree) is not None
    if has_docstring or any(isinstance(node, _UNMATCHED) for node in ast.walk(tree)):
        refuse("it runs text that has a docstring, or binds a name other than by assignment")
    tree = _InDict().visit(tree)
    function: Any = ast.parse("def text(): pass").body[0]
    function.args.args = [ast.arg(_VARIABLES)]
    function.body += [ast.Return(tree.body)] if mode == "eval" else tree.body
    definition = syntax.Definition(ast.fix_missing_locations(function), _FILENAME)
    inline = UserFunction(definition, outside.namespace_of(_NO_GLOBALS), None, {}, (), {})
    scopes.touch(variables)["__builtins__"] = outside.lift_fixed(vars(builtins))
    return calls.call(inline, [variables], {})
