"""Primitives that hold graphs: loops, branches and solvers. Each brings its own rules."""
