"""The library calls that a routine can make without Python."""

from lazyarr.cpu.routine.lapack import call_natively

__all__ = ["call_natively"]
