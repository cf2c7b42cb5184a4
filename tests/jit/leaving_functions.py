"""Functions that fail part of the way through. `CASES[name] = (function, make_arguments)`."""

import math
import types

import numpy as np

CASES = {}
N = 3000


def case(make_arguments):
    def register(function):
        CASES[function.__name__] = function, make_arguments
        return function

    return register


def spoiled(at=N - 7, n=N):
    x = np.arange(1.0, n + 1)
    x[at] = -1
    return x


def positions(at=N - 7, n=N):
    index = np.arange(n)[::-1].copy()
    index[at] = 10 * n
    return index


def model(**fields):
    return types.SimpleNamespace(**fields)


@case(lambda: (np.zeros(N), spoiled()))
def check_then_write(out, x):
    level = 0.0
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError(f"negative at {i}, after {level:.3f}")
        level = 0.5 * level + x[i]
        out[i] = level


@case(lambda: (np.zeros(N), np.zeros(N), positions()))
def write_then_check(counts, out, index):
    for i in range(len(index)):
        counts[i // 2] += 1
        out[i] = counts[index[i]]


@case(lambda: (np.zeros(N), spoiled()))
def in_lanes(out, x):
    for i in range(len(x)):
        out[i] += 1
        out[i] += math.sqrt(x[i])


@case(lambda: (np.zeros((400, 400)), np.where(np.arange(160_000) % 70_001 == 70_000, -1.0, 4.0)))
def on_threads(out, x):
    for i in range(400):
        for j in range(400):
            out[i, j] += 1
            out[i, j] += math.sqrt(x[400 * i + j])


@case(lambda: (model(u=np.ones(500), time=0.0, log=[]), np.zeros((200, 500))))
def simulation(m, trajectory):
    for step in range(201):
        m.u *= 1.5
        m.u[1:-1] += 0.25 * (m.u[2:] - m.u[:-2])
        m.time += 0.5
        m.log.append(m.time)
        trajectory[step] = m.u


@case(lambda: (model(u=np.ones(500), steps=0),))
def rebinding(m):
    while True:
        m.u = m.u * 2
        m.steps += 1
        if m.u.max() > 1e70:
            raise FloatingPointError(f"blown up after {m.steps} steps")


@case(lambda: (np.ones(500), 300))
def never_converges(u, most):
    for step in range(most):
        u += 1
        if u.sum() < 0:
            return step
    raise RuntimeError("no convergence")


@case(lambda: (np.zeros(N), np.int64(N)))
def after_the_loop(out, k):
    for i in range(len(out)):
        out[i] += i
    out[0] = 7
    return out[k]


def _inner(out, x, row):
    for j in range(out.shape[1]):
        out[row, j] += 1 / float(x[row * out.shape[1] + j] + 1)
    return out[row].sum()


@case(lambda: (np.zeros((10, 300)), spoiled(), model(total=0.0)))
def in_a_callee(out, x, m):
    for row in range(len(out)):
        m.total += 2 * row + _inner(out, x, row) * m.total


@case(lambda: (np.zeros((10, 300)), spoiled()))
def caught_and_continued(out, x):
    total, failed = 0.0, -1
    for row in range(len(out)):
        try:
            total = total + _inner(out, x, row)
        except ZeroDivisionError:
            failed = row
        finally:
            out[row, 0] = -5
    return total, failed


@case(lambda: (np.zeros(N), positions()))
def closure(out, index):
    count = 0

    def visit(start, scale=2):
        nonlocal count
        for i in range(start, start + N // 2):
            count += 1
            out[i] += scale * index[index[i]]

    try:
        visit(0)
        visit(N // 2)
    except IndexError:
        visit(0, scale=1)
    return count


@case(lambda: (np.zeros(N), spoiled(), np.arange(N)))
def zipped(out, x, index):
    for k, (value, i) in enumerate(zip(x, reversed(index)), 1):
        out[i] = k
        out[i] += math.sqrt(value)


@case(lambda: (np.ones(300), np.zeros(300), np.int64(151)))
def trading(u, v, last):
    for step in range(200):
        v[1:] = u[:-1] + 1
        u, v = v, u
        assert step != last, "too far"


def _drawing(out, rng, x):
    for i in range(len(out)):
        out[i] = rng.normal()
        out[i] += math.sqrt(x[i]) + rng.random()


for _name, _make in {
    "pcg": lambda: np.random.default_rng(0),
    "twister": lambda: np.random.Generator(np.random.MT19937(0)),
    "philox": lambda: np.random.Generator(np.random.Philox(0)),
    "legacy": lambda: np.random.RandomState(0),
}.items():
    CASES[f"drawing_{_name}"] = _drawing, lambda make=_make: (np.zeros(N), make(), spoiled())


@case(lambda: (np.zeros(N), np.random.RandomState(0), spoiled()))
def seeding(out, rng, x):
    out[0] = rng.rand()
    rng.seed(5)
    _drawing(out[1:], rng, x[1:])


class _Counted:
    def __init__(self, m):
        self.m = m

    def __enter__(self):
        self.m.depth += 1

    def __exit__(self, kind, *_):
        self.m.depth -= 1
        self.m.failed = kind is not None


@case(lambda: (np.zeros(N), spoiled(), model(depth=0, failed=None)))
def within_contexts(out, x, m):
    with np.errstate(all="ignore"), _Counted(m):
        check_then_write(out, x)


@case(lambda: (np.zeros(200), model(done=0)))
def outgrows_64_bits(out, m):
    power = 1
    for i in range(len(out)):
        m.done += 1
        out[i] += 1
        power *= 3
        out[i] += power % 7
    else:
        m.done *= 2
    return power


class _Base:
    def gain(self):
        return 2.0


class Derived(_Base):
    def __init__(self):
        self.__out, self.x = np.zeros(N), spoiled()

    def run(self):
        for i in range(N):
            self.__out[i] += super().gain()
            self.__out[i] += math.sqrt(self.x[i])


CASES["method"] = Derived.run, lambda: (Derived(),)


@case(lambda: (positions(1_999_990, 2_000_000), model(total=0)))
def only_local_writes(index, m):
    counts = np.zeros(len(index), np.int8)
    for i in range(len(index)):
        counts[i] += 1
        m.total += int(counts[index[i]]) + 1


@case(lambda: (np.zeros(400_000), np.array([3, 9, 3, -1]), np.int64(400_000)))
def without_loops(x, index, last):
    x[:10] += 1
    x[index] += 2
    np.add.at(x, np.tile(index, 100_001), 1)
    return x[last]


def forgiving(out, x):
    for i in range(len(x)):
        out[i] += 1
        try:
            math.sqrt(x[i])
        except ValueError:
            out[i] = -1
    return 7.0


def late_failure():
    return np.zeros(N), spoiled(N - 2)


@case(late_failure)
def from_a_comprehension(out, x):
    results = [forgiving(out, x) for _ in range(2)]
    out += 100
    return results


class Fitted:
    def __init__(self, out, x):
        self.score = forgiving(out, x)


@case(late_failure)
def from_a_constructor(out, x):
    return Fitted(out, x).score + 1


def appending(items, out, x):
    items.append(3.0)
    return forgiving(out, x)


@case(late_failure)
def after_a_test_that_it_changes(out, x):
    items = []
    return None if items else (items or [] == items == appending(items, out, x) or 5)


@case(late_failure)
def after_unpacking_what_it_changes(out, x):
    items = [1.0]
    return [*items, appending(items, out, x)]


@case(late_failure)
def keeps_a_view(out, x):
    turned = (x.reshape(30, -1) + 0).T
    forgiving(out, x)
    turned.T.reshape(-1)[0] = 5
    return turned[0, 0]


@case(late_failure)
def reads_its_frame(out, x):
    first = x[0] + 1
    for i in range(len(x)):
        out[i] += 1
        if x[i] < 0:
            raise ValueError("{first} {i}".format(**locals()))
