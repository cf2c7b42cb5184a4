"""The standard's functions, called as NumPy's users call them. NumPy is the judge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lazyarr

M = np.array([[3.0, -1.5, 4.25], [1.0, -5.5, 9.0]])
K = np.array([[3, 1, 4], [1, 5, 9]], np.int16)
Z = np.array([1.26 + 2j, -3 - 0.55j])
MASK = M > 0

# Each is run with `xp` as lazyarr and as NumPy. `m` and `k` are M and K as arrays of `xp`.
CALLS = """
xp.zeros(3, float); xp.ones([2, 1], "int8", "F"); xp.zeros(np.array([2, 2])); xp.ones(np.int8(2))
xp.full(2, xp.sum(k)); xp.full((2, 3), [1, 2, 3]); xp.full(2, 2.5, int); xp.full((), True)
xp.zeros_like([1, 2]); xp.ones_like(M, bool, shape=4); xp.full_like(k, 2.7); xp.zeros_like(1j)
xp.asarray(range(3)); xp.asarray([m[0, 0], 2]); xp.asarray(K, complex); xp.asarray(xp.sum(m))
xp.arange(xp.sum(k)); xp.arange(np.int8(3)); xp.arange(1, 2, 0.5, int); xp.arange(2, dtype=bool)
xp.arange(5, 0, -2, np.uint8); xp.arange(3, dtype=complex); xp.arange(0, 1, np.inf)
xp.linspace(0, 1); xp.linspace(m[0], 7, 4, axis=-1); xp.linspace(-5, 5, 4, dtype=int)
xp.linspace(np.float32(1), 2, 4); xp.linspace(0, 5e-324, 4); xp.linspace(0, 1, 4, False, True)[0]
xp.eye(2, 3, 1); xp.eye(2, dtype=bool); xp.tril(m, -1); xp.triu([1, 2, 3], 1)
xp.meshgrid([1, 2], [0.5, 1, 2], sparse=True); xp.meshgrid(m, 1, indexing="ij"); xp.meshgrid()
xp.float32(0.1); xp.int8(2.7); xp.float64(k); xp.bool([0, 2]); xp.float64("inf"); xp.int32()
xp.add(1, 2.5); xp.sin([0]); xp.add(K, m); xp.sqrt(np.float32(4)); xp.greater(2, k)
xp.add(k, k, dtype=float); xp.less(k, 3, dtype=bool); xp.multiply(m, 2, dtype="float32")
xp.add(m, 1, m); xp.negative(k, out=m, where=MASK); xp.add(1, 2, out=(m,)); xp.abs(m, out=M * 0)
xp.add(m, 0.5, out=k, casting="unsafe"); xp.add(m, 1, out=M * 0, where=MASK)
xp.logical_and(m, k - 1); xp.logical_not(k - 1); xp.logical_xor(0, [0.0, 2.0])
xp.floor(k); xp.square(MASK); xp.conj(k); xp.reciprocal(k); xp.real(k); xp.imag(m); xp.imag(Z)
xp.round(m, 1); xp.round(k * 5, -1); xp.round(Z, 1); xp.round(k, 2); xp.round(m * 1e-25, 25)
xp.clip(m, a_min=0, a_max=3); xp.clip(k, 1.5, None); xp.clip(k, -(10**9), 4); xp.clip(m, 5, 2)
xp.clip(m, 0, 1, m); xp.clip(m); xp.where(MASK); xp.where(k - 1, 1, 0.5); xp.where(True, 1, 2)
xp.where(MASK, xp.astype(m, "float32"), 0.1); xp.where([True, False, True], K, [[1.5], [2]])
xp.sum(m, 0); xp.sum(K, 1, float, None, True); xp.sum([[1, 2]]); xp.sum(3); xp.sum(m[0, 0], 0)
xp.sum(m, where=MASK, initial=2); xp.prod(k, 1, where=[True, False, True]); xp.sum(k, 0, out=m[0])
xp.sum(k * 3000, 0, out=xp.zeros(3, "int16")); xp.sum(MASK, dtype=bool); xp.sum(m, dtype=int)
xp.max(m, 1, where=~MASK, initial=-3); xp.min(m[:0], 0, initial=1); xp.max(MASK); xp.max(Z)
xp.all(m, 0, where=MASK); xp.any(k > 4, 1, None, True); xp.count_nonzero(MASK, 0)
xp.mean(k, 0); xp.mean(MASK); xp.mean(m, 1, where=MASK); xp.mean(k, dtype="float32")
xp.var(k, 1, ddof=1); xp.std(m, 0, None, None, 1); xp.var(Z); xp.std(m, where=MASK, ddof=1)
xp.argmax(m, 1); xp.argmin(MASK); xp.argmax(Z); xp.argmin(m, keepdims=True); xp.argmax(5, 0)
xp.cumulative_sum(m, axis=1, out=m); xp.cumulative_prod(3); xp.diff(MASK); xp.diff(k, 1, 0, 0.5)
xp.concat([m, K], 1); xp.concat(m); xp.concat((k, [1]), None); xp.concat([k], dtype=float)
xp.stack([1, 2.5]); xp.stack([m, m], 2); xp.stack([k[0], k[1]], out=m); xp.unstack(k[0])
xp.reshape(m, [3, 2], "F"); xp.reshape(M, -1); xp.squeeze(m[:1]); xp.permute_dims(m); xp.flip(m, 1)
xp.roll(m, 1, 1); xp.roll(m, [1, 1], [1, 1]); xp.roll(m, (1, 2)); xp.tile(1, 3); xp.repeat(2, 3)
xp.repeat(m, [2, 0], 0); xp.broadcast_to([1], [2]); xp.broadcast_arrays(1, m); xp.tile(k, [2])
xp.take(m, [[0, -1]]); xp.take(m, 4); xp.take(m, 1, 1); xp.take(m, []); xp.take(m, [True], 0)
xp.take(m, [7, -8], mode="wrap"); xp.take(m, [7, -8], 1, mode="clip")
xp.take_along_axis(m, K[0] % 6, None); xp.take_along_axis(m, K[:1] % 3, 1)
xp.tensordot(m, K); xp.tensordot(m, K, (0, 0)); xp.vecdot(Z, [1, 2]); xp.vecdot(MASK, MASK)
xp.matmul(m, M.T, xp.zeros((2, 2))); xp.matmul([1, 2], [3, 4])
xp.isin(m, [1, 9], invert=True); xp.isin(k, 1); xp.isin(9, k); xp.isin(m, range(40), invert=True)
xp.add.outer(m, [1, 2]); xp.greater.outer(k[0], k[1]); xp.multiply.reduce(k); xp.add.reduce(m, None)
xp.logical_or.reduce(k - 1, 1); xp.bitwise_and.reduce(k, (0, 1)); xp.logical_xor.reduce(MASK, 1)
xp.subtract.reduce(m, 1, keepdims=True); xp.divide.reduce(k); xp.hypot.reduce(m, None, initial=1)
xp.maximum.accumulate(m, 1); xp.add.accumulate(k); xp.logaddexp.accumulate(m, 1)
xp.logical_and.accumulate(k - 1, 1); xp.subtract.accumulate(k[:0]); xp.subtract.reduce(m[:, :0])
xp.add.at(m, ([0, 0, 1], [1, 1, 2]), [1, 2, 3]) or m; xp.maximum.at(k, [0, 0], [[9], [7]]) or k
xp.multiply.at(m, MASK, 2) or m; xp.subtract.at(k, [1, 1], 1) or k; xp.add.at(m, 0, 1) or m
xp.logical_or.at(k := k > 4, [0, 0], [[True], [False]]) or k
"""

MISTAKES = """
xp.zeros(-1); xp.zeros(2.0); xp.zeros(2, order="X"); xp.zeros(2, device="gpu"); xp.zeros(2, "nope")
xp.full(2, 300, "int8"); xp.full(2, [1, 2, 3]); xp.asarray([1], copy=False); xp.eye(-1)
xp.asarray(m, int, copy=False); xp.asarray(M, int, copy=False); xp.asarray([[1], [1, 2]])
xp.arange(0, 1, 0); xp.arange(np.nan); xp.arange(1e30); xp.arange(3, dtype=bool)
xp.linspace(0, 1, -1); xp.linspace(0, 1, 2.5); xp.meshgrid(m, indexing="yx"); xp.int8(300)
xp.add(m, 1, out=k); xp.add(m, m, out=m[0]); xp.add(m, 1, out=m[0, 0]); xp.add(m, 1, nope=1)
xp.add(m, m, dtype=int); xp.divide(k, k, dtype=int); xp.positive(MASK); xp.floor(Z); xp.where(m, 1)
xp.clip(m, 0, 1, a_min=0); xp.sum(m, 2); xp.sum(m, (0, 0)); xp.sum(m, 0, out=m); xp.max(m[:0])
xp.max(m, where=MASK); xp.argmax(m[:0]); xp.argmax(m, 2); xp.var(m, ddof=1, correction=1)
xp.cumulative_sum(m); xp.diff(m, -1); xp.diff(1); xp.nonzero(1); xp.bitwise_or.reduce(m)
xp.concat([]); xp.concat([m, m.T]); xp.concat([m, m[0]]); xp.concat([1, 2]); xp.concat([m], 2)
xp.concat([m], dtype=int); xp.stack([m, m.T]); xp.stack([m], 3); xp.unstack(m[0, 0, ...])
xp.squeeze(m, 0); xp.expand_dims(m, 3); xp.expand_dims(m, (0, 0)); xp.permute_dims(m, (0,))
xp.moveaxis(m, 0, (0, 1)); xp.reshape(m, 4); xp.reshape(m.T, 6, copy=False); xp.flip(m, 2)
xp.repeat(m, -1); xp.repeat(m, [1, 2]); xp.tile(m, -1); xp.roll(m, (1, 2, 3), (0, 1))
xp.broadcast_to(m, 3); xp.broadcast_shapes(2, 3); xp.take(m, 6); xp.take(m, [6]); xp.take(m, M)
xp.take(m[:0], [0], mode="wrap"); xp.take_along_axis(m, K[0]); xp.take_along_axis(m, M)
xp.tensordot(m, m, 1); xp.vecdot(m, m.T); xp.matmul(m, m); xp.matrix_transpose(m[0])
xp.subtract.reduce(m[:0]); xp.add.accumulate(m[0, 0]); xp.add.at(m, [2], 1) or m
"""

# Whether these alias their operand. Each gives a writable array, and is written to.
ALIASES = """
xp.asarray(m); xp.asarray(m, copy=True); xp.asarray(m, "float32"); xp.from_dlpack(m)
xp.from_dlpack(m, copy=True); xp.astype(m, float); xp.astype(m, float, copy=False); xp.real(m)
xp.conj(m); xp.positive(m); xp.clip(m); xp.floor(k); xp.round(k, -1); xp.diff(m, 0); xp.max(m, ())
xp.flip(m); xp.squeeze(m); xp.expand_dims(m, 0); xp.moveaxis(m, 0, 1); xp.unstack(m)[1]
xp.reshape(m, 6); xp.reshape(m, 6, "F"); xp.reshape(m.T, 6, "F"); xp.reshape(m, 6, copy=True)
xp.stack([m]); xp.concat([m, m[:0]]); xp.roll(m, 6); xp.tile(m, 1); xp.tile(m, 2); xp.repeat(m, 1)
xp.repeat(m, 2); xp.take(m, 0, 0); xp.full((2, 3), m); xp.meshgrid(m, [1, 2])[0]
xp.meshgrid(m, copy=False)[0]; xp.broadcast_arrays(m, 1)[0]; xp.subtract.reduce(m[:1])
"""


def listed(table):
    return [call for line in table.strip().splitlines() for call in line.split("; ")]


def run(call, xp, **arrays):
    arrays = arrays or {"m": xp.asarray(M, copy=True), "k": xp.asarray(K, copy=True)}
    return eval(call, {**globals(), "xp": xp, **arrays})


def is_scalar(x):
    """Return whether `+=` leaves the other names of `x` alone."""
    alias = x
    x += x
    return x is not alias


@pytest.mark.parametrize("call", listed(CALLS))
def test_call(call, backend):
    actuals, expecteds = (run(call, xp) for xp in (lazyarr, np))
    if not isinstance(expecteds, tuple | list):
        actuals, expecteds = [actuals], [expecteds]
    for actual, expected in zip(actuals, expecteds, strict=True):
        expected_values = np.asarray(expected)
        rtol = 1e-6 if expected_values.dtype == np.float32 else 1e-15
        assert_allclose(np.asarray(actual), expected_values, rtol=rtol, strict=True)
        if not expected_values.ndim:
            assert is_scalar(actual) == np.isscalar(expected)


@pytest.mark.parametrize("call", listed(MISTAKES))
def test_mistake_raises_what_numpy_raises(call):
    with pytest.raises((ArithmeticError, IndexError, TypeError, ValueError)) as expected:
        run(call, np)
    with pytest.raises(TypeError if issubclass(expected.type, TypeError) else expected.type):
        np.asarray(run(call, lazyarr))


@pytest.mark.parametrize("call", listed(ALIASES))
def test_view_or_copy(call):
    def after_write(xp):
        m, k = xp.asarray(M, copy=True), xp.asarray(K, copy=True)
        run(call, xp, m=m, k=k)[...] = 0
        return np.asarray(m).tolist(), np.asarray(k).tolist()

    assert after_write(lazyarr) == after_write(np)


@pytest.mark.parametrize("call", listed(ALIASES))
def test_copy_does_not_share_borrowed_memory(call):
    m, k = M.copy(), K.copy()
    actual = run(call, lazyarr, m=lazyarr.asarray(m), k=lazyarr.asarray(k)).compute()
    expected = run(call, np, m=m, k=k)
    for memory in m, k:
        assert np.shares_memory(actual, memory) == np.shares_memory(expected, memory)


FLOATS = st.floats(-1e3, 1e3) | st.sampled_from([0.1, -0.0, 1e-20, 1 / 3])


@settings(max_examples=40)
@given(FLOATS, FLOATS, st.floats(0, 40), st.sampled_from([None, "float32", "int32"]))
@pytest.mark.parametrize("name", ["numpy", "numba"])
def test_arange_has_numpys_bits(name, start, step, steps, dtype):
    arguments = start, start + steps * step, step or 1, dtype
    with lazyarr.config(backend=name):
        actual, expected = lazyarr.arange(*arguments).compute(), np.arange(*arguments)
    assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())


@settings(max_examples=40)
@given(
    FLOATS,
    FLOATS,
    st.sampled_from([0, 1, 2, 37]),
    st.booleans(),
    st.sampled_from([float, np.float32, np.asarray]),
)
@pytest.mark.parametrize("name", ["numpy", "numba"])
def test_linspace_has_numpys_bits(name, start, stop, num, endpoint, convert):
    arguments = convert(start), convert(stop), num, endpoint
    with lazyarr.config(backend=name):
        actual, expected = lazyarr.linspace(*arguments).compute(), np.linspace(*arguments)
    assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())
