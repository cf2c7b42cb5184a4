"""The library's rules in their less common forms: complex, oblong, singular and degenerate."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr import fft, linalg, special

rng = np.random.default_rng(0)


def random_like(x):
    real, imaginary = rng.normal(size=(2, *x.shape))
    return real + 1j * imaginary if x.dtype.kind == "c" else real


def flat(parts):
    return xp.concat([xp.reshape(part, (-1,)) for part in parts])


def value(f, x):
    return f(xp.asarray(x)).compute()


def push(f, x, direction):
    return xp.jvp(f, (xp.asarray(x),), (xp.asarray(direction),))[1]


def check_rules(f, x):
    """Check jvp by differences, vjp as its transpose and vmap by a loop; then again for the vjp."""
    for _ in range(2):
        direction, weights = random_like(x), random_like(value(f, x))
        tangent = push(f, x, direction).compute()
        difference = (value(f, x + 1e-6 * direction) - value(f, x - 1e-6 * direction)) / 2e-6
        assert_allclose(tangent, difference, 1e-5, 1e-6 * (1 + abs(difference).max(initial=0)))

        def pulled(x, f=f, weights=weights):
            return xp.vjp(f, x)[1](xp.asarray(weights))[0]

        assert_allclose(
            np.sum(value(pulled, x) * direction).real, np.sum(weights * tangent).real, 1e-8, 1e-9
        )
        pair = np.stack([x, x + 0.01 * direction])
        assert_allclose(value(xp.vmap(f), pair), [value(f, row) for row in pair], 1e-8, 1e-9)
        directions = np.stack([direction, 2 * direction])
        tangents = value(xp.vmap(lambda t, f=f: push(f, x, t)), directions)
        assert_allclose(tangents, [tangent, 2 * tangent], 1e-8, 1e-9)
        f = pulled


def adjoint(a):
    return xp.conj(a.mT)


def svd_invariants(a, full):
    u, s, vh = linalg.svd(a, full)
    k = s.shape[-1]
    rest = u[..., k:] @ adjoint(u[..., k:]), adjoint(vh[..., k:, :]) @ vh[..., k:, :]
    return flat([s, u[..., :k] @ vh[..., :k, :], xp.abs(u[..., :k]) ** 2, *rest])


def complete_qr(a):
    q, r = linalg.qr(a, "complete")
    k = min(a.shape[-2:])
    return flat([q[..., :k], r, q[..., k:] @ adjoint(q[..., k:])])


SQUARE = {
    "cholesky": lambda a: flat(linalg.cholesky(a + 9 * xp.eye(3), upper=u) for u in (False, True)),
    "det": lambda a: flat([linalg.det(a), *linalg.slogdet(a)]),
    "eig": lambda a: flat([*linalg.eig(a), linalg.eigvals(a)]),
    "eigh": lambda a: flat([*linalg.eigh(a), *linalg.eigh(a, "U"), linalg.eigvalsh(a)]),
    "solve": lambda a: flat([linalg.inv(a), linalg.solve(a, a[0, 0] ** 2), linalg.cond(a, 1)]),
}
OBLONG = {
    "lstsq": lambda a: flat([linalg.pinv(a), *linalg.lstsq(a[0], a[1])[:2]]),
    "norm": lambda a: flat([linalg.norm(a), linalg.norm(a, 3, 1), linalg.matrix_norm(a, ord=2)]),
    "qr": lambda a: flat([*linalg.qr(a), linalg.qr(a, "r"), complete_qr(a)]),
    "svd": lambda a: flat([svd_invariants(a, True), svd_invariants(a, False)]),
    "fft": lambda a: flat([fft.fft(a, 5, 1), fft.ifft2(a, norm="ortho"), fft.hfft(a)]),
    "irfft": lambda a: flat([fft.irfft(a, 5, 1, "forward"), fft.irfft(a, 4), fft.irfft(a, 1)]),
    "rfft": lambda a: flat([fft.rfft(a.real, 5), fft.rfftn(a.real), fft.ihfft(a.real, 6, 0)]),
    "sort": lambda a: flat([xp.sort(a.real, 1), xp.sort(a.real, None, descending=True)]),
    "logsumexp": lambda a: flat([special.logsumexp(a, 1), special.logsumexp(a[0], b=a[1] ** 2)]),
}


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, (2, 3, 3)) for name in SQUARE]
    + [(name, shape) for name in OBLONG for shape in [(2, 4, 2), (2, 3, 4)]],
)
def test_matrix_rules(name, shape, dtype):
    with xp.config(backend="numpy"):
        check_rules((SQUARE | OBLONG)[name], random_like(np.empty(shape, dtype)))


@pytest.mark.parametrize("name", ["eig", "qr", "svd", "irfft", "sort"])
def test_gradients_compile(name, compiled):
    x = rng.normal(size=(2, 3, 3))
    gradient = xp.grad(lambda a: xp.sum(xp.abs((SQUARE | OBLONG)[name](a) + 1) ** 2))
    with xp.config(backend="numpy"):
        want = value(gradient, x)
    assert_allclose(xp.jit(gradient)(x), want, 1e-9, 1e-9)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("size", "rank"), [(1, 0), (2, 0), (3, 2), (4, 2), (6, 6)])
def test_determinant_of_any_rank(size, rank, dtype):
    a = random_like(np.empty((size, size), dtype))
    a[rank:] = 0
    check_rules(linalg.det, a)


def test_equal_singular_values_and_eigenvalues_do_no_needless_harm(backend):
    check_rules(linalg.pinv, np.eye(3, 2))
    identity = np.eye(3)
    assert_allclose(xp.grad(lambda a: xp.sum(linalg.eigh(a)[0] ** 2))(identity), 2 * identity)
    assert_allclose(xp.grad(lambda a: linalg.norm(a, "nuc"))(identity), identity)
    leading = xp.grad(lambda a: linalg.eigh(a)[1][0, 2])(np.diag([1.0, 1, 3]))
    assert_allclose(leading, [[0, 0, 0], [0, 0, 0], [0.5, 0, 0]])


def test_a_slope_that_needs_the_vectors_of_equal_eigenvalues_is_not_made_up():
    def logarithm(a):
        w, v = linalg.eigh(a)
        return xp.sum((v * xp.log(w)) @ v.T)

    assert np.isnan(xp.grad(logarithm)(np.eye(2))[1, 0])


def test_leading_singular_vectors_of_a_matrix_of_low_rank():
    def leading(a):
        return linalg.svd(a)[0][1, 0] * linalg.svd(a)[0][0, 0]

    want = np.zeros((4, 3))
    want[1, 0] = 0.5
    assert_allclose(xp.grad(leading)(np.eye(4, 3) * [2, 0, 0]), want)


@pytest.mark.parametrize("order", [1, 2, 3, np.inf])
@pytest.mark.parametrize("dtype", [float, complex])
def test_norms_are_flat_at_zero(order, dtype, backend):
    assert_array_equal(xp.grad(lambda x: linalg.norm(x, order))(np.zeros(3, dtype)), 0)


SPECIAL = {
    "gammaln": (lambda x: mp.log(abs(mp.gamma(x))), [-2.3, 0.01, 1.5, 300]),
    "gamma": (mp.gamma, [-2.3, 0.2, 30]),
    "ndtr": (mp.ncdf, [-8, 0.5]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e3, -21, -3, 0, 9]),
    "erfinv": (mp.erfinv, [-0.999, 0, 0.3]),
    "ndtri": (lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), [1e-9, 0.5, 0.9]),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [-800, 0, 50, 800]),
    "logit": (lambda p: mp.log(p / (1 - p)), [1e-9, 0.25, 0.5]),
    "entr": (lambda x: -x * mp.log(x), [1e-9, 2]),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_three_derivatives_of_special_functions(name, backend):
    exact, points = SPECIAL[name]
    f = getattr(special, name)
    for order in (1, 2, 3):
        f = xp.grad(f)
        with mp.workdps(60):
            want = [float(mp.diff(exact, x, order)) for x in points]
        assert_allclose(
            xp.vmap(f)(np.array(points, float)), want, 1e-9, 1e-25 if order == 1 else 1e-15
        )


@pytest.mark.parametrize("name", ["xlogy", "xlog1py", "rel_entr", "betaln"])
def test_special_functions_of_two_arguments(name):
    check_rules(lambda x: getattr(special, name)(*x), rng.uniform(0.5, 20, (2, 5)))


def test_polygamma_with_an_array_of_orders():
    check_rules(lambda x: special.polygamma(np.arange(3), x), rng.uniform(0.5, 5, 3))


def test_masked_and_empty_terms_have_finite_slopes(backend):
    assert xp.grad(lambda y: special.xlogy(0.0, y))(0.0) == 0
    assert xp.grad(lambda y: special.xlog1py(0.0, y))(-1.0) == 0
    assert xp.grad(lambda y: special.rel_entr(0.0, y))(0.0) == 0
    rows = np.array([[-np.inf, 1e4, 1e4], [-np.inf] * 3])
    gradient = xp.grad(lambda x: xp.sum(special.logsumexp(x, axis=1)))(rows)
    assert_array_equal(gradient, [[0, 0.5, 0.5], [0, 0, 0]])
    assert_allclose(
        xp.grad(lambda b: special.logsumexp([1, 0], b=b))(np.array([0.0, 1])), [np.e, 1]
    )


@pytest.mark.parametrize(
    "point", [(0.3, 2, 0.1), (2, 0.3, 0.9), (1, 1, 0.5), (40, 3, 0.5), (90, 70, 0.6)]
)
def test_betainc_has_slopes_in_all_three_arguments(point):
    def exact(a, b, x):
        return mp.betainc(a, b, 0, x, regularized=True)

    point = tuple(map(float, point))
    with mp.workdps(40):
        want = [float(mp.diff(exact, point, tuple(map(int, unit)))) for unit in np.eye(3)]
        mixed = float(mp.diff(exact, point, (1, 0, 1)))
    assert_allclose(xp.grad(special.betainc, (0, 1, 2))(*point), want, 1e-11)
    assert_allclose(xp.grad(xp.grad(special.betainc, 0), 2)(*point), mixed, 1e-11)
    assert_allclose(xp.grad(xp.grad(special.betainc, 2), 0)(*point), mixed, 1e-11)
    with pytest.raises(NotImplementedError, match="no second derivative in a and b"):
        xp.grad(xp.grad(special.betainc))(*point)


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
def test_searchsorted_batches(axes, backend):
    tables, values = np.sort(rng.normal(size=(2, 5))), rng.normal(size=(2, 3))
    arguments = [x[0] if axis is None else x for x, axis in zip((tables, values), axes)]
    want = [np.searchsorted(tables[i * (axes[0] == 0)], values[i * (axes[1] == 0)]) for i in (0, 1)]
    assert_array_equal(xp.vmap(xp.searchsorted, axes)(*arguments), want)
