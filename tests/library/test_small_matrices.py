"""Small matrices, short sorts and searches as generated code, and failures as NaN."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr import linalg
from lazyarr.ops.linalg import systems
from lazyarr.ops.sorting import _merge_exchanges


def sample(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def everything(la, a, b):
    positive = a @ a.mT + np.eye(a.shape[-1], dtype=a.dtype)
    factors = la.cholesky(positive), la.cholesky(positive, upper=True)
    return la.solve(a, b), la.inv(a), la.det(a), *la.slogdet(a), *factors


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 1), "f8"), ((37, 2, 2), "f4"), ((5, 7, 3, 3), "f8"), ((5, 5), "f8")]
)
def test_no_library_is_called(shape, dtype, compiled):
    a, b = sample(*shape).astype(dtype), sample(*shape[:-1], 2, seed=1).astype(dtype)
    a[..., 0, 0] *= shape[-1] == 1  # needs a pivot
    f = xp.jit(lambda a, b: everything(linalg, a, b))
    assert shape == (1, 1) or "0 library calls" in str(f.explain(a, b))  # which copies a result
    for got, want in zip(f(a, b), everything(np.linalg, a, b), strict=True):
        assert_allclose(got, want, 1e-10 if dtype == "f8" else 1e-4, 1e-12, strict=True)


def test_pivoting_keeps_the_residual_small(compiled):
    a = sample(2000, 4, 4) * 10.0 ** np.random.default_rng(1).integers(-8, 8, (2000, 4, 4))
    b = sample(2000, 4, 1)
    x = xp.jit(linalg.solve)(a, b)
    scale = abs(a).max((1, 2)) * abs(x).max((1, 2))
    assert (abs(a @ x - b).max((1, 2)) < 2e-15 * scale).all()


def test_determinants_at_the_edges(compiled):
    diagonals = [
        [1e200, 1e200, 1e-200, -1e-200],
        [1e-200, 1e-200, 1e200, 1e200],
        [np.inf, 1, 1, 1],
        [1e-320, 1e300, 1, 1],
    ]
    a = np.stack([*map(np.diag, diagonals), np.ones((4, 4)), np.zeros((4, 4)), np.eye(4)[::-1]])
    for got, want in zip(
        xp.jit(lambda a: (linalg.det(a), *linalg.slogdet(a)))(a),
        (np.linalg.det(a), *np.linalg.slogdet(a)),
    ):
        assert_allclose(got, want, 1e-12, 1e-12)


@pytest.mark.parametrize("a", [[[1, 2], [2, 4]], np.ones((3, 3)), np.arange(1, 10).reshape(3, 3)])
def test_singular_matrices_raise_as_in_numpy(a, backend):
    a = np.array(a, float)
    for name in ("inv", "cholesky"):
        with pytest.raises(np.linalg.LinAlgError) as theirs:
            getattr(np.linalg, name)(a)
        with pytest.raises(np.linalg.LinAlgError, match=str(theirs.value)):
            xp.jit(lambda a, name=name: getattr(linalg, name)(a)[0, 0])(a)


FAILING = {
    "cholesky": linalg.cholesky,
    "inv": linalg.inv,
    "triangular": lambda a: linalg.solve_triangular(a, a),
    "cho_solve": lambda a: linalg.cho_solve(linalg.cho_factor(a), a),
    "slope": xp.grad(lambda a: xp.sum(linalg.slogdet(a)[1])),
}


@pytest.mark.parametrize("size", [2, 12])
@pytest.mark.parametrize("name", FAILING)
def test_a_failure_can_spoil_only_its_own_matrix(name, size, backend):
    good = np.tile(np.eye(size) * 2 + 0.1, (2, 3, 1, 1))
    bad, f = good.copy(), FAILING[name]
    bad[1, 1] = 0
    want = f(xp.asarray(good)).compute().copy()
    want[1, 1] = np.nan
    with xp.config(linalg_errors="nan"):
        pending = f(xp.asarray(bad))
    assert_allclose(pending.compute(), want)
    with pytest.raises(linalg.LinAlgError):
        f(xp.asarray(bad)).compute()


def test_failures_to_converge_can_be_nan_too():
    a = np.stack([np.eye(3), np.full((3, 3), np.nan)])
    with xp.config(linalg_errors="nan"):
        results = [linalg.svdvals(a), linalg.eigvals(a), linalg.eigvalsh(a), linalg.pinv(a)[:, 0]]
    for result in results:
        assert np.isnan(result.compute()).tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize(("size", "dtype"), [(3, float), (3, complex), (70, float)])
def test_triangular_solves(size, dtype, backend):
    a = sample(2, size, size) / size + np.eye(size) * (2 + 1j if dtype is complex else 2)
    b = sample(size)

    def solves(la):
        flags = [(0, False, False), ("T", True, False), (2, False, True), ("N", True, True)]
        positive = a @ a.conj().mT
        return [la.solve_triangular(a, b, *flag) for flag in flags] + [
            la.cho_solve((np.linalg.cholesky(positive, upper=not lower), lower), b)
            for lower in (False, True)
        ]

    for got, want in zip(solves(linalg), solves(scipy.linalg)):
        assert_allclose(got.compute(), want, 1e-11, 1e-14, strict=True)


def test_a_cholesky_factor_is_solved_as_a_triangle(compiled):
    def whitened(a, b):
        factor = linalg.cholesky(a)
        return linalg.solve(factor.T, linalg.solve(factor, b))

    a, b = np.eye(40) + 0.5, sample(40)
    f = xp.jit(whitened)
    assert "solve_triangular(" in (text := str(f.explain(a, b)))
    assert " solve(" not in text
    assert_allclose(f(a, b), np.linalg.solve(a, b))


@pytest.mark.parametrize(
    "a",
    [
        sample(3, 4, 4) * [[[1e-9]], [[1]], [[20]]],
        sample(9, 9) + 1j * sample(9, 9, seed=1),
        [[1, 1e10], [0, -1]],
        [[-1e10, 0], [1e10, -1]],
        [[-600, 1], [0, -50]],
        [[0, 0], [0, 0]],
        2,
        np.zeros((0, 0)),
    ],
)
def test_expm(a, backend):
    assert_allclose(linalg.expm(a).compute(), scipy.linalg.expm(a), 1e-11, strict=True)


def test_expm_of_what_is_not_finite_ends(backend):
    a = np.array([[[np.nan, 0], [0, 1]], [[np.inf, 1], [1, 1]], [[-1e300, 0], [0, 0]]])
    result = linalg.expm(a).compute()
    assert not np.isfinite(result[:2, 0, 0]).any()
    assert_array_equal(result[2], [[0, 0], [0, 1]])


VALUES = st.sampled_from([-np.inf, -1, -0.0, 0.0, 2, np.inf, np.nan])


@settings(max_examples=12)
@given(x=arrays.arrays("f8", st.sampled_from([(1,), (3,), (19, 5), (32,)]), elements=VALUES))
def test_short_sorts_are_stable_with_nan_last(x, compiled):
    f = xp.jit(lambda x: (xp.sort(x), xp.argsort(x)))
    values, order = f(x)
    assert "0 library calls" in str(f.explain(x))
    assert_array_equal(order, np.argsort(x, stable=True))
    assert_array_equal(values, np.sort(x))
    assert_array_equal(np.signbit(values)[values == 0], np.signbit(x)[x == 0])


@pytest.mark.parametrize(("length", "stable"), [(1, True), (6, True), (7, False), (13, False)])
def test_sorting_networks(length, stable, compiled):
    x = np.random.default_rng(0).choice([-np.inf, -0.0, 0.0, 1, 2, np.nan], (3000, length))
    got = xp.jit(lambda x: xp.sort(x, stable=stable))(x)
    assert_array_equal(got, want := np.sort(x, stable=True))
    assert not stable or got.tobytes() == want.tobytes()


def test_the_merging_network_sorts_every_length():
    for length in range(1, 33):
        x = np.random.default_rng(length).integers(2, size=(length, 20_000))
        want = np.sort(x, axis=0)
        for i, j in _merge_exchanges(length):
            x[i], x[j] = x[i] & x[j], x[i] | x[j]
        assert_array_equal(x, want)


@settings(max_examples=20)
@given(
    table=arrays.arrays("f8", st.sampled_from([0, 1, 2, 6, 8]), elements=VALUES),
    values=arrays.arrays("f8", 9, elements=VALUES),
)
def test_searches_place_nan_and_ties_as_numpy_does(table, values, compiled):
    def both(m, table, values):
        return m.searchsorted(table, values, "left"), m.searchsorted(table, values, "right")

    table.sort()
    assert_array_equal(xp.jit(lambda *a: both(xp, *a))(table, values), both(np, table, values))


def test_a_long_table_is_searched_in_one_kernel(compiled):
    table, values = np.sort(sample(100_003)), sample(5000, seed=1)
    f = xp.jit(lambda table, values: 2 * xp.searchsorted(table, values))
    assert "1 kernel, 0 library calls" in str(f.explain(table, values))
    assert_array_equal(f(table, values), 2 * np.searchsorted(table, values))


def test_a_trace_is_not_reused_under_the_other_setting():
    f = xp.jit(lambda a: linalg.cholesky(a))
    for _ in range(2):
        with pytest.raises(linalg.LinAlgError):
            f(-np.eye(2))
        with xp.config(linalg_errors="nan"):
            assert np.isnan(f(-np.eye(2))).all()


@pytest.mark.parametrize("has_scipy", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, complex])
def test_large_triangles_in_any_layout(dtype, has_scipy, monkeypatch):
    if not has_scipy:
        monkeypatch.setattr(systems, "_trtrs", lambda dtype: None)
    a = (sample(2, 140, 140) * (1 + 1j if dtype is complex else 1) / 70 + np.eye(140)).astype(dtype)
    b = sample(2, 70, 3).astype(dtype)
    for matrix in (a[:, :70, :70].copy(), a[:, :70, :70].copy().mT, a[:, ::2, ::2]):
        for upper, half in ((True, np.triu), (False, np.tril)):
            x = systems.SOLVE_TRIANGULAR.numpy(matrix, b, upper=upper, raises=True)
            assert_allclose(half(matrix) @ x, b, atol=1e-4, strict=True)
    matrix[1, 5, 5] = 0
    with pytest.raises(linalg.LinAlgError):
        systems.SOLVE_TRIANGULAR.numpy(matrix, b, upper=True, raises=True)
    x = systems.SOLVE_TRIANGULAR.numpy(matrix, b, upper=True, raises=False)
    assert np.isnan(x).any((1, 2)).tolist() == [False, True]
