"""Runs a function that has a break as Python, with the stretches between its breaks compiled.

`rewriting.py` adds *sites* to the function. Now and then a site makes an `estimate.py` of the
statements ahead, and when `policy.py` says that they repay it, they become a `region.py`.
Only `region_traces.py` and `survey.py` import the compiler.
"""

from lazyarr.jitting.regions.policy import Gate, sure_break
from lazyarr.jitting.regions.twins import in_regions, module_code

__all__ = ["Gate", "in_regions", "module_code", "sure_break"]
