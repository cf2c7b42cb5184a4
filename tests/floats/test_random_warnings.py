"""Random programs over special values give NumPy's kinds of warning, and Python's outcomes."""

import os
import random

import numpy as np
import pytest

import lazyarr as xp
from tests.floats.outcomes import kinds_of, outcome
from tests.sources import execute

SIZE = 37
SPECIAL = [0.0, -1.5, 900.0, 1e200, np.inf, -np.inf, np.nan]
FORMS = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / {})", "np.maximum({}, {})", "({} ** 2)"),
    *("np.exp({})", "np.log({})", "np.sqrt({})", "np.tanh({})", "np.abs({})", "np.log1p({})"),
]
STATEMENTS = [
    "{target}[:] = {whole}",
    "{target} += {whole}",
    "m = {test}\n{target}[m] = {masked}",
    "for i in range(len(a)):\n    {target}[i] = {element}",
    "for i in range(len(a)):\n    if a[i] > 0:\n        {target}[i] = {element}",
    "for i in range(1, len(a)):\n    {target}[i] = {element} if b[i] != 0 else {target}[i - 1]",
    "for i in range(3):\n    {target}[1:] = {target}[:-1] * ({whole}).max()",
    "with np.errstate(divide='ignore', invalid='ignore'):\n    {target} += {whole}",
]


def expression(rng, suffix, depth=2):
    if not depth:
        return rng.choice("ab") + suffix
    return rng.choice(FORMS).format(*(expression(rng, suffix, depth - 1) for _ in range(2)))


def program(rng):
    """Each statement writes an array of its own, so that every value is used."""
    lines = ["def f(a, b, c, d):", *["    c, d = c.copy(), d.copy()"] * rng.randrange(2)]
    for target in "cd":
        parts = {"whole": "", "masked": "[m]", "element": "[i]"}
        statement = rng.choice(STATEMENTS)
        text = statement.format(
            target=target,
            test=rng.choice(["a > 0", "b != 0", "np.isfinite(a)"]),
            **{name: expression(rng, suffix) for name, suffix in parts.items()},
        )
        lines += [f"    {line}" for line in text.splitlines()]
    return "\n".join([*lines, "    return c, d\n"])


def arguments(rng):
    arrays = [np.linspace(1, 2, SIZE) * rng.choice([0.7, 1.1]) for _ in range(4)]
    for array in arrays[:2]:
        for _ in range(rng.randrange(3)):
            array[rng.randrange(SIZE)] = rng.choice(SPECIAL)
    return arrays


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAZYARR_TEST_EXAMPLES", 25))))
def test_random_warnings(seed, monkeypatch):
    if is_large := seed % 2:  # as if too large to copy: a later error's kind may then be lost
        monkeypatch.setattr("lazyarr.runtime.float_errors._MAX_COPIED_BYTES", 0)
    rng = random.Random(seed)
    function = execute(source := program(rng), np=np)["f"]
    compiled = xp.jit(function, strict=True)
    for _ in range(3):
        args = arguments(rng)
        wanted, found = (kinds_of(f, *map(np.copy, args)) for f in (function, compiled))
        assert found == wanted or (is_large and set() < found < wanted), source
        with np.errstate(all="raise", under="ignore"):
            (wanted, left), (found, ours) = (outcome(f, args) for f in (function, compiled))
        assert isinstance(found, str) == isinstance(wanted, str), source
        np.testing.assert_allclose(ours, left, 1e-9, 1e-12, err_msg=source)
