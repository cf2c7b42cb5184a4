"""Runs whole programs unchanged: scripts, modules and notebook cells."""
