"""Under NumPy's default settings, compiled code gives NumPy's warnings and no others."""

import inspect
import math
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.special
import scipy.stats

import lazyarr as xp
from lazyarr.cpu.host import host
from tests.floats.outcomes import LARGE, assert_warns_as_numpy, kinds_of, warnings_of, with_one

OVER, DIVIDE, INVALID = {"overflow"}, {"divide by zero"}, {"invalid value"}
NONE = set()


def around_zero(size=LARGE):
    return np.linspace(-1, 1, size + 1)


def not_finite(size=LARGE):
    x = np.linspace(1, 2, size)
    x[::7], x[3::11] = np.nan, np.inf
    return x


def masked_log(x):
    y = np.zeros_like(x)
    y[x > 0] = np.log(x[x > 0])
    return y


def silenced(x):
    with np.errstate(divide="ignore"):
        y = np.log(x)
    return np.sqrt(y)


def by_constants(x):
    return x + np.ones(len(x)) / np.zeros(len(x))


def scattered(x):
    totals = np.zeros(3)
    np.add.at(totals, np.arange(len(x)) % 3, x)
    return totals


STRAIGHT = {
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), with_one(-800), OVER),
    "float32": (lambda x: x * x, with_one(1e30, dtype="f4"), OVER),
    "complex": (lambda z: np.exp(z), with_one(800 + 1j, dtype=complex), OVER),
    "two kinds": (lambda x: np.log(x), around_zero(), DIVIDE | INVALID),
    "compared": (lambda x: (np.sqrt(x) > 0.5).sum(), around_zero(), INVALID),
    "sum": (lambda x: x.sum(), np.full(LARGE, 1e304), OVER),
    "product": (lambda x: x.prod(), np.full(LARGE, 2.0), OVER),
    "running sum": (lambda x: x.cumsum(), np.full(LARGE, 1e304), OVER),
    "matmul": (lambda x: x @ x, np.full((64, 64), 1e200), OVER),
    "matmul by BLAS": (lambda x: x @ x, np.full((400, 400), 1e200), OVER),
    "scatter": (scattered, np.full(100, 1e308), OVER),
    "cast": (lambda x: x.astype(int), with_one(np.nan), INVALID),
    "integers": (lambda n: 7 // n + 7 % n, with_one(0, dtype=int), DIVIDE),
    "where": (lambda x: np.where(x >= 0, 1 / x, 0), around_zero(), DIVIDE),
    "constants": (by_constants, np.ones(50), DIVIDE),
    "errstate": (silenced, with_one(0), INVALID),
    "not finite": (lambda x: np.where(x > 1.5, np.log(x), np.exp(x)).max(), not_finite(), NONE),
    "sum of infinity": (lambda x: x.sum(), with_one(np.inf), NONE),
    "underflow": (lambda x: np.exp(x), with_one(-800), NONE),
    "mask": (masked_log, around_zero(), NONE),
    "selection": (lambda x: np.log(x[x > 0]).sum(), around_zero(), NONE),
    "ufunc's where": (lambda x: np.divide(1, x, out=x * 0, where=x != 0), around_zero(), NONE),
    "isclose": (lambda x: np.isclose(x, x[::-1]), np.full(100, np.inf), NONE),
    "einsum": (lambda x: np.einsum("i,i", x, x), with_one(1e200), NONE),
    "histogram": (lambda x: np.histogram(x, 10, (0, 2))[0], not_finite(100), NONE),
    "expit": (lambda x: scipy.special.expit(x), with_one(-800), NONE),
    "xlogy": (lambda x: scipy.special.xlogy(x, x), around_zero(), NONE),
    "density": (lambda x: scipy.stats.gamma.logpdf(x, 2.0), around_zero(100), NONE),
}


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("name", STRAIGHT)
def test_straight_code(name):
    function, x, wanted = STRAIGHT[name]
    assert assert_warns_as_numpy(function, x) == wanted


def blow_up(u):
    for _ in range(6000):
        u[1:-1] += 0.55 * (u[2:] - 2 * u[1:-1] + u[:-2])


def late_overflow(x):
    total = x[0]
    for _ in range(5001):
        total = total * 1.1526
    return total


def guarded(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        if x[i] > 0:
            out[i] = np.log(x[i]) + 1 / x[i]
    return out


def guarded_in_place(x):
    for i in range(len(x)):
        if x[i] > 0:
            x[i] = np.sqrt(x[i]) + 1 / x[i]


def hoisted(x):
    scale, total = x[len(x) // 2], 0.0
    for i in range(len(x)):
        if x[i] > 2:
            total += x[i] * (1 / scale)
    return total


def unguarded(x):
    for i in range(len(x)):
        x[i] = 1 / x[i]


def truncated(x):
    found = np.zeros(len(x), int)
    for i in range(1, len(x)):
        found[i] = found[i - 1] ^ x[i].astype(int)
    return found


def python_floats(x):
    total = float(x[0])
    for _ in range(2000):
        total = total * 3.0
    return math.sqrt(abs(total - total)), x * 2


def scaled_in_place(x):
    x *= 1e200


def sigmoid_in_place(x):
    x[:] = 1 / (1 + np.exp(-x))


def sigmoid_by_steps(x):
    for i in range(len(x)):
        x[i] = 1 / (1 + np.exp(-x[i]))


def noisy_sigmoid(x):
    rng = np.random.default_rng(0)
    for _ in range(3):
        y = 1 / (1 + np.exp(rng.normal(0.0, 1.0, len(x)) - x))
    return y


def missing_data(x):
    x[:] = np.maximum(np.sqrt(x) / (x + 1), 0.1)


def made_invalid(x):
    x[:] = np.maximum(np.sqrt(x - 1.5), 0.1)


def grown_in_place(x):
    x[:] = np.exp(x)


def logs_in_place(x):
    x[:] = np.log(x)


def clipped_in_place(x):
    x[:] = np.exp(np.maximum(x + 1, 1.5))


def drawing(x):
    rng = np.random.default_rng(0)
    total = 0.0
    for i in range(len(x)):
        total += np.log(x[i] * rng.random())
    return total


LOOPS_AND_WRITES = {
    blow_up: (np.sin(np.arange(100.0)), OVER | INVALID),
    late_overflow: (np.ones(1), OVER),
    guarded: (around_zero(), NONE),
    guarded_in_place: (around_zero(), NONE),
    hoisted: (around_zero(), NONE),
    unguarded: (around_zero(), DIVIDE),
    truncated: (with_one(1e30, 100), INVALID),
    python_floats: (np.ones(5), NONE),
    scaled_in_place: (with_one(1e200), OVER),
    sigmoid_in_place: (with_one(-800), OVER),
    sigmoid_by_steps: (with_one(-800), OVER),
    noisy_sigmoid: (with_one(-800, 100), OVER),
    made_invalid: (not_finite(), INVALID),
    grown_in_place: (np.full(LARGE + 3, 10.0), NONE),
    logs_in_place: (not_finite(), NONE),
    clipped_in_place: (not_finite(), NONE),
    drawing: (with_one(0, 1000), DIVIDE),
}


@pytest.mark.parametrize("function", LOOPS_AND_WRITES, ids=lambda f: f.__name__)
def test_loops_and_writes(function):
    x, wanted = LOOPS_AND_WRITES[function]
    with xp.config(backend="numba", threads=2):
        assert assert_warns_as_numpy(function, x, calls=5) == wanted


@pytest.mark.skipif(not host().x86, reason="only there is a new NaN unlike `np.nan`")
def test_missing_data_that_is_overwritten_gives_no_warning():
    assert assert_warns_as_numpy(missing_data, with_one(np.nan)) == NONE


def test_finding_a_warning_stores_no_more_than_the_run():
    potential = xp.jit(lambda x: (1 / abs(x[:, None] - x)).sum(axis=1), strict=True)
    tracemalloc.start()
    try:
        assert kinds_of(potential, np.arange(6000.0)) == DIVIDE
        assert tracemalloc.get_traced_memory()[1] < 6000 * 6000
    finally:
        tracemalloc.stop()


def test_an_argument_that_is_only_written_needs_no_guess():
    def fill(x, out):
        for i in range(len(x)):
            out[i] = x[i] / 3 if x[i] > 1.5 else np.log(x[i])

    assert assert_warns_as_numpy(fill, not_finite(), np.empty(LARGE)) == NONE


@pytest.mark.parametrize("position", [0, LARGE // 2, -1])
def test_any_thread_is_heard(position):
    x = np.ones(LARGE)
    x[position] = 800
    with xp.config(threads=2):
        assert assert_warns_as_numpy(lambda x: np.exp(x), x, calls=10) == OVER


@pytest.mark.usefixtures("backend")
def test_the_message_and_line_are_numpys():
    def first(x):
        y = x + 1
        return np.exp(y) + (1e200 * y) ** 2

    def same_plan(x):
        y = x + 1
        return np.exp(y) + (1e200 * y) ** 2

    def described(function, x):
        return {(str(w.message), w.filename, w.lineno) for w in warnings_of(function, x)}

    x = with_one(800)
    for function in (first, same_plan):
        assert described(xp.jit(function, strict=True), x) == described(function, x)
        lazily = described(lambda x: function(xp.asarray(x)).compute(), x)  # noqa: B023
        assert lazily == described(function, x)
    x = np.ones(1)
    assert described(xp.jit(late_overflow, strict=True), x) == described(late_overflow, x)


def test_filters_see_the_module_and_show_a_warning_once():
    grow = xp.jit(lambda x: np.exp(x), strict=True)
    with warnings.catch_warnings(record=True, action="default") as caught:
        for _ in range(5):
            grow(with_one(800, 10))
    assert len(caught) == 1
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.filterwarnings("ignore", module=inspect.currentframe().f_globals["__name__"])
        grow(with_one(800, 10))
    assert not caught


def test_a_run_does_not_inherit_flags():
    double = xp.jit(lambda x: np.multiply(x, 2, out=x), strict=True)
    x, huge = np.ones(10), 1e308
    for _ in range(3):
        assert kinds_of(lambda: (huge * 10, double(x))) == NONE


def test_an_error_after_false_alarms_is_reported():
    function = xp.jit(lambda x: np.maximum(np.sqrt(x), 1), strict=True)

    def calls():
        for _ in range(20):
            function(with_one(np.nan, 100))
        function(with_one(-1, 100))

    assert kinds_of(calls) == INVALID


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("compile", [xp.jit, lambda f: f])
def test_a_derivative_adds_no_warning(compile):
    root = compile(xp.value_and_grad(lambda x: xp.sum(xp.sqrt(x))))
    assert kinds_of(lambda: np.asarray(root(with_one(0, 100))[1])) == NONE
    assert kinds_of(lambda: np.asarray(root(with_one(-1, 100))[0])) == INVALID


@pytest.mark.usefixtures("backend")
def test_a_batched_branch_warns_only_for_the_lanes_that_take_it():
    def logs(threshold):
        return xp.vmap(lambda x: xp.cond(x > threshold, xp.log, xp.negative, x))

    assert kinds_of(lambda: np.asarray(logs(0.0)(around_zero(100)))) == NONE
    assert kinds_of(lambda: np.asarray(logs(-0.01)(around_zero(100)))) == DIVIDE


@pytest.mark.parametrize("size", [10, LARGE])
def test_lazy_arrays_warn(size):
    def updated(x):
        y = xp.asarray(x, copy=True)
        y /= 0
        return y

    x = with_one(-1, size)
    for function, wanted in [
        (lambda x: xp.sqrt(xp.asarray(x)), INVALID),
        (lambda x: xp.asarray(x) / 0, DIVIDE),
        (lambda x: xp.asarray(x)[0] / 0, DIVIDE),
        (lambda x: xp.special.logit(xp.asarray(x)), NONE),
        (updated, DIVIDE),
    ]:
        assert kinds_of(lambda: function(x).compute()) == wanted  # noqa: B023


@pytest.mark.parametrize("function", [np.sqrt, np.log, xp.vectorize(lambda x: x * x)])
def test_repeated_lanes_keep_their_values_beside_a_sum(function):
    def stored_and_summed(x):
        y = function(x)
        return y, y.sum(axis=0), y.max()

    for shape in [(5000, 37), (100_003,)]:
        x = np.random.default_rng(0).uniform(0.1, 0.9, shape)
        for found, wanted in zip(xp.jit(stored_and_summed, strict=True)(x), stored_and_summed(x)):
            np.testing.assert_allclose(found, wanted, 1e-12)


def test_constants_in_a_loop_warn():
    def add_infinities(x, steps):
        for _ in range(steps):
            x += 1.0 / (np.ones(4) - 1)

    with pytest.warns(RuntimeWarning, match="divide by zero"):
        xp.jit(add_infinities, strict=True)(np.ones(4), np.int64(9))


def test_a_loop_that_takes_no_step_gives_no_warning():
    def add_logs(x, out, steps):
        for i in range(steps):
            out[i] += np.log(x[0])

    jitted = xp.jit(add_logs, strict=True)
    with warnings.catch_warnings(action="error"):
        jitted(np.zeros(3), np.zeros(3), np.int64(0))
    with warnings.catch_warnings(action="always", record=True) as caught:
        jitted(np.zeros(3), np.zeros(3), np.int64(0))
    assert not caught


@pytest.mark.skipif(not np.signbit(math.inf - math.inf), reason="new NaNs look like np.nan here")
def test_outliers_among_missing_data_give_no_warning():
    def without_outliers(x):
        x /= np.nanstd(x)
        x[np.abs(x) > 5] = np.nan

    x = np.linspace(1, 2, LARGE)
    x[::7] = np.nan
    assert assert_warns_as_numpy(without_outliers, x) == NONE


def test_an_error_does_not_hide_among_comparisons_of_missing_data():
    root, x = xp.jit(lambda x: np.sqrt(np.where(x > 5, 5, x)), strict=True), np.ones(5000)
    x[::7] = np.nan
    with warnings.catch_warnings(action="always", record=True) as caught:
        for _ in range(40):
            root(x)
        assert not caught
        root(x - 2)
    assert "invalid value encountered in sqrt" in str(caught[0].message)


def test_a_value_that_is_computed_only_to_see_if_it_raises():
    def fits(x):
        try:
            with np.errstate(all="raise"):
                np.exp(x)
        except FloatingPointError:
            return False
        return True

    assert [xp.jit(fits, strict=True)(np.arange(n * 1.0)) for n in (10, 1000)] == [True, False]
