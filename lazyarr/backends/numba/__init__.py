"""Loop nests as explicit SIMD code, compiled and loaded by numba."""
