"""The solutions of ordinary differential equations, with their derivatives."""
