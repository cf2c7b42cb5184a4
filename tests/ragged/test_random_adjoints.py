"""Derivatives of random nests of loops, which read and write elements and slices in place."""

import random
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr
from lazyarr.routine import tape_blocks
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.seeds import SALT, seeds, sized
from tests.sources import execute

STEP = 1e-30
COUNTERS = "ijk"


class Writer:
    """Every counter is a valid index, and every function is analytic."""

    def __init__(self, rng):
        self.rng, self.lines, self.depth = rng, [], 0
        self.pick = lambda *options: rng.choice(options)

    def index(self):
        i = self.rng.choice(COUNTERS[: self.depth])
        return self.pick(i, i, i, i, f"{i} - 1", f"n - 1 - {i}", f"order[{i}]", "0")

    def element(self):
        vector, matrix = self.pick("x", "y"), self.pick("a", "a", "b")
        return self.pick(f"{vector}[{self.index()}]", f"{matrix}[{self.index()}, {self.index()}]")

    def span(self):
        i = self.rng.choice(COUNTERS[: self.depth])
        return self.pick(f":{i}", f":{i}", f"{i}:", f"{i} + 1:", ":", "1:-1", f"{i}:{i} + 3")

    def part(self, span):
        vector, matrix, i = self.pick("x", "y"), self.pick("a", "a", "b"), self.index()
        return self.pick(f"{vector}[{span}]", f"{matrix}[{i}, {span}]", f"{matrix}[{span}, {i}]")

    def vector(self, span):
        first, second = self.part(span), self.part(span)
        return self.pick(
            first,
            f"{first}[::-1]",
            f"{first} * {second}",
            f"{self.element()} * {first}",
            f"np.sin({first}) * s",
            f"np.cumsum({first}) / n",
            f"{self.pick('a', 'b')}[{span}, {span}] @ {first} / n",
        )

    def mask(self):
        return self.pick(f"order > {COUNTERS[self.depth - 1]}", f"np.real({self.part(':')}) > 0.1")

    def number(self):
        first, second, span = self.element(), self.element(), self.span()
        return self.pick(
            f"{first} * {second}",
            f"np.cos({first}) * s",
            f"{first} / (2 + np.sin({second}))",
            f"{self.part(span)} @ {self.part(span)} / n",
            f"np.sum({self.vector(span)}) / n",
            f"np.max(np.sin({self.part(self.pick(f'{self.index()}:', ':'))}))",
            f"np.sum(np.cos({self.part(':')}[{self.mask()}])) / n",
            f"np.sum(np.cumsum({self.part(':')}[{self.mask()}])) / n**2",
        )

    def statement(self):
        span, assign = self.span(), self.pick("=", "+=", "-=")
        outer = f"np.outer({self.part(span)}, {self.part(span)})"
        return self.pick(
            f"{self.element()} {assign} np.sin({self.number()})",
            f"{self.element()} {assign} np.sin({self.number()}) / n",
            f"{self.part(span)} {assign} np.sin({self.vector(span)}) / n",
            f"{self.part(span)} *= np.cos({self.number()})",
            f"a[{span}, {span}] {assign} np.sin({outer}) / n",
            f"{self.pick('x', 'y')}[{self.mask()}] *= np.cos({self.element()})",
            f"s = np.sin(s + {self.number()})",
        )

    def block(self, indent, budget):
        for _ in range(self.pick(1, 1, 2, 3) if budget else self.pick(1, 2)):
            kind = self.pick("loop", "if", "line", "line") if budget else "line"
            if kind == "loop" and self.depth < len(COUNTERS):
                self.loop(indent, budget - 1)
            elif kind == "if":
                test = self.pick(f"order[{self.index()}] % 3", f"np.real({self.element()}) > 0.1")
                for head in [f"if {test}:", "else:"][: self.pick(1, 1, 2)]:
                    self.lines.append(indent + head)
                    self.block(indent + "    ", budget - 1)
            else:
                self.lines.append(indent + self.statement())

    def loop(self, indent, budget):
        i, outer = COUNTERS[self.depth], COUNTERS[self.depth - 1] if self.depth else "n // 2"
        ranges = ["n", "n - 1, -1, -1", outer, f"{outer} + 1, n", f"order[{outer}]", "1, n, 2"]
        steps = self.rng.choice(ranges if self.depth < 2 else [f"{outer} % 4", "2"])
        self.lines.append(f"{indent}for {i} in range({steps}):")
        self.depth += 1
        self.block(indent + "    ", budget)
        if self.rng.random() < 0.25:
            self.lines += [
                f"{indent}    if np.real({self.element()}) > 0.8:",
                f"{indent}        break",
            ]
        self.depth -= 1


def program(rng):
    writer = Writer(rng)
    writer.loop("    ", rng.choice(sized(rng, [0, 1, 1, 2], [1, 2, 2, 3])))
    return "\n".join(
        [
            "def loss(p, order):",
            "    n = len(order)",
            "    a, b, x, y = p[:n].copy(), p[n : 2 * n].copy(), p[-2].copy(), p[-1].copy()",
            "    s = x[0]",
            *writer.lines,
            "    return s + np.sum(np.sin(a)) + np.sum(b * b) + np.sum(x * y)\n",
        ]
    )


@seeds(0.12)
def test_derivatives_agree_with_a_complex_step(compiled, seed):
    rng, data = random.Random(f"adjoints {seed}{SALT}"), np.random.default_rng(seed)
    source, n = program(rng), rng.choice([3, 6, 19, 19, 36])
    loss, orders = execute(source, np=np)["loss"], data.integers(0, n, (2, n))
    (p, direction), order = data.uniform(-1, 1, (2, 2 * n + 2, n)), orders[0]
    gradient, extra = lazyarr.grad(loss), rng.choice([None] * 5 + ["jvp", "grad", "vmap", "numpy"])

    def compiled_call(function, *arguments):
        return lazyarr.jit(function, strict=True)(*arguments)

    in_blocks = mock.patch.object(tape_blocks, "_block_steps", return_value=rng.choice([0, 0, 4]))
    with oracle.showing(source, seed, n, extra), guard_pages(rng.choice(SIDES)), in_blocks:
        slope = compiled_call(gradient, p, order)
        along = loss(p + STEP * 1j * direction, order).imag / STEP
        assert np.vdot(slope, direction) == pytest.approx(along, rel=1e-7, abs=1e-8)
        close = {"rtol": 1e-6, "atol": 1e-7 * np.abs(slope).max()}
        if extra == "numpy" and n < 9:
            with lazyarr.config(backend="numpy"):
                assert_allclose(gradient(p, order), slope, **close)
        elif extra == "vmap" and n < 20:
            both = compiled_call(lazyarr.vmap(gradient, (None, 0)), p, orders)
            assert_allclose(both, [slope, compiled_call(gradient, p, orders[1])], **close)
        elif extra in ("jvp", "grad"):

            def pushed(p, order):
                return lazyarr.jvp(lambda p: gradient(p, order), (p,), (direction,))[1]

            pulled = lazyarr.grad(lambda p, order: np.sum(gradient(p, order) * direction))
            bend = compiled_call(pushed if extra == "jvp" else pulled, p, order)
            ends = [compiled_call(gradient, p + h * direction, order) for h in (1e-7, -1e-7)]
            tolerance = 1e-4 * (1 + np.abs(bend).max())
            assert_allclose(bend, (ends[0] - ends[1]) / 2e-7, atol=tolerance)
