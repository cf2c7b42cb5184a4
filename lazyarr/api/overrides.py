"""The front door of each function that has a namesake in NumPy.

A call that ours is not written for still does what NumPy's does. An argument that is a foreign
array gets to give its own answer, and a call in NumPy's spelling is put into ours, or else goes
to NumPy.
"""

import functools
import importlib
import inspect
from collections.abc import Callable
from inspect import Parameter
from types import ModuleType
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch, operands, thin, thin_functions
from lazyarr.api.arrays.array import Array
from lazyarr.api.arrays.foreign import foreign_types, is_labelled
from lazyarr.api.numpy.fallback import adopted
from lazyarr.api.standard.arguments import deliver_exactly
from lazyarr.api.standard.data_types import ScalarType
from lazyarr.api.standard.inspection import Device
from lazyarr.api.standard.ufuncs import Options
from lazyarr.ir.dtypes import DTYPES, NotNumbers
from lazyarr.ir.trace import recording
from lazyarr.nested import found_in

Function = Callable[..., Any]
Call = tuple[tuple[Any, ...], dict[str, Any]]

# Calling one of these asks for the plain values of any array.
_CONVERSIONS = (np.array, np.asarray, np.ascontiguousarray, np.from_dlpack)
# These give views, so as in NumPy they share the memory of a NumPy array.
_VIEWS = {
    *(np.array_split, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays),
    *(np.broadcast_to, np.diagonal, np.dsplit, np.expand_dims, np.flip, np.fliplr, np.flipud),
    *(np.hsplit, np.imag, np.matrix_transpose, np.moveaxis, np.ravel, np.real, np.reshape),
    *(np.rollaxis, np.rot90, np.split, np.squeeze, np.swapaxes, np.transpose, np.unstack),
    *(np.vsplit, np.linalg.diagonal, np.linalg.matrix_transpose),
}
# These choose the class of a result, and no array in the call is foreign.
_ABOUT_CLASSES = ("like", "subok")

thin.OPTIONS.update((ScalarType, Device))


def share(namespace: dict[str, Any], module: ModuleType) -> None:
    """Put a front door on each function in `namespace` that NumPy's `module` has too."""
    doors: dict[tuple[Function, Function], Function] = {}
    for name, ours in list(namespace.items()):
        if name.startswith("_") or not inspect.isfunction(ours) or name not in vars(module):
            continue
        theirs = vars(module)[name]
        if (ours, theirs) not in doors:  # what are aliases in both libraries stay so
            door = doors[ours, theirs] = _front_door(ours, theirs, f"{module.__name__}.{name}")
            door.__module__, door.__qualname__ = namespace["__name__"], name  # for pickle
            if vars(module).get(ours.__name__) is not theirs:
                door.__name__ = name
        namespace[name] = doors[ours, theirs]


def share_with_scipy(namespace: dict[str, Any], module: str) -> None:
    """Leave foreign arrays to SciPy's `module`, which is imported only for them."""

    def front_door(ours: Function, name: str) -> Function:
        @functools.wraps(ours)
        def call(*args: Any, **kwargs: Any) -> Any:
            if (
                not kwargs
                and (found := thin_functions.special_call(module, ours, args)) is not None
            ):
                return found
            if all(map(is_labelled, foreign_types((*args, *kwargs.values())))):
                return ours(*args, **kwargs)
            theirs = getattr(importlib.import_module(module), name)
            return _by_numpy(f"{module}.{name}", theirs, (args, kwargs))

        call.__module__, call.__qualname__ = namespace["__name__"], name
        return call

    namespace.update({name: front_door(namespace[name], name) for name in namespace["__all__"]})


def _front_door(ours: Function, theirs: Function, name: str) -> Function:
    converts, own = theirs in _CONVERSIONS, ours
    if theirs in _VIEWS:
        ours = _sharing(ours)

    def door(*args: Any, **kwargs: Any) -> Any:
        if converts and not kwargs.get("subok"):
            foreign = foreign_types([kwargs["like"]]) if "like" in kwargs else []
        else:
            foreign = foreign_types((*args, *kwargs.values()) if kwargs else args)
        if foreign and not _drops_labels(theirs, foreign, (args, kwargs)):
            try:
                return _by_numpy(name, theirs, (args, kwargs))
            except (TypeError, ValueError):  # pandas has no `keepdims`, for one
                if len(foreign) > 1 or not _has_plain_values(foreign[0], (args, kwargs)):
                    raise
        try:
            return ours(*args, **kwargs)
        except NotNumbers:
            if not dispatch.may_leave_to_numpy((args, kwargs)):
                raise
            return _by_numpy(name, theirs, (args, kwargs))
        except TypeError as error:
            if _takes(ours, theirs, (args, kwargs)) or not _takes(theirs, None, (args, kwargs)):
                raise
            mismatch = f"{name} with these arguments ({error})"
        return _respelled(ours, theirs, mismatch, (args, kwargs))

    call = functools.wraps(ours)(thin_functions.in_front_of(door, own, theirs))
    for method in dispatch.UFUNC_METHODS:
        if hasattr(ours, method) and hasattr(theirs, method):
            pair = getattr(ours, method), getattr(theirs, method)
            setattr(call, method, _front_door(*pair, f"{name}.{method}"))
    return call


def _sharing(ours: Function) -> Function:
    """Return `ours`, which takes one array first or only arrays, but sharing NumPy's."""
    takes_many = ours.__code__.co_argcount == 0

    @functools.wraps(ours)
    def call(*args: Any, **kwargs: Any) -> Any:
        count = len(args) if takes_many else 1
        return ours(*map(operands.for_viewing, args[:count]), *args[count:], **kwargs)

    return call


def _drops_labels(theirs: Function, foreign: list[type], call: Call) -> bool:
    """Return whether the call computes on the plain values of labelled arrays.

    In a trace, an elementwise function does if it has no labels to align, and so does any with
    traced operands.
    """
    if not all(map(is_labelled, foreign)):
        return False
    if theirs is np.astype or not _takes(theirs, None, call):  # NumPy has no answer
        return True
    is_elementwise = isinstance(theirs, np.ufunc) and theirs.signature is None
    if is_elementwise and len(foreign) == 1 and not call[1] and recording.trace is not None:
        return all(map(_holds_numbers, call[0]))
    return bool(dispatch.tracer_among(call))


def _has_plain_values(kind: type, call: Call) -> bool:
    """Return whether the argument of this `kind` is labelled numbers, none of them missing."""
    given = [x for x in (*call[0], *call[1].values()) if type(x) is kind]
    return is_labelled(kind) and any(
        _holds_numbers(x) and not np.isnan(np.asarray(x)).any() for x in given
    )


def _holds_numbers(value: Any) -> bool:
    """Return false for labelled dates, text or nullable numbers, and for sets of arrays."""
    if not is_labelled(type(value)):
        return True
    dtypes = [value.dtype] if hasattr(type(value), "dtype") else getattr(value, "dtypes", [None])
    return all(isinstance(dtype, np.dtype) and dtype in DTYPES for dtype in dtypes)


def _by_numpy(name: str, theirs: Function, call: Call) -> Any:
    answer = dispatch.through_numpy(name, theirs, *call[0], **call[1])
    if isinstance(answer, np.generic) and answer.dtype in DTYPES and found_in(call, Array):
        return operands.as_array(answer)
    return answer if answer is call[1].get("out") else adopted(answer)


def _signature(function: Function) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # before NumPy 2.4, its functions in C have none
        return None


def _takes(function: Function, namesake: Function | None, call: Call) -> bool:
    """Return whether the arguments of `call` fit the signature of `function`, if it has one."""
    if (signature := _signature(function)) is None:
        return True
    try:
        bound = signature.bind(*call[0], **call[1])
    except TypeError:
        return False
    options = bound.kwargs.keys() - signature.parameters.keys()
    return not isinstance(namesake, np.ufunc) or options <= Options.__optional_keys__


def _respelled(ours: Function, theirs: Function, name: str, call: Call) -> Any:
    """Make a call that fits only NumPy's signature.

    `fft(a=x, out=y)` becomes `y[...] = fft(x)`, and `zeros(3, like=x)` becomes `zeros(3)`.
    """
    if (signature := _signature(theirs)) is None:
        return _by_numpy(name, theirs, call)
    parameters = inspect.signature(ours).parameters
    positional = [p for p in parameters.values() if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    places = {key: place for place, key in enumerate(signature.parameters)}
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for key, value in signature.bind(*call[0], **call[1]).arguments.items():
        given = signature.parameters[key]
        is_next = places[key] == len(args) < len(positional)
        if given.kind is Parameter.VAR_POSITIONAL:
            args += value
        elif given.kind is Parameter.VAR_KEYWORD:
            kwargs |= value
        elif key in _ABOUT_CLASSES:
            continue
        elif (
            is_next
            and given.kind < Parameter.KEYWORD_ONLY
            and (key == positional[len(args)].name or positional[len(args)].name not in places)
        ):
            args.append(value)
        elif not _is_default(value, given.default):
            kwargs[key] = value
    out = None if "out" in parameters else kwargs.pop("out", None)
    if not _takes(ours, theirs, (tuple(args), kwargs)) or isinstance(out, tuple):
        return _by_numpy(name, theirs, call)
    return deliver_exactly(ours(*args, **kwargs), out, "same_kind")


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) is str and value == default)
