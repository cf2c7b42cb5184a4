"""Gradients of random stacks of filters and pools, each written as loops over windows."""

import random

import numpy as np
import pytest

import lazyarr
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.ragged.compare import assert_same
from tests.seeds import SALT, risky, seeds, sized, twins
from tests.sources import execute

STEP = 1e-30
CHOICES = {
    "width": [1, 2, 3, 5, 5, 5],
    "stride": [1, 1, 1, 1, 2, 3],
    "channels": [1, 3, 6, 8],
    "value": [
        *["(x[:, {window}, :, None] * w).sum(axis=({axes}, -2))"] * 3,
        "np.tensordot(x[:, {window}], w, w.ndim - 1)",
        "(x[:, {window}] * w[..., 0]).sum(axis=({axes}))",
        "x[:, {window}].max(axis=({axes}))",
        "x[:, {window}].mean(axis=({axes}))",
    ],
    "steps": ["range({})"] * 3 + ["reversed(range({}))"],
    "assign": ["=", "=", "+="],
    "result": ["out", "out", "np.sin(out)", "out[:, ::-1]"],
}


def layer(name, shape, width, stride, channels, value, steps, assign, result):
    """Return the source of a function of `x` and `w`, and the shapes of `w` and of its result.

    The axes are a batch, one or two that the windows slide along, and channels.
    """
    batch, *sides, given = shape
    width, counters = min(width, *sides), "rc"[: len(sides)]
    counts = [(side - width) // stride + 1 for side in sides]
    starts = [i if stride == 1 else f"{stride} * {i}" for i in counters]
    window = ", ".join(f"{start} : {start} + {width}" for start in starts)
    made = (batch, *counts, channels if "None" in value or "tensordot" in value else given)
    value = value.format(window=window, axes=", ".join("12"[: len(sides)]))
    loops = [f"for {i} in {steps.format(count)}:" for i, count in zip(counters, counts)]
    nest = [*loops, f"out[:, {', '.join(counters)}] {assign} {value}"]
    lines = [f"def {name}(x, w):", f"out = np.zeros({made}, x.dtype)"]
    lines += ["    " * depth + line for depth, line in enumerate(nest)] + [f"return {result}"]
    return "\n    ".join(lines), (*[width] * len(sides), given, channels), made


def network(rng):
    """Return the source of `loss`, and the shapes of its arguments.

    Layers are mostly alike, as in real programs: it is their kernels that could be confused.
    """
    usual = {name: rng.choice(options) for name, options in CHOICES.items()}
    # Up to 16 positions stay in registers, so some stacks pass from one form to the other.
    lengths = [3, 9, 14, *range(16 + usual["width"], 20 + usual["width"])]
    sides = rng.choices(lengths, k=rng.choice(sized(rng, [1] * 9 + [2], [1, 2, 2, 2])))
    shape = (rng.choice(sized(rng, [1, 1, 1, 2], [1, 2, 4, 4])), *sides, rng.choice([1, 1, 3]))
    parts, shapes, value = [], [shape], "x"
    for depth in range(rng.choice(sized(rng, [1] * 7 + [2], [1, 2, 2, 3]))):
        changed = {k: rng.choice(options) for k, options in CHOICES.items() if rng.random() < 0.2}
        source, weights, shape = layer(f"layer{depth}", shape, **usual | changed)
        parts.append(source)
        shapes.append(weights)
        value = f"layer{depth}({value}, w{depth})"
    names = ", ".join(["x", *(f"w{depth}" for depth in range(len(parts)))])
    total = rng.choice(["{}.sum()", "({} ** 2).sum()"]).format(value)
    return "\n".join([*parts, f"def loss({names}):\n    return {total}\n"]), shapes


def training_step(rng):
    """Return the source of a function that takes the gradient, among writes that may fail."""
    lines = ["def step(gradient, arguments, ids, k):", "slopes = gradient(*arguments)"]
    results = ["slopes", *[twins(rng, "ids")] * (rng.random() < 0.05)]
    if rng.random() < sized(rng, 0.05, 0.3):
        lines += ["ids[:2] += 1", "ids[k] = 9", "ids[2] = 8"]
    if rng.random() < 0.1:
        lines.append(f"risk = {risky(rng, 'ids - 1.0')}")
        results.append("risk")
    return "\n    ".join([*lines, f"return [{', '.join(results)}]\n"])


@seeds(0.12)
def test_gradient_agrees_with_a_complex_step(compiled, seed):
    rng = random.Random(f"gradients {seed}{SALT}")
    source, shapes = network(rng)
    names, data = execute(source := source + training_step(rng), np=np), np.random.default_rng(seed)
    loss, step, k = names["loss"], names["step"], np.int64(rng.choice([3, 19, 19, -20]))
    chosen = rng.choice([(0,), (0, len(shapes) - 1), tuple(range(1, len(shapes)))])
    with oracle.showing(source, chosen), guard_pages(rng.choice(SIDES)):
        arguments = [data.normal(size=shape) for shape in shapes]
        ours, theirs = ([[x.copy() for x in arguments], np.arange(19) * 7 % 5, k] for _ in range(2))
        gradient = lazyarr.grad(loss, argnums=chosen)
        found = oracle.outcome(lazyarr.jit(step, strict=True), gradient, *ours)
        oracle.assert_same_ending(found, expected := oracle.outcome(step, loss, *theirs))
        assert_same(ours, theirs, 0)
    if expected.error:
        return
    assert_same(found.result[1:], expected.result[1:])
    moved, along = [x.astype(complex) for x in arguments], 0.0
    for position, slope in zip(chosen, found.result[0], strict=True):
        direction = data.normal(size=slope.shape)
        moved[position] += STEP * 1j * direction
        along += np.vdot(slope, direction)
    assert along == pytest.approx(loss(*moved).imag / STEP, rel=1e-7, abs=1e-8), (source, chosen)
