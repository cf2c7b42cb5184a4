"""The standard's linear algebra extension, with NumPy's additions."""
