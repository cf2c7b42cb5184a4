"""Writes random Python functions, and compares their calls with and without `jit`.

The functions have objects, aliases, containers, branches, loops, draws, calls that cannot be
compiled and exceptions. Their floats stay small multiples of a power of two, so that no order of
adding can change a comparison.
"""

import contextlib
import io
import itertools

import numpy as np

import lazyarr as xp
from tests import oracle
from tests.ragged.compare import assert_same
from tests.seeds import risky, sized, twins
from tests.sources import execute

PRELUDE = """\
import math
import numpy as np

GAIN, COUNT = 2.0, 0


class Box:
    def __init__(self, u):
        self.u, self.v, self.time, self.steps, self.log = u, u[::-1].copy(), 0.5, 1, []

    @property
    def first(self):
        return self.u[0]

    def tick(self, amount):
        self.time += amount
        return self.steps


def clipped(value, limit=3):
    if value > limit:
        return limit
    return value * GAIN


def bump(array, position):
    array[position] += 1


def f(a, b, m, idx, s, n, box, other, table, rng, ids, risk):
    global COUNT
    p, q, i, j, x, y, found = a * 1, b[::-1], 0, 1, 0.0, s, []
"""


class Writer:
    def __init__(self, rng):
        self.rng, self.choose = rng, rng.choice
        self.is_long = sized(rng, False, True)

    def fill(self, templates, depth):
        """Pick a template, and replace each capital in braces by an expression of that sort."""
        leaves = [text for text in templates if "{" not in text]
        text = self.choose(templates if depth > 0 or not leaves else leaves)
        sorts = {"I": INTEGERS, "K": INDICES, "F": FLOATS, "V": VECTORS, "C": TESTS, "T": TARGETS}
        first, *parts = text.split("{")
        return first + "".join(self.fill(sorts[x[0]], depth - 1) + x[2:] for x in parts)

    def block(self, depth, in_loop):
        counts = [1, 1, 2] if not self.is_long else [1, 1, 2, 3] if depth < 2 else [2, 3, 4]
        count = self.choose(counts)
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def nested(self, header, depth, in_loop):
        return [
            self.fill([header], 1 + self.is_long),
            *("    " + x for x in self.block(depth - 1, in_loop)),
        ]

    def statement(self, depth, in_loop):
        kinds = ["simple"] * 8 + ["exit"] + ["if", "if", "for", "for", "while", "try"] * (depth > 0)
        kind = self.choose(kinds)
        if kind == "simple":
            if self.rng.random() < 0.04:
                return [f"risk[i % 6] += {risky(self.rng, 'a[j % 6]')}"]
            templates = self.choose([STATEMENTS] * 30 + [PLAIN] * self.is_long)
            return [self.fill(templates, self.choose([1, 1 + self.is_long, 2]))]
        if kind == "exit":
            exits = EXITS + ["break", "continue"] * 3 * in_loop
            return [self.fill(["if {C}:"], 2), "    " + self.fill(exits, 2)]
        if kind == "try":
            return [
                *self.nested("try:", depth, in_loop),
                self.choose(["except (IndexError, KeyError, TimeoutError):"] * 3 + ["finally:"]),
                self.choose(["    j = 2", "    box.steps += 2"]),
            ]
        if kind == "if":
            lines = self.nested("if {C}:", depth, in_loop)
        elif kind == "for":
            lines = self.nested(self.choose(FORS), depth, True)
        else:
            head, *body = self.nested(f"while w{depth} < 6 and {{C}}:", depth, True)
            lines = [f"w{depth} = 0", head, f"    w{depth} += 1", *body]
        return lines + (self.nested("else:", depth, in_loop) if self.choose([0, 0, 1]) else [])

    def source(self):
        lines = self.block(2 if self.is_long else 1, False)
        if self.rng.random() < 0.3:
            lines = [self.fill([self.choose(FORS)], 1), *(f"    {line}" for line in lines)]
        if self.rng.random() < 0.05:
            lines.append(f"return {twins(self.rng, 'ids')}")
        else:
            lines.append(self.fill(RETURNS, 1))
        return PRELUDE + "".join(f"    {line}\n" for line in lines)


INTEGERS = [
    *("1", "i", "j", "n", "box.steps", "table['k']", "COUNT", "len(found)", "len(box.log)", "i"),
    *("idx[{K}]", "({I} + {I})", "({I} * {I} % 7)", "({I} // 2)", "({I} - {I})", "int({F})"),
    *("min({I}, {I})", "abs({I})", "({I} if {C} else {I})", "np.argmax({V})", "({I} & 3)"),
    *("int(rng.integers(0, 6))", "box.tick({F})", "len(a[a > {F}])", "(7 // {I})"),
]
INDICES = ["0", "i % 6", "j % 6", "-1", "i % 6", "{I} % 6", "idx[i % 6]", "i % 6 - 1", "{I} % 7"]
FLOATS = [
    *("0.5", "x", "y", "s", "GAIN", "box.time", "other.time", "table['w']", "box.first", "x"),
    *("{T}[{K}]", "{T}[{K}]", "m[{K}, {K}]", "({F} + {F})", "({F} - {I})", "({F} * {F} % 8)"),
    *("{V}.sum()", "{V}.max()", "max({F}, {F})", "min(0, {F})", "abs({F})", "clipped({F})"),
    *("({F} if {C} else {F})", "float({I})", "math.floor({F})", "a[: {K}].sum()"),
    *("math.floor(rng.random() * 8)", "sum(v for v in {V})", "b[b > {F}].sum()", "(x or {F})"),
]
TARGETS = ["a", "b", "p", "q", "box.u", "box.v", "other.u", "table['u']", "a", "p"]
VECTORS = [
    *TARGETS,
    *("({V} + {V})", "({V} * {F} % 8)", "{V}[::-1]", "m[{K}]", "m[:, {K}]", "{V}[idx]"),
    *("np.where({V} > {F}, {V}, 0)", "np.zeros(6)", "np.full(6, {F}, float)", "{V}.copy()"),
    *(
        "np.roll({V}, 1)",
        "(rng.integers(0, 4, 6) * 0.5)",
        "({V} if {C} else {V})",
        "np.arange(6.0)",
    ),
]
TESTS = [
    *("x > 1", "n > 2", "table['on']", "i < j", "a[0] > 0", "box is other", "p is a"),
    *("{F} > {F}", "{I} == {I}", "({C} and {C})", "({C} or {C})", "(not {C})", "0 <= {I} < 4"),
    *("({V} > {F}).any()", "{I} in (1, 3)", "isinstance({F}, np.floating)", "{I} % 2"),
]
STATEMENTS = [
    *("x = {F}", "y = {F}", "x += {F}", "i = {I}", "j = {I}", "j += 1", "x, y = y, x"),
    *("p = {V}", "q = {V}", "p, q = q, p", "p += {V}", "q -= {F}", "a[:] = {V}", "bump({T}, {K})"),
    *("{T}[{K}] = {F}", "{T}[{K}] = {F}", "{T}[{K}] += {F}", "m[{K}, {K}] = {F}", "m[{K}] = +{V}"),
    *("{T}[1:] = {V}[:-1]", "{T}[idx] = {V}", "{T}[{V} > {F}] = {F}", "{T}[: {K}] += {F}"),
    *("box.time = {F}", "other.time += {F}", "box.steps += 1", "box.u = {V}", "other.v += {V}"),
    *("box.u, box.v = box.v, box.u", "box.log.append({F})", "found.append({I})", "COUNT += {I}"),
    *("table['w'] = {F}", "table['u'] = {V}", "table['new'] = {I}", "other = Box({V})"),
    *("idx[{K}] = {I} % 6", "assert {F} < 9", "box.extra = {F}", "box.log.append({V} + 1)"),
]
PLAIN = [
    "found = found[1:] + [{I}]",
    "y = np.append(y, {F})[:9]",
    "y = y + {V}",
    "print({I})",
    "x = float(str({I}))",
    "found = sorted(found)",
    "table[int({F})] = 1",
]
EXITS = [
    "return {F}",
    "return {V}, {I}",
    "raise ValueError('stop')",
    "raise KeyError({I})",
    "return",
]
FORS = [
    *("for i in range(6):", "for i in range(n):", "for j in range({K}, 6):", "for j in range(3):"),
    *("for i in range(5, {K}, -1):", "for y in {V}:", "for i, y in enumerate({T}):"),
    *(
        "for j, x in zip(idx, {T}):",
        "for i in reversed(range(n)):",
        "for q in m:",
        "for j in (0, 2):",
    ),
]
RETURNS = [
    "return x, y, i, j, p, q, found",
    "return {F}, {V}",
    "return [other, {I}], found",
    "pass",
]


class World:
    """A module, and the objects that its function is called on."""

    def __init__(self, source, seed, decorator):
        self.variables = execute(source, __name__="random_function")
        self.function = decorator(self.variables["f"])
        self.changes = rng = np.random.default_rng(seed)
        a, b, u, w = rng.integers(-4, 5, (4, 6)) * 0.5
        make = self.variables["Box"]
        self.args = {
            "a": a.copy(),
            "b": b.copy(),
            "m": rng.integers(-4, 5, (6, 6)) * 0.5,
            "idx": rng.integers(0, 6, 6),
            "s": 1.5,
            "n": 3,
            "box": make(u.copy()),
            "other": make(w.copy()),
            "table": {"k": 2, "w": 0.25, "u": np.ones(6), "on": True},
            "rng": np.random.default_rng(seed),
            "ids": np.arange(19) * 7 % 5,
            "risk": np.zeros(6),
        }
        self.held = []
        """Every array that has been reachable, so that a write to an old one shows."""

    def change(self):
        args, rng = self.args, self.changes
        args["s"], args["n"] = float(rng.integers(-4, 5)) / 2, int(rng.integers(0, 7))
        for array in (args["a"], args["b"], args["m"], args["box"].u, args["box"].v):
            array[...] = rng.integers(-4, 5, array.shape) * 0.5
        match int(rng.integers(14)):
            case 0:
                args["other"] = args["box"]
            case 1:
                args["b"] = args["a"][::-1]
            case 2:
                args["box"].u = args["a"]
            case 3:
                self.variables["GAIN"] = 0.5
            case 4:
                args["table"].update(on=False, k=4)
            case 5:
                args["box"].v = args["m"][2]

    def run(self):
        self.held += [x for x in flattened(self.args) if isinstance(x, np.ndarray)]
        text, box = io.StringIO(), self.args["box"]

        def call():
            with contextlib.redirect_stdout(text):
                return self.function(*self.args.values())

        def state():
            return flattened([self.variables["COUNT"], self.args, self.held, text.getvalue()])

        return oracle.Run(call, state, lambda: setattr(box, "time", 4.0))


def flattened(value):
    if isinstance(value, np.random.Generator):
        return [str(value.bit_generator.state)]
    if isinstance(value, dict):
        return ["{", *value, *flattened([*value.values()])]
    if isinstance(value, list | tuple):
        return [type(value), len(value), *(leaf for item in value for leaf in flattened(item))]
    if type(value).__name__ == "Box":
        return flattened(dict(sorted(vars(value).items())))
    return [value]


def assert_alike(results, runs):
    """Values, types, and which arrays are one object or share memory, must all agree."""
    second, first = (flattened(result) + run.state() for result, run in zip(results, runs))
    assert [type(x) for x in first] == [type(x) for x in second], (first, second)
    for x, y in zip(first, second):
        if not isinstance(x, np.ndarray):
            assert x == y or (x != x and y != y), (x, y)
        else:
            assert_same(y, x, 1e-14)
    pairs = {id(x): (x, y) for x, y in zip(first, second) if isinstance(x, np.ndarray)}
    assert all(pairs[id(x)][1] is y for x, y in zip(first, second) if id(x) in pairs)
    for (x, y), (u, v) in itertools.combinations(pairs.values(), 2):
        assert y is not v
        assert np.shares_memory(x, u) == np.shares_memory(y, v)


def compare(rng, source, seed):
    """Call the function a few times, with changes in between. A signal may come in the first."""
    jitted, plains = World(source, seed, xp.jit), []
    planned = oracle.some_signal(rng, 0.5 * ("    for " in source or "while " in source))

    def new_plain():
        plains.append(World(source, seed, lambda f: f))
        return plains[-1].run()

    with oracle.showing(source):
        oracle.compare(jitted.run(), new_plain, assert_alike, planned)
        for _ in range(sized(rng, rng.random() < 0.15, 3)):
            plains[-1].change()
            jitted.change()
            oracle.compare(jitted.run(), plains[-1].run, assert_alike)
