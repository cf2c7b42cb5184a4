"""Random writes to arguments in any layout, with a step among them that may fail or warn."""

import random

import numpy as np

import lazyarr as xp
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.jit.test_random_writes import LAYOUTS
from tests.ragged.compare import assert_same
from tests.seeds import SALT, risky, seeds, sized
from tests.sources import execute

VIEWS = ["", ".T", "[::-1]", "[:, ::-1]"]
REGIONS = [
    ("...", "..."),
    ("1:", ":-1"),
    (":, :-1", ":, 1:"),
    ("...", "0"),
    (":, 1", "-1"),
    ("[2, 0]", ":2"),
]
FAILURES = ["{x}[k] = 0", "{x}[0] = {y}[k]", "{x}[[0, 1], k] += 1", "assert {y}[0, 0] > 0"]
DATA = np.random.default_rng(0).integers(-9, 9, (3, 19, 19))


def source_of(rng, may_fail):
    names, lines, results = ["a", "b", "c"], [], []

    def operand():
        return rng.choice(names) + rng.choice(VIEWS)

    for step in range(rng.randint(1, sized(rng, 3, 5))):
        x, y, (target, source) = operand(), operand(), rng.choice(REGIONS)
        counting = f"np.arange(a.size).reshape(a.shape){x.lstrip('abcvw0123456789')}"
        line = rng.choice(
            [
                f"{x}[{target}] = {y}[{source}] + 1",
                f"{x}[{target}] += {y}[{source}]",
                f"v{step} = {x} * {y}",
                f"v{step} = {x} - {y}.sum(axis=0)",
                f"v{step}, w{step} = {x}.copy(), {counting}.copy()",
            ]
        )
        lines.append(line)
        names += [name for name in (f"v{step}", f"w{step}") if name in line]
    if may_fail:
        failure = rng.choice(FAILURES).format(x=rng.choice("abc"), y=rng.choice("abc") + ".T")
        lines.insert(rng.randint(1, len(lines)), failure)
    if rng.random() < 0.15:
        lines.append(f"risk = {risky(rng, operand() + ' * 1.0')}")
        results.append("risk")
    results += [name + rng.choice(["", " * 2"]) for name in names[3:][-2:]]
    results += [operand() for _ in range(rng.randint(0, 2))]
    return "\n    ".join(["def f(a, b, c, k):", *lines, f"return [{', '.join(results)}]\n"])


@seeds(0.6)
def test_arguments_are_numpys_whatever_happens(compiled, seed):
    rng = random.Random(f"writes {seed}{SALT}")
    may_fail, length = rng.random() < 0.25, rng.choice([3, 19])
    source, layouts = source_of(rng, may_fail), rng.choices(list(LAYOUTS), k=3)
    mutable = {name for name in "abc" if rng.random() < 0.3}
    is_lazy = not may_fail and rng.random() < 0.3
    function, k = execute(source, np=np)["f"], np.int64(rng.choice([1, 19, 19, -20]))
    with oracle.showing(source, layouts, mutable, is_lazy, k), guard_pages(rng.choice(SIDES)):
        before, theirs, ours = (
            [LAYOUTS[layout](x[:length, :length]) for layout, x in zip(layouts, DATA)]
            for _ in range(3)
        )
        if is_lazy:
            ours[0] = xp.asarray(ours[0]) + 0
        jitted = xp.jit(function, mutable=mutable, strict=True)
        found = oracle.outcome(lambda: [np.asarray(x) for x in jitted(*ours, k)])
        oracle.assert_same_ending(found, expected := oracle.outcome(function, *theirs, k))
        if not expected.error:
            assert_same(found.result, expected.result)
        for name, argument, old, new in zip("abc", ours, before, theirs):
            if name not in mutable or (old != new).any():
                assert_same(np.asarray(argument), new)
