"""The densities of SciPy's distributions of vectors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api import special
from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.api.linalg.triangular import solve_triangular
from lazyarr.capture.context import current, refuse
from lazyarr.capture.library.densities import real, where_valid
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import build
from lazyarr.ir.node import Node
from lazyarr.ops.linalg import systems
from lazyarr.ops.linalg.stacks import diagonal, hermitian
from lazyarr.ops.terms import Term, identity_like, log, on_terms, total
from lazyarr.transforms import Dual
from lazyarr.transforms.custom import CUSTOM_JVP

_EPS = float(np.finfo(float).eps)
_MAX_CONDITION = 0.5 / (1e6 * _EPS)
"""At twice this, SciPy takes a covariance for singular."""


@exact_equality
class JointFamily(NamedTuple):
    prepared: Callable[..., tuple[Any, ...]]
    """Takes the arguments that freeze it, and gives the *parts* that the density needs."""
    parts_of: Callable[[Any], tuple[Any, ...] | None]
    """Gives those of one that SciPy has frozen, if it can."""
    logarithm: Callable[..., Any]
    """Takes the point and the parts."""
    density: str = "pdf"
    kind_of_logarithm: Kind = Kind.SCALAR
    """Where it has no axes."""


def _floats(value: Any) -> Any:
    """As in SciPy, a frozen distribution shares an array that needs no conversion."""
    if type(value) is Array and value.ndim and value.dtype == FLOAT64:
        return value
    return operands.as_array(real(value)).astype(FLOAT64)


def _normal_parts(mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> tuple[Any, ...]:
    cov = _floats(1 if cov is None else cov)
    mean = _floats(np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else mean)
    size = mean.size
    if size == 1:
        mean, cov = mean.reshape(1), cov.reshape(1)
    if mean.ndim != 1 or cov.shape not in ((), (size,), (size, size)):
        refuse(f"a mean of shape {mean.shape} does not fit a covariance of shape {cov.shape}")
    is_full = cov.ndim == 2
    root: Any = np.linalg.cholesky(cov) if is_full else np.sqrt(np.broadcast_to(cov, (size,)))
    if allow_singular is not False or not current().is_transformed:
        inverse = solve_triangular(root, _floats(np.eye(size)), lower=True) if is_full else 1 / root
        fold = np.sum if is_full else np.max
        is_regular = fold(root * root) * fold(inverse * inverse) < _MAX_CONDITION
        root = where_valid(root, is_regular & np.isfinite(cov).all())
    return mean, root, cov.copy() if is_full else None, None


def _frozen_normal_parts(frozen: Any) -> tuple[Any, ...] | None:
    cov = frozen.cov_object
    whitening = getattr(cov, "_LP", None)
    if type(cov).__name__ != "CovViaPSD" or whitening is None or cov._rank != frozen.dim:
        return None
    return frozen.mean, whitening, None, cov._log_pdet


def _deviance(root: Term, white: Term) -> Term:
    return (white * white).sum(0) + 2 * log(diagonal(root)).sum(0)


@on_terms
def _solved_deviance(cov: Term, root: Term, gaps: Term) -> list[Term]:
    return [_deviance(root, systems.solve_triangular(root, gaps, upper=False, raises=False))]


def _deviance_rule(tangents: Sequence[Node | None], outs: Sequence[Node], *inputs: Node) -> Dual:
    """One inverse gives the slope in the covariance, where that of its root takes three solves."""
    (_, root, gaps), (by_cov, _, by_gaps) = map(Term, inputs), tangents
    if by_cov is None:
        white = systems.solve_triangular(root, gaps, upper=False, raises=False)
        pull, terms = systems.solve_triangular(root.T, white, upper=True, raises=False), []
    else:
        unit, change = identity_like(root, root.shape[0]), hermitian(Term(by_cov), upper=False)
        inverse = systems.solve_triangular(root, unit, upper=False, raises=False)
        pull = inverse.T @ (white := inverse @ gaps)
        terms = [((inverse.T @ inverse) * change).sum(0).sum(0) - (pull * (change @ pull)).sum(0)]
    tangent = total(*terms, 2 * (pull * Term(by_gaps)).sum(0) if by_gaps else None)
    return Dual([_deviance(root, white).node], [tangent.node])


def _normal(x: Any, mean: Any, root: Any, cov: Any, log_det: Any) -> Any:
    """`root` is that of `cov`, or of variances. Beside SciPy's `log_det`, it is of the inverse."""
    x, size = _floats(x), mean.size
    gaps = (x[:, None] if x.ndim == 1 and size == 1 else x) - mean
    if gaps.shape[-1] != size:
        refuse(f"points of shape {x.shape} do not fit a mean of {size} elements")
    if cov is not None:
        inputs = [y._node for y in (cov, root, gaps.reshape(-1, size).T)]
        function = build(_solved_deviance, [y.spec for y in inputs])
        (node,) = CUSTOM_JVP.results(*inputs, function=function, rule=_deviance_rule)
        deviance = wrap(node).reshape(gaps.shape[:-1])
    else:
        white = gaps / root if log_det is None else gaps @ root
        deviance = (white * white).sum(-1) + (
            2 * np.log(root).sum() if log_det is None else log_det
        )
    value = -0.5 * (size * math.log(2 * math.pi) + deviance)
    return np.squeeze(
        value if current().is_transformed else where_valid(value, np.isfinite(x).all())
    )


def _dirichlet_parts(alpha: Any) -> tuple[Any, ...]:
    if (floats := _floats(alpha)).ndim != 1:
        refuse("the parameters of a Dirichlet distribution are no vector")
    where_valid(floats, floats > 0)
    return (alpha if type(alpha) is Array else floats,)  # SciPy keeps one of any dtype


def _dirichlet(x: Any, alpha: Any) -> Any:
    x, alpha = operands.as_array(real(x)), _floats(alpha)
    if x.ndim not in (1, 2) or len(alpha) - len(x) not in (0, 1):
        refuse(f"points of shape {x.shape} do not fit {len(alpha)} parameters")
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
    powers = alpha - 1 if x.ndim == 1 else alpha[:, None] - 1
    inside = (x >= 0) & (x <= 1) & ((x > 0) | (powers >= 0)) & (powers > -1)
    # Outside a transform, SciPy's own sum decides. Inside, that of float32 may round otherwise.
    slack = max(1e-9, len(x) * np.finfo(np.result_type(x.dtype, np.float32)).eps)
    on_simplex = abs(x.sum(0) - 1) <= (slack if current().is_transformed else 1e-9)
    constant = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum()
    value = constant + special.xlogy(powers, x).sum(0)
    return np.squeeze(where_valid(value, inside.all(0) & on_simplex))


def _multinomial_parts(n: Any, p: Any) -> tuple[Any, ...]:
    given, p = real(p), _floats(p).copy()
    if not p.ndim:
        refuse("the probabilities of a multinomial distribution are no vector")
    slack = 10 * np.finfo(np.result_type(given.dtype, np.float32)).eps
    # SciPy warns of any other sum, and what it then does depends on its version.
    adds_up = abs(1 - p.sum(-1)) <= slack * (1000 if current().is_transformed else 0.5)
    n = np.trunc(_floats(n))
    is_valid = adds_up & ((p >= 0) & (p <= 1)).all(-1) & (n >= 0)
    where_valid(n, is_valid)
    return n, p, ~is_valid


def _multinomial(x: Any, n: Any, p: Any, is_invalid: Any) -> Any:
    x, n = _floats(x), _floats(n)
    if x.shape[-1:] != p.shape[-1:]:
        refuse(f"counts of shape {x.shape} do not fit probabilities of shape {p.shape}")
    value = special.gammaln(n + 1) + (special.xlogy(x, p) - special.gammaln(x + 1)).sum(-1)
    is_possible = ((x >= 0) & (np.floor(x) == x)).all(-1) & (x.sum(-1) == n)
    is_valid = ~operands.as_array(is_invalid) & np.isfinite(x).all(-1)
    return where_valid(np.where(is_possible, value, -np.inf), is_valid)


FAMILIES = {
    "dirichlet": JointFamily(_dirichlet_parts, lambda frozen: (frozen.alpha,), _dirichlet),
    "multinomial": JointFamily(
        _multinomial_parts, lambda x: (x.n, x.p, x.npcond), _multinomial, "pmf", Kind.ARRAY
    ),
    "multivariate_normal": JointFamily(_normal_parts, _frozen_normal_parts, _normal),
}
