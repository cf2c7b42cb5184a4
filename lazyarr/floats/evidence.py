"""What the CPU's flags say of a run that cannot be repeated: its inputs are gone."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from lazyarr.floats.events import POWERS, event_at, holds_users_graphs, possible_kinds
from lazyarr.floats.uses import discardable
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.errstate import DIVIDE_BY_ZERO, INVALID, KINDS, OVERFLOW, Event, Modes
from lazyarr.ir.facts import at_any_depth, inner_graphs, is_library_call
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import Node
from lazyarr.ir.trace import modes_of
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.effects import CHECK, COMMIT, FOREIGN, KEEP, REQUIRE
from lazyarr.ops.elementwise import CHEAP, DIVISION, Elementwise

_COMPARING = (scalar.LESS, scalar.LESS_EQUAL, scalar.MAXIMUM, scalar.MINIMUM)
_BLOCK = 1 << 16
_NEW_NANS_ARE_NEGATIVE = bool(np.signbit(float("inf") - float("inf")))
"""So they are on x86, unlike `np.nan`, which marks missing data. Most functions keep the sign."""
_CHANGING_SIGNS = (
    scalar.NEGATIVE,
    scalar.ABS,
    scalar.COPYSIGN,
    *POWERS,
    scalar.ACOSH,
    scalar.ATANH,
)


class Evidence:
    """For each kind of error: the nodes that could report it, and whether its flag may mislead."""

    def __init__(self, graph: Graph, callers: Modes, *, is_finished: bool) -> None:
        self._suspects: dict[int, list[Node]] = {kind: [] for kind in KINDS}
        self.doubtful = 0
        """The kinds whose flags may be raised where NumPy reports nothing."""
        self._tells_nans_apart = _NEW_NANS_ARE_NEGATIVE and not _changes_signs(graph)
        later = itertools.dropwhile(lambda node: not node.op.graphs, graph.nodes)
        maybe_unreached = set() if is_finished else {*at_any_depth([*later][1:])}
        for node, is_speculated in _walk(graph, is_speculated=False):
            is_speculated |= node in maybe_unreached
            kinds = possible_kinds(node)
            loud = kinds & modes_of(node.origin).within(callers).noticed()
            for kind in KINDS:
                self._suspects[kind] += [node] * bool(kind & loud)
            unsure = kinds if is_speculated else kinds & ~loud
            # A sum or product seldom overflows but on its way to a result.
            self.doubtful |= unsure & ~OVERFLOW if _cost(node) == CHEAP else unsure
            self.doubtful |= _side_effects(node)

    def events(self, flags: int, results: Sequence[NDArray]) -> list[Event]:
        """Blame the likeliest node for each flag. A doubtful one must also show in `results`."""
        found: dict[int, Event] = {}
        for kind in KINDS:
            if not (kind & flags and (suspects := self._suspects[kind])):
                continue
            by_sign = kind == INVALID and self._tells_nans_apart
            if kind == INVALID and kind & self.doubtful and not found:
                # Any comparison with a NaN raises this flag. Without a new infinity, only a
                # function that has a domain is likely to have made one.
                suspects = [x for x in suspects if _has_domain(x)]
            # A sum or product also raises flags in lanes that a kernel does twice.
            is_sure = not kind & self.doubtful and any(map(_has_domain, suspects))
            if suspects and (is_sure or any(_shows(kind, x, by_sign=by_sign) for x in results)):
                found[kind] = event_at(max(suspects, key=lambda x: _likelihood(x, kind)), kind)
        return list(found.values())


def _walk(
    graph: Graph, *, is_speculated: bool, changing: int | None = None
) -> Iterator[tuple[Node, bool]]:
    """Yield each node, and whether machine code may compute it where Python would not.

    In a loop, only the first `changing` parameters vary, and other work is done ahead.
    """
    thrown_away = discardable(graph.nodes, graph.outputs)
    varying = set(graph.parameters[:changing])
    for node in graph.nodes:
        varying.update([node] * (changing is None or not varying.isdisjoint(node.inputs)))
        yield node, is_speculated or node in thrown_away or node not in varying
        for inner in inner_graphs(node) if holds_users_graphs(node) else ():
            loop = node.params.get("loop")
            is_fixed = loop is not None and loop.steps is not None
            is_chosen = node.op.name in ("cond", "while_loop", "scan") and not is_fixed
            may_be_skipped = is_speculated or is_chosen
            count = 1 + loop.carries + loop.sequences if loop and is_fixed else None
            yield from _walk(inner, is_speculated=may_be_skipped, changing=count)


def _changes_signs(graph: Graph) -> bool:
    """Return whether a NaN may reach an output with another sign. None passes a comparison."""
    reaching = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node not in reaching or (isinstance(node.op, Elementwise) and node.dtype.kind == "b"):
            continue
        if node.op in _CHANGING_SIGNS and node.dtype.kind == "f":
            return True
        if holds_users_graphs(node) and any(map(_changes_signs, inner_graphs(node))):
            return True
        reaching.update(node.inputs)
    return False


def _cost(node: Node) -> int:
    return node.op.cost if isinstance(node.op, Elementwise) else CHEAP


def _has_domain(node: Node) -> bool:
    return _cost(node) > CHEAP or node.op is scalar.CAST


def _likelihood(node: Node, kind: int) -> tuple[bool, bool, int]:
    grows = node.op in (scalar.EXP, *POWERS, scalar.MULTIPLY)
    return kind == OVERFLOW and grows, _has_domain(node), node.size


def _side_effects(node: Node) -> int:
    """Return the flags that the machine code of `node` may raise in passing."""
    if holds_users_graphs(node) or node.op in (COMMIT, FOREIGN, KEEP, CHECK, REQUIRE):
        return 0
    if all(x.dtype.kind not in "fc" for x in node.inputs):
        return 0
    if node.op in (scalar.LOG, scalar.LOG2, scalar.LOG10) and node.dtype.kind == "f":
        return 0
    is_formula = node.op.expand is not None and not possible_kinds(node)
    if is_formula or is_library_call(node) or node.op.name == "vectorized":
        return DIVIDE_BY_ZERO | OVERFLOW | INVALID
    if _cost(node) > DIVISION or any(x.dtype.kind == "c" for x in node.inputs):
        is_plain = node.op in (scalar.EXP, scalar.SIN, scalar.COS, scalar.TANH)
        return INVALID if is_plain else DIVIDE_BY_ZERO | OVERFLOW | INVALID
    is_fold = node.params.get("combine") is not None
    return INVALID * (is_fold or node.op in _COMPARING or node.op is scalar.SIGN)


def shows(kind: int, results: Sequence[NDArray]) -> bool:
    return any(_shows(kind, x, by_sign=False) for x in results)


def shows_anew(kinds: int, results: Sequence[NDArray]) -> bool:
    """Return whether `results` hold an infinity, or a NaN that is not that of missing data."""
    if kinds == INVALID:
        return any(_shows(INVALID, x, by_sign=_NEW_NANS_ARE_NEGATIVE) for x in results)
    return any(np.isinf(x).any() for x in results if x.dtype.kind in "fc")


def _shows(kind: int, x: NDArray, *, by_sign: bool) -> bool:
    """Return whether `x` holds what such an error makes. It may fill half of the memory."""
    if x.dtype.kind not in "fc" or not x.size:
        return False
    for block in np.nditer(x, ["external_loop", "buffered"], buffersize=_BLOCK):
        for part in (np.real(block), np.imag(block))[: 1 + (x.dtype.kind == "c")]:
            found = np.isnan(part) if kind == INVALID else ~np.isfinite(part)
            if (found & np.signbit(part) if by_sign else found).any():
                return True
    return False
