"""Nodes, graphs and the bookkeeping of a trace. Knows no particular primitive."""
