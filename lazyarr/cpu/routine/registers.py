"""Arithmetic on tiny arrays, unrolled: each element is a value of its own."""

import functools
from collections.abc import Sequence

import numpy as np

from lazyarr.cpu import math
from lazyarr.cpu.llvm.builder import Value, constant, vector_type
from lazyarr.cpu.math.failing_lanes import attempt
from lazyarr.cpu.nest_loops import INT64, Vector, filled, joined, parts
from lazyarr.cpu.routine.frame import RoutineFrame
from lazyarr.ir.facts import can_fail
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import ADD, DIVISION, Elementwise
from lazyarr.ops.reductions import CUMULATIVE, REDUCE
from lazyarr.ops.sources import CONSTANT, IOTA, LENGTH

_IN_ORDER = 8
"""Fewer terms are summed from left to right, as NumPy does."""
_SPECIALISED = ("floor_divide", "remainder", "fmod", "bitwise_and", "bitwise_or", "bitwise_xor")


def widened(values: Sequence[Vector]) -> list[Vector]:
    """Return `values` with equally many lanes."""
    lanes = max(value.lanes for value in values)
    return [value.splat(lanes) for value in values]


def select(condition: Value, then: Vector, otherwise: Vector) -> Vector:
    flag, first, second = widened([condition, then, otherwise])
    assert isinstance(flag, Value)
    return joined([flag.select(a, b) for a, b in zip(parts(first), parts(second))])


def combined(name: str, left: Vector, right: Vector) -> Vector:
    return math.apply(name, *widened([left, right]))


def compute(frame: RoutineFrame, node: Node) -> list[Vector]:
    """Emit any node but a gather, and return its elements."""
    op = node.op
    if op is IOTA:
        return [constant(frame.function, INT64, 1, i) for i in range(node.size)]
    if op is LENGTH:
        length = frame.integer(node.params["length"])
        return [length if node.dtype == INT64 else length.convert("sitofp", node.dtype)]
    if not node.size or op is CONSTANT:
        return []
    if isinstance(op, Elementwise):
        return _elementwise(frame, node)
    elements = [element for x in node.inputs for element in frame.value(x)]
    # Any other primitive only picks elements, and its NumPy rule says which.
    numbers = np.split(np.arange(len(elements)), np.cumsum([x.size for x in node.inputs])[:-1])
    positions = [each.reshape(x.shape) for each, x in zip(numbers, node.inputs)]
    if op is REDUCE:
        axes = node.params["axes"]
        terms = np.moveaxis(positions[0], axes, range(-len(axes), 0)).reshape(node.size, -1)
        return [_total(node, [elements[i] for i in row]) for row in terms.tolist()]
    if op is CUMULATIVE:
        rows = np.moveaxis(positions[0], node.params["axis"], -1)
        for row in rows.reshape(-1, rows.shape[-1]).tolist():
            for before, i in zip(row, row[1:]):  # noqa: RUF007
                elements[i] = combined(node.params["combine"].name, elements[before], elements[i])
        return elements
    return [elements[i] for i in np.ravel(op.numpy(*positions, **node.params)).tolist()]


def _total(node: Node, terms: list[Vector]) -> Vector:
    combine = functools.partial(combined, node.params["combine"].name)
    while len(terms) >= _IN_ORDER:
        half = len(terms) // 2
        terms = [*map(combine, terms[:half], terms[half:]), *terms[2 * half :]]
    total = functools.reduce(combine, terms)
    if node.params["combine"] is ADD and node.dtype.kind in "fc":  # a sum is never -0.0
        total = combine(total, filled(parts(total)[0].function, node.dtype, 1, 0))
    return total


def _elementwise(frame: RoutineFrame, node: Node) -> list[Vector]:
    assert isinstance(node.op, Elementwise)
    operands = [frame.value(x) for x in node.inputs]
    right = node.inputs[-1]
    if right.op is CONSTANT and _is_specialised(node):
        operands[-1] = [
            filled(frame.function, right.dtype, 1, right.params["value"].item())
        ] * node.size
    is_once = node.op.cost >= DIVISION and not frame.loops and frame.lanes == 1
    if node.dtype.kind in "fc" and (is_once or all(x.op is CONSTANT for x in node.inputs)):
        # LLVM would fold what it knows, and then no floating-point flag is raised.
        hidden = {id(x): joined([*map(_opaque, parts(x))]) for x in operands[0]}
        operands[0] = [hidden[id(x)] for x in operands[0]]
    calls = list(zip(*operands))
    distinct = {tuple(map(id, call)): call for call in calls}

    def apply(values: Sequence[Vector]) -> Vector:
        result, wrong = attempt(node.op.name, node.params, node.dtype, widened(values))
        if wrong is not None:
            frame.fail_if(wrong, node)
        return result

    is_real = all(x.dtype.kind == "f" for x in (node, *node.inputs)) and not can_fail(node)
    packs = [frame.packs.get(x) if len(distinct) == node.size else None for x in node.inputs]
    goes_on = any(pack is not None for pack in packs) and all(
        x in frame.packs or len(set(map(id, each))) == 1 for x, each in zip(node.inputs, operands)
    )
    frame.packs.pop(node, None)
    if len(distinct) > 1 and is_real and (node.op.cost >= DIVISION or goes_on) and frame.lanes == 1:
        columns = zip(packs, zip(*distinct.values()))
        result = apply([_packed(column) if pack is None else pack for pack, column in columns])
        assert isinstance(result, Value)
        if len(distinct) == node.size:
            frame.packs = dict.fromkeys(node.inputs) | frame.packs | {node: result}
        results: list[Vector] = [result.shuffle([lane]) for lane in range(len(distinct))]
    else:
        results = [apply(call) for call in distinct.values()]
    by_operands = dict(zip(distinct, results))
    return [by_operands[tuple(map(id, call))] for call in calls]


def _opaque(value: Value) -> Value:
    cell = value.function.alloca(value.type)
    value.function.do(f"store volatile {value}, ptr {cell}")
    return value.derive(f"load volatile {value.type}, ptr {cell}")


def _is_specialised(node: Node) -> bool:
    """Return whether knowing the right operand makes for far quicker code."""
    name = node.op.name
    return name == "pow" or (node.dtype.kind in "iu" and name in _SPECIALISED)


def _packed(elements: Sequence[Value]) -> Value:
    """Return one vector of `elements`, filled up to a power of two by repeating the last."""
    first, lanes = elements[0], 1 << (len(elements) - 1).bit_length()
    if all(element is first for element in elements):
        return _with_every_lane(first.splat(lanes), len(elements))
    name, type = "poison", vector_type(first.dtype, lanes)
    for lane in range(lanes):
        element = elements[min(lane, len(elements) - 1)]
        name = first.function.emit(f"insertelement {type} {name}, {element}, i64 {lane}")
    return _with_every_lane(Value(first.function, first.dtype, lanes, name), len(elements))


def _with_every_lane(vector: Value, used: int) -> Value:
    """LLVM would leave anything in the lanes that are not used, and 0 / 0 raises a flag."""
    if vector.lanes == used or vector.known is not None:
        return vector
    return vector.intrinsic("arithmetic.fence")
