"""`Array`, and the functions that record operations on it."""

# These complete `Array`, so that whoever imports it finds all its methods.
from lazyarr.api import (
    methods,  # noqa: F401
    operator_methods,  # noqa: F401
    protocols,  # noqa: F401
)
