"""The primitives, each with its rules in one place. They never promote or broadcast."""

from lazyarr.ops import powers, slopes  # noqa: F401  (they complete the scalar functions)
