"""Where outside values come from, and the flat function that fetches and checks them at a call.

Reading `self.rate` as a float gives these lines, in which `k0` and `k1` are constants:

    v0 = args[0]
    if not (type(v0) is k0): return MISS
    v1 = v0.rate
    if not (type(v1) is k1): return MISS

No text of the user's enters the code, but for attribute names that are plain identifiers.
"""

import keyword
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from lazyarr.ir.equality import exact_equality


@exact_equality
class Source(NamedTuple):
    """How a call finds one outside value."""

    variable: str
    """Its name in the generated function."""
    label: str
    """What the user would call it, such as `self.layers[0].w`."""
    is_argument: bool = False
    """Whether it is an argument, or lies in one's tuples, lists, dicts and dataclasses."""
    is_in_list: bool = False


class Sources:
    """The generated function's reads and guards, in the order in which capture met them."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {}
        self.loans: str | None = None
        """The variable that holds the generators that a run borrows."""
        self._constants: dict[int, str] = {}
        self.variables: dict[str, str] = {}
        """By the expression that each is read with."""
        self._labels: dict[str, str] = {}
        self.guards: dict[str, bool] = {}
        """For each condition, whether it is all that decides."""

    def constant(self, value: Any) -> str:
        """Return the name under which the generated code knows `value`."""
        if id(value) not in self._constants:
            name = self._constants[id(value)] = f"k{len(self._constants)}"
            self.namespace[name] = value
        return self._constants[id(value)]

    def fixed(self, value: Any, label: str) -> Source:
        """Return the source of an object that is the same at every call."""
        self._labels.setdefault(self.constant(value), label)
        return Source(self.constant(value), label)

    def read(self, expression: str, label: str, *, is_argument: bool = False) -> Source:
        """Have each call evaluate `expression`, which must have no effects."""
        if expression not in self.variables:
            variable = self.variables[expression] = f"v{len(self.variables)}"
            self.lines.append(f"{variable} = {expression}")
            self._labels[variable] = label
        return Source(self.variables[expression], label, is_argument)

    def derived(self, function: Any, source: Source) -> Source:
        """Have each call evaluate `function(value)`, which must have no effects."""
        return self.read(f"{self.constant(function)}({source.variable})", source.label)

    def attribute(self, source: Source, name: str) -> str:
        """Return the expression for an attribute."""
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f"{source.variable}.{name}"
        return f"getattr({source.variable}, {self.constant(name)})"

    def spelled(self, expression: str) -> str:
        """Return an expression of the generated code in the user's words."""

        def word(match: re.Match[str]) -> str:
            value = self.namespace.get(match[0])
            if isinstance(value, str | int | tuple):
                return repr(value)
            return self._labels.get(match[0], "globals()" if type(value) is dict else match[0])

        return re.sub(r"(?<!\.)\b[vk]\d+\b", word, expression)

    def guard(self, condition: str, otherwise: str = "return MISS") -> None:
        """Let the trace serve only the calls for which `condition` holds."""
        if condition not in self.guards:
            self.guards[condition] = otherwise == "return MISS"
            self.lines.append(f"if not ({condition}): {otherwise}")

    def guard_identity(self, source: Source, value: Any) -> None:
        if source.variable != self.constant(value):
            self.guard(f"{source.variable} is {self.constant(value)}")

    def guard_distinct(self, expressions: Collection[str]) -> None:
        """Require that no two of these are the same object."""
        if len(expressions) == 2:
            self.guard(" is not ".join(expressions))
        elif len(expressions) > 2:
            ids = ", ".join(map("id({})".format, expressions))
            self.guard(f"len({{{ids}}}) == {len(expressions)}")

    def guard_type(self, source: Source, kind: type) -> None:
        self.guard(f"type({source.variable}) is {self.constant(kind)}")
