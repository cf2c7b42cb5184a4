"""What capture knows of libraries beyond single calls: order in memory, folding and checks."""

import tracemalloc
import warnings

import array_api_compat as compat
import array_api_extra as xpx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, special, stats

import lazyarr as xp

INDEX = np.array([2, 0, 1])


def in_a_loop(a):
    u = a.T + 0
    while u.max() < 1e6:
        u = u * 3 + 1
    return u


def in_a_branch(a):
    return a.T * 2 if a[0, 1] > 0 else np.sqrt(a.T)


def through_a_reshape(a):
    kept = np.divmod(a.T, 2)[0]
    kept.reshape(-1)[1] = 77
    kept.T.reshape(-1)[2] = 88
    return kept


def with_its_views(a):
    b = a.T + 1
    return b, b.T, b[0]


ORDERED = [
    lambda a: a.T * 2,
    lambda a: -a.T + a.T[0],
    lambda a: a.T + a.T.copy(),
    lambda a: (a * 2).T,
    lambda a: a.copy(),
    lambda a: a.T @ a,
    lambda a: a[:, INDEX],
    lambda a: a[INDEX],
    lambda a: a[INDEX, :4],
    lambda a: a[INDEX[:, None], INDEX],
    lambda a: a[:, [1, 0]] * 2,
    lambda a: a.reshape(4, 5, -1).transpose(1, 2, 0) * 2,
    lambda a: a.reshape(4, 5, -1).transpose(1, 2, 0).sum(0),
    lambda a: a.reshape(10, -1, order="F") + 1,
    lambda a: np.concatenate([a.T, a.T]),
    lambda a: np.broadcast_to(a[0] + 1, (3, a.shape[1])),
    lambda a: np.zeros((3, 4), order="F").T + a[0, 0],
    lambda a: np.lib.stride_tricks.sliding_window_view(a, 3, 0) * 2,
    lambda a: stats.norm.pdf(a.T),
    lambda a: a[:, a[0] > 30 * a[0, 0] + 2],
    lambda a: a.T[: int(a[0, 3])] * 2,
    lambda a: a[: int(a[0, 3])].T * 2,
    lambda a: a[a[:, 0] > 0],
    in_a_loop,
    in_a_branch,
    through_a_reshape,
    with_its_views,
]


@pytest.mark.parametrize(("size", "backend"), [(5, "numpy"), (300, "numba")])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("function", ORDERED)
def test_results_lie_in_memory_as_numpys_do(function, order, size, backend):
    a = np.arange(20.0 * size).reshape(20, size).copy(order)
    with xp.config(backend=backend):
        found, expected = xp.jit(function, strict=True)(a), function(a)
    for x, y in zip(*(z if type(z) is tuple else (z,) for z in (found, expected))):
        assert_allclose(x, y)
        assert np.argsort(x.strides).tolist() == np.argsort(y.strides).tolist()
        assert x.flags.writeable == y.flags.writeable


def test_an_order_that_depends_on_values_is_a_break():
    def chosen(a):
        return a.T * 2 if a[0, 0] > 0 else a * 2

    with pytest.raises(ValueError, match="unknown order"):
        xp.jit(chosen, strict=True)(np.ones((3, 3)))
    assert xp.jit(lambda a: chosen(a).copy(), strict=True)(np.ones((3, 3))).flags.c_contiguous


def appended(a):
    history = []
    while len(history) < a[0, 0]:
        history.append(a.T * 2)
    return history


@pytest.mark.parametrize("function", [lambda a: np.cumsum(a.T[: int(a[0, 0])], 0), appended])
def test_run_time_shapes_in_another_order_are_a_break(function):
    with pytest.raises(ValueError, match="order"):
        xp.jit(function, strict=True)(np.full((3, 3), 2.0))


def test_a_branch_that_is_not_taken_has_no_effect(tmp_path):
    np.save(path := str(tmp_path / "kept.npy"), np.arange(3.0))

    def wiping(x):
        if x[0] > 5:
            np.lib.format.open_memmap(path, mode="w+", dtype=float, shape=(3,))

    with pytest.raises(ValueError, match="open_memmap"):
        xp.jit(wiping, strict=True)(np.ones(2))
    assert_array_equal(np.load(path), [0, 1, 2])


def test_a_branch_that_is_not_taken_computes_no_large_constant():
    def integral(x):
        return np.linspace(0, 1, 30_000_000).sum() if x[0] > 5 else x.sum()

    tracemalloc.start()
    try:
        assert xp.jit(integral, strict=True)(np.ones(2)) == 2
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def store_complex(x):
    x[:] = x * 1j


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.datetime64("now"),
        lambda x: np.frompyfunc(abs, 1, 1),
        lambda x: np.sort(x, descending=True),
        lambda x: np.mean(np.zeros(0)),
        lambda x: x.astype(complex).astype(float),
        lambda x: np.angle(x.astype(np.uint8)),
        lambda x: np.apply_along_axis(lambda v: 0 if v[0] else v[1], 0, x),
        lambda x: stats.skewtest(x),
        lambda x: np.apply_along_axis(print, 0, x),
        store_complex,
    ],
)
def test_what_cannot_be_matched_is_a_break(function):
    with pytest.raises(ValueError, match="cannot compile"):
        xp.jit(function, strict=True)(np.ones(4))


def outcome(function, *args):
    with warnings.catch_warnings(record=True) as seen, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        try:
            return function(*args), [x.category for x in seen]
        except (OverflowError, ValueError) as error:
            return type(error).__name__, []


IMAGE = np.array([1, 200], np.uint8)
HILBERT = linalg.hilbert(14)


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda top: np.clip(IMAGE, 0, int(top)), 300.0),
        (lambda top: np.full(3, int(top), np.uint8), 300.0),
        (lambda top: np.less(IMAGE, int(top)), 300.0),
        (lambda top: np.tensordot(IMAGE.astype("f4"), top, 0), 0.3),
        (lambda x: np.nanmax(x), np.full(2, np.nan)),
        (lambda x: x**0.5, np.array([-np.inf, 4.0])),
        (lambda x: np.power(x, 0.5), np.array([-np.inf, 4.0])),
        (lambda x: int(x[0]) / 10**9, np.array([17 * 10**17 + 3_000_009])),
        (lambda a: np.linalg.lstsq(a, a[0] + a[-1])[2], np.diag([1] * 199 + [1e-5]).astype("f4")),
        (lambda a: linalg.det(a), 1024 * np.eye(16, dtype="f4")),
        (lambda a: linalg.solve(a, a[0]), HILBERT),
        (lambda a: linalg.inv(a), HILBERT),
        (lambda b: linalg.solve_triangular(np.eye(2), b=b), np.array([1, np.nan])),
        (lambda x: special.entr(x), IMAGE),
        (lambda x: special.polygamma(1, x), IMAGE.astype("f4")),
    ],
)
def test_special_values_and_checks_are_the_librarys(function, argument):
    found, warned = outcome(xp.jit(function, strict=True), argument)
    expected, expected_warnings = outcome(function, argument)
    assert (type(found), warned) == (type(expected), expected_warnings)
    if isinstance(expected, str | float) and not isinstance(expected, np.generic):
        assert found == expected
    else:
        assert_allclose(found, expected, rtol=1e-6, strict=True)


def test_a_sparse_matrix_that_may_differ_from_its_arrays_is_a_break():
    class Shifted(sparse.csr_array):
        pass

    def assigned(matrix, x):
        matrix.data = x
        return matrix @ x

    for function, kind in [
        (assigned, sparse.csr_array),
        (lambda matrix, x: matrix @ x, Shifted),
        (lambda matrix, x: matrix @ x, sparse.bsr_array),
    ]:
        with pytest.raises(ValueError, match="sparse"):
            xp.jit(function, strict=True)(kind(np.eye(3)), np.ones(3))


def test_a_draw_takes_no_none_for_a_parameter():
    with pytest.raises(ValueError, match="`loc` of this draw is None"):
        xp.jit(lambda rng: rng.normal(None, 2.0), strict=True)(np.random.default_rng(0))


def test_a_library_takes_numpys_arrays_for_numpys():
    def normalised(x):
        namespace = compat.array_namespace(x)
        names = namespace.__name__, x.__array_namespace__().__name__
        kinds = compat.is_numpy_array(x), compat.is_lazy_array(x), compat.device(x)
        return names, kinds, namespace.sum(x * x, axis=0)

    def centred(x):
        return xpx.apply_where(x > 1, (x,), lambda v: v - v.mean(), fill_value=0.0)

    x = np.arange(4.0)
    assert xp.jit(normalised, strict=True)(x) == normalised(x)
    assert_allclose(xp.jit(centred)(x), centred(x))
