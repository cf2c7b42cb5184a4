"""Estimates what some statements take in plain Python, and what compiling them would save.

It walks their syntax tree once, with the real values of the variables at hand and guessed shapes
for the rest. It runs none of the user's code, and is some hundred times cheaper than a capture.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import math
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lazyarr.capture.source import syntax
from lazyarr.ir.equality import exact_equality
from lazyarr.jitting.regions import callees, findings, sizes
from lazyarr.jitting.regions.findings import Break
from lazyarr.jitting.regions.sizes import UNKNOWN, Price, Shaped

# All times are nanoseconds on a typical machine.
_VISIT = 2_000
_COMPILE_SCALAR, _COMPILE_ARRAY, _COMPILE_LOOP = 500_000, 1_200_000, 20_000_000
_UNKNOWN_CALL, _SOLVER_CALL = 1_000, 1_000_000
_JOINING = 4_000
"""What a compiled statement still gains from being part of a larger region."""
_MOST_UNROLLING = 400_000_000
_SAVED = 0.75
"""The part of the time of fusible work that compiling saves."""
_MAX_VISITS, _MAX_DEPTH, _MAX_UNROLLED, _GUESSED_STEPS = 30_000, 12, 12, 4
_MAX_VISITS_IN_VAIN = 300
"""After a break, callees only tell whether the code is small, so a deep library is left unread."""
_NUMBERS = (int, float)


@exact_equality
class Estimate(NamedTuple):
    work: float
    gain: float
    saved_already: float
    """What the regions that are compiled within it have saved already."""
    cost: float
    """Of capturing and compiling."""
    effort: float
    """Of making this estimate."""
    shapes: int
    """A hash of the shapes that a trace would be specific to."""
    is_open: bool
    """Whether it has a loop whose number of steps is only a guess."""
    may_grow: bool
    """Whether it has a loop that values end, which may take many more steps next time."""

    @property
    def share(self) -> float:
        """The part of its plain time that compiling all of it saves."""
        return (self.gain + self.saved_already) / max(self.work, 1)


@dataclass
class KnownNames:
    filename: str
    variables: dict[str, Any]
    namespace: Mapping[str, Any]
    result: Any = None
    callers: tuple[types.CodeType, ...] = ()


@dataclass(eq=False)
class Made:
    """An object that the statements would make."""

    kind: type


@exact_equality
class Method(NamedTuple):
    function: Any
    owner: Any


class Estimator:
    def __init__(self) -> None:
        self.work = self.gain = self.saved_already = self.cost = 0.0
        self.problem: Break | None = None
        """The first break that it has met."""
        self.problems: list[Break] = []
        self.is_open = self.may_grow = False
        self._times = 1.0
        self._is_sure = True
        self._visits = self._line = 0
        self._shapes: set[Any] = set()
        self._stored: dict[tuple[int, str], Any] = {}

    def total(self) -> Estimate:
        effort, shapes = _VISIT * (self._visits + 10), hash(frozenset(self._shapes))
        times = self.work, self.gain, self.saved_already, self.cost, effort
        return Estimate(*times, shapes, self.is_open, self.may_grow)

    def charge(self, price: Price) -> Any:
        self.work += self._times * (price.fusible + price.library)
        self.gain += self._times * price.fusible * _SAVED
        self.cost += price.steps * (_COMPILE_ARRAY if price.fusible > 500 else _COMPILE_SCALAR)
        return price.result

    def refuse(self, scope: KnownNames, reason: str, *, is_effect: bool = False) -> Any:
        is_sure = is_effect and self._is_sure
        self.problems.append(problem := Break((scope.filename, self._line), reason, is_sure))
        self.problem = self.problem or problem
        return UNKNOWN

    def block(self, scope: KnownNames, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            self.statement(scope, node)

    def statement(self, scope: KnownNames, node: ast.stmt) -> None:
        if self._visits > _MAX_VISITS:
            return
        self._line, gain, times = node.lineno, self.gain, self._times
        self.problem = self.problem or findings.breaks.get(node)
        self.problem = self.problem or findings.broken_lines.get((scope.filename, node.lineno))
        try:
            self._statement(scope, node)
        except Exception:  # the statement is about to raise, or a guess made no sense
            self._times = times
        if node in findings.compiled:
            self.saved_already += self.gain - gain
            self.gain = gain + _JOINING * times

    def _statement(self, scope: KnownNames, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=targets, value=source):
                value = self.value(scope, source)
                for target in targets:
                    self.assign(scope, target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as source):
                self.assign(scope, target, self.value(scope, source))
            case ast.AugAssign(target=target, op=op, value=source):
                old, change = self.value(scope, target), self.value(scope, source)
                self.assign(scope, target, self._binary(op, old, change))
            case ast.Return(value=ast.expr() as source):
                scope.result = self.value(scope, source)
            case ast.Expr(value=source) | ast.Assert(test=source):
                self.value(scope, source)
            case ast.If():
                self._if(scope, node)
            case ast.For():
                self.loop(scope, node, self.value(scope, node.iter))
            case ast.While():
                self.loop(scope, node, UNKNOWN)
            case ast.With(items=items, body=body):
                for item in items:
                    self.value(scope, item.context_expr)
                self.block(scope, body)
            case ast.Try(body=body):
                self.block(scope, body)
            case ast.FunctionDef(name=name):
                scope.variables[name] = node

    def truth(self, scope: KnownNames, test: ast.expr) -> bool | None:
        """Return the truth of a test of a setting, such as `verbose`, and None of any other."""
        try:
            value = self.value(scope, test)
        except Exception:
            return None
        return bool(value) if value is None or type(value) is bool else None

    def _if(self, scope: KnownNames, node: ast.If) -> None:
        holds = self.truth(scope, node.test)
        times, is_sure = self._times, self._is_sure
        period = self._period(scope, node.test)
        share = 1 / period if period else 0.5 if holds is None else float(holds)
        for arm, part in ((node.body, share), (node.orelse, 1 - share)):
            if part and arm and not isinstance(arm[-1], ast.Raise):
                self._times, self._is_sure = times * part, is_sure and period is not None
                self.block(scope, arm)
        leaves = any(isinstance(x, ast.Return) for x in (*node.body, *node.orelse))
        self._times, self._is_sure = times, is_sure and not leaves

    def _period(self, scope: KnownNames, test: ast.expr) -> int | None:
        match test:
            case ast.Compare(left=ast.BinOp(op=ast.Mod(), right=right), ops=[ast.Eq()]):
                return abs(sizes.integer(self.value(scope, right)) or 0) or None
        return None

    def loop(self, scope: KnownNames, node: ast.For | ast.While, iterable: Any) -> None:
        count, items = self._items(iterable)
        steps: float | None = count
        if count is None or ends_early(node):
            steps, self.may_grow = findings.steps.get(node), True
            if steps is None:
                steps, self.is_open = _GUESSED_STEPS, True
            steps = steps if count is None else min(steps, count)
        times = self._times
        self._times *= (steps or 0) / len(items)
        cost = self.cost = self.cost + _COMPILE_LOOP
        for item in items:
            self.step(scope, node, item)
        self._times = times
        if type(iterable) in (list, tuple) and count:  # these are unrolled
            self._line = node.lineno
            self._unroll(scope, (self.cost - cost) * (count / len(items) - 1))
        elif count and count <= _MAX_UNROLLED and not self._has_inner_loop(node):  # these may be
            self.cost += (self.cost - cost) * (count - 1) - _COMPILE_LOOP

    @staticmethod
    def _has_inner_loop(loop: ast.For | ast.While) -> bool:
        parts = syntax.own_nodes(loop.body)
        return any(isinstance(part, ast.For | ast.While | ast.Break) for part in parts)

    def _unroll(self, scope: KnownNames, cost: float) -> None:
        self.cost += cost
        if cost > _MOST_UNROLLING:
            self.refuse(scope, "it goes through a list, so each step would be compiled separately")

    def step(self, scope: KnownNames, node: ast.For | ast.While, item: Any) -> None:
        if isinstance(node, ast.While):
            self.truth(scope, node.test)
        else:
            with contextlib.suppress(Exception):
                self.assign(scope, node.target, item)
        self.charge(Price(None, 20))
        self.block(scope, node.body)

    def _items(self, iterable: Any) -> tuple[int | None, list[Any]]:
        """Return how many items there are, if that is known, and those that stand for them all."""
        if type(iterable) is callees.Repeated:
            return iterable.count, [iterable.item]
        if type(iterable) is dict:
            return len(iterable), [UNKNOWN]
        if sizes.is_sequence(iterable) and (count := sizes.length(iterable)):
            is_unrolled = type(iterable) is not range and count <= _MAX_UNROLLED
            return count, list(iterable) if is_unrolled else [iterable[count // 2]]
        if shape := sizes.shape_of(iterable):
            return shape[0], [Shaped(shape[1:])]
        return None, [UNKNOWN]

    def assign(self, scope: KnownNames, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(id=name):
                scope.variables[name] = value
            case ast.Attribute(value=source, attr=name):
                owner = self.value(scope, source)
                self._stored[id(owner), name] = owner, value
            case ast.Subscript():
                self.charge(sizes.elementwise([self.value(scope, target)], 0.5))
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                is_known = type(value) in (tuple, list) and len(value) == len(parts)
                items = value if is_known else self._items(value)[1][:1] * len(parts)
                for part, item in zip(parts, items):
                    self.assign(scope, part, item)

    def value(self, scope: KnownNames, node: ast.expr | None) -> Any:
        self._visits += 1
        found = self._value(scope, node)
        if type(found) is np.ndarray:
            self._shapes.add(found.shape)
            if not found.dtype.isnative:  # a break in capture would count against other calls too
                self.refuse(scope, "it uses an array that is not in this machine's byte order")
        return found

    def _value(self, scope: KnownNames, node: ast.expr | None) -> Any:
        match node:
            case ast.Name(id=name):
                if name in scope.variables:
                    return scope.variables[name]
                return scope.namespace.get(name, vars(builtins).get(name, UNKNOWN))
            case ast.Constant(value=constant):
                return constant
            case None:
                return None
            case ast.BinOp(left=left, op=op, right=right):
                return self._binary(op, self.value(scope, left), self.value(scope, right))
            case ast.Attribute(value=source, attr=name):
                return self._attribute(scope, self.value(scope, source), name)
            case ast.Subscript(value=source, slice=key):
                return self._item(scope, self.value(scope, source), self.value(scope, key))
            case ast.Call():
                return self._call(scope, node)
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(*(self.value(scope, part) for part in (lower, upper, step)))
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                items = self._values(scope, parts)
                return tuple(items) if isinstance(node, ast.Tuple) else items
            case ast.UnaryOp(op=op, operand=operand):
                value = self.value(scope, operand)
                if isinstance(op, ast.Not) and (value is None or type(value) is bool):
                    return not value
                return self._binary(ast.Sub(), 0, value)
            case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot() as op], comparators=[right]):
                first, second = self.value(scope, left), self.value(scope, right)
                is_known = first is not UNKNOWN and second is None
                return (first is None) == isinstance(op, ast.Is) if is_known else UNKNOWN
            case ast.Compare(left=left, comparators=others):
                return self.charge(sizes.elementwise(self._values(scope, [left, *others]), 0.5))
            case ast.BoolOp(op=op, values=[head, *others]):
                if (holds := self.truth(scope, head)) is isinstance(op, ast.Or):
                    return holds
                self._values(scope, others)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return self.value(scope, orelse if self.truth(scope, test) is False else body)
            case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item) | ast.DictComp(value=item):
                return self._comprehension(scope, node.generators, item)
            case ast.JoinedStr(values=parts) if len(parts) > 1:
                return self.refuse(scope, "it formats text")
        return UNKNOWN

    def _values(self, scope: KnownNames, nodes: Sequence[ast.expr]) -> list[Any]:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self._items(self.value(scope, node.value))[1]
            else:
                values.append(self.value(scope, node))
        return values

    def _comprehension(
        self, outer: KnownNames, parts: list[ast.comprehension], item: ast.expr
    ) -> Any:
        scope = KnownNames(
            outer.filename, dict(outer.variables), outer.namespace, None, outer.callers
        )
        times, total = self._times, 1
        for part in parts:
            count, items = self._items(self.value(scope, part.iter))
            self.assign(scope, part.target, items[0])
            self._times *= count or _GUESSED_STEPS
            total *= count or _GUESSED_STEPS
        cost, value = self.cost, self.value(scope, item)
        self._times = times
        if self.cost - cost > 4 * _COMPILE_ARRAY:  # capture repeats all but a simple item
            self._unroll(outer, (self.cost - cost) * (total - 1))
        is_short = total <= _MAX_UNROLLED and sizes.shape_of(value)
        return [value] * total if is_short else Shaped((total, *sizes.shape_of(value)))

    def _binary(self, op: ast.operator, left: Any, right: Any) -> Any:
        if isinstance(op, ast.MatMult):
            return self.charge(sizes.product(left, right))
        name = type(op).__name__
        if type(left) in _NUMBERS and type(right) in _NUMBERS and name in sizes.ARITHMETIC:
            is_small = abs(left) < 2**64 and (right or name in ("Add", "Sub", "Mult"))
            return self.charge(Price(sizes.ARITHMETIC[name](left, right) if is_small else 1, 35))
        if name == "Add" and type(left) is type(right) is tuple:
            return left[:32] + right[:32]
        is_slow = name == "Mod" or (name == "Pow" and sizes.integer(right) != 2)
        return self.charge(sizes.elementwise([left, right], sizes.COSTLY if is_slow else 1.0))

    def _attribute(self, scope: KnownNames, owner: Any, name: str) -> Any:
        if type(owner) is Shaped or type(owner) is np.ndarray:
            shape = tuple(owner.shape)
            facts = {"shape": shape, "size": math.prod(shape), "T": Shaped(shape[::-1])}
            if name in ("real", "imag", "flat"):
                return owner
            return facts.get(name, Method(name, owner)) if shape else Method(name, owner)
        if (id(owner), name) in self._stored:
            return self._stored[id(owner), name][1]
        if callees.is_density(owner, name):
            return Method(name, owner)
        found, kind = callees.attribute(owner.kind if type(owner) is Made else owner, name)
        is_of_class = kind is not None or type(owner) is Made
        if is_of_class and type(found) is property:
            return self.apply(scope, found.fget, [owner], {})
        if is_of_class and callees.is_method(found):
            return Method(found if type(found) is types.FunctionType else name, owner)
        return found

    def _item(self, scope: KnownNames, owner: Any, key: Any) -> Any:
        if type(owner) is Shaped or type(owner) is np.ndarray:
            if sizes.is_sequence(key) and type(key) is not tuple:
                self._shapes.add(sizes.length(key))
            shape, is_copy = sizes.indexed(tuple(owner.shape), key)
            return self.charge(
                Price(Shaped(shape), 1500 + 3 * math.prod(shape) if is_copy else 120)
            )
        self.charge(Price(None, 30))
        if type(owner) is dict and owner:
            if type(key) in (str, int) and key in owner:
                return owner[key]
            return next(iter(owner.values()))
        if sizes.is_sequence(owner) and owner:
            if type(key) is slice:
                return Shaped(sizes.indexed(sizes.shape_of(owner), key)[0])
            return owner[(sizes.integer(key) or 0) % sizes.length(owner)]
        if (reason := callees.why_foreign(owner)) is not None:
            self.refuse(scope, reason)
        return UNKNOWN

    def _call(self, scope: KnownNames, node: ast.Call) -> Any:
        function = self.value(scope, node.func)
        if function is print:
            is_marker = all(isinstance(arg, ast.Constant) for arg in node.args)
            self.refuse(scope, "it prints", is_effect=not is_marker)
        args = self._values(scope, node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(scope, keyword.value)
            kwargs |= {keyword.arg: value} if keyword.arg else value if type(value) is dict else {}
        line = self._line = node.lineno
        result = self.apply(scope, function, args, kwargs)
        self._line = line
        return result

    def apply(
        self, scope: KnownNames, function: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Return what stands for the result of a call."""
        function, bound = callees.unwrapped(function)
        args = [*bound, *args]
        if type(function) is Method:
            if type(function.function) is not str:
                return self.apply(scope, function.function, [function.owner, *args], kwargs)
            price = callees.price_of_method(function.owner, function.function, args, kwargs)
        elif type(function) is ast.FunctionDef:
            inner = KnownNames(scope.filename, dict(scope.variables), scope.namespace)
            inner.variables[function.name] = UNKNOWN
            inner.callers = scope.callers
            return self._inline(inner, function, args, kwargs)
        elif callees.is_users(function, scope.namespace):
            return self._function(scope, function, args, kwargs)
        elif callees.is_users_class(function):
            made = Made(function)
            if callees.is_users(start := callees.attribute(function, "__init__")[0], {}):
                self._function(scope, start, [made, *args], kwargs)
            return made
        else:
            price = callees.price_of_call(function, args, kwargs)
        if isinstance(price, str):
            calls_back = any(callees.is_users(x, scope.namespace) for x in args)
            self.work += (_SOLVER_CALL if calls_back else _UNKNOWN_CALL) * self._times
            self.refuse(scope, price, is_effect=function is open or function is input)
            return Shaped(sizes.broadcast(args))
        if type(price.result) is Shaped and not any(map(sizes.shape_of, args)):
            self._shapes.add(price.result.shape)
        return self.charge(price)

    def _function(
        self, outer: KnownNames, function: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> Any:
        code = function.__code__
        if code in outer.callers or len(outer.callers) > _MAX_DEPTH:
            return self.refuse(outer, "it is recursive")
        if self.problem is not None and self._visits > _MAX_VISITS_IN_VAIN:
            self.is_open = True
            return UNKNOWN
        definition = syntax.definition_of(function)
        if definition is None:
            return self.charge(sizes.elementwise(args))
        variables = callees.closure_and_defaults(function)
        scope = KnownNames(code.co_filename, variables, function.__globals__)
        scope.callers = (*outer.callers, code)
        return self._inline(scope, definition.node, args, kwargs)

    def _inline(
        self, scope: KnownNames, node: syntax.FunctionNode, args: list[Any], kwargs: dict[str, Any]
    ) -> Any:
        names = [arg.arg for arg in (*node.args.posonlyargs, *node.args.args)]
        scope.variables |= dict(zip(names, args)) | kwargs
        if node.args.vararg:
            scope.variables[node.args.vararg.arg] = tuple(args[len(names) :])
        self.charge(Price(None, 60))
        if isinstance(node, ast.Lambda):
            return self.value(scope, node.body)
        is_sure = self._is_sure
        self.block(scope, node.body)
        self._is_sure = is_sure  # its early returns end only this call
        return UNKNOWN if scope.result is None else scope.result


def ends_early(loop: ast.For | ast.While) -> bool:
    """Return whether a loop has a `break` of its own, or a `return`."""
    pending: list[tuple[ast.AST, bool]] = [(node, True) for node in loop.body]
    for node, is_own in pending:
        if isinstance(node, ast.Return) or (is_own and isinstance(node, ast.Break)):
            return True
        if not isinstance(node, ast.expr | ast.FunctionDef | ast.ClassDef):
            is_own = is_own and not isinstance(node, ast.For | ast.While)
            pending += [(child, is_own) for child in ast.iter_child_nodes(node)]
    return False


def estimate_call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Estimator:
    estimator = Estimator()
    namespace = getattr(callees.unwrapped(function)[0], "__globals__", {})
    try:
        estimator.apply(KnownNames("", {}, namespace), function, list(args), dict(kwargs))
    except Exception:
        estimator.is_open = True
    return estimator
