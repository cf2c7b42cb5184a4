"""Lazy evaluation: when a pending graph runs, and which of its values are stored."""
