"""Rules that let a write cost only the elements that it writes, and not its whole array."""

from collections.abc import Sequence

from lazyarr.ir.graph import substitute
from lazyarr.ir.length import RANGES, length_of, span
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE
from lazyarr.ops.elementwise import (
    ADD,
    BITWISE_AND,
    LESS,
    MULTIPLY,
    WHERE,
)
from lazyarr.ops.movement import (
    BROADCAST,
    PERMUTE,
    RESHAPE,
    SLICE,
    broadcast,
    inverse,
    long_axes,
    permute,
    reshape,
    select,
    viewed,
)
from lazyarr.ops.sources import CONSTANT, IOTA
from lazyarr.rewrite.engine import Rule, rule

RULES: list[Rule] = []

_MAX_CHAIN = 32
# What selecting costs for one write, in elements of the whole array that could be selected instead.
_COST_PER_WRITE = 128
_COST_PER_ELEMENT = 4

Addressing = Sequence[Node | range]
"""For each axis of an array: the index array that addresses it, or the positions that are kept."""


def _counting(positions: range) -> Node:
    return select(IOTA(length=max(positions[0], positions[-1]) + 1), (positions,))


def _spelled_out(addressing: Addressing) -> tuple[list[Node], list[int]]:
    """Return index arrays for leading axes that select the same elements, and how to order them.

    `x[:, columns]` becomes `x[arange(n)[:, None], columns[None, :]]`. Kernels see through such
    counting indices. The list of axes permutes the usual result, which has the axes of the index
    arrays first and then the kept ones, into the new one.
    """
    arrays = [axis for axis, item in enumerate(addressing) if isinstance(item, Node)]
    kept = [item for item in addressing if isinstance(item, RANGES)]
    example = addressing[arrays[0]]
    assert isinstance(example, Node)
    before, rank = arrays[0], example.ndim
    order = [*range(rank, rank + before), *range(rank), *range(rank + before, rank + len(kept))]
    shape = (*map(length_of, kept[:before]), *example.shape, *map(length_of, kept[before:]))

    def spread(x: Node, first: int) -> Node:
        return broadcast(reshape(x, x.shape + (1,) * (len(shape) - first - x.ndim)), shape)

    indices, counted = [], 0
    for item in addressing:
        if isinstance(item, Node):
            indices.append(spread(item, before))
        else:
            indices.append(spread(_counting(item), counted + rank * (counted >= before)))
            counted += 1
    return indices, order


def _unpermuted(view: Node, indices: Sequence[Node]) -> tuple[list[Node], list[int]]:
    """Return the indices into `x` for `indices` into the permute `view` of `x`, and an order of
    axes that turns what the old ones select into what the new ones do."""
    (x,), axes = view.inputs, view.params["axes"]
    count, rank = len(indices), indices[0].ndim
    leading = max(axes[:count]) + 1
    addressed = dict(zip(axes, indices))
    new, order = _spelled_out([addressed.get(a, span(x.shape[a])) for a in range(leading)])
    # The kept axes, which come in the order of `view`, are first put in that of `x`.
    in_order = [*range(rank), *(rank + axis for axis in inverse(axes[count:]))]
    return new, [in_order[axis] for axis in order] + in_order[len(order) :]


@rule(RULES, GATHER)
def gather_without_transposing(node: Node) -> Node | None:
    """Keep the result in the order of the table, so that storing it walks along rows."""
    view, *indices = node.inputs
    if view.op is not PERMUTE:
        return None
    new, order = _unpermuted(view, indices)
    return permute(GATHER(view.inputs[0], *new), inverse(order))


@rule(RULES, SCATTER)
def scatter_without_transposing(node: Node) -> Node | None:
    """`x[:, columns] = v` is recorded between two permutes, which now meet and cancel."""
    view, values, *indices = node.inputs
    if view.op is not PERMUTE:
        return None
    new, order = _unpermuted(view, indices)
    scattered = SCATTER(view.inputs[0], permute(values, order), *new, **node.params)
    return permute(scattered, view.params["axes"])


def has_permuted_constant(nodes: Sequence[Node]) -> bool:
    """Return whether a scatter is into a permute that constant folding would remove."""
    bases = (node.inputs[0] for node in nodes if node.op is SCATTER)
    return any(base.op is PERMUTE and viewed(base).op is CONSTANT for base in bases)


def _without_unit_reshape(node: Node) -> Node:
    is_unit = node.op is RESHAPE and long_axes(node.shape) == long_axes(node.inputs[0].shape)
    return node.inputs[0] if is_unit else node


def _in_array(index: Node, positions: range, length: int) -> Node:
    """Return `positions[index]`, or a position past `length` where `index` is out of range."""
    if positions == span(length):
        return index
    count, source = length_of(positions), viewed(index)
    if source.op is IOTA and source.size == count:
        return substitute([index], {source: _counting(positions)})[0]
    inside = BITWISE_AND(LESS(-count - 1, index), LESS(index, count))
    from_front = WHERE(LESS(index, 0), ADD(index, count), index)
    return WHERE(inside, ADD(MULTIPLY(from_front, positions.step), positions.start), length)


@rule(RULES, UPDATE)
def scatter_without_slicing(node: Node) -> Node | None:
    """`x[i, 3] = v` is recorded as a scatter into the column `x[:, 3]`, which is then put back."""
    (x, part), region = node.inputs, node.params["region"]
    scattered = _without_unit_reshape(part)
    if scattered.op is not SCATTER:
        return None
    view, values, *indices = scattered.inputs
    sliced = _without_unit_reshape(view)
    if sliced.op is not SLICE or sliced.inputs[0] is not x or sliced.params["region"] != region:
        return None
    # An index into an axis of length one would go unchecked once that axis is matched by length.
    if view is not sliced and 1 in view.shape[: len(indices)]:
        return None
    addressing: list[Node | range] = list(region)
    axes = [a for a, positions in enumerate(region) if view is sliced or length_of(positions) != 1]
    with blaming(scattered.origin):
        for axis, index in zip(axes, indices):
            addressing[axis] = _in_array(index, region[axis], x.shape[axis])
        kept = tuple(length_of(item) for item in addressing if isinstance(item, RANGES))
        while addressing[-1] == span(x.shape[len(addressing) - 1]):
            addressing.pop()
        new, order = _spelled_out(addressing)
        values = reshape(values, indices[0].shape + kept)
        values = permute(values, [*order, *range(len(order), values.ndim)])
        return SCATTER(x, values, *new, **scattered.params)


def _versions(node: Node) -> list[Node]:
    """Return `node`, and the earlier versions of its array from which it was made by writes."""
    versions = [node]
    while versions[-1].op in (UPDATE, SCATTER) and len(versions) <= _MAX_CHAIN:
        versions.append(versions[-1].inputs[0])
    return versions


def _read(array: Node, write: Node) -> Node:
    """Return the elements of `array` at the positions that `write` writes."""
    if write.op is UPDATE:
        return select(array, write.params["region"])
    return GATHER(array, *write.inputs[2:])


def _written_where(mask: Node, wanted: bool, array: Node, writes: Sequence[Node]) -> Node:
    """Do `writes` to `array`, and then undo them, last first, wherever `mask` is not `wanted`."""
    saved = []
    for write in writes:
        with blaming(write.origin):
            saved.append(_read(array, write))
            array = write.with_inputs([array, *write.inputs[1:]])
    for write, old in zip(reversed(writes), reversed(saved)):
        with blaming(write.origin):
            new = _read(array, write)
            values = WHERE(_read(mask, write), *((new, old) if wanted else (old, new)))
            if write.op is UPDATE:
                array = UPDATE(array, values, **write.params)
            else:
                array = SCATTER(array, values, *write.inputs[2:], combine=None)
    return array


@rule(RULES, WHERE)
def select_only_written_elements(node: Node) -> Node | None:
    """Choose between two versions of an array only where they differ. `cond` makes such choices.

    `where(m, update(x, v), x)` becomes: save the region, write `v`, and put back what was saved
    where `m` is false. Writing first lets a later write read an earlier one, as in
    `x[i] = 1; x[j] = x[i]`, with only one version of `x` alive at any time.
    """
    mask, *branches = node.inputs
    if mask.op is not BROADCAST or not any(x.op in (UPDATE, SCATTER) for x in branches):
        return None
    chosen, otherwise = map(_versions, branches)
    original = next((version for version in chosen if version in otherwise), None)
    if original is None:
        return None
    first, second = (chain[: chain.index(original)][::-1] for chain in (chosen, otherwise))
    cost = sum(_COST_PER_WRITE + _COST_PER_ELEMENT * w.inputs[1].size for w in first + second)
    if cost > node.size:
        return None
    return _written_where(mask, False, _written_where(mask, True, original, first), second)
