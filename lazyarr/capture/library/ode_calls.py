"""`solve_ivp` and `odeint` inside a transform. Outside one they are left to SciPy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyarr.api.arrays import captures, operands
from lazyarr.api.arrays.array import Kind, wrap
from lazyarr.api.callback import required
from lazyarr.capture.context import CannotCapture, current, refuse
from lazyarr.capture.library.row_format import LibraryCall
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.protocol import Symbolic, of, opened
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.graph import parameter, tracing
from lazyarr.ir.node import Spec
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import close_over

_LEAST_RTOL = 100 * float(np.finfo(float).eps)
_ODEINT_TOLERANCE = 1.49012e-8


def _floats(value: Any) -> Any:
    array = operands.as_array(value)
    if array.dtype.kind == "c":
        refuse("it solves a complex differential equation: split it into its two parts")
    return wrap(array.astype(FLOAT64)._node)


def _solver(
    call: LibraryCall, rates: Callable[[Any, Any], Any], method: str, span: Any, limits: Any
) -> Callable[[Any], Any]:
    """Trace `rates`. Return what gives the states at some times, which are in order."""
    from lazyarr.control.odes import explicit, implicit

    y0: Any = _floats(call.named["y0"])
    y0 = y0.reshape(1) if method == "odeint" and not y0.ndim else y0
    if y0.ndim != 1 or not y0.size:
        refuse(f"the first state under `{call.name}` is no vector")
    if method not in explicit.METHODS + implicit.METHODS:
        refuse(f"`solve_ivp` is not compiled with the method {method!r}")
    with captures.capturing(borrow=False), tracing(call.name) as trace:
        t, y = parameter(Spec((), FLOAT64), trace), parameter(Spec((len(y0),), FLOAT64), trace)
        found = _floats(rates(wrap(t, Kind.WEAK), wrap(y)))
        if found.size not in (1, y.size):
            refuse(f"the function under `{call.name}` gives {found.size} rates for {y.size} states")
        system, constants = close_over(trace, [t, y], [broadcast(found.reshape(-1)._node, y.shape)])
    rtol, atol, first_step, max_step = map(_floats, limits)
    rtol, atol = (np.broadcast_to(x, y0.shape) for x in (np.maximum(rtol, _LEAST_RTOL), atol))
    is_valid = (atol >= 0).all() & (first_step >= 0) & (max_step > 0)
    y0 = required(y0, is_valid, f"{call.name} needs positive tolerances and steps")
    solution = (explicit if method in explicit.METHODS else implicit).solution

    def at(times: Any) -> Any:
        if times.ndim != 1 or not times.size:
            refuse(f"the times under `{call.name}` are no vector")
        inputs = [operands.as_node(x) for x in (y0, *span, times, rtol, atol, first_step, max_step)]
        return wrap(solution([*inputs, *constants], system, method))

    return at


def _require_transform(call: LibraryCall) -> None:
    if not current().is_transformed:
        raise CannotCapture(f"it calls scipy.integrate.{call.name}", is_certain=True)


def _given(call: LibraryCall, name: str, default: Any) -> Any:
    return default if call.named.get(name) is None else call.named[name]


def odeint(call: LibraryCall) -> Any:
    _require_transform(call)
    named, times = call.named, _floats(call.named["t"])
    extras = _given(call, "args", ())
    if named.get("full_output") or times.ndim != 1 or not isinstance(extras, tuple):
        refuse("`odeint` is compiled for a vector of times, a tuple `args`, and no `full_output`")

    def rates(t: Any, y: Any) -> Any:
        point = (t, y) if named.get("tfirst") else (y, t)
        return current().call_back(named["func"], (*point, *extras), {})

    steps = np.diff(times)
    is_ordered: Any = (steps >= 0).all() | (steps <= 0).all()
    times = required(times, is_ordered, "the times of odeint must only rise, or only fall")
    limit = _floats(named.get("hmax", 0))
    limits = [_given(call, name, _ODEINT_TOLERANCE) for name in ("rtol", "atol")]
    limits += [0, np.where(limit > 0, limit, math.inf)]
    return _solver(call, rates, "odeint", (times[0], times[-1]), limits)(times)


def solve_ivp(call: LibraryCall) -> Any:
    _require_transform(call)
    named, span = call.named, _floats(call.named["t_span"])
    method = named.get("method", "RK45")
    if named.get("events") is not None or span.shape != (2,) or method == "odeint":
        refuse("`solve_ivp` is compiled for a span of two times, and without `events`")
    if isinstance(method, type) and method.__module__.startswith("scipy.integrate"):
        method = method.__name__

    def rates(t: Any, y: Any) -> Any:
        y = y[:, None] if named.get("vectorized") else y
        extras = of(_given(call, "args", ())).iterate()
        return current().call_back(named["fun"], (t, y, *extras), {})

    defaults = {"rtol": 1e-3, "atol": 1e-6, "first_step": 0, "max_step": math.inf}
    limits = [_given(call, *pair) for pair in defaults.items()]
    at, sign = _solver(call, rates, method, tuple(span), limits), np.sign(span[1] - span[0])
    if named.get("t_eval") is None:
        path = at(span)
        fields: dict[str, Any] = {"t": _Ends(span, 0), "y": _Ends(path.T, 1)}
    else:
        times = _floats(named["t_eval"])
        is_valid = (np.diff(times) * sign > 0).all() | (sign == 0)
        is_valid &= ((times >= span.min()) & (times <= span.max())).all()
        path = at(required(times, is_valid, "`t_eval` must be sorted, and lie within `t_span`"))
        fields = {"t": times, "y": path.T}
    success: Any = ~np.isnan(path[-1]).any()
    fields["success"] = wrap(success._node, Kind.WEAK)
    fields["status"] = wrap((success - 1)._node, Kind.WEAK)
    dense = Intrinsic(functools.partial(_interpolated, at, sign))
    return _Solution(fields | {"sol": dense if named.get("dense_output") else None})


def _interpolated(at: Callable[[Any], Any], sign: Any, t: Any) -> Any:
    """The solver takes the same steps again."""
    times = _floats(opened(t))
    if not times.ndim:
        return at(times[None])[0]
    order = np.argsort(times * sign)
    return at(times[order])[np.argsort(order)].T


@dataclass(eq=False)
class _Solution(Symbolic):
    fields: dict[str, Any]
    description = "the result of `solve_ivp`"

    def attribute(self, name: str) -> Any:
        return self.fields[name] if name in self.fields else super().attribute(name)

    def item(self, key: Any) -> Any:
        return self.attribute(key)


@dataclass(eq=False)
class _Ends(Symbolic):
    """An array with an item for each step of the solver. It holds only the first and last."""

    array: Any
    axis: int
    description = "the steps of `solve_ivp`, of which only the ends are known without `t_eval`"

    def attribute(self, name: str) -> Any:
        if name != "T":
            return super().attribute(name)
        return _Ends(self.array.T, self.array.ndim - 1 - self.axis)

    def iterate(self) -> Any:
        return map(self.item, range(len(self.array))) if self.axis else super().iterate()

    def item(self, key: Any) -> Any:
        keys = [*key] if type(key) is tuple else [key]
        keys = (
            [slice(None)] * (self.array.ndim - len(keys) + 1) + keys[1:] if keys[0] is ... else keys
        )
        if len(keys) > self.array.ndim or not all(type(x) in (int, slice) for x in keys):
            return super().item(key)
        step = keys[self.axis] if self.axis < len(keys) else slice(None)
        if step not in (0, -1, slice(None)):
            return super().item(key)
        part = self.array[tuple(keys)]
        dropped = sum(type(x) is int for x in keys[: self.axis])
        return part if type(step) is int else _Ends(part, self.axis - dropped)
