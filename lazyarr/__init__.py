"""Lazy Array API tensors, fused and run on every core through numba."""
