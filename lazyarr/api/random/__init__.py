"""Random numbers: explicit keys that fuse into kernels, and NumPy's own generators."""
