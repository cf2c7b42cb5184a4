"""`eval` and `exec` of constant text, in a dict of variables that the function has made."""

import ast
import builtins
from typing import Any

from lazyarr.capture import calls, containers, outside, scopes, syntax
from lazyarr.capture.context import refuse
from lazyarr.capture.values import UserFunction

_FILENAME = "<string>"
_NO_GLOBALS: dict[str, Any] = {}


def run(mode: str, text: Any, variables: Any = None, /) -> Any:
    """Evaluate `text` as the body of a function that takes `variables` and gives them back."""
    text = containers.as_constant(text, f"it calls `{mode}` on")
    if type(text) is not str or type(variables) is not dict or "__builtins__" in variables:
        refuse(f"it calls `{mode}` on something other than text and a new dict")
    if mode == "eval":
        text = text.lstrip(" \t")
    compile(text, _FILENAME, mode, dont_inherit=True)  # a function's body would allow `return`
    tree: Any = ast.parse(text, _FILENAME, mode)
    if any(isinstance(node, ast.Global) for node in ast.walk(tree)):
        refuse("it runs text that declares a global")
    body, result = ([], tree.body) if mode == "eval" else (tree.body, ast.Constant(None))
    assigned = sorted(syntax.bound_names([tree]))
    if assigned and any(isinstance(x, ast.FunctionDef | ast.Lambda) for x in ast.walk(tree)):
        refuse("it runs text that defines a function")
    values = [result, *(ast.Name(name, ast.Load()) for name in assigned)]
    function: Any = ast.parse("def text(): pass").body[0]
    function.args.args = [ast.arg(name) for name in variables]
    function.body = [*body, ast.Return(ast.Tuple(values, ast.Load()))]
    definition = syntax.Definition(ast.fix_missing_locations(function), _FILENAME)
    inline = UserFunction(definition, outside.namespace_of(_NO_GLOBALS), None, {}, (), {})
    result, *values = calls.call(inline, [*variables.values()], {})
    scopes.touch(variables)["__builtins__"] = outside.lift_fixed(vars(builtins))
    variables.update(zip(assigned, values))
    return result
