"""The graph of a trace that serves many lengths, as the graph for one call or for one plan."""

from collections.abc import Hashable, Iterator, Sequence

from lazyarr.capture.captured import Captured
from lazyarr.cpu.words import TableSymbols
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import Graph
from lazyarr.ir.length import same
from lazyarr.ops.resizing import Resizing
from lazyarr.schedule.group import TINY
from lazyarr.schedule.job import Job, Layout, layout_for, layout_of
from lazyarr.schedule.strided import strides_like


def with_lengths_of(captured: Captured, inputs: Sequence[NDArray]) -> Graph:
    """Return the graph with plain integers for all its lengths."""
    if captured.symbols is None:
        return captured.graph
    return Resizing(captured.symbols, values(captured, inputs))(captured.graph)


def values(captured: Captured, inputs: Sequence[NDArray]) -> list[int]:
    """Return the value of each symbol that the graph may hold."""
    places = (place or (0, -1) for place in captured.places)
    return [
        int(inputs[i] if axis is None else 0 if axis < 0 else inputs[i].shape[axis])
        for i, axis in places
    ]


def layouts(captured: Captured, arrays: Sequence[NDArray]) -> Iterator[Hashable]:
    """Yield what a plan for any length needs of each layout, and does not test by itself."""
    changing = set(captured.changing_inputs)
    for i, layout in enumerate(map(layout_of, arrays)):
        yield layout == Layout(None) if i in changing else layout


def for_any_length(job: Job, captured: Captured, arrays: Sequence[NDArray]) -> Job:
    """Return `job` with symbols of its own, which start from the lengths of `arrays`."""
    assert captured.symbols is not None
    symbols, given = TableSymbols(), values(captured, arrays)
    for number, (place, is_fixed) in enumerate(zip(captured.places, captured.symbols.fixed())):
        if place is not None and not is_fixed:
            source = "int(x[{}])" if place[1] is None else "x[{}].shape[{}]"
            length = symbols.new(given[number], source.format(*place))
            given[number] = length if length > TINY else int(length)  # whose code is unrolled
    graph, layouts = Resizing(captured.symbols, given)(captured.graph), list(job.layouts)
    for i in captured.changing_inputs:
        if layouts[i] != Layout(None):
            array, shape = arrays[i], graph.parameters[i].shape
            found = [symbols.new(s, f"x[{i}].strides[{a}]") for a, s in enumerate(array.strides)]
            steps = [
                same(s, s // array.itemsize * array.itemsize) for s in strides_like(shape, found)
            ]
            layouts[i] = layout_for(shape, tuple([step // array.itemsize for step in steps]))
    return job._replace(graph=graph, layouts=tuple(layouts), symbols=symbols)
