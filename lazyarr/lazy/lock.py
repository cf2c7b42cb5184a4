"""The lock on pending graphs."""

import os
import threading

graph_lock = threading.RLock()
"""Held to read or change pending nodes, which threads may share."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=graph_lock.acquire,
        after_in_parent=graph_lock.release,
        after_in_child=graph_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )
