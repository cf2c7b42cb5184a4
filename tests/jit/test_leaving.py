"""Exceptions, signal handlers and other threads meet the state that Python would show them."""

import contextlib
import signal
import sys
import threading
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import lazyarr as xp
from lazyarr.jitting import attended
from tests.jit.leaving_functions import CASES, N

needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")


def described(value):
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return value.normal(size=3)
    return vars(value) if hasattr(value, "__dict__") else value


def outcome(function, arguments):
    try:
        result = function(*arguments)
    except Exception as error:
        result = type(error), str(error)
    return result, [described(x) for x in arguments]


@contextlib.contextmanager
def counting_lines(filename):
    """Count the lines of a file that Python runs."""
    lines = []

    def trace(frame, event, _):
        if frame.f_code.co_filename == filename:
            lines.extend([frame.f_lineno] * (event == "line"))
            return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        yield lines
    finally:
        sys.settrace(outer)


GOES_ON = {"caught_and_continued", "closure", "outgrows_64_bits"}
STARTS_AGAIN = {"from_a_comprehension", "reads_its_frame"}


@pytest.mark.parametrize("name", CASES)
def test_a_failure_leaves_pythons_state(name, backend):
    function, make = CASES[name]
    if backend == "numpy" and name in ("only_local_writes", "on_threads"):
        pytest.skip("too many steps to interpret")
    expected, jitted = outcome(function, make()), xp.jit(function, strict=True)
    for _ in range(2):
        with counting_lines(function.__code__.co_filename) as lines:
            found = outcome(jitted, make())
        assert_equal(found, expected)
        # Python takes one step, which for threads is a whole row.
        assert name in STARTS_AGAIN or len(lines) < (
            2 * N if name in GOES_ON or name == "on_threads" else 60
        )


@contextlib.contextmanager
def alarms(handler):
    """Call `handler(count)` every 20 ms."""
    count = 0

    def on_alarm(*_):
        nonlocal count
        count += 1
        handler(count)
        signal.setitimer(signal.ITIMER_REAL, 0.02)

    outer = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert signal.signal(signal.SIGALRM, outer) is on_alarm


def in_place(m, steps):
    for step in range(steps):
        if m.stop:
            break
        m.u += m.gain
        m.steps = step + 1


def rebound(m, steps):
    while m.steps < steps and not m.stop:
        m.u = m.u + m.gain
        m.steps += 1


def shifted(m, steps):
    while m.steps < steps and not m.stop:
        m.u[:] = np.roll(m.u, 1) + m.gain
        m.steps += 1


def nested(m, steps):
    def sweep():
        for _ in range(steps // 2):
            if m.stop:
                return
            m.u += m.gain
            m.steps += 1

    for _ in range(2):
        sweep()


def by_fft(m, steps):
    while m.steps < steps and not m.stop:
        m.u += m.gain
        m.noise = np.fft.fft(m.u)[1].real
        m.steps += 1


SIMULATIONS = [in_place, rebound, shifted, nested, by_fft]
ENDLESS = np.int64(10**13)


def started(function, size=100):
    """Return the function, compiled, and a model for it."""

    def make():
        return types.SimpleNamespace(u=np.zeros(size), steps=0, stop=False, gain=1.0, noise=0.0)

    jitted = xp.jit(function, strict=True)
    jitted(make(), np.int64(4))
    return jitted, make()


@needs_timers
@pytest.mark.parametrize("size", [4, 1000])
@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("function", SIMULATIONS)
def test_handlers_see_whole_steps(function, error, size, backend, monkeypatch):
    monkeypatch.setattr(attended, "_PATIENCE_SECONDS", 60)  # however busy the machine is
    (jitted, m), seen = started(function, size), []

    def handler(count):
        seen.append((m.steps, m.u.copy()))
        if m.steps > seen[0][0] and count >= 4:
            raise error

    with counting_lines(__file__) as lines, pytest.raises(error), alarms(handler):
        jitted(m, ENDLESS)
    assert len(lines) < 50 + 12 * len(seen)
    assert m.steps == seen[-1][0] > seen[0][0]
    for steps, u in [*seen, (m.steps, m.u)]:
        assert_array_equal(u, np.full(size, steps))


@needs_timers
def test_a_function_catches_what_a_handler_raises(backend):
    def until_interrupted(u, steps):
        done = 0
        try:
            while done < steps:
                u = u + 1
                done += 1
        except KeyboardInterrupt:
            return done, u
        return -1, u

    def handler(count):
        raise KeyboardInterrupt

    jitted = xp.jit(until_interrupted, strict=True)
    jitted(np.zeros(50), np.int64(3))
    with alarms(handler):
        done, u = jitted(np.zeros(50), ENDLESS)
    assert done > 0
    assert_array_equal(u, np.full(50, done))


@needs_timers
@pytest.mark.parametrize("function", SIMULATIONS)
def test_a_loop_sees_what_a_handler_changes(function):
    (jitted, m), changed_at = started(function), []

    def handler(count):
        if not changed_at and m.steps:
            m.gain = 0.0
            changed_at.append(m.steps)
        m.stop = bool(changed_at) and m.steps > changed_at[0] + 2

    with alarms(handler):
        jitted(m, ENDLESS)
    assert_array_equal(m.u, np.full(100, changed_at[0]))


@needs_timers
@pytest.mark.parametrize("function", [rebound, shifted])
def test_a_handler_writes_to_an_array(function):
    jitted, m = started(function)

    def handler(count):
        if m.steps and m.u[0] == m.steps:
            m.u[:] += 0.5
        elif m.steps:
            m.stop = True

    with alarms(handler):
        jitted(m, ENDLESS)
    assert m.u[0] % 1 == 0.5


@needs_timers
def test_pauses_change_no_bit(monkeypatch):
    def walk(m, rng, steps):
        for i in range(steps):
            m.x = np.sin(m.x + rng.normal()) + np.exp(-m.x * m.x).sum()
            if i % 1000 == 0:
                m.log.append(m.x[0])

    def run():
        m, rng = types.SimpleNamespace(x=np.linspace(0, 1, 40), log=[0.5]), np.random.RandomState(0)
        jitted(m, rng, 500_000)
        return m.x, m.log, rng.normal()

    jitted, pauses = xp.jit(walk, strict=True), []
    expected = run()
    with alarms(pauses.append):
        assert_equal(run(), expected)
    assert pauses


@needs_timers
def test_an_endless_step_gives_way(monkeypatch):
    def search(out, x):
        for i in range(len(x)):
            out[i] += 1
            value = x[i]
            while value != 0:
                value = value * 1.0 - (value > 0)
            out[i] += 1

    def handler(count):
        raise TimeoutError

    monkeypatch.setattr(attended, "_PATIENCE_SECONDS", 0.05)
    jitted, out, x = xp.jit(search, strict=True), np.zeros(64), np.ones(64)
    jitted(out.copy(), x)
    x[40] = -1
    with pytest.raises(TimeoutError), alarms(handler):
        jitted(out, x)
    assert (np.diff(out) <= 0).all()
    assert not out[41:].any()


@needs_timers
def test_a_tiny_call_is_interrupted_whole():
    def step(m):
        m.steps += 1
        m.u += 1

    def handler(count):
        raise KeyboardInterrupt

    jitted, m = xp.jit(step, strict=True), types.SimpleNamespace(u=np.zeros(8), steps=0)
    jitted(m)
    for _ in range(20):
        with pytest.raises(KeyboardInterrupt), alarms(handler):
            while True:
                jitted(m)
        assert m.u[0] == m.steps


@pytest.mark.parametrize("function", SIMULATIONS)
def test_another_thread_sees_progress_and_stops_a_loop(function):
    jitted, m = started(function)

    def watch():
        while not m.steps:
            threading.Event().wait(0.01)
        m.stop = True

    threading.Thread(target=watch, daemon=True).start()
    jitted(m, ENDLESS)
    assert m.stop
    assert_array_equal(m.u, np.full(100, m.steps))


def test_a_loop_sees_a_flag_in_an_array():
    def spin(flag, steps):
        level = 0.0
        for step in range(steps):
            if flag[0]:
                return step
            level = level * 0.5 + 1

    jitted, flag = xp.jit(spin, strict=True), np.zeros(1, bool)
    jitted(flag, np.int64(3))
    threading.Timer(0.05, flag.fill, [True]).start()
    assert jitted(flag, ENDLESS) > 0


def test_a_failure_undoes_no_other_threads_writes():
    @xp.jit(strict=True)
    def bump(a, row, last):
        for _ in range(20):
            a[row] += 1
        return a[row, last]

    def work(row):
        for _ in range(40):
            with contextlib.suppress(IndexError):
                bump(a, np.int64(row), np.int64(50_000 * (not row)))

    a = np.zeros((4, 50_000))
    threads = [threading.Thread(target=work, args=[row]) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (a == 800).all()


def sets_its_flag(m, steps):
    m.stop = False
    in_place(m, steps)


def draws(m, steps):
    while m.steps < steps and not m.stop:
        m.u += m.gain + 0 * np.random.random()
        m.steps += 1


@pytest.mark.parametrize("function", [sets_its_flag, draws])
def test_a_thread_draws_and_stops_a_loop(function):
    jitted, m = started(function)

    def watch():
        while not m.steps:
            threading.Event().wait(0.01)
        np.random.random()
        m.stop = True

    threading.Thread(target=watch, daemon=True).start()
    jitted(m, ENDLESS)
    assert_array_equal(m.u, np.full(100, m.steps))


@needs_timers
@pytest.mark.parametrize("size", [2, 1000])
def test_a_handler_writes_where_a_loop_does(size):
    def count(u, steps):
        for _ in range(steps):
            u[0] += 1
            if u[0] < 0:
                break

    jitted, u = xp.jit(count, strict=True), np.zeros(size)
    jitted(u, np.int64(3))
    with alarms(lambda _: u.fill(-1e15)):
        jitted(u, ENDLESS)
    assert u[0] < 0


@contextlib.contextmanager
def nothing():
    yield


def under_a_generator(m, steps):
    with nothing():
        in_place(m, steps)


def in_a_comprehension(m, steps):
    return [in_place(m, steps) for _ in range(1)]


@needs_timers
@pytest.mark.parametrize("function", [under_a_generator, in_a_comprehension])
def test_steps_are_kept_where_python_cannot_take_over(function):
    jitted, m = started(function)

    def handler(count):
        if m.steps > 1000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), alarms(handler):
        jitted(m, ENDLESS)
    assert m.u[0] - m.steps in (0, 1)
