"""A write costs the elements that it writes, and a call that raises leaves its arguments alone."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.ir.graph import build
from lazyarr.ir.interpret import interpreter
from lazyarr.ir.node import Spec
from lazyarr.ops.assembly import GATHER, SCATTER, update
from lazyarr.ops.elementwise import ADD, WHERE
from lazyarr.ops.movement import broadcast, inverse, permute, region_shape, reshape, select
from lazyarr.runtime.compile import compile_graph
from tests.plans import stages

pytestmark = pytest.mark.usefixtures("compiled")
EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", "100")) // 2
COLUMNS = np.array([5, -1, 5, 17])


def steps_taken(function, *arguments):
    return sum(stage.iterations for stage in stages(xp.jit(function).explain(*arguments)._plan))


def add_to_columns(xp, a, i):
    for _ in range(3):
        a[:, i] += 1


def add_at_columns(xp, a, i):
    xp.add.at(a, (slice(None), i), 2.0)


def write_part_of_columns(xp, a, i):
    a[1:, i] = a[:-1, i] * 2


def write_in_one_column(xp, a, i):
    a[i, 3] = a[i, 4] + 1


def write_short_runs(xp, a, i):
    a[i, 2:5] = 7


def write_through_a_slice(xp, a, i):
    a[::-2][i] = 7


def write_conditionally(xp, a, i):
    def extend(a):
        a[i] = a[i - 1] + 1
        a[:, 0] = a[:, 1]
        a[i + 1] = a[i] * 2
        return a

    a[...] = xp.where(a[0, 1] > 0, extend(a.copy()), a)


@pytest.mark.parametrize(
    "write",
    [
        add_to_columns,
        add_at_columns,
        write_part_of_columns,
        write_in_one_column,
        write_short_runs,
        write_through_a_slice,
        write_conditionally,
    ],
)
def test_scatter_touches_only_what_it_writes(write):
    data = np.arange(200 * 300.0).reshape(200, 300)
    found, expected = data.copy(), data.copy()
    jitted = xp.jit(lambda a, i: write(xp, a, i), mutable="a")
    jitted(found, COLUMNS)
    write(np, expected, COLUMNS)
    assert_array_equal(found, expected)
    assert sum(s.iterations for s in stages(jitted.explain(data, COLUMNS)._plan)) < data.size / 3


def test_scatter_into_fresh_columns_fills_the_array_once():
    def spread(values, i):
        a = xp.zeros((200, 300))
        a[:, i] = values
        a[:, i + 1] += values
        return a

    values = np.ones((200, 4))
    assert steps_taken(spread, values, COLUMNS) < 1.1 * 200 * 300
    assert xp.jit(spread)(values, COLUMNS).sum() == 1200


def test_index_past_a_slice_raises_though_it_is_inside_the_array():
    def write(a, i):
        a[:10][i] = 1

    for index in (10, -11):
        with pytest.raises(IndexError):
            xp.jit(write)(np.zeros(50), np.array([index]))


def check_graph(function, *arrays):
    graph = build(function, [Spec(x.shape, x.dtype) for x in arrays])
    for found, wanted in zip(compile_graph(graph)(*arrays), interpreter(graph)(*arrays)):
        assert_array_equal(found, wanted, strict=True)


@settings(max_examples=EXAMPLES)
@given(st.randoms(use_true_random=False))
def test_gather_and_scatter_through_any_view(random):
    shape = random.choices([1, 2, 5, 9], k=random.randint(1, 4))
    cuts = [slice(None), slice(None), slice(-1, None), slice(None, None, -2), slice(0, 4)]
    region = tuple(range(n)[random.choice(cuts)] for n in shape)
    seen = tuple(n for n in region_shape(region) if n > 1 or random.random() < 0.5) or (1,)
    axes = random.sample(range(len(seen)), len(seen))
    rng, combine = np.random.default_rng(random.randrange(99)), random.choice([None, ADD])
    spread = random.choice([(), (7,), (2, 6)])
    indexed = axes[: random.randint(1, len(axes))]
    indices = [np.asarray(rng.integers(-seen[a], seen[a], spread)) for a in indexed]
    values = rng.integers(0, 99, spread + tuple(seen[a] for a in axes[len(indices) :]))

    def program(x, values, *indices):
        view = permute(reshape(select(x, region), seen), axes)
        part = permute(SCATTER(view, values, *indices, combine=combine), inverse(axes))
        return update(x, reshape(part, region_shape(region)), region), GATHER(view, *indices)

    check_graph(program, rng.integers(0, 99, shape), np.asarray(values), *indices)


@settings(max_examples=EXAMPLES // 2)
@given(st.randoms(use_true_random=False))
def test_choice_between_versions_of_an_array(random):
    def written(x, i, count):
        for _ in range(count):
            row = ADD(GATHER(x, ADD(i, random.randrange(3))), 1)
            if random.random() < 0.3:
                x = update(x, select(row, (range(1), range(6))), (range(2, 3), range(6)))
            else:
                x = SCATTER(x, row, i, combine=random.choice([None, ADD]))
        return x

    def program(x, i, mask):
        x = written(x, i, random.randrange(2))
        branches = (written(x, i, random.randrange(3)) for _ in range(2))
        return [WHERE(broadcast(mask, x.shape), *branches)]

    rng = np.random.default_rng(random.randrange(99))
    mask = rng.random(random.choice([(1, 1), (1, 6), (400, 1)])) < 0.5
    check_graph(program, rng.integers(0, 99, (400, 6)), rng.integers(-3, 3, 4), mask)


def test_batched_write_under_cond_copies_nothing():
    def step(table, i):
        def extend(table):
            table[i] = table[i - 1] + 1
            return table

        return xp.cond(table[i - 1] > 0, extend, lambda table: table, table)

    tables = np.ones((3, 5000)) * [[1], [-1], [2]]
    expected = tables.copy()
    expected[[0, 2], 7] += 1
    jitted = xp.jit(lambda t, i: xp.vmap(lambda row: step(row, i))(t), mutable="t")
    assert sum(s.iterations for s in stages(jitted.explain(tables, np.int64(7))._plan)) < 100
    assert_array_equal(jitted(tables, np.int64(7)), expected)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "pow", "logaddexp"])
def test_long_ufunc_at_is_shared_among_threads_only_if_it_can_be(name):
    def program(xp, x, i, values):
        getattr(xp, name).at(x, i, values)
        return x

    i, values, x = np.arange(300_000) % 7, np.full(300_000, 1.000001), np.arange(2.0, 11.0)
    found = xp.jit(lambda *arrays: program(xp, *arrays))(x.copy(), i, values)
    assert_allclose(found, program(np, x, i, values), rtol=1e-9)


def test_power_at_refuses_a_negative_integer_exponent():
    def raise_to(x, i, exponents):
        xp.pow.at(x, i, exponents)

    with pytest.raises(ValueError, match="negative integer powers"):
        xp.jit(raise_to)(np.array([2, 3]), np.array([0, 1]), np.array([2, -1]))


def test_long_ufunc_at_leaves_the_gaps_of_a_strided_argument():
    def count(x, i):
        xp.add.at(x, i, 1.0)

    memory = np.full(14, -0.0)
    xp.jit(count, mutable="x")(memory[::2], np.arange(700_000) % 7)
    assert_array_equal(memory[::2], 100_000)
    assert np.signbit(memory[1::2]).all()


@pytest.mark.parametrize("bad", [0, 4321, 9999])
def test_a_long_scatter_checks_first_and_needs_no_journal(bad):
    def put(x, where):
        x[where * 2] = where

    compiled, where = xp.jit(put, strict=True), np.arange(10_000)[::-1].copy()
    ours, theirs = np.zeros((2, 20_000))
    with xp.config(debug=True):
        compiled(ours, where), put(theirs, where)
        assert str(compiled.explain(ours, where)).count("below_20000") == 2
        where[bad] = 10_000
        with pytest.raises(IndexError):
            compiled(untouched := np.zeros(20_000), where)
    assert (ours == theirs).all()
    assert not untouched.any()
