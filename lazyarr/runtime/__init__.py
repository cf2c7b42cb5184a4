"""The pipeline from a graph to its values: settings, plans, caches and memory."""
