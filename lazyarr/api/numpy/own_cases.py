"""NumPy's ufuncs whose special values are not the standard's, for captured code that calls them."""

import functools
from typing import Any

from lazyarr.api.arrays.arithmetic import elementwise
from lazyarr.api.standard.ufuncs import apply, ufunc
from lazyarr.ops.elementwise import POW, Elementwise
from lazyarr.ops.standard_cases import STANDARD_CASES


def _as_in_numpy(op: Elementwise) -> Any:
    def function(*values: Any, out: Any = None, **options: Any) -> Any:
        return apply(functools.partial(elementwise, op, as_numpy=True), out, options, *values)  # type: ignore[arg-type]

    function.__name__ = op.name
    return ufunc(op)(function)


UFUNCS = {op.ufunc: _as_in_numpy(op) for op in (POW, *STANDARD_CASES)}
