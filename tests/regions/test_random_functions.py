"""Random functions with breaks, as functions and as scripts, against plain Python."""

import ast
import os
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lazyarr.functional import regions
from lazyarr.functional.regions import policy

EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", 12))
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
log, rng = [], np.random.default_rng(0)
class Box:
    value, count, fuel = np.arange(4), 0, 9
box = Box()
def note(*values):
    log.append(repr(values))
def quiet(v):
    return (v + box.count) % 5
def noisy(v):
    w = v * 2 % 7
    note(w)
    return w + 1
"""
START = "x, y, z, m, n = np.arange(4), np.ones(4, int), np.arange(4) * 3, 1, 2"


@st.composite
def blocks(draw, depth, leaves):
    lines = []
    for _ in range(draw(st.integers(1 if depth else 3, 4 if depth else 7))):
        is_compound = depth < 3 and draw(st.integers(0, 2)) == 0
        names = {name: draw(st.sampled_from("xyz")) for name in "abc"}
        names |= {name: draw(st.sampled_from("mn")) for name in "st"}
        line = draw(st.sampled_from(HEADERS if is_compound else SIMPLE))
        lines.append(line.format(k=draw(st.integers(1, 4)), **names))
        if is_compound:
            is_loop = line.startswith(("for", "while"))
            inner = draw(blocks(depth + 1, [*leaves, "break", "continue"] if is_loop else leaves))
            if line.startswith("while"):
                inner.insert(0, "box.fuel -= 1")
            if line.startswith("if") and leaves and draw(st.booleans()):
                inner.append(draw(st.sampled_from(leaves)))
            lines += [f"    {line}" for line in inner]
            if line == "try:":
                lines += ["except (IndexError, NameError):", "    note(m, x)"]
            elif not line.startswith("with") and draw(st.integers(0, 3)) == 0:
                lines += ["else:", *(f"    {line}" for line in draw(blocks(3, leaves)))]
    return lines


def observed(module, action, times):
    results = []
    for _ in range(times):
        try:
            results.append(repr(action()))
        except (IndexError, NameError) as error:
            results.append(type(error))
    return results, module.log, repr(vars(module.box)), module.rng.bit_generator.state


examples = settings(
    max_examples=EXAMPLES, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


@pytest.mark.parametrize("is_eager", [True, False])
@examples
@given(lines=blocks(0, ["return x, m"]))
def test_functions(is_eager, load, monkeypatch, lines):
    monkeypatch.setattr(policy.process, "compiles_everything", is_eager)
    body = "\n".join([START, *lines, "note(n)", "return x, y, m"])
    source = f"{PRELUDE}\ndef f():\n{textwrap.indent(body, '    ')}"
    plain, compiled = load(source), load(source)
    twin = regions.in_regions
    assert observed(compiled, lambda: twin(compiled.f, True)(), 2) == observed(plain, plain.f, 2)


@pytest.mark.usefixtures("eagerly")
@examples
@given(lines=blocks(0, []))
def test_scripts(load, lines):
    source = "\n".join([START, *lines, "note(x, y, m)"])
    original = compile(source, "script.py", "exec")
    rewritten = regions.module_code(ast.parse(source), original, is_open=False)
    assert rewritten is not original
    plain, compiled = load(PRELUDE), load(PRELUDE)
    expected = observed(plain, lambda: exec(original, vars(plain)), 1)
    assert observed(compiled, lambda: exec(rewritten, vars(compiled)), 1) == expected
    assert vars(compiled).keys() - vars(plain).keys() <= {"i", "j", "late"}
