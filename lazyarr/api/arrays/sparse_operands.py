"""Recognising a product with one of SciPy's sparse matrices, without importing SciPy."""

import sys
from types import FrameType
from typing import Any


def is_sparse(value: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(value) and value.ndim <= 2


def is_product_with(x: Any, caller: FrameType | None) -> bool:
    """Return whether `caller` is a sparse matrix that converts `x` in order to multiply it.

    SciPy leaves `matrix @ x` to `x` only if that conversion gives an object without axes.
    """
    if caller is None or caller.f_code.co_name != "_matmul_dispatch":
        return False
    return x.ndim in (1, 2) and is_sparse(caller.f_locals.get("self"))


def operate(name: str, left: Any, right: Any) -> Any:
    """Return the result of an operator if it is such a product, or else NotImplemented."""
    matrix, x = (left, right) if is_sparse(left) else (right, left)
    if not is_sparse(matrix) or x.ndim not in (1, 2):
        return NotImplemented
    if name == "matmul" or (name == "multiply" and sys.modules["scipy.sparse"].isspmatrix(matrix)):
        from lazyarr.api.linalg.sparse import parts, product  # few programs need it

        return product(*parts(matrix), x, sparse_first=matrix is left)
    return NotImplemented
