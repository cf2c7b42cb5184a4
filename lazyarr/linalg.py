"""Linear algebra: the standard's `linalg` extension, with NumPy's additions."""

import numpy as _numpy
from numpy.linalg import LinAlgError

from lazyarr.api import overrides as _overrides
from lazyarr.api.linalg.factorisations import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    slogdet,
    svd,
    svdvals,
)
from lazyarr.api.linalg.norms import cond, matrix_norm, norm, vector_norm
from lazyarr.api.linalg.products import cross, diagonal, expm, matrix_power, multi_dot, outer, trace
from lazyarr.api.linalg.systems import inv, lstsq, matrix_rank, pinv, solve
from lazyarr.api.linalg.triangular import cho_factor, cho_solve, solve_triangular
from lazyarr.api.numpy import fallback as _fallback
from lazyarr.api.standard.linear_algebra import matmul, matrix_transpose, tensordot, vecdot

__all__ = [
    "LinAlgError",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

_overrides.share(globals(), _numpy.linalg)


def __getattr__(name: str) -> object:
    return _fallback.numpy_name(_numpy.linalg, name)
