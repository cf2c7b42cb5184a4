"""The distributions that have a C function, and the parameters that each accepts."""

import ctypes
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.capture.library.draws import legacy
from lazyarr.ir.dtypes import FLOAT64, INT64, DType
from lazyarr.ir.equality import exact_equality
from lazyarr.ops.effects import CFunction


@exact_equality
class NativeDraw(NamedTuple):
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
    "gumbel": NativeDraw("gumbel", _last_unsigned),
    "laplace": NativeDraw("laplace", _last_unsigned),
    "logistic": NativeDraw("logistic", _last_unsigned),
    "poisson": NativeDraw("poisson", lambda lam: ~np.signbit(lam) & (lam < 1e9), result=INT64),
    "random": NativeDraw("standard_uniform"),
    "triangular": NativeDraw("triangular", lambda a, mode, b: (a <= mode) & (mode <= b) & (a < b)),
    "uniform": NativeDraw("uniform", _has_width, lambda low, high: (low, high - low)),
}
GENERATOR = SHARED | {
    "beta": NativeDraw("beta", _positive),
    "chisquare": NativeDraw("chisquare", _positive),
    "exponential": NativeDraw("exponential", _last_unsigned),
    "f": NativeDraw("f", _positive),
    "gamma": NativeDraw("gamma", lambda shape, scale: ~(np.signbit(shape) | np.signbit(scale))),
    "geometric": NativeDraw("geometric", lambda p: (p > 0) & (p <= 1), result=INT64),
    "lognormal": NativeDraw("lognormal", _last_unsigned),
    "normal": NativeDraw("normal", _last_unsigned),
    "pareto": NativeDraw("pareto", _positive),
    "power": NativeDraw("power", _positive),
    "rayleigh": NativeDraw("rayleigh", _last_unsigned),
    "standard_cauchy": NativeDraw("standard_cauchy"),
    "standard_exponential": NativeDraw("standard_exponential"),
    "standard_gamma": NativeDraw("standard_gamma", _last_unsigned),
    "standard_normal": NativeDraw("standard_normal"),
    "standard_t": NativeDraw("standard_t", _positive),
    "vonmises": NativeDraw("vonmises", _last_unsigned),
    "wald": NativeDraw("wald", _positive),
    "weibull": NativeDraw("weibull", _last_unsigned),
    "zipf": NativeDraw("zipf", lambda a: a > 1, result=INT64),
}
RANDOM_STATE = SHARED | {
    "exponential": NativeDraw("scaled_logarithm", _last_unsigned),
    "lognormal": NativeDraw("polar_lognormal", _last_unsigned),
    "normal": NativeDraw("polar_normal", _last_unsigned),
    "standard_normal": NativeDraw("polar"),
}
