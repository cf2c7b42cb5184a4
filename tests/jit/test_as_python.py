"""A jitted call has Python's types, errors and state, and `strict` refuses only what it must."""

import copy
import dataclasses
import math
import operator
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import lazyarr as xp
from tests import sources

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])


def outcome(function, *args):
    args = copy.deepcopy(args)
    try:
        result = function(*args)
    except Exception as error:
        result = type(error), str(error)
    return repr((result, args))


def checked_read(x, k):
    total = 0.0
    for i in range(1000):
        if k >= len(x):
            raise KeyError("no such channel")
        total += x[k] * i
    return total


def checked_gather(x, k):
    if k >= len(x):
        raise KeyError("no such channel")
    y = x[np.full(500, k)]
    while y.max() > 1:
        y = y / 2
    return y


def checked_inverse(x, k):
    a, b = np.ones((3, 3)) * k, x[:3]
    for _ in range(200):
        if abs(np.linalg.det(a)) < 1e-12:
            raise KeyError("singular")
        b = np.linalg.inv(a) @ b
    return b


def fill(x, k):
    for i in range(k):
        x[i] = i


@pytest.mark.parametrize("make", [np.array, xp.array])
@pytest.mark.parametrize("function", [checked_read, checked_gather, checked_inverse])
def test_a_check_raises_before_what_it_protects(function, make):
    with pytest.raises(KeyError):
        xp.jit(function, strict=True)(make(X), np.int64(9))


def test_a_failed_call_leaves_the_state_that_python_would():
    def step(body, i):
        body.x += 1
        body.steps += 1
        return body.x[i]

    body = types.SimpleNamespace(x=np.zeros(3), steps=0)
    assert outcome(xp.jit(step, strict=True), body, np.int64(9)) == outcome(step, body, np.int64(9))
    assert outcome(xp.jit(fill, strict=True), X, np.int64(9)) == outcome(fill, X, np.int64(9))


@pytest.mark.parametrize("make", [np.array, xp.array])
def test_an_error_of_lazy_arrays_is_raised_by_the_call(make):
    log = []

    @xp.jit(strict=True)
    def read(x, index):
        log.append(1)
        return xp.take(x, index)

    with pytest.raises(IndexError):
        read(make(X), make([9]))
    assert log == [1]


def test_a_raise_is_kept_in_a_function_that_only_jit_can_run():
    @xp.jit(strict=True)
    def total(x):
        found = xp.scan(lambda c, i: (c + x[i], None), 0.0, np.arange(3))[0]
        if found > 0:
            raise KeyError("positive")
        return found

    assert total(-X) == -6
    with pytest.raises(KeyError, match="positive"):
        total(X)


def test_a_read_only_argument_may_be_left_unwritten():
    def clamped_sum(x):
        if x[0] < 0:
            x[0] = 0
        return x.sum()

    assert xp.jit(clamped_sum)(np.frombuffer(X.tobytes())) == X.sum()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s: 1 / s,
        lambda x, s: (1.5 // s, 1.5 % s),
        lambda x, s: (s - 1) ** 0.5,
        lambda x, s: (s + 1e300) ** 2,
        lambda x, s: x + x[:2],
        lambda x, s: x[7],
        lambda x, s: x[0, 0],
        lambda x, s: x.reshape(4),
        lambda x, s: x.sum(axis=1),
        lambda x, s: x & 1,
        lambda x, s: s.shape,
        lambda x, s: float(x),
        lambda x, s: len(s),
    ],
)
def test_strict_raises_what_python_does(function):
    assert outcome(xp.jit(function, strict=True), X, 0.0) == outcome(function, X, 0.0)


class Seven:
    def __index__(self):
        return 7


@pytest.mark.parametrize("is_in_branch", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: math.fsum(x),
        lambda x: math.dist(x, x),
        lambda x: float(Seven()),
        lambda x: int(x[0]) >> 70,
        lambda x: float(x[0] * 1j),
        lambda x: x[0] // math.inf,
        lambda x: np.roots(x)[0],
        lambda x: np.trim_zeros(x)[0],
        lambda x: eval("x[0]", {"x": x}),
    ],
)
def test_strict_refuses_what_would_run_plain_before_any_effect(function, is_in_branch):
    def f(x):
        x[1] = 0
        return function(x) if not is_in_branch or x[0] > 0 else 0.0

    x = X.copy()
    with pytest.raises(ValueError, match="cannot compile"):
        xp.jit(f, strict=True)(x)
    assert_array_equal(x, X)


def test_strict_compiles_a_good_call_after_many_refusals():
    @xp.jit(strict=True)
    def doubled(x, mode):
        if mode != "quiet":
            print(mode)
        return x * 2

    for k in range(20):
        with pytest.raises(ValueError, match="prints"):
            doubled(X, f"mode {k}")
    assert_array_equal(doubled(X, "quiet"), X * 2)


UNSUPPORTED = [np.float16, np.longdouble, np.clongdouble, object, "U3", "S3", "m8[s]", "f8,i4"]
UNSUPPORTED += [X.dtype.newbyteorder(), "(2,)f8"]
CREATIONS = [
    lambda x, t: np.empty(2, t),
    lambda x, t: np.empty(shape=(2, 2), dtype=t, order="F"),
    lambda x, t: np.empty(int(x[0]), t),
    lambda x, t: np.empty_like(x, t),
    lambda x, t: np.empty_like([1, 2], dtype=t),
    lambda x, t: np.empty_like(x[x > 0], dtype=t),
    lambda x, t: np.ndarray(2, t),
    lambda x, t: np.zeros(2, t),
    lambda x, t: np.zeros(int(x[0]), t),
    lambda x, t: np.zeros_like(x, t),
    lambda x, t: np.ones(2, t),
    lambda x, t: np.ones_like(x[x > 0], t),
    lambda x, t: np.full(2, x[0], t),
    lambda x, t: np.full(2, np.ones((), t)),
    lambda x, t: np.full_like(x, 2, t),
    lambda x, t: np.arange(3, dtype=t),
    lambda x, t: np.linspace(0, x[0], 3, dtype=t),
    lambda x, t: np.eye(2, dtype=t),
    lambda x, t: np.identity(2, t),
    lambda x, t: np.tri(2, dtype=t),
    lambda x, t: np.indices((2,), t),
    lambda x, t: np.array([x[0], 1], t),
    lambda x, t: np.asarray(x, t),
    lambda x, t: np.fromiter(range(3), t),
    lambda x, t: x.astype(t),
    lambda x, t: x.cumsum(dtype=t),
    lambda x, t: np.add(x, x, dtype=t),
]


@pytest.mark.parametrize("dtype", UNSUPPORTED, ids=str)
def test_an_array_of_an_unsupported_dtype_is_numpys(dtype):
    for number, create in enumerate(CREATIONS):

        def f(x, create=create):
            array = create(x, dtype)
            array[...] = 3
            return array, array.dtype, array + array

        assert outcome(xp.jit(f), X) == outcome(f, X), number


@pytest.mark.parametrize("size", [2, 20])
@pytest.mark.parametrize(
    "use",
    [
        np.linalg.cholesky,
        np.linalg.inv,
        lambda a: np.linalg.solve(a, a[0]),
        lambda a: np.linalg.matrix_power(a, -1),
        lambda a: sum([np.linalg.inv(a * k) for k in range(1, 500)]),
    ],
)
def test_a_trace_follows_the_setting_for_linalg_errors(use, size):
    singular = np.zeros((size, size))
    for modes in (["raise", "nan"], ["nan", "raise"]):
        jitted = xp.jit(use, strict=True)
        for mode in modes * 2:
            with xp.config(linalg_errors=mode):
                jitted(np.eye(size))
                if mode == "nan":
                    assert np.isnan(jitted(singular)).any()
                else:
                    with pytest.raises(np.linalg.LinAlgError):
                        jitted(singular)


@pytest.mark.parametrize("x", [2.0, np.float32(2), np.array(2.0), X])
@pytest.mark.parametrize(
    "function",
    [
        xp.grad(lambda x: np.sum(x * x)),
        xp.value_and_grad(lambda x: np.sum(x * x)),
        xp.grad(lambda x: (np.sum(x * x), (x, np.sum(x))), has_aux=True),
        xp.hessian(lambda x: np.sum(x**3)),
        xp.checkpoint(lambda x: (x, x * 2)),
        lambda x: xp.jvp(lambda a: np.sum(a * a), (x,), (x,)),
        lambda x: xp.scan(lambda c, v: (c * 2, v), x, X),
        lambda x: xp.while_loop(lambda c: np.sum(c) < 50, lambda c: c * 2, x),
        lambda x: xp.cond(np.sum(x) > 0, lambda a: a, lambda a: -a, x),
    ],
)
def test_a_transform_gives_the_same_types_under_jit(function, x):
    assert_equal(repr(xp.jit(function, strict=True)(x)), repr(function(x)))


@pytest.mark.parametrize("columns", [0, 2])
@pytest.mark.parametrize(
    "function", [lambda x, k: x[k] * 1, lambda x, k: (x[k], 1)[1], lambda x, k: x[k][:0] + 1]
)
def test_a_row_that_is_never_read_must_exist(function, columns):
    jitted = xp.jit(function, strict=True)
    jitted(np.zeros((3, columns)), np.int64(2))
    with pytest.raises(IndexError):
        jitted(np.zeros((3, columns)), np.int64(5))


@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_a_real_beside_a_complex_number(function):
    jitted = xp.jit(lambda a, b: function(a, b), strict=True)
    for z in complex(math.inf, 1), complex(3, -0.0), 1.5 - 2j:
        for x in 2.0, -4:
            assert_equal([jitted(z, x), jitted(x, z)], [function(z, x), function(x, z)])


def orders_of_evaluation():
    items, log = [1, 2], []
    largest = max(*items, key=items.append(7))
    return largest, f"{log:{log.append(1) or ''}}", sorted({8, 0, 16, 24, 32, 40})


def test_orders_of_evaluation():
    assert xp.jit(orders_of_evaluation, strict=True)() == orders_of_evaluation()


def test_lazyarrs_own_functions_keep_fortran_order():
    a = np.asfortranarray(np.arange(20_000.0).reshape(100, 200))
    found = xp.jit(lambda a: xp.sqrt(a) * 2, strict=True)(a)
    assert found.flags.f_contiguous
    assert_array_equal(found, np.sqrt(a) * 2)


def sorted_by_own_length():
    items = [3, 1, 2]
    items.sort(key=lambda item: len(items) * item)
    return items


def annotated():
    def inner(a: undefined = 1) -> int:  # noqa: F821
        return a

    return inner()


@dataclasses.dataclass
class Scaled:
    value: float
    factor: dataclasses.InitVar[float] = 2.0
    history: list = dataclasses.field(default_factory=list)

    def __post_init__(self, factor):
        self.value *= factor


@pytest.mark.parametrize(
    "function",
    [
        sorted_by_own_length,
        annotated,
        lambda: operator.attrgetter(5) is None,
        lambda: len(obj=X),
        lambda: (Scaled(X[0]), Scaled(1.0, 3.0)),
        lambda: (min({8, 0, 16}), 16 in {8, 0, 16}, [*{2, 0, 1}], X[0] in {3, 4}),
    ],
)
def test_corners_of_the_language(function):
    assert outcome(xp.jit(function, strict=True)) == outcome(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda: [item for item in {40, 8, 16, 0, 24}],  # noqa: C416
        lambda: "".join({"a", "b", "c"}),
        lambda: X.shape is X.shape,
        lambda: hasattr(X, "mT"),
        lambda: str(Scaled),
    ],
)
def test_what_cannot_be_matched_runs_plain(function):
    assert outcome(xp.jit(function)) == outcome(function)
    assert "plain:" in str(xp.jit(function).explain())


def test_nesting_takes_passes_in_proportion():
    """If each level doubled them, the limit on statements would make this a break."""
    depth = 15
    loops = "".join(f"{' ' * d} for i{d} in range(2):\n" for d in range(depth))
    source = f"def f(a):\n s = 0\n{loops}{' ' * depth} s += a[i0]\n return s"
    function = sources.execute(source)["f"]
    compiled = xp.jit(function)
    assert compiled(np.ones(2)) == 2**depth
    assert "plain:" not in str(compiled.explain(np.ones(2)))


@pytest.mark.parametrize(
    "function",
    [lambda x: (x * 2)[::2], lambda x: np.outer(x, x).T, lambda x: np.convolve(x, x)[:2] + 1],
)
def test_a_view_of_a_new_array_keeps_its_base(function):
    found, expected = xp.jit(function, strict=True)(X), function(X)
    assert found.strides == expected.strides
    assert_equal(found.base, expected.base)
