"""Random loops over overlapping slices, whose bounds are known from those of the counters."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyarr
from tests.guard_pages import SIDES, guard_pages
from tests.ragged.compare import assert_same
from tests.sources import execute

EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", 15))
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


@st.composite
def spans(draw):
    """Return slices that often have one length."""
    start, width = (
        draw(st.sampled_from([*BOUNDS, "0"])),
        draw(st.sampled_from([*BOUNDS, "3", "18", "-4"])),
    )
    step = draw(st.sampled_from(["", "", "", ":2", ":-1"]))
    sign = "-" if step == ":-1" else "+"
    shifts = draw(st.lists(st.sampled_from([0, 0, 0, 1, 2, -1]), min_size=3, max_size=3))
    return [f"{start} + {s} : {start} + {s} {sign} ({width}){step}" for s in shifts]


@st.composite
def statements(draw):
    first, second, third = draw(spans())
    u, v, w = (f"{draw(st.sampled_from(ROWS))}[{part}]" for part in (first, second, third))
    change = draw(
        st.sampled_from(
            [
                f"{u} = 0.5 * {v} + 0.1",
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
    )
    return f"if len({u}) == len({v}) == len({w}): {change}" if draw(st.integers(0, 3)) else change


@settings(max_examples=EXAMPLES)
@given(
    st.sampled_from(OUTER),
    st.sampled_from(INNER),
    st.lists(statements(), min_size=1, max_size=2),
    st.sampled_from(SIDES),
)
def test_loops_over_slices_agree_with_numpy(outer, inner, body, side):
    lines = ["total = np.float64(0)", f"for i in {outer}:", f"  for j in {inner}:"]
    lines += [f"    {line}" for line in body] + ["return total"]
    plain = execute("\n    ".join(["def program(x, y, a, n):", *lines]), np=np)["program"]
    compiled = lazyarr.jit(plain, strict=True)

    def inputs():
        rng = np.random.default_rng(0)
        return *(rng.normal(size=shape) for shape in (24, 24, (24, 24))), np.int64(11)

    with guard_pages(side):
        mine, theirs = inputs(), inputs()
        try:
            wanted = plain(*theirs)
        except (IndexError, ValueError) as error:
            with pytest.raises(type(error)):
                compiled(*mine)
        else:
            assert_same(compiled(*mine), wanted, 1e-7)
            assert_same(mine, theirs, 1e-7)
