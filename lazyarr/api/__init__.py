"""`Array`, and the functions that record operations on it."""

# First, because the modules that implement its operators import it.
from lazyarr.api import array as array
from lazyarr.api import dask as dask
