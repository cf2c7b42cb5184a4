"""Products of arrays, as matrix products wherever they are one."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.arrays.moving import permuted, with_unit_axes
from lazyarr.api.arrays.operands import as_array, for_viewing
from lazyarr.api.numpy.shapes import diagonal, ravel, writable_diagonal
from lazyarr.api.standard.arguments import check_order, deliver_exactly
from lazyarr.api.standard.creation import zeros
from lazyarr.api.standard.linear_algebra import tensordot
from lazyarr.api.standard.manipulation import moveaxis, stack
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import decided
from lazyarr.ir.trace import quiet


def dot(a: Any, b: Any, out: Any = None) -> Array:
    """Sum products over the last axis of `a` and the second last (or only) axis of `b`."""
    a, b = _arrays(a, b)
    if not a.ndim or not b.ndim:
        return deliver_exactly(a * b, out)
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} not aligned")
    return deliver_exactly(a @ b if b.ndim <= 2 else tensordot(a, b, axes=([-1], [-2])), out)


def inner(a: Any, b: Any, /) -> Array:
    """Sum products over the last axes."""
    b = as_array(b)
    return dot(a, b.mT if b.ndim > 1 else b)


@quiet
def vdot(a: Any, b: Any, /) -> Array:
    """Sum the products of all elements, conjugating those of `a`."""
    a = ravel(a)
    return dot(a.conj() if a.dtype.kind == "c" else a, ravel(b))


def outer(a: Any, b: Any, out: Any = None) -> Array:
    """Return the matrix of products of each element of `a` with each of `b`."""
    return deliver_exactly(ravel(a)[:, None] * ravel(b), out)


def kron(a: Any, b: Any) -> Array:
    """Return the Kronecker product: a copy of `b` scaled by each element of `a`."""
    a, b = _arrays(a, b)
    left, right = (1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape
    blocks: Array = a.reshape([k for n in left for k in (n, 1)]) * b.reshape(
        [k for n in right for k in (1, n)]
    )
    return blocks.reshape([m * n for m, n in zip(left, right)])


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """Return the cross products of vectors with 3 elements, or 2 and a third that is zero."""
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = (list(moveaxis(x, along, 0)) for x, along in zip(_arrays(a, b), (axisa, axisb)))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"a cross product needs vectors of 2 or 3, not {len(u)} and {len(v)}")
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    u, v = ([*vector, zeros((), dtype=z.dtype)] for vector in (u, v))
    return stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], z], axis=axisc)


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Array:
    """Return the sum along a diagonal."""
    return diagonal(a, offset, axis1, axis2).sum(axis=-1, dtype=dtype, out=out)


def _arrays(*values: Any) -> list[Array]:
    """Return arrays in which Python numbers are strongly typed, as these functions have them."""
    return [wrap(x._node) if x._is_python_number else x for x in map(as_array, values)]


@exact_equality
class _EinsumOperand(NamedTuple):
    """An operand of `einsum`, with a distinct label for each axis."""

    array: Array
    labels: str

    def arranged(self, labels: Iterable[str]) -> Array:
        """Return a view with an axis for each of `labels`, of length one where it has none."""
        labels, shape = list(labels), dict(zip(self.labels, self.array.shape))
        ordered = permuted(self.array, [self.labels.index(c) for c in labels if c in shape])
        return with_unit_axes(ordered, tuple(shape.get(c, 1) for c in labels))

    def keeping(self, wanted: str) -> "_EinsumOperand":
        """Sum over the axes whose labels are not `wanted`."""
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in wanted)
        if not axes:
            return self
        total = self.array.sum(axis=axes, dtype=self.array.dtype)
        return _EinsumOperand(total, "".join(label for label in self.labels if label in wanted))


@quiet
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = None,
) -> Array:
    """Sum products by Einstein's convention, always in the order that opt_einsum picks."""
    import opt_einsum

    check_order(order)
    if len(operands) == 2 and isinstance(operands[0], str):
        subscripts, arrow, wanted = operands[0].partition("->")
        kept = wanted if arrow else [x for x in subscripts if subscripts.count(x) == 1]
        if set(subscripts) <= {*kept, " ", "."}:  # nothing is summed, so the result is a view
            operands = operands[0], for_viewing(operands[1])
    inputs, output, arrays = _parsed(operands)
    if dtype is None:
        dtype = np.result_type(*(x.dtype for x in (*arrays, out) if x is not None))
    arrays = [x.astype(dtype, casting=casting, copy=False) for x in arrays]
    terms = _terms(inputs, arrays)
    equation = f"{','.join(term.labels for term in terms)}->{output}"

    def cheapest(*lengths: int) -> Any:
        given = iter(lengths)
        shapes = [
            tuple([next(given) for _ in labels]) for labels in equation.split("->")[0].split(",")
        ]
        return opt_einsum.contract_path(equation, *shapes, shapes=True)[0]

    lengths = [length for term in terms for length in term.array.shape]
    for step in decided(cheapest, *lengths) if terms[2:] else [range(len(terms))]:
        product, *factors = (terms.pop(i) for i in sorted(step, reverse=True))
        while factors:
            factor = factors.pop()
            wanted = output + "".join(term.labels for term in (*terms, *factors))
            product = _contracted(factor, product, wanted)
        terms.append(product)
    total = terms[0].keeping(output).arranged(output)
    return deliver_exactly(total if output else total[()], out)


def _parsed(operands: tuple[Any, ...]) -> tuple[list[str], str, list[Array]]:
    """Return the labels of each operand and of the result, with ellipses spelled out."""
    from opt_einsum.parser import parse_einsum_input

    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    where = slice(1, None) if isinstance(operands[0], str) else slice(0, len(operands) & ~1, 2)
    arguments = list(operands)
    arguments[where] = arrays = _arrays(*operands[where])
    inputs, output, _ = parse_einsum_input(arguments)
    return inputs.split(","), output, arrays


def _terms(inputs: list[str], arrays: list[Array]) -> list[_EinsumOperand]:
    """Return the operands with diagonals taken for repeated labels, and broadcast axes dropped."""
    lengths: dict[str, int] = {}
    for labels, x in zip(inputs, arrays):
        if len(labels) != x.ndim:
            raise ValueError(f"einsum has subscripts {labels!r} for an operand of shape {x.shape}")
        for label, length in zip(labels, x.shape):
            known = lengths.get(label, 1)
            if length != x.shape[labels.index(label)] or len({1, known, length}) > 2:
                raise ValueError(f"einsum subscript {label!r} has lengths {known} and {length}")
            lengths[label] = length if known == 1 else known
    terms = []
    for labels, x in zip(inputs, arrays):
        for label in dict.fromkeys(labels):
            while labels.count(label) > 1:
                first = labels.index(label)
                x = writable_diagonal(x, 0, first, labels.index(label, first + 1))
                labels = labels.replace(label, "", 2) + label
        kept = "".join(label for label, n in zip(labels, x.shape) if n == lengths[label])
        terms.append(_EinsumOperand(with_unit_axes(x, tuple(map(lengths.__getitem__, kept))), kept))
    return terms


def _contracted(a: _EinsumOperand, b: _EinsumOperand, wanted: str) -> _EinsumOperand:
    """Multiply two terms, and sum over the labels that are not `wanted`."""
    a, b = a.keeping(wanted + b.labels), b.keeping(wanted + a.labels)
    batch = [label for label in a.labels if label in b.labels and label in wanted]
    summed = [label for label in a.labels if label not in wanted]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    if not (summed and (rows or columns)):
        longer, shorter = sorted((a.labels, b.labels), key=len, reverse=True)
        labels = "".join(dict.fromkeys(longer + shorter))
        return _EinsumOperand(a.arranged(labels) * b.arranged(labels), labels).keeping(wanted)
    lengths = dict(zip(a.labels + b.labels, a.array.shape + b.array.shape))

    def matrices(term: _EinsumOperand, *groups: list[str]) -> Array:
        shape = [math.prod(lengths[label] for label in group) for group in groups]
        arranged = term.arranged([*batch, *groups[0], *groups[1]])
        return arranged.reshape([lengths[label] for label in batch] + shape)

    product = matrices(a, rows, summed) @ matrices(b, summed, columns)
    labels = "".join(batch + rows + columns)
    return _EinsumOperand(product.reshape([lengths[label] for label in labels]), labels)
