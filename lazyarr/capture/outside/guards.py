"""Where outside values come from and what is assumed of them, as records that print as Python.

Reading `self.rate` as a float gives these lines, in which `k0` and `k1` are constants:

    v0 = args[0]
    if not (type(v0) is k0): return MISS
    v1 = v0.rate
    if not (type(v1) is k1): return MISS

No text of the user's enters the code, but for attribute names that are plain identifiers.
"""

from __future__ import annotations

import keyword
import re
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

from lazyarr.ir.equality import exact_equality

Word = Callable[[Any], str]


class Expression:
    """What a call can evaluate without effects. Operands are others, sources, or constants."""

    template: ClassVar[str]
    can_change = True
    """Whether it may have another value later in the same call, so that a pause looks again."""

    def __init__(self, *operands: Any) -> None:
        self.operands = operands

    def spelled(self, word: Word) -> str:
        return self.template.format(*map(word, self.operands))

    def on_failure(self, word: Word) -> str:
        """Return what a call does if this guard does not hold."""
        return "return MISS"

    def __repr__(self) -> str:
        return self.spelled(_in_users_words)


@exact_equality
class Source(NamedTuple):
    """How a call finds one outside value."""

    expression: Expression | None
    """None for an object that is the same at every call."""
    variable: str
    """Its name in the generated function."""
    label: str
    """What the user would call it, such as `self.layers[0].w`."""
    is_argument: bool = False
    """Whether it is an argument, or lies in one's tuples, lists, dicts and dataclasses."""
    is_in_list: bool = False

    @property
    def is_fixed(self) -> bool:
        return self.expression is None


def _in_users_words(operand: Any) -> str:
    if type(operand) is Source:
        return operand.label or "globals()"
    if isinstance(operand, Expression):
        return repr(operand)
    return operand.__name__ if isinstance(operand, type) else reprlib.repr(operand)


class _Literal(Expression):
    def spelled(self, word: Word) -> str:
        return repr(self.operands[0])


def _literal(value: Any) -> Any:
    """A small integer has one spelling, whichever object it is."""
    return _Literal(value) if type(value) is int and abs(value) < 2**64 else value


class PassedArgument(Expression):
    """An argument, by its position or keyword."""

    can_change = False

    def spelled(self, word: Word) -> str:
        (place,) = self.operands
        return f"args[{place}]" if type(place) is int else f"kwargs[{word(place)}]"


class Attribute(Expression):
    def spelled(self, word: Word) -> str:
        owner, name = self.operands
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f"{word(owner)}.{name}"
        return f"getattr({word(owner)}, {word(name)})"


class Item(Expression):
    def spelled(self, word: Word) -> str:
        owner, key = self.operands
        return f"{word(owner)}[{word(_literal(key))}]"


class ResultOf(Expression):
    """A call of a function without effects. It may make a new object each time."""

    can_change = False

    def spelled(self, word: Word) -> str:
        function, *args = map(word, self.operands)
        return f"{function}({', '.join(args)})"


class TypeOf(Expression):
    template = "type({})"


class LengthOf(Expression):
    template = "len({})"


class KeysOf(Expression):
    template = "(*{},)"


class PassesOnly(Expression):
    """The call has so many positional arguments, and these keywords in this order."""

    can_change = False

    def spelled(self, word: Word) -> str:
        count, keywords = self.operands
        rest = f"(*kwargs,) == {word(keywords)}" if keywords else "not kwargs"
        return f"len(args) == {count} and {rest}"


class Is(Expression):
    template = "{} is {}"


class IsNot(Expression):
    template = "{} is not {}"


class Equals(Expression):
    def spelled(self, word: Word) -> str:
        return " == ".join(word(_literal(x)) for x in self.operands)


class Has(Expression):
    template = "{1} in {0}"


class Lacks(Expression):
    template = "{1} not in {0}"


class Holds(Expression):
    template = "{}"


class Not(Expression):
    template = "not {}"


class AllOf(Expression):
    def spelled(self, word: Word) -> str:
        return " and ".join(map(word, self.operands)) or "True"


class AnyOf(Expression):
    def spelled(self, word: Word) -> str:
        return f"({' or '.join(map(word, self.operands))})"


class Distinct(Expression):
    """No two operands are the same object."""

    def spelled(self, word: Word) -> str:
        words = [*map(word, self.operands)]
        if len(words) == 2:
            return " is not ".join(words)
        return f"len({{{', '.join(map('id({})'.format, words))}}}) == {len(words)}"


class IsInt64(Expression):
    template = f"type({{0}}) is int and {-(2**63)} <= {{0}} < {2**63}"


class HasBytes(Expression):
    template = "{}.tobytes() == {}"
    can_change = False  # a pause takes checksums of the arrays


class HasSignature(Expression):
    """A quick test for NumPy's own, and a full one that also admits lazyarr's and Dask's arrays."""

    template = "{0}"
    can_change = False

    def on_failure(self, word: Word) -> str:
        return f"\n    if not ({word(self.operands[1])}): return MISS\n    is_numpy = False"


class NoneMapped(Expression):
    """None of these arrays is a `np.memmap`, which only the slow test of a signature admits."""

    can_change = False

    def spelled(self, word: Word) -> str:
        kind, *arrays = map(word, self.operands)
        return f"is_numpy or {kind} not in map(type, ({', '.join(arrays)},))"


class Meets(Expression):
    """A test of the values of some symbols, which are given as code."""

    can_change = False

    def spelled(self, word: Word) -> str:
        test, symbols = self.operands
        return f"{word(test)}({', '.join(symbols)})"


class Sources:
    """The reads and guards of one trace, in the order in which capture met them."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {}
        self.reads: dict[str, Source] = {}
        """By the text of the expression, like `guards`."""
        self.guards: dict[str, Expression] = {}
        self.loans: str | None = None
        """The variable that holds the generators that a run borrows."""
        self._order: list[str] = []
        self._constants: dict[int, str] = {}
        self._labels: dict[str, str] = {}

    @property
    def variables(self) -> list[str]:
        return [source.variable for source in self.reads.values()]

    def constant(self, value: Any) -> str:
        """Return the name under which the generated code knows `value`."""
        if id(value) not in self._constants:
            name = self._constants[id(value)] = f"k{len(self._constants)}"
            self.namespace[name] = value
        return self._constants[id(value)]

    def text(self, operand: Any) -> str:
        """Return the code for an expression, a source or a constant."""
        if type(operand) is Source:
            return operand.variable
        if issubclass(type(operand), Expression):
            return operand.spelled(self.text)  # type: ignore[no-any-return]
        return self.constant(operand)

    def fixed(self, value: Any, label: str) -> Source:
        """Return the source of an object that is the same at every call."""
        self._labels.setdefault(self.constant(value), label)
        return Source(None, self.constant(value), label)

    def read(self, expression: Expression, label: str, *, is_argument: bool = False) -> Source:
        """Have each call evaluate `expression`."""
        if (text := self.text(expression)) not in self.reads:
            self.reads[text] = Source(expression, f"v{len(self.reads)}", label)
            self._labels[self.reads[text].variable] = label
            self._order.append(text)
        return Source(expression, self.reads[text].variable, label, is_argument)

    def derived(self, function: Any, source: Source) -> Source:
        return self.read(ResultOf(function, source), source.label)

    def guard(self, condition: Expression) -> None:
        """Let the trace serve only the calls for which `condition` holds."""
        if (text := f"({self.text(condition)})") not in self.guards:
            self.guards[text] = condition
            self._order.append(text)

    def lines(self) -> Iterator[str]:
        """Yield the code that makes the reads and checks the guards."""
        for text in self._order:
            if text in self.guards:
                yield f"if not {text}: {self.guards[text].on_failure(self.text)}"
            else:
                yield f"{self.reads[text].variable} = {text}"

    def spelled(self, text: str) -> str:
        """Return a piece of the generated code, such as a store's target, in the user's words."""

        def word(match: re.Match[str]) -> str:
            value = self.namespace.get(match[0])
            if isinstance(value, str | int | tuple):
                return repr(value)
            return self._labels.get(match[0]) or ("globals()" if type(value) is dict else match[0])

        return re.sub(r"(?<!\.)\b[vk]\d+\b", word, text)
