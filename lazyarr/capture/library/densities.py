"""The methods of SciPy's univariate distributions: arguments, supports and invalid parameters."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import ragged
from lazyarr.capture.context import current, refuse
from lazyarr.capture.library.families import CONTINUOUS, DISCRETE, Family, log_of
from lazyarr.capture.values import numbers
from lazyarr.capture.values.constness import is_constant
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.trace import quietly

# What each method gives below the support, and above it.
_BEYOND = {
    "pdf": (0.0, 0.0),
    "logpdf": (-np.inf, -np.inf),
    "cdf": (0.0, 1.0),
    "logcdf": (-np.inf, 0.0),
    "sf": (1.0, 0.0),
    "logsf": (0.0, -np.inf),
}
_WITH_INFINITE_SHAPES = ("t", "truncnorm")


def bound(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that a method of a family is given, by name."""
    family = CONTINUOUS.get(name) or DISCRETE.get(name)
    if family is None:
        refuse(f"`scipy.stats.{name}` is not compiled")
    needed = ["k" if name in DISCRETE else "x", *family.shapes.split()]
    names = [*needed, "loc"] if name in DISCRETE else [*needed, "loc", "scale"]
    given = dict(zip(names, args)) | kwargs
    if len(given) != len(args) + len(kwargs) or not {*needed} <= given.keys() <= {*names}:
        refuse(f"it gives `scipy.stats.{name}` other arguments than {', '.join(names)}")
    return {key: given[key] for key in names if key in given}


def call(name: str, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Record a method of the family that `scipy.stats` has under `name`."""
    is_discrete = name in DISCRETE
    form = method.replace("pmf", "pdf")
    if form not in _BEYOND or method.endswith("pdf" if is_discrete else "pmf"):
        refuse(f"`{name}.{method}` of scipy.stats is not compiled")
    given = bound(name, args, kwargs)

    def record(*values: Any) -> Array:
        with quietly(), np.errstate(all="ignore"):
            value = _evaluated(name, form, dict(zip(given, map(real, values))))
        node = operands.as_node(value)
        return wrap(node, Kind.ARRAY if node.shape else Kind.SCALAR)

    if not any(isinstance(x, ragged.Ragged) for x in given.values()):
        return record(*given.values())
    if not current().is_transformed:  # its checks would be of elements that are not there
        refuse(f"`{name}.{method}` needs a fixed shape, and this one is known only at run time")
    return ragged.apply(record, *given.values())


def real(value: Any) -> Any:
    """Return a traced array, or a NumPy scalar for a constant. As in SciPy, none is weak."""
    is_number = is_constant(value) and isinstance(value, int | float | np.number)
    array = np.asarray(value)[()] if is_number else wrap(operands.as_array(value)._node, Kind.ARRAY)
    if not isinstance(array, Array | np.number | np.bool) or array.dtype.kind not in "biuf":
        refuse("it gives a distribution of scipy.stats what is no real number")
    return array


def where_valid(value: Any, valid: Any) -> Any:
    """Leave to SciPy what is not `valid`. Under a transform it is NaN, and so are its slopes."""
    if not isinstance(valid, Array) and valid:
        return value
    if current().is_transformed or not isinstance(valid, Array):
        return value * np.where(valid, np.float32(1), np.float32(np.nan))
    numbers.check(valid)
    return value


def _evaluated(name: str, method: str, given: dict[str, Any]) -> Any:
    is_discrete = name in DISCRETE
    family = (DISCRETE if is_discrete else CONTINUOUS)[name]
    loc, scale = given.pop("loc", None), given.pop("scale", None)
    x, *shapes = given.values()
    for parameter in shapes if scale is None else (*shapes, scale):
        is_narrow = parameter.dtype.kind != "f" and parameter.dtype.itemsize < 4
        if is_narrow and not current().is_transformed:
            refuse(f"SciPy computes with a parameter of {parameter.dtype} in half precision")
    z = x.astype(FLOAT64) if loc is None else x - loc  # integers are subtracted exactly
    is_whole = (x if loc is None else z).dtype.kind != "f"
    scale = None if scale is None else where_valid(scale, scale > 0)
    z = (z if scale is None else z / scale).astype(FLOAT64)
    shapes = [shape.astype(FLOAT64) for shape in shapes]
    conditions = [family.valid(*shapes)] if family.valid else [shape > 0 for shape in shapes]
    conditions += [shape < np.inf for shape in shapes if name not in _WITH_INFINITE_SHAPES]
    low, high = family.support(*shapes) if callable(family.support) else family.support
    below, above = _BEYOND[method]

    if method.endswith("pdf"):
        value = _formula(family, method, is_discrete, z, *shapes)
        if scale is not None:
            scale = scale.astype(FLOAT64)
            value = value / scale if method == "pdf" else value - np.log(scale)
        ends = [(operator.le, low), (operator.ge, high)] if family.is_open else []
        ends = ends or [(operator.lt, low), (operator.gt, high)]
        gaps = [beyond(z, end) for beyond, end in ends if family.is_open or _may_be_finite(end)]
        if is_discrete and not is_whole:
            gaps.append(np.floor(z) < z)
        if is_discrete and not is_whole and not current().is_transformed:
            conditions.append(z != np.inf)
        if gaps:
            value = np.where(functools.reduce(operator.or_, gaps), below, value)
        if name == "bernoulli" and not is_whole:  # whose formula only tests the point
            conditions.append(z == z)
    else:
        value = _formula(family, method, is_discrete, np.floor(z) if is_discrete else z, *shapes)
        value = np.where(z < low if is_discrete else z <= low, below, value)
        value = np.where(z >= high, above, value)
        conditions += [z == z] if name == "betabinom" else []
    return functools.reduce(where_valid, conditions, value)


def _may_be_finite(end: Any) -> bool:
    return isinstance(end, Array) or bool(np.isfinite(end))


def _formula(family: Family, method: str, is_discrete: bool, *inputs: Any) -> Any:
    """Return a method within the support. One that has no formula follows as it does in SciPy."""

    def of(method: str) -> Any:
        if (formula := getattr(family, method)) is not None:
            return formula(*inputs)
        if method.startswith("log"):
            share, rest = ("cdf", "sf") if method == "logcdf" else ("sf", "cdf")
            return np.log(of(share)) if is_discrete else log_of(of(share), of(rest))
        return np.exp(of(f"log{method}")) if getattr(family, f"log{method}") else 1 - of("cdf")

    return of(method)
