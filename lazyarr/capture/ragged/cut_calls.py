"""The primitive that calls a library on the parts of its operands that are in use.

Its inputs are some lengths, and then arrays of their capacities. It gives an array for each result,
then the length of each free axis, and last the number of an axis that does not fit, if any.
Derivatives are more such calls, of a transform of the function, which then sees ordinary shapes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays.dispatch import namespace
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import MultiOp, Node, Spec
from lazyarr.ops.elementwise import Tangents
from lazyarr.ops.sources import constant

FITS, OTHER_TYPES = -1, -2
"""What it gives in place of the number of an axis."""
Function = Callable[..., Sequence[Any]]
Cuts = tuple[int | None, ...]
"""For each axis of an operand, which of the lengths it has, or None if all of it is in use."""


@exact_equality
class CutResult(NamedTuple):
    spec: Spec
    is_free: tuple[bool, ...]
    """For each axis, whether it may be shorter than `spec` says."""


@exact_equality
class CutCallee(NamedTuple):
    name: str
    function: Function
    """Takes and gives arrays."""
    differentiable: Function
    """The same, for a transform to trace."""

    def __repr__(self) -> str:
        return self.name


def _run(
    *inputs: NDArray, callee: CutCallee, cuts: tuple[Cuts, ...], results: tuple[CutResult, ...]
) -> list[NDArray]:
    operands = [
        x[(*(slice(None if i is None else int(inputs[i])) for i in own), ...)]
        for x, own in zip(inputs[-len(cuts) :], cuts)
    ]
    values = list(map(np.asarray, callee.function(*operands)))
    if (misfit := _misfit(values, results)) != FITS:
        values = [np.empty([0] * len(x.is_free)) if x.is_free else np.array(0) for x in results]
    arrays, lengths = [], []
    for value, (spec, is_free) in zip(values, results):
        arrays.append(array := np.zeros(*spec))
        array[tuple(map(slice, value.shape))] = value
        lengths += [n for n, flag in zip(value.shape, is_free) if flag]
    return arrays + [np.array(n, INT64) for n in (*lengths, misfit)]


def _misfit(values: list[NDArray], results: Sequence[CutResult]) -> int:
    if [(x.ndim, x.dtype) for x in values] != [(len(x.is_free), x.spec.dtype) for x in results]:
        return OTHER_TYPES
    axes = (axis for x, y in zip(values, results) for axis in zip(x.shape, y.spec.shape, y.is_free))
    return next(
        (i for i, (n, most, free) in enumerate(axes) if n > most or (n < most and not free)), FITS
    )


def _infer(*inputs: Node, results: tuple[CutResult, ...], **_: Any) -> list[Spec]:
    return [x.spec for x in results] + [Spec((), INT64)] * (
        1 + sum(sum(x.is_free) for x in results)
    )


def _in_some(
    callee: CutCallee, arrays: Sequence[Any], some: list[int], kept: list[int]
) -> Function:
    """Return the `kept` results as a function of `some` of the operands."""

    def partial(*moved: Any) -> list[Any]:
        given = dict(enumerate(arrays)) | dict(zip(some, moved))
        values = callee.differentiable(*given.values())
        return [values[i] for i in kept]

    return partial


def _derived(name: str, function: Function, specs: Sequence[Spec]) -> dict[str, Any]:
    def interpreted(*arrays: NDArray) -> list[NDArray]:
        """Code for these lengths would hardly be used again."""
        with namespace().config(backend="numpy"), np.errstate(all="ignore"):
            return [np.asarray(x, spec.dtype) for x, spec in zip(function(*arrays), specs)]

    results = tuple(CutResult(spec, (True,) * len(spec.shape)) for spec in specs)
    return {"callee": CutCallee(name, interpreted, function), "results": results}


def _jvp(
    tangents: Tangents, out: list[Node], *inputs: Node, callee: CutCallee, cuts: Any, results: Any
) -> Tangents:
    tangents = tangents[-len(cuts) :]
    moving = [i for i, tangent in enumerate(tangents) if tangent]
    kept = [i for i, x in enumerate(results) if x.spec.dtype.kind in "fc"]

    def forwards(*arrays: Any) -> Any:
        function = _in_some(callee, arrays[: len(cuts)], moving, kept)
        return namespace().jvp(function, [arrays[i] for i in moving], arrays[len(cuts) :])[1]

    found = CUT_CALL.results(
        *inputs,
        *filter(None, tangents),
        cuts=(*cuts, *(cuts[i] for i in moving)),
        **_derived(f"jvp({callee})", forwards, [results[i].spec for i in kept]),
    )
    return list(map(dict(zip(kept, found)).get, range(len(out))))


def _batch(batched: Sequence[bool], *inputs: Node, **params: Any) -> list[Node]:
    from lazyarr.control.scan import lane_by_lane  # which a straight graph never needs

    return lane_by_lane(CUT_CALL, batched, *inputs, **params)


def _transpose(
    cotangents: Tangents, linear: list[bool], *inputs: Node, callee: CutCallee, cuts: Any, **_: Any
) -> Tangents:
    """Pull back at zeros, which is the same as anywhere else for a linear function."""
    first = len(inputs) - len(cuts)
    moving = [i for i, flag in enumerate(linear[first:]) if flag]
    kept = [i for i, cotangent in enumerate(cotangents) if cotangent]

    def backwards(*arrays: Any) -> Any:
        function = _in_some(callee, arrays[: len(cuts)], moving, kept)
        values, pull = namespace().vjp(function, *(arrays[i] for i in moving))
        pairs = zip(arrays[len(cuts) :], values)
        return pull([x[(*map(slice, y.shape), ...)].astype(y.dtype) for x, y in pairs])

    found = CUT_CALL.results(
        *(constant(0, x.dtype, x.shape) if flag else x for x, flag in zip(inputs, linear)),
        *filter(None, cotangents),
        cuts=(*cuts, *[()] * len(kept)),
        **_derived(f"vjp({callee})", backwards, [inputs[first + i].spec for i in moving]),
    )
    return [None] * first + list(map(dict(zip(moving, found)).get, range(len(cuts))))


CUT_CALL: MultiOp = MultiOp(
    name="cut_call",
    infer=_infer,
    numpy=_run,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    fallible=True,
    runs_users_code=True,
)
