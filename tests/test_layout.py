"""The names of the package's files and classes, and how they import one another."""

import ast
import collections
from pathlib import Path

import grimp
import numpy as np
from scipy.sparse.csgraph import connected_components

import lazyarr

ROOT = Path(lazyarr.__file__).parent
FILES = list(ROOT.rglob("*.py"))

# Each of these is one subject, with a file in each layer that it passes through.
SUBJECTS = {
    *("callback", "checkpoint", "creation", "elementwise", "fft", "gamma"),
    *("optimize", "ranges", "sorting", "sparse", "special", "systems"),
}


def repeated(named):
    places = collections.defaultdict(list)
    for name, path in named:
        places[name].append(str(path.relative_to(ROOT)))
    return {name: paths for name, paths in places.items() if len(paths) > 1}


def test_no_two_classes_share_a_name():
    assert not repeated(
        (node.name.lstrip("_"), path)
        for path in FILES
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ClassDef)
    )


def test_files_share_a_name_only_for_one_subject():
    assert not repeated((p.stem, p) for p in FILES if p.stem not in {"__init__", *SUBJECTS})


def test_no_module_would_replace_a_public_function():
    modules = {path.stem for path in ROOT.iterdir()} & set(lazyarr.__all__)
    assert modules and not [name for name in modules if callable(getattr(lazyarr, name))]


def test_no_circle_of_imports_has_over_ten_files():
    """Imports for types, and those inside functions, count too."""
    graph = grimp.build_graph("lazyarr", cache_dir=None)
    modules = sorted(graph.modules)
    imported = map(graph.find_modules_directly_imported_by, modules)
    imports = np.array([[name in names for name in modules] for names in imported])
    _, circles = connected_components(imports, connection="strong")
    largest = [name for name, i in zip(modules, circles) if i == np.bincount(circles).argmax()]
    assert len(largest) <= 10, largest
