"""All that the compiler knows of the CPU that it compiles for."""

from typing import NamedTuple

from lazyarr.ir.equality import exact_equality


@exact_equality
class Target(NamedTuple):
    """A CPU. `cpu.host.host()` gives the one that this process runs on.

    The sizes of caches are what a CPU of its kind has at least, and are not measured. They decide
    tiles, and so the order of a sum, which should be the same on all the machines of a cluster.
    """

    vector_bytes: int
    registers: int
    """How many vector registers there are."""
    fma: bool
    """Whether a fused multiply-add is one instruction."""
    x86: bool
    windows: bool = False
    cache_line: int = 64
    l1_bytes: int = 32 << 10
    l2_bytes: int = 256 << 10
    shared_cache_bytes: int = 8 << 20
