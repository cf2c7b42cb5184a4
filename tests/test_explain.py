import re
from xml.etree import ElementTree

import numpy as np
from numpy.testing import assert_array_equal

import lazyarr as xp


def test_shows_graphs_rewrites_lines_loops_and_memory():
    x = xp.asarray(np.ones((500, 40)))
    y = xp.sum(xp.exp(x) * xp.exp(x), axis=1)
    text = str(xp.explain(y))
    recorded, rewritten = text.split("graph after rewriting")
    assert (recorded.count("= exp("), rewritten.split("kernel 0")[0].count("= exp(")) == (2, 1)
    assert text.startswith("1 kernel, 0 library calls")
    assert "rewrites: merge x1" in text
    assert re.search(r"test_explain.py:\d+  y = xp.sum\(xp.exp", text)
    assert re.search(r"for i\d in range\(40\)", text)
    assert "planned peak memory: 4 kB" in text


def test_shows_who_overwrites_whom():
    def double(state, other):
        return state * 2 + other

    x = np.ones(1000)
    assert "overwrites" not in str(xp.jit(double).explain(x, x + 1))
    text = str(xp.jit(double, mutable="state").explain(x, x + 1))
    assert "overwrites state" in text
    assert "planned peak memory: 0 B" in text


def test_profile_times_each_step_and_changes_no_argument():
    @xp.jit
    def step(u):
        u[1:] += xp.sort(u + 0j).real[:-1]

    u = np.arange(200.0)[::-2]
    text = str(step.explain(u, profile=True))
    assert re.search(r"call sort: [\d.]+ ms, [\d.]+ GB/s", text)
    assert re.search(r"kernel 0: [\d.]+ ms, [\d.]+ GB/s", text)
    assert_array_equal(u, np.arange(200.0)[::-2])


def test_picture_is_well_formed_and_keeps_source_as_text():
    x = xp.asarray(np.ones(100))
    y = xp.where(xp.sort(x) < 1, x, 2)  # <script>alert("&")</script>
    html = xp.explain(y)._repr_html_()
    assert "<script>" not in html
    picture = ElementTree.fromstring(html).find("{http://www.w3.org/2000/svg}svg")
    assert len(picture.findall("{http://www.w3.org/2000/svg}rect")) == 2


def test_long_plans_are_shortened():
    x = xp.asarray(np.ones(100))
    for _ in range(150):
        x = xp.sort(x) + 1
    assert "... and 200 more steps" in str(xp.explain(x))
