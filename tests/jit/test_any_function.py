"""`jit` on functions as people write them. Plain Python is the judge."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import math
import pickle
import threading
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from tests.jit import ordinary_functions

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])
Point = collections.namedtuple("Point", "x y")
COMPILED, ANYHOW = [], []


def assert_alike(found, expected, *, same_types=True):
    if isinstance(expected, dict):
        found, expected = list(found.items()), list(expected.items())
    assert type(found) is type(expected) or not same_types
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected):
            assert_alike(*pair, same_types=same_types)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        assert_allclose(found, expected, rtol=1e-12, atol=1e-14, strict=same_types)
    elif hasattr(expected, "__dict__") and not isinstance(expected, type | enum.Enum):
        assert_alike(vars(found), vars(expected), same_types=same_types)
    else:
        assert found == expected


@pytest.mark.parametrize("name", ordinary_functions.CASES)
def test_ordinary_function(name):
    case, strict = ordinary_functions.CASES[name], name in ordinary_functions.COMPILED
    assert_alike(case(xp.jit(strict=strict)), case(lambda f: f), same_types=False)


class Mode(enum.Enum):
    FAST, SLOW = 1, 2


@dataclasses.dataclass
class Particle:
    position: np.ndarray
    mass: float = 2.0
    trail: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.weight = 9.8 * self.mass


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __abs__(self):
        return math.hypot(self.x, self.y)


class Base:
    scale = 2.0

    def __init__(self, gain):
        self.__gain = gain

    def apply(self, x):
        return self.__gain * self.scale * x

    @staticmethod
    def half(x):
        return x / 2

    @classmethod
    def unit(cls):
        return cls(1.0)


class Derived(Base):
    def __init__(self, gain):
        super().__init__(gain + 1)

    def apply(self, x):
        return super().apply(self.half(x)) + self.offset

    @functools.cached_property
    def offset(self):
        return np.arange(6)


@contextlib.contextmanager
def doubled(x):
    x *= 2
    try:
        yield x[1:]
    finally:
        x /= 2


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + 1

    return wrapper


@COMPILED.append
def classes(x):
    velocity = Vector(x[0], 1.0) + 0.5 * Vector(2.0, x[1])
    return Derived.unit().apply(x), abs(velocity), Particle(x * 2), Point(x[0], 2)._replace(y=x[1])


@COMPILED.append
def contexts_and_decorators(x):
    with doubled(x) as tail, np.errstate(divide="ignore"):
        total = logged(lambda v, *, k=2: v.sum() * k)(tail, k=3)
    return total, functools.reduce(np.maximum, [x, -x, x * 0]), functools.partial(pow, exp=2)(x)


@COMPILED.append
def a_result_that_another_path_would_make(x):
    j = 1
    for j in np.arange(len(x))[x > 0]:  # noqa: B007
        pass
    if x[0] > 1:
        return x, 0
    return [abs(j)], []


@COMPILED.append
def least_squares_of_lower_rank(x):
    return np.linalg.lstsq(np.stack([x, 2 * x], axis=1), x * x)[1]


@COMPILED.append
def sorts_and_choices(x):
    low, high = sorted(np.argsort(x)[:2])
    parts = [Particle(x * k, k) for k in (1.0, 2.0, 3.0)]
    chosen = parts[low % 3]
    chosen.mass += 1
    return high, sorted(x, reverse=True), [part.mass for part in parts], [x, -x][high % 2] * 2


@COMPILED.append
def lists_that_are_read_as_they_grow(x):
    states, totals = [x * 2, x * 3], []
    for i in range(int(x[2] * 50)):
        states.append(states[-1] / 2 + states[-2] / 4 + states[i // 2] / 8)
        total = 0
        while total < 3:
            total += x[0] / 2
        totals.append(total)
    return np.array(states), totals


@COMPILED.append
def results_that_are_their_arguments(x):
    square = np.outer(x, x)
    np.linalg.matrix_power(square, 1)[0] = 9
    return square


@ANYHOW.append
def results_that_are_views_of_their_arguments(x):
    counts = np.arange(6)
    np.trim_zeros(counts)[0] = 9
    return counts


@ANYHOW.append
def results_that_are_their_arguments_in_fortran_order(x):
    grid = np.zeros((2, 3), order="F")
    np.require(grid, requirements="FW")[0] = 9
    return grid + x[0]


@COMPILED.append
def movements_of_a_scalar(x):
    s = x.sum()
    by_method = s.T, s.reshape(()), s.reshape(1), s.squeeze(), s.transpose(), s.view()
    return by_method, np.reshape(s, ()), np.squeeze(s), np.permute_dims(s), np.array(s).T


@ANYHOW.append
def a_length_that_overflows(x):
    try:
        return abs(complex(1.7e308, float(x[0]) * 5e307))
    except OverflowError:
        return None


@COMPILED.append
def a_series_of_matrix_powers(x):
    return sum(np.linalg.matrix_power(np.outer(x, x), k) for k in range(4))


@COMPILED.append
def edges_of_histograms_that_are_their_bins(x):
    bins = [x[:4] * 0 + np.arange(4) for _ in range(3)]
    counts, edges = np.histogram(x, bins=bins[0])
    edges += 9
    _, first, second = np.histogram2d(x, x, bins[1])
    first += 1
    _, given, even = np.histogram2d(x, x, bins=(bins[2], 3))
    given *= 2
    _, left, right = np.histogram2d(x, x, bins=[0.0, 1.0, 5.0])
    left -= 1
    return bins, counts, second, even, right, np.histogram2d(x, x)[1], np.histogram(x, 3)[1]


@COMPILED.append
def results_that_are_their_keyword_arguments(x):
    square = np.outer(x, x)
    np.linalg.matrix_power(n=1, a=square)[0] = 9
    return square


@COMPILED.append
def an_array_kept_by_keyword(x):
    return np.squeeze(a=x) is x


@ANYHOW.append
def a_new_shape_for_a_result_that_is_its_argument(x):
    counts = np.arange(6)
    same = np.real_if_close(counts)
    counts.shape = 2, 3
    return same.shape


@ANYHOW.append
def text_as_code(x):
    variables = {"x": x, "np": np}
    exec("y = np.exp(x); x[0] = 2", variables)
    return variables["y"], eval(" y[:2] + max(1, 2)", {"y": x}), sorted(variables)


@ANYHOW.append
def text_shares_its_dict_with_the_caller(x):
    variables = {"x": x, "k": 2}

    def double():
        variables["x"] = x * 2

    exec("double(); z = x + 1; y = [k * x for x in x[:2]]", copy := variables | {"double": double})
    later = eval("lambda k=k: x * k", variables)
    variables["x"], variables["k"] = x * 3, 5
    partial = {}
    try:  # noqa: SIM105
        exec("a = 1; b = a // 0", partial)
    except ZeroDivisionError:
        pass
    return later(), list(copy), copy["y"], list(partial)


@COMPILED.append
def a_new_shape_reaches_every_name_of_the_array(x):
    y = x * 2
    same = [y.squeeze(), np.atleast_1d(y), np.broadcast_arrays(y, x)[0], np.atleast_2d(y)]
    y.shape = 2, -1
    return [z.shape for z in same]


@ANYHOW.append
def a_new_shape_reaches_a_list(x):
    y, items = x * 2, []
    for _ in range(int(x[2] * 50)):
        items.append(y)
    y.shape = 2, -1
    return np.array(items)


@ANYHOW.append
def the_last_item_is_the_array_that_was_appended(x):
    y, items = x * 2, []
    for _ in range(int(x[2] ** 2 * 50)):
        y = y + 1
        items.append(y)
    return items[-1] is y


@COMPILED.append
def shapes_parts_and_polynomials(x):
    grid, z = x.view(), x * (1 + 2j)
    grid.shape = 2, -1
    z[::-1].imag[:2] *= 3
    return grid + 1, z, np.poly1d([0, 1, 2])(x), np.mgrid[0:1:3j]


@COMPILED.append
def generators_and_recursion(x):
    def halves(v):
        while len(v) > 1:
            yield v[: len(v) // 2]
            v = v[len(v) // 2 :]

    def total(v):
        return v[0] if len(v) == 1 else total(v[::2]) + total(v[1::2])

    pairs = {f"{i}{j}": x[i] * x[j] for i, j in itertools.combinations(range(3), 2)}
    return [part.sum() for part in halves(x)], total(x), dict(sorted(pairs.items()))


@COMPILED.append
def handlers_that_constants_trip(x, mode=Mode.FAST):
    options = {"a": 1}
    try:
        scale = options["b"]
    except KeyError:
        scale = getattr(x, "unit", 3)
    match mode:
        case Mode.SLOW:
            return x
        case _:
            return x * scale, isinstance(x[0], float), hasattr(x[0], "shape"), np.isscalar(x[0])


@COMPILED.append
def best_or_none(x):
    best = None
    for i, value in enumerate(x):
        if value < 0 and (best is None or value < x[best]):
            best = i
    return "none" if best is None else (best, x[best])


@COMPILED.append
def types_that_depend_on_values(x):
    narrow, total = x.astype(np.float32), 0
    floor = max(0.0, narrow[1])
    for value in narrow:
        if value > 0:
            total += value
    return floor, floor * 0.1, total, min(1, x[0]), 0 if x[0] > 0 else 0.5


@COMPILED.append
def swapped_buffers(x):
    new = np.zeros_like(x)
    for _ in range(int(abs(x[0])) + 8):
        for i in range(1, 5):
            new[i] = (x[i - 1] + x[i + 1]) / 2
        x, new = new, x
    return x.copy()


@COMPILED.append
def first_step_changes_the_shape(x):
    total = 0.0
    for k in range(200):
        total = total + x / (k + 1)
    return total


@COMPILED.append
def every_step_changes_the_shape(x):
    for _ in range(12):
        x = np.append(x, x.sum())
    while len(x) > 2:
        x = x[1:] - x[:-1]
    return x


@COMPILED.append
def comprehensions_that_filter(x):
    places = [i for i in range(6) if x[i] > 1]
    return np.array([v * 2 for v in x if v > 0]), sum(1 for v in x if v > 2), places


@COMPILED.append
def search_with_else(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i] + x[j] == 2:
                break
        else:
            continue
        return i, j
    while True:
        x[0] += 1
        if x[0] > 7:
            return -1, -1


@COMPILED.append
def integers(x):
    h, steps, n = 5381, 0, int(abs(x[5])) + 18
    for value in x:
        h = ((h << 5) + h ^ int(value)) & 0xFFFFFFFF
    while n != 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return h, steps, divmod(-h, 7), round(x[3]), 2**steps % 1000 if steps < 60 else 0, ~steps


@COMPILED.append
def neighbours(x):
    grid, count = np.outer(x, x), 0
    for i in range(6):
        for j in range(6):
            for di, dj in [(-1, 0), (1, 0), (0, -1), (0, 1)]:
                if 0 <= i + di < 6 and 0 <= j + dj < 6 and grid[i + di, j + dj] > grid[i, j]:
                    count += (1, 2)[i % 2]
    return count, any(v > 8 for v in x), sum(x[i] * i for i in range(6)), max(x), list(x)


@COMPILED.append
def insertion_sort_and_history(x):
    history = [x.copy()]
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key
        history.append(x.copy())
    return np.array(history)


@COMPILED.append
def objects_as_carries(x):
    particle, state = Particle(x[:2].copy()), {"t": 0.0, "hits": 0}
    while state["t"] < 2:
        particle.position = particle.position * 0.5 + 1
        particle.mass += math.sin(state["t"])
        state["t"] += 0.125
        state["hits"] += particle.position[0] > 2
    return particle, state, copy.deepcopy(state)


@COMPILED.append
def numpys_own_meaning(x):
    ties = np.argsort(np.resize(x > 0, 100))
    counts = np.bincount(np.abs(x).astype(int) % 4, minlength=4)
    return ties, counts, np.allclose(x, x), np.r_[x, 1.0], x[0].item(), np.float32(x[1]), x.tolist()


@COMPILED.append
def transforms_inside(x):
    def piecewise(v):
        total = 0.0
        for k in range(10):
            total += math.sin(v * k) if v > 0 else v**2
        return total

    with contextlib.nullcontext():
        return np.asarray(xp.vmap(xp.grad(piecewise))(x))


@ANYHOW.append
def integers_that_outgrow_64_bits(x):
    product = 1
    for value in x:
        product *= int(value) * 10**5 + 1
    return product


@ANYHOW.append
def write_through_a_chosen_name(x):
    y = x * 2
    chosen = x if x[0] > 0 else y
    chosen[0] = 100
    return y


@ANYHOW.append
def views_that_depend_on_order(x):
    y = x.reshape(2, 3).T * 2
    y.reshape(-1)[0] = 7
    z = x + 1j
    real = z.real
    z *= 2
    return y, real


@ANYHOW.append
def dtypes_that_lazyarr_lacks(x):
    return np.sqrt(np.abs(x).astype(np.uint8)).dtype, np.linalg.eigvals(np.diag(x))


@ANYHOW.append
def errors_that_values_cause(x):
    outcomes = []
    for action in (lambda: math.sqrt(x[0]), lambda: 1 / int(x[1] + 1), lambda: x[int(x[5])] * 0):
        try:
            action()
            outcomes.append("fine")
        except (ValueError, ZeroDivisionError, IndexError) as error:
            outcomes.append(type(error))
    return outcomes


@pytest.mark.parametrize("function", COMPILED + ANYHOW, ids=lambda function: function.__name__)
def test_agrees_with_python(function):
    jitted = xp.jit(function, strict=function in COMPILED)
    for data in (X, -X, np.abs(X) / 2):
        ours, theirs = data.copy(), data.copy()
        assert_alike((jitted(ours), ours), (function(theirs), theirs))


def test_a_python_number_is_told_from_an_array_by_its_attributes():
    def scaled(x, factor, errors=(AttributeError, TypeError)):
        try:
            return x * factor.size
        except errors:
            return x * factor

    class Wrapper:
        def __init__(self, value):
            self.value = value

        @property
        def size(self):
            return self.value.size

    assert_array_equal(xp.jit(scaled)(X, 2.5), X * 2.5)
    assert xp.jit(lambda x: getattr(x, "size", 7))(Wrapper(2.5)) == 7


def test_a_traced_number_lacks_an_arrays_attributes():
    with pytest.raises(AttributeError, match="astype"):
        xp.jit(lambda x, factor: x * factor.astype(x.dtype))(X, 2.5)


SWAPPED = X.dtype.newbyteorder()


@pytest.mark.parametrize("dtype", [SWAPPED, SWAPPED.str, SWAPPED.str.encode()])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, dtype: (x * 2).astype(dtype),
        lambda x, dtype: x[x > 0].astype(dtype),
        lambda x, dtype: np.asarray(x[x > 0], dtype=dtype),
        lambda x, dtype: np.full_like(x, x[0], dtype),
        lambda x, dtype: np.ones(3, dtype),
        lambda x, dtype: np.array([1, 2], dtype),
    ],
)
def test_a_byte_order_that_is_asked_for_is_given(function, dtype):
    assert xp.jit(function)(X, dtype).tobytes() == function(X, dtype).tobytes()


@pytest.mark.parametrize("dtype", [np.longlong, "Q", np.dtype("q")])
def test_an_integer_type_that_equals_another_keeps_its_class(dtype):
    assert type(xp.jit(lambda x: abs(x).astype(dtype)[0])(X)) is np.dtype(dtype).type
    first = xp.jit(lambda x: x[0])
    for kind in (np.int64, dtype, np.uint64):
        assert type(first(np.ones(3, kind))) is np.dtype(kind).type


def test_copies_keep_a_byte_order():
    def copies(x):
        return x.copy(), x[[0, 1]], np.zeros_like(x), x + 1, x.dtype

    jitted = xp.jit(copies)
    for data in (X.astype(SWAPPED), X, X.astype(SWAPPED)):
        assert_alike(jitted(data), copies(data))
    assert jitted._compiled.history.count == 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: np.asarray(x, dtype=float),
        lambda x: np.float64(x),
        lambda x: np.array(x, float, copy=None, ndmin=2)[0],
    ],
)
def test_a_conversion_to_native_order_is_a_copy(convert):
    def centred(x):
        y = convert(x)
        y -= 1
        return y

    swapped = X.astype(SWAPPED)
    assert_array_equal(xp.jit(centred)(swapped), X - 1)
    assert_array_equal(swapped, X)


@pytest.mark.parametrize(
    "source",
    [
        lambda a: a,
        lambda a: a.T,
        lambda a: a[:3, :3],
        lambda a: (a * 1j)[::-1],
        lambda a: (a * (1 + 1j)).real,
        lambda a: np.array(a, order="F"),
    ],
)
@pytest.mark.parametrize(
    "view",
    [
        np.diag,
        np.linalg.diagonal,
        np.real,
        np.ravel,
        lambda a: a.diagonal(1),
        lambda a: a.ravel("F"),
        lambda a: np.asarray(a, order="F"),
        lambda a: np.asarray(a, order="C"),
        lambda a: a.astype(a.dtype, "C", copy=False),
    ],
)
def test_a_later_write_shows_exactly_where_numpy_gives_a_view(source, view):
    def read_after_a_write(a):
        a = source(a)
        shown = view(a)
        a += 100
        return shown * 1

    for order in "CF":
        a = np.arange(16.0).reshape(4, 4)
        found = xp.jit(read_after_a_write)(a.copy(order))
        assert_array_equal(found, read_after_a_write(a.copy(order)))


@pytest.mark.parametrize("view", [np.diag, np.real, lambda a: (a.T * 1).reshape(-1)])
@pytest.mark.parametrize("is_chosen_first", [False, True])
def test_a_write_reaches_a_view_through_a_branch(view, is_chosen_first):
    def read_after_a_write(a, flag):
        z = a * (1 + 1j)
        if is_chosen_first:
            shown = view((z if flag > 0 else z * 3).T)
        else:
            shown = view(z.T) if flag > 0 else view(z * 3)
        z += 100
        return shown * 1

    jitted, a = xp.jit(read_after_a_write), np.arange(9.0).reshape(3, 3)
    for flag in (1.0, -1.0):
        assert_array_equal(jitted(a, flag), read_after_a_write(a, flag))


def test_a_write_reaches_a_view_of_a_view():
    def read_after_a_write(a):
        z = a * (1 + 1j)
        shown = np.diag(z.real.T)
        z += 100
        return shown * 1

    a = np.arange(9.0).reshape(3, 3)
    assert_array_equal(xp.jit(read_after_a_write)(a), read_after_a_write(a))


@pytest.mark.parametrize(
    "convert",
    [
        lambda z: np.ascontiguousarray(z.real),
        lambda z: np.asarray(z.imag, order="C"),
        lambda z: z.real.ravel(),
        lambda z: z.real.reshape(-1),
        lambda z: z.T.real.reshape(-1),
        lambda z: z[:, :2].real.reshape(-1),
        lambda z: z[:, 0].ravel(),
        lambda z: z[0].real.ravel(),
    ],
)
@pytest.mark.parametrize("source", [lambda z: z, lambda z: (z.T * 1).T])
def test_a_write_to_a_part_reaches_the_array_only_through_a_view(source, convert):
    def written(z):
        z = source(z)
        convert(z)[0] = 99
        return z * 1

    z = np.arange(9.0).reshape(3, 3) * (1 + 2j)
    assert_array_equal(xp.jit(written)(z.copy()), written(z.copy()))


@pytest.mark.parametrize(
    "convert",
    [
        np.ravel,
        np.ascontiguousarray,
        lambda a: a.reshape(-1),
        lambda a: a.astype(float, "A", copy=False),
    ],
)
@pytest.mark.parametrize(
    "view", [lambda a: a[0], lambda a: a[:, 0], lambda a: a[::-1], lambda a: (a + 1j).real]
)
def test_gaps_in_memory_are_not_forgotten_after_a_branch_or_loop(view, convert):
    def after_a_branch(a):
        shown = view(a * 1) if a.sum() > 0 else view(a * 2)
        convert(shown)[0] = 99
        return shown * 1

    def after_a_loop(a):
        shown = view(a) * 1
        while shown.max() < 50:
            shown = view(a + shown.max())
        convert(shown)[0] = 99
        return shown * 1

    a = np.arange(1.0, 10).reshape(3, 3)
    for function in (after_a_branch, after_a_loop):
        assert_array_equal(xp.jit(function)(a), function(a))


@pytest.mark.parametrize(
    ("step", "shape"),
    [(lambda u: (u + 1j).real, (-1,)), (lambda u: np.pad(u, 1)[1:-1, 1:-1], (2, 2, 2, 2))],
)
def test_a_reshape_that_is_a_view_on_every_path_is_written_in_a_loop(step, shape):
    def steps(u):
        u = u.copy()
        while u.max() < 50:
            u.reshape(shape)[1] += 7
            u = step(u)
        return u

    a = np.arange(16.0).reshape(4, 4)
    assert_array_equal(xp.jit(steps, strict=True)(a), steps(a))


@pytest.mark.parametrize(
    "flat", [lambda u: u.reshape(-1, order="F"), lambda u: u[1:, 1:].reshape(-1)]
)
def test_any_reshape_of_a_chosen_broadcast_scalar_is_a_view(flat):
    def read_after_a_write(a):
        first = a[0, :1].copy()
        shown = flat(np.broadcast_to(first, a.shape) if a.sum() > 0 else a.copy())
        first[0] = 100
        return shown * 1

    a = np.arange(16.0).reshape(4, 4)
    assert_array_equal(xp.jit(read_after_a_write)(a), read_after_a_write(a))


@pytest.mark.parametrize("order", "AK")
def test_elements_are_read_in_numpys_order_in_memory(order):
    def flat(a):
        zeros = np.zeros(6)
        zeros.ravel(order)[0] = 9
        return zeros + a.ravel()

    def transposed(a):
        return np.ravel(np.ones((3, 2)).cumsum(0).T * 2, order) + (a.T * 2).reshape(-1, order="A")

    a = np.arange(6.0).reshape(2, 3)
    for function in (flat, transposed):
        assert_array_equal(xp.jit(function)(a), function(a))


@pytest.mark.parametrize("second", [0, 1])
def test_parts_of_different_rows_are_told_apart(second):
    def steps(start, count):
        x, y = start * 1, -start
        for _ in range(count):
            x += 0.5 * y
            z = np.stack([x, y]) * (0.5 + 1j)
            x, y = z[0].real, z[second].real
        return x + y

    jitted = xp.jit(steps, strict=bool(second))
    assert_array_equal(jitted(X, 200), steps(X, 200))


def test_a_transformed_function_writes_to_what_may_be_its_argument():
    def norm_of_tail(x):
        if x.sum() < 0:
            x = -x
        x[0] = 0
        return (x**2).sum()

    a = np.arange(1.0, 10).reshape(3, 3)
    assert_array_equal(xp.jit(xp.vmap(norm_of_tail), strict=True)(a), [13, 61, 145])


def test_a_conversion_that_must_not_copy_raises():
    with pytest.raises(ValueError, match="avoid copy"):
        xp.jit(lambda a: np.asarray(a.T, order="C", copy=False) + 1)(np.ones((2, 3)))


def test_both_parts_of_a_complex_array_are_written_and_kept():
    def parts(x):
        z, zero = x * (1 + 2j), np.imag(x)
        z.real += 1
        z.imag[0] = 5
        x += 1
        return z.real, z.imag, zero + 1

    assert_array_equal(xp.jit(parts, strict=True)(X.copy()), parts(X.copy()))


@pytest.mark.parametrize("view", [np.diag, lambda a: np.einsum("ii->i", a)])
def test_a_gradient_passes_through_a_view_whose_array_is_then_written(view):
    def loss(a):
        doubled = a * 2
        shown = view(doubled[:2, :2])
        doubled[2] = 0
        return (shown * shown).sum()

    a = np.arange(1.0, 10).reshape(3, 3)
    assert_array_equal(xp.jit(xp.grad(loss))(a), np.diag([8, 40, 0]))


@pytest.mark.parametrize("order", "CF")
def test_a_conversion_to_another_order_is_compiled(order):
    def converted(a):
        return np.asarray(a.T, order=order) + (a.T * 2).astype(float, order, copy=False)

    a = np.arange(6.0).reshape(2, 3)
    assert_array_equal(xp.jit(converted, strict=True)(a), converted(a))


def test_views_of_a_fortran_ordered_result_share_its_memory():
    def made(x):
        grid = np.array(np.outer(x, x), order="F")
        return grid, grid.T, grid[0]

    grid, *views = xp.jit(made, strict=True)(X)
    assert all(np.shares_memory(grid, view) for view in views)


def test_a_dtype_code_is_not_an_order():
    def made(x):
        return np.outer(x, x).astype("f"), np.zeros((2, 3), "F"), np.zeros((2, 3), "f", "F")

    for found, expected in zip(xp.jit(made, strict=True)(X), made(X)):
        assert found.strides == expected.strides


def test_fortran_order_that_is_asked_for_is_kept():
    def made(x):
        square, grid = np.outer(x, x + 1), np.empty((2, 6), order="F")
        grid[:] = x
        table = np.array([[1, 2], [3, 4]], order="F")
        return square.copy("F"), np.array(square, order="F"), grid, grid.T, table

    for found, expected in zip(xp.jit(made, strict=True)(X), made(X)):
        assert_array_equal(found, expected)
        assert found.strides == expected.strides


@pytest.mark.parametrize(
    "divide",
    [
        lambda a, b: a // b,
        lambda a, b: float(a[0]) // float(b[0]),
        lambda a, b: a[a != 0] // b[0],
        lambda a, b: divmod(a, b)[0],
        lambda a, b: np.floor_divide(a, b),
        lambda a, b: np.floor_divide.outer(a, b),
        lambda a, b: a // [b[0]],
    ],
)
def test_floor_division_at_infinity(divide):
    jitted = xp.jit(divide, strict=True)
    for a, b in np.array([[[-2], [3]], [[-2], [np.inf]], [[np.inf], [2]]]):
        with np.errstate(invalid="ignore"):
            assert_array_equal(jitted(a, b), divide(a, b))


def test_identity_after_a_branch_follows_the_arguments():
    def chosen(a, b, x):
        first = a if x[0] > 0 else a * 2
        second = b if x[0] > 0 else b * 2
        return first is b, b is first, first is second

    jitted = xp.jit(chosen)
    assert jitted(X, -X, X) == (False, False, False)
    assert jitted(X, X, X) == (True, True, True)


def test_identity_and_aliasing_end_up_as_in_python():
    @xp.jit(strict=True)
    def step(state, limit):
        state["row"] = state["u"][1:]
        state["both"] = [state["u"] + 1] * 2
        if state["u"][0] > limit:
            state["u"] = state["u"] * 2
        return state["u"]

    for limit in (10.0, 0.0):
        state = {"u": (u := X.copy())}
        assert step(state, limit) is state["u"] and (state["u"] is u) == (limit == 10)
        assert state["row"].base is u and state["both"][0] is state["both"][1]


def test_overlapping_arguments_act_as_in_numpy():
    def shift(a, b):
        a += b

    x = X.copy()
    xp.jit(shift)(x[1:], x[:-1])
    assert_array_equal(x[1:], X[1:] + X[:-1])


@pytest.mark.parametrize("has_effects", [False, True])
def test_an_error_ends_at_the_users_line_and_keeps_earlier_writes(has_effects):
    log = []

    @xp.jit
    def f(x, n):
        if has_effects:
            log.append("once")
        for i in range(n):
            x[i] += 1

    x = X.copy()
    with pytest.raises(IndexError) as caught:
        f(x, 7)
    assert traceback.extract_tb(caught.tb)[-1].line == "x[i] += 1"
    assert log == ["once"] * has_effects
    assert_array_equal(x, X + 1)


def test_a_counter_counts_every_call():
    calls = 0

    def f(x):
        nonlocal calls
        calls += 1
        return x + 1

    for jitted in [xp.jit(f, strict=True)] * 3:
        jitted(X)
    assert calls == 3


@pytest.mark.parametrize("has_break", [False, True])
def test_results_have_numpys_types_and_sharing(has_break):
    def f(x):
        return has_break and str(x), x, x[1:], x.sum()

    _, same, view, total = xp.jit(f, strict=not has_break)(X)
    assert same is X and view.base is X and type(total) is np.float64


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [np.asmatrix, lambda x: np.ma.masked_less(x, 0), "xarray"])
def test_arrays_with_their_own_arithmetic_run_plain(make):
    make = pytest.importorskip("xarray").DataArray if make == "xarray" else make
    x, f = make(X[:4].reshape(2, 2)), lambda x: x * x
    assert type(xp.jit(f)(x)) is type(x)
    assert_array_equal(xp.jit(f)(x), f(x))


def test_explain_has_no_effects_and_names_lines_and_state():
    particle = Particle(X.copy())

    def step(p, rng):
        p.position += rng.random() * p.mass
        p.trail.append(1)

    rng = np.random.default_rng(0)
    text = str(xp.jit(step).explain(particle, rng, profile=True))
    assert "test_any_function.py" in text and "p.mass" in text and "p.trail" in text
    assert rng.random() == np.random.default_rng(0).random() and not particle.trail
    assert_array_equal(particle.position, X)
    assert "prints" in str(xp.jit(lambda x: print(x)).explain(X))


def test_source_that_has_changed_is_not_believed(tmp_path):
    path, variables = tmp_path / "edited.py", {}
    path.write_text("def f(x):\n    return x - 2\n")
    exec(compile("def f(x):\n    return x + 2\n", str(path), "exec"), variables)
    assert_array_equal(xp.jit(variables["f"])(X), X + 2)
    first, second = (lambda x: x + 1), (lambda x: x * 3)
    assert_array_equal([xp.jit(first)(X), xp.jit(second)(X)], [X + 1, X * 3])


def test_many_threads_call_one_function():
    @xp.jit(strict=True)
    def step(particle):
        for _ in range(10):
            particle.position += particle.mass

    particles = [Particle(np.zeros(1 + i % 2), float(i)) for i in range(6)]
    threads = [threading.Thread(target=lambda p=p: [step(p) for _ in range(20)]) for p in particles]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert [p.position[0] for p in particles] == [200 * i for i in range(6)]


def newton_root(a):
    x = a
    while abs(x * x - a) > 1e-12:
        x = (x + a / x) / 2
    return x


def recurrence(x):
    y = np.zeros(len(x))
    for i in range(1, len(x)):
        y[i] = 0.5 * y[i - 1] + (x[i] ** 2 if x[i] > 0 else -x[i])
    return y[-1]


@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit(strict=True)], ids=["alone", "jit"])
def test_transforms_take_pythons_control_flow(wrap):
    a = np.abs(X) + 0.25
    assert_allclose(wrap(xp.vmap(newton_root))(a), np.sqrt(a))
    assert_allclose(wrap(xp.vmap(xp.grad(newton_root)))(a), 0.5 / np.sqrt(a))
    assert_array_equal(wrap(xp.vmap(lambda v: v if v > 0 else 0.0))(X), np.maximum(X, 0))
    slopes = np.where(X > 0, 2 * X, -1) * 0.5 ** np.arange(5, -1, -1) * (np.arange(6) > 0)
    assert_allclose(wrap(xp.grad(recurrence))(X), slopes)


def test_state_under_a_transform_is_fresh():
    model = Base(1.0)
    rule = xp.custom_jvp(lambda x: model.apply(x))
    rule.defjvp(lambda xs, ts: (rule(*xs), ts[0] * model.scale))
    slope = xp.jit(xp.grad(lambda x: model.apply(x).sum() + rule(x).sum()), strict=True)
    for model.scale in (2.0, 5.0, 7.0):
        assert_array_equal(slope(X), np.full(6, 2 * model.scale))


@pytest.mark.parametrize("transform", [xp.grad, xp.hessian, lambda f: xp.jit(xp.jacobian(f))])
def test_transforms_pickle(transform):
    f = transform(recurrence)
    assert_array_equal(pickle.loads(pickle.dumps(f))(X), f(X))


def test_scattered_writes_before_an_error_happen_once():
    @xp.jit
    def plain(x, i, j):
        x[i] += 1
        return x[j] * 2

    x, i = np.zeros(1_000_000), np.array([3, 5])
    with pytest.raises(IndexError):
        plain(x, i, np.array([2, 2_000_000]))
    assert x.sum() == x[i].sum() == 2
