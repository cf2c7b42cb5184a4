"""Arguments are used where they lie: in any order of axes, and written without being copied."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.runtime.compile import compile, plan_for
from lazyarr.schedule import transposition
from lazyarr.schedule.job import layout_of
from tests.plans import peak_bytes, stages

pytestmark = pytest.mark.usefixtures("compiled")
EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", "100")) // 2


def set_few(xp, x, i):
    x[:10] = 1


def add_to_few(xp, x, i):
    x[:10] += 1
    x[5:15] *= 3
    x[-1] = x[6]


def beside_a_gather(xp, x, i):
    x[:10] += 1
    return x[i]


def beside_costly_work(xp, x, i):
    x[0] = 5
    return xp.sum(x)


def at_computed_positions(xp, x, i):
    x[3] = 4
    x[i // 2] += 1
    xp.add.at(x, i, 2)
    x[i[0]] = x[1]


WRITES = [set_few, add_to_few, beside_a_gather, beside_costly_work, at_computed_positions]
LAYOUTS = {
    "plain": lambda: np.ones(400_000),
    "spaced": lambda: np.ones(800_000)[::-2],
    "fortran": lambda: np.ones((200_000, 2), order="F"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("write", WRITES)
def test_small_write_never_copies_its_argument(write, layout):
    found, expected, i = LAYOUTS[layout](), LAYOUTS[layout](), np.array([3, 9, 3, -1])
    jitted = xp.jit(lambda x, i: write(xp, x, i))
    assert peak_bytes(jitted.explain(found, i)._plan) < 10_000
    assert_array_equal(jitted(found, i), write(np, expected, i))
    assert_array_equal(found, expected)


def test_repeated_write_to_columns_saves_only_them():
    def bump(x, columns, last):
        for _ in range(5):
            x[:, columns] += 1
        return x[last]

    x, columns, jitted = np.zeros((1000, 500)), np.array([7, 400]), xp.jit(bump)
    plan = jitted.explain(x, columns, np.int64(0))._plan
    assert plan.journaling.by_store
    assert not plan.journaling.ahead
    assert peak_bytes(plan) < x.nbytes / 20
    with pytest.raises(IndexError):
        jitted(x, columns, np.int64(1000))
    assert x.sum() / 1000 == 10
    assert jitted(x, columns, np.int64(0)).sum() == 20 == x.sum() / 1000


def test_small_write_beside_long_work_is_in_place_and_can_be_interrupted():
    def mark(x, y):
        x[:10] = 1
        return xp.sum(xp.sin(y[:, None] - y))

    plan = xp.jit(mark).explain(np.ones(400_000), np.ones(20_000))._plan
    assert plan.journaling.by_store
    assert not plan.copies_back


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("write", WRITES)
def test_call_that_raises_makes_each_write_once(write, layout):
    def fail(x, small, i):
        small *= 2
        write(np, x, i)
        return small[np.astype(np.sum(x[:20]) + np.sum(small), np.int64)]

    found, expected = ((LAYOUTS[layout](), np.ones(3)) for _ in range(2))
    for function, arrays in ((xp.jit(fail, strict=True), found), (fail, expected)):
        with pytest.raises(IndexError):
            function(*arrays, np.array([3, 9, 3, -1]))
    for pair in zip(found, expected):
        assert_array_equal(*pair)


def written(xp, a, b):
    a[1:, ::2] += b[:-1, ::2]
    a[:, xp.arange(2) ** 2 * 2] = 1
    return a + 1


def into_zeros(xp, a, b):
    result = xp.zeros(a.shape)
    result[1:-1] = a[2:] - b[:-2]
    return result


PROGRAMS = [
    lambda xp, a, b: a * 2 + b,
    lambda xp, a, b: a - xp.max(b, axis=1, keepdims=True),
    lambda xp, a, b: xp.sum(a * b, axis=0),
    lambda xp, a, b: xp.cumulative_sum(a, axis=1) + xp.roll(b, 1, axis=0),
    lambda xp, a, b: a[1][None] * b[2][None],
    written,
    into_zeros,
]


def job_in_any_order(program, *arrays):
    jitted = xp.jit(lambda a, b: program(xp, a, b))
    job = jitted.explain(*map(np.ascontiguousarray, arrays))._plan.job
    orders = ((0, tuple(range(job.graph.outputs[0].ndim))[::-1]),)
    return job._replace(layouts=tuple(map(layout_of, arrays)), orders=orders)


@pytest.mark.parametrize("program", PROGRAMS)
def test_fortran_order_is_passed_through_in_the_order_of_memory(program):
    a, b = (np.asfortranarray(x) for x in np.arange(2 * 90 * 80 * 70.0).reshape(2, 90, 80, 70))
    for stage in stages(plan_for(job_in_any_order(program, a, b))):
        for _, access, _ in stage.accesses():
            steps = [abs(s) for s, n in zip(access.strides, stage.extents) if s and n > 2]
            assert steps == sorted(steps, reverse=True) or any(stage.folded)


@settings(max_examples=EXAMPLES)
@given(st.sampled_from(PROGRAMS), st.randoms(use_true_random=False))
def test_any_order_of_axes_gives_numpys_values(program, random):
    shape = [4, 5, *random.choices([1, 3, 6], k=random.randrange(3))]
    orders = [random.sample(range(len(shape)), len(shape)) for _ in range(2)]
    layouts = [(random.choice([orders[0], order]), random.choice([1, 1, -2])) for order in orders]

    def arguments():
        for seed, (order, step) in enumerate(layouts):
            memory = np.zeros([shape[axis] * abs(step) for axis in order])
            x = memory[(slice(None, None, step),) * len(shape)].transpose(np.argsort(order))
            x[...] = np.random.default_rng(seed).integers(0, 9, shape)
            yield x

    found, expected = list(arguments()), list(arguments())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transposition, "_MIN_BYTES", 0)
        job = job_in_any_order(program, *found)
        result = compile(job if random.random() < 0.8 else job._replace(orders=None))(*found)[0]
    assert_array_equal(result, program(np, *expected), strict=True)
    assert_array_equal(found[0], expected[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.diff(x),
        lambda m, x: m.round(x, 1),
        lambda m, x: m.stack([x, x], axis=1),
        lambda m, x: m.dstack([x, x]),
        lambda m, x: m.fft.fftshift(x),
    ],
)
def test_lazyarrs_functions_return_fortran_order_without_transposing(call):
    x = np.asfortranarray(np.random.default_rng(0).random((70, 90)))
    found, expected = xp.jit(lambda x: call(xp, x), strict=True)(x), call(np, x)
    assert found.strides == expected.strides
    assert (found == expected).all()
