"""Evaluates a function without source, as from a prompt, `exec` or `dataclass`, by its bytecode.

Each instruction on the list becomes the same operation that its syntax would, and any other is a
break. Loops are unrolled.
"""

from __future__ import annotations

import ast
import dis
import inspect
import re
import sys
import types
from collections.abc import Callable, Generator
from typing import Any, NoReturn

from lazyarr.capture.context import CannotCapture, Raised, current, refuse
from lazyarr.capture.flow import scopes, statements
from lazyarr.capture.flow.branches import as_value, branch, negated
from lazyarr.capture.flow.frames import Frame
from lazyarr.capture.flow.scopes import DEAD, UNBOUND
from lazyarr.capture.source import syntax
from lazyarr.capture.values import iterator, operators
from lazyarr.capture.values.inlining import InlinedFunction
from lazyarr.capture.values.iterator import Cursor
from lazyarr.capture.values.protocol import Condition, as_key, of, stored

_NEWEST_PYTHON = (3, 14)
"""A later one may give an instruction another meaning."""
_MAX_BRANCHES = 8
"""Each arm of a branch on values is followed to the end of the function."""
_NULL = object()
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_CONDITIONAL_JUMP = re.compile(r"(POP_)?JUMP_(?:\w+WARD_)?IF_(TRUE|FALSE|NONE|NOT_NONE)(_OR_POP)?")
_SYMBOLS = "+ - * / % // ** @ << >> & | ^ < <= > >= == !="
_OPERATORS = dict(zip(_SYMBOLS.split(), operators.BINARY.values(), strict=True))
_DEFAULTS, _KEYWORD_DEFAULTS, _ANNOTATIONS, _CLOSURE = 1, 2, 4, 8


def _needs_source(what: str) -> NoReturn:
    raise CannotCapture(
        f"the function has no source, without which {what} is not compiled: define it in a file",
        is_certain=what.startswith("the instruction"),
    )


def definition_of(code: types.CodeType) -> syntax.Definition:
    """Return a definition with the parameters of `code`, whose one statement evaluates it."""
    if sys.version_info[:2] > _NEWEST_PYTHON:
        _needs_source("this Python's bytecode")
    if code.co_flags & _NOT_PLAIN and code.co_name != "<genexpr>":
        _needs_source("a generator or coroutine")
    if any(step.opname == "PUSH_EXC_INFO" for step in dis.get_instructions(code)):
        _needs_source("`try` or `with`")
    names = iter(map(ast.arg, code.co_varnames))
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    more = next(names) if code.co_flags & inspect.CO_VARARGS else None
    more_keywords = next(names) if code.co_flags & inspect.CO_VARKEYWORDS else None
    only = code.co_posonlyargcount
    signature = ast.arguments(
        positional[:only], positional[only:], more, keywords, [], more_keywords, []
    )
    body = syntax.Bytecode()
    body.code, body.lineno = code, code.co_firstlineno
    definition = syntax.Definition(ast.Lambda(signature, body), code.co_filename)
    definition.name = code.co_name
    definition.locals = frozenset((*code.co_varnames, *code.co_cellvars))
    return definition


def evaluate(frame: Frame, node: syntax.Bytecode) -> Any:
    machine = _Machine(frame, node.code)
    if node.code.co_flags & inspect.CO_GENERATOR:
        return Cursor(machine.run(0, []), runs_users_code=True)
    return machine.result(0, [])


class _Machine:
    """One call. Its variables are in the frame, where inner functions find them by name."""

    def __init__(self, frame: Frame, code: types.CodeType) -> None:
        self.frame, self.code = frame, code
        self.cells = {*code.co_cellvars, *code.co_freevars}
        self.stack: list[Any] = []
        self.keywords: tuple[str, ...] = ()
        self._steps = list(dis.get_instructions(code))
        self._positions = {step.offset: i for i, step in enumerate(self._steps)}
        self._branches = self._repeats = 0

    def result(self, position: int, stack: list[Any]) -> Any:
        try:
            next(self.run(position, stack))
        except StopIteration as stop:
            return stop.value
        _needs_source("a generator that branches on values")

    def run(self, position: int, stack: list[Any]) -> Generator[Any, None, Any]:
        self.stack, line = stack, None
        while True:
            step, position = self._steps[position], position + 1
            name = step.opname
            if step.positions and step.positions.lineno not in (None, 0, line):
                line = step.positions.lineno
                statements.begin(self.frame, ast.Pass(lineno=line or 0, col_offset=0))
            if name in ("RETURN_VALUE", "RETURN_CONST"):
                return stack.pop() if name == "RETURN_VALUE" else step.argval
            if name == "YIELD_VALUE":
                yield stored(stack[-1])
                line = None
            elif (jumps := self._jumps(step)) is True:
                if (target := self._positions[step.argval]) < position:
                    self._count_repeat()
                    line = None
                position = target
                if name == "FOR_ITER":  # it leaves what this Python's next instructions drop
                    stack[-1:] = [None] * (1 + dis.stack_effect(step.opcode, step.arg, jump=True))
            elif jumps is None:
                if name not in _ACTIONS:
                    _needs_source(f"the instruction {name}")
                _ACTIONS[name](self, step)
            elif jumps is not False:
                return self._both_ways(jumps, step, position)
            elif name.endswith("_OR_POP"):
                stack.pop()

    def _jumps(self, step: dis.Instruction) -> Condition | None:
        """Return whether a jump is taken, or None for another kind of instruction."""
        if step.opname in ("JUMP_FORWARD", "JUMP_BACKWARD"):
            return True
        if step.opname == "FOR_ITER":
            if (item := iterator.next_(self.stack[-1], _NULL)) is not _NULL:
                self.stack.append(item)
            return item is _NULL
        if not (match := _CONDITIONAL_JUMP.fullmatch(step.opname)):
            return None
        value, test = self.stack.pop() if match[1] else self.stack[-1], match[2]
        holds = operators.truth(operators.compare(ast.Is, value, None) if "NONE" in test else value)
        return holds if test in ("TRUE", "NONE") else negated(holds)

    def _count_repeat(self) -> None:
        self._repeats += 1
        if self._repeats > (most := current().experience.max_unrolled):
            _needs_source(f"a loop of over {most:,} steps")

    def _both_ways(self, jumps: Condition, step: dis.Instruction, following: int) -> Any:
        stack, self._branches = self.stack, self._branches + 1
        if self._branches > _MAX_BRANCHES or any(isinstance(x, Cursor) for x in stack):
            _needs_source("a loop that values steer, or this many branches on them")

        def arm(position: int, stack: list[Any]) -> Any:
            value = self.result(position, stack)
            unread = set(self.code.co_varnames) - self.cells
            scopes.touch(self.frame.variables).update(dict.fromkeys(unread, DEAD))
            return value

        kept = len(stack) - step.opname.endswith("_OR_POP")
        target = self._positions[step.argval]
        return branch(jumps, lambda: arm(target, stack[:]), lambda: arm(following, stack[:kept]))

    def take(self, count: int) -> list[Any]:
        """Pop some values, and return them in the order in which they were pushed."""
        return [self.stack.pop() for _ in range(count)][::-1]


_Action = Callable[[_Machine, Any], object]


def _pushing(count: int | None, function: Callable[..., Any]) -> _Action:
    """Replace `count` values, or as many as the instruction says, by `function` of them."""
    return lambda m, step: m.stack.append(function(*m.take(step.arg if count is None else count)))


def _popping(count: int, function: Callable[..., Any]) -> _Action:
    return lambda m, step: function(*m.take(count))


def _variables(m: _Machine, step: Any) -> None:
    """Load or store a local variable, or two."""
    names = step.argval if type(step.argval) is tuple else (step.argval,)
    for verb, name in zip(re.findall("LOAD|STORE", step.opname), names, strict=True):
        if verb == "STORE":
            m.frame.store(name, m.stack.pop())
        else:  # a cell is loaded only to make a closure
            m.stack.append(None if name in m.cells else m.frame.load(name))


def _hide_variable(m: _Machine, step: Any) -> None:
    if step.argval in m.cells:
        _needs_source("a comprehension whose variable has the name of a closure's")
    m.stack.append(m.frame.variables.get(step.argval, UNBOUND))
    m.frame.store(step.argval, UNBOUND)


def _global(m: _Machine, step: Any) -> None:
    value = m.frame.function.globals.load(step.argval)
    if value is UNBOUND:
        raise Raised(None)
    m.stack += [_NULL, value][-dis.stack_effect(step.opcode, step.arg) :]


def _attribute(m: _Machine, step: Any) -> None:
    value = of(m.stack.pop()).attribute(step.argval)
    m.stack += [_NULL, value][-1 - dis.stack_effect(step.opcode, step.arg) :]


def _binary(m: _Machine, step: Any) -> None:
    (a, b), symbol = m.take(2), step.argrepr
    if symbol == "[]":
        m.stack.append(of(a).item(b))
    else:
        m.stack.append(operators.binary(_OPERATORS[symbol.rstrip("=")], a, b, "=" in symbol))


def _compare(m: _Machine, step: Any) -> None:
    value = operators.binary(_OPERATORS[step.argval], *m.take(2))
    m.stack.append(as_value(operators.truth(value)) if "bool" in step.argrepr else value)


def _test(kinds: tuple[type, type]) -> _Action:
    return lambda m, step: m.stack.append(operators.compare(kinds[step.arg], *m.take(2)))


def _called(m: _Machine, args: list[Any], kwargs: dict[str, Any]) -> None:
    """Beneath the arguments lie a function and `_NULL` in either order, or its first argument."""
    function, *first = (x for x in m.take(2) if x is not _NULL)
    m.stack.append(of(function).call([*first, *args], kwargs))


def _call(m: _Machine, step: Any) -> None:
    names, m.keywords = m.stack.pop() if step.opname == "CALL_KW" else m.keywords, ()
    kwargs = dict(zip(names, m.take(len(names))))
    _called(m, m.take(step.arg - len(names)), kwargs)


def _call_unpacking(m: _Machine, step: Any) -> None:
    kwargs: Any = m.stack.pop() if step.arg is None or step.arg & 1 else _NULL
    _called(m, iterator.listed(m.stack.pop()), {} if kwargs is _NULL else dict(kwargs))


def _merge_keywords(m: _Machine, step: Any) -> None:
    more = of(m.stack.pop()).whole()
    if not isinstance(more, dict) or more.keys() & m.stack[-step.arg].keys():
        refuse("`**` is compiled only on dicts, with no keyword given twice")
    scopes.touch(m.stack[-step.arg]).update(more)


def _method(name: str, count: int) -> _Action:
    """Call a method of the list or dict that a display or comprehension is building."""

    def action(m: _Machine, step: Any) -> None:
        args = m.take(count)
        of(m.stack[-step.arg]).call_method(name, args, {})

    return action


def _dict(keys: Any, values: Any) -> dict[Any, Any]:
    return scopes.born(dict(zip(map(as_key, keys), map(stored, values))))


def _build_map(m: _Machine, step: Any) -> None:
    items = m.take(2 * step.arg)
    m.stack.append(_dict(items[::2], items[1::2]))


def _make_function(m: _Machine, step: Any) -> None:
    outer, definition = m.frame.function, definition_of(m.stack.pop())
    function = InlinedFunction(definition, outer.globals, m.frame, outer.cells, (), {})
    for part in (_CLOSURE, _ANNOTATIONS, _KEYWORD_DEFAULTS, _DEFAULTS):
        if part & (step.arg or 0):
            _complete(function, part, m.stack.pop())
    m.stack.append(scopes.born(function))


def _complete(function: InlinedFunction, part: int, value: Any) -> None:
    if part == _DEFAULTS:
        function.defaults = value
    elif part == _KEYWORD_DEFAULTS:
        function.keyword_defaults = value


def _swap(m: _Machine, step: Any) -> None:
    m.stack[-1], m.stack[-step.arg] = m.stack[-step.arg], m.stack[-1]


def _intrinsic(m: _Machine, step: Any) -> None:
    if (name := step.argrepr.removeprefix("INTRINSIC_")) not in _ACTIONS:
        _needs_source(f"the instruction {name}")
    _ACTIONS[name](m, step)


_ACTIONS: dict[str, _Action] = {
    **dict.fromkeys(
        ("RESUME", "NOP", "EXTENDED_ARG", "PRECALL", "NOT_TAKEN", "MAKE_CELL", "COPY_FREE_VARS"),
        lambda m, step: None,
    ),
    **dict.fromkeys(
        ("POP_TOP", "POP_ITER", "END_FOR"), lambda m, step: m.take(-dis.stack_effect(step.opcode))
    ),
    "PUSH_NULL": _pushing(0, lambda: _NULL),
    "RETURN_GENERATOR": _pushing(0, lambda: None),
    "COPY": lambda m, step: m.stack.append(m.stack[-step.arg]),
    "SWAP": _swap,
    # Variables and attributes
    **dict.fromkeys(("LOAD_CONST", "LOAD_SMALL_INT"), lambda m, step: m.stack.append(step.argval)),
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "STORE_FAST"), _variables),
    **dict.fromkeys(("LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"), _variables),
    **dict.fromkeys(("STORE_FAST_LOAD_FAST", "STORE_FAST_STORE_FAST", "LOAD_CLOSURE"), _variables),
    "LOAD_FAST_AND_CLEAR": _hide_variable,
    "LOAD_DEREF": lambda m, step: m.stack.append(m.frame.load(step.argval)),
    "STORE_DEREF": _variables,
    "LOAD_GLOBAL": _global,
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD"), _attribute),
    "STORE_ATTR": lambda m, step: of(m.stack.pop()).set_attribute(step.argval, m.stack.pop()),
    # Operators
    "BINARY_OP": _binary,
    "COMPARE_OP": _compare,
    "IS_OP": _test((ast.Is, ast.IsNot)),
    "CONTAINS_OP": _test((ast.In, ast.NotIn)),
    "UNARY_NEGATIVE": _pushing(1, lambda x: of(x).unary("neg")),
    "UNARY_POSITIVE": _pushing(1, lambda x: of(x).unary("pos")),
    "UNARY_INVERT": _pushing(1, lambda x: of(x).unary("invert")),
    "UNARY_NOT": _pushing(1, operators.negation),
    "TO_BOOL": _pushing(1, lambda x: as_value(operators.truth(x))),
    "CALL_INTRINSIC_1": _intrinsic,
    # Items
    "BUILD_SLICE": _pushing(None, slice),
    "BINARY_SUBSCR": _pushing(2, lambda owner, key: of(owner).item(key)),
    "BINARY_SLICE": _pushing(3, lambda owner, *ends: of(owner).item(slice(*ends))),
    "STORE_SUBSCR": _popping(3, lambda x, owner, key: of(owner).set_item(key, x)),
    "STORE_SLICE": _popping(4, lambda x, owner, *ends: of(owner).set_item(slice(*ends), x)),
    "GET_ITER": _pushing(1, iterator.iter_),
    "UNPACK_SEQUENCE": lambda m, step: m.stack.extend(
        reversed(statements.unpacked(m.stack.pop(), step.arg))
    ),
    # Containers
    "BUILD_TUPLE": _pushing(None, lambda *items: tuple(map(stored, items))),
    "BUILD_LIST": _pushing(None, lambda *items: scopes.born([*map(stored, items)])),
    "LIST_TO_TUPLE": _pushing(1, lambda items: tuple(iterator.listed(items))),
    "LIST_APPEND": _method("append", 1),
    "LIST_EXTEND": _method("extend", 1),
    "BUILD_MAP": _build_map,
    "BUILD_CONST_KEY_MAP": lambda m, step: m.stack.append(_dict(m.stack.pop(), m.take(step.arg))),
    "MAP_ADD": _method("__setitem__", 2),
    # Functions
    "KW_NAMES": lambda m, step: setattr(m, "keywords", m.code.co_consts[step.arg]),
    **dict.fromkeys(("CALL", "CALL_KW"), _call),
    "CALL_FUNCTION_EX": _call_unpacking,
    "DICT_MERGE": _merge_keywords,
    "MAKE_FUNCTION": _make_function,
    "SET_FUNCTION_ATTRIBUTE": lambda m, step: _complete(m.stack[-1], step.arg, m.stack.pop(-2)),
}
