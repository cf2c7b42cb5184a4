"""Evaluates statements."""

from __future__ import annotations

import ast
import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.capture.context import CannotCapture, Feature, Raised, current, refuse
from lazyarr.capture.flow import branches, commits, expressions, scopes
from lazyarr.capture.flow.branches import branch
from lazyarr.capture.flow.frames import BREAKING, FLAGS, RESULT, RETURNED, SKIPPING, Frame
from lazyarr.capture.flow.scopes import DEAD, UNBOUND
from lazyarr.capture.library.float_modes import ErrState
from lazyarr.capture.source import syntax
from lazyarr.capture.source.liveness import Names, read_names
from lazyarr.capture.source.ownership import FROZEN_PACKAGES
from lazyarr.capture.values import iterator, operators
from lazyarr.capture.values.choice import split
from lazyarr.capture.values.protocol import Condition, call, of
from lazyarr.ir.node import now
from lazyarr.ir.trace import located, recording

Block = Sequence[ast.stmt]


def run_function(frame: Frame) -> Any:
    """Evaluate a function's body, and return its result."""
    run_block(frame, frame.definition.body)
    variables = frame.variables
    return branch(operators.truth(variables[RETURNED]), lambda: variables[RESULT], lambda: None)


_MOST_WITHOUT_ARRAYS = 2000


def locate(frame: Frame, node: ast.stmt | ast.expr) -> None:
    """Blame this line for what is recorded next."""
    if not frame.function.is_builtin:
        recording.origin = origin = located(frame.definition.filename, node.lineno)
        current().lines[origin] = None


def begin(frame: Frame, node: ast.stmt) -> None:
    """Count a statement, and blame its line."""
    capture = current()
    capture.steps += 1
    if capture.steps > (most := capture.experience.max_statements):
        raise CannotCapture(f"unrolling it takes over {most:,} statements", is_certain=True)
    is_idle = capture.steps == _MOST_WITHOUT_ARRAYS and not capture.inputs
    if (
        is_idle
        and capture.experience.is_thrifty
        and now() - capture.trace.start < capture.steps / 100
    ):
        raise CannotCapture(
            "it computes only with constants, which Python does sooner", is_certain=True
        )
    locate(frame, node)


def run_block(frame: Frame, block: Block) -> None:
    made = current().commits
    for position, node in enumerate(block):
        begin(frame, node)
        if frame.owes_commit:
            commits.commit(frame, node, "plain")
        frame.statement, frame.evaluated, known = node, {}, len(made)
        if isinstance(node, ast.If):
            if _if(frame, node, block[position + 1 :]):
                return
        else:
            _HANDLERS.get(type(node), _unsupported)(frame, node)
        frame.owes_commit = any(commit.is_head for commit in made[known:])
        if frame.variables[SKIPPING] is not False:
            if rest := block[position + 1 :]:
                skipping = operators.truth(frame.variables[SKIPPING])
                choose(frame, skipping, None, rest, _live_after(frame, rest), resumes=True)
            return


def _live_after(frame: Frame, block: Block) -> Names:
    return frame.definition.liveness.after[block[-1]]


def choose(
    frame: Frame,
    condition: Condition,
    first: Block | None,
    second: Block,
    live: Names,
    *,
    resumes: bool = False,
) -> None:
    """Run one of two blocks. With `resumes`, `condition` says whether an exit has been taken."""

    def arm(block: Block | None, is_second: bool) -> None:
        if block is None:
            frame.set_flags(True, *(FLAGS[:1] if frame.loops else FLAGS))
        elif resumes and is_second:
            frame.set_flags(False, *FLAGS)
        if block and not isinstance(condition, bool) and _ends_in_unknown_error(block):
            locate(frame, last := block[-1])
            raise Raised(None, _likeness(frame, last) if isinstance(last, ast.Raise) else None)
        run_block(frame, block or ())
        if not isinstance(condition, bool):
            frame.forget_all_but(live)

    if not isinstance(condition, bool) and current().commits:
        if first and _raises(first):
            commits.commit(frame, first[0], "exit", unless=branches.negated_node(condition))
        elif _raises(second):
            commits.commit(frame, second[0], "exit", unless=condition)
    if condition is not True or first is not None:
        branch(condition, lambda: arm(first, False), lambda: arm(second, True))


def _if(frame: Frame, node: ast.If, rest: Block) -> bool:
    """Return whether it has run `rest` too, as part of the only arm that gets there."""
    condition, first, second = expressions.condition(frame, node.test), node.body, node.orelse
    if not isinstance(condition, bool) and rest and (_leaves(first) or _leaves(second)):
        if _raises(first) or _raises(second):
            rest = []
        first, second = (arm if _leaves(arm) else [*arm, *rest] for arm in (first, second))
    else:
        rest = []
    live = _live_after(frame, rest or [node])
    if _raises(second) and not isinstance(condition, bool):  # `branch` tries the first arm first
        condition, first, second = branches.negated(condition), second, first
    choose(frame, condition, first, second, live)
    return bool(rest)


def _leaves(block: Block) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _leaves(last.body) and _leaves(last.orelse)
    return isinstance(last, ast.Return | ast.Raise | ast.Break | ast.Continue)


def _raises(block: Block) -> bool:
    exits = (ast.Return, ast.Break, ast.Continue)
    return (
        bool(block)
        and isinstance(block[-1], ast.Raise)
        and not any(isinstance(node, exits) for node in syntax.own_nodes(block))
    )


def _ends_in_unknown_error(block: Block) -> bool:
    """Such a block is not captured: a run that gets there leaves it to Python."""
    return _raises(block) and len(block) > 1


def _unsupported(frame: Frame, node: ast.stmt) -> None:
    refuse(f"`{type(node).__name__.lower()}` statements are not compiled")


def assign(frame: Frame, target: ast.expr, value: Any) -> None:
    match target:
        case ast.Name(id=name):
            frame.store(name, value)
        case ast.Attribute(value=owner, attr=name):
            name = frame.definition.mangled(name)
            of(expressions.evaluate(frame, owner)).set_attribute(name, value)
        case ast.Subscript(value=owner, slice=key):
            container = expressions.evaluate(frame, owner)
            key = expressions.evaluate(frame, key)  # which may change what kind of list it is
            of(container).set_item(key, value)
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            star = next((i for i, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
            for part, item in zip(parts, unpacked(value, len(parts), star)):
                assign(frame, part.value if isinstance(part, ast.Starred) else part, item)


def unpacked(value: Any, count: int, star: int | None = None) -> Any:
    """Return the items for `count` targets, of which one may be starred."""
    return split(functools.partial(_unpacked, count, star), value)


def _unpacked(count: int, star: int | None, value: Any) -> tuple[Any, ...]:
    items = iterator.listed(value)
    if star is not None and len(items) >= count - 1:
        end = len(items) - (count - star - 1)
        items[star:end] = [scopes.born(items[star:end])]
    if len(items) != count:
        raise Raised(None)
    return tuple(items)


def _assign(frame: Frame, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.evaluate(frame, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(frame, target, value)
    elif isinstance(node, ast.AnnAssign) and not node.simple:
        refuse("it annotates an attribute or an item that it does not assign")


def _augment(frame: Frame, node: ast.AugAssign) -> None:
    def updated(old: Any) -> Any:
        frame.evaluated[node.target] = old
        value = expressions.evaluate(frame, node.value)
        return operators.binary(operators.BINARY[type(node.op)], old, value, True)

    def counter(read: Callable[..., Any], *args: Any) -> Any:
        capture = current()
        capture.expects_change = True
        try:
            return read(*args)
        finally:
            capture.expects_change = False

    target = node.target
    if isinstance(target, ast.Name):
        frame.store(target.id, updated(counter(frame.load, target.id)))
        return
    owner = expressions.evaluate(frame, target.value)
    if isinstance(target, ast.Attribute):
        name = frame.definition.mangled(target.attr)
        value = updated(counter(of(owner).attribute, name))
        of(owner).set_attribute(name, value)
    else:
        key = expressions.evaluate(frame, target.slice)
        value = updated(counter(of(owner).item, key))
        of(owner).set_item(key, value)


def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            frame.load(target.id)
            frame.store(target.id, UNBOUND)
        elif isinstance(target, ast.Subscript):
            owner, key = (expressions.evaluate(frame, x) for x in (target.value, target.slice))
            of(owner).delete_item(key)
        else:
            refuse("it deletes an attribute")


def _loop(frame: Frame, node: ast.For | ast.While) -> None:
    from lazyarr.capture.flow import loop_statements

    loop_statements.run(frame, node)


def _return(frame: Frame, node: ast.Return) -> None:
    value = None if node.value is None else expressions.evaluate(frame, node.value)
    frame.set_flags(value, RESULT)
    frame.set_flags(True, *FLAGS)


def _define(frame: Frame, node: ast.FunctionDef) -> None:
    decorators = [expressions.evaluate(frame, decorator) for decorator in node.decorator_list]
    function = expressions.make_function(frame, node)
    for decorator in reversed(decorators):
        function = call(decorator, function)
    frame.store(node.name, function)


def _exception(frame: Frame, node: ast.expr | None) -> BaseException | None:
    """Return what is raised, if it can be made without looking at any traced value."""
    if node is None or not all(isinstance(x, _PLAIN_SYNTAX) for x in ast.walk(node)):
        return None
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not all(isinstance(arg, ast.Constant) for arg in call.args):
        return None
    kind = expressions.evaluate(frame, call.func)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        return None
    if not _takes_any_text(kind):
        return None
    return kind(*(arg.value for arg in call.args if isinstance(arg, ast.Constant)))


_PLAIN_SYNTAX = (ast.Call, ast.Name, ast.Attribute, ast.Constant, ast.Load)


def _likeness(frame: Frame, node: ast.Raise) -> Exception | None:
    """Return an exception of its class or a base of that, with the statement as its text."""
    name = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    if current().can_start_over or not isinstance(name, ast.Name | ast.Attribute):
        return None
    kind = expressions.evaluate(frame, name)
    bases = kind.__mro__ if isinstance(kind, type) else ()
    is_plain = (x for x in bases if issubclass(x, Exception) and _takes_any_text(x))
    return next(is_plain, ValueError)(ast.unparse(node))


def _takes_any_text(kind: Any) -> bool:
    has_own_code = any(hasattr(getattr(kind, name), "__code__") for name in ("__init__", "__new__"))
    return not has_own_code and not issubclass(kind, UnicodeError | ExceptionGroup)


def _raise(frame: Frame, node: ast.Raise) -> None:
    if node.exc is None and frame.handling:
        raise frame.handling[-1]
    raise Raised(None if node.cause else _exception(frame, node.exc), _likeness(frame, node))


def _assert(frame: Frame, node: ast.Assert) -> None:
    if sys.flags.optimize or (holds := expressions.condition(frame, node.test)) is True:
        return
    parts = [] if node.msg is None else [node.msg]
    texts = [part.value for part in parts if isinstance(part, ast.Constant)]
    likeness = AssertionError(ast.unparse(node))
    raised = Raised(AssertionError(*texts) if len(texts) == len(parts) else None, likeness)
    if holds is False:
        raise raised
    if current().commits:
        commits.commit(frame, node, "exit", unless=holds, parts={node.test: False})
    branches.fail_unless(holds, raised)


def _try(frame: Frame, node: ast.Try) -> None:
    """Handle what capture itself sees raised. A run that fails is left to Python, as ever."""
    current().features.add(Feature.HANDLER)

    def attempt() -> None:
        if node.handlers and current().is_transformed:
            from lazyarr.capture.flow import handlers

            return handlers.run_body(frame, node, node.body)
        try:
            run_block(frame, node.body)
        except Raised as raised:  # its frames hold it, and would keep the caller's variables alive
            handle(frame, node, raised.with_traceback(None))
        else:
            if node.orelse:
                skipping = operators.truth(frame.variables[SKIPPING])
                live = _live_after(frame, node.orelse)
                choose(frame, skipping, None, node.orelse, live, resumes=True)

    finally_(frame, attempt, lambda raised: run_block(frame, node.finalbody))


def handle(frame: Frame, node: ast.Try, raised: Raised) -> None:
    if raised.exception is None and node.handlers:
        refuse("it may catch an exception that only Python can make")
    if (handler := handler_for(frame, node, type(raised.exception))) is None:
        raise raised
    if handler.name and handler.name in read_names(handler.body):
        refuse("it looks at an exception that it has caught")
    frame.handling.append(raised)
    if handler.name:
        frame.store(handler.name, DEAD)
    try:
        run_block(frame, handler.body)
    finally:
        frame.handling.pop()
        if handler.name:
            frame.store(handler.name, UNBOUND)


def handler_for(frame: Frame, node: ast.Try, error: type) -> ast.ExceptHandler | None:
    for handler in node.handlers:
        kinds = expressions.evaluate(frame, handler.type) if handler.type else BaseException
        kinds = kinds if type(kinds) is tuple else (kinds,)
        if not all(isinstance(x, type) and issubclass(x, BaseException) for x in kinds):
            refuse("it catches something that is no class of exceptions")
        if any(kind in error.__mro__ for kind in kinds):
            return handler
    return None


def finally_(
    frame: Frame, action: Callable[[], None], cleanup: Callable[[Raised | None], None]
) -> None:
    """Run `cleanup` after `action`, however that is left."""
    try:
        action()
    except Raised as raised:
        _clean_up(frame, cleanup, raised)
        raise
    _clean_up(frame, cleanup, None)


def _clean_up(
    frame: Frame, cleanup: Callable[[Raised | None], None], raised: Raised | None
) -> None:
    flags = {flag: frame.variables[flag] for flag in FLAGS}
    frame.set_flags(False, *FLAGS)
    cleanup(raised)
    if frame.variables[SKIPPING] is not False:
        refuse("it leaves a `finally` block early")
    frame.variables.update(flags)


def _is_literal_call(node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        return False
    arguments = *node.args, *(keyword.value for keyword in node.keywords)
    return all(isinstance(argument, ast.Constant) for argument in arguments)


def _with(frame: Frame, node: ast.With, position: int = 0) -> None:
    if position == len(node.items):
        return run_block(frame, node.body)
    item = node.items[position]
    manager = expressions.evaluate(frame, item.context_expr)
    entered, leave = of(manager).enter()
    # One that capture has dealt with by itself, such as `errstate`, is simply made again.
    is_own = not isinstance(manager, ErrState) or not _is_literal_call(item.context_expr)
    frame.blocks[node] = *frame.blocks.get(node, ())[:position], manager if is_own else None
    if item.optional_vars is not None:
        assign(frame, item.optional_vars, entered)

    def cleanup(raised: Raised | None) -> None:
        if raised is not None:
            refuse("an exception passes through a `with` block")
        leave()

    finally_(frame, lambda: _with(frame, node, position + 1), cleanup)


def _module(name: str) -> Any:
    if name not in sys.modules and name.partition(".")[0] not in FROZEN_PACKAGES:
        refuse(f"it imports {name} for the first time")
    return importlib.import_module(name)


def _import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        if isinstance(node, ast.Import):
            name = alias.asname or alias.name.partition(".")[0]
            module = _module(alias.name)
            frame.store(name, module if alias.asname else _module(name))
            continue
        package = frame.function.globals.value.get("__package__") or ""
        start = package.rsplit(".", node.level - 1)[:1] if node.level else []
        module = _module(".".join([*start, *filter(None, [node.module])]))
        if not hasattr(module, alias.name):
            _module(f"{module.__name__}.{alias.name}")
        frame.store(alias.asname or alias.name, of(module).attribute(alias.name))


def _match(frame: Frame, node: ast.Match) -> None:
    subject, live = expressions.evaluate(frame, node.subject), _live_after(frame, [node])

    def arm(action: Callable[[], None]) -> None:
        action()
        frame.forget_all_but(live)

    def among(cases: Sequence[ast.match_case]) -> None:
        if cases:
            case, *others = cases
            holds = _fits(frame, case.pattern, subject)
            if (test := case.guard) is not None:
                holds = operators.truth(
                    branch(
                        holds,
                        lambda: branches.as_value(expressions.condition(frame, test)),
                        lambda: False,
                    )
                )
            taken, rest = (
                functools.partial(run_block, frame, case.body),
                functools.partial(among, others),
            )
            if isinstance(holds, bool):
                return taken() if holds else rest()
            branch(holds, lambda: arm(taken), lambda: arm(rest))

    among(node.cases)


def _fits(frame: Frame, pattern: ast.pattern, subject: Any) -> Condition:
    match pattern:
        case ast.MatchValue(value=value):
            return operators.truth(
                operators.binary("eq", subject, expressions.evaluate(frame, value))
            )
        case ast.MatchSingleton(value=value):
            return operators.truth(operators.identical(subject, value))
        case ast.MatchOr(patterns=[first, *others]):
            rest = ast.MatchOr(others) if len(others) > 1 else others[0]
            found = branch(
                _fits(frame, first, subject),
                lambda: True,
                lambda: branches.as_value(_fits(frame, rest, subject)),
            )
            return operators.truth(found)
        case ast.MatchAs(pattern=None, name=name):
            if name:
                frame.store(name, subject)
            return True
    refuse("only literal patterns of `match` are compiled")


_HANDLERS: dict[type, Callable[[Frame, Any], Any]] = {
    ast.Expr: lambda frame, node: expressions.evaluate(frame, node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: _augment,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.Break: lambda frame, node: frame.set_flags(True, SKIPPING, BREAKING),
    ast.Continue: lambda frame, node: frame.set_flags(True, SKIPPING),
    ast.For: _loop,
    ast.While: _loop,
    ast.FunctionDef: _define,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Try: _try,
    ast.With: _with,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.Match: _match,
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda frame, node: None),
}
