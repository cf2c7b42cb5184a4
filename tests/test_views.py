"""Views at positions that are known only at run time, and writes from several threads."""

import sys
import threading

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.ir.graph import toposort
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE


def bump_row(a, i):
    row = a[i]
    row += 1


def set_chained(a, i):
    a[i][i - 1] = -1


def scale_column(a, i):
    column = a[:, i]
    column *= 2
    column[1:][::-1][i] = 7


def swap_parts(a, i):
    kept = a[i, 2:5].copy()
    a[i, 2:5] = a[0, :3]
    a[0, :3] = kept


def see_later_write(a, i):
    row = a[i]
    a[...] = a + 1
    a[0] = row


def write_through_reshape(a, i):
    a[i, 1:5].reshape(2, 2).T[0] = 9


def write_by_arrays(a, i):
    a[i][[0, 3, 0]] = a[i, [1, 2, 3]]
    a[i, a[0] > 2] = 5


def copy_by_array_without_axes(a, i):
    row = a[i[...]]
    row += 1
    a[0] = row


WRITERS = [
    bump_row,
    set_chained,
    scale_column,
    swap_parts,
    see_later_write,
    write_through_reshape,
    write_by_arrays,
    copy_by_array_without_axes,
]


def lazily(writer, a, i):
    x = xp.asarray(a, copy=True)
    writer(x, xp.sum(xp.asarray([i, 0])))
    return x.compute()


def jitted(writer, a, i):
    xp.jit(writer)(a, i)
    return a


def in_a_loop(writer, a, i):
    def step(table, position):
        writer(table, position)
        return table, None

    return xp.scan(step, a, np.array([i]))[0]


@pytest.mark.parametrize("run", [lazily, jitted, in_a_loop])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_through_a_computed_index_reaches_the_array(backend, run, writer):
    for i in np.array([1, -2]):
        expected = np.arange(24.0).reshape(4, 6)
        found = run(writer, expected.copy(), i)
        writer(expected, i)
        assert_array_equal(found, expected)


@st.composite
def chains(draw):
    """Return a shape, a view of it as source code, and the positions that the code names."""
    shape = tuple(draw(st.lists(st.sampled_from([1, 2, 4, 6]), min_size=1, max_size=3)))
    a, code, positions = np.empty(shape), "a", []
    for _ in range(draw(st.integers(1, 4))):
        view, items = eval(code, {"a": a, "p": positions}), []
        for length in view.shape:
            positions.append(draw(st.integers(-length, length - 1)))
            at = f"p[{len(positions) - 1}]"
            items.append(draw(st.sampled_from([at, at, ":", "::-1", "-3:", "::2", "0", "None, :"])))
        steps = [f"[{', '.join([*items, '...'])}]"] * 3 + [".T"]
        for new in [(-1,), (2, -1)]:
            if view.size % 2 == 0 and np.shares_memory(view.reshape(new), a):
                steps.append(f".reshape{new}")
        code += draw(st.sampled_from(steps))
    return shape, code, positions


@settings(max_examples=120)
@given(chains())
def test_any_chain_of_views_reads_and_writes_as_in_numpy(backend, chain):
    shape, code, positions = chain
    note(code)

    def program(a, p):
        view = eval(code, {"a": a, "p": p})
        before = view * 1
        view[...] = -np.arange(view.size).reshape(view.shape)
        return before

    expected = np.arange(float(np.prod(shape))).reshape(shape)
    x = xp.asarray(expected, copy=True)
    before = program(x, xp.asarray([*positions, 0]) + 0)
    assert_array_equal(before.compute(), program(expected, positions))
    assert_array_equal(x.compute(), expected)


@pytest.mark.parametrize("code", ["a[i]", "a[1:3][i]", "a[i][1:]", "a[1:, 0].reshape(3, 1)[0][i]"])
@pytest.mark.parametrize("position", [4, -5])
def test_a_position_outside_the_view_raises(backend, code, position):
    a = np.zeros((4, 6))
    for line in (f"{code}[...] = 1", f"a[0] = ({code} + 1).sum()"):
        scope = {}
        exec(f"def write(a, i):\n    {line.replace('[i][...]', '[i, ...]')}", scope)
        x = xp.asarray(a, copy=True)
        scope["write"](x, xp.sum(xp.asarray([position])))
        with pytest.raises(IndexError):
            x.compute()


@pytest.mark.parametrize(
    ("code", "size"),
    [
        ("a[i][j]", 1),
        ("a[i, 2:5]", 3),
        ("a[:, j]", 50),
        ("a[1:][i][::2][j]", 1),
        ("a[3, j]", 1),
        ("a[i, 10:16].reshape(2, 3)[j]", 3),
        ("a[i][[1, 2]]", 2),
    ],
)
def test_only_the_selected_elements_are_touched(compiled, code, size):
    a, (i, j) = xp.asarray(np.zeros((50, 60))), xp.arange(2) * 1
    base = a._node
    exec(f"{code} += 1", {"a": a, "i": i, "j": j})
    write = a._node
    assert (write.op, write.inputs[0], write.inputs[1].size) == (SCATTER, base, size)
    below = toposort(write.inputs)
    assert {node.size for node in below if node.op is GATHER} == {size}
    assert not any(node.op in (SCATTER, UPDATE) for node in below)


def test_a_view_of_a_captured_array_at_a_traced_position_is_not_writable():
    table = xp.zeros((3, 2))
    with pytest.raises(ValueError, match="captured"):
        xp.vmap(lambda i: bump_row(table, i))(np.arange(3))


def test_derivatives_and_batches_pass_through_such_views(backend):
    def loss(a, i):
        column = a[1:, i]
        column *= column
        return a.sum()

    a, expected = np.arange(12.0).reshape(3, 4), np.ones((2, 3, 4))
    expected[0, 1:, 2], expected[1, 1:, 0] = 2 * a[1:, 2], 2 * a[1:, 0]
    assert_array_equal(xp.vmap(lambda i: xp.grad(loss)(a, i))(np.array([2, 0])), expected)


def test_a_small_write_through_a_flattened_fortran_array(backend):
    expected = np.asfortranarray(np.zeros((300, 300)))
    x = xp.asarray(expected.copy(order="F"))
    for array in (x, expected):
        array += 1
        array.tolist()
        array.T.reshape(-1)[5] = 3
    assert_array_equal(x.compute(), expected)


def _assign(x, k, j):
    x[k, j] = 1


def _add(x, k, j):
    x[k] += np.arange(x.shape[1]) == j


def _scatter(x, k, j):
    x[[k], [j]] = 1


def _mask(x, k, j):
    chosen = np.zeros(x.shape, bool)
    chosen[k, j] = True
    x[chosen] = 1


def _read_too(x, k, j):
    x[k, j] = 1
    assert x[k, j].item() == 1


@pytest.mark.parametrize("write", [_assign, _add, _scatter, _mask, _read_too])
@pytest.mark.parametrize(("name", "length"), [("auto", 60), ("numpy", 60), ("auto", 10_000)])
def test_threads_that_write_their_own_rows_lose_nothing(write, name, length):
    x = xp.zeros((4, length))

    def fill(k):
        with xp.config(backend=name):
            for j in range(60):
                write(x, k, j)

    threads = [threading.Thread(target=fill, args=(k,)) for k in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert_array_equal(x.compute(), np.broadcast_to(np.arange(length) < 60, x.shape))


@pytest.mark.parametrize("position", [lambda x: 2, lambda x: (x[0, 0] + 2).astype(int)])
def test_a_write_to_an_empty_slice_of_a_new_axis_changes_nothing(backend, position):
    x = xp.asarray(np.arange(12.0).reshape(3, 4)) * 1
    nothing = x[None][1:, position(x)]
    nothing[xp.arange(0)] = 5.0
    assert_array_equal(x.compute(), np.arange(12.0).reshape(3, 4))
