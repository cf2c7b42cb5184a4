"""The node, and the kind of thing that a primitive is."""

from __future__ import annotations

import importlib
import itertools
import math
import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lazyarr.ir.dtypes import BOOL, DType, Shape
from lazyarr.ir.equality import exact_equality, params_key
from lazyarr.ir.native import Native
from lazyarr.ir.trace import Origin, Trace, user_line


@exact_equality
class Spec(NamedTuple):
    """The shape and dtype of a value."""

    shape: Shape
    dtype: DType


OPS: dict[str, Op] = {}

Fact = bool | Callable[..., bool]
"""An answer for all nodes of a primitive, or a rule that gives it for each."""


@dataclass(eq=False, repr=False, kw_only=True)
class Op:
    """A primitive with all its rules. Calling it makes a node.

    A rule takes the node's inputs by position and its params by name. Other layers ask for its
    facts through `facts.py`.
    """

    name: str
    infer: Callable[..., Any]
    """Gives the result's (shape, dtype), or raises. For a `MultiOp`, a sequence of them."""
    numpy: Callable[..., Any]
    """Computes the result from NumPy arrays, which it must not change. It may return a view."""
    jvp: Callable[..., Any] | None = None
    """`(tangents, out, *inputs)` gives the tangent of `out`, from primitives linear in `tangents`.

    A tangent of None is zero. The rule is called only if some tangent is not, and some result is
    floating-point. For a `MultiOp`, `out` and the result are lists, or the result is a `Dual`.
    """
    transpose: Callable[..., Any] | None = None
    """`(cotangent, linear, *inputs)` gives a cotangent or None for each input, unconjugated.

    Only primitives that a `jvp` applies to tangents need it. The inputs flagged in `linear` have
    a shape and dtype but no value. For a `MultiOp`, `cotangent` is a list with None for zeros.
    One that is `sequential` also takes `totals`: what it must add each cotangent to, or None.
    """
    batch: Callable[..., Any] | None = None
    """`(batched, *inputs)` gives the results with a new first axis, as the flagged inputs have."""
    expand: Callable[..., Any] | None = None
    """Gives the same value in other primitives, to be scheduled in its place (None: keep)."""
    expands: Fact = True
    """Whether `expand` applies to a node, where that depends on its shapes."""
    work: Callable[..., int] | None = None
    """Estimates the number of scalar steps, where the sizes of the operands would mislead."""
    generated: Fact = False
    """Whether kernels compute it. If not, it expands, is native, or runs its `numpy` rule."""
    native: Callable[..., Native | None] | None = None
    """Gives the function that computes it as a kernel of its own, if there is one."""
    sequential: bool = False
    """Whether it is a step of a routine, and never part of a plan of kernels."""
    exact: Fact = False
    """Whether it has the same bits on every back end and in every schedule."""
    fallible: Fact = False
    """Whether evaluation can raise, depending on the values."""
    error: Callable[..., Exception] | None = None
    """Gives what to raise when its generated code fails."""
    safe_operands: Callable[..., dict[int, Any] | None] | None = None
    """Gives, by position, numbers that keep it from failing if they replace those operands."""
    calls_lapack: bool = False
    runs_users_code: bool = False
    """Whether it holds and calls a Python function, whose closure may pin any amount of memory."""
    mapped_axes: Callable[[Node, int | None], Sequence[int]] | None = None
    """`(node, position)` gives the axes that a library call treats as separate problems: those of
    its results, or of the operand at `position`."""
    graphs: Callable[..., Sequence[Any]] | None = None
    """`(**params)` gives the graphs that it holds. Its `numpy` rule then also takes `prepare`,
    which turns a graph into a function of arrays."""

    def __post_init__(self) -> None:
        OPS[self.name] = self
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        self._module = frame.f_globals["__name__"]  # whoever unpickles it may not have imported it

    def __call__(self, *inputs: Node, **params: Any) -> Node:
        shape, dtype = self.infer(*inputs, **params)
        return Node(self, inputs, params, shape, dtype)

    def key(self, node: Node) -> Hashable:
        """Return what, beside the op and the inputs, decides the value of `node`."""
        return params_key(node.params) if node.params else ()

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _op_named, (self.name, self._module)


def _op_named(name: str, module: str) -> Op:
    importlib.import_module(module)
    return OPS[name]


class MultiOp(Op):
    """A primitive with several results. Its node stands for them all, and `PICK` selects one."""

    def results(self, *inputs: Node, **params: Any) -> tuple[Node, ...]:
        whole = Node(self, inputs, params, (), BOOL)
        return tuple(
            Node(PICK, (whole,), {"index": index}, shape, dtype)
            for index, (shape, dtype) in enumerate(self.infer(*inputs, **params))
        )

    def __call__(self, *inputs: Node, **params: Any) -> Node:
        raise TypeError(f"{self.name} has several results: call its `results`")


PICK = Op(
    name="pick",
    infer=lambda whole, *, index: whole.op.infer(*whole.inputs, **whole.params)[index],
    numpy=lambda results, *, index: results[index],
    generated=True,
)

_serials = itertools.count(1)


def now() -> int:
    """Return a number that lies between the serials of all nodes so far and all later ones."""
    return next(_serials)


class Node:
    """One operation on the values of other nodes.

    `op`, `inputs`, `params`, `shape` and `dtype` define its value, which never changes. The first
    three do, when `redefine` gives it the same value in another way. The rest is bookkeeping:

    - `origin`: the user's line.
    - `serial`: grows with each node, so sorting by it puts inputs first, in the user's order.
    - `trace`: the innermost trace on whose parameters it depends.
    - `ledger`: belongs to whoever evaluates it.
    """

    __slots__ = (
        "__weakref__",
        "_claims",
        "_picks",
        "_token",
        "dtype",
        "inputs",
        "ledger",
        "op",
        "origin",
        "params",
        "serial",
        "shape",
        "trace",
    )

    def __init__(
        self,
        op: Op,
        inputs: tuple[Node, ...],
        params: dict[str, Any],
        shape: Shape,
        dtype: DType,
        origin: Origin | None = None,
    ) -> None:
        trace: Trace | None = None
        claims: list[object] = []
        for source in inputs:
            claims.append(source._token)
            if source.trace is not None and (trace is None or source.trace.start > trace.start):
                trace = source.trace
        self.op = op
        self.inputs = inputs
        self.params = params
        self.shape = shape
        self.dtype = dtype
        self.origin: Origin = origin or user_line()
        self.serial: int = next(_serials)
        self.trace: Trace | None = trace
        self.ledger: Any = None
        self._token: object = object()
        self._claims = claims
        self._picks: tuple[weakref.ref[Node], ...] = ()
        if op is PICK:
            inputs[0]._picks += (weakref.ref(self),)

    @property
    def users(self) -> int:
        """How many inputs of live nodes are this node.

        Each holds a reference to its token, so Python does the counting: atomically, also without
        the GIL, and with no finaliser for Ctrl-C to land in.
        """
        return sys.getrefcount(self._token) - _REFERENCES_WHEN_UNREAD

    def redefine(self, op: Op, params: dict[str, Any]) -> None:
        """Turn into a source that has the same value."""
        # In this order, a thread that sees the new op also sees its params.
        self.params = params
        self.op, self.inputs, self._claims = op, (), []

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    def with_inputs(self, inputs: Sequence[Node]) -> Node:
        """Return a new node that does the same to `inputs`, which have the same specs."""
        return Node(self.op, tuple(inputs), self.params, self.shape, self.dtype, self.origin)

    def picks(self) -> list[Node]:
        """Return the live results of a `MultiOp` node."""
        return [pick for ref in self._picks if (pick := ref()) is not None and pick.inputs]

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.dtype}{list(self.shape)}>"


_REFERENCES_WHEN_UNREAD = 0  # so that `users` can measure it, as it differs between Pythons
_REFERENCES_WHEN_UNREAD = Node(Op.__new__(Op), (), {}, (), BOOL, ("", 0)).users
