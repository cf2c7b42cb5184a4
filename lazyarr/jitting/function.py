"""The callable that `jit` returns."""

import functools
import sys
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any, overload

from lazyarr import on_demand
from lazyarr.capture.entry import evaluated
from lazyarr.capture.values.constness import Transparent
from lazyarr.ir.trace import recording
from lazyarr.jitting import depth, failures
from lazyarr.jitting.compiled import REGIONS, Compiled
from lazyarr.jitting.declined import Declined
from lazyarr.jitting.parameters import Parameters

Names = str | Iterable[str]


class Jitted(Transparent):
    """A function that is captured once for each kind of call, and then runs compiled."""

    def __init__(
        self,
        function: Callable[..., Any],
        mutable: Names,
        static: Names,
        strict: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        has_attributes = isinstance(function, types.FunctionType | types.MethodType | Jitted)
        functools.update_wrapper(self, function, updated=("__dict__",) * has_attributes)
        parameters = Parameters(function, static, mutable)
        self._compiled = Compiled(function, parameters, is_thrifty=not strict)
        self._strict = strict
        is_bound = isinstance(function, types.MethodType | functools.partial | staticmethod)
        self._binds = hasattr(type(function), "__get__") and not is_bound
        self._plain_calls = self._plain_thread = 0
        """Those that are under way, and the last thread to have made one."""
        self._rest = 0
        """How many more calls go straight to the function, which has never been compiled."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Every line here counts: a call on small arrays takes about a microsecond.
        if recording.trace is not None:
            return evaluated(self.__wrapped__)(*args, **kwargs)
        if self._rest > 0:
            self._rest -= 1
            function = self.__wrapped__
        else:
            result = self._compiled.latest(args, kwargs)
            # Inside a recursion that runs plain, each level would get a trace of its own.
            if type(result) is Declined and (result.program or not self._is_in_recursion()):
                result = self._compiled.resolve(args, kwargs, result)
            if type(result) is not Declined:
                return result
            if result.is_fault and self._strict:
                raise ValueError("jit(strict=True) has failed to compile") from result.error
            if result.program is not None:
                return failures.run_in_python(self.__wrapped__, args, kwargs, result)
            if self._strict:
                return failures.refuse_or_raise(self.__wrapped__, args, kwargs, result)
            function = self._plain(result)
        self._plain_calls = level = self._plain_calls + 1
        try:
            if level % depth.LEVELS != depth.FIRST_LEVEL:
                return function(*args, **kwargs) if kwargs else function(*args)
            with depth.uncounted(depth.FRAMES):
                return function(*args, **kwargs)
        finally:
            self._plain_calls -= 1

    def _is_in_recursion(self) -> bool:
        return self._plain_calls > 0 and self._plain_thread == threading.get_ident()

    def _plain(self, declined: Declined) -> Any:
        """Return what makes a call that has not run compiled."""
        regions, is_recursive = on_demand.module(REGIONS), self._is_in_recursion()
        self._plain_thread = threading.get_ident()
        if is_recursive or (declined.problem and not self._compiled.history.count):
            self._rest = regions.lend_rest(self.__wrapped__)
        if self._rest > 0:
            return self.__wrapped__
        return regions.in_regions(self.__wrapped__, is_decorated=declined.problem is not None)

    def explain(self, /, *args: Any, profile: bool = False, **kwargs: Any) -> Any:
        """Return what a call with these arguments would do, as an object that prints.

        It has no effects. With `profile`, the plan is run on copies, and each kernel is timed.
        """
        from lazyarr.jitting import explanation  # slow to import

        return explanation.explain(self._compiled, args, kwargs, profile)

    def export(self, /, *examples: Any) -> Any:
        """Return the function as C code for the shapes of `examples`, which needs no Python.

        Its `ctypes` is an `int (*)(void **arrays, void *workspace)` at its `address`.
        """
        from lazyarr.jitting.export import export  # slow to import

        return export(self.__wrapped__, self._compiled.parameters, examples)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return _BoundJitted(self, instance) if instance is not None and self._binds else self

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: Any = sys.modules.get(getattr(self, "__module__", ""))
        for name in self._compiled.name.split("."):
            found = getattr(found, name, None)
        if found is self:  # it has taken the name by which pickle would look for the function
            return str(self._compiled.name)
        parameters = self._compiled.parameters
        options = parameters.mutable, parameters.static, self._strict
        return Jitted, (self.__wrapped__, *options)

    def __repr__(self) -> str:
        return f"<jit of {self.__wrapped__!r}>"


class _BoundJitted(functools.partial[Any]):
    """A jitted function, bound to an instance."""

    func: Jitted

    @property
    def __self__(self) -> Any:
        return self.args[0]

    @property
    def __func__(self) -> Any:
        return self.func

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":  # `inspect.signature` would then count `self`
            raise AttributeError(name)
        return getattr(self.func, name)

    def __eq__(self, other: object) -> bool:
        is_bound = isinstance(other, _BoundJitted | types.MethodType)
        return is_bound and other.__func__ is self.func and other.__self__ is self.__self__  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.func.explain(*self.args, *args, **kwargs)

    def export(self, /, *examples: Any) -> Any:
        return self.func.export(*self.args, *examples)


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    mutable: Names = (),
    static: Names = (),
    strict: bool = False,
) -> Jitted: ...
@overload
def jit(
    *, mutable: Names = (), static: Names = (), strict: bool = False
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    mutable: Names = (),
    static: Names = (),
    strict: bool = False,
) -> Jitted | Callable[[Callable[..., Any]], Jitted]:
    """Return a function that does what `function` does at every call, compiled where it can be.

    Dask arguments give Dask results, lazyarr arguments give lazyarr results, and others give
    NumPy arrays. The result's `explain(*args, profile=False)` says what a call would do.

    Args:
        function: Any callable. Without it, `jit` returns a decorator.
        mutable: The name of a parameter, or several, whose memory may be reused for results and
            scratch. It is not checked for overlap with other arguments, unless `debug` is set.
        static: The name of a parameter, or several, whose numbers are constants. Each of its
            values is traced separately, so it must be hashable.
        strict: Raise a `ValueError` that names the first line that cannot be compiled, in place
            of running it as plain Python.
    """
    if function is None:
        return lambda function: _jitted(function, mutable, static, strict)
    return _jitted(function, mutable, static, strict)  # type: ignore[no-any-return]


def _jitted(function: Any, *options: Any) -> Any:
    """Go inside a descriptor that cannot itself be called, so that decorators work in any order."""
    if isinstance(function, classmethod):
        return type(function)(_jitted(function.__func__, *options))
    if isinstance(function, property):
        return function.getter(_jitted(function.fget, *options))
    if isinstance(function, functools.cached_property):
        return type(function)(_jitted(function.func, *options))
    return Jitted(function, *options)
