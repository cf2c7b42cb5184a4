"""Runs a function that has a break as Python, with the stretches between its breaks compiled.

`rewriting.py` adds *sites* to the function. Now and then a site makes an `estimate.py` of the
statements ahead, and when `policy.py` says that they repay it, they become a `region.py`.
Only `traces.py` and `survey.py` import the compiler.
"""

from lazyarr.functional.regions.policy import Gate, sure_break
from lazyarr.functional.regions.twins import in_regions, module_code

__all__ = ["Gate", "in_regions", "module_code", "sure_break"]
