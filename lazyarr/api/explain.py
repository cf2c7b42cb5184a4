"""The plan that computing some arrays would follow."""

from typing import Any

from lazyarr.api import operands
from lazyarr.api.cell import without_parameters
from lazyarr.api.dask import refuse_to_explain
from lazyarr.ir.graph import Graph, substitute, toposort
from lazyarr.ir.node import Node
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.sources import BUFFER
from lazyarr.runtime.explain import Explanation, explain_job
from lazyarr.schedule.job import Job, layout_of


def explain(*arrays: Any, profile: bool = False) -> Explanation:
    """Show how the numba back end would compute `arrays` together. They stay as they are.

    The result prints the graph before and after rewriting, each kernel with its source lines and
    loops, what it overwrites, and the planned peak memory. In a notebook it draws the plan.

    Args:
        arrays: The arrays to compute.
        profile: Also run the plan, and show each kernel's time and memory bandwidth.
    """
    roots = [without_parameters(operands.as_node(x), "explain()") for x in arrays]
    refuse_to_explain(roots)
    with graph_lock:
        buffers = [node for node in toposort(roots) if node.op is BUFFER]
        first: dict[int, Node] = {}
        twins = {node: first.setdefault(id(node.params["value"]), node) for node in buffers}
        roots = substitute(roots, {node: twin for node, twin in twins.items() if node is not twin})
        graph = Graph(list(first.values()), roots)
    values = [leaf.params["value"] for leaf in first.values()]
    names = [f"input{index}" for index in range(len(values))]
    job = Job(graph, tuple(map(layout_of, values)))
    return explain_job(job, names, values if profile else None)
