"""Minima and roots, found by SciPy with compiled exact derivatives, and differentiable."""

from lazyarr.functional.optimize import minimize, minimize_scalar, root, root_scalar

__all__ = ["minimize", "minimize_scalar", "root", "root_scalar"]
