"""How the transforms are called, and how they compose."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp

X = np.array([0.5, 1.0, 2.0])


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclasses.dataclass
class Model:
    weights: Any
    bias: Any


def test_nested_arguments_argnums_and_aux(backend):
    def loss(model, data, unused, *, label):
        value = xp.sum(model.weights["w"] * data.left) * model.bias + data.right
        return value, {"label": label, "steps": 3, "twice": 2 * value}

    args = Model({"w": X}, 2.0), Pair(3 * X, np.float32(1)), [X]
    (value, aux), (data, model, unused) = xp.value_and_grad(loss, (1, 0, -1), True)(
        *args, label="a"
    )
    assert value == 32.5
    assert aux == {"label": "a", "steps": 3, "twice": 65}
    assert_array_equal(model.weights["w"], 6 * X)
    assert model.bias == 15.75
    assert_array_equal(data.right, np.float32(1), strict=True)
    assert_array_equal(unused[0], np.zeros(3), strict=True)


def test_aux_needs_no_rule_but_an_outer_transform_sees_it():
    def f(x):
        return x * x, xp.callback(np.sin, x, shape=(), dtype=float)

    assert xp.grad(f, has_aux=True)(3.0) == (6, np.sin(3.0))
    assert xp.grad(lambda y: xp.grad(lambda x: (x, x**3), has_aux=True)(y)[1])(2.0) == 12


@pytest.mark.parametrize(
    "call",
    [
        xp.grad(xp.sum),
        xp.vmap(xp.sin),
        xp.jacobian(xp.sin),
        xp.hessian(xp.prod),
        xp.stop_gradient,
        xp.custom_jvp(xp.sin),
        lambda x: xp.jvp(xp.sin, (X,), (x,))[1],
        lambda x: xp.vjp(xp.sin, X)[1](x)[0],
    ],
)
def test_results_are_lazy_if_an_argument_is(call):
    eager, lazy = call(X), call(xp.asarray(X))
    assert type(eager) is np.ndarray
    assert not np.shares_memory(eager, X)
    assert type(lazy) is xp.Array
    assert_allclose(lazy.compute(), eager)


def test_dask_arguments_give_dask_results():
    da = pytest.importorskip("dask.array")
    for call in (xp.grad(lambda x: xp.sum(xp.sin(x))), xp.vmap(xp.cos)):
        result = call(da.from_array(X, chunks=2))
        assert isinstance(result, da.Array)
        assert_allclose(result.compute(), np.cos(X))


@pytest.mark.parametrize("order", list(itertools.permutations(["jit", "vmap", "grad", "jvp"])))
def test_transforms_compose_in_any_order(order):
    def f(x):
        y = xp.stack([x, x])
        view = y[::-1][0:1]
        view *= xp.sin(x)
        return y[1] - y[0]

    wrappers = {
        "jit": xp.jit,
        "vmap": xp.vmap,
        "grad": lambda f: xp.grad(lambda x: xp.sum(f(x))),
        "jvp": lambda f: lambda x: xp.jvp(f, (x,), (xp.ones_like(x),))[1],
    }
    for name in order:
        f = wrappers[name](f)
    assert_allclose(f(X), 2 * np.cos(X) - X * np.sin(X))


def test_nested_gradients_keep_their_perturbations_apart():
    assert xp.grad(lambda x: x * xp.grad(lambda y: x + y)(x))(3.0) == 1
    assert xp.grad(lambda x: x * xp.grad(lambda y: x * y)(2.0))(3.0) == 6


def test_writes_to_arguments_stay_inside():
    def f(x, scale):
        x[0] = x[1] * x[2]
        scale *= 2
        return xp.sum(x * scale)

    for convert in (np.array, xp.array):
        x, scale = convert(X), convert(np.ones(3))
        assert_array_equal(xp.grad(f)(x, scale), [0, 6, 4])
        assert_array_equal(x, X)
        assert_array_equal(scale, 1)


@given(st.lists(st.tuples(st.slices(6), st.slices(4) | st.integers(0, 3)), min_size=1, max_size=5))
def test_cotangents_of_any_slices_add_up(keys):
    expected = np.zeros((6, 4))
    weights = [np.arange(expected[key].size).reshape(expected[key].shape) + 1.0 for key in keys]
    for key, weight in zip(keys, weights):
        expected[key] += weight
    with xp.config(backend="numpy"):
        gradient = xp.grad(lambda x: sum(xp.sum(x[key] * w) for key, w in zip(keys, weights)))
        assert_array_equal(gradient(np.ones((6, 4))), expected)


def uncaptured(function):
    def run(*args):
        eval("0")
        return function(*args)

    return run


def test_python_may_branch_on_values_and_take_floats_unless_it_breaks():
    def f(x):
        while xp.sum(x) < 10:
            x = x * 2
        return xp.sum(x[x > 3])

    assert_array_equal(xp.grad(f)(X), [0, 4, 4])
    assert xp.grad(xp.grad(lambda x: x**3 if x > 0 else x))(2.0) == 12
    assert xp.grad(lambda x: math.sin(x))(1.0) == pytest.approx(math.cos(1.0))
    assert_array_equal(xp.grad(lambda x: xp.sum(np.asarray(x) * x))(X), 2 * X)
    with pytest.raises(ValueError, match="lose its derivative"):
        xp.grad(uncaptured(lambda x: math.sin(x) * x))(1.0)
    with pytest.raises(ValueError, match="NumPy needs the values"):
        xp.grad(uncaptured(lambda x: xp.sum(np.asarray(x) * x)))(X)
    assert_array_equal(xp.jit(xp.grad(f))(X), [0, 4, 4])


def test_float32_stays_float32(backend):
    x = X.astype(np.float32)
    found = xp.grad(lambda x, k: xp.sum(xp.tanh(x * k) ** 2.5), (0, 1))(x, 2.0)
    assert [y.dtype for y in found] == [np.float32, np.float64]
    assert xp.hessian(xp.prod)(x).dtype == np.float32


def test_complex_convention():
    assert xp.grad(lambda z: xp.abs(z) ** 2)(3 + 4j) == pytest.approx(6 - 8j)
    assert xp.grad(xp.sin, holomorphic=True)(1 + 1j) == pytest.approx(np.cos(1 + 1j))
    z = X + 1j
    assert_allclose(xp.jacobian(xp.exp, holomorphic=True)(z), np.diag(np.exp(z)))
    assert_allclose(xp.jacobian(lambda x: 1j * x[0])(X), [1j, 0, 0])
    assert_allclose(xp.jacobian(xp.imag)(z), -1j * np.eye(3))


def test_pullback_is_unmoved_by_later_writes():
    x = X.copy()
    _, backwards = xp.vjp(lambda x: {"a": x * x, "n": xp.argmax(x)}, x)
    x[:] = 0
    for scale in (1, 2):
        assert_array_equal(backwards({"n": 0, "a": scale * np.ones(3)})[0], 2 * scale * X)


@pytest.mark.parametrize("rows", [1, 6])  # reverse mode, then forward
def test_jacobian_blocks_and_packed_matrix(backend, rows):
    a = np.arange(3.0 * rows).reshape(rows, 3)

    def f(x, k):
        return {"y": k * (a @ x), "z": k * k}

    blocks = xp.jacobian(f, (0, 1))(X, 2.0)
    assert_allclose(blocks["y"][0], 2 * a, strict=True)
    assert_allclose(blocks["y"][1], a @ X, strict=True)
    assert_allclose(blocks["z"][0], np.zeros(3), strict=True)
    expected = np.block([[2 * a, (a @ X)[:, None]], [np.zeros(3), 4]])
    assert_allclose(xp.jacobian(f, (0, 1), packed=True)(X, 2.0), expected, strict=True)


def test_hessian_packed_with_aux_and_empty_arguments():
    def f(p):
        return p["k"] * xp.sum(p["x"] ** 2) + xp.sum(p["none"]), "aux"

    matrix, aux = xp.hessian(f, has_aux=True, packed=True)({"x": X, "none": np.ones(0), "k": 3.0})
    assert aux == "aux"
    assert_allclose(matrix, np.block([[6 * np.eye(3), 2 * X[:, None]], [2 * X, 0]]))
    assert xp.jacobian(xp.sin)(np.ones(0)).shape == (0, 0)


def test_vmap_axes_as_prefix_trees(backend):
    m = np.arange(6.0).reshape(2, 3)

    def f(model, mode, *, shift):
        assert mode == "fast"
        y = model.weights["a"] * model.weights["b"] + model.bias + shift
        return y, {"bias": model.bias, "one": 1.0}

    in_axes, out_axes = (Model({"b": 0, "a": -1}, None), None), (1, {"one": 0, "bias": None})
    y, rest = xp.vmap(f, in_axes, out_axes)(Model({"a": m, "b": X}, X[:2]), "fast", shift=X)
    assert_array_equal(y, m * X + X[:2, None] + X)
    assert_array_equal(rest["bias"], X[:2])
    assert_array_equal(rest["one"], np.ones(3), strict=True)
    assert xp.vmap(lambda: xp.ones(2), axis_size=4)().shape == (4, 2)
    assert xp.vmap(xp.grad(lambda x: xp.prod(x @ m)))(np.ones((0, 2))).shape == (0, 2)


def test_vmap_indexes_an_unmapped_numpy_argument():
    assert_array_equal(xp.vmap(lambda x, i: x[i], (None, 0))(X, np.array([2, 0])), [2, 0.5])


@xp.custom_jvp
def doubled_slope(x):
    return xp.exp(x)


@doubled_slope.defjvp
def _(primals, tangents):
    y = doubled_slope(*primals)
    return y, 2 * y * tangents[0]


def test_custom_rule_survives_other_transforms(backend):
    f = doubled_slope
    assert_allclose(xp.jit(f)(X), np.exp(X))
    assert_allclose(xp.grad(xp.grad(xp.grad(xp.jit(f))))(1.0), 8 * np.e)
    assert_allclose(xp.jacobian(xp.vmap(f))(X), np.diag(2 * np.exp(X)))
    assert_allclose(xp.hessian(lambda x: xp.sum(xp.vmap(f)(x)))(X), np.diag(4 * np.exp(X)))
    looped = xp.grad(lambda x: xp.scan(lambda total, x: (total + f(x), None), 0.0, x)[0])
    assert_allclose(looped(X), 2 * np.exp(X))


def test_custom_rule_with_closures_fixed_arguments_and_branches():
    def loss(x, k):
        f = xp.custom_jvp(lambda mode, x, power=2: k * x**power, nondiff_argnums=(0,))
        f.defjvp(lambda mode, xs, ts: (f(mode, *xs), len(mode) * k * ts[0]))
        return f("seven..", x=x)

    assert xp.grad(xp.jit(loss), (0, 1))(3.0, 2.0) == (14, 9)
    step = xp.custom_jvp(lambda x, y: x if x > 0 else y)
    step.defjvps(lambda t, value, x, y: 5 * t if x > 0 else t, None)
    assert xp.grad(step, (0, 1))(1.0, 2.0) == (5, 0)


def test_stop_gradient(backend):
    assert xp.grad(lambda x: x * xp.stop_gradient({"x": x})["x"])(3.0) == 3
    assert xp.grad(xp.jit(lambda x: x + xp.stop_gradient(xp.round(x) - x)))(0.3) == 1
    opaque = xp.vectorize(lambda x: x * x)
    assert xp.grad(lambda x: x * xp.stop_gradient(opaque(x)))(3.0) == 9


def with_rule(rule):
    f = xp.custom_jvp(xp.sin)
    f.defjvp(rule)
    return xp.grad(f)(1.0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.grad(3), TypeError, "takes a function"),
        (lambda: xp.grad(xp.sin)(1), TypeError, "argument 0 is int64"),
        (lambda: xp.grad(len)({"n": np.arange(2)}), TypeError, r"argument 0\['n'\] is int64"),
        (lambda: xp.grad(len)("text"), TypeError, "argument 0 is str"),
        (lambda: xp.grad(xp.sin)(X), TypeError, r"shape \(3,\): sum it"),
        (lambda: xp.grad(lambda x: (x, x))(1.0), TypeError, "has_aux=True"),
        (lambda: xp.grad(lambda x: None)(1.0), TypeError, "scalar result"),
        (lambda: xp.grad(xp.sin, has_aux=True)(1.0), TypeError, "a pair"),
        (lambda: xp.grad(xp.argmax)(X), TypeError, "floating-point result"),
        (lambda: xp.grad(xp.sin)(1j), TypeError, "holomorphic=True"),
        (lambda: xp.grad(xp.sin, holomorphic=True)(1.0), TypeError, "complex inputs"),
        (lambda: xp.grad(xp.sin, 1)(1.0), TypeError, "with 1 positional"),
        (lambda: xp.grad(xp.sin, (0, -1))(1.0), ValueError, "twice"),
        (lambda: xp.grad(xp.vectorize(lambda x: x))(1.0), TypeError, "custom_jvp"),
        (lambda: xp.jvp(xp.sin, X, X), TypeError, "tuple of primals"),
        (lambda: xp.jvp(xp.sin, (X,), (1.0,)), ValueError, r"shape \(3,\)"),
        (lambda: xp.jvp(xp.sin, (X,), (1j * X,)), TypeError, "must be real"),
        (lambda: xp.vjp(xp.sin, X)[1]((X,)), TypeError, "nested as"),
        (lambda: xp.vmap(xp.add)(X, X[:2]), ValueError, r"args\[0\] has 3, args\[1\] has 2"),
        (lambda: xp.vmap(xp.sin)(1.0), ValueError, r"in_axes for args\[0\]"),
        (lambda: xp.vmap(xp.sin, (0, 0))(X), ValueError, "does not fit"),
        (lambda: xp.vmap(xp.sin, "0")(X), TypeError, "integers and None"),
        (lambda: xp.vmap(xp.sin, None)(X), ValueError, "axis_size"),
        (lambda: xp.vmap(xp.ones, None, axis_size=-1)(2), ValueError, "negative"),
        (lambda: xp.vmap(xp.sin, 0, None)(X), ValueError, "depends on a mapped"),
        (lambda: xp.grad(xp.custom_jvp(xp.sin))(1.0), AttributeError, "defjvp"),
        (lambda: with_rule(lambda xs, ts: ts[0]), TypeError, "a pair"),
        (lambda: with_rule(lambda xs, ts: (xs[0], ts[0] * ts[0])), TypeError, "linear"),
        (lambda: with_rule(lambda xs, ts: (xs[0], xp.sin(ts[0]))), TypeError, "linear"),
    ],
)
def test_misuse_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_value_without_a_slope_may_leave_grad():
    assert xp.grad(lambda x: x * float(xp.stop_gradient(x) + xp.floor(x)))(2.5) == 4.5
    assert xp.grad(xp.grad(lambda x: x**2 * xp.stop_gradient(x).item()))(2.5) == 5
    assert xp.grad(lambda x: x * np.asarray(xp.stop_gradient(x)) * np.asarray(x > 0))(2.5) == 2.5
    with pytest.raises(ValueError, match="NumPy needs the values"):
        xp.grad(uncaptured(lambda x: x * np.asarray(x)))(2.5)
    with pytest.raises(ValueError, match="lose its derivative"):
        xp.grad(uncaptured(lambda x: float(xp.stop_gradient(x) * x)))(2.5)
    with pytest.raises(ValueError, match="lose its derivative"):
        xp.grad(lambda x: xp.grad(uncaptured(lambda y: y * float(xp.stop_gradient(y) * x)))(x))(2.5)
