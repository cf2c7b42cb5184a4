"""Finding the work that a mask of positions, such as that of `triu`, makes needless.

Such a mask is the same for long runs of steps, so a branch around the work is well predicted.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lazyarr.ir.equality import exact_equality
from lazyarr.ops.elementwise import WHERE
from lazyarr.schedule.code import Nest, ReadMemory, ReadPosition
from lazyarr.schedule.instructions import Apply, Fold, cost

_MIN_SKIPPED_COST = 20


@exact_equality
class MaskedArm(NamedTuple):
    """One side of a `where`, with the instructions that nothing else needs."""

    is_first: bool
    instructions: list[int]


def skippable_arms(nest: Nest, depths: Sequence[int]) -> dict[int, MaskedArm]:
    """Return the costly arm of each `where` whose mask depends on no memory."""
    instructions = nest.instructions
    if not any(isinstance(instruction, ReadPosition) for instruction in instructions):
        return {}
    reads_memory: list[bool] = []
    for instruction in instructions:
        is_read = isinstance(instruction, (ReadMemory, Fold))
        reads_memory.append(is_read or any(reads_memory[i] for i in instruction.operands))
    uses = Counter(operand for user in (*instructions, *nest.writes) for operand in user.operands)
    uses.update(index for write in nest.writes for index, _ in write.address.lookups)
    arms, taken = {}, set()
    for index, where in reversed(list(enumerate(instructions))):
        if not isinstance(where, Apply) or where.op is not WHERE or index in taken:
            continue
        mask, *sides = where.operands
        if reads_memory[mask]:
            continue
        owned = [_only_for(side, nest, uses, depths, depths[index]) for side in sides]
        costs = [sum(_cost(nest, i) for i in side) for side in owned]
        if max(costs) >= _MIN_SKIPPED_COST:
            is_first = costs[0] > costs[1]
            arms[index] = MaskedArm(is_first, owned[not is_first])
            taken.update(arms[index].instructions)
    return arms


def _cost(nest: Nest, index: int) -> int:
    instruction = nest.instructions[index]
    return cost(instruction) if isinstance(instruction, Apply) else 1


def _only_for(
    root: int, nest: Nest, uses: Counter[int], depths: Sequence[int], depth: int
) -> list[int]:
    """Return the instructions at `depth` that only one use of `root` needs, and cannot fail."""
    found, pending, seen = [], [root], Counter[int]()
    for index in pending:
        seen[index] += 1
        instruction = nest.instructions[index]
        is_safe = isinstance(instruction, (ReadMemory, ReadPosition)) or (
            isinstance(instruction, Apply) and not instruction.can_fail
        )
        if is_safe and depths[index] == depth and seen[index] == uses[index]:
            found.append(index)
            pending += instruction.operands
    return sorted(found)
