"""Slopes where a formula would give NaN, and the size of gradient graphs."""

import inspect
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from benchmarks.workloads import additive_model
from lazyarr.ir.graph import toposort
from lazyarr.ops.assembly import CONCAT, SCATTER
from lazyarr.ops.elementwise import PRODUCT, QUOTIENT
from lazyarr.ops.sources import CONSTANT


def forward(f):
    return lambda x: xp.jvp(f, (x,), (np.ones(x.shape),))[1]


def reverse(f):
    return xp.grad(lambda x: xp.sum(f(x)))


def overwritten(x):
    y = xp.sqrt(x)
    y[:2] = 0
    return y


@pytest.mark.parametrize(
    ("f", "first", "second"),
    [
        (lambda x: xp.where(x > 0, xp.sqrt(x), 0), 1 / 4, -1 / 32),
        (lambda x: xp.where(x <= 0, 0, x * xp.log(x)), 1 + math.log(4), 1 / 4),
        (lambda x: xp.where(x > 0, xp.exp(1 / xp.sqrt(x) - 0.5), 1), -1 / 16, 7 / 256),
        (lambda x: xp.sqrt(xp.where(x > 0, x, 0)), 1 / 4, -1 / 32),
        (lambda x: xp.sqrt(xp.maximum(x - 3, 0)), 1 / 2, -1 / 4),
        (overwritten, 1 / 4, -1 / 32),
    ],
)
def test_what_was_not_picked_contributes_zero(backend, f, first, second):
    x = np.array([-1.0, 0.0, 4.0])
    for inner in (forward, reverse):
        assert_allclose(inner(f)(x), [0, 0, first])
        for outer in (forward, reverse):
            assert_allclose(outer(inner(f))(x), [0, 0, second])


def test_elements_left_out_by_an_index_contribute_zero(backend):
    x = np.array([0.0, 2.0, -1.0])
    for key in (1, slice(1, 2), np.array([1])):
        assert_array_equal(reverse(lambda x, key=key: x[key] + xp.sqrt(x - 1)[key])(x), [0, 1.5, 0])
    assert_array_equal(xp.jacobian(xp.sqrt)(np.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])


def test_masked_rows_of_missing_data_contribute_zero(backend):
    data = np.array([[1.0, 2.0], [np.nan, 1.0], [3.0, 5.0]])
    valid, clean = np.array([True, False, True]), data[[0, 2]]

    def loss(w):
        return xp.sum(xp.where(valid, (data @ w) ** 2, 0))

    w = np.array([2.0, -1.0])  # the first row fits exactly, which must not hide its curvature
    assert_allclose(xp.grad(loss)(w), 2 * clean.T @ clean @ w)
    assert_allclose(xp.hessian(loss)(w), 2 * clean.T @ clean)


def test_an_undefined_slope_is_not_hidden(backend):
    assert np.isnan(xp.grad(lambda x: xp.sqrt(x) * xp.sqrt(x))(0.0))
    assert np.isnan(xp.grad(lambda x: xp.where(x < 0, xp.sqrt(x), 0))(-1.0))


def test_ties_share_equally(backend):
    x = np.array([3.0, 1.0, 3.0, 3.0])
    assert_allclose(xp.grad(xp.max)(x), [1 / 3, 0, 1 / 3, 1 / 3])
    assert_allclose(reverse(lambda x: xp.minimum(x, 3))(x), [0.5, 1, 0.5, 0.5])
    assert_allclose(
        xp.jacobian(xp.maximum.accumulate)(x)[2:], [[0.5, 0, 0.5, 0], [1 / 3, 0, 1 / 3, 1 / 3]]
    )


@pytest.mark.parametrize("x", [[2, 0, 3, 5, 7], [0, 2, 0, 3, 1], [0, 0, 0, 1, 2]])
def test_products_with_zeros(backend, x):
    x = np.array(x, float)

    def scattered(x):
        out = xp.ones(1)
        xp.multiply.at(out, np.zeros(5, int), x)
        return out[0]

    first = [np.prod(np.delete(x, i)) for i in range(5)]
    second = [[(i != j) * np.prod(np.delete(x, [i, j])) for j in range(5)] for i in range(5)]
    for f in (xp.prod, lambda x: xp.cumulative_prod(x)[-1], scattered):
        assert_allclose(xp.grad(f)(x), first)
        with xp.config(backend="numpy"):
            assert_allclose(xp.hessian(f)(x), second)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x**0,
        lambda x: x**1.5,
        lambda x: x ** xp.asarray(np.zeros(3)),
        lambda x: xp.zeros(3) ** (x + 2),
        lambda x: xp.hypot(x, x),
        lambda x: xp.atan2(x, x),
        lambda x: xp.abs(x * 1j),
        lambda x: xp.linalg.vector_norm(x, ord=3),
        lambda x: xp.linalg.matrix_norm(x[None]),
        xp.abs,
        xp.std,
        xp.nanstd,
        xp.linalg.norm,
        xp.linalg.vector_norm,
    ],
)
def test_slope_at_zero_is_zero(backend, f):
    for mode in (forward, reverse):
        assert_array_equal(mode(f)(np.zeros(3)), 0)


def test_logaddexp_at_infinity(backend):
    x, y = np.array([-np.inf, -np.inf, np.inf, 1e3]), np.array([-np.inf, 0, 0, 0])
    assert_array_equal(reverse(lambda x: xp.logaddexp(x, y))(x), [0.5, 0, 1, 1])


def test_repeated_reads_add_up_and_only_the_last_write_counts(backend):
    index = np.array([1, 0, -2, 1])

    def write(values):
        x = xp.zeros(3)
        x[index] = values
        return x

    assert_array_equal(reverse(lambda x: x[index])(np.ones(3)), [1, 3, 0])
    assert_array_equal(reverse(write)(np.ones(4)), [0, 1, 0, 1])


@pytest.mark.parametrize("mode", [forward, reverse])
def test_debug_nans_names_the_line_of_a_real_nan_only(mode):
    def undefined(x):
        return xp.sqrt(x) * xp.sqrt(x)

    def discarded(x):
        y = xp.where(x > 0, x, 0)
        return xp.where(x > 0, y * xp.sqrt(y), 0) + xp.sqrt(y * xp.sqrt(y))

    line = inspect.getsourcelines(undefined)[1] + 1
    with xp.config(debug_nans=True):
        assert_allclose(mode(discarded)(np.array([0.0, 1.0])), [0, 2.25])
        for derivative in (mode(undefined), xp.jit(mode(undefined))):
            with pytest.raises(FloatingPointError, match=rf"derivative.*test_edges.py:{line}\)"):
                derivative(np.zeros(2))


def gradient_nodes(f, shape):
    with xp.config(backend="numpy"):  # "auto" would compute small gradients at once
        return toposort([xp.grad(f)(xp.asarray(np.ones(shape)))._node])


def test_an_ordinary_gradient_has_no_guards():
    nodes = gradient_nodes(lambda x: xp.sum(xp.tanh(x @ x) / xp.log(x)), (3, 3))
    assert not {PRODUCT, QUOTIENT} & {node.op for node in nodes}


def test_additive_model_has_one_zeroed_block_and_one_scatter_per_term():
    terms = 4  # a longer loop would be rolled into a scan
    levels, observed = np.zeros((terms, 7), int), np.zeros(7, int)
    nodes = gradient_nodes(lambda p: additive_model(xp, p, levels, observed), terms * 160)
    blocks = [node for node in nodes if node.op is SCATTER and node.shape == (8, 20)]
    assert len(blocks) == terms
    assert all(block.inputs[0].op is CONSTANT for block in blocks)
    assert [node.op for node in nodes if node.inputs and node.size == terms * 160] == [CONCAT]


def test_rows_of_a_view_cost_no_full_array_each():
    def f(x):
        view = x.reshape(40, 50).T
        return sum(xp.sum(view[i] ** 2) for i in tuple(range(50)))  # a range would be rolled

    nodes = gradient_nodes(f, 2000)
    assert (
        sum(node.size == 2000 and node.op.name not in ("reshape", "permute") for node in nodes) == 2
    )


def test_a_matrix_shared_by_a_stack_gets_one_cotangent():
    stack = np.ones((50, 2, 30))
    for f in (lambda w: xp.sum(stack @ w), lambda w: xp.sum(w @ stack.mT)):
        assert max(node.size for node in gradient_nodes(f, (30, 30))) == stack.size


def test_a_long_chain_does_not_recurse():
    def f(x):
        for _ in range(3000):
            x = x * 1.001
        return x

    with xp.config(backend="numpy"):
        assert_allclose(xp.vmap(xp.grad(f))(np.ones(2)), 1.001**3000)


def test_multiply_at_is_exact_to_third_order_among_zeros():
    def scattered(x):
        out = xp.ones(3)
        xp.multiply.at(out, np.array([2, 0, -1, 2, 0, 2]), x)
        return xp.sum(out)

    def plain(x):
        return x[0] * x[2] * x[3] * x[5] + x[1] * x[4]

    x = np.array([0.0, 0.0, 0.0, 2.0, 3.0, 0.0])
    with xp.config(backend="numpy"):
        found, expected = (xp.jacobian(xp.hessian(f))(x) for f in (scattered, plain))
    assert found[0, 2, 5] == 2
    assert found.tolist() == expected.tolist()
