"""`jit`: trace a function once for each kind of arguments, and run it compiled.

- `function`: the callable, and its short path for a call like one before.
- `arguments`: a call's leaves, their names, and the key that selects a trace.
- `guards`: the variables that the function names.
- `traces`: the bounded table of a function's traces.
- `program`: one trace, and running it on NumPy, lazyarr or Dask arrays.
- `writes`: what is checked before an argument's memory is written.
"""

from lazyarr.functional.jit.function import jit

__all__ = ["jit"]
