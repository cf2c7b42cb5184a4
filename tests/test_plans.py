"""What is merged, fused and overwritten, with the values to match."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.cpu.llvm.toolchain import statistics
from lazyarr.cpu.position_masks import skippable_arms
from lazyarr.runtime.settings import override
from lazyarr.schedule import buffers, in_place, verify
from lazyarr.schedule.code import loop_depths
from lazyarr.schedule.group import NestKind
from tests.plans import calls, copied, evaluations, kernels, peak_bytes, plan_of, stages

pytestmark = pytest.mark.usefixtures("compiled")
N = 1000
DATA = np.linspace(-1, 1, N)


def checked_plan(program, *data):
    """Return the plan of `program`, which gives NumPy's values, and the same bits unrewritten."""

    def record():
        return program(xp, *map(xp.asarray, data))

    plan, values = plan_of(*record()), xp.compute(0, *record())[1:]
    with override(rewrites=False):
        plain = xp.compute(0, *record())[1:]
    for value, unrewritten, expected in zip(values, plain, program(np, *data), strict=True):
        assert value.tobytes() == unrewritten.tobytes()
        assert_allclose(value, expected, rtol=1e-12, atol=1e-13)
    return plan


def test_twins_that_are_each_overwritten_get_their_own_buffers():
    def program(xp, x):
        twins = [xp.zeros(N) for _ in range(5)]
        for i, twin in enumerate(twins):
            twin[xp.arange(10) * 7 + i] = x[:10]
        return twins

    plan = checked_plan(program, DATA)
    assert len({plan.memory.buffers[place.storage] for place in plan.results}) == 5
    assert copied(plan) == 0
    assert plan.memory.temporary_bytes == 0


def test_reader_of_a_twin_runs_before_the_write():
    def program(xp, x):
        a, b = xp.exp(x), xp.exp(x)
        a[0] = 0
        return a, xp.sum(b * 2 + 1)

    plan = checked_plan(program, DATA)
    assert plan.fired["merge"] == 1
    assert evaluations(plan, "exp") == N
    assert copied(plan) == 0
    assert len(plan.in_place) == 1
    assert plan.memory.temporary_bytes == 0


def test_old_value_survives_for_a_reader_that_needs_the_write():
    def program(xp, x):
        a, b = xp.exp(x), xp.exp(x)
        a[0] = 0
        return (a + b,)

    plan = checked_plan(program, DATA)
    assert evaluations(plan, "exp") == N
    assert not plan.in_place


def test_old_value_survives_in_a_returned_view():
    def program(xp, x):
        a, b = xp.exp(x), xp.exp(x)
        a[0] = 0
        return a, b[::-1].copy()  # a view would hold `b`, which would then be stored too

    plan = checked_plan(program, DATA)
    assert evaluations(plan, "exp") == N
    assert copied(plan) == N


def test_work_that_becomes_equal_through_other_rewrites_is_merged():
    def program(xp, x):
        round_trip = xp.reshape(xp.reshape(x, (10, 100)).T.T, (N,))[::-1][::-1]
        return (xp.sin(round_trip * 1.0) + xp.sin(x),)

    assert evaluations(checked_plan(program, DATA), "sin") == N


@pytest.mark.parametrize(
    ("rule", "program"),
    [
        ("collapse_movements", lambda xp, x: (x[1:] * 1)[::2] + 1),
        ("slice_first", lambda xp, x: x.T[1:3] + xp.broadcast_to(x[:, 0], (6, 8))[2:4]),
        ("broadcast_last", lambda xp, x: xp.broadcast_to(x, (3, 8, 5)).T + 1),
        ("drop_needless_movement", lambda xp, x: x[:1].T + xp.ones((5, 2))[:, :1]),
        ("slice_recovers_concat_piece", lambda xp, x: xp.concat([x, -x])[14:9:-2] * 3),
        ("concat_recovers_whole", lambda xp, x: xp.concat([x[:3], x[3:]]) * 3),
        ("fold_constants", lambda xp, x: x + xp.ones(x.shape) / 3),
        ("compute_before_broadcast", lambda xp, x: xp.sqrt(xp.broadcast_to(x**2, (3, 8, 5)))),
        ("drop_neutral_operand", lambda xp, x: (1 * x - 0.0) / 1 + -0.0),
        ("divide_by_power_of_two", lambda xp, x: x / -8),
        ("cancel_negations", lambda xp, x: xp.negative(-x) * 3),
        ("take_known_branch", lambda xp, x: xp.where(xp.ones(x.shape) > 2, x, x * 3)),
        ("count_in_narrow_integers", lambda xp, x: xp.sum(xp.astype(x > 3, xp.int8), axis=1)),
        ("drop_empty", lambda xp, x: xp.concat([x, x[:0]]) + xp.sum(x[:0])),
        ("matmul_as_reduction", lambda xp, x: x[2:] @ xp.ones(5)),
    ],
)
def test_each_rule_fires_and_keeps_every_bit(rule, program):
    data = np.arange(40.0).reshape(8, 5)
    data[0] = [np.nan, np.inf, -0.0, 0.0, 5e-324]
    result = program(xp, xp.asarray(data))
    expected = program(np, data)
    assert plan_of(result).fired[rule] >= 1
    found = result.compute()
    assert_array_equal(found, expected, strict=True)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[expected == 0]))


def test_movement_moves_no_data():
    def program(xp, x):
        cube = xp.permute_dims(xp.reshape(x, (10, 10, 10)), (2, 0, 1))
        return (xp.reshape(cube[::-1, 2:], (10, 80)) * 2 + x[:80],)

    plan = checked_plan(program, DATA)
    assert len(stages(plan)) == 1
    assert plan.memory.temporary_bytes == 0


def test_softmax_is_one_kernel_with_one_exp():
    def program(xp, x):
        e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
        return (e / xp.sum(e, axis=-1, keepdims=True),)

    data = np.random.default_rng(0).normal(size=(4, 70, 300))
    plan = checked_plan(program, data)
    assert len(kernels(plan)) == 1
    assert evaluations(plan, "exp") == data.size
    assert peak_bytes(plan) < 1.1 * data.nbytes


def test_all_pairs_are_never_stored():
    plan = checked_plan(lambda xp, x: (xp.sum(xp.abs(x[:, None] - x)),), DATA)
    assert peak_bytes(plan) < 10 * DATA.nbytes


def test_huge_pairs_are_computed_again_for_a_second_pass():
    x = xp.asarray(np.linspace(0, 1, 50_000))
    assert peak_bytes(plan_of(xp.std(xp.exp(-((x[:, None] - x) ** 2))))) < 10**6


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize("length", [127, 255, 32_767, 40_000])
def test_narrow_sums_never_overflow(dtype, length):
    limits = [1] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    data = np.repeat(np.array(limits, dtype)[:, None], length, axis=1)
    assert_array_equal(xp.sum(xp.asarray(data), axis=1).compute(), data.sum(axis=1), strict=True)


def test_periodic_stencil_is_cut_into_regions_and_not_copied():
    def program(xp, u):
        return (xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1),)

    plan = checked_plan(program, DATA.reshape(25, 40))
    assert plan.memory.temporary_bytes == 0
    assert sum(stage.iterations for stage in stages(plan)) == N


def test_steps_of_a_stencil_share_two_buffers():
    def program(xp, start):
        u = start * 2
        for _ in range(12):
            u[1:-1] = (u[:-2] + u[2:]) / 3
        return (u,)

    assert peak_bytes(checked_plan(program, DATA)) <= 2 * DATA.nbytes + 128


def test_swapping_rows_copies_only_rows():
    def program(xp, x):
        a = xp.reshape(x * 2, (25, 40))
        for i in range(5):
            first = a[i] * 1
            a[i] = a[i + 9]
            a[i + 9] = first
        return (a,)

    assert copied(checked_plan(program, DATA)) <= 15 * 40


def test_scatter_of_a_gather_from_the_same_array_is_in_place():
    def program(xp, x, i):
        table = x * 2
        table[i] = table[i - 1] + table[i]
        return (table,)

    assert copied(checked_plan(program, DATA, np.array([3, 4]))) <= 4


def test_unpack_of_pack_runs_no_kernel():
    pieces = xp.asarray(DATA.reshape(25, 40)), xp.asarray(DATA[:7]), xp.asarray(np.array(2.0))
    assert not kernels(plan_of(*xp.unpack(*xp.pack(*pieces))))


def test_new_lengths_and_constants_compile_nothing():
    def run(length, scale):
        x = xp.asarray(np.ones((length, 300)))
        return xp.compute(xp.sum(xp.tanh(x * scale)), x - xp.mean(x, axis=0), xp.max(x, axis=1))

    run(3000, 0.3)
    before = statistics.compiled
    for length, scale in [(3001, 0.7), (4567, 0.9), (20_000, 1.1)]:
        assert_allclose(run(length, scale)[0], length * 300 * np.tanh(scale), rtol=1e-14)
    assert statistics.compiled == before


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((2_000_003,), None), ((3, 700_001), 1), ((99_999, 7), 0)]
)
def test_sums_are_accurate_and_do_not_depend_on_threads(dtype, shape, axis):
    data = np.full(shape, 0.1, dtype)
    sums = []
    for threads in (1, 2, 5):
        with xp.config(threads=threads):
            sums.append(xp.sum(xp.asarray(data), axis=axis).compute())
    assert sums[0].tobytes() == sums[1].tobytes() == sums[2].tobytes()
    exact = complex(data.flat[0]) * (data.size // sums[0].size)
    assert_allclose(sums[0], exact, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7, 9), (9, 5)),
        ((205, 300), (300, 37)),
        ((5, 3000), (3000, 19)),
        ((3, 2, 50, 20), (20, 16)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_matrix_tiles_cover_every_edge(dtype, left, right, order):
    rng = np.random.default_rng(0)
    a, b = (np.array(rng.integers(-5, 5, s), dtype, order=order) for s in (left, right))
    assert_array_equal((xp.asarray(a) @ xp.asarray(b) + 1).compute(), a @ b + 1, strict=True)


@pytest.mark.parametrize("rows", [4, 7, 1001])
def test_rows_unrolled_and_jammed_cover_the_last_ones(rows):
    data = np.random.default_rng(0).integers(-9, 9, (rows, 700)).astype(float)
    product = xp.asarray(data) @ data[0]
    assert kernels(plan_of(product))[0].parts[0].choice.jam > 1
    assert_array_equal(product.compute(), data @ data[0])


@pytest.mark.parametrize(
    ("shape", "columns", "bypasses"),
    [
        ((1, 1_300_001), slice(None), True),
        ((1, 50_000), slice(None), False),
        ((11_000, 129), slice(128), True),
        ((11_000, 129), slice(127), False),
    ],
)
def test_only_large_results_in_whole_lines_bypass_the_cache(shape, columns, bypasses):
    data = np.arange(float(np.prod(shape))).reshape(shape)
    result = xp.asarray(data)[:, columns] * 2
    (call,) = calls(plan_of(result))
    (write,) = call.nest.writes
    assert (write.cached is not None and call.numbers[write.cached.position] == 0) == bypasses
    assert_array_equal(result.compute(), data[:, columns] * 2)


def test_long_sum_of_arrays_is_split_so_that_each_loop_has_few_streams():
    data = np.arange(40 * 20_000.0).reshape(40, -1)
    plan = checked_plan(lambda xp, x: (sum(x[i] * i for i in range(2, 40)),), data)
    assert len(kernels(plan)) == 1
    assert 10 < max(len(stage.loads) for stage in stages(plan)) < 20


def test_neighbours_of_a_stencil_are_one_stream():
    def program(xp, u):
        return (sum(u[i : i + 200, j : j + 200] for i in range(5) for j in range(5)),)

    assert len(stages(checked_plan(program, np.arange(204 * 204.0).reshape(204, 204)))) == 1


def test_state_of_a_stencil_is_stored_and_not_computed_again_at_each_neighbour():
    def program(xp, u):
        for _ in range(3):
            u = xp.tanh(u[2:] + u[1:-1] + u[:-2])
        return (u,)

    assert evaluations(checked_plan(program, DATA), "tanh") <= 3 * N


def test_short_rows_of_a_scatter_are_unrolled():
    def program(xp, rows, i):
        table = xp.zeros((7, 16))
        xp.add.at(table, i, rows)
        return (table,)

    plan = checked_plan(program, np.arange(N * 16.0).reshape(N, 16), np.arange(N) % 7)
    assert any(call.nest.unrolled for call in calls(plan) if call.nest.kind is NestKind.SCATTER)


@pytest.mark.parametrize("triangle", ["triu", "tril"])
@pytest.mark.parametrize("length", [3, 37, 300])
def test_costly_work_under_a_triangular_mask(triangle, length):
    def program(xp, p):
        pairs = xp.exp(-xp.sum((p[:, None] - p) ** 2, axis=-1))
        masked = getattr(xp, triangle)(pairs, k=1)
        return xp.sum(masked), getattr(xp, triangle)(xp.exp(1j * p[:, :1] - p[:, 1]))

    plan = checked_plan(program, np.random.default_rng(0).normal(size=(length, 3)))
    assert any(skippable_arms(call.nest, loop_depths(call.nest)) for call in calls(plan))


def test_border_of_a_stencil_is_filled_in_the_same_pass():
    def program(xp, u):
        result = xp.zeros(u.shape)
        result[1:-1, 1:-1, 1:-1] = u[2:, 1:-1, 1:-1] - u[1:-1, 1:-1, :-2]
        return (result,)

    data = np.arange(30.0**3).reshape(30, 30, 30)
    plan = checked_plan(program, data)
    assert [len(kernel.parts) for kernel in kernels(plan)] == [1, 3]
    assert sum(stage.iterations for stage in stages(plan)) == data.size


def test_verifier_refuses_a_write_in_place_that_is_not_safe(monkeypatch):
    monkeypatch.setattr(in_place.StorageAssignment, "_can_overwrite", lambda *_: True)
    u = xp.asarray(DATA) * 2
    u[1:] = u[:-1] + 1
    with pytest.raises(verify.UnsafePlan, match="where another reads"):
        plan_of(u)


def test_verifier_refuses_a_buffer_that_is_reused_too_early(monkeypatch):
    shared = buffers.Buffer(DATA.nbytes)
    monkeypatch.setattr(buffers._Assignment, "_allocate", lambda *_: shared)
    x = xp.asarray(DATA)
    with pytest.raises(verify.UnsafePlan, match="read from a buffer that holds"):
        plan_of(xp.cumulative_sum(x)[::-1] + xp.cumulative_prod(x))
