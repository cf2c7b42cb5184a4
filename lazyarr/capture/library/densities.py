"""The densities of SciPy's commonest distributions, such as `norm.logpdf`, on traced arrays."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api import special
from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import refuse
from lazyarr.capture.values import numbers
from lazyarr.ir.dtypes import FLOAT64, INT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ops.special.beta import BETA_LOG_DENSITY


@exact_equality
class _Family(NamedTuple):
    """Its functions take the standardised value, and then the shape parameters."""

    shapes: tuple[str, ...]
    log_density: Callable[..., Any]
    support: Callable[[Any], Any]
    others: dict[str, Callable[..., Any]] | None = None


def _everywhere(z: Any) -> Any:
    return z == z


def _beta(z: Any, a: Any, b: Any) -> Any:
    return special.xlog1py(b - 1, -z) + special.xlogy(a - 1, z) - special.betaln(a, b)


def _exact_beta(*given: Any) -> Any:
    """SciPy's `pdf` keeps its digits at large shapes, though its `logpdf` does not."""
    return wrap(BETA_LOG_DENSITY(*map(operands.as_node, np.broadcast_arrays(*given))))


def _student(z: Any, df: Any) -> Any:
    return -special.betaln(df / 2, 0.5) - (np.log(df) + (df + 1) * np.log1p(z * z / df)) / 2


_FAMILIES = {
    "beta": _Family(("a", "b"), _beta, lambda z: (z >= 0) & (z <= 1)),
    "expon": _Family((), lambda z: -z, lambda z: z >= 0),
    "gamma": _Family(
        ("a",), lambda z, a: special.xlogy(a - 1, z) - z - special.gammaln(a), lambda z: z >= 0
    ),
    "norm": _Family(
        (),
        lambda z: -z * z / 2 - math.log(math.sqrt(2 * math.pi)),
        _everywhere,
        {
            "cdf": special.ndtr,
            "logcdf": special.log_ndtr,
            "sf": lambda z: special.ndtr(-z),
            "logsf": lambda z: special.log_ndtr(-z),
        },
    ),
    "poisson": _Family(
        ("mu",),
        lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1) - mu,
        lambda k: (k >= 0) & (np.floor(k) == k),
    ),
    "t": _Family(("df",), _student, _everywhere),
    "uniform": _Family((), lambda z: z * 0, lambda z: (z >= 0) & (z <= 1)),
}


def call(distribution: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Array:
    """Record a method of a distribution. A parameter that is not valid is left to SciPy."""
    name = distribution.name
    # Another instance of the same class may have another support.
    is_standard = distribution is getattr(sys.modules["scipy.stats"], name, None)
    family = _FAMILIES.get(name) if is_standard else None
    is_discrete = name == "poisson"
    density = "pmf" if is_discrete else "pdf"
    if family is None or method not in (density, f"log{density}", *(family.others or ())):
        refuse(f"`{name}.{method}` of scipy.stats is not compiled")
    names = ["x", *family.shapes, "loc", "scale"][: -1 if is_discrete else None]
    if not 0 < len(args) <= len(names) or not kwargs.keys() <= set(names[len(args) :]):
        refuse(f"it gives `{name}.{method}` other arguments than {', '.join(names)}")
    given = {"loc": 0, "scale": 1} | dict(zip(names, args)) | kwargs
    x, loc, scale, *shapes = (_real(given[key]) for key in ("x", "loc", "scale", *family.shapes))
    scale, *shapes = (parameter.astype(FLOAT64) for parameter in (scale, *shapes))
    for parameter in (scale, *shapes):
        numbers.check((parameter > 0) & np.isfinite(parameter))
    z = (x - loc) / scale  # integers are subtracted exactly, as in SciPy
    if family.others and method in family.others:
        value = family.others[method](z)
    else:
        log_density = _exact_beta if (name, method) == ("beta", "pdf") else family.log_density
        inside = log_density(z, *shapes) - np.log(scale)
        value = np.where(family.support(z) | np.isnan(z), inside, -np.inf)
        value = np.exp(value) if method == density else value
    return wrap(value._node, Kind.ARRAY if value.ndim else Kind.SCALAR)


def _real(value: Any) -> Array:
    array = operands.as_array(value)
    # For narrower types, SciPy computes some terms in single or half precision.
    if array.dtype not in (FLOAT64, INT64, np.int32):
        refuse(f"it gives {array.dtype} to a distribution of scipy.stats")
    return wrap(array._node, Kind.ARRAY)
