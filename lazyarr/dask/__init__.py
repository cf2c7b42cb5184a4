"""A graph split into Dask tasks, each of which runs a fused graph on one block.

`chunking` gives each node its blocks. `rules` says which box of its inputs a box of a node needs.
`stages` pulls those needs through the graph, and decides which nodes are stored between tasks.
`tasks` writes the Dask graph, and `worker` holds what its tasks call.
"""
