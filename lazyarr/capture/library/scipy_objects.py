"""SciPy's sparse matrices, which can be multiplied, and its distributions."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.api.arrays import sparse_operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import current, guard, refuse
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.library.float_modes import refuse_if_errors_raise
from lazyarr.capture.library.passing import for_each_type, leaves_of
from lazyarr.capture.library.rehearsal import warnings_as_breaks
from lazyarr.capture.memory import ordering
from lazyarr.capture.outside.guards import Equals, Item, ResultOf
from lazyarr.capture.outside.lifting import lift
from lazyarr.capture.values.callables import BuiltinMethod, Partial
from lazyarr.capture.values.constness import is_constant, natively
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.protocol import Arguments, Keywords, Rank, Symbolic, of, opened
from lazyarr.ir.trace import quietly

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

_METHODS = ("pdf", "pmf", "cdf", "sf", "ppf", "isf")
_JOINT = ("dirichlet", "multinomial", "multivariate_normal")


def class_for(value: Any) -> type[OutsideObject] | None:
    if sparse_operands.is_sparse(value):
        return SparseMatrix
    if (stats := sys.modules.get("scipy.stats")) is None:
        return None
    if isinstance(value, stats.rv_continuous | stats.rv_discrete):
        return Distribution
    if isinstance(value, stats.distributions.rv_frozen):
        return FrozenOutside
    name, _, form = type(value).__name__.rpartition("_")
    return {"gen": JointDistribution, "frozen": JointOutside}.get(form) if name in _JOINT else None


class SparseMatrix(OutsideObject):
    rank = Rank.MATRIX

    def attribute(self, name: str) -> Any:
        if name == "dot":
            return Partial(operator.matmul, (self,))
        if name != "shape":
            refuse(f"it reads `{name}` of a sparse matrix")
        return super().attribute(name)

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        from lazyarr.api.linalg import sparse

        array = b if a is self else a
        if name != "matmul" or type(array) is not Array:
            return super().operate(name, a, b, in_place)
        if self.assigned:
            refuse("it multiplies by a sparse matrix that it has changed")
        product = sparse.product(*self._parts, array, sparse_first=a is self)
        return ordering.laid_out(product, (0, 1) if a is self else (1, 0))

    @functools.cached_property
    def _parts(self) -> tuple[Any, Any]:
        from lazyarr.api.linalg import sparse

        layout, arrays = sparse.parts(self.value)
        if layout.format != self.value.format and self.value.format in ("bsr", "dia"):
            refuse("a conversion of this sparse matrix would miss writes: pass its `tocsr()`")
        sources = current().sources
        found = sources.derived(sparse.parts, self.source)
        guard(Equals(Item(found, 0), layout))
        inputs = sources.read(ResultOf(tuple, Item(found, 1)), self.source.label)
        return layout, lift(tuple(arrays), inputs)


class _WithDensity(OutsideObject):
    def attribute(self, name: str) -> Any:
        if name.removeprefix("log") not in _METHODS:
            return super().attribute(name)
        return self.own_attribute(name, lambda: BuiltinMethod(self, name))


def _standard_name(family: Any) -> str | None:
    """Return the name of the family in `scipy.stats` that this is, or is a true copy of."""
    standard: Any = getattr(sys.modules["scipy.stats"], family.name, None)
    is_same = type(family) is type(standard) and (family.a, family.b) == (standard.a, standard.b)
    return str(family.name) if is_same and family.badvalue != family.badvalue else None


def _in_c_order(result: Any) -> Any:
    return ordering.laid_out(result, ordering.c(result.shape)) if type(result) is Array else result


class Distribution(_WithDensity):
    """A family such as `scipy.stats.norm`."""

    @functools.cached_property
    def _name(self) -> str:
        name = _standard_name(self.value)
        if getattr(sys.modules["scipy.stats"], self.value.name, None) is self.value:
            self.pinned()
        else:  # each frozen distribution has a copy
            guard(Equals(ResultOf(_standard_name, self.source), name))
        return name or refuse(f"it uses {self.description}, which is no standard distribution")

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        from lazyarr.capture.library import densities

        densities.bound(self._name, [0, *args], kwargs)
        return Frozen(
            self, args, kwargs, lambda name, x: self.call_method(name, [x, *args], kwargs)
        )

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        from lazyarr.capture.library import densities

        def action(given: Arguments, keywords: Keywords) -> Any:
            if not all(map(is_constant, leaves_of((given, keywords)))):
                refuse_if_errors_raise(name)
                return _in_c_order(densities.call(self._name, name, given, keywords))
            if name.removeprefix("log") not in _METHODS:
                refuse(f"it calls the method `{name}` of {self.description}")
            with warnings_as_breaks(name):
                return adopted(natively(getattr(self.pinned(), name), *given, **keywords))

        return for_each_type(action, args, kwargs)


def _point(method: str, args: Arguments, kwargs: Keywords) -> Any:
    """Return the one argument of a frozen distribution's method."""
    name = "k" if method.endswith("pmf") and "k" in kwargs else "x"
    if len(args) + len(kwargs) != 1 or not kwargs.keys() <= {name}:
        refuse(f"it gives a frozen distribution's `{method}` more or less than a point")
    return args[0] if args else kwargs[name]


class FrozenOutside(_WithDensity):
    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        family, shapes, place = map(self.attribute, ("dist", "args", "kwds"))
        given = [_point(name, args, kwargs), *shapes]
        return of(family).call_method(name, given, of(place).whole())


@dataclass(eq=False)
class Frozen(Symbolic):
    """A distribution that the function has frozen."""

    maker: OutsideObject
    args: Arguments
    kwargs: Keywords
    evaluate: Callable[[str, Any], Any]
    """Takes the name of a method, and the point."""
    contents: list[Any] | None = None
    """What its arguments held, if SciPy computes with them as it freezes them."""
    description = "a frozen distribution"
    is_unique = True

    def attribute(self, name: str) -> Any:
        is_known = name.removeprefix("log") in _METHODS
        return BuiltinMethod(self, name) if is_known else super().attribute(name)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        return self.evaluate(name, _point(name, args, kwargs))

    def make(self, writer: Writer, name: str) -> None:
        if (then := self.contents) is not None:
            now = _contents(self.args, self.kwargs)
            if len(now) != len(then) or not all(map(operator.is_, now, then)):
                refuse("it keeps a frozen distribution, and changes what that was made from")
        args, kwargs = map(writer.value, (tuple(self.args), tuple(self.kwargs.items())))
        writer.lines.append(f"{name} = {writer.value(self.maker)}(*{args}, **dict({kwargs}))")


def _contents(args: Arguments, kwargs: Keywords) -> list[Any]:
    leaves = leaves_of(opened((tuple(args), kwargs)))
    return [x._cell.node if type(x) is Array else x for x in leaves]


def _joint(kind: type) -> Any:
    from lazyarr.capture.library import joint_densities

    return joint_densities.FAMILIES[kind.__name__.rpartition("_")[0]]


def _joint_density(family: Any, parts: Sequence[Any], method: str, x: Any) -> Any:
    if method.removeprefix("log") != family.density:
        refuse(f"`{method}` of a multivariate distribution is not compiled")
    refuse_if_errors_raise(method)
    with quietly():
        value = for_each_type(lambda given, _: family.logarithm(*given), (x, *parts), {})
        value = np.exp(value) if method == family.density else value
    kind = Kind.SCALAR if method == family.density else family.kind_of_logarithm
    return _in_c_order(wrap(value._node, Kind.ARRAY if value.ndim else kind))


class JointDistribution(_WithDensity):
    """A family of vectors, such as `scipy.stats.multivariate_normal`."""

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        family = _joint(self.kind)
        if "_process_parameters" in vars(self.pinned()):
            refuse(f"{self.description} belongs to a frozen distribution")
        with quietly():
            given, keywords = opened((tuple(args), kwargs))
            parts = family.prepared(*given, **keywords)
        density = functools.partial(_joint_density, family, parts)
        return Frozen(self, args, kwargs, density, _contents(args, kwargs))

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if not args and "x" not in kwargs:
            refuse(f"it gives `{name}` no point")
        keywords = dict(kwargs)
        x, *rest = args or [keywords.pop("x")]
        return self.call(rest, keywords).evaluate(name, x)


class JointOutside(_WithDensity):
    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        family = _joint(self.kind)
        source = current().sources.read(ResultOf(family.parts_of, self.source), self.source.label)
        if "parts" not in self.reads:
            self.reads["parts"] = lift(family.parts_of(self.value), source)
        if self.reads["parts"] is None or self.assigned:
            refuse(f"{self.description} is singular, changed, or made from a `Covariance`")
        return _joint_density(family, self.reads["parts"], name, _point(name, args, kwargs))
