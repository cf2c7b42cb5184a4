"""`linalg` against NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lazyarr as xp
from lazyarr import linalg


def sample(shape, dtype="f8", seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    if np.dtype(dtype).kind == "i":
        return (real * 100).astype(dtype)
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_agrees(program, *arrays):
    got, want = program(linalg, *map(xp.asarray, arrays)), program(np.linalg, *arrays)
    for ours, theirs in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = 1e-3 if theirs.dtype.char in "fF" else 1e-10
        assert_allclose(ours.compute(), theirs, tolerance, tolerance / 100, strict=True)


def positive(la, a):
    return a @ la.matrix_transpose(a.conj()) + np.eye(a.shape[-1], dtype=a.dtype)


SQUARE = {
    "cholesky": lambda la, a: (
        la.cholesky(positive(la, a)),
        la.cholesky(positive(la, a), upper=True),
    ),
    "det": lambda la, a: (la.det(a), *la.slogdet(a)),
    "eigh": lambda la, a: (*la.eigh(a), *la.eigh(a, "U"), la.eigvalsh(a), la.eigvalsh(a, "U")),
    "inv": lambda la, a: la.inv(a),
    "power": lambda la, a: tuple(la.matrix_power(a, n) for n in (-2, 0, 1, 5)),
    "solve": lambda la, a: (
        la.solve(a, np.ones(a.shape[-1], "f4")),
        la.solve(a, sample((3, 1, a.shape[-1], 2))),
    ),
}
ANY = {
    "diagonal": lambda la, a: (*(la.diagonal(a, offset=k) for k in (-9, -1, 0, 2, 9)), la.trace(a)),
    "norm": lambda la, a: (
        la.norm(a),
        *(la.matrix_norm(a, ord=p) for p in ("fro", "nuc", 1, 2, np.inf)),
    ),
    "pinv": lambda la, a: la.pinv(a, rtol=1e-4),
    "qr": lambda la, a: (*la.qr(a), *la.qr(a, "complete"), la.qr(a, "r")),
    "svd": lambda la, a: (*la.svd(a), *la.svd(a, False), la.svd(a, compute_uv=False)),
}
DTYPES = st.sampled_from(["f4", "f8", "c8", "c16", "i8"])
STACKS = st.sampled_from([(), (2,), (0,)])


@pytest.mark.parametrize("name", SQUARE | ANY)
@settings(max_examples=8)
@given(stack=STACKS, rows=st.integers(0, 4), columns=st.integers(0, 4), dtype=DTYPES)
def test_stacks_of_matrices(name, backend, stack, rows, columns, dtype):
    if name == "pinv" and dtype == "i8":
        dtype = "f8"  # NumPy's keeps the integer dtype when the result is empty
    if name == "solve" and stack == (0,):
        stack = (1,)
    a = sample((*stack, rows, rows if name in SQUARE else columns), dtype)
    assert_agrees((SQUARE | ANY)[name], a)


@pytest.mark.parametrize(
    "a", [np.diag([1, 2]), sample((2, 3, 3), "f4"), sample((3, 3), "c16"), sample((0, 0))]
)
def test_eigenvalues_are_always_complex(a, backend):
    w, v = linalg.eig(a)
    assert w.dtype == v.dtype == linalg.eigvals(a).compute().dtype == np.result_type(a, 1j)
    assert_allclose((a @ v).compute(), (v * w[..., None, :]).compute(), atol=1e-5)
    assert_allclose(linalg.eigvals(a).compute(), np.linalg.eigvals(a), 1e-6)


@pytest.mark.parametrize("order", [None, 0, 1, 2, 3, 0.5, -1, -2, np.inf, -np.inf])
def test_vector_norms(order, backend):
    x = sample((2, 3, 4), "c16")
    x[0, 0, 1] = x[1, :, 0] = 0
    with np.errstate(divide="ignore"):
        assert_agrees(lambda la, x: (la.norm(x, order, 1), la.norm(x.real[0, 0], order)), x)
        assert_agrees(lambda la, x: la.vector_norm(x, ord=order, axis=(2, 0), keepdims=True), x)


@pytest.mark.parametrize("order", [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norms_and_condition(order, backend):
    x = sample((3, 3, 3))
    if order != "nuc":  # there NumPy fails on a singular matrix
        x[1] = 0
    assert_agrees(lambda la, x: (la.norm(x, order, (2, 0), True), la.cond(x, order)), x)


@pytest.mark.parametrize(
    "shapes", [((5, 3), (5,)), ((5, 3), (5, 2)), ((2, 4), (2, 3)), ((3, 0), (3,))]
)
@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_lstsq(shapes, dtype, backend):
    a, b = sample(shapes[0], dtype), sample(shapes[1], dtype, seed=1)
    assert_agrees(lambda la, a, b: (*la.lstsq(a, b)[:2], la.lstsq(a, b)[3]), a, b)
    assert linalg.lstsq(a, b)[2] == min(a.shape)


def test_lstsq_of_an_ill_conditioned_matrix_leaves_a_tiny_residual():
    a = np.vander(np.linspace(0, 1, 40), 14)
    b = a @ np.ones(14)
    assert abs(a @ linalg.lstsq(a, b)[0].compute() - b).max() < 1e-12


def test_tolerances(backend):
    a = np.stack([np.diag([4, 1e-3, 0]), np.diag([1e-3, 1e-3, 1e-20])])
    assert_agrees(lambda la, a: (la.matrix_rank(a), la.matrix_rank(a, 0.1), la.pinv(a, 0.1)), a)
    rtol = np.array([0.1, 1e-30])
    assert_agrees(lambda la, a: (la.matrix_rank(a, rtol=rtol), la.pinv(a, rtol=rtol)), a)
    assert [int(linalg.matrix_rank(x)) for x in ([0, 0], [0, 2], np.zeros((0, 3)))] == [0, 1, 0]


def test_products(backend):
    u, v, w = sample((3,)), sample((3, 4), "i8"), sample((4, 2))
    assert_agrees(
        lambda la, u, v: (la.cross(u, v.T), la.cross(v, v * v, axis=0), la.outer(u, v[0])), u, v
    )
    assert_agrees(
        lambda la, u, v, w: (la.multi_dot([u, v, w, w[0]]), la.multi_dot([v, w, w.T])), u, v, w
    )


def test_multi_dot_avoids_the_huge_product():
    tall = xp.ones((1_000_000, 1))
    assert linalg.multi_dot([tall, tall.T, tall]).compute()[0, 0] == 1_000_000


@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky, lambda a: linalg.solve(a, a)])
def test_a_singular_matrix_fails_at_evaluation_and_names_its_line(function, backend):
    pending = function(xp.zeros((2, 2))) + 1
    with pytest.raises(linalg.LinAlgError, match=r"recorded at .*test_linalg\.py"):
        pending.compute()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: linalg.det(a), np.linalg.LinAlgError, "must be square"),
        (lambda a: linalg.qr(a[0]), np.linalg.LinAlgError, "at least two axes"),
        (lambda a: linalg.solve(a @ a.T, a[0]), ValueError, "does not fit"),
        (lambda a: linalg.qr(a, "raw"), ValueError, "mode must be"),
        (lambda a: linalg.norm(a, 3), ValueError, "invalid matrix norm"),
        (lambda a: linalg.norm(a[0], "fro"), ValueError, "for vectors"),
        (lambda a: linalg.cross(a, a, axis=0), ValueError, "length 3"),
        (lambda a: linalg.pinv(a, 0.1, rtol=0.1), ValueError, "not both"),
        (lambda a: linalg.multi_dot([a, a]), ValueError, "do not fit"),
        (lambda a: linalg.diagonal(a).__setitem__(0, 1), ValueError, "read-only"),
    ],
)
def test_bad_arguments_fail_at_recording(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones((2, 3)))


def test_the_modules_hold_public_names_only():
    for module in (xp.linalg, xp.fft, xp.special):
        assert sorted(name for name in vars(module) if name[0] != "_") == sorted(module.__all__)
