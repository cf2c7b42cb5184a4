"""Factorisations, eigenvalues and determinants."""

from typing import NamedTuple

from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.linalg.matrices import as_read, matrices, raises
from lazyarr.ops.linalg.determinants import DET, SLOGDET
from lazyarr.ops.linalg.qr import QR
from lazyarr.ops.linalg.systems import CHOLESKY
from lazyarr.transforms.spectra import EIG, EIGH, SVD


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    """Return the lower (or `upper`) Cholesky factor, reading only that triangle of `x`."""
    return wrap(CHOLESKY(matrices(x, square=True), raises=raises(), upper=bool(upper)))


def det(x: Array, /) -> Array:
    """Return the determinant of each matrix."""
    return result(DET(matrices(x, square=True), raises=raises()))


def slogdet(x: Array, /) -> SlogdetResult:
    """Return the sign of each determinant, and the logarithm of its absolute value."""
    return SlogdetResult(*map(result, SLOGDET.results(matrices(x, square=True), raises=raises())))


def eig(x: Array, /) -> EigResult:
    """Return the eigenvalues, and the eigenvectors as columns. Both are always complex."""
    return EigResult(
        *map(wrap, EIG.results(matrices(x, square=True), raises=raises(), vectors=True))
    )


def eigvals(x: Array, /) -> Array:
    """Return the eigenvalues, in no particular order. They are always complex."""
    return wrap(EIG.results(matrices(x, square=True), raises=raises(), vectors=False)[0])


def _eigh(x: Array, triangle: str, *, vectors: bool) -> list[Array]:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    parts = EIGH.results(
        matrices(x, square=True), raises=raises(), upper=triangle in "Uu", vectors=vectors
    )
    return [wrap(part) for part in parts]


def eigh(x: Array, /, UPLO: str = "L") -> EigResult:
    """Return the ascending eigenvalues and the eigenvectors of Hermitian `x`, from one triangle."""
    return EigResult(*_eigh(x, UPLO, vectors=True))


def eigvalsh(x: Array, /, UPLO: str = "L") -> Array:
    """Return the ascending eigenvalues of Hermitian `x`, from one triangle."""
    return _eigh(x, UPLO, vectors=False)[0]


def qr(x: Array, /, mode: str = "reduced") -> QRResult | Array:
    """Return orthonormal Q and triangular R. "complete" makes Q square, and "r" gives R alone."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    parts = [wrap(part) for part in QR.results(matrices(x), raises=raises(), mode=mode)]
    return parts[0] if mode == "r" else QRResult(*parts)


def svd(
    x: Array, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    """Return U, S and Vh, or S alone unless `compute_uv`."""
    x = wrap(as_read(x, hermitian))
    if not compute_uv:
        return svdvals(x)
    mode = "complete" if full_matrices else "reduced"
    return SVDResult(*map(wrap, SVD.results(matrices(x), raises=raises(), mode=mode)))


def svdvals(x: Array, /) -> Array:
    """Return the singular values, in descending order."""
    return wrap(SVD.results(matrices(x), raises=raises(), mode="values")[0])
