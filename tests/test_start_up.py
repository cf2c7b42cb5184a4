"""A process imports only what it uses, and the order of first use makes no difference."""

import os
import pickle
from importlib import import_module

import numpy as np
import pytest

import lazyarr as xp
from lazyarr import exports
from lazyarr.on_demand import SOURCES
from tests.processes import run_python


def test_the_names_are_those_that_editors_see():
    stated = {name for name in vars(exports) if not name.startswith("_")}
    starred = {}
    exec("from lazyarr import *", starred)
    assert stated == starred.keys() - {"__builtins__"} <= set(dir(xp))
    assert all(
        getattr(import_module(x), name) is vars(exports)[name] for name, x in SOURCES.items()
    )
    assert {"jit", "sum", "linalg", "bool"} <= stated


def test_a_small_jitted_call_imports_no_large_library():
    modules = run_python("""
        import sys, numpy as np, lazyarr as xp
        assert xp.jit(lambda x: np.sum(np.exp(x) * 2))(np.zeros(5)) == 10
        print(*sys.modules)
    """).split()
    assert "llvmlite" in modules
    unwanted = {"numba", "scipy", "dask", "opt_einsum", "numpy.random", "numpy.polynomial"}
    unwanted |= {"optree", "array_api_compat"}
    assert not unwanted & set(modules)


def test_numpy_finds_functions_that_are_not_imported_yet():
    run_python("""
        import numpy as np, lazyarr as xp
        from scipy import special

        x = xp.asarray(np.eye(2))
        for function in (np.cumsum, np.linalg.inv, np.fft.fft, special.erf):
            assert isinstance(function(x), xp.Array), function
        assert repr(x).startswith("Array([[1.")
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_any_name_can_be_the_first_after_array():
    run_python("""
        import os, lazyarr as xp
        from lazyarr.on_demand import SOURCES

        xp.Array
        first = {name if module == "lazyarr" else module: name for name, module in SOURCES.items()}
        for name in first.values():
            if not os.fork():
                getattr(xp, name)
                os._exit(0)
            assert os.wait()[1] == 0, name
    """)


def test_names_are_imported_while_the_caller_holds_the_graph():
    run_python("""
        import faulthandler, lazyarr as xp
        from lazyarr.lazy.lock import graph_lock

        faulthandler.dump_traceback_later(300, exit=True)
        with graph_lock:
            from lazyarr import *
    """)


def test_threads_use_their_first_names_at_once():
    run_python("""
        import sys, lazyarr as xp
        from concurrent.futures import ThreadPoolExecutor

        sys.setswitchinterval(1e-5)
        names = ["sum", "grad", "jit", "linalg", "Array", "scan", "special", "sum"]
        with ThreadPoolExecutor(len(names)) as pool:
            found = list(pool.map(lambda name: getattr(xp, name), names))
        assert found == [getattr(xp, name) for name in names]
    """)


def test_a_new_process_unpickles_a_primitive_that_it_has_not_imported():
    op = xp.sort(xp.asarray(np.arange(1e6)))._node.op
    assert run_python(f"import pickle; print(pickle.loads({pickle.dumps(op)!r}))") == op.name
