"""Gradients of random stacks of filters and pools, each written as loops over windows."""

import random

import numpy as np
import pytest

import lazyarr
from tests.guard_pages import SIDES, guard_pages
from tests.seeds import SALT, seeds
from tests.sources import execute

STEP = 1e-30


def layer(rng, name, shape):
    """Return the source of a function of `x` and `w`, and the shapes of `w` and of its result.

    The axes are a batch, one or two that the windows slide along, and channels.
    """
    batch, *sides, channels = shape
    width = min(rng.choice([1, 2, 2, 3, 3, 5]), *sides)
    stride = rng.choice([1, 1, 2, width])
    counts = [(side - width) // stride + 1 for side in sides]
    counters, axes = "rc"[: len(sides)], tuple(range(1, len(sides) + 1))
    window = ", ".join(f"{stride} * {i} : {stride} * {i} + {width}" for i in counters)
    window, made = window.replace("1 * ", ""), rng.choice([1, 2, 3, 6])
    value, weights, made = rng.choice(
        [
            (f"(x[:, {window}, :, None] * w).sum(axis={(*axes, len(axes) + 1)})", (made,), made),
            (f"(x[:, {window}, :, None] * w).sum(axis={(*axes, len(axes) + 1)})", (made,), made),
            (f"np.tensordot(x[:, {window}], w, {len(axes) + 1})", (made,), made),
            (f"(x[:, {window}] * w).sum(axis={axes})", (), channels),
            (f"x[:, {window}].{rng.choice(['max', 'max', 'mean'])}(axis={axes})", (), channels),
        ]
    )
    lines = [f"def {name}(x, w):", f"    out = np.zeros({(batch, *counts, made)}, x.dtype)"]
    for depth, (i, count) in enumerate(zip(counters, counts), 1):
        steps = rng.choice(["range({})"] * 3 + ["reversed(range({}))"]).format(count)
        lines.append(f"{'    ' * depth}for {i} in {steps}:")
    target = f"out[:, {', '.join(counters)}] {rng.choice(['=', '=', '+='])}"
    lines.append(f"{'    ' * (len(counts) + 1)}{target} {value}")
    lines.append(f"    return {rng.choice(['out', 'out', 'np.sin(out)', 'out[:, ::-1]'])}")
    return "\n".join(lines), (*[width] * len(sides), channels, *weights), (batch, *counts, made)


def network(rng):
    """Return the source of `loss`, and the shapes of its arguments."""
    sides = rng.choices([3, 6, 9, 14, 20], k=rng.choice([1, 2, 2]))
    shape = (rng.choice([1, 2, 4]), *sides, rng.choice([1, 1, 3]))
    parts, shapes, value = [], [shape], "x"
    for depth in range(rng.choice([1, 1, 2, 2, 3])):
        source, weights, shape = layer(rng, f"layer{depth}", shape)
        parts.append(source)
        shapes.append(weights)
        value = f"layer{depth}({value}, w{depth})"
    names = ", ".join(["x", *(f"w{depth}" for depth in range(len(parts)))])
    total = rng.choice(["{}.sum()", "({} ** 2).sum()"]).format(value)
    return "\n".join([*parts, f"def loss({names}):\n    return {total}\n"]), shapes


@seeds(0.12)
def test_gradient_agrees_with_a_complex_step(compiled, seed):
    rng = random.Random(f"gradients {seed}{SALT}")
    source, shapes = network(rng)
    loss, data = execute(source, np=np)["loss"], np.random.default_rng(seed)
    chosen = tuple(sorted(rng.sample(range(len(shapes)), rng.randint(1, 2))))
    with guard_pages(rng.choice(SIDES)):
        arguments = [data.normal(size=shape) for shape in shapes]
        slopes = lazyarr.jit(lazyarr.grad(loss, argnums=chosen), strict=True)(*arguments)
    moved, along = [x.astype(complex) for x in arguments], 0.0
    for position, slope in zip(chosen, slopes, strict=True):
        direction = data.normal(size=slope.shape)
        moved[position] += STEP * 1j * direction
        along += np.vdot(slope, direction)
    assert along == pytest.approx(loss(*moved).imag / STEP, rel=1e-7, abs=1e-8), (source, chosen)
