"""Wraps a random loop in a function with an object, a generator, and ways to fail and to warn."""

import textwrap
import types

import numpy as np

import lazyarr
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.seeds import risky, twins
from tests.sources import execute

_EFFECTS = [
    "m.steps += 1",
    "m.level += m.gain",
    "x[i % 9] += m.gain",
    "y[i % 9] = rng.random()",
    "m.log.append(i)",
]
_FAILURES = [
    "x[i % 9] = y[(i == {late}) * 999]",
    "m.steps += 7 // (i - {late})",
    "if i == {late}: raise ValueError('late')",
]


def source_of(rng, parameters, start, header, body, result):
    """The loop's counter is `i`, and the vectors `x` and `y` are among the `parameters`."""
    body = list(body)
    extras = [
        (0.2, rng.choice(_EFFECTS)),
        (0.1, rng.choice(_FAILURES).format(late=f"({rng.choice([5, 7, 8, 17])} + int(ids[0]))")),
        (0.1, f"risk[i] += {risky(rng, 'y[i % 9]')}"),
    ]
    for share, line in extras:
        if rng.random() < share:
            body.insert(rng.choice([0, len(body)]), line)
    lines = [header, textwrap.indent("\n".join(body), "    ")]
    if rng.random() < 0.1:
        handlers = [["except (TimeoutError, IndexError):", "    m.steps -= 100"]]
        handlers.append(["finally:", "    m.level += 0.5"])
        lines = ["try:", textwrap.indent("\n".join(lines), "    "), *rng.choice(handlers)]
    result += f", {twins(rng, 'ids')}" * (rng.random() < 0.05)
    text = textwrap.indent("\n".join([start, *lines, f"return {result}"]), "    ")
    return f"def f({parameters}, m, rng, risk, ids):\n{text}\n"


def compare(rng, source, inputs, assert_same):
    """`inputs()` gives the leading arguments, and `assert_same` compares two lists."""
    function, planned = execute(source, np=np)["f"], oracle.some_signal(rng)

    def prepared(function, extra=0):
        m = types.SimpleNamespace(steps=0, level=0.0, gain=0.25, log=[0])
        generator = np.random.default_rng(0) if "rng." in source else None
        given, risk, ids = inputs(), np.zeros(40), np.arange(19) * 7 % 5

        if extra:
            given = [oracle.stretched(x, extra) for x in given]

        def state():
            draws = generator and generator.bit_generator.state["state"]["state"]
            return [m.steps, m.level, m.gain, str(draws), len(m.log), *given, risk, ids, str(m.log)]

        return oracle.Run(
            lambda: function(*given, m, generator, risk, ids),
            state,
            lambda: setattr(m, "gain", 2.0),
        )

    def assert_same_runs(results, runs):
        assert_same(*([result, *run.state()] for result, run in zip(results, runs)))

    with oracle.showing(source), guard_pages(rng.choice(SIDES)):
        jitted, stretches = lazyarr.jit(function, strict=True), oracle.some_stretches(rng)
        stretches = [] if planned else stretches
        with oracle.after_other_lengths(lambda x: prepared(jitted, x).call(), stretches):
            oracle.compare(prepared(jitted), lambda: prepared(function), assert_same_runs, planned)
