"""Random functions with breaks, as functions and as scripts, against plain Python."""

import ast
import random
import textwrap

import numpy as np
import pytest

from lazyarr.jitting import regions
from lazyarr.jitting.regions import policy
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.ragged.compare import assert_same
from tests.seeds import SALT, risky, seeds, sized, twins
from tests.sources import compiled_source, execute

# Integers keep every result exact.
SIMPLE = """\
{a} = ({b} + {c} * {k}) % 97
{a} += {s} % 5
{a} = {b}
{a}, {b} = {b}, {a}
{a} = {b}[::-1]
{a}[{s} % 4] = {t} % 9
{s} = int({a}.sum()) % 11
{s} = ({t} + {k}) % 13
{s} += 1
late = {a} + {k}
{a} = late % 7
box.value = {a}
{a} = box.value
box.count += {k}
{a} = noisy({b})
{a} = quiet({b})
{a} = {b} + rng.integers(0, 5, 4)
{s} = int({a}[{t}]) % 7
{a}[box.count + {s}] += 1
risk[:] += {risky}
box.pair = {twins}
note({a}, {s})
note({a} is {b}, np.shares_memory({a}, {c}))
{s} = len(repr({a})) % 5""".splitlines()
HEADERS = """\
if {s} % {k} == 0:
if {a}[1] > {b}[2]:
for {s} in range({k} + 2):
for i in range({t} % 4, 9, {k}):
for j in ({s}, {t}):
while (box.fuel > 0) and {a}[0] % 3:
try:
with suppress(IndexError):""".splitlines()
PRELUDE = """
from contextlib import suppress
log, rng, risk, ids = [], np.random.default_rng(0), np.zeros(4), np.arange(19) * 7 % 5
class Box:
    value, count, fuel = np.arange(4), 0, 9
box = Box()
def note(*values):
    log.append(repr([np.asarray(x).tolist() for x in values] + [type(x) for x in values]))
def quiet(v):
    return (v + box.count) % 5
def noisy(v):
    w = v * 2 % 7
    note(w)
    return w + 1
"""
START = "x, y, z, m, n = np.arange(4), np.ones(4, int), np.arange(4) * 3, 1, 2"


def block(rng, depth, leaves, most):
    lines = []
    for _ in range(rng.randint(1 if depth else 2, most // 2 if depth else most)):
        is_compound = depth < most // 2 and rng.random() < 0.3
        names = {name: rng.choice("xyz") for name in "abc"}
        names |= {name: rng.choice("mn") for name in "st"}
        names |= {"risky": risky(rng, f"{names['a']} % 3 - 1.0"), "twins": twins(rng, "ids")}
        line = rng.choice(HEADERS if is_compound else SIMPLE)
        lines.append(line.format(k=rng.randint(1, 4), **names))
        if is_compound:
            is_loop = line.startswith(("for", "while"))
            inner = block(rng, depth + 1, leaves + ["break", "continue"] * is_loop, most)
            if line.startswith("while"):
                inner.insert(0, "box.fuel -= 1")
            if line.startswith("if") and leaves and rng.random() < 0.5:
                inner.append(rng.choice(leaves))
            lines += [f"    {line}" for line in inner]
            if line == "try:":
                lines += ["except (IndexError, NameError, TimeoutError):", "    note(m, x)"]
            elif not line.startswith("with") and rng.random() < 0.25:
                lines += ["else:", *(f"    {line}" for line in block(rng, 9, leaves, most))]
    return lines


def prepared(names, action, variables=""):
    def state():
        box, draws = names["box"], names["rng"].bit_generator.state["state"]["state"]
        pairs = [*sorted(vars(box).items()), *((x, names.get(x)) for x in variables)]
        values = [x for _, value in pairs for x in (value if type(value) is tuple else [value])]
        return [*(name for name, _ in pairs), *values, *names["log"], draws, names["risk"]]

    return oracle.Run(action, state, lambda: setattr(names["box"], "count", 2))


def assert_same_runs(results, runs):
    assert_same(*([result, *run.state()] for result, run in zip(results, runs)), 1e-14)


def compare(rng, source, compiled, make_plain):
    planned = oracle.some_signal(rng, 0.6 * ("for " in source or "while " in source))
    with oracle.showing(source), guard_pages(rng.choice(SIDES)):
        oracle.compare(compiled(), make_plain, assert_same_runs, planned)


@seeds(0.24)
def test_functions(monkeypatch, seed):
    rng = random.Random(f"functions {seed}{SALT}")
    monkeypatch.setattr(policy.process, "compiles_everything", rng.random() < sized(rng, 1, 0.6))
    lines, calls = block(rng, 0, ["return x, m"], sized(rng, 3, 7)), sized(rng, 1, 2)
    body = textwrap.indent("\n".join([START, *lines, "note(n)", "return x, y, m"]), "    ")
    source = f"{PRELUDE}\ndef f():\n{body}\n"

    def run(decorator):
        names = execute(source, np=np, __name__="program")
        return prepared(names, lambda: [decorator(names["f"])() for _ in range(calls)])

    compare(
        rng,
        body,
        lambda: run(lambda f: regions.in_regions(f, is_decorated=True)),
        lambda: run(lambda f: f),
    )


@pytest.mark.usefixtures("eagerly")
@seeds(0.12)
def test_scripts(seed):
    rng = random.Random(f"scripts {seed}{SALT}")
    source = "\n".join([START, *block(rng, 0, [], sized(rng, 3, 7)), "note(x, y, m)\n"])
    original, modules = compiled_source(source), []
    is_open = rng.random() < 0.5
    rewritten = regions.module_code(ast.parse(source), original, is_open=is_open)
    assert rewritten is not original

    def run(code):
        modules.append(names := execute(PRELUDE, np=np, __name__="program"))
        return prepared(names, lambda: exec(code, names), "xyzmn" * is_open)

    compare(rng, source, lambda: run(rewritten), lambda: run(original))
    assert modules[0].keys() - modules[-1].keys() <= {"i", "j", "late"}
