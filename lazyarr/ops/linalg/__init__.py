"""Linear algebra on stacks of floating-point matrices with equal leading axes.

Each primitive has the parameter `raises`. Without it, a matrix at which it or its derivative
fails gets NaN for its results. Each derivative is that of the function as it is computed: a
triangle that is not read has no slope.
"""
