"""The `%%lazyarr` cell of IPython and Jupyter."""

import ast
from typing import Any

from lazyarr.jitting import regions
from lazyarr.programs.options import OPTIONS, applied

_VALUE = "_value_of_lazyarr_cell"


def register(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    @no_var_expand  # type: ignore[untyped-decorator, unused-ignore]
    def lazyarr(line: str, cell: str) -> Any:
        """Run the cell, and compile what repays it. It takes the options of `python -m lazyarr`."""
        if not OPTIONS.issuperset(line.split()):
            raise UsageError(f"%%lazyarr takes only --report and --check, not {line.strip()!r}")
        with applied(line.split()):
            return _run_cell(shell, cell)

    shell.register_magic_function(lazyarr, "cell")


def _run_cell(shell: Any, cell: str) -> Any:
    """Return the value of the cell's last expression, which IPython then shows."""
    source = shell.transform_cell(cell)
    filename = shell.compile.cache(source, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=filename))
    is_silenced = shell.displayhook.semicolon_at_end_of_expression(source)
    if tree.body and isinstance(last := tree.body[-1], ast.Expr) and not is_silenced:
        target = ast.copy_location(ast.Name(_VALUE, ast.Store()), last)
        tree.body[-1] = ast.copy_location(ast.Assign([target], last.value), last)
    original = shell.compile(tree, filename, "exec")
    exec(regions.module_code(tree, original, is_open=True), shell.user_global_ns, shell.user_ns)
    return shell.user_ns.pop(_VALUE, None)
