"""`errstate`, `seterr` and warnings as errors have Python's outcome."""

import io
import warnings

import dask.array as da
import numpy as np
import pytest

import lazyarr as xp
from tests.floats.outcomes import LARGE, assert_ends_as_python, kinds_of, with_one


def reciprocal(x):
    return 1 / x


def in_place(x):
    x += 1
    x[:] = 1 / (x - 1)


def stepwise(x):
    for i in range(len(x)):
        x[i] = 2 / x[i]


def total(x):
    found = 0.0
    for i in range(len(x)):
        found += 1 / x[i]
    return found


def chosen(x):
    return np.where(x != 0, 1 / x, 0)


FUNCTIONS = [reciprocal, in_place, stepwise, total]


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("function", [*FUNCTIONS, chosen])
def test_raise(function):
    with np.errstate(divide="raise"):
        assert "divide by zero" in assert_ends_as_python(function, with_one(0, 100))


@pytest.mark.parametrize("function", [*FUNCTIONS, chosen])
def test_warnings_as_errors(function):
    with warnings.catch_warnings(action="error"):
        assert "RuntimeWarning" in assert_ends_as_python(function, with_one(0, 100))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_settings_that_change_after_compiling(function):
    compiled = xp.jit(function, strict=True)
    for _ in range(2):
        with np.errstate(divide="ignore"):
            assert not kinds_of(compiled, with_one(0, 100))
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
            compiled(with_one(0, 100))
        assert kinds_of(compiled, with_one(0, 100))
        with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
            compiled(with_one(0, 100))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("mode", ["call", "log", "print"])
def test_handlers(function, mode, capfd):
    def told(f):
        calls, log = [], io.StringIO()
        with np.errstate(divide=mode, call=log if mode == "log" else lambda *a: calls.append(a)):
            f(with_one(0, 100))
        return calls, log.getvalue(), capfd.readouterr().err

    wanted = told(function)
    assert any(wanted)
    assert told(xp.jit(function, strict=True)) == wanted


def guarded(x):
    for i in range(len(x)):
        if x[i] > 0:
            x[i] = np.log(x[i])


def masked(x):
    x[x > 0] = np.log(x[x > 0])


def compared(x):
    x[:] = np.exp(np.maximum(x, 0)) + x.max()


@pytest.mark.parametrize("function", [guarded, masked, compared])
def test_code_without_an_error_stays_compiled(function, monkeypatch):
    x = np.linspace(-1, 1, 101)
    x[3] = np.nan
    monkeypatch.setattr("lazyarr.ir.errstate.Trapped.__init__", None)  # so that none is raised
    compiled = xp.jit(function, strict=True)
    with np.errstate(all="raise"):
        compiled(x)
    assert np.isnan(x[3])


@pytest.mark.usefixtures("backend")
def test_errstate_in_the_function():
    def strict(x):
        y = np.log(x)
        with np.errstate(all="raise", divide="ignore"):
            return np.sqrt(y) + np.log(x)

    def lenient(x):
        with np.errstate(all="ignore"):
            return np.log(x)

    def warning(x):
        with np.errstate(divide="warn"):
            return reciprocal(x)

    with np.errstate(all="ignore"):
        assert "invalid value" in assert_ends_as_python(strict, with_one(0, 100))
        assert kinds_of(xp.jit(warning, strict=True), with_one(0, 100)) == {"divide by zero"}
    with np.errstate(all="raise"):
        assert np.isinf(assert_ends_as_python(lenient, with_one(0, 100))).any()


def decay(x):
    for _ in range(400):
        x *= 0.1


@pytest.mark.parametrize("function", [lambda x: np.exp(-800 * x), decay])
def test_underflow(function):
    with np.errstate(under="raise"):
        assert "underflow" in assert_ends_as_python(function, np.ones(100))
    with np.errstate(under="warn"):
        assert kinds_of(xp.jit(function, strict=True), np.ones(100)) == {"underflow"}


@pytest.mark.parametrize(
    "operation", [np.sum, np.cumsum, lambda x: x @ x, np.fft.fft, np.linalg.det]
)
def test_folds_and_libraries_in_a_loop(operation):
    def grow(x):
        steps = 0
        for _ in range(400):
            x *= 10
            steps += np.abs(operation(x)).max() > 0
        return steps

    with np.errstate(over="raise"):
        assert "overflow" in assert_ends_as_python(grow, np.eye(20) + 1)


def test_an_error_among_constants():
    def shifted(x):
        return x + np.log(0.0)

    compiled = xp.jit(shifted, strict=True)
    assert kinds_of(compiled, np.ones(3)) == {"divide by zero"}
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        compiled(np.ones(3))


@pytest.mark.parametrize("backend", ["auto", "numba", "numpy"])
@pytest.mark.parametrize("size", [10, LARGE])
def test_a_lazy_array_follows_the_settings_of_its_recording(backend, size):
    x = xp.asarray(with_one(0, size))
    with xp.config(backend=backend):
        with np.errstate(divide="ignore"):
            silent = 1 / x
        with np.errstate(divide="raise"):
            strict = 1 / x
            assert not kinds_of(silent.compute)
        with pytest.raises(FloatingPointError, match="divide by zero encountered in divide"):
            strict.compute()

        def evaluated_elsewhere():
            usual = 1 / x
            with np.errstate(divide="raise"):
                usual.compute()

        assert kinds_of(evaluated_elsewhere) == {"divide by zero"}


@pytest.mark.parametrize("function", [reciprocal, total, xp.jit(reciprocal)])
def test_a_transform_follows_its_callers_settings(function):
    def both():
        return np.asarray(xp.value_and_grad(lambda x: xp.sum(function(x)))(with_one(0, 100))[0])

    assert kinds_of(both) == {"divide by zero"}
    with np.errstate(divide="ignore"):
        assert not kinds_of(both)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        both()


@pytest.mark.usefixtures("backend")
def test_a_callback_gives_its_own_warnings():
    x = xp.asarray(with_one(0, 100))
    assert kinds_of(lambda: xp.callback(np.log, x, shape=x.shape, dtype=x.dtype).compute())


def test_dask_arguments_follow_the_settings_of_the_call():
    chunks, compiled = da.from_array(with_one(0, 100), 30), xp.jit(reciprocal, strict=True)
    assert kinds_of(compiled(chunks).compute) == {"divide by zero"}
    with np.errstate(divide="ignore"):
        silent = compiled(chunks)
    assert not kinds_of(silent.compute)
