"""Compares what Python has left with what compiled code did."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_MAX_DEPTH = 8
_ROUNDING = 2**12
"""How many ULP of its largest element an array may be off by, with no more questions asked."""
_SLACK = 16
"""How many times the effect of moved inputs a difference may be."""
_NUMERIC = (np.ndarray, np.generic, bool, int, float, complex)
_ABSENT = object()


def differences(
    label: str, python: Any, compiled: Any, moved: Sequence[Any] = (), depth: int = 0
) -> Iterator[str]:
    """Describe each difference that the results of slightly `moved` runs do not explain.

    Only their spread counts. They may well agree with Python where the compiled code is wrong.
    """
    if python is compiled or depth > _MAX_DEPTH:
        return
    is_steady = len({*map(_form, moved)}) <= 1
    if _form(python) != _form(compiled):
        if is_steady:
            yield f"{label} is {_form(compiled)}, where Python's is {_form(python)}"
    elif not is_steady:
        return
    elif isinstance(python, _NUMERIC):
        yield from _numeric(label, np.asarray(python), np.asarray(compiled), moved)
    elif (parts := _parts(python)) is not None:
        theirs, others = _parts(compiled) or {}, [_parts(x) or {} for x in moved]
        for key, part in parts.items():
            rest = [x.get(key, _ABSENT) for x in others]
            yield from differences(label + key, part, theirs.get(key, _ABSENT), rest, depth + 1)
    elif isinstance(python, str | bytes | set | slice | range) and python != compiled:
        yield f"{label} is {compiled!r}, where Python's is {python!r}"


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, tuple | list):
        return {f"[{i}]": item for i, item in enumerate(value)}
    if isinstance(value, dict):
        return {f"[{key!r}]": item for key, item in value.items()}
    fields = None if callable(value) else getattr(value, "__dict__", None)
    return None if fields is None else {f".{name}": item for name, item in fields.items()}


def _form(value: Any) -> str:
    if value is _ABSENT:
        return "absent"
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    name = type(value).__name__
    return f"of type {name}" + (
        f" and length {len(value)}" if isinstance(value, tuple | list | dict) else ""
    )


def _numeric(label: str, python: Any, compiled: Any, moved: Sequence[Any]) -> Iterator[str]:
    wrong = _differs(python, compiled)
    if python.dtype.kind in "fc" and wrong.any():
        with np.errstate(all="ignore"):
            allowed = _ROUNDING * np.finfo(python.dtype).eps * _largest(compiled)
            allowed += _SLACK * max([_largest(x - moved[0]) for x in moved], default=0)
            wrong &= ~(abs(python - compiled) <= allowed)
        is_unstable = any((np.isfinite(x) != np.isfinite(moved[0])).any() for x in moved)
    else:
        is_unstable = any(_differs(np.asarray(x), moved[0]).any() for x in moved)
    if wrong.any() and not is_unstable:
        index = tuple(map(int, np.argwhere(wrong)[0]))
        place = f"{label}{list(index)}" if index else label
        yield f"{place} is {compiled[index]}, where Python's is {python[index]}"


def _differs(x: Any, y: Any) -> Any:
    return (x != y) & ((x == x) | (y == y))


def _largest(x: Any) -> float:
    return float(np.max(abs(x), initial=0, where=np.isfinite(x)))
