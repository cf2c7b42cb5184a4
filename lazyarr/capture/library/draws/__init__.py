"""Draws from NumPy's generators, as ordered steps that advance the user's own generator.

A few numbers come from the functions that NumPy itself calls (`c_functions`), so a loop that draws
stays one machine function. Anything else calls the generator's method between kernels
(`method_calls`). Either way the stream is NumPy's. A run borrows its generators (`loans`).
"""
