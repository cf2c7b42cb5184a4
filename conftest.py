import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Before lazyarr is imported, so that tests neither read nor fill the user's kernel cache.
_cache = tempfile.TemporaryDirectory(prefix="lazyarr-tests-")
os.environ.setdefault("LAZYARR_CACHE_DIR", _cache.name)
os.environ["SCIPY_ARRAY_API"] = "1"

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(params=["numpy", "numba"])
def backend(request):
    """Run a test on each back end."""
    import lazyarr

    with lazyarr.config(backend=request.param, debug=True):
        yield request.param


@pytest.fixture
def compiled():
    """Run a test on the numba back end, with every plan verified."""
    import lazyarr

    with lazyarr.config(backend="numba", debug=True):
        yield
