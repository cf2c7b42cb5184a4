"""A use of every public function, for the derivative and batching tests."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import lazyarr as xp

V, M, T, S = (5,), (3, 4), (2, 3, 4), (3, 3)


class Case(NamedTuple):
    name: str
    function: Callable
    shapes: tuple
    domain: tuple
    is_complex: bool


CASES = []


def lookup(name):
    found = xp
    for part in name.split("."):
        found = getattr(found, part)
    return found


def case(names, *shapes, use=lambda f, *xs: f(*xs), domain=(-2, 2), both=False, only_complex=False):
    """Add `use(function, *arrays)` for each name: on reals, and with `both` on complex numbers."""
    for name in names.split():
        for is_complex in [True] if only_complex else [False, True][: 1 + both]:

            def function(*xs, name=name):
                return use(lookup(name), *xs)

            CASES.append(Case(name, function, shapes, domain, is_complex))


def given(*args, **kwargs):
    return lambda f, *xs: f(*xs, *args, **kwargs)


def listed(*args, **kwargs):
    return lambda f, *xs: f(xs, *args, **kwargs)


def written(write):
    def use(f, x, *others):
        x = x.copy()
        write(f, x, *others)
        return x

    return use


def with_nan(**kwargs):
    return lambda f, x: f(xp.where(np.eye(3, 4, dtype=bool), np.nan, x), **kwargs)


def positive_definite(a):
    return a @ xp.conj(a.mT) + xp.eye(a.shape[-1])


def phase_free(*vectors):
    return [xp.abs(x) for x in vectors]


REPEATED = np.array([2, 0, 2, -1, 1])
POSITIVE, UNIT = (0.3, 3), (0.1, 0.9)

# Elementwise.
case("abs cos cosh exp exp2 expm1 negative positive sign sin sinh square tanh", V, both=True)
case("asinh atan conj real sinc reciprocal angle round rint nan_to_num", V, both=True)
case("imag", V, only_complex=True)
case("log log1p log2 log10 sqrt", V, domain=POSITIVE, both=True)
case("acos asin atanh tan", V, domain=(-0.9, 0.9), both=True)
case("acosh", V, domain=(1.2, 3), both=True)
case("acosh asinh acos asin", V, domain=(-3, -1.2), only_complex=True)
case("cbrt ceil floor trunc fix fabs deg2rad rad2deg modf", V)
case("add subtract multiply divide", M, (4,), both=True)
case("atan2 copysign hypot logaddexp maximum minimum fmax fmin nextafter heaviside", M, (3, 1))
case("remainder fmod floor_divide divmod", V, V)
case("pow float_power", V, V, domain=POSITIVE, both=True)
case("pow", V, domain=POSITIVE, use=lambda f, x: [f(x, p) for p in (0, 1, 3, 5, -2, 0.5, 1.5, 2.5)])
case("pow", V, use=lambda f, x: f(2.0, x), both=True)
case("clip", V, (), use=lambda f, x, y: f(x, -1 + y / 4, 1 + y / 4))
case("where", V, V, use=lambda f, x, y: f(xp.real(x) > 0, x * y, y), both=True)
case("astype", V, use=given(np.complex128))
case("select", V, V, use=lambda f, x, y: f([x > 1, y > 0], [x * y, y], 2.0))
case("choose", V, V, use=lambda f, x, y: f(np.array([0, 1, 1, 0, 1]), [x, y]))

# Creation and rearrangement.
case("asarray asanyarray array ascontiguousarray copy", (), (), use=lambda f, x, y: f([x, y * x]))
case("tril triu matrix_transpose transpose flip fliplr flipud ravel rot90 diag diagflat", M)
case("atleast_1d atleast_2d atleast_3d diag vander unstack", V)
case("diagonal trace linalg.diagonal linalg.trace", T)
case("full", (), use=lambda f, x: f((2, 3), x))
case("full_like", V, ())
case("linspace logspace", (), (), use=given(4), domain=(-1, 1))
case("meshgrid broadcast_arrays", (3,), (1,))
case("broadcast_to", (3, 1), use=given(T))
case("concat stack hstack vstack dstack column_stack", M, M, use=listed(), both=True)
case("block", M, M, use=lambda f, x, y: f([[x, y], [y, x]]))
case("expand_dims", M, use=given(axis=1))
case("squeeze", (3, 1), use=given(axis=1))
case("moveaxis swapaxes rollaxis", T, use=given(2, 0))
case("permute_dims", T, use=given((1, 2, 0)))
case("reshape resize tile", M, use=given((2, 6)))
case("repeat roll", M, use=given(2, axis=1))
case("repeat", (3,), use=given(np.array([2, 0, 3])))
case("split array_split hsplit vsplit dsplit", (2, 2, 4), use=given(2))
case("sliding_window_view", V, use=given(3))
for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
    case("pad", M, use=given(2, mode=mode))
case("append", V, M)
case("delete", V, use=given([1, 3]))
case("insert", V, (), use=lambda f, x, y: f(x, 2, y))
case("join_dims", T, use=given(1))
case("split_dims", M, use=given((2, 2), 1))
case("pack", M, (), (0,), use=lambda f, *xs: f(*xs)[0])
case("unpack", V, use=given([(2, 2), (), (0,)]))

# Indexing and writes.
case("take", M, use=given(REPEATED, axis=1), both=True)
case("take_along_axis", M, use=given(np.array([[0, 0], [3, 1], [2, 2]]), axis=1))
case("take", M, V, use=lambda f, x, y: f(x, xp.astype(xp.abs(y), xp.int64), axis=0))
for key in (np.s_[1], np.s_[::-1, 1::2], np.s_[:, None, -1], np.s_[::-1], np.s_[2:2],
            (REPEATED, REPEATED), np.s_[:, REPEATED], np.eye(3, 4, dtype=bool)):  # fmt: skip
    shape = np.zeros(M)[key].shape
    case("Array.__getitem__", M, use=lambda f, x, key=key: f(x, key))
    case("Array.__setitem__", M, shape, use=written(lambda f, x, y, key=key: f(x, key, y)))
case("Array.__setitem__", M, V, use=written(lambda f, x, y: f(x.T, (xp.astype(y, int), 1), y)))
case("add.at subtract.at multiply.at divide.at maximum.at minimum.at", (3,), V,
     use=written(lambda f, x, y: f(x, REPEATED, y)), domain=POSITIVE)  # fmt: skip
case("add.accumulate multiply.accumulate maximum.accumulate minimum.accumulate", (7, 2))
case("put", M, V, use=written(lambda f, x, y: f(x, REPEATED, y)))
case("put_along_axis", V, V, use=written(lambda f, x, y: f(x, REPEATED, y, 0)))
case("putmask", V, V, use=written(lambda f, x, y: f(x, y > 0, y)))
case("copyto", M, (4,), use=written(lambda f, x, y: f(x, y)))
case("fill_diagonal", S, (3,), use=written(lambda f, x, y: f(x, y)))

# Reductions and statistics.
for axis in (None, 1, (0, 2)):
    case("sum prod mean", T, use=given(axis=axis), both=True, domain=(-1.5, 1.5))
    case("max min std var ptp median", T, use=given(axis=axis))
case("cumulative_sum cumulative_prod cumsum cumprod diff", (2, 6), use=given(axis=1), both=True)
case("nanmax nanmin nanmean nanprod nanstd nansum nanvar nanmedian", M, use=with_nan(axis=1))
case("nancumsum nancumprod", M, use=with_nan(axis=1))
case("nanquantile nanpercentile", M, use=with_nan(q=0.3, axis=1))
case("quantile percentile", M, use=given(0.3, axis=1))
case("sort cov corrcoef gradient ediff1d trapezoid unwrap", M)
case("sort", M, use=given(axis=0, descending=True))
case("average", V, V, use=lambda f, x, w: f(x, weights=w), domain=POSITIVE)
case("convolve correlate polyval", V, (3,), both=True)
case("interp", V, (4,), (4,), use=lambda f, x, at, y: f(x, xp.sort(at), y))
case("bincount", V, use=lambda f, w: f(np.abs(REPEATED), w, minlength=4))
case("histogram", V, V, use=lambda f, x, w: f(x, 3, (-2, 2), weights=w)[0])

case("histogram2d", V, V, V, use=lambda f, x, y, w: f(x, y, 2, [(-2, 2)] * 2, weights=w)[0])
case("partition", V, use=lambda f, x: f(x, 2)[2])
case("piecewise", V, use=lambda f, x: f(x, [x > 0], [xp.sin, xp.square]))
case("apply_along_axis", M, use=lambda f, x: f(xp.prod, 1, x))

# Products.
for shapes in [(M, (4, 2)), (T, (4, 2)), ((5, 3), T), (M, (4,)), ((3,), T), (V, V), (T, (2, 4, 1))]:
    case("matmul", *shapes, both=True)
case("dot inner outer kron vdot vecdot linalg.outer", V, V, both=True)
case("cross linalg.cross", (2, 3), (3,))
case("tensordot", T, M)
case("einsum", T, M, S, use=lambda f, *xs: f("bij,kj,kk->bi", *xs))
case("linalg.multi_dot", S, M, (4,), use=listed())

# Linear algebra. Vectors are defined only up to a phase.
case("linalg.det linalg.inv linalg.slogdet linalg.cond", (2, 3, 3), both=True)
case("linalg.solve", S, (3, 2), both=True)
case("linalg.solve", S, (3,))
case("linalg.matrix_power", S, use=lambda f, a: (f(a, 3), f(a, -1)))
case("linalg.cholesky linalg.eigvalsh", S, use=lambda f, a: f(positive_definite(a)), both=True)
case("linalg.eigh", S, use=lambda f, a: phase_free(*f(positive_definite(a))), both=True)
case("linalg.eig", S, use=lambda f, a: phase_free(*f(a)), both=True)
case("linalg.eigvals", S, both=True)
case("linalg.expm", S, both=True, domain=(-1, 1))
case("linalg.solve_triangular", S, (3, 2), both=True, domain=(1, 2))
case("linalg.cho_factor", S, use=lambda f, a: xp.triu(f(positive_definite(a))[0]), both=True)
case("linalg.cho_solve", S, (3,), use=lambda f, a, b: f((a, True), b), both=True, domain=(1, 2))
for shape in (S, M, (4, 3)):
    case("linalg.qr linalg.svdvals linalg.pinv", shape, both=True)
    case("linalg.svd", shape, use=lambda f, a: phase_free(*f(a, full_matrices=False)), both=True)
case("linalg.lstsq", (4, 3), (4,), use=lambda f, a, b: f(a, b)[0])
case("linalg.norm linalg.vector_norm", V, both=True,
     use=lambda f, x: [f(x, ord=p) for p in (1, 2, 3, -1, np.inf)])  # fmt: skip
case("linalg.norm linalg.matrix_norm", M, both=True,
     use=lambda f, x: [f(x, ord=p) for p in ("fro", "nuc", 1, 2, np.inf)])  # fmt: skip

# Fourier transforms.
case(
    "fft.fft fft.ifft fft.fft2 fft.ifft2 fft.fftn fft.ifftn fft.fftshift fft.ifftshift",
    M,
    both=True,
)
case("fft.rfft fft.rfft2 fft.rfftn fft.ihfft", M)
case("fft.irfft fft.irfft2 fft.irfftn fft.hfft", M, only_complex=True)
for n in (3, 7, 8):
    case("fft.rfft", V, use=given(n=n, norm="ortho"))
    case("fft.fft fft.irfft", V, use=given(n=n, norm="forward"), only_complex=True)

# Special functions.
case("special.erf special.erfc special.expit special.ndtr special.log_ndtr", V)
case("special.logsumexp special.softmax special.log_softmax", M, use=given(axis=1))
case("special.erfinv special.ndtri special.logit special.entr", V, domain=UNIT)
case("special.gamma special.gammaln special.digamma special.psi", V, domain=POSITIVE)
case("special.erfcx special.log_expit special.i0 special.i0e special.i1 special.i1e", V)
case("special.gammainc special.gammaincc special.stdtr", V, V, domain=POSITIVE)
case("special.beta special.binom special.poch special.kl_div", V, V, domain=POSITIVE)
case("special.boxcox special.boxcox1p special.inv_boxcox special.inv_boxcox1p", V, V, domain=UNIT)
case("special.huber special.pseudo_huber", V, V, domain=POSITIVE)
case("special.exprel special.expm1 special.softplus special.rgamma special.gammasgn", V)
case("special.erfcinv special.log1p special.exp1 special.expi special.zeta", V, domain=UNIT)
case("special.multigammaln", V, use=lambda f, x: f(x + 1, 3), domain=POSITIVE)
case("special.polygamma", V, use=lambda f, x: f(2, x), domain=POSITIVE)
case("special.betaln special.rel_entr special.xlogy special.xlog1py", V, V, domain=POSITIVE)
# In its first two arguments it has first derivatives only, which its own tests check.
case("special.chdtr special.chdtrc", V, V, domain=POSITIVE)
case("special.betainc special.betaincc", V, use=lambda f, x: f(2.5, 0.7, x), domain=UNIT)

# These have no derivative, but must batch, and must not stop that of what is built on them.
case("argmax argmin argsort nanargmax nanargmin count_nonzero all any linalg.matrix_rank "
     "isfinite isinf isnan isneginf isposinf iscomplex isreal signbit logical_not "
     "zeros_like ones_like", M, use=lambda f, x: f(x) * xp.sum(x))  # fmt: skip
case("equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor "
     "isclose isin", V, V, use=lambda f, x, y: f(x, y) * x)  # fmt: skip
case("argpartition", V, use=lambda f, x: x[f(x, 2)[2]])
case("lexsort", V, V, use=lambda f, x, y: x[f((x, y))])
case("searchsorted", V, V, use=lambda f, x, y: f(xp.sort(x), y) * x)
case("digitize", V, use=lambda f, x: f(x, np.array([-1.0, 0.0, 1.0])) * x)

EXCLUDED = {
    "takes no floating-point array": """
        arange empty empty_like eye ones zeros identity indices ix_ ndarray tri fromfunction
        unravel_index fft.fftfreq fft.rfftfreq bitwise_and bitwise_invert bitwise_left_shift
        bitwise_or bitwise_right_shift bitwise_xor bitwise_not invert left_shift right_shift
        ravel_multi_index diag_indices_from tril_indices_from triu_indices_from""",
    "gives no array": """
        can_cast finfo iinfo isdtype result_type broadcast_shapes iscomplexobj isrealobj isscalar
        may_share_memory shares_memory ndim shape size allclose array_equal config explain
        load_ipython_extension""",
    "needs values": """
        compute from_dlpack to_dask nonzero unique_all unique_counts unique_inverse
        unique_values""",
    "takes a function, and has tests of its own": """
        callback vectorize checkpoint custom_vjp custom_jvp stop_gradient grad value_and_grad
        jvp vjp jacobian hessian vmap jit cond scan while_loop""",
}
