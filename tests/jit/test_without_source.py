"""Functions from a prompt or `exec`, which are captured from their bytecode."""

import copy
import dataclasses
import types

import numpy as np
import pytest

import lazyarr as xp

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])


def without_source(body, **names):
    variables = {"np": np, "xp": xp, **names}
    exec("def f(x, s):\n    " + body.replace("\n", "\n    "), variables)
    return variables["f"]


def outcome(function, *args):
    args = copy.deepcopy(args)
    try:
        result = function(*args)
    except (ArithmeticError, LookupError, AttributeError, NameError, TypeError) as error:
        result = type(error)
    return repr((result, args))


COMPILED = [
    "return np.sum(x * s, axis=0, keepdims=True), -x, +x, ~(x > 0), x @ x, x.max()",
    "x[1:] += x[:-1]; x[::2] = s; x[0] *= 2; x[2:4] = 1; return x[..., None][1:, 0]",
    "a, b = x[:2]; a, b = b, a; return [a, b], {'a': a, 'b': b}, {len(x): s}",
    "for i in range(3):\n    if i == 1: continue\n    x = x + i\nreturn x",
    "for i, v in enumerate(x):\n    if i > 2: break\n    s += v\nreturn s",
    "n = 0\nwhile n < 3:\n    x, n = x * 2, n + 1\nreturn x",
    "k = 5; y = [x * k for k in (1, 2) if k != 1]; return y, k, {k: x for k in 'ab'}",
    "return sum(x * k + s for k in range(3))",
    "def g(a, b=2, *c, d=3, **e): return a * b * d, c, e\nreturn g(x), g(*[x, 1, 2], **{'z': 1})",
    "g = lambda: s * 2; s = s + 1; return g()",
    "def g():\n    nonlocal s\n    s += 1\ng(); return s",
    "if x.sum() > 0:\n    x[0] = 7\n    y = x[:2] * 2\n    s = y.sum()\nreturn x * s",
    "return s and x[0] > 0 or not s, 0 < s < 3, s is None, 2 in (1, 2), 1 if x is not None else 2",
    "return 1 / s",
    "return s ** -1.0, s % s",
    "return (s - 1) ** 0.5",
    "return int(s) * 2**62 * 4",
    "return x[int(s) + 4]",
    "return s.sum()",
    "return missing",
    "return type(s), isinstance(x, np.ndarray), type(x.sum())",
    "return xp.scan(lambda c, v: (c + v * s, c), 0.0, x), xp.grad(lambda a: a * a)(s)",
]
PLAIN = [
    "return 'total %s' % x.sum()",
    "return f'{x}', '{}'.format(x[0]), str([x]), repr(x.sum())",
    "while x.max() > 1:\n    x = x / 2\nreturn x",
    "for v in x:\n    if v > 3: s += v\nreturn s",
    "try:\n    return 1 / s\nexcept ZeroDivisionError:\n    return x",
    "def g():\n    yield x\nreturn list(g())",
    "import math\nreturn math.sqrt(s)",
    "if s > 1: raise KeyError(s)",
]


@pytest.mark.parametrize("body", COMPILED + PLAIN)
def test_agrees_with_python(body):
    function = without_source(body)
    jitted = xp.jit(function, strict=body in COMPILED)
    for args in [(X, 2.0), (-X, 0.0), (X, 1.0)]:
        assert outcome(jitted, *args) == outcome(function, *args)


def test_state_is_read_and_written_at_each_call():
    options, state = {"gain": 2.0}, types.SimpleNamespace(total=0.0)
    function = without_source("s.total += x[0] * options['gain']", options=options)
    jitted = xp.jit(function, strict=True)
    for options["gain"] in (2.0, 3.0):
        jitted(X, state)
    assert state.total == 15


def test_draws_are_fresh():
    noisy = xp.jit(without_source("return x + np.random.rand()"), strict=True)
    assert noisy(X, 0)[0] != noisy(X, 0)[0]


def test_explain_says_that_the_source_is_missing():
    function = without_source("while x.max() > 1:\n    x = x / 2")
    assert "has no source" in str(xp.jit(function).explain(X, 0))


@dataclasses.dataclass
class Options:
    rate: float
    name: str = "a"
    note: str = dataclasses.field(default="", compare=False)


def test_dataclasses_compare_by_their_fields():
    def f(a, b):
        return a == b, a != b, a == Options(2.0, note="new"), a == "a"

    jitted = xp.jit(f, strict=True)
    for other in (Options(1.0), Options(2.0), Options(2.0, "b"), Options(2.0, note="b")):
        assert jitted(Options(2.0), other) == f(Options(2.0), other)
