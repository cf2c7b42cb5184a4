"""A call of a generator's own method, as an ordered step between kernels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture import context
from lazyarr.capture.context import RunPlain, refuse
from lazyarr.capture.library.draws.loans import handed_back
from lazyarr.ir.dtypes import BOOL, FLOAT64, INT64, NDArray, as_dtype
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import MultiOp, Node, Spec

DISCRETE = frozenset(
    "binomial geometric hypergeometric logseries negative_binomial poisson tomaxint zipf".split()  # noqa: SIM905
)
INTEGERS = frozenset({"integers", "randint"})
_OF_VECTORS = frozenset(
    "choice dirichlet multinomial multivariate_normal permutation permuted shuffle".split()  # noqa: SIM905
)
OPTIONS = frozenset(
    "axis check_valid dtype endpoint method out replace shuffle size tol".split()  # noqa: SIM905
)
"""The arguments that are not parameters of a distribution."""


@exact_equality
class MethodDraw(NamedTuple):
    method: str
    constants: tuple[tuple[str, str, Any], ...]
    """Each has its name and its `repr`, which tells 1 from 1.0."""
    traced: tuple[tuple[str, Kind], ...]
    result: Spec

    def __repr__(self) -> str:
        return self.method


def _invoke(generator: Any, method: str, arguments: dict[str, Any]) -> Any:
    if method == "shuffle":
        shuffled = np.array(arguments["x"])
        generator.shuffle(**arguments | {"x": shuffled})
        return shuffled
    answer = getattr(generator, method)(**arguments)
    return True if answer is None else answer


def _draw(token: NDArray, handle: NDArray, *arrays: NDArray, call: MethodDraw) -> Sequence[NDArray]:
    arguments = {name: value for name, _, value in call.constants}
    for (name, kind), array in zip(call.traced, arrays):
        arguments[name] = array.item() if kind is Kind.WEAK else array[()]
    with handed_back(int(handle), seeds=call.method == "seed") as generator:
        value = np.asarray(_invoke(generator, call.method, arguments), order="C")
    if Spec(value.shape, value.dtype) != call.result:
        raise RunPlain
    return token, value


# Takes a token, the handle of a loan and the traced arguments. Gives the next token and the result.
DRAW = MultiOp(
    name="draw",
    infer=lambda token, *inputs, call: [token.spec, call.result],
    numpy=_draw,
    fallible=True,
)


def parameters_of(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in arguments.items() if name not in OPTIONS and x is not None}


def _stand_in(name: str, arguments: dict[str, Any]) -> Any:
    """Return valid values of the type of a traced argument."""
    value = arguments[name]
    if not isinstance(value, Array):
        return value
    if name == "a" and not value.ndim:  # the number of options to choose from
        weights = arguments["p"]
        return math.prod(arguments["size"] or ()) + 1 if weights is None else len(weights)
    if name == "cov":
        return np.eye(value.shape[-1])
    if name in ("p", "pvals"):
        return np.full(value.shape, 1 / max(value.shape[-1:] or [1]))
    if value.ndim or name == "n":
        return np.ones(value.shape, value.dtype)
    return value.__index__()  # it sets a shape


def result_type(generator: Any, method: str, arguments: dict[str, Any]) -> tuple[Spec, Kind]:
    """Return the type of what a method gives, or for `shuffle` of what it leaves."""
    if method == "seed":
        return Spec((), BOOL), Kind.WEAK
    if method in _OF_VECTORS:
        samples = {name: _stand_in(name, arguments) for name in arguments}
        sample = _invoke(type(generator)(np.random.PCG64(0)), method, samples)
        array = np.asarray(sample)
        kind = Kind.SCALAR if isinstance(sample, np.generic) else Kind.ARRAY
        is_number = type(sample) in operands.NUMBERS
        return Spec(array.shape, as_dtype(array.dtype)), Kind.WEAK if is_number else kind
    shape = operands.common_shape(*map(np.shape, parameters_of(arguments).values()))
    given = arguments.get("dtype", INT64 if method in DISCRETE else FLOAT64)
    if arguments["size"] is not None or shape:
        shape = shape if arguments["size"] is None else arguments["size"]
        return Spec(shape, as_dtype(given)), Kind.ARRAY
    if method in INTEGERS:
        return Spec(
            (), as_dtype(given)
        ), Kind.WEAK if given is int or given is bool else Kind.SCALAR
    return Spec((), INT64 if method in DISCRETE else FLOAT64), Kind.WEAK


def step(handle: Node, method: str, arguments: dict[str, Any], result: Spec) -> Node:
    """Record a call of a method, and return its result."""
    constants, traced, nodes = [], [], []
    for name, value in arguments.items():
        if isinstance(value, Array):
            if name in OPTIONS:
                refuse(f"`{name}` of `{method}` is known only at run time")
            traced.append((name, value._kind))
            nodes.append(value._node)
        else:
            constants.append((name, repr(value), value))
    call = MethodDraw(method, tuple(constants), tuple(traced), result)
    token, value = DRAW.results(context.token(), handle, *nodes, call=call)
    context.set_token(token)
    return value
