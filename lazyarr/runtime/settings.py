"""Settings, local to a thread, with defaults from the environment."""

import operator
import os
import threading
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from lazyarr.ir.era import era

Backend = Literal["auto", "numba", "numpy"]
LinalgErrors = Literal["raise", "nan"]
MAX_THREADS = 1024


@dataclass(frozen=True)
class Settings:
    backend: Backend = "auto"
    threads: int | None = None
    """None means `usable_cpus()`, and leaves BLAS as it is."""
    check: bool = False
    debug: bool = False
    debug_nans: bool = False
    linalg_errors: LinalgErrors = "raise"
    trust_inputs: bool = False
    rewrites: bool = True
    """Not public: tests turn off merging, the reshape rules and buffer reuse."""

    def __post_init__(self) -> None:
        if self.backend not in get_args(Backend):
            raise ValueError(f"backend must be 'auto', 'numba' or 'numpy', not {self.backend!r}")
        if self.linalg_errors not in get_args(LinalgErrors):
            raise ValueError(f"linalg_errors must be 'raise' or 'nan', not {self.linalg_errors!r}")
        if self.threads is not None and not 1 <= operator.index(self.threads) <= MAX_THREADS:
            raise ValueError(f"threads must be from 1 to {MAX_THREADS}, not {self.threads}")

    @property
    def interprets(self) -> bool:
        """Whether every graph runs node by node through NumPy."""
        return self.backend == "numpy" or self.debug_nans

    @property
    def records_all(self) -> bool:
        """Whether even small work is recorded."""
        return self.backend != "auto" or self.debug_nans


def _is_on(text: str) -> bool:
    return text.lower() not in ("0", "false", "no", "off")


def _from_environment() -> Settings:
    settings = Settings()
    parsers: dict[str, Any] = {
        "backend": str,
        "threads": int,
        "check": _is_on,
        "debug": _is_on,
        "trust_inputs": _is_on,
    }
    for name, parse in parsers.items():
        variable = f"LAZYARR_{name.upper()}"
        if text := os.environ.get(variable, "").strip():
            try:
                settings = replace(settings, **{name: parse(text)})
            except ValueError as error:
                raise ValueError(f"{variable}={text!r} is not valid: {error}") from None
    return settings


class _ThreadSettings(threading.local):
    settings = _from_environment()


current = _ThreadSettings()
if current.settings.records_all:
    era.hold(_ThreadSettings)


def _adopt(settings: Settings) -> None:
    current.settings = settings
    if settings.records_all:
        era.hold(threading.get_ident())
    else:
        era.holds.discard(threading.get_ident())


class override:
    """Change any of this thread's settings, and change them back when the `with` block ends."""

    def __init__(self, **changes: Any) -> None:
        self._previous = current.settings
        _adopt(replace(self._previous, **changes))

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        _adopt(self._previous)


def config(
    *,
    backend: Backend | None = None,
    threads: int | None = None,
    check: bool | None = None,
    debug: bool | None = None,
    debug_nans: bool | None = None,
    linalg_errors: LinalgErrors | None = None,
    trust_inputs: bool | None = None,
) -> override:
    """Change this thread's settings. In a `with` statement, they change back at its end.

    Args:
        backend: `"numba"` always compiles, `"numpy"` never does, and `"auto"` compiles a graph
            that is large enough, or seen often enough, to repay it.
        threads: The most threads that a kernel, or a call of BLAS or LAPACK, runs on.
        check: Compare runs 1, 2, 4, 8 and so on of each trace of `jit` or of a region with
            Python's, and raise an `AssertionError` at a difference that rounding does not explain.
        debug: Verify every plan, and check `mutable=` arguments for overlap.
        debug_nans: Raise at the first operation that makes a NaN from inputs without one.
        linalg_errors: What a failed factorisation does: `"raise"` a `LinAlgError`, or make that
            matrix's results `"nan"`.
        trust_inputs: Vouch that NumPy's memory does not change while a lazy expression that reads
            it is pending. No checksum is taken, and such an expression may read the new values.
    """
    given = {
        "backend": backend,
        "threads": threads,
        "check": check,
        "debug": debug,
        "debug_nans": debug_nans,
        "linalg_errors": linalg_errors,
        "trust_inputs": trust_inputs,
    }
    return override(**{name: value for name, value in given.items() if value is not None})
