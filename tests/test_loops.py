"""Each loop is compared with the Python loop that it stands for."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.control.scan import SCAN
from lazyarr.functional import trees
from lazyarr.functional.tracing import stage
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Spec
from lazyarr.ops.reductions import MATMUL
from lazyarr.routine.merging import merged
from lazyarr.routine.tapes import SAVE
from lazyarr.routine.taping import separated

RNG = np.random.default_rng(0)


def python_scan(f, init, xs, reverse=False):
    carry, ys = init, [None] * len(xs)
    for i in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[i] = f(carry, xs[i])
    return carry, np.array(ys)


def slopes(f, x, step=1e-6):
    """Return the Jacobian by central differences."""
    moves = step * np.eye(x.size).reshape(x.size, *x.shape)
    columns = [(np.asarray(f(x + d)) - np.asarray(f(x - d))) / (2 * step) for d in moves]
    return np.stack(columns, axis=-1).reshape(columns[0].shape + x.shape)


def graph_of(f, *args):
    leaves, tree = trees.flatten(args)
    return stage("test", f, tree, [Spec(x.shape, x.dtype) for x in leaves]).graph


def scans_in(graph):
    return [node for node in toposort(merged(separated(graph.outputs))) if node.op is SCAN]


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_swaps_and_passes_carries(backend, reverse):
    def step(carry, x):
        a, b, fixed = carry
        return (b, a * fixed + x, fixed), a - b

    init, xs = (np.ones(3), np.arange(3.0), np.float64(0.5)), RNG.normal(size=(5, 3))
    carry, ys = xp.scan(step, init, xs, reverse=reverse)
    expected, rows = python_scan(step, init, xs, reverse)
    assert_array_equal(ys, rows)
    for found, wanted in zip(carry, expected):
        assert_array_equal(found, wanted)
    assert not np.shares_memory(carry[2], init[2])


def test_zero_steps_run_nothing(backend):
    table, init = xp.arange(3.0), np.ones(2)
    carry, ys = xp.scan(lambda c, i: (c * table[i], c), init, np.zeros(0, int))
    assert_array_equal(carry, init)
    assert ys.shape == (0, 2)
    assert not np.shares_memory(carry, init)
    singular = xp.zeros((7, 7))
    idle = xp.while_loop(lambda c: c[0] < 0, lambda c: c + xp.linalg.inv(singular)[0, 0], init)
    assert_array_equal(idle, init)
    slope = xp.grad(lambda c: xp.sum(xp.scan(lambda c, _: (c * c, None), c, None, 0)[0]))(init)
    assert_array_equal(slope, [1, 1])


def test_nested_containers_and_other_layouts(backend):
    @dataclass
    class State:
        total: object
        count: object

    def step(state, x):
        return State(state.total + x["a"] * x["b"], state.count + 1), {"y": x["a"], "unit": "m"}

    a, b = np.arange(8.0).astype(">f8")[::-2], np.asfortranarray(RNG.normal(size=(4, 2)))
    state, ys = xp.scan(step, State(np.zeros(2), 0), {"a": a, "b": b})
    assert_allclose(state.total, a @ b)
    assert (state.count, ys["unit"]) == (4, "m")
    assert_array_equal(ys["y"], a)


@pytest.mark.parametrize("init", [0, 0.0, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_python_numbers_take_the_type_of_the_body(backend, init, dtype):
    if init is False:
        assert xp.scan(lambda c, x: (c | (x > 1), None), init, np.arange(3, dtype=dtype))[0]
        return
    total, ys = xp.scan(lambda c, x: (c + x, c), init, np.arange(3, dtype=dtype))
    assert (total, total.dtype, ys.dtype) == (3, dtype, dtype)


def test_settled_carry_keeps_its_precision():
    xs = np.full(2, 0.1), np.ones(2, np.float32)
    _, ys = xp.scan(lambda c, x: (c + x[0], c * x[1]), 0.0, xs)
    assert_array_equal(ys, [0.0, 0.1])
    reset, _ = xp.scan(lambda c, _: (0, None), np.float32(1), None, length=2)
    assert (reset, reset.dtype) == (0, np.float32)


def test_body_is_traced_once():
    calls = []
    xp.scan(lambda c, x: (c + x, calls.append(1)), 0.0, np.ones(50))
    assert calls == [1]


def test_write_to_a_carry_leaves_init_alone(backend):
    def step(table, i):
        table[i] = table[i - 1] + table[i - 2]
        return table, None

    init = xp.ones(8)
    table, _ = xp.scan(step, init, xp.arange(2, 8))
    assert_array_equal(table, [1, 1, 2, 3, 5, 8, 13, 21])
    assert_array_equal(init, np.ones(8))


def test_captured_numpy_array_is_an_operand():
    shift = np.ones(2)
    total, _ = xp.scan(lambda c, _: (c + shift, None), xp.zeros(2), None, 3)
    shift += 1
    assert_array_equal(total, [3, 3])


def collatz(n):
    def step(state):
        n, count = state
        return xp.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return xp.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def test_while_with_a_branch(backend):
    assert xp.jit(collatz)(np.int64(27)) == 111
    assert_array_equal(xp.vmap(collatz)(np.array([1, 6, 27, 2])), [0, 8, 111, 1])
    assert xp.vmap(collatz)(np.zeros(0, int)).shape == (0,)


def test_cond_runs_only_the_chosen_branch(backend):
    @xp.jit
    def lookup(table, i):
        return xp.cond(i < 3, lambda: table[i], lambda: -1)

    def inverse(m):
        return xp.cond(xp.any(m != 0), xp.linalg.inv, lambda m: m, m)

    table = np.arange(3.0)
    assert (lookup(table, np.int64(2)), lookup(table, np.int64(9))) == (2, -1)
    assert_array_equal(xp.vmap(lookup, (None, 0))(table, np.array([1, 9])), [1, -1])
    with pytest.raises(IndexError, match=r"test_loops\.py"):
        lookup(table, np.int64(-9))
    matrices = np.stack([np.zeros((6, 6)), 2 * np.eye(6)])
    assert_array_equal(xp.jit(inverse)(matrices[0]), matrices[0])
    assert_allclose(xp.vmap(inverse)(matrices), matrices / 4)
    assert_array_equal(xp.vmap(inverse)(matrices[:1]), matrices[:1])


def test_finished_lanes_neither_fail_nor_loop(backend):
    def total(values, n):
        step = lambda s: (s[0] + 1, s[1] + values[s[0]])  # noqa: E731
        return xp.while_loop(lambda s: s[0] < n, step, (3 - n, 0.0))[1]

    values = RNG.normal(size=(3, 3))
    assert_allclose(xp.vmap(total)(values, np.array([3, 0, 2])), [values[0].sum(), 0, values[2, 1]])
    guarded = xp.vmap(lambda n: xp.cond(n > 0, collatz, lambda n: n, n))
    assert_array_equal(guarded(np.array([0, 6, -1])), [0, 8, -1])


def recurrence(p):
    def step(carry, x):
        a, b, fixed = carry
        return (b * fixed, xp.sin(a) * x + xp.exp(p[0]) * b, fixed), a * x

    (a, b, _), ys = xp.scan(step, (p[1], 0.5, p[2]), p, reverse=True)
    return a * b + xp.sum(ys**2)


def growth(p):
    def step(state):
        x, y, i = state
        return y + xp.sin(x) * p[i % 3] * 0.1, x * (1 + p[0]) + 0.3, i + 1

    x, y, _ = xp.while_loop(lambda state: state[0] < 4 * p[2], step, (p[1], 1.0, 0))
    return x * y


def branches(p):
    def heavy(q):
        return xp.sum(xp.sort(q**3) * xp.arange(3))

    root = xp.cond(p[0] > 0.5, lambda: xp.sqrt(p[0] - 0.5), lambda: p[1] ** 2)
    return root * xp.cond(p[1] > p[2], heavy, lambda q: q[0] * p[2], p)


def writes(p):
    def step(table, i):
        table[i] = table[i - 1] * xp.cos(table[i]) + p[i]
        return table, None

    return xp.sum(xp.scan(step, p, xp.asarray([1, 2, 1]))[0] ** 2)


def nested(p):
    def inner(y):
        return xp.scan(lambda c, x: (c + 0.3 * x * xp.cos(c) ** 2 + 0.1, None), y, p)[0]

    def outer(c, x):
        return xp.while_loop(lambda y: y < c + x, inner, c * p[0]), c

    last, ys = xp.scan(outer, p[1], p[:2])
    return last * xp.sum(ys)


PROGRAMS = [recurrence, growth, branches, writes, nested]
POINTS = np.array([[0.7, 0.9, 0.6], [0.31, 0.2, 1.3], [0.6, 0.8, 0.1]])


@pytest.mark.parametrize("f", PROGRAMS)
def test_derivatives_and_batches(f):
    with xp.config(backend="numpy"):
        f, x, direction = xp.jit(f), POINTS[0], POINTS[1]
        slope = xp.jit(xp.grad(f))
        expected = np.array([slopes(f, point) for point in POINTS])
        assert_allclose([slope(point) for point in POINTS], expected, rtol=1e-6, atol=1e-8)
        assert_allclose(xp.jvp(f, (x,), (direction,))[1], slope(x) @ direction)
        assert_allclose(xp.vmap(f)(POINTS), [f(point) for point in POINTS])
        for batched in (xp.vmap(slope), xp.grad(lambda ps: xp.sum(xp.vmap(f)(ps)))):
            assert_allclose(batched(POINTS), expected, rtol=1e-6, atol=1e-8)

        second = np.array([slopes(slope, point) for point in POINTS])
        assert_allclose(xp.vmap(xp.hessian(f))(POINTS), second, rtol=1e-5, atol=1e-7)
        twice = xp.jit(xp.grad(lambda p: xp.sum(slope(p) * direction)))
        assert_allclose(twice(x), second[0] @ direction, rtol=1e-5, atol=1e-7)
        thrice = xp.grad(lambda p: twice(p)[0])(x)
        assert_allclose(thrice, slopes(twice, x)[0], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("f", PROGRAMS)
def test_compiled_derivatives_equal_numpys(compiled, f):
    def everything(points):
        pushed = xp.jvp(f, (points[0],), (points[1],))
        return *xp.value_and_grad(f)(points[0]), *pushed, *xp.vmap(xp.value_and_grad(f))(points)

    found = xp.jit(everything)(POINTS)
    with xp.config(backend="numpy"):
        for a, b in zip(found, everything(POINTS), strict=True):
            assert_allclose(a, b, rtol=1e-10)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=4, max_size=4),
    st.integers(0, 3),
    st.booleans(),
)
def test_any_wiring_differentiates_like_its_unrolling(wiring, steps, reverse):
    def loss(p, loop):
        def step(carry, x):
            v = [*carry, x, p[0]]
            *carry, y = (v[a] if a == b else xp.sin(v[b]) * v[c] + v[a] for a, b, c in wiring)
            return carry, y

        carry, ys = loop(step, [p[1], p[1], xp.ones(())], p[:steps])
        return carry[0] * carry[2] + sum(y**2 for y in ys)

    def unrolled(step, carry, xs):
        ys = []
        for i in range(steps)[:: -1 if reverse else 1]:
            carry, y = step(carry, xs[i])
            ys.append(y)
        return carry, ys

    def looped(*args):
        return xp.scan(*args, reverse=reverse)

    def derivatives(p, loop):
        return *xp.value_and_grad(loss)(p, loop), xp.jvp(lambda p: loss(p, loop), (p,), (p,))[1]

    with xp.config(backend="numpy"):
        found, expected = (derivatives(POINTS[0], loop) for loop in (looped, unrolled))
    for results in (found, xp.jit(derivatives)(POINTS[0], looped)):
        for a, b in zip(results, expected, strict=True):
            assert_allclose(a, b, atol=1e-12)


def test_branch_not_taken_adds_no_nan(backend):
    def f(x):
        return xp.cond(x > 0, xp.sqrt, lambda x: 2 * x, x)

    xs = np.array([-1.0, 0.0, 4.0])
    assert_array_equal(xp.vmap(xp.grad(f))(xs), [2, 2, 0.25])
    assert_array_equal(xp.grad(lambda xs: xp.sum(xp.vmap(f)(xs)))(xs), [2, 2, 0.25])

    def masked(a):
        step = lambda c, x: (c + xp.where(x > 0, xp.sqrt(a), a), None)  # noqa: E731
        return xp.scan(step, 0.0, -xp.ones(3))[0]

    assert xp.grad(masked)(0.0) == 3


def test_gradient_tapes_only_what_it_cannot_recompute():
    def loss(a, xs):
        return xp.scan(lambda c, x: ((a @ a) @ c * x, c), a[0], xs)[0][0]

    forward, backward = scans_in(graph_of(xp.value_and_grad(loss), np.eye(3), np.ones((9, 3))))
    loop = forward.params["loop"]
    assert [node.op for node in loop.body.nodes].count(MATMUL) == 1
    assert [x.inputs[1].size for x in loop.body.nodes if x.op is SAVE] == [3]
    assert backward.params["loop"].directions == {True}


def test_gradient_of_indexing_does_not_pass_over_the_whole_table():
    def loss(table):
        return xp.scan(lambda c, i: (c * table[0] + table[i], None), 1.0, xp.arange(50))[0]

    body = scans_in(graph_of(xp.grad(loss), np.ones(50)))[-1].params["loop"].body
    assert [node.op.name for node in body.nodes if node.size > 1] == ["scatter"]
    expected = np.ones(50)
    expected[0] += 50 * 51 / 2
    assert_array_equal(xp.grad(loss)(np.ones(50)), expected)


def test_forward_mode_keeps_no_tape():
    def pushed(x):
        f = lambda x: xp.scan(lambda c, _: (xp.sin(c), c), x, None, 1000)[0]  # noqa: E731
        return xp.jvp(f, (x,), (x * x,))

    (only,) = scans_in(graph_of(pushed, np.ones(3)))
    assert len(only.params["loop"].body.outputs) == only.params["loop"].carries == 2


def test_graphs_with_loops_compare_and_pickle():
    first, second = (graph_of(xp.grad(nested), POINTS[0]) for _ in range(2))
    assert first == second == pickle.loads(pickle.dumps(first))


def keep(c, x):
    return c, x


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: xp.scan(lambda c, x: ({"h": c["h"] + x}, x), {"h": 0.0}, np.ones((2, 3))),
            TypeError,
            r"carry\['h'\] from float64 with shape \(\) to float64 with shape \(3,\)",
        ),
        (
            lambda: xp.while_loop(lambda c: c[0] < 1, lambda c: (c[0], c[1] / 2), (0, np.int8(1))),
            TypeError,
            r"carry\[1\] from int8 .* to float64",
        ),
        (lambda: xp.scan(lambda c, x: ((c, c), x), 0.0, np.ones(2)), TypeError, "nested as"),
        (lambda: xp.scan(lambda c, x: c, 0.0, np.ones(2)), TypeError, r"pair \(carry, y\)"),
        (lambda: xp.scan(keep, ["a"], np.ones(2)), TypeError, r"init\[0\] must be an array"),
        (lambda: xp.scan(keep, 0.0, [1.0, 2.0]), ValueError, "asarray"),
        (lambda: xp.scan(keep, 0.0, None), ValueError, "length="),
        (lambda: xp.scan(keep, 0.0, None, -1), ValueError, "length must be"),
        (lambda: xp.scan(keep, 0.0, np.ones(2), 3), ValueError, r"length is 3, len\(xs\) is 2"),
        (lambda: xp.while_loop(lambda c: c > 0, abs, np.ones(2)), TypeError, "any or all"),
        (lambda: xp.while_loop(lambda c: None, abs, 1.0), TypeError, "one boolean"),
        (lambda: xp.cond(np.ones(2) > 0, abs, abs, 1.0), TypeError, "no axes"),
        (lambda: xp.cond(True, abs, xp.sum, np.ones(2)), TypeError, "from true_fun"),
        (lambda: xp.cond(True, lambda: "a", lambda: "b"), TypeError, "disagree"),
        (lambda: xp.cond(True, lambda: (1, 2), lambda: 1), TypeError, "false_fun must be nested"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
