"""Lazy Array API tensors, fused and run on every core through numba."""

from lazyarr.api.array import Array as Array
from lazyarr.api.evaluation import compute as compute
from lazyarr.api.vectorize import vectorize as vectorize
from lazyarr.functional.jit import jit as jit
from lazyarr.runtime.settings import config as config
