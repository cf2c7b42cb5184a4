"""Whole Jacobians and Hessians, from one pass over a batch of unit vectors."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr import transforms
from lazyarr.functional import trees
from lazyarr.functional.derivatives import (
    Argnums,
    Function,
    check_complex,
    like_arguments,
    positions_of,
)
from lazyarr.functional.traced_calls import TracedCall, Transformed, require_callable, trace_call
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.graph import build
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import ADD, EQUAL, cast
from lazyarr.ops.movement import broadcast, permute, reshape, slice_axis
from lazyarr.ops.sources import IOTA, constant, or_zeros


def _spans(nodes: Sequence[Node]) -> list[range]:
    """Return where the elements of each node lie when all are laid end to end."""
    ends = itertools.accumulate((x.size for x in nodes), initial=0)
    return list(itertools.starmap(range, itertools.pairwise(ends)))


def _unit_vectors(nodes: Sequence[Node]) -> list[Node]:
    """Return the identity matrix, with its columns dealt out in the shapes of `nodes`."""
    total = sum(x.size for x in nodes)
    rows = reshape(IOTA(length=total), (total, 1))
    pieces = []
    for x, span in zip(nodes, _spans(nodes)):
        columns = broadcast(ADD(IOTA(length=x.size), span.start), (total, x.size))
        ones = cast(EQUAL(broadcast(rows, columns.shape), columns), x.dtype)
        pieces.append(reshape(ones, (total, *x.shape)))
    return pieces


def _runs_forward(call: TracedCall, holomorphic: bool) -> bool:
    """Take the mode with fewer unit vectors. A complex number needs a real one as its partner."""
    if not holomorphic and any(x.dtype.kind == "c" for x in (*call.primals, *call.values)):
        return all(x.dtype.kind == "f" for x in call.primals)
    results = sum(x.size for x in call.values)  # one number takes reverse mode, as in `grad`
    return results != 1 and sum(x.size for x in call.primals) <= results


def _strips(call: TracedCall, forward: bool) -> tuple[list[Node], list[Node]]:
    """Return the outputs, and the Jacobian as a matrix for each result (`forward`) or input."""
    seeds, targets = (call.primals, call.values) if forward else (call.values, call.primals)
    count, total = len(call.inputs), sum(x.size for x in seeds)

    def product(*nodes: Node) -> list[Node]:
        inputs, vector = nodes[:count], nodes[count:]
        if forward:
            padding = [None] * (count - len(vector))
            outputs, found = transforms.jvp(call.graph, inputs, [*vector, *padding], len(targets))
        else:
            outputs, backwards = transforms.vjp(call.graph, inputs, call.active, len(seeds))
            found = backwards([*vector, *[None] * (len(outputs) - len(vector))])
        return [*map(or_zeros, found, targets), *outputs]

    graph = build(product, (x.spec for x in (*call.inputs, *seeds)))
    batched = [False] * count + [True] * len(seeds)
    results, _ = transforms.batch(graph, [*call.inputs, *_unit_vectors(seeds)], batched)
    stacks = (broadcast(y, (total, *x.shape)) for x, y in zip(targets, results))
    strips = [reshape(y, (total, x.size)) for x, y in zip(targets, stacks)]
    return results[len(targets) :], [permute(x, (1, 0)) for x in strips] if forward else strips


def _jacobian(
    name: str, fun: Function, argnums: Argnums, has_aux: bool, holomorphic: bool, packed: bool
) -> Function:
    require_callable(name, fun)

    def derivative(*args: Any, **kwargs: Any) -> Any:
        positions = positions_of(name, argnums, len(args))
        call = trace_call(name, fun, args, kwargs, positions, has_aux=has_aux)
        check_complex(name, call, holomorphic, real_inputs_suffice=True)
        forward = _runs_forward(call, holomorphic)
        outputs, strips = _strips(call, forward)
        if packed:
            aux, (result,) = call.finish_without_value(outputs, [_matrix(call, strips, forward)])
        else:
            aux, blocks = call.finish_without_value(outputs, _blocks(call, strips, forward))
            width = len(call.primals)
            rows = (blocks[i * width : (i + 1) * width] for i in range(len(call.values)))
            nested = [like_arguments(call, argnums, row) for row in rows]
            result = trees.unflatten(call.value_tree, nested)
        return (result, aux) if has_aux else result

    return derivative


def _matrix(call: TracedCall, strips: Sequence[Node], forward: bool) -> Node:
    if not (call.primals and call.values):
        shape = tuple(sum(x.size for x in side) for side in (call.values, call.primals))
        return constant(0, FLOAT64, shape)
    dtype = np.result_type(*{x.dtype for x in (*call.primals, *call.values)})
    return concat([cast(strip, dtype) for strip in strips], axis=0 if forward else 1)


def _blocks(call: TracedCall, strips: Sequence[Node], forward: bool) -> list[Node]:
    """Return the derivative of each result in each input, in the dtype that they promote to."""
    blocks = []
    rows, columns = _spans(call.values), _spans(call.primals)
    for (i, y), (j, x) in itertools.product(enumerate(call.values), enumerate(call.primals)):
        block = (
            slice_axis(strips[i], 1, columns[j]) if forward else slice_axis(strips[j], 0, rows[i])
        )
        blocks.append(cast(reshape(block, y.shape + x.shape), np.result_type(x.dtype, y.dtype)))
    return blocks


def jacobian(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    packed: bool = False,
) -> Function:
    """Return a function that gives the Jacobian of `fun`, in whichever mode is cheaper.

    The Jacobian is nested as the result is, and within that as the argument is. Each block has the
    result's axes and then the argument's. With `packed`, it is one matrix: a row for each element
    of all results, and a column for each element of all arguments. The rest is as for `grad`.
    """
    derivative = _jacobian("jacobian", fun, argnums, has_aux, holomorphic, packed)
    return Transformed(derivative, jacobian, fun, argnums, has_aux, holomorphic, packed=packed)


def hessian(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    packed: bool = False,
) -> Function:
    """Return a function that gives the Jacobian of the Jacobian of `fun`.

    With `packed`, a scalar function of `n` numbers in any nest gives an `n` by `n` matrix.
    """
    options = argnums, has_aux, holomorphic, packed
    derivative = _jacobian("hessian", _jacobian("hessian", fun, *options), *options)
    return Transformed(derivative, hessian, fun, argnums, has_aux, holomorphic, packed=packed)
