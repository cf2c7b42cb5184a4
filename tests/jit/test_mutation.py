"""Arguments that a function writes, or that `mutable=` gives away."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.jitting import write_checks


def shift(u, source):
    before = u * 1
    u[1:] = u[:-1]
    u += source
    return before


def expected_shift(u, source):
    u = np.array(u)
    return shift(u, np.array(source)), u


def read_only(array):
    array.flags.writeable = False
    return array


LAYOUTS = {
    "plain": lambda: np.arange(12.0).reshape(4, 3),
    "fortran": lambda: np.asfortranarray(np.arange(12.0).reshape(4, 3)),
    "strided": lambda: np.arange(48.0).reshape(8, 6)[::-2, 1::2],
    "swapped": lambda: np.arange(12.0).reshape(4, 3).astype(">f8"),
}


@pytest.mark.parametrize("mutable", [(), "u"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_written_argument_holds_what_numpy_would_leave(backend, layout, mutable):
    f, u, source = xp.jit(shift, mutable=mutable), LAYOUTS[layout](), np.ones(3)
    for _ in range(2):
        expected = expected_shift(u, source)
        assert_array_equal((f(u, source), u), expected)
    assert_array_equal(source, np.ones(3))


def test_a_write_touches_only_the_elements_of_the_view(backend):
    m = np.arange(8.0).reshape(4, 2)
    expected = m.copy()
    shift(expected[:, 0], expected[:, 1])
    xp.jit(shift)(m[:, 0], m[:, 1])
    assert_array_equal(m, expected)


def test_arguments_can_swap(backend):
    def swap(state):
        old = +state["a"]
        state["a"][...] = state["b"]
        state["b"][...] = old

    state = {"a": np.zeros(5), "b": np.ones(5)}
    xp.jit(swap)(state)
    assert_array_equal([state["a"], state["b"]], [np.ones(5), np.zeros(5)])


def test_a_written_argument_is_returned_as_itself(backend):
    @xp.jit
    def bump(u):
        u += 1
        return u, u[::-1]

    for u in (np.arange(3.0), xp.arange(3.0)):
        same, flipped = bump(u)
        assert same is u
        assert_array_equal([np.asarray(u), np.asarray(flipped)], [[1, 2, 3], [3, 2, 1]])


def test_scalars_are_rebound_and_zero_dimensional_arrays_written(backend):
    def bump(a, b, c):
        a += 1
        b += 1
        c += 1
        return a + b + c

    a, b = np.array(1.0), xp.sum(xp.ones(2))
    assert float(xp.jit(bump)(a, b, 3.0)) == 9
    assert (float(a), float(b)) == (2, 2)


def test_arguments_that_are_only_read_may_overlap(backend):
    x = np.arange(4.0)
    f = xp.jit(lambda a, b: a - 2 * b)
    assert_array_equal([f(x, x), f(x, x[::-1]), f(x, x + 1)], [-x, x - 2 * x[::-1], -x - 2])


@pytest.mark.parametrize("make", [np.arange, xp.arange])
def test_overlap_with_a_written_argument_acts_as_in_numpy(backend, make):
    f, x, expected = xp.jit(shift, strict=True), make(8.0), np.arange(8.0)
    f(make(4.0), make(4.0))
    for u, source in [np.s_[:4, 3:7], np.s_[:, :], np.s_[::2, 6::-2], np.s_[::2, 1::2]]:
        assert_array_equal(np.asarray(f(x[u], x[source])), shift(expected[u], expected[source]))
        assert_array_equal(np.array(x), expected)


@pytest.mark.parametrize("make", [np.arange, xp.arange])
def test_overlap_with_a_captured_array_acts_as_in_numpy(make):
    captured = make(3)
    xp.jit(lambda u: shift(u, captured), strict=True)(captured)
    assert_array_equal(np.asarray(captured), [0, 0, 2])


@given(st.lists(st.tuples(st.slices(40), st.booleans()), min_size=2, max_size=12))
def test_overlap_means_shared_elements(pieces):
    memory = np.arange(40)
    arrays = [memory[piece][:3] for piece, _ in pieces]
    targets = [i for i, (_, written) in enumerate(pieces) if written]
    others = [(i, j) for i in targets for j in range(len(arrays)) if i != j]
    try:
        write_checks.check_apart(arrays, targets, ["x"] * len(arrays))
    except ValueError:
        assert any(set(arrays[i]) & set(arrays[j]) for i, j in others)
    else:
        assert not any(set(arrays[i]) & set(arrays[j]) for i, j in others)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-7, 7)), max_size=3))
def test_self_overlap_is_exact(axes):
    shape, steps = [length for length, _ in axes], [8 * step for _, step in axes]
    view = as_strided(np.arange(200)[100:], shape, steps)
    assert write_checks.overlaps_itself(view) == (len(np.unique(view)) < view.size)


def test_an_argument_that_overlaps_itself(backend):
    windows, twin = (as_strided(np.arange(5.0), (3, 3), (8, 8)) for _ in range(2))
    assert_array_equal((xp.jit(shift)(windows, 1.0), windows), (shift(twin, 1.0), twin))
    expected = windows * 2
    assert_array_equal(xp.jit(lambda x: x * 2, mutable="x")(windows), expected)


def test_read_only_arguments_cannot_be_overwritten():
    written, given_away = xp.jit(shift), xp.jit(lambda x: x + 1, mutable="x")
    written(np.ones(3), read_only(np.ones(3)))
    given_away(np.ones(3))
    for frozen in (read_only(np.ones(3)), xp.broadcast_to(xp.ones(1), (3,))):
        with pytest.raises(ValueError, match="read-only"):
            written(frozen, np.ones(3))
    with pytest.raises(ValueError, match="'x' is read-only"):
        given_away(read_only(np.ones(3)))


@pytest.mark.parametrize("make", [np.ones, lambda n: xp.ones(n) * 1])
def test_a_call_that_raises_keeps_its_earlier_writes(backend, make):
    @xp.jit
    def f(u, index):
        u += 1
        return u[index]

    u = make(4)
    with pytest.raises(IndexError):
        f(u, np.array([4]))
    assert_array_equal(np.asarray(u), np.full(4, 2))


def test_a_lazy_argument_that_shares_memory_writes_to_it(backend):
    data = np.arange(4.0)
    u = xp.asarray(data)
    view = u[::-1]
    xp.jit(shift)(u, 1.0)
    xp.jit(lambda x: x * 0, mutable="x")(xp.asarray(data))
    assert_array_equal(view.compute(), [3, 2, 1, 1])
    assert_array_equal(data, [1, 1, 2, 3])


def test_earlier_expressions_survive_writes_to_a_lazy_argument(backend):
    f, u, expected = xp.jit(shift), xp.arange(6.0), np.arange(6.0)
    kept = []
    for step in range(6):
        if step % 2:
            kept.append((u * 2, expected * 2))
        part = slice(None) if step < 4 else slice(1, 5)
        kept.append((f(u if step < 4 else u[part], 1.0), shift(expected[part], 1.0)))
    for lazy, value in [*kept, (u, expected)]:
        assert_array_equal(lazy.compute(), value)


def test_numpy_arguments_are_written_beside_lazy_ones(backend):
    u = np.arange(3.0)
    before = xp.jit(shift)(u, xp.ones(3))
    assert_array_equal([before.compute(), u], [[0, 1, 2], [1, 1, 2]])


def test_a_mutable_argument_holds_the_result_and_nothing_is_allocated():
    f, x = xp.jit(lambda x: x * 2 + 1, mutable="x"), np.ones(100_003)
    f(x.copy())
    tracemalloc.start()
    result = f(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(result, x)
    assert peak < x.nbytes // 10
    assert (result == 3).all()


def test_the_trap_of_overlapping_mutable_arguments():
    def f(x, y):
        return x * 2, y * 2

    y = np.ones((2, 5))
    row, both = xp.jit(f)(y[0], y)
    assert (row == 2).all() and (both == 2).all() and (y == 1).all()
    trap = xp.jit(f, mutable="x")
    with xp.config(debug=True), pytest.raises(ValueError, match=r"'x'.*'y'"):
        trap(y[0], y)
    assert (y == 1).all()


def test_inputs_that_are_read_or_mutable_are_never_compared(monkeypatch):
    monkeypatch.setattr(write_checks, "check_apart", None)
    y = np.ones((2, 5))
    with xp.config(debug=False):
        assert xp.jit(lambda a, b: a + b)(y[0], y).shape == (2, 5)
        assert xp.jit(shift, mutable="u")(y, y[0]).shape == (2, 5)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1]])
def test_a_mutable_argument_that_is_returned_is_not_reused(compiled, view):
    x = np.arange(3.0)
    doubled, same = xp.jit(lambda x: (x * 2, view(x)), mutable="x", strict=True)(x)
    assert_array_equal(doubled, [0, 2, 4])
    assert_array_equal(same, view(np.arange(3.0)))


def test_two_maps_of_one_file_share_memory(tmp_path):
    def count(target, source):
        for i in range(1000):
            target[i + 1] = source[i] + 1

    target = np.memmap(tmp_path / "one", float, "w+", shape=1001)
    xp.jit(count, strict=True)(target, np.memmap(tmp_path / "one", float, "r", shape=1001))
    assert target[-1] == 1000
