"""From a graph with loops or branches to a routine: the steps of one machine function.

`nesting` opens the inner graphs, `stretches` decides what stays in registers and what kernels
compute, `planner` gives memory to the rest, and `independence` finds the loops whose steps can
run in vectors or on threads.
"""
