"""The two ways to run a graph: node by node through NumPy, or as compiled kernels."""
