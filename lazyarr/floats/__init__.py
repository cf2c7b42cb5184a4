"""Which floating-point errors NumPy would report for a graph."""
