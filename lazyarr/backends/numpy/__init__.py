"""The reference back end: one NumPy call for each node."""
