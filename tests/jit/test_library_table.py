"""Each row of capture's table of libraries, against the library's own function."""

import importlib
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import lazyarr as xp
from lazyarr.capture.library import table
from lazyarr.capture.library.row_format import ArrayMethod

DTYPES = ["f8", "f4", "i8", "u1", "?", "c16"]
LAYOUTS = {
    "C": lambda a: a.copy(),
    "F": lambda a: a.copy("F"),
    "gaps": lambda a: np.repeat(a.T, 2, -1)[..., ::2].T,
}
# The arguments of a call, from matrices `a` and `b`, vectors `u` and `v`, and a stack `t`.
ARGUMENTS = {
    "arange eye identity tri fftfreq rfftfreq": "3,",
    "empty ones zeros indices": "(2, 3),",
    "full": "(3, 3), a[0, 0]",
    "full_like fill fill_diagonal": "a, b[0, 0]",
    "fromfunction": "np.add, (2, 3)",
    "linspace logspace": "u, v, 4",
    "ix_ meshgrid convolve correlate polyval": "u, v",
    "vander bincount ediff1d unique_all unique_counts unique_inverse": "u,",
    "array_split split hsplit vsplit repeat roll tile pad": "a, 3",
    "multigammaln": "a + 2, 2",
    "outer": "u, v",
    "dsplit": "t, 3",
    "broadcast_to resize": "a, (2, 3, 3)",
    "expand_dims partition argpartition matrix_power item": "a, 1",
    "sliding_window_view": "a, (2, 2)",
    "moveaxis swapaxes": "t, 0, 1",
    "rollaxis": "t, 2",
    "reshape": "t, (3, -1)",
    "astype": "a, a.dtype",
    "apply_along_axis": "np.cumsum, 0, a",
    "block column_stack dstack concatenate stack hstack vstack multi_dot lexsort": "[a, b],",
    "choose": "np.eye(3, dtype=int), [a, b]",
    "delete take": "a, [0, 2]",
    "insert": "a, 1, b[0, 0]",
    "select": "[a != b], [a]",
    "take_along_axis": "a, np.eye(3, dtype=int), 0",
    "put_along_axis": "a, np.eye(3, dtype=int), b[0, 0], 0",
    "put": "a, [0, 4], u[:2]",
    "putmask where": "a, a != b, b",
    "clip": "a, b[0, 0], b[1, 1]",
    "interp": "a, np.arange(3), v",
    "digitize": "a, np.arange(3)",
    "searchsorted": "np.sort(u), a",
    "einsum": "'ij,jk->ki', a, b",
    "histogram": "a, np.arange(9.0)",
    "histogram2d": "u, v, np.arange(9.0)",
    "percentile quantile nanpercentile nanquantile": "t, 0.5",
    "ravel_multi_index": "(a, b), (9, 9)",
    "unravel_index": "a, (9, 9)",
    "broadcast_shapes": "a.shape, u.shape",
    "can_cast": "a.dtype, 'f4'",
    "cho_solve": "(a, True), b",
    "lu_solve": "(a, np.array([2, 1, 2], 'i4')), b",
    "circulant hankel toeplitz": "u,",
    "block_diag simpson cumulative_trapezoid": "a, b",
    "polygamma": "1, a",
    "at": "a, [0, 0], u",
    "reduceat": "a, [0, 2]",
    "is_integer": "a[0, 0],",
    "to_device": "a, 'cpu'",
    "append copyto allclose isclose array_equal isin cross dot inner kron vdot tensordot "
    "lstsq matmul solve vecdot solve_triangular fftconvolve broadcast_arrays result_type": "a, b",
}
ARGUMENTS = {name: text for names, text in ARGUMENTS.items() for name in names.split()}
KEYWORDS = {
    "axis": [0, None],
    "keepdims": [True],
    "dtype": ["f4"],
    "order": ["C", "F", "A", "K"],
    "copy": [False, True],
    "ddof": [1, 9],
    "correction": [9],
    "initial": [2],
    "k": [1],
    "n": [0, 2],
    "decimals": [1],
    "ndmin": [3],
    "lower": [True],
    "upper": [True],
    "hermitian": [True],
    "sparse": [True],
    "minlength": [9],
    "stable": [True],
    "unheard_of": [1],
}
# Their results have no fixed shape or no fixed values, or only lazyarr's arrays have them.
NEVER_EQUAL = {"unique_all", "unique_counts", "unique_inverse", "compute", "__len__"}
NEVER_EQUAL |= {"__array_namespace__", "odeint", "solve_ivp"}  # the last two need a transform


def function_of(name):
    path, _, last = name.rpartition(".")
    if path == "numpy.ndarray":
        return ArrayMethod(last)
    return getattr(np.add if path == "numpy.ufunc" else importlib.import_module(path), last)


def _cases():
    for name, row in table.ROWS.items():
        is_compiled = row.implementation is not None and not row.is_for_transforms
        if is_compiled and name.rpartition(".")[2] not in NEVER_EQUAL:
            yield pytest.param(name, row, id=name)
    for module, ours in ((np, xp), (special, xp.special)):
        for name in sorted(set(ours.__all__) & set(dir(module))):
            row = table.row_of(getattr(module, name))
            if row in (table.UFUNC, table.SPECIAL_UFUNC, table.SCALAR_TYPE):
                yield pytest.param(f"{module.__name__}.{name}", row, id=f"{module.__name__}.{name}")


def inputs(dtype, layout):
    a = np.array([[7, 1, 2], [1, 6, 0], [2, 0, 5]])
    b = np.array([[1, 2, 3], [4, 6, 5], [3, 1, 7]])
    arrays = a, b, a[0], b[1], np.stack([np.outer(a[0], [1, 0, 1]), b])
    return [LAYOUTS[layout](x.astype(dtype)) for x in arrays]


def written(name, text, keywords):
    """Return a function with source that makes this call."""
    function = function_of(name)
    callee = "f"
    if isinstance(function, ArrayMethod):
        callee, text = f"[{text}][0].{function.name}", f"*[{text}][1:],"
    return eval(
        f"lambda a, b, u, v, t: {callee}(*({text}), **{keywords})", {"f": function, "np": np}
    )


def outcome(function, arrays):
    with warnings.catch_warnings(record=True) as seen, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        try:
            return function(*arrays), {x.category for x in seen}
        except Exception as error:
            return error, set()


def assert_same(found, expected, ours, theirs, name, row):
    assert type(found) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, ours, theirs, name, row)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        if name.startswith("empty"):
            found[...] = expected[...] = 0
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4, strict=True)
    elif not isinstance(expected, Exception):
        assert found == expected
    if isinstance(expected, np.ndarray):
        shared = [np.shares_memory(expected, x) for x in theirs]
        assert [np.shares_memory(found, x) for x in ours] == shared
        assert [found is x for x in ours] == [expected is x for x in theirs]
        assert row.aliases or not any(shared)
        if expected.size and (any(shared) or expected.flags.forc or expected.base is None):
            assert order_of(found) == order_of(expected)


def order_of(x):
    return sorted((i for i in range(x.ndim) if x.shape[i] > 1), key=lambda i: -abs(x.strides[i]))


@pytest.mark.parametrize(("name", "row"), list(_cases()))
def test_a_row_is_the_librarys_own_or_a_break(name, row):
    last = name.rpartition(".")[2]
    count = getattr(getattr(special if "scipy" in name else np, last, 0), "nin", None)
    count = count or getattr(getattr(special._ufuncs, last, 0), "nin", 1)
    text = ARGUMENTS.get(last, "a, b, b"[: 3 * count].rstrip(", ") + ",")
    grid = [(dtype, "F", {}) for dtype in DTYPES] + [("f8", "C", {}), ("f8", "gaps", {})]
    names = [*row.parameters.split(), "unheard_of"]
    is_ufunc = row in (table.UFUNC, table.SPECIAL_UFUNC)
    for key in ["dtype"] if is_ufunc else filter(KEYWORDS.__contains__, names):
        grid += [("i8" if last == "bincount" else "f8", "F", {key: x}) for x in KEYWORDS[key]]
    compiled, problems = 0, []
    for dtype, layout, keywords in grid:
        function = written(name, text, keywords)
        ours, theirs = inputs(dtype, layout), inputs(dtype, layout)
        with xp.config(backend="numpy"):
            found, our_warnings = outcome(xp.jit(function, strict=True), ours)
        if isinstance(found, ValueError) and "compile" in str(found):
            continue
        expected, warned = outcome(function, theirs)
        compiled += not isinstance(expected, Exception)
        try:
            assert our_warnings == warned
            assert_same(found, expected, ours, theirs, last, row)
            for x, y, before in zip(ours, theirs, inputs(dtype, layout)):
                assert_allclose(x, y)
                assert row.writes != "out" or np.array_equal(y, before)
        except AssertionError as error:
            problems.append((dtype, layout, keywords, str(error)[:200]))
    assert not problems, str(problems)
    assert compiled


@pytest.mark.parametrize("name", [x for x, row in table.ROWS.items() if not row.implementation])
def test_a_row_for_known_values_names_a_function(name):
    assert table.row_of(function_of(name)) is table.ROWS[name]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("numpy.polyder", ([1.0, 2.0, 3.0],)),
        ("scipy.constants.value", ("electron mass",)),
        ("scipy.linalg.dft", (4,)),
        ("scipy.signal.firwin", (5, 0.3)),
        ("scipy.signal.windows.hann", (5,)),
        ("scipy.special.jn_zeros", (0, 3)),
    ],
)
def test_a_table_of_constants_is_made_in_advance(name, args):
    function = function_of(name)
    found = xp.jit(lambda x: x * function(*args), strict=True)(np.ones(1))
    np.testing.assert_array_equal(found, np.ones(1) * function(*args), strict=True)
