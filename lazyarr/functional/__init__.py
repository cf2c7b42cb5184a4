"""Transforms of Python functions: they trace a function to a graph, and change or run that."""
