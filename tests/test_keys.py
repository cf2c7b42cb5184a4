"""No key takes two different things for one. These walk the package, to catch new keys too."""

import ast
import dataclasses
import importlib
import pkgutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp
from lazyarr.ir.equality import exact_equality, is_loose
from lazyarr.ir.graph import build
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.elementwise import NEGATIVE

PACKAGE = Path(xp.__file__).parent
NEVER_KEYS = {
    # In a key, an origin stands only for the line that an error names.
    *("Line", "Derived", "EagerChoice"),
    # Results for users, which compare as NumPy's do.
    *("EigResult", "QRResult", "SVDResult", "SlogdetResult", "FloatInfo"),
    *("UniqueAllResult", "UniqueCountsResult", "UniqueInverseResult"),
    "Staged",  # holds a list and a dict, and so has no hash
    "Structure",  # compared while a loop's carries are found, and never stored
    "Derived",  # meant to equal the line that it marks
}
LOOKALIKES = [
    (1, True),
    (1, 1.0),
    (0.0, -0.0),
    (1.0, 1 + 0j),
    (np.float32(1), np.float64(1)),
    ((2, (0, 1)), (2, (False, 1))),
    (frozenset([0.0]), frozenset([-0.0])),
]


def subclasses(kind):
    return {kind}.union(*map(subclasses, type.__subclasses__(kind)))


def has_loose_equality(kind):
    if kind.__eq__.__qualname__.startswith(exact_equality.__name__):
        return False
    if not dataclasses.is_dataclass(kind):
        return issubclass(kind, tuple)
    is_key = kind.__hash__ is not None and kind.__dataclass_params__.eq
    return is_key and any(x.compare and is_loose(x.type) for x in dataclasses.fields(kind))


def test_every_record_has_exact_equality():
    for module in pkgutil.walk_packages(xp.__path__, "lazyarr."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    ours = [kind for kind in subclasses(object) if str(kind.__module__).startswith("lazyarr.")]
    assert Spec in ours
    assert [x for x in ours if has_loose_equality(x) and x.__name__ not in NEVER_KEYS] == []


def test_no_cached_function_takes_numbers_that_look_alike():
    parameters = [
        (f"{path.name}: {node.name}({parameter.arg})", parameter.annotation)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef)
        and any(ast.unparse(x).partition("(")[0].endswith("cache") for x in node.decorator_list)
        for parameter in ast.walk(node.args)
        if isinstance(parameter, ast.arg)
    ]
    assert parameters
    assert [name for name, kind in parameters if not kind or is_loose(ast.unparse(kind))] == []


@exact_equality
class First(NamedTuple):
    value: Any


@exact_equality
class Second(NamedTuple):
    value: Any


def test_records_of_different_classes_differ():
    assert len({First(1), First(1), Second(1), (1,)}) == 3
    assert First(1) != Second(1) and (1,) != First(1)  # noqa: SIM300


@pytest.mark.parametrize(("one", "other"), LOOKALIKES)
def test_numbers_that_look_alike_differ_in_records_and_graphs(one, other):
    def graph(value):
        spec = Spec((), np.dtype(float))
        return build(lambda x: [Node(NEGATIVE, (x,), {"value": value}, *spec)], [spec])

    assert one == other
    for key in (First, graph):
        assert len({key(one), key(one), key(other)}) == 2


def test_a_copy_does_not_share_the_code_of_a_range(compiled):
    def both(x):
        return x[::-1].copy(), np.arange(len(x))[::-1].copy()

    def numbered(x):
        return np.arange(4), x[1:].copy()

    def swap_ends(x):
        order = np.arange(7)
        order[0], order[6] = order[6], order[0]
        return order, (order != np.arange(7)).sum()

    x = np.arange(5, 60, 10)
    for function in (both, numbered, swap_ends):
        for found, expected in zip(xp.jit(function, strict=True)(x), function(x), strict=True):
            assert_array_equal(found, expected)


def test_gradient_of_two_filters_by_windows(compiled):
    """The positions of one window are a range plus an array, and of another two arrays."""
    rng = np.random.default_rng(0)
    x, first, second = map(rng.random, [(4, 28, 28, 1), (5, 5, 1, 6), (5, 5, 6, 16)])

    def filtered(x, w):
        k = len(w)
        out = np.empty((len(x), x.shape[1] - k + 1, x.shape[2] - k + 1, w.shape[3]))
        for r in range(out.shape[1]):
            for c in range(out.shape[2]):
                out[:, r, c] = (x[:, r : r + k, c : c + k, :, None] * w).sum(axis=(1, 2, 3))
        return out

    def pooled(x):
        out = np.empty((len(x), x.shape[1] // 2, x.shape[2] // 2, x.shape[3]))
        for r in range(out.shape[1]):
            for c in range(out.shape[2]):
                out[:, r, c] = x[:, 2 * r : 2 * r + 2, 2 * c : 2 * c + 2].max(axis=(1, 2))
        return out

    def loss(x):
        return filtered(pooled(filtered(x, first)), second).sum()

    slope = xp.jit(xp.grad(loss), strict=True)(x)
    assert np.sum(slope * x) == pytest.approx(loss(x))  # it is homogeneous


def test_dicts_from_two_branches_keep_their_own_keys(compiled):
    def keyed(x):
        return {1: x} if x[0] > 0 else {True: x * 2}

    jitted = xp.jit(keyed, strict=True)
    assert [type(key) for x in (1, -1) for key in jitted(np.array([x]))] == [int, bool]
