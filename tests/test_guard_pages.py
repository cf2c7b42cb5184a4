"""Between guard pages, each kind of buffer crashes when it is made one element too short."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lazyarr as xp
from lazyarr.cpu.llvm.builder import Function
from lazyarr.schedule.buffers import Arena

pytestmark = pytest.mark.skipif(os.name != "posix", reason="guard pages need mprotect")


def shorten_arenas(nbytes):
    reserve = Arena.reserve
    Arena.reserve = lambda arena, size: reserve(arena, size - nbytes)


def argument(nbytes):
    x = np.lib.stride_tricks.as_strided(np.ones(50), (50 + nbytes // 8,))
    xp.jit(lambda x: x + 1)(x)


def temporary(nbytes):
    def function(x):
        y = np.cumsum(x)
        return y + y[::-1]

    shorten_arenas(nbytes)
    xp.jit(function, strict=True)(np.ones(50))


def scratch(nbytes):
    def function(x):
        y = np.exp(x)
        return y / y.sum(axis=1, keepdims=True) + np.cumsum(y, axis=1)

    shorten_arenas(nbytes)
    xp.jit(function, strict=True)(np.ones((512, 1024)))


def stepped(x, steps):
    y = x * 2
    for i in range(steps):
        y[i % len(y)] = np.sin(y[i % len(y) - 1])
    return y.sum()


def slot(nbytes):
    shorten_arenas(nbytes)
    xp.jit(stepped, strict=True)(np.ones(5000), np.int64(9))


def rolled(x, steps):
    """It has no commit, whose slots would be in the workspace."""
    return xp.scan(lambda y, step: (np.sin(np.roll(y, 1)) + step, None), x * 2, steps)[0].sum()


def slot_on_the_stack(nbytes):
    alloca = Function.alloca
    Function.alloca = lambda function, text: alloca(
        function, re.sub(r"\d+(?= x i8)", lambda size: str(int(size[0]) - nbytes), text)
    )
    xp.jit(rolled, strict=True)(np.ones(20), np.ones(9))


def tape(nbytes):
    def function(x):
        while x < 100:
            x = x * x
        return x

    def call(self, result, callee, *arguments):
        if callee == "malloc":
            arguments = [("i64", self.emit(f"sub i64 {arguments[0][1]}, {nbytes}"))]
        return original(self, result, callee, *arguments)

    original, Function.call = Function.call, call
    xp.jit(xp.grad(function), strict=True)(np.float64(1.1))


@pytest.mark.parametrize("case", [argument, temporary, scratch, slot, slot_on_the_stack, tape])
def test_a_buffer_that_is_too_short_crashes(case):
    program = f"""if True:
        import resource
        import lazyarr as xp
        from tests.guard_pages import guard_pages
        from tests.test_guard_pages import {case.__name__} as case

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with xp.config(backend="numba"), guard_pages("after"):
            case(0)
            print("whole", flush=True)
            case(8)
    """
    root = Path(__file__).parent.parent
    child = subprocess.run(
        [sys.executable, "-c", program], cwd=root, capture_output=True, text=True
    )
    assert child.stdout == "whole\n", child.stderr
    assert -child.returncode in (signal.SIGSEGV, signal.SIGBUS), child.stderr
