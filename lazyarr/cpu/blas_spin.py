"""Shortens the tenth of a second for which OpenBLAS's threads spin after loading and each call.

They would take half of the cores' time from our own threads.
"""

import ctypes
import os
import sys

_VARIABLE, _CYCLES_AS_A_POWER = "OPENBLAS_THREAD_TIMEOUT", "16"
_FUNCTIONS = "openblas_read_env", "blas_thread_shutdown_"

_unshortened = {"numpy._core._multiarray_umath", "scipy.linalg._fblas"}
"""A module that links each copy of the library."""


def shorten_spin(our_threads: int) -> None:
    """End the threads, as a fork does. The next call starts others, which read the variable.

    That is safe only while no other thread could be in the library.
    """
    loaded = [name for name in _unshortened if name in sys.modules]
    if not loaded or len(sys._current_frames()) > our_threads:
        return
    for name in loaded:
        _unshortened.discard(name)
        path = getattr(sys.modules[name], "__file__", None)
        library = ctypes.PyDLL(path) if path and _VARIABLE not in os.environ else None
        if all(hasattr(library, function) for function in _FUNCTIONS):
            os.putenv(_VARIABLE, _CYCLES_AS_A_POWER)
            try:
                for function in _FUNCTIONS:
                    getattr(library, function)()
            finally:
                os.unsetenv(_VARIABLE)
