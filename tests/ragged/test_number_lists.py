"""Lists of numbers of any length come in and go out, and serve as queues, stacks and deques."""

import collections
import copy
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyarr as xp
from tests import sources

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)


def exact(value):
    """Return a text that tells types apart, and ignores rounding."""
    if isinstance(value, list | tuple | collections.deque):
        return [type(value), getattr(value, "maxlen", None), *map(exact, value)]
    if isinstance(value, np.ndarray):
        return value.dtype, np.round(value * 1.0, 9).tolist()
    return type(value), round(value, 9) if isinstance(value, float) else value


def check(function, *args, **options):
    theirs, ours = copy.deepcopy(args), copy.deepcopy(args)
    found = xp.jit(function, strict=True, **options)(*ours)
    assert exact([found, ours]) == exact([function(*theirs), theirs])


def escape_times(starts):
    counts = [0] * len(starts)
    for i in range(len(starts)):
        x = starts[i]
        while x < 10:
            x = 1.5 * x + 1
            counts[i] += 1
    return counts


def smoothed_in_place(values):
    for i in range(1, len(values)):
        if i % 3:
            values[i] = (values[i - 1] + values[i]) / 2
    values.append(sum(values))


def summary(values):
    doubled = [2 * x for x in values]
    return max(values), sum(doubled), np.array(values).std(), values[-1], len(values)


def floats_over_zeros(values):
    best = [0] * (len(values) + 1)
    for i, value in enumerate(values):
        if value > 0.5:
            best[i + 1] = best[i] + value
    return best, np.array(best)


def reversed_pairs(values):
    return [a - b for a, b in zip(values, reversed(values))]


FUNCTIONS = [escape_times, smoothed_in_place, summary, floats_over_zeros, reversed_pairs]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("length", [33, 5000])
def test_a_long_list_comes_in_and_goes_out(function, length):
    check(function, RNG.random(length).tolist())


@pytest.mark.parametrize(
    "values", [list(range(100)), [0, 0.5] * 50, [*X], [True, False] * 20, [2**60, 0.5] * 20]
)
def test_each_number_keeps_its_type(values):
    check(smoothed_in_place, values)


def test_two_traces_serve_many_lengths(monkeypatch):
    jitted, captures = xp.jit(escape_times, strict=True), []
    monkeypatch.setattr("lazyarr.jitting.traces.History.note", captures.append)
    for length in range(5000, 5030):
        starts = RNG.random(length).tolist()
        assert jitted(starts) == escape_times(starts)
    assert len(captures) == 2


def test_a_change_between_calls_is_seen():
    jitted, values = xp.jit(lambda values: sum(values), strict=True), [1.0] * 5000
    for item in 1.0, 3.0, 4, np.float32(2):
        values[7] = item
        assert exact(jitted(values)) == exact(sum(values))


def test_threads_may_write_their_own_items():
    @xp.jit(strict=True)
    def fill(items, first):
        for i in range(first, len(items), 2):
            items[i] += 1

    def work(first):
        for _ in range(20):
            fill(items, first)

    items = [0] * 5000
    threads = [threading.Thread(target=work, args=(first,)) for first in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert items == [20] * 5000


def test_steps_before_an_error_are_kept():
    def shifted(items):
        for i in range(len(items)):
            items[i] = items[i + 1] + 1

    ours, theirs = list(range(5000)), list(range(5000))
    for function, items in (xp.jit(shifted, strict=True), ours), (shifted, theirs):
        with pytest.raises(IndexError):
            function(items)
    assert ours == theirs


def test_a_few_items_of_a_long_list_are_left_to_python():
    def picked(table, x):
        return table[x.argmax()]

    assert "plain:" in str(xp.jit(picked).explain([0.5] * 5000, X))
    check(picked, [*range(5000)], X)


def test_a_list_that_is_sliced_stays_items():
    check(lambda values, x: [a * x[0] for a in values[10:20]], X.tolist(), X)


def breadth_first(linked):
    distance, queue = np.full(len(linked), -1), collections.deque([0])
    distance[0] = 0
    while queue:
        u = queue.popleft()
        for v in np.flatnonzero(linked[u]):
            if distance[v] < 0:
                distance[v] = distance[u] + 1
                queue.append(v)
    return distance


def chain(successor):
    queue, count = [0], 0
    while queue:
        u = queue.pop(0)
        count += 1
        if successor[u] > u:
            queue.append(successor[u])
    return count


def moving_mean(x):
    window, out = collections.deque(maxlen=5), np.empty(len(x))
    for i, value in enumerate(x):
        window.append(value)
        out[i] = sum(window) / len(window)
    return out, window, np.array(window)


def next_greater(x):
    stack, found = [], [-1] * len(x)
    for i in range(len(x)):
        while stack and x[stack[-1]] < x[i]:
            found[stack.pop()] = i
        stack.append(i)
    return found, stack


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (breadth_first, RNG.random((60, 60)) > 0.95),
        (chain, np.minimum(np.arange(300) + 2, 299)),
        (moving_mean, RNG.normal(size=5000)),
        (next_greater, X),
    ],
)
def test_queues_and_stacks(function, argument):
    check(function, argument)


STEPS = {
    "d.append(v)": "d.append(v)",
    "d.append(i)": "d.append(i)",
    "d.appendleft(v)": "d.insert(0, v)",
    "total += d.pop() if d else 0.0": "total += d.pop() if d else 0.0",
    "total += d.popleft() if d else 0.0": "total += d.pop(0) if d else 0.0",
    "total += d[i % len(d)] if d else 0.0": "total += d[i % len(d)] if d else 0.0",
    "d.extend((v, 1.5))": "d.extend((v, 1.5))",
    "d.clear() if v > 2 else None": "d.clear() if v > 2 else None",
}


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.sampled_from([*STEPS]), st.sampled_from([-9, 0, 1])), min_size=1, max_size=4
    ),
    st.sampled_from(["[0.5]", "deque([0.5])", "deque([0.5], 3)"]),
)
def test_random_uses_of_both_ends(steps, start):
    lines = [f"  if v > {least}: {STEPS[x] if start[0] == '[' else x}" for x, least in steps]
    head = f"def f(x):\n d, total = {start}, np.float64(0)\n for i, v in enumerate(x):"
    source = "\n".join([head, *lines, " return d, total"])
    check(sources.execute(source, np=np, deque=collections.deque)["f"], X)


def test_changing_a_deque_in_a_loop_over_it_raises():
    def grown(x):
        items = collections.deque([x[0], x[1]])
        for item in items:
            items.append(item)

    with pytest.raises(RuntimeError, match="mutated"):
        xp.jit(grown)(X)


@pytest.mark.parametrize("outer", [lambda f: f, xp.jit])
def test_the_gradient_of_a_growing_history(outer):
    def loss(q):
        path = [1.0]
        while path[-1] > 0.1:
            path.append(path[-1] * q[0])
        return np.sum(np.array(path))

    slope = sum(k * 0.5 ** (k - 1) for k in range(1, 5))
    assert outer(xp.grad(loss))(np.array([0.5])) == pytest.approx([slope])
