"""SciPy's sparse matrices, which can be multiplied, and its distributions."""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

from lazyarr.api.arrays import sparse_operands
from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import current, guard, refuse
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.library.passing import for_each_type, leaves_of
from lazyarr.capture.memory import ordering
from lazyarr.capture.outside.guards import Equals, Item, ResultOf
from lazyarr.capture.outside.lifting import lift
from lazyarr.capture.values.callables import BuiltinMethod, Partial
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.protocol import Arguments, Keywords, Rank
from lazyarr.ir.trace import quietly

_DENSITIES = ("pdf", "pmf", "cdf", "sf", "ppf", "isf")


def class_for(value: Any) -> type[OutsideObject] | None:
    if sparse_operands.is_sparse(value):
        return SparseMatrix
    stats = sys.modules.get("scipy.stats")
    is_family = stats is not None and isinstance(value, stats.rv_continuous | stats.rv_discrete)
    return Distribution if is_family else None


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


class Distribution(OutsideObject):
    """A family such as `scipy.stats.norm`."""

    def attribute(self, name: str) -> Any:
        is_density = name.removeprefix("log") in _DENSITIES
        return BuiltinMethod(self, name) if is_density else super().attribute(name)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        from lazyarr.capture.library import densities

        def action(given: Arguments, keywords: Keywords) -> Any:
            if not any(isinstance(x, Array) for x in leaves_of((given, keywords))):
                return adopted(getattr(self.pinned(), name)(*given, **keywords))
            with quietly():
                result = densities.call(self.pinned(), name, given, keywords)
            return ordering.laid_out(result, ordering.c(result.shape))

        return for_each_type(action, args, kwargs)
