"""`Array`, with its cells, views and indexing: what the public functions are written with."""
