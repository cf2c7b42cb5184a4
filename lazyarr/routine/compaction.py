"""Recognises a carry that is the next free place of arrays which its loop fills from the front.

That is `if keep: out[n] = x; n += 1`, or with no branch, `out[n] = x; n += keep`.
"""

from collections import Counter
from collections.abc import Sequence

from lazyarr.ir.dtypes import BOOL, INT64
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import SCATTER
from lazyarr.ops.elementwise import ADD, CAST
from lazyarr.ops.python_numbers import CHECKED_ADD
from lazyarr.ops.sources import known_integer
from lazyarr.routine.steps import (
    Branch,
    Carry,
    CommitPoint,
    Compaction,
    Compute,
    Loop,
    Step,
    Write,
    operands,
    walk,
)


def packing(loop: Loop, carry: Carry) -> Compaction | None:
    """Return how `carry` packs, if the loop does nothing else with it."""
    place, body, moved = carry.leaf, loop.body, carry.update
    if place.shape or place.dtype != INT64:
        return None
    passed = []
    while branch := next((x for x in body if isinstance(x, Branch) and moved in x.results), None):
        position = branch.results.index(moved)
        moving = [arm for arm in branch.arms if arm.results[position] is not place]
        if len(moving) != 1:
            return None
        passed.append(moved)
        body, moved = moving[0].body, moving[0].results[position]
    writes = [step for step in body if isinstance(step, Write) and _writes_at(step, place)]
    if not writes or moved.op not in (ADD, CHECKED_ADD) or not _computes(body, moved):
        return None
    uses = Counter(x for s in walk([loop]) if not isinstance(s, CommitPoint) for x in operands(s))
    if place not in moved.inputs or uses[place] != len(writes) + len(passed) + 1:
        return None
    if any(uses[node] != 1 for node in (moved, *passed)):
        return None
    increment = moved.inputs[moved.inputs[0] is place]
    if known_integer(increment) == 1:
        return Compaction(tuple(writes), None)
    is_flag = increment.op is CAST and increment.inputs[0].dtype == BOOL
    if is_flag and not passed and _computes(body[: body.index(writes[0])], increment):
        return Compaction(tuple(writes), increment)
    return None


def _writes_at(write: Write, place: Node) -> bool:
    node = write.node
    is_plain = node.op is SCATTER and node.params["combine"] is None and write.mask is None
    return is_plain and write.view.strides == (1,) and node.inputs[2] is place


def _computes(steps: Sequence[Step], node: Node) -> bool:
    return any(isinstance(step, Compute) and step.node is node for step in steps)
