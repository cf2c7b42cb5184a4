"""Sliding windows. There is no `as_strided`, because a lazy array has no strides."""

from lazyarr.api.numpy.shapes import sliding_window_view

__all__ = ["sliding_window_view"]
