"""What Dask's tasks call. None of it writes to an argument, so any task may be run again."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.dask.boxes import Box
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph
from lazyarr.lazy.auto import run_graph
from lazyarr.ops.movement import as_index
from lazyarr.runtime.settings import Settings, override


@exact_equality
class TaskProgram(NamedTuple):
    """A graph, and the settings to compile it under."""

    graph: Graph
    settings: Settings


@exact_equality
class Fragment(NamedTuple):
    """Where some of an argument comes from."""

    shape: Shape
    """Of the chunk that holds it."""
    source: Box
    target: Box


def _checked(chunk: Any, shape: Shape) -> NDArray:
    if isinstance(chunk, np.ma.MaskedArray):
        raise TypeError(
            "lazyarr does not support masked chunks: use dask.array.ma.filled(x, value)"
        )
    array = np.asarray(chunk)
    if array.shape != shape:
        raise ValueError(
            f"a Dask array declares a chunk of shape {shape}, but the chunk has shape "
            f"{array.shape}: correct its `chunks`, or call its compute_chunk_sizes()"
        )
    return array


def run(plan: TaskProgram, layout: Sequence[Sequence[Fragment]], *chunks: Any) -> Any:
    """Run `plan` on arguments that are put together from `chunks`, one for each part."""
    remaining, arguments = iter(chunks), []
    for parameter, parts in zip(plan.graph.parameters, layout):
        views = [_checked(next(remaining), part.shape)[as_index(part.source)] for part in parts]
        if len(views) == 1:
            # Dask does not promise that a chunk has the declared dtype.
            arguments.append(views[0].astype(parameter.dtype, copy=False))
            continue
        arguments.append(np.empty(parameter.shape, parameter.dtype))
        for part, view in zip(parts, views):
            arguments[-1][as_index(part.target)] = view
    with override(**vars(plan.settings)):
        results = run_graph(plan.graph, arguments)
    return results[0] if len(results) == 1 else tuple(results)


def cut(chunk: Any, shape: Shape, box: Box) -> NDArray:
    """Copy `box` from a chunk, so that a halo neither carries nor pins the rest."""
    return _checked(chunk, shape)[as_index(box)].copy()


def combine(ufunc: np.ufunc, *partials: NDArray) -> NDArray:
    with np.errstate(all="ignore"):
        return np.asarray(functools.reduce(ufunc, partials))


def carry(ufunc: np.ufunc, axis: int, block: NDArray, *before: NDArray) -> NDArray:
    """Return the last slice of `block`, combined with the carry `before` it if there is one."""
    return combine(ufunc, *before, np.take(block, [-1], axis))


def accumulate(ufunc: np.ufunc, axis: int, block: NDArray, *before: NDArray) -> NDArray:
    """Accumulate `block`, going on from the carry `before` it if there is one."""
    with np.errstate(all="ignore"):
        result = ufunc.accumulate(np.concatenate([*before, block], axis), axis)
    return result[(slice(None),) * axis + (slice(len(before), None),)]
