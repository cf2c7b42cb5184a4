"""Looking into Dask graphs."""

import collections

import dask
import numpy as np
from dask.callbacks import Callback
from dask.utils import key_split


def tasks(*arrays):
    """Return the graph of `arrays`, and how many of its tasks call each function."""
    keys = {(x.name, *index) for x in arrays for index in np.ndindex(x.numblocks)}
    graph = dict(arrays[0].dask.cull(keys))
    calls = (getattr(task, "func", None) for task in graph.values())
    return graph, collections.Counter(getattr(call, "__name__", None) for call in calls)


def plans(graph):
    return [task.value for key, task in graph.items() if key_split(key) == "plan"]


def result_sizes(*arrays):
    """Compute `arrays`. Return their values, and the bytes that each kind of task returned."""
    sizes = collections.defaultdict(list)

    def note(key, result, *_):
        sizes[key_split(key)].append(getattr(result, "nbytes", 0))

    with Callback(posttask=note):
        return dask.compute(*arrays, optimize_graph=False), sizes
