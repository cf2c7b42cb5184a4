"""Products with SciPy's sparse matrices and arrays."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import lazyarr as xp

FORMATS = ["csr", "csc", "coo", "dia", "bsr", "lil", "dok"]
rng = np.random.default_rng(0)
DENSE = rng.normal(size=(5, 7)) * (rng.random((5, 7)) < 0.4) * [[1], [1], [0], [1], [1]]


def products(matrix, x, y):
    return matrix @ x, matrix @ x[:, 0], y @ matrix, y[0] @ matrix, matrix @ x[:, :1]


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_on_both_sides(form, kind, backend):
    matrix, x, y = kind(DENSE).asformat(form), rng.normal(size=(7, 3)), rng.normal(size=(2, 5))
    lazy = products(matrix, xp.asarray(x), xp.asarray(y))
    assert all(isinstance(result, xp.Array) for result in lazy)
    compiled = xp.jit(lambda x, y: products(matrix, x, y))(x, y)
    for first, second, want in zip(lazy, compiled, products(DENSE, x, y)):
        assert_allclose(first.compute(), want, 1e-13, strict=True)
        assert_allclose(second, want, 1e-13, strict=True)


@pytest.mark.parametrize("form", FORMATS[:4])
def test_transforms(form, backend):
    def results(matrix):
        def loss(x):
            return xp.sum(xp.sin(matrix @ x))

        return (
            xp.hessian(loss)(x[0]),
            xp.vmap(xp.grad(loss))(x),
            xp.vmap(lambda m: matrix @ m)(many),
        )

    x, many = rng.normal(size=(2, 7)), rng.normal(size=(3, 7, 2))
    for got, want in zip(results(sp.csr_array(DENSE).asformat(form)), results(DENSE)):
        assert_allclose(got, want, 1e-12, 1e-15)


@pytest.mark.parametrize(
    ("matrix", "x"),
    [
        (sp.csr_array(DENSE != 0), np.ones(7, bool)),
        (sp.csc_array((DENSE * 9).astype("i1")), np.arange(7, dtype="f4")),
        (sp.csr_array(DENSE), np.arange(7) * 1j),
        (sp.csr_array((3, 7)), np.ones(7)),
        (sp.csc_array((0, 7)), np.ones(7)),
        (sp.coo_array(([1.0, 2], ([0, 0], [1, 1])), shape=(2, 2)), np.array([np.nan, 2])),
        (sp.csr_array(([1.0, 2, 3], [1, 0, 1], [0, 3]), shape=(1, 2)), np.array([5.0, 7])),
        (sp.dia_array((np.ones((2, 2)), [0, 9]), shape=(4, 4)), np.arange(4.0)),
        (sp.coo_array(DENSE[0]), np.ones((7, 2))),
        (sp.csr_array(DENSE[0]), np.ones(7)),
        (sp.csr_array(DENSE), rng.normal(size=(7, 21))),
        (sp.csc_array(DENSE), rng.normal(size=(7, 21))),
    ],
)
def test_dtypes_duplicates_and_odd_shapes(matrix, x, backend):
    assert_allclose((matrix @ xp.asarray(x)).compute(), matrix @ x, 1e-6, strict=True)


def test_star_is_a_product_only_for_the_matrix_classes():
    x = np.arange(7.0)
    assert_allclose((sp.csr_matrix(DENSE) * xp.asarray(x)).compute(), DENSE @ x)
    assert_allclose((sp.csr_array(DENSE) * xp.asarray(x)).toarray(), DENSE * x)


def test_a_pending_product_keeps_the_values_that_it_was_given():
    matrix = sp.csr_array(DENSE)
    pending = matrix @ xp.ones(7)
    matrix.data[:] = 0
    assert_allclose(pending.compute(), DENSE.sum(1))


@pytest.mark.parametrize("part", ["row", "col"])
@pytest.mark.parametrize("value", [-1, 3])
def test_a_corrupted_coordinate_raises(part, value, backend):
    matrix = sp.eye_array(3, format="coo")
    getattr(matrix, part)[2] = value
    with pytest.raises(IndexError):
        (matrix @ xp.ones(3)).compute()


def test_shapes_must_fit():
    with pytest.raises(ValueError, match="dimension mismatch"):
        sp.csr_array(DENSE) @ xp.ones(5)


def test_conjugate_gradients(compiled):
    matrix = sp.diags_array([-1.0, 2.5, -1], offsets=[-1, 0, 1], shape=(300, 300)).tocsr()

    def step(state):
        x, r, p = state
        moved = matrix @ p
        size = r @ r / (p @ moved)
        rest = r - size * moved
        return x + size * p, rest, rest + p * (rest @ rest / (r @ r))

    solve = xp.jit(lambda b: xp.while_loop(lambda s: s[1] @ s[1] > 1e-24, step, (0 * b, b, b))[0])
    b = rng.normal(size=300)
    assert_allclose(matrix @ solve(b), b, atol=1e-11)


def test_jit_sees_changes_to_a_matrix():
    matrix, x = sp.csr_array(DENSE), np.arange(7.0)
    slope = xp.jit(xp.grad(lambda x: xp.sum((matrix @ x) ** 2)))
    before = slope(x)
    matrix.data *= 2
    assert_allclose(slope(x), 4 * before)


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("part", "value"), [("indices", -1), ("indices", 3), ("indptr", 9)])
def test_a_corrupted_index_raises(form, dtype, part, value):
    matrix = sp.eye_array(3, format=form)
    matrix.indices, matrix.indptr = matrix.indices.astype(dtype), matrix.indptr.astype(dtype)
    getattr(matrix, part)[2] = value
    with xp.config(backend="numba"), pytest.raises(IndexError):
        (matrix @ xp.ones(3)).compute()
