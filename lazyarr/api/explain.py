"""The plan that computing some arrays would follow."""

from typing import Any

from lazyarr.api.arrays import operands, rerecording
from lazyarr.api.dask import refuse_to_explain
from lazyarr.lazy.concrete import without_parameters
from lazyarr.lazy.evaluate import job_for
from lazyarr.lazy.history import attention
from lazyarr.runtime.explain import Explanation


def explain(*arrays: Any, profile: bool = False) -> Explanation:
    """Show how the numba back end would compute `arrays` together. They stay as they are.

    The result prints the graph before and after rewriting, each kernel with its source lines and
    loops, what it overwrites, and the planned peak memory. In a notebook it draws the plan.
    For small arrays that the "auto" back end computed at once, it shows the plan for that work.

    Args:
        arrays: The arrays to compute.
        profile: Also run the plan, and show each kernel's time and memory bandwidth.
    """
    attention.starts.clear()
    pending = rerecording.recorded([operands.as_array(x) for x in arrays])
    roots = [without_parameters(x._node, "explain()") for x in pending]
    refuse_to_explain(roots)
    job, values = job_for(list(dict.fromkeys(roots)))
    names = [f"input{index}" for index in range(len(values))]
    return Explanation(job, names, values if profile else None)
