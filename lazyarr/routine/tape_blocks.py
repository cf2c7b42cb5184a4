"""Takes a loop's steps in blocks, if filling its whole tape would cost more than they do.

Only the state before each block is saved. On the way back each block is run again, for a tape that
stays in cache. So memory grows with the square root of the number of steps.
"""

import math
from collections.abc import Sequence

from lazyarr.control.body import Body
from lazyarr.control.graphs import chosen
from lazyarr.control.scan import SCAN, TYPICAL_STEPS, Scan
from lazyarr.ir.graph import Graph, build, parameter, toposort
from lazyarr.ir.length import decided
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import ADD, FLOOR_DIVIDE, MINIMUM, MULTIPLY, SUBTRACT
from lazyarr.routine.tape_sizes import likely_work
from lazyarr.routine.tapes import Reel

_LONG_TAPE, _VAST_TAPE = 32 << 20, 4 << 30
_FREE_BYTES = 4096
_WORK_FOR_A_BYTE = 4
"""In additions: what it takes to write a byte to memory and read it again."""


def is_block(node: Node) -> bool:
    return node.op is SCAN and node.params["loop"].is_block


def _block_steps(steps: int, taped: int, surely_taped: int, state: int, work: int) -> int:
    """Return the steps in a block, or zero for no blocks. The others are for one step."""
    size = steps * taped
    if size < _LONG_TAPE or (work > _WORK_FOR_A_BYTE * taped and size < _VAST_TAPE):
        return 0
    best = 1 << (math.isqrt(steps * state // taped) + 1).bit_length() - 1
    while state > best * (surely_taped + _FREE_BYTES):  # inner loops may be far shorter than likely
        best *= 2
    return best if best > 1 and 2 * (best * taped + steps // best * state) < size else 0


def block_length(node: Node, early: Sequence[bool], reel: Reel) -> int:
    """Return the steps in a block, or zero, for a scan that would otherwise fill `reel`.

    `early` tells the carries of its first sweep from those of its second.
    """
    loop: Scan = node.params["loop"]
    inputs = node.inputs[1:]
    late = [not flag for flag in early]
    is_plain = not loop.sequences and len(loop.body.outputs) == loop.carries
    if loop.is_block or not is_plain or len({*chosen(loop.sweeps[1:], late)}) > 1:
        return 0
    state = sum(x.nbytes for x in chosen(inputs, early))
    work = likely_work(toposort(chosen(loop.body.outputs, early)))
    taped = reel.likely_bytes, reel.least_bytes
    return decided(_block_steps, loop.steps or TYPICAL_STEPS, *taped, state, work)


def in_blocks(node: Node, early: Sequence[bool], length: int) -> Node:
    """Return a scan with the results of `node`, each of whose steps takes `length` of those."""
    loop: Scan = node.params["loop"]
    count, *inputs = node.inputs

    def shifted(index: Node, *leaves: Node) -> list[Node]:
        *own, first, total = leaves
        return loop.body(MINIMUM(ADD(first, index), ADD(total, -1)), *own)  # so it has bounds

    specs = [*(x.spec for x in loop.body.parameters), count.spec]
    graph, sweeps = build(shifted, [*specs, count.spec]), (*loop.sweeps, 0)
    inner = Scan(graph, loop.carries, 0, None, (*sweeps, 0), is_block=True)
    block, *leaves, total = map(parameter, specs)
    first = MULTIPLY(block, length)
    operands = MINIMUM(SUBTRACT(total, first), length), *leaves, first, total
    body = Body()
    carries = inner.open(body, operands)[0][1 : 1 + loop.carries]
    forwards = iter(inner.over(body, chosen(carries, early), [], operands[0], hoists=False))
    results = SCAN.results(*operands, loop=inner)
    updates = [next(forwards) if flag else x for x, flag in zip(results, early)]
    outer = inner._replace(body=Graph([block, *leaves, total], updates), sweeps=sweeps)
    blocks = FLOOR_DIVIDE(ADD(count, length - 1), length)
    return SCAN.results(blocks, *inputs, count, loop=outer)[0].inputs[0]
