"""What stands for a generator in the user's code."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch, operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.capture import context, ragged
from lazyarr.capture.context import guard, refuse, require
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.scopes import Scope
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.library.draws import c_functions, legacy, method_calls
from lazyarr.capture.library.draws.loans import Loan, Loans
from lazyarr.capture.library.passing import fix_numbers, for_each_type, leaves_of
from lazyarr.capture.memory import ordering
from lazyarr.capture.outside.guards import Attribute, Is, ResultOf, Source, TypeOf
from lazyarr.capture.outside.state import Outside
from lazyarr.capture.ragged import building, delayed, slices
from lazyarr.capture.ragged.nests import Counters, State, nest
from lazyarr.capture.ragged.stand_in import is_traced
from lazyarr.capture.values import numbers
from lazyarr.capture.values.callables import builtin_attribute
from lazyarr.capture.values.constness import is_constant
from lazyarr.capture.values.protocol import Arguments, Keywords
from lazyarr.ir.dtypes import FLOAT64, INT64, Shape
from lazyarr.ir.node import Node, Spec
from lazyarr.ir.trace import quietly
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.effects import FOREIGN, CFunction
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import constant

MAX_NATIVE_SIZE = 4096
"""For more numbers than this, a call of the method is as quick, and outside a loop as good."""
_BULK = 32
"""Fewer numbers than this are as quick one by one."""
_NOT_DRAWS = "bytes get_state multivariate_hypergeometric random_integers set_state spawn"
_CHANGE_STATE = ("seed", "set_state", "shuffle", "spawn")
_SCALED: dict[str, tuple[str, Callable[..., Any]]] = {
    "exponential": ("standard_exponential", lambda z, scale: scale * z),
    "lognormal": ("standard_normal", lambda z, mean, sigma: np.exp(mean + sigma * z)),
    "normal": ("standard_normal", lambda z, loc, scale: loc + scale * z),
    "uniform": ("random", lambda z, low, high: low + (high - low) * z),
}
"""The draws that NumPy makes from a standard one, so that they have derivatives."""
_Plan = tuple[CFunction, list[Node], Node | None]
"""A function, its arguments, and what to add to its result."""


@functools.cache
def _signature(is_legacy: bool, method: str) -> inspect.Signature:
    kind = np.random.RandomState if is_legacy else np.random.Generator
    signature = inspect.signature(getattr(kind, method))
    return signature.replace(parameters=list(signature.parameters.values())[1:])


class Borrowed(Outside):
    """A generator of random numbers, which a run borrows."""

    loan = Loan

    @functools.cached_property
    def _inputs(self) -> dict[str, Node]:
        return {}

    def marks(self) -> list[tuple[Node, int]]:
        """Return the addresses and lengths of the words that tell how far it has advanced."""
        if (words := self.loan(self.value).marked_words) is None:
            refuse("the state of its generator is not known")
        return [(self.input(name), count) for name, count in words.items()]

    def input(self, name: str) -> Node:
        """Return one of the integers of this generator's loan."""
        capture = context.current()
        sources, label = capture.sources, self.source.label
        loan = sources.derived(self.loan, self.source)
        if not self._inputs:
            capture.streams.append(self)
            loans = (sources.derived(x.loan, x.source) for x in capture.streams)
            sources.loans = sources.read(ResultOf(Loans, *loans), label).variable
        if name not in self._inputs:
            source = sources.read(Attribute(loan, name), label)
            self._inputs[name] = capture.input(source, Spec((), INT64))
        return self._inputs[name]


class Stream(Borrowed):
    """A `Generator` or a `RandomState`, which each call finds at `source`."""

    def __init__(self, value: Any, source: Source, is_static: bool = False) -> None:
        super().__init__(value, source)
        self.known_in: Scope | None = None
        """The scope in which `value` has the state that it will have there at every call."""
        self.is_legacy = type(value) is np.random.RandomState

    def attribute(self, name: str) -> Any:
        return builtin_attribute(self, name)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        def action(given: Arguments, keywords: Keywords) -> Any:
            if (drawn := self._known_draw(name, given, keywords)) is not None:
                return drawn
            sizes = [keywords.get("size"), *(given if name in ("rand", "randn", "random") else ())]
            if name == "shuffle" and (type(given[0]) is list or context.is_sequence(given[0])):
                refuse("it shuffles a list")
            if fix_numbers(leaves_of(sizes)):
                fix = functools.partial(dispatch.map_nested, int, Array)
                given = fix(given) if len(sizes) > 1 else given
                keywords = keywords | {"size": fix(sizes[0])} if "size" in keywords else keywords
            with quietly():
                return self.draw(name, given, keywords)

        return for_each_type(action, args, kwargs)

    def _known_draw(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        """Return a draw as a constant, if the state is known. In a transform it must be."""
        capture = context.current()
        if self.known_in is None and not capture.is_guarded and scopes.skips_effect():
            self.known_in = next(x for x in reversed(capture.scopes) if x.is_transform)
            self.value = copy.deepcopy(self.value)  # the run for the effects draws the same again
        is_known = self.known_in is scopes.innermost() and name not in _CHANGE_STATE
        if is_known and all(map(is_constant, leaves_of((args, kwargs)))):
            return adopted(getattr(self.value, name)(*args, **kwargs))
        if not capture.is_transformed:
            self.known_in = None
            return None
        if not is_known or name not in _SCALED:
            refuse("it draws inside a transformed function, with a state or parameters that vary")
        bound = _signature(self.is_legacy, name).bind(*args, **kwargs)
        bound.apply_defaults()
        *parameters, size = bound.arguments.values()
        standard, formula = _SCALED[name]
        size = operands.common_shape(*map(np.shape, parameters)) or None if size is None else size
        spread = parameters[-1] if name != "uniform" else parameters[1] - parameters[0]
        numbers.check(spread >= 0, ValueError)
        return formula(adopted(getattr(self.value, standard)(size)), *parameters)

    def draw(self, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Record a call of a method, and return its result."""
        if method.startswith("_") or method in _NOT_DRAWS.split():
            refuse(f"`{method}` of a random generator runs only in Python")
        context.token()
        if type(out := kwargs.get("out")) is Array and "size" not in kwargs and not self.is_legacy:
            drawn = self.draw(method, args, kwargs | {"out": None, "size": out.shape})
            if drawn.dtype != out.dtype or ordering.of(out) != ordering.of(drawn):
                refuse("it draws into an array of another dtype, or one that is not C-contiguous")
            out[...] = drawn
            return out
        if method in ("rand", "randn") and self.is_legacy and not kwargs:
            method, args = (
                {"rand": "random", "randn": "standard_normal"}[method],
                [tuple(args) or None],
            )
        elif method == "random_sample" and self.is_legacy:
            method = "random"
        bound = _signature(self.is_legacy, method).bind(*args, **kwargs)
        bound.apply_defaults()
        if method == "shuffle" and not isinstance(bound.arguments["x"], Array):
            refuse("it shuffles something other than an array of fixed shape")
        for name, x in bound.arguments.items():
            if x is None and bound.signature.parameters[name].default is not None:
                refuse(f"`{name}` of this draw is None")
        arguments = {name: _argument(name, value) for name, value in bound.arguments.items()}
        size = arguments.get("size")
        if size and any(map(is_traced, size)):
            return self._run_time_many(method, arguments)
        spec, kind = method_calls.result_type(self.value, method, arguments)
        if method == "choice" and (chosen := self._choice(arguments)) is not None:
            return wrap(chosen._node, kind)
        is_native = context.current().loop_depth or math.prod(spec.shape) <= MAX_NATIVE_SIZE
        if math.prod(spec.shape) >= _BULK and (drawn := self._in_bulk(method, arguments, spec)):
            value = drawn
        elif is_native and (plan := self._plan(method, arguments)):
            token, value = _called(context.token(), plan, spec.shape)
            context.set_token(token)
        else:
            value = method_calls.step(self.input("handle"), method, arguments, spec)
        if method == "shuffle":
            arguments["x"][...] = wrap(value)
        if method in ("permutation", "permuted") and len(spec.shape) > 1:
            is_indexed = method == "permutation" and arguments.get("axis")  # as in `x[:, order]`
            is_c = ordering.is_c_ordered(arguments["x"]) and not is_indexed
            return wrap(value) if is_c else ordering.laid_out(wrap(value), None)
        return None if method in ("seed", "shuffle") else wrap(value, kind)

    def marks(self) -> list[tuple[Node, int]]:
        self._guard_bits()
        return super().marks()

    def _in_bulk(self, method: str, arguments: dict[str, Any], spec: Spec) -> Node | None:
        """Return a draw that is one call of a function which fills an array, if there is one."""
        from lazyarr.capture.library.draws import bulk

        given = list(map(operands.as_array, method_calls.parameters_of(arguments).values()))
        standard, formula = _SCALED.get(method, (method, lambda z: z))
        if is_integer := method in method_calls.INTEGERS:
            standard = "integers"
        if method == "lognormal" or (is_integer and any(x.ndim for x in given)):
            return None  # the C library's `exp` has other bits than ours
        function = bulk.filler(self.value, standard)
        if function is None or not (plan := self._plan(method, arguments)):
            return None
        self._guard_bits()
        _, (state, *others), offset = plan
        if is_integer:
            low, span = (offset, others[0]) if self.is_legacy else others[:2]
            filling: _Plan = function, [state, span], low
        else:
            filling = function, [state], None
        token, value = _called(context.token(), filling, spec.shape)
        context.set_token(token)
        floats = (x.astype(FLOAT64) for x in given)
        return value if is_integer else operands.as_node(formula(wrap(value), *floats))

    def _guard_bits(self) -> None:
        guard(Is(TypeOf(Attribute(self.source, "_bit_generator")), type(self.value._bit_generator)))

    def _plan(self, method: str, arguments: dict[str, Any]) -> _Plan | None:
        """Check the parameters of a draw that has a C function, and return how to call that."""
        if method == "seed":
            return None
        given = list(map(operands.as_array, method_calls.parameters_of(arguments).values()))
        if method in method_calls.INTEGERS:
            is_plain = np.dtype(arguments["dtype"]) == INT64 and all(map(_is_integer, given))
            return self._integers(given, arguments.get("endpoint")) if is_plain else None
        if any(x.dtype.kind not in "iuf" for x in given):
            return None
        if method == "binomial" and not self.is_legacy and _is_integer(given[0]):
            n, p = given[0].astype(INT64), given[1].astype(FLOAT64)
            require(((n >= 0) & (p >= 0) & (p <= 1))._node)
            nodes = [self.input("address"), p._node, n._node, self.input("binomial")]
            return c_functions.c_function("binomial", INT64), nodes, None
        recipe = (c_functions.RANDOM_STATE if self.is_legacy else c_functions.GENERATOR).get(method)
        is_plain = np.dtype(arguments.get("dtype")) == FLOAT64
        if recipe is None or not is_plain or arguments.get("method", "zig") != "zig":
            return None
        given = [x.astype(FLOAT64) for x in given]
        if recipe.accepts is not None:
            _check(recipe, method_calls.parameters_of(arguments).values(), given)
        state = self.input("spare" if recipe.function in legacy.FUNCTIONS else "address")
        nodes = [x._node for x in (recipe.arguments(*given) if recipe.arguments else given)]
        return c_functions.c_function(recipe.function, recipe.result), [state, *nodes], None

    def _integers(self, bounds: list[Array], endpoint: Any) -> _Plan:
        low, high = (x.astype(INT64) for x in [wrap(constant(0, INT64)), *bounds][-2:])
        require((low <= high if endpoint else low < high)._node)
        span, state = (high - low - (0 if endpoint else 1))._node, self.input("address")
        if self.is_legacy:  # it masks and rejects, where a `Generator` uses Lemire's method
            return c_functions.c_function("interval", INT64), [state, span], low._node
        zero = constant(0, INT64)
        return (
            c_functions.c_function("bounded_uint64", INT64),
            [state, low._node, span, zero, zero],
            None,
        )

    def _choice(self, arguments: dict[str, Any]) -> Array | None:
        """Return a choice among equals, with replacement, which is a draw of integers."""
        options, size = arguments["a"], arguments["size"]
        is_simple = arguments["p"] is None and arguments["replace"] is True and size != ()
        if not is_simple or np.ndim(options) > 1 or 0 in (size or ()):
            return None
        count = len(options) if np.ndim(options) else options
        index = self.draw("randint" if self.is_legacy else "integers", [0, count, size], {})
        return options[index] if np.ndim(options) else index  # type: ignore[no-any-return]

    def _run_time_many(self, method: str, arguments: dict[str, Any]) -> ragged.Ragged:
        parameters = method_calls.parameters_of(arguments).values()
        plan = None if any(map(np.ndim, parameters)) else self._plan(method, arguments)
        if plan is None:
            refuse(f"how many numbers `{method}` draws is known only at run time")
        extents = building.extents_for(arguments["size"])

        def step(counters: Counters, state: State) -> State:
            token, value = _called(state[0], plan, ())
            return [token, delayed.put(state[1], value, list(counters.values()))]

        start = [context.token(), delayed.new_storage(extents, plan[0].result)]
        token, storage = nest(dict(enumerate(extent.length for extent in extents)), start, step)
        context.set_token(token)
        return ragged.Ragged(slices.owning(storage, extents))


def _argument(name: str, value: Any) -> Any:
    """Return a size as a tuple, and a parameter as a Python number or an `Array`."""
    if value is None:
        return None
    if name == "out" or ragged.is_ragged(value):
        refuse(f"`{name}` of this draw is an array to fill, or one of run-time shape")
    if name == "size":
        lengths = tuple(value) if type(value) in (tuple, list) else (value,)
        return lengths if any(map(is_traced, lengths)) else operands.as_shape(lengths)
    if name in method_calls.OPTIONS or type(value) in operands.NUMBERS:
        if not isinstance(value, bool | int | float | str | type | np.dtype):
            refuse(f"`{name}` of this draw is not a constant")
        return value
    if not isinstance(value, Array | np.ndarray | np.generic | list | tuple | range):
        refuse(f"`{name}` of this draw is a {type(value).__name__}")
    return operands.as_array(value)


def _is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu" and np.can_cast(x.dtype, INT64)


def _check(recipe: c_functions.NativeDraw, parameters: Any, floats: list[Array]) -> None:
    """Leave parameters that NumPy might refuse to Python. Constants are checked now."""
    assert recipe.accepts is not None
    is_known = not any(isinstance(x, Array) for x in parameters)
    values: list[Any] = list(map(np.float64, parameters)) if is_known else floats
    with np.errstate(all="ignore"):
        valid = functools.reduce(np.bitwise_and, map(np.isfinite, values), recipe.accepts(*values))
    require(operands.as_node(valid))


def _called(token: Node, plan: _Plan, shape: Shape) -> tuple[Node, Node]:
    function, arguments, offset = plan
    spread = (broadcast(x, shape) if x.shape else x for x in arguments)
    token, value = FOREIGN.results(token, *spread, function=function, shape=shape)
    return token, value if offset is None else scalar.ADD(value, broadcast(offset, shape))
