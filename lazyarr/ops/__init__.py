"""The primitives, each with its rules in one place. They never promote or broadcast."""

from lazyarr.ops import slopes  # noqa: F401  (completes the table of scalar functions)
