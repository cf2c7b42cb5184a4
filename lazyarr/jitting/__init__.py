"""`jit`: capture a function once for each kind of call, and run it compiled.

- `function`: the callable, which falls back on plain Python.
- `compiled`: a call that runs compiled, or is declined without any effect.
- `failures`: a call whose compiled run has failed, or that `strict=True` could not compile.
- `traces`: the bounded table of a function's traces.
- `program`: one trace, and running it on NumPy, lazyarr or Dask arrays.
- `write_checks`: what is checked before an array's memory is written.
- `parameters`: the names of parameters, and those that are static or mutable.
- `depth`: keeps its frames from counting against the recursion limit.
- `explanation`: what `explain` says of lines and state.
- `regions`: the compiled stretches of a function that has a break.
"""
