"""Lengths that differ from call to call, as polynomials over symbols.

A `Length` stands wherever an `int` does in a shape, and knows its value at the present call. Sums,
products and quotients stay symbolic. A comparison is answered by the present values, and its answer
becomes a *condition* of the `Symbols`. Any other use, such as `range(n)` or `1 / n`, makes the
value itself a condition. So code that was written for integers takes the path that it would take
for those integers, and what it makes serves every call that meets the conditions.

Only hashing differs: two forms that happen to have one value are two keys.
"""

from __future__ import annotations

import math
import operator
import struct
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from lazyarr.ir.dtypes import DType

_T = TypeVar("_T")

Monomial = tuple[int, ...]
"""The numbers of the atoms that it multiplies, from the largest. An atom is a symbol, or a
function of other lengths, such as a quotient."""
Terms = tuple[tuple[Monomial, int], ...]
"""Monomials with their coefficients, from the largest."""

_Call = tuple[Callable[..., int], Sequence[int]]

_INTEGERS = (int, np.integer)


class Symbols:
    """The symbols of one trace or plan, and the conditions under which that holds."""

    def __init__(self) -> None:
        self.sources: list[str] = []
        """For each symbol, the expression by which its owner finds it at a call."""
        self._atoms: list[int | _Call] = []
        """The position of a symbol among `sources`, or a function and its operands."""
        self._values: list[int] = []
        self._derived: dict[tuple[Any, ...], Length] = {}
        self._ranges: dict[Terms, tuple[float, float]] = {}
        self._excluded: dict[Terms, set[int]] = {}
        self._decisions: list[tuple[Callable[..., Any], Any]] = []
        self._is_closed = False

    def new(self, value: int, source: str) -> Length:
        self.sources.append(source)
        return self._atom(len(self.sources) - 1, value)

    def _atom(self, definition: int | _Call, value: int) -> Length:
        self._atoms.append(definition)
        self._values.append(value)
        return Length(self, (((len(self._atoms) - 1,), 1),), value)

    def derived(self, function: Callable[..., int], *operands: int) -> Length:
        key = function, *map(_terms, operands)
        if key not in self._derived:
            self._derived[key] = self._atom((function, operands), function(*map(hint, operands)))
        return self._derived[key]

    def close(self) -> None:
        """From now on, a question that the conditions leave open is an error."""
        self._is_closed = True

    def _check_open(self) -> None:
        if self._is_closed:
            raise AssertionError("a length was examined after its conditions had been written")

    def assume(self, length: Length, low: float, high: float) -> None:
        """Make it a condition that `length` lies in `[low, high]`, as it does now."""
        terms, factor, offset = _normalised(length.terms)
        low, high = (low - offset, high - offset) if factor > 0 else (offset - high, offset - low)
        low = low if low == -math.inf else -(-low // abs(factor))
        high = high if high == math.inf else high // abs(factor)
        old_low, old_high = self._ranges.get(terms, (-math.inf, math.inf))
        if low > old_low or high < old_high:
            self._check_open()
            self._ranges[terms] = max(low, old_low), min(high, old_high)

    def assume_nonzero(self, length: Length) -> None:
        terms, factor, offset = _normalised(length.terms)
        root, rest = divmod(-offset, factor)
        low, high = self._ranges.get(terms, (-math.inf, math.inf))
        if not rest and low <= root <= high and root not in self._excluded.get(terms, ()):
            self._check_open()
            self._excluded.setdefault(terms, set()).add(root)

    def assume_result(self, function: Callable[..., Any], result: Any) -> None:
        """Make it a condition that `function` gives `result`. It takes what evaluates a length."""
        self._check_open()
        self._decisions.append((function, result))

    def fixed(self) -> list[bool]:
        """Return, for each symbol, whether the conditions leave it only its present value."""
        ranges = (self._ranges.get((((i,), 1),), (0, 1)) for i in self._symbols())
        return [low == high for low, high in ranges]

    def lengths(self) -> list[Length]:
        return [Length(self, (((i,), 1),), self._values[i]) for i in self._symbols()]

    def _symbols(self) -> list[int]:
        return [i for i, atom in enumerate(self._atoms) if isinstance(atom, int)]

    def evaluator(self, values: Sequence[int]) -> Callable[[Length], int]:
        """Return what gives a length for these `values` of the symbols, which may be lengths."""
        known: dict[int, int] = {}

        def atom(number: int) -> int:
            if number not in known:
                definition = self._atoms[number]
                if isinstance(definition, int):
                    known[number] = values[definition]
                else:
                    known[number] = derived(definition[0], *map(evaluate, definition[1]))
            return known[number]

        def evaluate(length: int) -> int:
            if type(length) is not Length or length.symbols is not self:
                return length
            return sum([math.prod(map(atom, m), start=c) for m, c in length.terms])

        return evaluate

    def function(self, lengths: Any) -> Callable[..., Any]:
        """Return a quick function from the values of the symbols to those of nested tuples."""
        names: dict[Terms, str] = {}

        def spelled(x: Any) -> str:
            if isinstance(x, tuple):
                return f"({''.join([spelled(item) + ', ' for item in x])})"
            return names.setdefault(x.terms, f"f{len(names)}") if type(x) is Length else str(int(x))

        result = spelled(lengths)
        lines = [f"{name} = {_text(terms)}" for terms, name in names.items()]
        return self._generated(list(names), [*lines, f"return {result}"])  # type: ignore[no-any-return]

    def test(self) -> Callable[..., bool]:
        """Return a quick function that says whether values of the symbols meet the conditions."""
        forms, tests = list({**self._ranges, **self._excluded}), ["True"]
        for terms in forms:
            low, high = self._ranges.get(terms, (-math.inf, math.inf))
            if terms in self._ranges:
                left = f"{low} <= " if low > -math.inf else ""
                tests.append(left + _text(terms) + (f" <= {high}" if high < math.inf else ""))
            if excluded := [x for x in self._excluded.get(terms, ()) if low <= x <= high]:
                tests.append(f"{_text(terms)} not in {tuple(excluded)}")
        holds: Callable[..., bool] = self._generated(forms, [f"return {' and '.join(tests)}"])
        if not self._decisions:
            return holds
        return lambda *values: holds(*values) and self._decides_alike(values)

    def _decides_alike(self, values: Sequence[int]) -> bool:
        evaluate = self.evaluator(values)
        return all(function(evaluate) == result for function, result in self._decisions)

    def _generated(self, forms: Sequence[Terms], body: list[str]) -> Any:
        """Return a function of the symbols whose `body` can use the atoms of `forms`."""
        used = {i for terms in forms for monomial, _ in terms for i in monomial}
        lines: list[str] = []
        names: dict[str, Any] = {}
        for i, atom in reversed(list(enumerate(self._atoms))):
            if i in used and not isinstance(atom, int):
                operands = list(map(_terms, atom[1]))
                used.update(i for terms in operands for monomial, _ in terms for i in monomial)
                names[f"function{i}"] = atom[0]
                lines.append(f"n{i} = function{i}({', '.join(map(_text, operands))})")
        # Only values that fail some other condition can make an atom raise.
        text = "def at({}):\n try:\n  {}\n except Exception:\n  return False"
        parameters = ", ".join(f"n{i}" for i in self._symbols())
        source = text.format(parameters, "\n  ".join([*reversed(lines), *body]))
        exec(compile(source, __file__ + " (generated)", "exec"), names)
        return names.pop("at")


def _terms(number: int) -> Terms:
    return number.terms if type(number) is Length else (((), int(number)),) if number else ()


def _varies(terms: Terms) -> bool:
    return bool(terms and terms[0][0])


def _text(terms: Terms) -> str:
    products = ([str(c)] * (c != 1 or not m) + [f"n{i}" for i in m] for m, c in terms)
    return " + ".join(map("*".join, products)) or "0"


def _normalised(terms: Terms) -> tuple[Terms, int, int]:
    """Split a form into `factor * simplest + offset`, so that its likes share their conditions."""
    terms, offset = (terms, 0) if terms[-1][0] else (terms[:-1], terms[-1][1])
    factor = math.gcd(*[c for _, c in terms]) * (1 if terms[0][1] > 0 else -1)
    return terms if factor == 1 else tuple([(m, c // factor) for m, c in terms]), factor, offset


def hint(number: int) -> int:
    """Return the present value, with no condition. Nothing that is kept may depend on it."""
    return number.hint if type(number) is Length else int(number)


def _symbols_of(a: int, b: int) -> Symbols:
    first, *others = (x.symbols for x in (a, b) if type(x) is Length)
    if others and others[0] is not first:
        raise AssertionError("the lengths belong to different traces")
    return first


def _collected(symbols: Symbols, sums: dict[Monomial, int]) -> int:
    terms = tuple(sorted([term for term in sums.items() if term[1]], reverse=True))
    value = sum([math.prod([symbols._values[i] for i in m], start=c) for m, c in terms])
    return Length(symbols, terms, value) if _varies(terms) else value


def _sum(a: int, b: Any, sign: int = 1) -> int:
    sums = dict(_terms(a))
    for monomial, coefficient in _terms(b):
        sums[monomial] = sums.get(monomial, 0) + sign * coefficient
    return _collected(_symbols_of(a, b), sums)


def _difference(a: int, b: int) -> int:
    return _sum(a, b, -1)


def _product(a: int, b: int) -> int:
    sums: dict[Monomial, int] = {}
    for first, c in _terms(a):
        for second, d in _terms(b):
            monomial = tuple(sorted(first + second, reverse=True))
            sums[monomial] = sums.get(monomial, 0) + c * d
    return _collected(_symbols_of(a, b), sums)


def _quotient(a: int, b: int) -> int:
    """Divide as polynomials are divided. Only the quotient of what is left needs an atom."""
    symbols, whole = _symbols_of(a, b), 0
    if b <= 0:
        return -a // -b if b else hint(a) // 0
    (leading, divisor), *_ = _terms(b)
    while term := next((x for x in _terms(a) if _divides(leading, divisor, *x)), None):
        monomial = list(term[0])
        for atom in leading:
            monomial.remove(atom)
        part = _collected(symbols, {tuple(monomial): term[1] // divisor})
        whole, a = whole + part, a - part * b
    if type(b) is not Length:
        return whole + (symbols.derived(operator.floordiv, a, b) if type(a) is Length else a // b)
    # An index is split by strides: `(3 n - 1) // n` must be 2 for the result to be affine.
    carry = hint(a) // hint(b)
    if (carry == 0 or (carry == -1 and hint(whole))) and 0 <= a - carry * b < b:
        return whole + carry
    return whole + symbols.derived(operator.floordiv, a, b)


def _divides(monomial: Monomial, coefficient: int, other: Monomial, multiple: int) -> bool:
    return not multiple % coefficient and all(other.count(i) >= monomial.count(i) for i in monomial)


def _remainder(a: int, b: int) -> int:
    return a - a // b * b


def _power(a: int, b: int) -> Any:
    return math.prod([a] * b) if type(b) is int and 0 <= b <= 8 else int(a) ** int(b)


def _shifted(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda a, b: function(a, 1 << int(b))


def _operators(plain: Any, symbolic: Callable[[int, int], Any] | None = None) -> tuple[Any, Any]:
    """Return the plain and the reflected method of an operator."""

    def apply(a: Any, b: Any, other: Any) -> Any:
        if symbolic and (type(other) is Length or isinstance(other, _INTEGERS)):
            return symbolic(a, b)
        if isinstance(other, (Length, *_INTEGERS, float, complex, tuple, list)):
            return plain(*(int(x) if type(x) is Length else x for x in (a, b)))
        return NotImplemented

    return lambda self, other: apply(self, other, other), lambda self, x: apply(x, self, x)


def _comparison(plain: Callable[[Any, Any], bool]) -> Any:
    below, at, above = (plain(x, 0) for x in (-1, 0, 1))

    def compare(self: Length, other: Any) -> Any:
        if isinstance(other, float | np.floating):
            if not math.isfinite(other):
                return plain(0, other)
            numerator, denominator = float(other).as_integer_ratio()
            return plain(self * denominator, numerator)
        if type(other) is not Length and not isinstance(other, _INTEGERS):
            return NotImplemented
        gap = 0 if other is self else _sum(self, other, -1)
        if type(gap) is not Length:
            return plain(gap, 0)
        answer = plain(gap.hint, 0)
        if below == above == answer:
            gap.symbols.assume_nonzero(gap)
        else:
            low = -math.inf if below == answer else 0 if at == answer else 1
            gap.symbols.assume(gap, low, math.inf if above == answer else 0 if at == answer else -1)
        return answer

    return compare


class Length(int if TYPE_CHECKING else object):  # type: ignore[misc]
    """To a type checker it is an `int`. It is none, so that no C code can read it unseen."""

    __slots__ = ("hint", "symbols", "terms")

    def __init__(self, symbols: Symbols, terms: Terms, hint: int) -> None:
        self.symbols, self.terms, self.hint = symbols, terms, hint

    __add__, __radd__ = _operators(operator.add, _sum)
    __sub__, __rsub__ = _operators(operator.sub, _difference)
    __mul__, __rmul__ = _operators(operator.mul, _product)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, _quotient)
    __mod__, __rmod__ = _operators(operator.mod, _remainder)
    __divmod__, __rdivmod__ = _operators(divmod, lambda a, b: (a // b, a % b))
    __pow__, __rpow__ = _operators(operator.pow, _power)
    __lshift__, __rlshift__ = _operators(operator.lshift, _shifted(operator.mul))
    __rshift__, __rrshift__ = _operators(operator.rshift, _shifted(operator.floordiv))
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __lt__, __le__, __eq__ = map(_comparison, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_comparison, (operator.gt, operator.ge, operator.ne))

    def __hash__(self) -> int:
        return hash((id(self.symbols), self.terms))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> int:
        return _product(self, -1)

    def __pos__(self) -> int:
        return self

    def __abs__(self) -> int:
        return -self if self < 0 else self

    def bit_length(self) -> int:
        bits = self.hint.bit_length()
        self.symbols.assume(abs(self), 1 << bits >> 1, (1 << bits) - 1)  # type: ignore[arg-type]
        return bits

    def __index__(self) -> int:
        self.symbols.assume(self, self.hint, self.hint)
        return self.hint

    def __repr__(self) -> str:
        return repr(int(self))

    def __format__(self, specification: str) -> str:
        return format(int(self), specification)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        plain = (int(x) if type(x) is Length else x for x in inputs)
        return getattr(ufunc, method)(*plain, **kwargs)


def same(a: int, b: int) -> int:
    """Return `b`, which has the present value of `a`, and make that a condition."""
    if a != b:
        raise AssertionError("the lengths differ")
    return b


def derived(function: Callable[..., int], *numbers: int) -> int:
    """Return `function(*numbers)` as a length, with no condition. It is called for each value."""
    symbols = next((x.symbols for x in numbers if type(x) is Length), None)
    if symbols is None or function is operator.floordiv:
        return function(*numbers)
    return symbols.derived(function, *numbers)


def larger(a: int, b: int) -> int:
    """Return `max(a, b)`, for where the larger may change from call to call."""
    return derived(max, a, b) if type(a - b) is Length else max(a, b)


def _float_bits(number: int, itemsize: int) -> int:
    return int.from_bytes(
        struct.pack("f" if itemsize == 4 else "d", number), sys.byteorder, signed=True
    )


def as_word(length: Length, dtype: DType) -> int:
    """Return the 64 bits that hold `length` as an int64 or a float."""
    return derived(_float_bits, length, dtype.itemsize) if dtype.kind == "f" else length


def decided(function: Callable[..., _T], *numbers: int) -> _T:
    """Return `function(*numbers)`, whose result alone becomes a condition.

    It is for a choice among a few options, by arithmetic that would make conditions of all values.
    """
    symbols = next((x.symbols for x in numbers if type(x) is Length), None)
    if symbols is None:
        return function(*numbers)
    result = function(*map(hint, numbers))
    symbols.assume_result(lambda evaluate: function(*map(evaluate, numbers)), result)
    return result


class Span:
    """A `range` whose bounds are lengths. Python's own would fix them, and so does `len`."""

    __slots__ = ("length", "start", "step", "stop")

    def __init__(self, start: int, stop: int, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step
        reach = stop - start if step > 0 else start - stop
        self.length = (reach - 1) // abs(step) + 1 if reach > 0 else 0

    def __len__(self) -> int:
        return int(self.length)

    def __bool__(self) -> bool:
        return bool(self.length)

    def __iter__(self) -> Any:
        return (self.start + i * self.step for i in range(self.length))

    def __contains__(self, position: int) -> bool:
        steps, rest = divmod(position - self.start, self.step)
        return 0 <= steps < self.length and not rest

    def __getitem__(self, item: Any) -> Any:
        return part_of(self, item)  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Span | range) or self.length != length_of(other):  # type: ignore[arg-type]
            return False
        return not self or (
            self.start == other.start and (self.length == 1 or self.step == other.step)
        )

    def __hash__(self) -> int:
        return hash((self.start, self.length, self.step))

    def __repr__(self) -> str:
        return repr(range(self.start, self.stop, self.step))


RANGES = (range, Span)


def span(start: int, stop: int | None = None, step: int = 1) -> range:
    """Do what `range` does, for lengths too."""
    if stop is None:
        return Span(0, start, 1) if type(start) is Length else range(start)  # type: ignore[return-value]
    if Length in (type(start), type(stop), type(step)):
        return Span(start, stop, step)  # type: ignore[return-value]
    return range(start, stop, step)


def length_of(positions: range) -> int:
    return len(positions) if type(positions) is range else positions.length


def as_length(number: Any) -> int:
    """Do what `operator.index` does, but leave a length as it is."""
    return number if type(number) is Length else operator.index(number)


def part_of(positions: range, item: Any) -> Any:
    """Return `positions[item]` for an integer or a slice, which may hold lengths."""
    bounds = (item.start, item.stop, item.step) if type(item) is slice else (item,)
    if type(positions) is range and Length not in map(type, bounds):
        return positions[item]
    count = length_of(positions)
    if type(item) is not slice:
        if not -count <= (item := as_length(item)) < count:
            raise IndexError("range object index out of range")
        return positions.start + positions.step * (item + count if item < 0 else item)
    step = 1 if item.step is None else as_length(item.step)
    if not step:
        raise ValueError("slice step cannot be zero")
    low, high = (0, count) if step > 0 else (-1, count - 1)

    def position(bound: Any, default: int) -> int:
        if bound is not None:
            bound = as_length(bound)
            default = max(low, bound + count) if bound < 0 else min(bound, high)
        return positions.start + positions.step * default

    start, stop = map(position, bounds, (low, high) if step > 0 else (high, low))
    return span(start, stop, positions.step * step)
