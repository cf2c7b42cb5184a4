"""Random programs that write to their arguments, in any layout, with any of them mutable."""

import contextlib
import functools
import os

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr as xp
from tests.guard_pages import PAGE, SIDES, guard_pages, on_pages, read_only_but

VIEWS = {
    "same": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1],
    "mirrored": lambda x: x[:, ::-1],
}
REGIONS = {
    "all": (np.s_[...], np.s_[...]),
    "down": (np.s_[1:], np.s_[:-1]),
    "left": (np.s_[:, :-1], np.s_[:, 1:]),
    "row": (np.s_[...], np.s_[0]),
    "column": (np.s_[:, 1], np.s_[-1]),
    "scatter": (np.s_[[2, 0]], np.s_[:2]),
}
LAYOUTS = {
    "plain": np.array,
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[::-1, ::2],
    "paged": lambda x: with_a_page_for_each_element(x),
}

operands = st.tuples(st.integers(0, 9), st.sampled_from(list(VIEWS)))
actions = st.sampled_from(["assign", "add", "product", "centre", "count", "mask", "branch", "loop"])
steps = st.tuples(actions, operands, operands, st.sampled_from(list(REGIONS)))


def with_a_page_for_each_element(x):
    spread = on_pages((*x.shape, PAGE // x.itemsize), x.dtype)[..., 0]
    spread[...] = x
    return spread


def write(action, x, y, target, source, is_marking):
    """If it `is_marking`, only set the elements that would be written."""
    if action == "mask":
        mask = np.arange(x[target].size).reshape(x[target].shape) % 3 == 1
        part = x[target]
        part[mask] = 1 if is_marking else y[0, 0]
    elif action == "branch":
        if is_marking or y[0, 0] > 0:
            x[target] = 1
    elif is_marking:
        x[target] = 1
    elif action == "loop":
        for _ in range(abs(y[0, 0]) % 3):
            x[target] = (x[target] + y[source]) % 7
    elif action == "assign":
        x[target] = y[source] + 1
    else:
        x[target] += y[source]


def run(program, returned, a, b, c, is_marking=False):
    arrays = [a, b, c]

    def pick(index, view):
        return VIEWS[view](arrays[index % len(arrays)])

    for action, first, second, region in program:
        x, y, (target, source) = pick(*first), pick(*second), REGIONS[region]
        if action in ("assign", "add", "mask", "branch", "loop"):
            write(action, x, y, target, source, is_marking)
        elif action == "count":
            arrays += x.copy(), VIEWS[first[1]](np.arange(x.size).reshape(x.shape)).copy()
        else:
            arrays.append(x * y if action == "product" else x - y.sum(axis=0))
    return [*(x * 2 for x in arrays[2:][-2:]), *(pick(*operand) for operand in returned)]


@settings(max_examples=120)
@given(
    program=st.lists(steps, min_size=1, max_size=5),
    returned=st.lists(operands, max_size=2),
    layouts=st.lists(st.sampled_from(list(LAYOUTS)), min_size=3, max_size=3),
    mutable=st.sets(st.sampled_from("abc")),
    length=st.sampled_from([3, 19]),
    lazy=st.booleans(),
    side=st.sampled_from(SIDES),
)
def test_arguments_and_results_are_numpys(
    compiled, program, returned, layouts, mutable, length, lazy, side
):
    data = np.random.default_rng(0).integers(-9, 9, (3, length, length))
    function = functools.partial(run, program, returned)
    with guard_pages(side):
        before, expected, arguments = (
            [LAYOUTS[layout](x) for layout, x in zip(layouts, data)] for _ in range(3)
        )
        if lazy:
            arguments[0] = xp.asarray(arguments[0]) + 0
        function(*(marks := np.zeros_like(data)), is_marking=True)
        with contextlib.ExitStack() as protections:
            for name, layout, x, written in zip("abc", layouts, arguments, marks):
                is_guarded = layout == "paged" and name not in mutable and os.name == "posix"
                if is_guarded and isinstance(x, np.ndarray):
                    protections.enter_context(read_only_but(x.base, x, written))
            results = xp.jit(function, mutable=mutable, strict=True)(*arguments)
    for result, wanted in zip(results, function(*expected), strict=True):
        assert_array_equal(np.asarray(result), wanted)
    for name, argument, old, new in zip("abc", arguments, before, expected):
        if name not in mutable or (old != new).any():
            assert_array_equal(np.asarray(argument), new)
