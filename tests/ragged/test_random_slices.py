"""Random loops over overlapping slices, whose bounds are known from those of the counters."""

import functools
import random

import numpy as np

from tests import loop_runs
from tests.ragged.compare import assert_same
from tests.seeds import SALT, seeds, sized

DATA = np.random.default_rng(0).normal(size=(26, 24))
OUTER = [
    "range(24)",
    "range(1, 9)",
    "range(20, 2, -3)",
    "range(-6, 6)",
    "range(n)",
    "range(2, 30, 5)",
]
INNER = ["range(i)", "range(i, 12)", "range(i + 1, i + 7)", "range(9, i, -2)", "range(6)"]
BOUNDS = [
    "i",
    "j",
    "i + 1",
    "j - 2",
    "-i",
    "2 * j",
    "i + j",
    "i - j",
    "i // 2",
    "j % 5",
    "min(i, 7)",
]
ROWS = ["x", "y", "x[::-1]", "a[j % 24]", "a[:, i % 24]", "a[3]", "a.T[5, ::-1]"]


def spans(rng):
    """Return slices that often have one length."""
    start, width = rng.choice([*BOUNDS, "0"]), rng.choice([*BOUNDS, "3", "18", "-4"])
    if rng.random() < sized(rng, 0.5, 0):
        width = rng.choice(["3", "5", "18"])
    step = rng.choice(["", "", "", ":2", ":-1"])
    sign = "-" if step == ":-1" else "+"
    shifts = rng.choices([0, 0, 0, 1, 2, -1], k=3)
    starts = [f"{start} + {shift}" if shift else start for shift in shifts]
    return [f"{first} : {first} {sign} ({width}){step}" for first in starts]


def statement(rng):
    first, second, third = spans(rng)
    u, v, w = (f"{rng.choice(ROWS)}[{part}]" for part in (first, second, third))
    change = rng.choice(
        [
            f"{u} = 0.5 * {v} + m.gain",
            f"{u} -= 0.1 * ({v} + {w})",
            f"{u} = -{v}[::-1]",
            f"total += np.tanh({u} @ {v}) + {w}.sum()",
            f"t = {u} * 0.9; {v} = 1; {w} = t",
            f"t = {u}; {v} *= 0.5; total += (t > 0.1).sum()",
            f"t = {u}; t[{v} > 0] -= 0.3",
            f"a[{first}, {second}] -= 0.01 * np.outer({v}, {w})",
            f"a[{first}, {first}] = 0.5 * a[{second}, {third}].T",
            f"{u} = np.tanh({v} @ a[{second}, {third}])",
        ]
    )
    return (
        f"if len({u}) == len({v}) == len({w}): {change}"
        if rng.random() < sized(rng, 0.25, 0.75)
        else change
    )


def inputs():
    return [DATA[0].copy(), DATA[1].copy(), DATA[2:].copy(), np.int64(11)]


@seeds(0.15)
def test_loops_over_slices_agree_with_numpy(seed):
    rng = random.Random(f"slices {seed}{SALT}")
    body = [statement(rng) for _ in range(rng.randint(1, sized(rng, 1, 2)))]
    if rng.random() < sized(rng, 0.12, 1):
        body = [f"for j in {rng.choice(INNER)}:", *(f"    {line}" for line in body)]
    else:
        body.insert(0, f"j = {rng.choice(['i', 'i + 2', '9 - i', '3'])}")
    header, start = f"for i in {rng.choice(OUTER)}:", "total = np.float64(0)"
    source = loop_runs.source_of(rng, "x, y, a, n", start, header, body, "total")
    loop_runs.compare(rng, source, inputs, functools.partial(assert_same, tolerance=1e-7))
