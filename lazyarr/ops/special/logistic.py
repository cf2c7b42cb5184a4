"""The logistic function, and the products with logarithms that entropies are made of."""

import math

import numpy as np

from lazyarr.ops.elementwise import QUOTIENT, TRANSCENDENTAL
from lazyarr.ops.slopes import EXPIT
from lazyarr.ops.special.formula import by_slopes, formula
from lazyarr.ops.terms import Term, apply, exp, isnan, log, log1p, where

LOG_EXPIT = formula(
    "log_expit",
    lambda x: where(x < 0, x, -0.0) - log1p(exp(-abs(x))),
    by_slopes(lambda y, x: apply(EXPIT, -x)),
    cost=2 * TRANSCENDENTAL,
)

LOGIT = formula(
    "logit",
    lambda p: where(p < 0.25, log(p / (1 - p)), log1p((2 * p - 1) / (1 - p))),
    by_slopes(lambda y, p: 1 / (p * (1 - p))),
)

XLOGY = formula(
    "xlogy",
    lambda x, y: where(x.equals(0) & ~isnan(y), 0, x * log(y)),
    by_slopes(lambda out, x, y: log(y), lambda out, x, y: apply(QUOTIENT, x, y)),
)

XLOG1PY = formula(
    "xlog1py",
    lambda x, y: where(x.equals(0) & ~isnan(y), 0, x * log1p(y)),
    by_slopes(lambda out, x, y: log1p(y), lambda out, x, y: apply(QUOTIENT, x, 1 + y)),
)

ENTR = formula(
    "entr",
    lambda x: where(x < 0, -math.inf, where(x.equals(0), 0, -x * log(x))),
    by_slopes(lambda out, x: -1 - log(x)),
)


def _rel_entr(x: Term, y: Term) -> Term:
    quotient = x / y
    is_normal = (quotient > float(np.finfo(x.dtype).tiny)) & (quotient < math.inf)
    logarithm = log(where(is_normal, quotient, x)) - log(where(is_normal, 1, y))
    logarithm = where((quotient > 0.5) & (quotient < 2), log1p((x - y) / y), logarithm)
    inside = where((x <= 0) | (y <= 0), math.inf, x * logarithm)
    return where(isnan(x) | isnan(y), math.nan, where(x.equals(0) & (y >= 0), 0, inside))


REL_ENTR = formula(
    "rel_entr",
    _rel_entr,
    by_slopes(
        lambda out, x, y: 1 + log(apply(QUOTIENT, x, y)), lambda out, x, y: -apply(QUOTIENT, x, y)
    ),
    cost=100,
)
