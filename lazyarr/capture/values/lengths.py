"""Lengths that change from call to call, as the function sees them.

Each is a traced Python integer whose node holds a `Length`. Arithmetic on those stays symbolic, so
it can set a shape, and a comparison is decided now and becomes a guard.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture.context import current, python_number
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.graph import PARAMETER, Graph, toposort
from lazyarr.ir.interpret import interpreter
from lazyarr.ir.length import Length, decided, derived
from lazyarr.ir.node import Node
from lazyarr.ops.sources import BUFFER, LENGTH, constant

_EXACT = frozenset(
    getattr(operator, name)
    for name in "add sub mul floordiv mod neg pos abs lt le gt ge eq ne".split()  # noqa: SIM905
)
_SCALING = (operator.lshift, operator.rshift, operator.pow)


def shown(value: Any) -> Any:
    """Return a length, or a tuple of them, as the function sees it."""
    if type(value) is Length:
        return python_number(constant(value, INT64))
    return (*map(shown, value),) if type(value) is tuple else value


def bare(value: Any) -> Any:
    """Return an argument or an index for lazyarr, with a `Length` for each number that is one."""
    kind = type(value)
    if kind is Array:
        if value._kind is Kind.WEAK and (node := value._cell.node).op is LENGTH:
            return node.params["length"] if node.dtype == INT64 else value
    elif current().symbols is None:
        pass
    elif kind is slice:
        return slice(*map(bare, (value.start, value.stop, value.step)))
    elif kind is dict:
        return {key: bare(item) for key, item in value.items()}
    elif kind is tuple or kind is list:
        items = [*map(bare, value)]
        return value if all(map(operator.is_, items, value)) else kind(items)
    return value


def folded(function: Callable[..., Any], *values: Any) -> Any:
    """Apply an operator to lengths and integers. Return None if it is left to the run."""
    numbers = [*map(bare, values)]
    if {*map(type, numbers)} - {int} != {Length}:
        return None
    if function in _SCALING:
        is_exact = type(numbers[1]) is int and 0 <= numbers[1] <= 8
    else:
        divides = function in (operator.floordiv, operator.mod)
        is_exact = function in _EXACT and not (divides and numbers[1] == 0)
    if not is_exact:
        return None
    result = function(*numbers)
    return shown(result) if -(2**62) < result < 2**62 else None


def _formula(node: Node) -> tuple[Callable[..., Any], list[int]] | None:
    """Return a number that depends on lengths alone as a function, and those lengths."""
    if current().symbols is None or node.trace is not None:
        return None
    nodes = toposort([node])
    leaves = [x for x in nodes if x.op is LENGTH]
    if not leaves or any(x.shape or x.op in (BUFFER, PARAMETER) or x.op.graphs for x in nodes):
        return None
    run = interpreter(Graph(leaves, [node]))

    def function(*values: int) -> Any:
        return run(*map(np.asarray, values))[0].item()

    return function, [x.params["length"] for x in leaves]


def settled(integer: Node) -> Node:
    """Return an int64 such as `int(0.8 * len(x))` as a length, if it depends on nothing else."""
    formula = None if integer.op is LENGTH else _formula(integer)
    return integer if formula is None else constant(derived(formula[0], *formula[1]), INT64)


def known(condition: Node) -> bool | None:
    """Decide a condition that depends on lengths alone, and guard the answer."""
    formula = _formula(condition)
    return None if formula is None else decided(formula[0], *formula[1])
