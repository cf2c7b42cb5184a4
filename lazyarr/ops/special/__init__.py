"""Special functions, each a formula in elementwise primitives."""
