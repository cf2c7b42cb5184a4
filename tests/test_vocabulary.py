"""NumPy's vocabulary: each line of a table is run by NumPy and by lazyarr, and must agree."""

# ruff: noqa: E501

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr
from tests.sources import execute

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

rng = np.random.default_rng(0)
INPUTS = {
    "v": rng.normal(size=7),
    "w": rng.uniform(0.5, 2, size=7),
    "long": rng.normal(size=50),
    "m": rng.normal(size=(4, 7)),
    "sq": rng.normal(size=(4, 4)),
    "t": rng.normal(size=(2, 3, 4)),
    "f": rng.normal(size=(4, 7)).astype(np.float32),
    "z": rng.normal(size=7) + 1j * rng.normal(size=7),
    "i": np.array([3, 0, 5, 3, 1, 6, 3]),
    "small": np.array([100, -7, 120, 3, -128, 0, 9], np.int8),
    "b": np.array([True, False, True, True, False, False, True]),
    "odd": np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 2.5, -1.5]),
    "gappy": np.array([[1, np.nan, 3, 8], [np.nan] * 4, [4, -2, np.nan, 0.5], [7, 1, 2, 2]]),
    "knots": np.array([-1.0, -0.5, 0.1, 0.2, 0.9, 1.0, 3.0]),
    "none": np.zeros(0),
}

# These record lazily, so they also run while tracing.
LAZY = """
m.sum(0), m.mean(1), m.std(ddof=1), m.var(0), m.min(), m.max(1), m.prod(0), b.any(), b.all()
m.argmin(), m.argmax(1), m.cumsum(), m.cumprod(1), m.clip(0, 1), m.dot(v), z.conj(), +z.real, +z.imag
m.reshape(7, 4), m.reshape((-1, 2), order="F"), t.transpose(), t.transpose(1, 0, 2), m.ravel("F")
m.flatten(), m[:1].squeeze(), m.astype(int), m.copy(), m.round(1), t.swapaxes(0, -1), v.take(i)
v.repeat(2), m.argsort(), m.diagonal(1), sq.trace(), knots.searchsorted(v), m.flat[3:9], v.imag
m.nbytes, f.itemsize, np.shape(m), np.ndim(2.0), np.size(t, 1), np.shape([v, v]), np.isscalar(v[0])
np.iscomplexobj(z), np.isrealobj(z), isinstance(v, np.ndarray), isinstance(v[0], np.ndarray)
np.shares_memory(v[::2], v[1::2]), np.shares_memory(m.T, m[1]), np.may_share_memory(v, v + 1)
np.array([v, w]), np.array(v, np.single, ndmin=2), np.copy(m), np.ascontiguousarray(m.T)
np.ndarray((2, 3), np.int_).shape, np.identity(3), np.tri(3, 4, -1), np.tri(2, dtype=np.bool_)
np.diag(v), np.diag(odd, 2), np.diag(i, -1), np.diag(m, -1), np.diag(m, 9), np.diagflat(sq[:2, :2])
np.vander(v, 3), np.vander(small, increasing=True), np.indices((2, 3)), np.indices((2, 3), sparse=True)
np.fromfunction(lambda i, j: i * 2 + j, (2, 3)), m[np.ix_(i[:2] % 4, i)], np.logspace(0, 2, 5)
np.mgrid[0:2, 1:2:3j], np.mgrid[0:1:0.25], np.ogrid[:2, :3], np.r_[0, v, 1:3], np.r_[f[0], 1.5]
np.c_[v, w], np.c_[m.T, i], v[np.s_[1:3]], np.double(i), np.zeros(2, np.intp)
np.absolute(z), np.arcsin(v), np.arctan2(v, w), np.power(w, v), np.mod(v, w), np.invert(i)
np.cbrt(v), np.exp2(v), np.fabs(i), np.rint(odd), np.rint(i), np.fix(v), np.fmod(v, w), np.fmod(i, 2)
np.deg2rad(i), np.degrees(f), np.sinc(odd), np.sinc(i), np.angle(z), np.angle(v, deg=True)
np.heaviside(odd, 0.5), np.fmax(odd, v), np.fmin(v, odd), np.fmax(f, 0), np.float_power(i, 2)
np.divmod(i, 2), np.modf(odd), np.fmax.reduce(gappy), np.power.outer(w, i), np.amax(m, 0)
np.ravel(m.T), np.transpose(t, (1, 2, 0)), np.rollaxis(t, 2), np.rollaxis(t, 0, 3), np.fliplr(m)
np.flipud(m), np.rot90(m), np.rot90(t, -1, (2, 0)), np.rot90(m, 2), np.diagonal(t, -1, 2, 0)
np.atleast_1d(v[0], v), np.atleast_2d(v), np.atleast_3d(v[0], v, m), np.concatenate([m, m], None)
np.hstack([v, 1, i]), np.hstack([m, sq]), np.vstack([m, v]), np.dstack([m, m]), np.column_stack([v, m.T])
np.block([[sq, m], [v[:4], v]]), np.block([v, 1]), np.resize(v, (3, 5)), np.resize(none, 2)
np.split(m, 2), np.split(v, [2, 5, 9]), np.array_split(m, 3, -1), np.hsplit(sq, 2), np.vsplit(m, [1])
np.dsplit(t, 2), np.append(m, v), np.append(m, [v], 0), np.delete(m, 1, 0), np.delete(v, [0, -1])
np.delete(m, np.s_[::2]), np.insert(v, 1, 9), np.insert(v, [4, 1, 1], w[:3]), np.insert(v, -1, w)
np.insert(m, 1, sq[0], 1), np.insert(m, [1], sq[:, :2], 1), np.insert(i, np.s_[1:5:2], 2.5)
np.pad(m, 1), np.pad(m, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))), np.pad(i, 1, constant_values=2.5)
np.pad(m, (1, 2), "edge"), np.pad(m, (3, 2), "reflect"), np.pad(m, (0, 3), "symmetric"), np.pad(m, 2, "wrap")
np.pad(v, (9, 16), "reflect"), np.pad(v, 8, "wrap"), np.pad(v[:1], 2, "reflect"), np.pad(v, 0), np.pad(none, 1)
np.select([v > 1, v > 0], [w, 2], -1), np.select([b], [f[0]]), np.choose(i % 2, [v, 0])
np.dot(m, v), np.dot(sq, m), np.dot(2.0, f), np.dot(t, t.mT), np.dot(b, b), np.dot(small, small)
np.inner(m, m), np.inner(t, sq), np.vdot(z, z * w), np.outer(m[:1], i), np.trace(t, 1, 1, 2)
np.kron(sq, m), np.kron(v, t), np.cross(t[..., :3], v[:3]), np.cross(m[:3], m[1:], axis=0)
np.einsum("ij,jk", sq, m), np.einsum("ii", sq), np.einsum("ii->i", sq), np.einsum("ij->ji", m)
np.einsum("i,i", v, z), np.einsum("i,j", v, i), np.einsum("ij,ij->j", m, f), np.einsum("i->", small)
np.einsum("...j,jk->...k", t, m), np.einsum("bij,bkj->kbi", t, t), np.einsum("ij,ij->i", m, m[:1])
np.einsum("ab,bc,c,de->a", sq, m, v, sq, optimize=True), np.einsum(sq, [0, 1], m, [1, 2], [2, 0])
np.einsum("iji,k->jk", t[:, :, :2], v), np.einsum(",i", 2, v), np.einsum("i,i", b, b), np.einsum("i,i", none, none)
np.interp(v * 2, knots, w), np.interp(odd, knots, w, -1, 9), np.interp(knots, knots, odd), np.interp(0.15, knots, z)
np.interp(v, knots, odd), np.interp(long, knots, w, period=2.3), np.interp(v, [0], [1], 5)
np.gradient(m), np.gradient(i, 0.5), np.gradient(f, 2, 0.1, edge_order=2), np.gradient(v[:2])
np.gradient(m, knots, axis=1), np.gradient(v, knots, edge_order=2), np.gradient(small)
np.trapezoid(m), np.trapezoid(m.T, knots, axis=0), np.trapezoid(m, f), np.trapezoid(i, dx=0.1)
np.ediff1d(m, 1, [2, 3]), np.unwrap(m * 5), np.unwrap(i, period=4), np.unwrap(i * 3, period=5), np.polyval(v, m), np.polyval([1, 2], 3)
np.convolve(v, w[:3]), np.convolve(w[:4], v, "same"), np.convolve(v, w, "valid"), np.convolve(i, 2)
np.convolve(long, long[:20], "same"), np.convolve(v, odd[1:4]), np.convolve(small, small), np.convolve(b, b[:2])
np.correlate(v, z[:3]), np.correlate(z[:4], z, "same"), np.correlate(z[:2], v, "full"), np.correlate(v, w[:2], "same")
np.lib.stride_tricks.sliding_window_view(m, (2, 3)), np.lib.stride_tricks.sliding_window_view(t, 2, 1).max(-1)
np.cumsum(m, 1), np.cumsum(small), np.cumprod(v[0]), np.ptp(m, 1), np.average(i), np.average(m, 1, w, True)
np.average(t, (2, 0), sq[:, :2] ** 2, keepdims=True), np.average(i, weights=i), np.average(m, 0, returned=True)
np.cov(m), np.cov(v), np.cov(v, z), np.cov(f, rowvar=False, bias=True), np.cov(m, fweights=i, aweights=w)
np.cov(m[:1], rowvar=False, ddof=0), np.corrcoef(m), np.corrcoef(v, z), np.corrcoef(v)
np.median(m), np.median(f, 1), np.median(t, (0, 2), keepdims=True), np.median(small[:4]), np.median(gappy, 1)
np.median(none), np.median(odd[1:2]), np.nanmedian(gappy, 1), np.nanmedian(gappy), np.nanmedian(i)
np.quantile(m, 0.3), np.quantile(f, 0.3, 1), np.quantile(f, [0.0, 1.0], 0, keepdims=True), np.quantile(i, w / 2)
np.percentile(gappy, [25, 75], 1), np.nanpercentile(gappy, [10, 100], 1), np.nanquantile(gappy, 0.5)
[np.quantile(i, [0.25, 0.5, 0.6], method=how) for how in ("lower", "higher", "nearest", "midpoint")]
np.nansum(gappy, 1), np.nanprod(gappy), np.nancumsum(gappy), np.nancumprod(gappy, 0), np.nansum(small)
np.nanmean(gappy, 1), np.nanmean(f), np.nanvar(gappy, 1, ddof=3), np.nanstd(gappy, 0), np.nanstd(z), np.nanvar(i)
np.nanmax(gappy, 1), np.nanmin(gappy, keepdims=True), np.nanmax(i), np.nanargmax(gappy, 0), np.nanargmin(gappy)
np.bincount(i, minlength=9), np.bincount(i, w, 7), np.digitize(v, knots), np.digitize(knots, knots[::-1], True)
np.histogram(long), np.histogram(f, 4), np.histogram(i, 6), np.histogram(odd, 3, (-1.5, 2.5)), np.histogram(none, 2)
np.histogram(long, knots, density=True), np.histogram(v, 3, weights=w), np.histogram(v * 0, 2)
np.histogram(np.linspace(0, 1, 101), 10), np.unravel_index(i, (2, 4)), np.unravel_index(m.argmax(), (4, 7), "F")
np.isclose(v, v + 1e-7 * w), np.isclose(odd, odd), np.isclose(odd, odd[:, None], equal_nan=True), np.isclose(1, 1.0)
np.isclose(small, -128), np.allclose(v, w), np.allclose(i, i), np.array_equal(odd, odd, True), np.array_equal(v, m)
np.nan_to_num(odd), np.nan_to_num(odd, nan=1, posinf=2, neginf=3), np.nan_to_num(odd * z), np.nan_to_num(i)
np.partition(m, 2)[:, 2], np.argpartition(v, -2)[-2], np.apply_along_axis(lambda r: np.outer(r, v), 1, t), np.apply_along_axis(np.sum, 0, m)
np.piecewise(v, [v < 0, v < -0.5], [np.exp, 2, lambda u: -u]), np.piecewise(i, b, [1.5]), np.poly1d([1, 2, 3])(v)
np.lexsort((v, i)), np.lexsort(m > 0), np.ravel_multi_index((i, 1), (7, 2)), np.ravel_multi_index((i, i), (3, 4), "wrap")
np.histogram2d(v, w, 3), np.histogram2d(v, odd, (knots, 2), [None, (-2, 1)], True, w), np.histogram2d(v, i, knots), np.histogram2d(*f[:2], 2, [None, (0, 1)])[2]
sq[np.triu_indices_from(sq, 1)], np.tril_indices_from(m), np.diag_indices_from(sq), np.tile(v, reps=2), np.eye(N=2, M=3)
np.isposinf(odd), np.isneginf(odd), np.iscomplex(z), np.isreal(v), np.linalg.norm(m), np.hanning(7) * v
"""

# Run for their effect on the inputs.
WRITES = """
m.fill(2); v.sort(); sq.flat[::5] += 1; t.T.flat = w; z.real = w; z[1:].imag = 0; f.real = 1
np.ravel(m)[3] = 0; np.swapaxes(t, 0, 1)[0] = 1; np.split(v, [3])[1][:] = 5; np.atleast_2d(w)[0, 1] = 7
np.rot90(m)[0] = 1; np.einsum("ii->i", sq)[:] = 0; v.flatten()[0] = 9; np.array(w)[0] = 9; np.pad(i, 0)[0] = 9
np.fill_diagonal(sq, 0); np.fill_diagonal(m, [1, 2]); np.fill_diagonal(f.T, 3, wrap=True); np.fill_diagonal(t[:, :2, :2], 4)
np.copyto(m, v, where=b); np.copyto(f, 2); np.put(v, [0, -1], 5); w.put([9], [1], "clip"); np.putmask(i, b, [7, 8])
np.put_along_axis(m, m.argmax(1, keepdims=True), 0, 1); np.nan_to_num(odd, copy=False); np.add.at(v, i, w)
np.dot(sq, m, out=m); np.cumsum(v, out=w); np.median(f, 0, out=f[0]); np.fmax(v, 0, out=v)
z.real[2] = 5; z[::-1].imag[:2] *= 3; z.real += 1; kept = (z * 2).real; kept[0] = 0; v[:] = kept
grid = m.view(); grid.shape = -1; grid[8] = 0
windows = np.lib.stride_tricks.sliding_window_view(v, 4); v[3] = 0; sq[:] = windows
"""

# These need values, or are left to NumPy.
EVALUATING = """
v.item(2), m.tolist(), v[0].item(), round(v[0]), round(v[0], 2), 3 in i, 2 in i, b.nonzero(), list(v.flat)
np.bincount(i), np.bincount(i, minlength=2), np.bincount(i[:0]), np.unique(i, return_counts=True), np.unique(odd)
len(set(i)), {3: 1.0}[i[0]], v.view(np.int64), m.T.tobytes() == m.tobytes("F"), w[0].is_integer()
np.argwhere(m > 0), np.flatnonzero(b), np.delete(v, b), np.insert(v, i, 0), m[np.ix_([0], b)]
np.polyfit(knots, v, 2), np.gcd(i, 6), np.gcd.reduce(i), np.pad(m, 1, "mean"), np.histogram(long, "auto")
np.quantile(v, 0.3, method="hazen"), np.r_["0,2", v, w], np.triu_indices(3), np.linalg.tensorinv(sq, 1)
"""

REFUSED = """
np.dot(m, m); np.einsum("ij,jk", m, m); np.einsum("ii", m); np.einsum("i", m); np.einsum("i->j", v)
np.split(v, 2); np.array_split(v, 0); np.vsplit(v, 1); np.swapaxes(m, 0, 2); np.rot90(v); np.diag(t)
np.pad(v, -1); np.pad(v, 1.5); np.pad(none, 1, "edge"); np.pad(v, 1, "sideways"); np.block([[v], v])
np.quantile(v, 1.5); np.percentile(v, -1); np.quantile(z, 0.5); np.average(m, weights=v); np.average(v, weights=0 * v)
np.bincount(small); np.bincount(v); np.histogram(odd); np.histogram(v, 0); np.histogram(v, v); np.digitize(v, v)
np.nanargmax(gappy, 1); np.nanmax(none); np.unravel_index(i, (2, 2)); np.choose(i, [v, w]); np.select([v], [v])
np.convolve(v, none); np.convolve(m, v); np.convolve(v, v, "most"); np.interp(v, v, m); np.gradient(v[:1]); np.cross(v, v)
np.lib.stride_tricks.sliding_window_view(v, 8); np.lib.stride_tricks.sliding_window_view(v, 2).fill(0)
np.diagonal(sq).fill(0); np.copyto(i, v); np.delete(v, 7); np.insert(v, 9, 0); v.astype(int, casting="safe")
"""


def lines(table):
    return table.strip().splitlines()


def function_of(body):
    """Return a function of the inputs that has source, so that it compiles."""
    return execute(f"def function({', '.join(INPUTS)}):\n    {body}", np=lazyarr)["function"]


def run(line, xp, arrays):
    return eval(line, {"np": xp, **arrays})


def run_writes(line, xp, arrays):
    exec(line, {"np": xp, **arrays})
    return list(arrays.values())


def inputs(xp):
    return {name: xp.asarray(value.copy()) for name, value in INPUTS.items()}


def assert_same(got, expected, path=()):
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected), path
        for position, pair in enumerate(zip(got, expected)):
            assert_same(*pair, (*path, position))
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), path
    if expected.dtype.kind in "fc":
        tolerance = 200 * np.finfo(expected.dtype).eps
        assert_allclose(got, expected, rtol=tolerance, atol=tolerance, err_msg=str(path))
    else:
        assert_array_equal(got, expected, err_msg=str(path))


def test_cross_takes_vectors_in_a_plane():
    """NumPy 2.5 no longer does, so it cannot be the judge."""
    assert lazyarr.cross([1, 2], [3, 4]).item() == -2
    assert lazyarr.cross([1, 2], [3, 4, 5]).tolist() == [10, -5, -2]


@pytest.mark.parametrize("line", lines(LAZY) + lines(EVALUATING))
def test_agrees_with_numpy(line):
    with lazyarr.config(backend="numpy"):
        assert_same(run(line, lazyarr, inputs(lazyarr)), run(line, np, inputs(np)))


@pytest.mark.parametrize("line", lines(LAZY))
def test_compiles_under_jit(line, compiled):
    function = lazyarr.jit(function_of(f"return {line}"), strict=True)
    assert_same(function(**inputs(np)), run(line, np, inputs(np)))


@pytest.mark.parametrize("line", lines(WRITES))
def test_writes_and_views(line, compiled):
    expected = run_writes(line, np, inputs(np))
    assert_same(run_writes(line, lazyarr, inputs(lazyarr)), expected)
    arrays = inputs(np)
    lazyarr.jit(function_of(line), strict=True)(**arrays)
    assert_same(list(arrays.values()), expected)


# NumPy cannot hand `isscalar` or `isinstance` over.
@pytest.mark.parametrize(
    "line",
    [x for x in lines(LAZY) + lines(EVALUATING) if "isscalar" not in x and "isinstance" not in x],
)
def test_numpy_itself_takes_our_arrays(line):
    with lazyarr.config(backend="numpy"):
        assert_same(run(line, np, inputs(lazyarr)), run(line, np, inputs(np)))


@pytest.mark.parametrize("call", [call for line in lines(REFUSED) for call in line.split("; ")])
def test_refuses_what_numpy_refuses(call):
    with pytest.raises(Exception) as numpys:
        run(call, np, inputs(np))
    with pytest.raises(numpys.type):
        repr(run(call, lazyarr, inputs(lazyarr)))  # evaluates


def test_each_function_of_piecewise_sees_only_its_own_elements():
    def centred(xp, x):
        return xp.piecewise(x, [x > 1, x > 9], [lambda v: v - v.mean(), xp.max, xp.sum])

    x = np.arange(5.0)
    assert centred(lazyarr, lazyarr.asarray(x)).tolist() == centred(np, x).tolist()
    mapped = lazyarr.vmap(lambda row: centred(lazyarr, row))(np.stack([x, 3 * x]))
    assert mapped.tolist() == [centred(np, row).tolist() for row in (x, 3 * x)]
