"""What the scheduler is asked to plan."""

from typing import NamedTuple

from lazyarr.ir.dtypes import NDArray, Shape, c_strides
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph
from lazyarr.ir.length import Symbols


@exact_equality
class Layout(NamedTuple):
    """How an array that is not plainly C-ordered lies in memory."""

    strides: tuple[int, ...] | None
    """In elements. None if kernels cannot address it, and read a C-ordered copy."""


def layout_of(array: NDArray) -> Layout | None:
    """Return the layout of `array`, or None if it is C-ordered in native byte order."""
    if not array.dtype.isnative:
        return Layout(None)
    if array.flags.c_contiguous:
        return None
    if any(stride % array.itemsize for stride in array.strides):
        return Layout(None)
    return Layout(tuple(stride // array.itemsize for stride in array.strides))


def layout_for(shape: Shape, strides: Shape) -> Layout | None:
    is_dense = all(n == 1 or a == b for n, a, b in zip(shape, strides, c_strides(shape)))
    return None if is_dense else Layout(strides)


@exact_equality
class Job(NamedTuple):
    """A graph, and the rules for the memory that it is called with.

    Outputs are new C-ordered arrays that share no memory, but for the fields below.
    """

    graph: Graph
    layouts: tuple[Layout | None, ...]
    """One for each parameter."""
    writes: tuple[tuple[int, int], ...] = ()
    """Pairs of an output, and the parameter whose memory must end up holding it. A run that
    raises leaves that memory as it was at the last commit, or else at the start."""
    mutable: frozenset[int] = frozenset()
    """Parameters whose memory may be reused for outputs and scratch."""
    copies_back: bool = True
    """If False, `writes` are only wishes: an output that cannot be made in place is new."""
    orders: tuple[tuple[int, tuple[int, ...]], ...] | None = None
    """Outputs that are wished in another order than C's, with their axes in that order. With None,
    arguments too are read in C order, unless they are written."""
    commits: tuple[tuple[int, ...], ...] | None = None
    """For each commit of the graph, the written parameters that nothing has written by then. With
    this, a run that ends early raises `Stopped`, and leaves the state of its last commit."""
    is_careful: bool = False
    """Whether that commit must be the current step's, though the job could just be run again."""
    allocates_zeros: bool = True
    """Whether large zeros may be allocated as such. If not, compiled code fills them."""
    symbols: Symbols | None = None
    """Those that its lengths hold, if it is planned for many."""

    @property
    def is_resumable(self) -> bool:
        return self.commits is not None
