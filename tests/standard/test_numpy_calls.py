"""Calls as NumPy's users write them: its keywords, narrow dtypes, and a wider `out`."""

import inspect
import pickle
from inspect import Parameter

import numpy as np
import pytest

import lazyarr as xp

X = np.array([[1.0, np.nan, 2.0, 5.0], [np.nan, np.nan, 7.0, -3.0]])
MASK = np.array([True, True, False, True])
CANCELLING = np.array([1e8, 1, -1e8], np.float32)
BYTES = np.array([0, 17, 255, 128, 3], np.uint8)
LARGE = 1_700_000_000_000_000_000 + np.array([100, 900, 1101, 301, 801])

CALLS = {
    "histogram of bytes": (lambda m, x: m.histogram(x, 256, (0, 256))[0], BYTES),
    "histogram below zero": (lambda m, x: m.histogram(x, 4, (-8, 300))[1], BYTES),
    "histogram2d of bytes": (lambda m, x: m.histogram2d(x, x, 4, [(0, 256)] * 2)[0], BYTES),
    "put by bytes": (lambda m, x: (y := m.zeros(300), m.put(y, x, 1, "wrap"))[0], BYTES),
    "search past bytes": (lambda m, x: m.searchsorted(m.sort(x), 300), BYTES),
    "search in float32": (lambda m, x: m.searchsorted(x, 0.1, "right"), np.float32([0, 0.1, 1])),
    "choose clip": (lambda m, x: m.choose(x, [10, 20, 30], mode="clip"), BYTES),
    "choose wrap": (lambda m, x: x.choose([1, 2, 3], mode="wrap"), BYTES),
    "cumsum out": (lambda m, x: m.cumsum(x, out=m.zeros(3)), CANCELLING),
    "cumprod out": (lambda m, x: m.cumprod(x * x, out=m.zeros(3)), CANCELLING * 1e5),
    "cumulative_sum out": (lambda m, x: m.cumulative_sum(x, out=m.zeros(3)), CANCELLING),
    "accumulate out": (lambda m, x: m.add.accumulate(x, out=m.zeros(3)), CANCELLING),
    "subtract out": (lambda m, x: m.subtract.reduce(x, out=m.zeros(())), BYTES),
    "nancumsum out": (lambda m, x: m.nancumsum(x, out=m.zeros(3)), CANCELLING),
    "nansum out": (lambda m, x: m.nansum(x, out=m.zeros(())), CANCELLING),
    "mean out": (lambda m, x: m.mean(x, out=m.zeros(())), CANCELLING),
    "nanmean out": (lambda m, x: m.nanmean(x, out=m.zeros(())), CANCELLING),
    "var out": (lambda m, x: m.var(x, out=m.zeros(())), np.float32([4096, -4096, 1, -1])),
    "trace out": (lambda m, x: m.trace(m.diag(x), out=m.zeros(())), CANCELLING),
    "einsum out": (lambda m, x: m.einsum("i->", x, out=m.zeros(())), CANCELLING),
    "ptp out": (lambda m, x: m.ptp(x, out=m.zeros((), int)), np.int8([-100, 100])),
    "concat out": (lambda m, x: m.concat([x, x.astype("u8")], out=m.zeros(10, int)), LARGE),
    "fft out": (lambda m, x: m.fft.fft(x, out=m.zeros(5, complex)), BYTES),
    "nansum": (lambda m, x: m.nansum(x, 1, initial=3, where=MASK), X),
    "nanprod": (lambda m, x: m.nanprod(x, 1, None, None, True, 3, MASK), X),
    "nanmean": (lambda m, x: m.nanmean(x, 1, where=MASK), X),
    "nanmax": (lambda m, x: m.nanmax(x, 0, initial=1.5, where=MASK), X),
    "nanmin": (lambda m, x: m.nanmin(x, 0, initial=np.nan, where=MASK), X),
    "nanmin of integers": (lambda m, x: m.nanmin(x, initial=9, where=x > 3), BYTES),
    "nanvar": (lambda m, x: m.nanvar(x, where=MASK, correction=1), X),
    "nanvar dtype": (lambda m, x: m.nanvar(x[0, :3], dtype=np.float32), X),
    "nanstd mean": (lambda m, x: m.nanstd(x, 1, mean=m.ones((2, 1))), X),
    "std mean": (lambda m, x: m.std(x, mean=m.ones(1)), BYTES),
    "gradient even": (lambda m, x: m.gradient(x, np.arange(4.0), axis=1), X),
    "gradient spike": (lambda m, x: m.gradient(x, [0, 2, 4]), np.array([1, 1e20, 2])),
    "gradient uneven": (lambda m, x: m.gradient(x, [0, 1, 3, 4, 8], edge_order=2), BYTES),
    "unwrap large": (lambda m, x: m.unwrap(x, period=1000), LARGE),
    "unwrap odd": (lambda m, x: m.unwrap(x, period=7), np.array([0, 3, 7, 4, 0, 11])),
    "unwrap float period": (lambda m, x: m.unwrap(x, period=6.0), np.array([0, 3, 7, 4, 0, 11])),
    "logspace axis": (lambda m, x: m.logspace(x, 2, 3, axis=1), np.array([0.0, 1.0])),
    "diag by bytes": (lambda m, x: m.diag(x, m.asarray(3, np.uint8)), BYTES),
    "reduce by name": (lambda m, x: m.add.reduce(array=x), BYTES),
    "names": (lambda m, x: m.take_along_axis(arr=x, indices=m.argsort(a=x), axis=0), BYTES),
    "renamed": (lambda m, x: m.searchsorted(a=m.sort(x), v=x, side="right"), BYTES),
    "subok": (lambda m, x: m.ones_like(x, float, "K", False, (2, 3)), BYTES),
    "ufunc subok": (lambda m, x: m.add(x, 1, subok=False, dtype=float), BYTES),
    "like": (lambda m, x: m.arange(1, 6, like=x) + m.zeros(5, like=x), BYTES),
    "partition kind": (lambda m, x: m.partition(x, 2, kind="introselect")[2], BYTES),
}


def assert_same(found, wanted):
    assert found.dtype == wanted.dtype
    if wanted.dtype.kind in "fc":
        np.testing.assert_allclose(found, wanted, rtol=1e-12, strict=True)
    else:
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("name", CALLS)
def test_call(name):
    call, x = CALLS[name]
    wanted = np.asarray(call(np, x))
    assert_same(np.asarray(call(xp, xp.asarray(x))), wanted)
    assert_same(xp.jit(lambda x: call(xp, x))(x), wanted)


def test_keywords_that_only_numpy_has_go_to_it():
    a = np.arange(12.0).reshape(3, 2, 2)
    options = {"axes": [(1, 0), (0, 1), (0, 1)]}
    assert_same(xp.matmul(a, a, **options).compute(), np.matmul(a, a, **options))
    assert xp.add(BYTES, BYTES, signature="dd->d").tolist() == (2.0 * BYTES).tolist()
    for turned in a.T, xp.asarray(a).T, xp.asarray(a.T):
        assert_same(xp.reshape(turned, -1, "A").compute(), np.reshape(a.T, -1, "A"))
        assert_same(xp.ravel(turned, "K").compute(), np.ravel(a.T, "K"))
    assert xp.subtract.reduce(X[0], where=X[0] > 1, initial=10) == 3
    with pytest.raises(ValueError, match=r"numpy\.matmul with these arguments"):
        xp.vmap(lambda a: xp.matmul(a, a, **options))(a[None])
    with pytest.raises(TypeError, match="axes"):
        xp.sum(a, axes=0)


def test_slope_in_even_coordinates():
    y, t, h = np.array([1.0, 5.0, 2.0]), np.arange(3.0), 1e-6
    wanted = [(np.gradient(y, t + d) - np.gradient(y, t - d))[1] / (2 * h) for d in h * np.eye(3)]
    np.testing.assert_allclose(xp.grad(lambda t: xp.gradient(y, t)[1])(t), wanted, rtol=1e-6)


def test_shared_functions_pickle_and_keep_their_aliases():
    for function in xp.sum, xp.absolute, xp.median, xp.fft.rfft:
        assert pickle.loads(pickle.dumps(function)) is function
    assert xp.absolute is xp.abs


SHARED = {
    f"{theirs.__name__}.{name}": (getattr(ours, name), getattr(theirs, name))
    for ours, theirs in [(xp, np), (xp.fft, np.fft), (xp.linalg, np.linalg)]
    for name in ours.__all__
    if name[0] != "_" and name in vars(theirs) and inspect.isfunction(getattr(ours, name))
}
SQUARE = np.array([[2.0, 1.0], [1.0, 3.0]])
VECTOR, INDEX = np.array([1.0, 2.0]), np.array([1, 0])
# What to try for each required parameter. NumPy says which of them make a valid call.
CANDIDATES = [SQUARE, VECTOR, INDEX, 1, 2, (2, 2), [SQUARE, SQUARE], np.dtype(float), 0, np.cumsum]
SAMPLES = {
    "apply_along_axis": [np.cumsum, 0, SQUARE],
    "einsum": ["ij->i", SQUARE],
    "fromfunction": [np.add, (2, 2)],
    "iinfo": [np.dtype(int)],
    "isdtype": [np.dtype(int), "integral"],
    "roll": [SQUARE, 1],
    "select": [[SQUARE > 1], [SQUARE]],
    "cross": [np.ones(3), np.ones(3)],
    "item": [np.ones(1)],
    "reshape": [SQUARE, 4],
    "to_device": [SQUARE, "cpu"],
    "transpose": [SQUARE],
    "view": [SQUARE],
}


def fresh(value):
    return value.copy() if isinstance(value, np.ndarray) else value


def required_arguments(theirs, parameters):
    if theirs.__name__ in SAMPLES:
        return SAMPLES[theirs.__name__]
    count = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
    count = count or sum(p.kind is p.VAR_POSITIONAL for p in parameters)
    for choice in np.ndindex((len(CANDIDATES),) * count):
        args = [CANDIDATES[i] for i in choice]
        try:
            theirs(*map(fresh, args))
        except Exception:
            continue
        return args
    raise AssertionError("no candidate makes a valid call: add one to SAMPLES")


def assert_takes_every_keyword(ours, theirs, convert=fresh):
    try:
        parameters = list(inspect.signature(theirs).parameters.values())
    except ValueError:
        pytest.skip("this version of NumPy gives no signature")
    args = required_arguments(theirs, parameters)
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    calls = []
    for p in named:
        if p.default is Parameter.empty:
            place = parameters.index(p)
            by_name = zip(parameters[place:], args[place:])
            calls.append((args[:place], {q.name: value for q, value in by_name}))
        else:
            values = [True, SQUARE, -1] if p.default is np._NoValue else [p.default]
            calls += [(args, {p.name: value}) for value in values]
    for args, kwargs in calls:
        try:
            theirs(*map(fresh, args), **{key: fresh(value) for key, value in kwargs.items()})
        except Exception:
            continue
        ours(*map(convert, args), **{key: convert(value) for key, value in kwargs.items()})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SHARED)
def test_function_takes_every_keyword(name):
    assert_takes_every_keyword(*SHARED[name])


METHODS = [
    name
    for name in dir(np.ndarray)
    if name[0] != "_" and inspect.isfunction(getattr(xp.Array, name, None)) and name != "tofile"
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", METHODS)
def test_method_takes_every_keyword(name):
    def lazy(value):
        return xp.array(value) if isinstance(value, np.ndarray) else value

    assert_takes_every_keyword(getattr(xp.Array, name), getattr(np.ndarray, name), lazy)
