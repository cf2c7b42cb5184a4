"""A function whose syntax capture evaluates in place of calling it."""

from __future__ import annotations

import types
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lazyarr.capture.context import CannotCapture, Raised, as_break, current, refuse
from lazyarr.capture.flow import callbacks, scopes, statements
from lazyarr.capture.flow.frames import Closure, Frame
from lazyarr.capture.values.iterator import Cursor
from lazyarr.capture.values.protocol import Arguments, Keywords, Symbolic, of, stored
from lazyarr.ir.trace import recording

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer


@dataclass(eq=False)
class InlinedFunction(Closure, Symbolic):
    defaults: tuple[Any, ...]
    keyword_defaults: Keywords
    wrapped: Any = None
    """The function whose name `functools.wraps` has given it."""
    is_function = is_unique = True

    @property
    def kind(self) -> type:
        return types.FunctionType

    def is_instance(self, kind: Any) -> bool:
        if getattr(kind, "_is_protocol", False):
            refuse(f"whether it is a {kind.__name__} depends on the attributes of a function")
        return super().is_instance(kind)

    def attribute(self, name: str) -> Any:
        if name != "__name__":
            return super().attribute(name)
        return self.definition.name if self.wrapped is None else of(self.wrapped).attribute(name)

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        definition, capture = self.definition, current()
        frame = Frame(self, definition.locals)
        frame.caller, frame.arguments, capture.calling = capture.calling, args, None
        frame.variables.update(self._bound(args, kwargs))
        if definition.is_generator:
            from lazyarr.capture.flow.generators import run_generator

            return Cursor(run_generator(frame, definition.body), runs_users_code=True)
        origin, packages = recording.origin, capture.packages
        if not self.is_builtin:
            capture.packages = [*packages, self.module.partition(".")[0]]
        try:
            return statements.run_function(frame)
        except (CannotCapture, Exception) as error:
            problem = error if isinstance(error, CannotCapture) else as_break(error)
            if origin is not None and not self.is_builtin:
                problem.callers.insert(0, origin)
            raise problem from problem.__cause__
        finally:
            recording.origin, capture.packages = origin, packages

    def _bound(self, args: Arguments, kwargs: Keywords) -> dict[str, Any]:
        """Match arguments to parameters. Python words the error for those that do not match."""
        signature = self.definition.node.args
        names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        by_keyword = {parameter.arg for parameter in (*signature.args, *signature.kwonlyargs)}
        given = dict(zip(names, args))
        rest = {name: value for name, value in kwargs.items() if name not in by_keyword}
        if (
            (len(args) > len(names) and not signature.vararg)
            or (rest and not signature.kwarg)
            or not by_keyword.isdisjoint(given.keys() & kwargs.keys())
        ):
            raise Raised(None)
        given |= {name: value for name, value in kwargs.items() if name in by_keyword}
        values = dict(zip(reversed(names), reversed(self.defaults))) | self.keyword_defaults | given
        if len(values) < len(names) + len(signature.kwonlyargs):
            raise Raised(None)
        if signature.vararg:
            values[signature.vararg.arg] = tuple(map(stored, args[len(names) :]))
        if signature.kwarg:
            values[signature.kwarg.arg] = scopes.born(rest)
        return {name: stored(value) for name, value in values.items()}

    def real_function(self) -> Any:
        function = callbacks.compiled(self)
        function.__defaults__ = tuple(of(x).real_function() for x in self.defaults)
        function.__kwdefaults__ = {
            k: of(x).real_function() for k, x in self.keyword_defaults.items()
        }
        return function

    def make(self, writer: Writer, name: str) -> None:
        if self.wrapped is not None:
            refuse("a function has taken the attributes of another")
        cells = ", ".join(f"{writer.constant(x)}: {cell}" for x, cell in writer.cells(self).items())
        defaults = writer.value((self.defaults, tuple(self.keyword_defaults.items())))
        definition, variables = writer.constant(self.definition), writer.value(self.globals)
        writer.lines.append(
            f"{name} = make_function({definition}, {variables}, {{{cells}}}, *{defaults})"
        )
