"""How NumPy would keep the arrays: what shares memory, and in which order."""
