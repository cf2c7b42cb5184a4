"""Random functions that pass selections on and resize arrays in loops, at several lengths."""

import random

import numpy as np
import pytest

import lazyarr
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.ragged.compare import assert_same
from tests.seeds import SALT, seeds
from tests.sources import execute


class Writer:
    """`g` and `h` are vectors that have at least two elements between statements."""

    def __init__(self, rng):
        self.pick = lambda *options: rng.choice(options)

    def number(self):
        v = self.pick("g", "h")
        return self.pick(
            *(f"{v}[-1]", f"{v}.mean()", f"{v}.max()", "x[i % len(x)]", f"{v} @ {v} / len({v})"),
            *(f"np.percentile({v}, 30)", f"np.average({v}, weights=2 + np.sin({v}))", "s"),
            f"np.trapezoid({v}) / len({v})",
        )

    def vector(self):
        v, number, place = self.pick("g", "h"), self.number(), self.pick("0", "-1", "i % 2")
        mask = self.pick(f"{v} > {number} + 1e-3", f"np.sin(40 * {v}) > -0.7", f"{v} < 0.9")
        return self.pick(
            *(
                f"np.append({v}, np.sin({number} + i))",
                f"np.insert({v}, {place}, np.cos({number}))",
            ),
            *(f"np.delete({v}, {place})", f"np.delete({v}, {v}.argmin())", f"{v}[1:] * 1"),
            *(f"{v}[{mask}]", f"{v}[{mask}] * 0.9", f"np.concatenate([{v}, {v}[{mask}][:2] / 2])"),
            *(f"np.sort({v})", f"np.roll({v}, i)", f"np.sin({v} + {number})", "x[y > 0] * 1"),
            *(f"np.pad({v}, 1, constant_values=0.3)[1:]", f"np.hstack([{number}, {v}])"),
            *(f"{v}.repeat(2).reshape(-1, 2).mean(1)", f"np.convolve({v}, y[:2]) / 2"),
            f"np.vstack([{v}, {v} * {v}]).T.reshape(-1)[: len({v}) + 1] * 1",
        )

    def statements(self, indent):
        lines = []
        for _ in range(self.pick(1, 1, 2, 3)):
            v, inner = self.pick("g", "h"), indent
            if self.pick(True, False, False):
                lines.append(f"{indent}if y[i % len(y)] > {self.pick(-0.5, 0.5)}:")
                inner += "    "
            lines += self.pick(
                [f"{inner}s = np.sin(s + {self.number()})"],
                [f"{inner}{v}[{self.pick('0', '-1', f'{v} > 0.5')}] *= 0.75"],
                *[
                    [
                        f"{inner}{v} = {self.vector()}",
                        f"{inner}if len({v}) < 2:",
                        f"{inner}    {v} = np.append({v}, x[:2])",
                    ]
                ]
                * 4,
            )
        return lines


def program(rng):
    writer = Writer(rng)
    starts = ["x * 1", "x[:2] * 1", "np.append(x[y > 0], y[:2])"]
    head = rng.choice(["for i in range(len(x)):", "for i in range(130):", "while s + i < 9:"])
    return "\n".join(
        [
            "def f(x, y):",
            f"    g, h, s, i = {rng.choice(starts)}, {rng.choice(starts)}, x[0], 0",
            *(writer.statements("    ") if rng.random() < 0.3 else []),
            f"    {head}",
            *writer.statements("        "),
            *["        i += 1"] * head.startswith("while"),
            "    return s, g, h\n",
        ]
    )


@seeds(0.05)
def test_results_and_derivatives_agree_with_numpy(compiled, seed):
    rng, data = random.Random(f"selections {seed}{SALT}"), np.random.default_rng(seed)
    source, lengths = program(rng), rng.choice([[7], [140], [30, 9, 12], [135, 600, 150]])
    function = execute(source, np=np)["f"]
    jitted = lazyarr.jit(function, strict=True)

    def loss(x, y):
        s, g, h = function(x, y)
        return s + np.sin(g).sum() + np.cos(h).sum()

    with oracle.showing(source, seed, lengths), guard_pages(rng.choice(SIDES)):
        for n in lengths:
            x, y, direction = data.uniform(-1, 1, (3, n))
            ends = [function(x + h * direction, y) for h in (0, 1e-11, -1e-11)]
            try:  # a tie or a chaotic map would turn rounding into a difference
                assert_same(ends[1], ends[0], 1e-8), assert_same(ends[2], ends[0], 1e-8)
            except AssertionError:
                jitted(x, y)
                return
            assert_same(jitted(x, y), ends[0], 1e-7)
        if rng.random() < 0.3 and n < 100:
            slopes = [(loss(x + h * direction, y) - loss(x, y)) / h for h in (1e-8, -1e-8)]
            along = lazyarr.jit(lazyarr.grad(loss), strict=True)(x, y) @ direction
            assert along == pytest.approx(slopes[0], rel=1e-3, abs=1e-4 + 9 * abs(np.ptp(slopes)))
