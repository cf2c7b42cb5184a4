"""A function with a break does what Python does, with its other lines compiled."""

import threading
import traceback

import numpy as np
import pytest

import lazyarr

pytestmark = pytest.mark.usefixtures("eagerly")

PROGRAMS = {
    "a variable that its loop never assigns": """
        def f(x):
            print(x)
            while x[0] > 99:
                late = x + 1
                x[0] -= 1
            x[1] += 1
            print(x)
            return late if x[0] > 99 else x
    """,
    "annotations without values": """
        def f(x):
            print(x)
            unused: int
            shared: float
            own: float
            own = x * 2
            shared = own + 1
            print((lambda: shared)())
            return own
    """,
    "aliases": """
        def f(x):
            y = x[1:]
            z = w = x * 2
            print(y.base is x, z is w)
            y += 1
            z[0] = 5
            print(x, w)
            return y.base is x, w
    """,
    "rare line in a loop": """
        def f(x):
            total = 0.0
            for i in range(3, 40, 2):
                x = x * 0.5 + i
                if i % 9 == 0:
                    print(i, x, total)
                    total = -total
                    continue
                total += x.sum()
                if total > 900:
                    print("enough")
                    break
            return x, total, i
    """,
    "while": """
        def f(x):
            n = 0
            while x.sum() < 500:
                x += n
                n += 1
                if n % 4 == 0:
                    print(n)
                if n == 100:
                    return None
            else_ = n
            while n:
                n -= 1
                print(n)
            else:
                x = x + else_
            return x
    """,
    "closures": """
        def f(x):
            scale, calls = 1.0, 0
            def apply(v):
                nonlocal calls
                calls += 1
                return v * scale
            seen = []
            for i in range(3):
                scale = scale + x[i]
                y = apply(x) + calls
                print(y, apply.__qualname__)
                seen.append(lambda: scale)
            return y, calls, [g() for g in seen]
    """,
    "globals": """
        level = 0.0
        def read():
            return level
        def f(x):
            global level
            level = level + x.sum()
            y = x * read()
            print(level)
            level += 1
            return y + read()
    """,
    "generator": """
        def steps(x):
            try:
                for i in range(9):
                    x = x * 2 + i
                    x = x + (yield x.sum())
            finally:
                print("closed")
        def ones():
            try:
                while True:
                    yield 1
            finally:
                print("stopped")
        def f(x):
            g = steps(x)
            print(next(g), g.send(1.0), g.send(2.0), g.__qualname__)
            g.close()
            for one in ones():
                break
            print("after")
    """,
    "super and private names": """
        class Base:
            def step(self, x):
                return x + 1
        class Child(Base):
            def __init__(self):
                self.__gain = 3.0
            def step(self, x):
                y = super().step(x) * self.__gain
                print(y)
                self.__gain += 1
                class Inner:
                    pass
                return super().step(y), Inner.__qualname__, Child.__name__
        child = Child()
        def f(x):
            return child.step(x), vars(child)
    """,
    "caught errors": """
        import contextlib
        log = []
        def f(x):
            for i in (1, 7, 2):
                try:
                    log.append(i)
                    x[0] += 1
                    y = x[int(x[1]) * i]
                except IndexError as error:
                    print(error)
                finally:
                    x = x + 0
            with contextlib.suppress(ValueError):
                z = x * 2
                int("no")
                z = x * 3
            return x, y, z, log
    """,
    "a later handler reads it": """
        def f(x):
            y = x * 2
            print(x)
            try:
                y = int("no")
            except ValueError:
                return y
    """,
    "locals": """
        def inner(x):
            y = x * 2
            print(y)
            return y + 1
        def f(x):
            a = x + 1
            b = inner(a)
            return sorted(locals()), eval("a + b")
    """,
    "unbound": """
        def f(x):
            if x[0] > 100:
                y = x
            z = x + 1
            print(z)
            try:
                z = z + y
            except UnboundLocalError as error:
                print(error)
            return z
    """,
    "an iterator is asked once": """
        class Noisy:
            n = 0
            def __iter__(self):
                print("iter")
                return self
            def __next__(self):
                print("next")
                self.n += 1
                if self.n > 3:
                    raise StopIteration
                return self.n
        def f(x):
            for n in Noisy():
                x = x * n
            return x
    """,
    "draws": """
        rng = np.random.default_rng(1)
        def f(x):
            y = x + rng.normal(size=4)
            print(rng.bit_generator.state["state"])
            return y * rng.random()
    """,
    "names in a query from elsewhere": """
        import pandas as pd
        QUERY = "a > @lim" + "it".lower()
        def f(x):
            limit = x.mean() + 0.25
            return pd.DataFrame({"a": x}).query(QUERY).values
    """,
    "a frame that a helper reads": """
        import sys
        def lookup(name):
            return sys._getframe(1).f_locals[name]
        def f(x):
            limit = x.mean() + 0.25
            print(lookup("LIMIT".lower()))
            return x
    """,
    "names in a query": """
        import pandas as pd
        def f(x):
            limit = x.mean() + 0.25
            return pd.DataFrame({"a": x}).query("a > @limit").values
    """,
}


def outcome(function, capsys):
    x = np.arange(4.0)
    results = [repr(function(x)) for _ in range(3)]
    return results, x.tolist(), capsys.readouterr().out


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_does_what_python_does(name, load, ran, capsys):
    expected = outcome(load(PROGRAMS[name]).f, capsys)
    assert outcome(lazyarr.jit(load(PROGRAMS[name]).f), capsys) == expected
    assert ran


def test_a_loop_is_left_only_for_its_rare_line(load, ran, capsys):
    module = load("""
        def f(x):
            for i in range(1, 1000):
                x[i % 4] += i
                if i % 250 == 0:
                    print(i)
    """)
    lazyarr.jit(module.f)(x := np.zeros(4))
    assert x.sum() == 999 * 500
    assert capsys.readouterr().out.split() == ["250", "500", "750"]
    assert ran == [(2, 5)] * 4


ITEMS = {
    "an array": "for x in a:",
    "a list": "for x in items:",
    "a list that grows": "for x in items:\n        if x == 3.0: items.append(9.5)",
    "a list that shrinks": "for x in items:\n        if x == 3.0: items.pop()",
    "enumerate": "for k, x in enumerate(a, 5):\n        total += k",
    "zip": "for x, k, _ in zip(a, range(3, 99), items):\n        total += k",
    "a break": "for x in a:\n        if x > 4: break",
    "while": "while (x := total + 1) < 40:",
}


@pytest.mark.parametrize("loop", ITEMS)
def test_a_loop_is_taken_over_at_any_item(loop, load, ran, capsys):
    source = f"""
def f(a):
    items, total = a.tolist(), 0.0
    print(end="")
    {ITEMS[loop]}
        total += x
        if x == 2.0:
            print(total)
    else:
        print("ran out")
    return total, x, items
"""
    f = load(source).f
    expected = f(np.arange(8.0)), capsys.readouterr().out
    assert (lazyarr.jit(f)(np.arange(8.0)), capsys.readouterr().out) == expected
    assert any(first == 4 and last > 8 for first, last in ran)


HANDLED = {
    "range": "for i in range(len(k)):",
    "array": "for i in np.arange(len(k)):",
    "while": "while (i := i + 1) < len(k):",
}


@pytest.mark.parametrize("loop", HANDLED)
def test_nested_loops_go_on_after_each_handled_error(loop, load, ran):
    source = f"""
        def f(x, k):
            errors = 0
            print(end="")
            for j in range(6):
                i = -1
                {HANDLED[loop]}
                    try:
                        x[i % 4] += x[k[i]] + j
                    except IndexError:
                        errors += 1
            return x, errors
    """
    k = np.arange(12) % 5
    found, errors = lazyarr.jit(load(source).f)(np.ones(4), k)
    assert found.tolist() == load(source).f(np.ones(4), k)[0].tolist() and errors == 12
    assert 0 < len(ran) < 100


def test_an_error_is_raised_once_at_its_line(load, capsys):
    module = load("""
        def f(x, k):
            print("start")
            y = x * 2
            return y[k[0]]
    """)
    jitted = lazyarr.jit(module.f)
    assert jitted(np.arange(3.0), np.array([1])) == 2
    with pytest.raises(IndexError) as caught:
        jitted(np.arange(3.0), np.array([7]))
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.name, last.line) == ("f", "return y[k[0]]")
    assert capsys.readouterr().out == "start\n" * 2


def test_floating_point_errors_that_are_asked_for_are_raised(load):
    module = load("""
        def f(x, mode):
            print(end=mode[:0] + str(x[0])[:0])
            with np.errstate(divide=mode):
                repr(x)
                y = 1 / x
            return y
    """)
    jitted = lazyarr.jit(module.f)
    assert np.isinf(jitted(np.zeros(2), "ignore")).all()
    with pytest.raises(FloatingPointError):
        jitted(np.zeros(2), "raise")


def test_a_region_keeps_no_array_alive(load, ran):
    module = load("""
        import weakref
        def f(x):
            y = x * 2
            first = weakref.ref(y)
            z = y + 1
            second = weakref.ref(z)
            del y, z
            return first() is None, second() is None
    """)
    assert lazyarr.jit(module.f)(np.ones(3)) == (True, True)
    assert ran


def test_threads_share_a_function_but_not_its_variables(load):
    module = load("""
        def f(x, n):
            for i in range(n):
                x = x + 1
                if i % 7 == 0:
                    repr(x)
            return x
    """)
    jitted, results = lazyarr.jit(module.f), {}

    def work(n):
        results[n] = [jitted(np.zeros(2), n)[0] for _ in range(5)]

    threads = [threading.Thread(target=work, args=(n,)) for n in (20, 31, 42, 53)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [n] * 5 for n in (20, 31, 42, 53)}


def test_a_loop_sees_a_flag_that_another_thread_sets(load):
    module = load("""
        import threading
        going = True
        def stop():
            global going
            going = False
        def f(x):
            print(x)
            threading.Timer(0.3, stop).start()
            while going:
                x = np.cos(x)
            return going
    """)
    assert lazyarr.jit(module.f)(np.ones(3)) is False


def test_explain_names_each_plain_line_and_has_no_effects(load, capsys):
    module = load("""
        import time
        def f(x):
            x += 1
            print(x)
            y = x * 2
            now = time.time()
            z = y + now
            time.sleep(z[0] * 0)
            return y
    """)
    text = str(lazyarr.jit(module.f).explain(x := np.zeros(3)))
    plain, compiled = text.split("compiled, in regions")
    assert all(f".py:{line}:" in plain for line in (6, 8))
    assert "it prints" in plain
    assert all(f".py:{line}" in compiled for line in (5, 7, 9, 11))
    assert compiled.endswith(".py:9-10")
    assert not x.any()
    assert not capsys.readouterr().out
