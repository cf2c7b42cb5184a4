"""Runs a function that has a break as Python, with the stretches between its breaks compiled.

`rewriting.py` adds *sites* to the function, and has `meter.py` count what some of its steps really
do. When `policy.py` says that those counts repay it, some statements become a `region.py`.
Only `region_traces.py`, `continuations.py` and `survey.py` import NumPy and the compiler.
"""

from lazyarr.jitting.regions.gate import Gate, lend_rest, sure_break
from lazyarr.jitting.regions.twins import in_regions, module_code

__all__ = ["Gate", "in_regions", "lend_rest", "module_code", "sure_break"]
