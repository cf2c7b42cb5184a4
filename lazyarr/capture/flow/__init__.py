"""Statements and expressions, and the branches and loops that values steer."""
