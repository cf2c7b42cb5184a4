"""NumPy's common functions beyond the standard, composed so that they fuse and transform."""
