"""Ways to keep generated code short: rare branches, and loops over a vector's lanes."""

from collections.abc import Callable, Sequence

import numpy as np

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Value, scalar_type, vector_type

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def _spill(value: Value) -> str:
    slot = value.function.alloca(f"{value.type}, align 16")
    value.function.do(f"store {value}, ptr {slot}, align 16")
    return slot


def _address(model: Value, slot: str, lane: str) -> str:
    return model.function.emit(f"getelementptr {scalar_type(model.dtype)}, ptr {slot}, i64 {lane}")


def _read(model: Value, slot: str, lane: str, lanes: int) -> Value:
    text = f"load {vector_type(model.dtype, lanes)}, ptr {_address(model, slot, lane)}, align 1"
    return Value(model.function, model.dtype, lanes, model.function.emit(text))


def _write(value: Value, slot: str, lane: str) -> None:
    value.function.do(f"store {value}, ptr {_address(value, slot, lane)}, align 1")


def in_pieces(
    compute: Callable[..., Sequence[Value]], *operands: Value, lanes: int = 0
) -> Sequence[Value]:
    """Run `compute` in a loop on `lanes` numbers at a time: by default, a register of float64."""
    function, total = operands[0].function, operands[0].lanes
    lanes = lanes or host().vector_bytes // 8
    if total <= lanes:
        return compute(*operands)
    sources = [_spill(operand) for operand in operands]
    with function.repeat(total // lanes) as counter:
        first = function.emit(f"mul i64 {counter}, {lanes}")
        results = compute(*(_read(x, slot, first, lanes) for x, slot in zip(operands, sources)))
        slots = [function.alloca(f"{vector_type(y.dtype, total)}, align 16") for y in results]
        for result, slot in zip(results, slots):
            _write(result, slot, first)
    return [_read(result, slot, "0", total) for result, slot in zip(results, slots)]


def rarely(condition: str, usual: Value, unusual: Callable[[], Value]) -> Value:
    """Return `unusual()`, laid out of line, if the `i1` named `condition` is set."""
    function = usual.function
    before, cold, after = function.block, function.new_block(), function.new_block()
    function.branch(condition, cold, after, rarely=True)
    function.start_block(cold)
    edge = unusual().name, function.block
    function.jump(after)
    function.start_block(after)
    merged = function.phi(usual.type, (usual.name, before), edge)
    return Value(function, usual.dtype, usual.lanes, merged.name)


def patch(result: Value, wrong: Value, compute: Callable[..., Value], *operands: Value) -> Value:
    """Replace the few lanes of `result` that are `wrong` by `compute` on one lane at a time."""
    if result.lanes == 1:
        return rarely(wrong.any(), result, lambda: compute(*operands))
    function, mask = result.function, f"i{max(64, result.lanes)}"
    bits = function.emit(f"bitcast {wrong} to i{result.lanes}")
    if result.lanes < 64:
        bits = function.emit(f"zext i{result.lanes} {bits} to i64")

    def visit_set_bits() -> Value:
        target, *sources = map(_spill, (result, *operands))
        before, body, after = function.block, function.new_block(), function.new_block()
        function.jump(body)
        function.start_block(body)
        left = function.phi(mask, (bits, before))
        lane = function.call(mask, f"llvm.cttz.{mask}", (mask, left.name), ("i1", "true"))
        if result.lanes > 64:
            lane = function.emit(f"trunc {mask} {lane} to i64")
        _write(compute(*(_read(x, s, lane, 1) for x, s in zip(operands, sources))), target, lane)
        lower = function.emit(f"sub {mask} {left.name}, 1")
        rest = function.emit(f"and {mask} {left.name}, {lower}")
        left.add(rest, function.block)
        function.branch(function.emit(f"icmp ne {mask} {rest}, 0"), body, after)
        function.start_block(after)
        return _read(result, target, "0", result.lanes)

    return rarely(function.emit(f"icmp ne {mask} {bits}, 0"), result, visit_set_bits)


def resize(x: Value, dtype: np.dtype[np.floating]) -> Value:
    """Convert between the two float dtypes."""
    if x.dtype == dtype:
        return x
    return x.convert("fpext" if dtype == FLOAT64 else "fptrunc", dtype)


def libm(name: str) -> Callable[..., Value]:
    """Return the C library's double-precision function `name`, applied lane by lane."""

    def one_lane(*operands: Value) -> list[Value]:
        function = operands[0].function
        arguments = [("double", resize(operand, FLOAT64).lane()) for operand in operands]
        result = Value.from_scalar(function, FLOAT64, function.call("double", name, *arguments))
        return [resize(result, operands[0].dtype)]

    return lambda *operands: in_pieces(one_lane, *operands, lanes=1)[0]
