"""The distributions that have a C function, and the parameters that each accepts."""

import ctypes
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.array import Array
from lazyarr.capture.draws import legacy
from lazyarr.ir.dtypes import FLOAT64, INT64, DType
from lazyarr.ops.effects import CFunction


class Recipe(NamedTuple):
    """How a method draws one number."""

    function: str
    accepts: Callable[..., Any] | None = None
    """Whether finite parameters are valid. It may be too strict, since Python then has its say."""
    arguments: Callable[..., tuple[Array, ...]] | None = None
    """Gives the function's arguments, if they are not the method's parameters."""
    result: DType = FLOAT64


@functools.cache
def c_function(name: str, result: DType) -> CFunction:
    if name in legacy.FUNCTIONS:
        return CFunction(f"legacy_{name}", legacy.compiled(name).address, result)
    library = ctypes.CDLL(np.random._generator.__file__)
    address = ctypes.cast(library[f"random_{name}"], ctypes.c_void_p).value
    assert address is not None
    return CFunction(f"random_{name}", address, result)


def _last_unsigned(*parameters: Array) -> Any:
    return ~np.signbit(parameters[-1])


def _positive(*parameters: Array) -> Any:
    return functools.reduce(operator.and_, (x > 0 for x in parameters))


def _has_width(low: Array, high: Array) -> Any:
    return ~np.signbit(high - low) & (high - low < math.inf)


SHARED = {
    "gumbel": Recipe("gumbel", _last_unsigned),
    "laplace": Recipe("laplace", _last_unsigned),
    "logistic": Recipe("logistic", _last_unsigned),
    "poisson": Recipe("poisson", lambda lam: ~np.signbit(lam) & (lam < 1e9), result=INT64),
    "random": Recipe("standard_uniform"),
    "triangular": Recipe("triangular", lambda a, mode, b: (a <= mode) & (mode <= b) & (a < b)),
    "uniform": Recipe("uniform", _has_width, lambda low, high: (low, high - low)),
}
GENERATOR = SHARED | {
    "beta": Recipe("beta", _positive),
    "chisquare": Recipe("chisquare", _positive),
    "exponential": Recipe("exponential", _last_unsigned),
    "f": Recipe("f", _positive),
    "gamma": Recipe("gamma", lambda shape, scale: ~(np.signbit(shape) | np.signbit(scale))),
    "geometric": Recipe("geometric", lambda p: (p > 0) & (p <= 1), result=INT64),
    "lognormal": Recipe("lognormal", _last_unsigned),
    "normal": Recipe("normal", _last_unsigned),
    "pareto": Recipe("pareto", _positive),
    "power": Recipe("power", _positive),
    "rayleigh": Recipe("rayleigh", _last_unsigned),
    "standard_cauchy": Recipe("standard_cauchy"),
    "standard_exponential": Recipe("standard_exponential"),
    "standard_gamma": Recipe("standard_gamma", _last_unsigned),
    "standard_normal": Recipe("standard_normal"),
    "standard_t": Recipe("standard_t", _positive),
    "vonmises": Recipe("vonmises", _last_unsigned),
    "wald": Recipe("wald", _positive),
    "weibull": Recipe("weibull", _last_unsigned),
    "zipf": Recipe("zipf", lambda a: a > 1, result=INT64),
}
RANDOM_STATE = SHARED | {
    "exponential": Recipe("scaled_logarithm", _last_unsigned),
    "lognormal": Recipe("polar_lognormal", _last_unsigned),
    "normal": Recipe("polar_normal", _last_unsigned),
    "standard_normal": Recipe("polar"),
}
