"""The conditions under which NumPy and other libraries are called between kernels."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from lazyarr.cpu.threads import usable_cpus
from lazyarr.ops.rows import on_threads
from lazyarr.runtime.settings import current


@contextmanager
def calling_libraries() -> Iterator[None]:
    with np.errstate(all="ignore"), on_threads(current.settings.threads or usable_cpus()):
        yield
