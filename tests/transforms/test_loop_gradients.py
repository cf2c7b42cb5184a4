"""The gradients of loops are right, and do and store about as much as the loops do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from benchmarks.gradient_costs import PROGRAMS, as_loss, error_by_differences
from lazyarr.routine import steps, tape_blocks
from lazyarr.runtime import compile as compiling
from tests.test_routines import most_moved_in_a_step
from tests.test_routines import routine_of as plan_of

pytestmark = pytest.mark.usefixtures("compiled")


def problem(name, size):
    function, make_inputs = PROGRAMS[name]
    inputs = make_inputs(np.random.default_rng(0), size)
    return *as_loss(function, inputs, name), inputs


@pytest.fixture
def routine_of(monkeypatch):
    """Gives the routine of a program's gradient."""

    def plan(name, size):
        (loss, positions, inputs), made = problem(name, size), []
        original = compiling.routine_for
        monkeypatch.setattr(
            compiling, "routine_for", lambda job: made.append(original(job)) or made[-1]
        )
        xp.jit(xp.grad(loss, positions), strict=True).explain(*inputs)
        return made[-1]

    return plan


def tapes_of(routine):
    slots = (x.whole for step in steps.walk(routine.body) for x in steps.written_slots(step))
    return {slot for slot in slots if slot.is_tape}


def loops_of(routine):
    return [step for step in steps.walk(routine.body) if isinstance(step, steps.Loop)]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_gradient_agrees_with_differences(name):
    loss, positions, inputs = problem(name, 1)
    slopes = xp.jit(xp.grad(loss, positions), strict=True)(*inputs)
    tolerance = 1e-2 if np.asarray(slopes[0]).dtype == np.float32 else 1e-5
    assert error_by_differences(xp.jit(loss), inputs, positions, slopes) < tolerance


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("back_substitution", 0),
        ("memory_kernel", 0),
        ("cholesky", 0),
        ("lu_by_dots", 0),
        ("cholesky_by_columns", 150),
        ("overlaps_with_later_columns", 90),
        ("lu_by_updates", 63),
        ("pivoted_solve", 120),
        ("gauss_seidel", 60),
        ("seidel_nine_points", 60),
        ("max_pool", 0),
        ("many_tridiagonals", 0),
        ("early_stopping_rows", 0),
        ("insertion_sort", 0),
    ],
)
def test_no_step_goes_through_more_than_a_row(routine_of, name, most):
    assert most_moved_in_a_step(routine_of(name, 3)) <= most


def test_a_step_clears_only_the_part_of_a_temporary_that_it_used(routine_of):
    assert most_moved_in_a_step(routine_of("segment_softmax", 1)) == 0


def test_a_block_is_summed_apart_from_the_array_that_holds_it(routine_of):
    routine = routine_of("gathered_blocks", 1)
    assert most_moved_in_a_step(routine) == 523 * 20  # half of the parameters


@pytest.mark.parametrize(("name", "side"), [("back_substitution", 450), ("volterra", 600)])
def test_a_solve_saves_what_it_overwrites_and_not_what_it_reads(routine_of, name, side):
    tapes = tapes_of(routine_of(name, 3))
    assert tapes
    assert all(not tape.grows and tape.size == side for tape in tapes)


@pytest.mark.parametrize("name", ["overlaps_with_later_columns", "rank_update", "gauss_seidel"])
def test_a_loop_that_changes_nothing_that_its_slope_reads_has_no_tape(routine_of, name):
    assert not tapes_of(routine_of(name, 2))


def test_the_function_is_computed_once_with_its_tape(routine_of):
    assert len(loops_of(routine_of("back_substitution", 1))) == 4


def test_a_while_loop_fills_its_tape_as_it_counts(routine_of):
    assert len(loops_of(routine_of("early_stopping_rows", 1))) == 4


def test_ties_in_a_slice_share_its_slope_equally():
    def loss(x, end):
        return np.max(x[:end])

    slope = xp.jit(xp.grad(loss), strict=True)(np.array([2.0, 1, 2, 2, 5]), np.int64(4))
    assert_allclose(slope, [1 / 3, 0, 1 / 3, 1 / 3, 0])


def test_a_stencil_pads_its_cotangent_once(routine_of):
    kernels = [
        x for x in steps.walk(routine_of("heat_cube", 9).body) if isinstance(x, steps.Kernels)
    ]
    assert kernels[-1].plan.memory.temporary_bytes < 4 * 8 * 72**3


def test_a_choice_is_saved_and_not_its_operands(routine_of):
    assert {tape.dtype for tape in tapes_of(routine_of("floyd_warshall", 7))} == {np.dtype(bool)}


@pytest.mark.parametrize(
    "name",
    [
        "drawdown",
        "newton_by_element",
        "first_passages",
        "lu_by_elements",
        "autocorrelation",
        "american_put",
        "durbin",
        "triangular_product",
    ],
)
def test_the_way_back_has_vectors(routine_of, name):
    outermost = [x for x in routine_of(name, 3).body if isinstance(x, steps.Loop)][-1]

    def has_vectors(loop):
        inner = [step for step in loop.body if isinstance(step, steps.Loop)]
        return bool(loop.vectors) or (bool(inner) and all(map(has_vectors, inner)))

    assert has_vectors(outermost)


def test_a_long_tape_is_filled_a_block_at_a_time(routine_of, monkeypatch):
    loss, positions, inputs = problem("burgers", 3)
    whole = sum(tape.nbytes for tape in tapes_of(routine_of("burgers", 3)))
    expected = xp.jit(xp.grad(loss, positions))(*inputs)
    monkeypatch.setattr(tape_blocks, "_LONG_TAPE", 0)
    monkeypatch.setattr(compiling, "_executables", compiling.GraphCache())
    tapes = tapes_of(routine_of("burgers", 3))
    assert all(tape.grows and tape.nbytes * 100 < whole for tape in tapes)
    assert_allclose(xp.jit(xp.grad(loss, positions))(*inputs), expected, rtol=1e-12)


def test_checkpointed_loops_take_turns_with_one_tape():
    block = xp.checkpoint(lambda u: xp.scan(lambda u, _: (u - u * u / 99, None), u, None, 20)[0])

    def loss(u):
        return xp.sum(block(block(block(u))))

    x = np.linspace(0, 1, 50)
    assert len(tapes_of(plan_of(xp.grad(loss), x))) == 1
    with xp.config(backend="numpy"):
        expected = xp.grad(loss)(x)
    assert_allclose(xp.jit(xp.grad(loss))(x), expected)


def test_a_tape_that_outgrows_its_last_run_keeps_its_rows():
    def loss(x, count):
        x = x.copy()
        for k in range(count):
            x[: k % 700] = np.sin(x[: k % 700]) + 0.1
        return np.sum(x)

    x, slope = np.linspace(0, 1, 4000), xp.jit(xp.grad(loss), strict=True)
    for count in (3, 900, 40, 2000):
        expected = loss(x + 1e-30j, count).imag * 1e30
        assert np.sum(slope(x, np.int64(count))) == pytest.approx(expected)
