"""Compiled code follows Python's protocols, or leaves the call to Python. It runs no user code."""

import abc
import collections
import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import itertools
import math
import operator
import pathlib
import types
import typing

import numpy as np
import pytest

import lazyarr as xp

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])
COMPILED, OTHERS = [], []
calls = []


def compiles(function):
    COMPILED.append(function)
    return function


def may_break(function):
    OTHERS.append(function)
    return function


def outcome(function):
    x = X.copy()
    calls.clear()
    try:
        result = function(x)
    except Exception as error:
        result = type(error), str(error)
    return repr((result, x, calls))


# Iterators


@compiles
def list_grows_in_its_loop(x):
    todo, visited = [i for i in range(len(x)) if x[i] > 0], []
    for j in todo:
        visited.append(j)
        if j > 1:
            todo.append(j - 2)
    return visited


@compiles
def search_from_one_node(x):
    distance, queue = np.full(len(x), -1), [0]
    distance[0] = 0
    for u in queue:
        for v in range(len(x)):
            if abs(u - v) <= 2 and x[v] > -2 and distance[v] < 0:
                distance[v] = distance[u] + 1
                queue.append(v)
    return distance, queue


@compiles
def enumerated_list_changes(x):
    values = [v for v in x if v > 0]
    for k, v in enumerate(values, 1):
        if k < len(values):
            values[k] += v
        if v < 8:
            values.append(v + 5)
    return values


@compiles
def list_shrinks_in_its_loop(x):
    values, total = [v for v in x if v > 0], 0.0
    for v, weight in zip(values, x):
        total += v * weight + values.pop()
    return total, values


@compiles
def reversed_list_is_written(x):
    sums = [x[0], x[1], x[2], x[3]]
    for i, later in zip((2, 1, 0), reversed(sums)):
        sums[i] += later
    return sums


@may_break
def reversed_list_of_unknown_length(x):
    values = [v for v in x if v > 0]
    for k, v in enumerate(reversed(values)):
        values[len(values) - k - 2] += v
    return values


@may_break
def reversed_list_shrinks(x):
    values = [*x]
    return [v + values.pop(0) for v in reversed(values)]


@compiles
def ndenumerate_sees_writes(x):
    grid = x.reshape(2, 3)
    for (i, j), value in np.ndenumerate(grid):
        grid[i, (j + 1) % 3] += value


@compiles
def flat_of_a_transpose(x):
    grid, total = x.reshape(2, 3).T, 0.0
    for value in grid.flat:
        total += value
        grid[2, 1] = total
    return total


@compiles
def generators_see_what_they_fill(x):
    terms, table = [x[0], x[1]], {0: x[0]}
    terms.extend(terms[-1] + terms[-2] for _ in range(2))
    terms += (terms[-1] * 2 for _ in range(2))
    terms += terms
    table.update((k, table[k - 1] + 1) for k in (1, 2))
    return terms, table


@compiles
def reduce_takes_items_in_turn(x):
    def add(total, value):
        x[1:] += 1
        return total + value

    return functools.reduce(add, (v for v in x))


@may_break
def one_iterator_twice(x):
    items = iter(x)
    return [a - b for a, b in zip(items, items)]


@compiles
def chained_lists(x):
    first, second = [x[0]], [x[1]]
    for value in itertools.chain(first, second):
        if len(second) < 3:
            second.append(value)
    return second


class Ticks:
    def __iter__(self):
        for tick in range(4):
            calls.append(tick)
            yield tick

    def __reversed__(self):
        return iter((2, 1))


TICKS = Ticks()


@may_break
def generator_of_an_object_stops_early(x):
    for tick in TICKS:
        if x[tick] < 0:
            break


@compiles
def reversed_uses_its_method(x):
    return [x[k] for k in reversed(TICKS)]


# Special methods


class Interval(typing.NamedTuple):
    low: float
    high: float

    def __contains__(self, point):
        return self.low <= point <= self.high

    def __bool__(self):
        return bool(self.low < self.high)

    def count(self, step):
        return (self.high - self.low) / step


class Doubled(collections.namedtuple("Doubled", "a b")):
    def __getitem__(self, i):
        calls.append(i)
        return 2 * tuple.__getitem__(self, i)

    def __iter__(self):
        calls.append("iter")
        return iter((self.b, self.a))


class Holder:
    def __init__(self, value):
        self.value = value

    def __len__(self):
        return self.value

    __float__ = __bool__ = __len__

    def __radd__(self, other):
        return len(other) + self.value


@compiles
def named_tuple_overrides(x):
    return x[3] in Interval(1.0, 2.0), not Interval(x[0], x[1]), Interval(0.0, 1.0).count(x[2])


@may_break
def named_tuple_is_another_sequence(x):
    return Doubled(x[0], x[1])[0], [*Doubled(1, 2)]


@compiles
def list_plus_array(x):
    total, other = [0.0, 0.0], [1]
    for row in x.reshape(3, 2):
        total += row
    other += Holder(2)
    return total, other


@compiles
def length_is_a_python_integer(x):
    return len(Holder(np.argmax(x))), float(Holder(float(x[0])))


@compiles
def identity_comes_before_equality(x):
    nan = x[0] * np.nan
    return nan in (nan, 1.0), x[0] in (x[1], 3.0), [nan] == [nan]


@may_break
def two_nans(x):
    x[0] = np.nan
    return x[0] in [x[0]], float(x[0]) in (math.nan,)


@compiles
def deep_copy_keeps_sharing(x):
    row = [0.0, x]
    grid = copy.deepcopy([row, row, x])
    grid[0][0] = grid[2][0] = 7.0
    return grid[1]


@compiles
def wraps_gives_the_name(x):
    @functools.wraps(outcome)
    def wrapper(y):
        return 2 * y

    return {wrapper.__name__: wrapper(x)}


@compiles
def sum_of_python_floats(x):
    return sum([float(x[0]) / 30] * 10), sum([1e100, float(x[0]), -1e100]), sum(v for v in x)


@may_break
def caught_name_is_unbound(x):
    e = 0.1
    try:  # noqa: SIM105
        x = x * {}["scale"]
    except KeyError as e:  # noqa: F841
        pass
    return x * e


@may_break
def attributes_in_either_order(x):
    found = []
    for k in (0, 1):
        holder = types.SimpleNamespace()
        if x[k] > 0:
            holder.a = 1
        holder.b, holder.a = 2, 3
        found.append(holder)
    return found


@may_break
def generator_lets_stop_iteration_out(x):
    try:
        return [*(next(iter(())) for _ in "a")]
    except StopIteration:
        return x


class Scaled(np.float64):
    def __mul__(self, other):
        return calls.append(other)


SCALED = Scaled(2)


@typing.runtime_checkable
class Forced(typing.Protocol):
    def force(self): ...


class Hooked(abc.ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other):
        return other is Holder


# The user's code


class Loud(type):
    def __instancecheck__(cls, value):
        return calls.append("instance") is None

    def __len__(cls):
        return len(calls.append("len") or calls)


class Quiet(type):
    @property
    def size(cls):
        return len(calls.append("size") or calls)


class Counting:
    def __get__(self, instance, owner):
        calls.append("get")
        return 2


class Table:
    scale = Counting()

    def __class_getitem__(cls, key):
        calls.append(key)
        return 3


class Noise(enum.Enum):
    WHITE = 1

    def sample(self):
        calls.append(self.name)
        return self.value + self.gain

    @property
    def gain(self):
        calls.append("gain")
        return 2

    @classmethod
    def _missing_(cls, value):
        calls.append(value)
        return cls.WHITE

    def __repr__(self):
        calls.append("repr")
        return "noise"


class Hashed(enum.Enum):
    ONE = 1

    def __hash__(self):
        return calls.append("hash") or 1


LOUD, QUIET, GAINS = Loud("LOUD", (), {}), Quiet("QUIET", (), {}), {Noise.WHITE: 2.0}


@compiles
def methods_of_classes_and_enums(x):
    return x * Table.scale * Table["a"] * Noise(1).sample() * GAINS[Noise.WHITE]


@functools.lru_cache(maxsize=1)
def cached(key):
    calls.append(key)
    return 2


OTHERS += [
    lambda x: x * cached(1) * cached(2),
    lambda x: isinstance(x, LOUD),
    lambda x: len(LOUD),
    lambda x: len(type(LOUD())),
    lambda x: QUIET.size,
    lambda x: Noise(5).value,
    lambda x: f"{Noise.WHITE!r}",
    lambda x: repr([Noise.WHITE]),
    lambda x: {Hashed.ONE: 1}[Hashed.ONE],
    lambda x: len({*Hashed}),
    lambda x: isinstance(types.SimpleNamespace(force=abs), Forced),
    lambda x: isinstance(Holder(1), Hooked),
    lambda x: len(Holder(-1)),
    lambda x: len(Holder(x[0])),
    lambda x: float(Holder(np.argmax(x))),
    lambda x: bool(Holder(1)),
    lambda x: [*enumerate(x, x[0])],
    lambda x: max(x[0], x[1], default=0),
    lambda x: list(items=x),
    lambda x: sum(["a"], ""),
    lambda x: {}.get(1, default=x),
    lambda x: next(iter(x), 1, 2),
    lambda x: getattr(x, "other", 1, 2),
    lambda x: isinstance([x], list[int]),
    lambda x: functools.reduce(max, x[:0]),
    lambda x: [*reversed(x.flat)],
    lambda x: [*map(abs)],
    lambda x: [x[0]] in {1},
    lambda x: SCALED * 2,
]


OTHERS += [
    lambda x: list.append(calls, 1),
    lambda x: (list.sort(items := [2, 1]), items),
    lambda x: dict.get({"a": calls}, "a") is calls,
    lambda x: object.__init__(TICKS, 1),
]


@compiles
def methods_of_immutable_classes(x):
    return x * int.bit_length(5), str.upper("a"), collections.OrderedDict.fromkeys("ab", x)


@compiles
def stand_ins_have_their_own_nature(x):
    with contextlib.nullcontext(x) as same:
        kinds = calls.__class__, {}.__class__, type(contextlib.nullcontext())
        return same is x, kinds, callable(operator.itemgetter(0))


OTHERS.append(lambda x: [].__hash__ is None)


@contextlib.contextmanager
def yields_twice():
    yield
    yield


@may_break
def manager_that_does_not_stop(x):
    with yields_twice():
        return x


OTHERS += [
    lambda x: range(0, 3, int(x[0]) - 3) is None,
    lambda x: range(0, int(x[0]), 0) is None,
    lambda x: round(x[0] > 0),
    lambda x: operator.add(x, 2, True),
    lambda x: math.trunc(np.float32(x[0])),
    lambda x: math.floor(np.int64(x[0]) + 2**60),
    lambda x: (lambda **named: named)(**{1: x}),
]


class Undecided:
    def __eq__(self, other):
        calls.append("eq")
        return True

    def __ne__(self, other):
        return NotImplemented

    def __add__(self, other):
        return "left" if other > 0 else NotImplemented


@compiles
def comparisons_call_what_python_calls(x):
    return Undecided() != 1, [1, Undecided()] == [2, 0], (Undecided(),) == (0, x)


@may_break
def key_is_replaced_by_an_equal_one(x):
    table = {1: 2}
    if x[0] > 0:
        del table[1]
        table[1.0] = 2
    return table


MODE = "fast"
OTHERS += [
    lambda x: Undecided() + x[1],
    lambda x: (lambda name: name is MODE)("fast"),
    lambda x: {"a": float(x[0])}.items() - {("a", 3.0)},
]


@dataclasses.dataclass
class Tally:
    total: float = 0.0
    count: int = dataclasses.field(default=0, init=False)


OTHERS.append(lambda x: [max([], default=lambda: i) for i in range(2)][0]())  # noqa: B023, RUF015


@compiles
def whole_numbers(x):
    return math.floor(x[3]), math.ceil(np.float32(x[3])), math.trunc(float(x[3])), round(x[3])


class LateTally(Tally):
    def __post_init__(self):  # the `__init__` of `Tally` does not call it
        self.total = -1.0


TYPED = {"__name__": __name__, "dataclass": dataclasses.dataclass}
exec("@dataclass\nclass Twice:\n a: float\n def __init__(self, a): self.a = 2 * a", TYPED)


@compiles
def dataclasses_run_their_own_init(x):
    return LateTally(x[0]).total, TYPED["Twice"](x[0]).a


@may_break
def dict_grows_before_its_generator_runs(x):
    table = {"a": x}
    keys = (key for key in table)
    table["b"] = x
    return [*keys]


OTHERS += [
    lambda x: (v for v in x[0]) is None,
    lambda x: filter(None, 5) is None,
    lambda x: functools.partial(5) is None,
]


class Length:
    def __floordiv__(self, other):
        return 1

    __rfloordiv__ = __mod__ = __rmod__ = __floordiv__


class Angle(Length):
    def __divmod__(self, other):
        return "turns", "rest"


UNITS = types.ModuleType("units")
COMPILED.append(lambda x: (x.flat[[0, 2]], x.flat[1:], x.flat[x.argmax()]))
COMPILED.append(lambda x: (divmod(x, 2), divmod(7, -2), divmod(float(x[0]), 2)))
OTHERS += [
    lambda x: divmod(Length(), 2),
    lambda x: divmod(2, Length()),
    lambda x: divmod(Angle(), 2),
    lambda x: super(Angle, Length()) is None,
    lambda x: super(Angle, 42) is None,
    lambda x: super(42, Angle()) is None,
    lambda x: 0j ** complex(x[0], x[1]),
    lambda x: float(x[0] - 3) ** (1 + 1j),
    lambda x: setattr(UNITS, "__class__", 5),
    lambda x: setattr(UNITS, "__dict__", {}),
    lambda x: np.var(x, ddof=1, correction=0),
    lambda x: np.sort(np.tile(x, 9), kind="stable", stable=True),
    lambda x: np.ravel_multi_index((x[:0].astype(int),) * 2, (0, 3), mode="wrap"),
    lambda x: x[:1].astype(int).choose([2] * 70),
    lambda x: x[:1].reshape([1] * 40).flat is None,
    lambda x: x.flat[None],
    lambda x: x.flat[[True] * 6],
    lambda x: np.fft.fftfreq(4, float(x[0] - 3)),
    lambda x: x.flat[x[0] > 0],
]


@pytest.mark.parametrize("function", COMPILED)
def test_it_compiles_to_what_python_does(function, backend):
    expected, jitted = outcome(function), xp.jit(function, strict=True)
    assert [outcome(jitted), outcome(jitted)] == [expected] * 2
    assert "plain:" not in str(jitted.explain(X.copy()))


@pytest.mark.parametrize("function", OTHERS, ids=lambda f: f"line {f.__code__.co_firstlineno}")
def test_it_does_what_python_does(function):
    expected, jitted = outcome(function), xp.jit(function)
    assert [outcome(jitted), outcome(jitted)] == [expected] * 2


def test_taking_from_a_shared_list_is_a_break():
    jobs = [1.0, 2.0]
    with pytest.raises(ValueError, match="other threads may share"):
        xp.jit(lambda x: x * jobs.pop(), strict=True)(X)
    assert jobs == [1.0, 2.0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * datetime.datetime.now().microsecond,
        lambda x: x * len(pathlib.Path.cwd().name),
        lambda x: x * len(type.__subclasses__(Ticks)),
        lambda x: x * len("{.__doc__}".format(Ticks)),  # noqa: UP032
    ],
)
def test_a_method_that_reads_the_world_is_a_break(function):
    with pytest.raises(ValueError, match="cannot compile"):
        xp.jit(function, strict=True)(X)


@pytest.mark.parametrize("function", [lambda x: [0] * 60_000, lambda x: len(10**6 * (0,))])
def test_making_very_many_objects_is_a_break(function):
    with pytest.raises(ValueError, match=r"more than \d+,000 .*: use an array"):
        xp.jit(function, strict=True)(X)


@pytest.mark.parametrize("base", [object, types.ModuleType])
def test_a_proxy_is_asked_nothing_that_python_would_not_ask(base):
    class Proxy(base):
        def __getattribute__(self, name):
            calls.append(name)
            return 2

        def __call__(self):
            pass

    proxy = Proxy.__new__(Proxy)
    calls.clear()
    assert xp.jit(lambda x, given: (x + 1, given), strict=True)(X, proxy)[1] is proxy
    assert xp.jit(lambda x, given: x[0] * given.size)(X, proxy) == 6
    assert calls == ["size"]


def test_an_unused_value_raises_under_the_callers_errstate():
    def check(x):
        np.sqrt(x)

    jitted = xp.jit(check, strict=True)
    with np.errstate(invalid="raise"):
        jitted(abs(X))
        with pytest.raises(FloatingPointError):
            jitted(X)


def test_ndmin_may_change_between_calls():
    jitted = xp.jit(lambda x, count: np.array(x[0], ndmin=count), strict=True)
    assert [jitted(X, count).ndim for count in (3, 0, 1, 2)] == [3, 0, 1, 2]


def test_a_field_outside_init_stays_on_its_class():
    assert vars(xp.jit(lambda x: Tally(x[0]), strict=True)(X)) == {"total": 3.0}


def test_what_a_class_holds_is_read_at_each_call():
    weights = [1.0]
    Model = collections.namedtuple("Model", "x weights", defaults=[weights])
    jitted = xp.jit(lambda x: (Model(x).weights, Model(x).weights[0], Model.__name__), strict=True)
    assert jitted(X) == (weights, 1.0, "Model")
    weights[0], Model.__name__ = 2.0, "Renamed"
    assert jitted(X) == (weights, 2.0, "Renamed")
    assert jitted(X)[0] is weights


def test_a_class_that_becomes_callable_is_noticed():
    class Source:
        pass

    source, jitted = Source(), xp.jit(lambda x, given: callable(given), strict=True)
    assert not jitted(X, source)
    Source.__call__ = lambda self: 0
    assert jitted(X, source)
    del Source.__call__
    assert not jitted(X, source)
