"""From a graph to a plan: fusion into loop nests, their order, and the buffers that they use."""
