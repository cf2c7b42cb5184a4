"""Graph to graph: derivatives and batching, driven by the rules of the primitives.

Each transform inlines a graph on the nodes that it is given, so a primitive that holds graphs can
use them in its own rules, with `build` to make a graph again. None stands for a zero tangent.
"""

from lazyarr.transforms.batching import batch
from lazyarr.transforms.custom import with_slope
from lazyarr.transforms.forward import Dual, Linearized, jvp, linearize
from lazyarr.transforms.reverse import transpose, vjp

__all__ = ["Dual", "Linearized", "batch", "jvp", "linearize", "transpose", "vjp", "with_slope"]
