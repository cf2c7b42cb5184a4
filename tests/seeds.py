"""Seeds for tests that write their own random programs."""

import os

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", "100"))
SALT = os.environ.get("LAZYARR_TEST_SEED", "")


def seeds(share):
    """Hypothesis supplies seeds. It cannot shrink a program through one."""
    count = max(int(EXAMPLES * share), 1)
    limits = settings(max_examples=count, phases=[Phase.generate], report_multiple_bugs=False)
    return lambda test: limits(given(seed=st.integers(0, 2**32))(test))
