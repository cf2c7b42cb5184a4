"""Programs, and the scripts that measure them. Run one as `python -m benchmarks.race`."""
