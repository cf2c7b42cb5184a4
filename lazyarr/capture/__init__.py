"""Turns a Python function into a graph, by evaluating its syntax tree on traced arrays."""
