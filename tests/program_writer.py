"""Writes random programs, and runs them in NumPy.

Values are small whole numbers, so every order of summation gives the same bits.
"""

import copy
import re
import sys
import textwrap

import numpy as np

LENGTHS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 12, 17, 33, 70]
DTYPES = ["float64"] * 4 + ["float32", "int64", "int32", "int8", "uint8", "complex128", "bool"]
MAX_SIZE = 20_000
_INVALID = (
    TypeError,
    ValueError,
    IndexError,
    OverflowError,
    NameError,
    SyntaxError,
    MemoryError,
    Warning,
)


class Plain:
    """NumPy, with lazyarr's loops and branches in Python. A body writes only to its own copies."""

    def __getattr__(self, name):
        return getattr(np, name)

    def scan(self, step, carry, xs, reverse=False):
        ys = {}
        for i in range(len(xs))[:: -1 if reverse else 1]:
            carry, y = _kept(carry, *step(_copied(carry), xs[i]))
            ys[i] = np.array(y)
        return _copied(carry), np.stack([ys[i] for i in range(len(xs))])

    def while_loop(self, test, step, carry):
        _kept(carry, step(_copied(carry)))  # lazyarr traces it even if it never runs
        while test(carry):
            (carry,) = _kept(carry, step(_copied(carry)))
        return _copied(carry)

    def cond(self, test, if_true, if_false, carry):
        results = [_kept(carry, arm(_copied(carry)))[0] for arm in (if_true, if_false)]
        return _copied(results[0 if test else 1])


def _kept(carry, new, *rest):
    if [(x.shape, x.dtype) for x in carry] != [(x.shape, x.dtype) for x in new]:
        raise TypeError("the carry must keep its shapes and dtypes")
    return new, *rest


def _copied(values):
    return tuple(x.copy() for x in values)


def run_plain(lines, names, writes=True):
    """Return the variables after `lines`, or None if they fail or could round."""
    checks = []

    def check(frame, event, _):
        if event == "return" and frame.f_code.co_filename == "<program>":
            arrays = [x for x in frame.f_locals.values() if isinstance(x, np.ndarray)]
            checks.extend(map(_is_exact, arrays))

    scope, previous, text = {"xp": Plain(), **names}, sys.getprofile(), "\n".join(lines)
    try:
        code = compile(text, "<program>", "exec")
        sys.setprofile(check if "def " in text else previous)
        exec(code, scope)
    except _INVALID:
        return None
    finally:
        sys.setprofile(previous)
    found = {name: x for name, x in scope.items() if isinstance(x, np.ndarray)}
    changed = [x for name, x in found.items() if writes or name not in names]
    return found if all(checks) and all(map(_is_exact, changed)) else None


def _is_exact(x):
    if x.size > MAX_SIZE or x.dtype == np.float16:
        return False
    return np.abs(x if x.dtype.kind in "fc" else x.astype(float)).sum() < 2**22


class Writer:
    """Writes a program line by line, running it in NumPy to learn its shapes."""

    def __init__(self, rng, nesting=0):
        self.rng, self.nesting = rng, nesting
        self.lines, self.prefix, self.carries, self.counters = [], "v", [], []
        self.lengths = rng.choices(LENGTHS, k=3)
        self.dtypes = ["int64"] if rng.random() < 0.25 else DTYPES  # the dtype of positions
        self.twins = []
        """Names of values that are worked out alike from different kinds of operand."""
        self.inputs = {f"x{i}": self.new_input() for i in range(rng.randint(1, 3))}
        self.start = lambda: copies(self.inputs)
        self.names = self.start()

    def new_input(self):
        rng = self.rng
        shape = rng.choices(self.lengths, k=rng.choice([0, 1, 1, 2, 2, 2, 3]))
        while np.prod(shape) > MAX_SIZE:
            shape.pop()
        data = np.random.default_rng(rng.getrandbits(32)).integers(-4, 5, (2, *shape))
        dtype = rng.choice(self.dtypes)
        values = np.asarray(data[0] + 1j * data[1] if "complex" in dtype else data[0]).astype(dtype)
        return values, rng.choice(["C", "C", "C", "F", "reversed", "spaced"])

    def array(self):
        names = list(self.names)
        name = names[-1] if self.rng.random() < 0.4 else self.rng.choice(names)
        return name, self.names[name]

    def like(self, shape):
        """Return an operand that broadcasts to `shape`."""
        fitting = [n for n, x in self.names.items() if _fits(x.shape, shape)]
        if not fitting or self.rng.random() < 0.15:
            return str(self.rng.randint(0, 3))
        return self.rng.choice([n for n in fitting if self.names[n].shape == shape] * 3 + fitting)

    def position(self, length):
        """Return an integer below `length`, which is known only at run time."""
        if self.counters and self.rng.random() < 0.6:
            number = self.rng.choice(self.counters)
        else:
            number = f"xp.sum({self.array()[0]} != 1)"
        position = f"({number} + {self.rng.randint(0, 3)}) % {length}"
        return position if self.rng.random() < 0.7 else f"{position} - {length}"

    def index(self, x, like=None):
        items = []
        for axis, n in enumerate(x.shape):
            choice = self.rng.random()
            if like is not None:
                start = self.rng.randint(0, n - like[axis])
                items.append(f"{start}:{start + like[axis]}")
            elif choice < 0.15 and n:
                items.append(str(self.rng.randrange(-n, n)))
            elif choice < (0.55 if self.counters else 0.3) and n:
                items.append(self.position(n))
            else:
                items.append(
                    self.rng.choice([":", ":", "1:", ":-1", "1:-1", "::2", "1::2", "::-1", ":2"])
                )
        return ", ".join([*items, "..."])

    def expression(self):
        rng, (a, x) = self.rng, self.array()
        b, axis = self.like(x.shape), rng.randrange(max(x.ndim, 1))
        axes = tuple(i for i in range(x.ndim) if rng.random() < 0.5)
        keep = rng.random() < 0.5
        positions = f"xp.arange({rng.choice(LENGTHS)}) * 5 % {max((*x.shape, 1)[axis], 1)}"
        return rng.choice(
            [
                f"{a} {rng.choice('+-*')} {b}",
                f"{a} {rng.choice('+-')} {b} * {self.like(x.shape)}",
                f"({a} * 3 + {b}) % 7",
                f"xp.sqrt(xp.abs({a}) * xp.abs({a}) * xp.ones(())) // 1 - {b}",
                f"xp.where({a} > {b}, {a}, {self.like(x.shape)})",
                f"xp.maximum({a}, {b})",
                f"xp.astype({a} != 1, {rng.choice(self.dtypes)!r})",
                f"{a}[..., None] + {self.array()[0]}",
                f"xp.sum({a}, axis={axes}, keepdims={keep})",
                f"{a} - xp.{rng.choice(['sum', 'max'])}({a}, axis={axis}, keepdims=True)",
                f"xp.{rng.choice(['max', 'min', 'any', 'all'])}({a}, axis={axes}, keepdims={keep})",
                f"xp.argmax({a}, axis={rng.choice([axis, None])})",
                f"xp.cumulative_sum({a}, axis={axis})",
                f"{a} @ {self.array()[0]}",
                f"{a} @ {a}.mT",
                f"{a}.mT @ {a}",
                f"{a}[{self.index(x)}]",
                f"{a}[{self.index(x)}]",
                f"{a}[1:] - {a}[:-1]",
                f"xp.permute_dims({a}, {rng.sample(range(x.ndim), x.ndim)})",
                f"xp.reshape({a}, {self.other_shape(x.shape)}, copy=True)",
                f"xp.broadcast_to({a}, {(rng.choice(self.lengths), *x.shape)}) * 1",
                f"xp.roll({a}, {rng.randint(-2, 2)}, axis={axis}) + {b}",
                f"xp.concat([{a}, {a} * 2, {self.like(x.shape)}][:{2 + keep}], axis={axis})",
                f"xp.stack([{a}, {a} + {b}, {a} * {b}], axis={rng.choice([0, -1])})",
                f"{a}[{':, ' * axis}{positions} - {rng.randint(0, 1)}] * 1",
                f"{a}[{positions}, {positions}] + 1",
                f"xp.sort({a}, axis={axis})",
                f"xp.asarray({a}, copy=True)",
                f"xp.zeros_like({a})",
                f"{a}[{self.index(x)}].copy()",
                f"{a} {rng.choice('+-*')} {self.lookalike(x)}",
                self.lookalike(x),
            ]
        )

    def lookalike(self, x):
        """Return an array with the shape and dtype of `x`, which kernels do not load."""
        counting = f"xp.arange({x.size}).reshape({x.shape})"
        if self.rng.random() < 0.2:
            return f"xp.full({x.shape}, {self.rng.randint(0, 2)}, '{x.dtype}')"
        return counting if x.dtype == np.int64 else f"xp.astype({counting} % 9, '{x.dtype}')"

    def add_twins(self, name):
        """Write one expression twice, with an operand changed, as if to be taken for the same."""
        expression = self.expression()
        if operands := [word for word in re.findall(r"\w+", expression) if word in self.names]:
            old = self.rng.choice(operands)
            twin = re.sub(rf"\b{old}\b", self.lookalike(self.names[old]), expression)
            pair = {f"{name}a": expression, f"{name}b": twin}
            if self.try_line("; ".join(f"{k} = xp.asarray({v})" for k, v in pair.items())):
                self.twins += pair

    def other_shape(self, shape):
        size, result = int(np.prod(shape)), []
        for _ in range(self.rng.randint(0, 2)):
            result.append(self.rng.choice([d for d in range(1, 20) if size % d == 0]))
            size //= result[-1]
        return (*result, size)

    def write(self):
        rng, (a, x) = self.rng, self.array()
        if self.carries and (rng.random() < 0.7 or not x.flags.writeable):
            x = self.names[a := rng.choice(self.carries)]
        index = self.index(x)
        part = eval(f"{a}[{index}]", {"xp": np, **self.names})
        value = self.like(part.shape)
        if part.ndim == x.ndim and rng.random() < 0.5:
            value = f"{a}[{self.index(x, part.shape)}] * 2 + {value}"
        positions = f"xp.arange({rng.choice(LENGTHS)}) * 3 % {max((*x.shape, 1)[0], 1)}"
        return rng.choice(
            [
                f"{a}[{index}] = {value}",
                f"{a}[{index}] = {value}",
                f"{a}[{index}] += {value}",
                f"{a}[{index}][{self.index(part)}] -= 1",
                f"{a}[{index}] = xp.sum({self.array()[0]} != 0) % 5",
                f"{a}[{a} > 1] = 0",
                f"{a}[{positions}] = {a}[({positions})[::-1]] + 1",
                f"xp.add.at({a}, {positions}, xp.ones_like({a}[{positions}]))",
            ]
        )

    def body(self, name, starts, header, counter=None, row=None):
        """Return a function of a tuple of carries, but for its `return`, and its writer."""
        inner = copy.copy(self)
        inner.lines, inner.prefix, inner.nesting = [], f"{name}_", self.nesting - 1
        inner.twins = []
        inner.carries = [f"{name}_c{i}" for i in range(len(starts))]
        inner.counters = [*self.counters, counter] if counter else self.counters
        outer = self.names | ({counter: np.asarray(0)} if counter else {}) | (row or {})

        def start():
            fixed = {name: np.broadcast_to(x, x.shape) for name, x in outer.items()}
            return fixed | {new: np.array(outer[old]) for new, old in zip(inner.carries, starts)}

        inner.start, inner.names = start, start()
        for _ in range(self.rng.randint(1, 4)):
            inner.add_line()
        unpack = [header[1].format(", ".join(inner.carries))]
        # A carry without axes arrives as a scalar, which takes no writes.
        unpack += [f"{c} = xp.asarray({c})" for c in inner.carries if not inner.names[c].ndim]
        lines = "\n".join([*unpack, *inner.lines])
        return f"def {name}({header[0]}):\n{textwrap.indent(lines, '    ')}\n    return ", inner

    def next_carries(self):
        """Return a tuple with the shapes and dtypes of the carries."""
        results = []
        for name in self.carries:
            x = self.names[name]
            alike = [n for n, y in self.names.items() if (y.shape, y.dtype) == (x.shape, x.dtype)]
            total = f"xp.sum({self.array()[0]} != 1)"
            mixed = f"xp.astype(({name} != 2) * {total} % 5, '{x.dtype}')"
            results.append(self.rng.choice([name, name, self.rng.choice(alike), alike[-1], mixed]))
        return ", ".join(results)

    def control_flow(self, name):
        rng = self.rng
        starts = [self.array()[0] for _ in range(rng.randint(1, 3))]
        given, ends = ", ".join(starts), [f"{name}_{c}" for c in "abc"[: len(starts)]]
        found, i, kind = ", ".join(ends), f"{name}_i", rng.choice(["scan", "rows", "while", "cond"])
        rows, table = self.array()
        if kind == "cond":
            arms = [self.body(f"{name}{arm}", starts, ("carry", "{}, = carry")) for arm in "tf"]
            lines = [f"{text}({inner.next_carries()},)" for text, inner in arms]
            test = f"({self.position(2)}) % 2 == 0"
            lines.append(f"{found}, = xp.cond({test}, {name}t, {name}f, ({given},))")
        elif kind == "while":
            text, inner = self.body(f"{name}w", starts, ("carry", f"{i}, {{}} = carry"), i)
            test = f"lambda carry: carry[0] < {self.position(5)}"
            lines = [
                f"{text}({i} + 1, {inner.next_carries()})",
                f"{name}_n, {found} = xp.while_loop({test}, {name}w, (xp.asarray(0), {given}))",
            ]
        else:
            header = (f"carry, {i}", "{}, = carry")
            if kind == "rows" and table.ndim and len(table):
                row = {i: np.asarray(table[0])}
                (text, inner), xs = self.body(f"{name}s", starts, header, row=row), f"{rows}[:6]"
            else:
                text, inner = self.body(f"{name}s", starts, header, i)
                xs = f"xp.arange({rng.randint(1, 6)})"
            call = f"xp.scan({name}s, ({given},), {xs}, reverse={rng.random() < 0.3})"
            lines = [f"{text}({inner.next_carries()},), {inner.array()[0]}"]
            lines.append(f"({found},), {name} = {call}")
        return "\n".join([*lines, *(f"{end} = xp.asarray({end})" for end in ends)])

    def add_line(self):
        name, choice = f"{self.prefix}{len(self.lines)}", self.rng.random()
        if choice < (0.45 if self.carries else 0.25):
            self.try_line(self.write(), writes=True)
        elif self.nesting and choice > 0.75:
            self.try_line(self.control_flow(name))
        elif self.rng.random() < 0.15:
            self.add_twins(name)
        else:
            self.try_line(f"{name} = xp.asarray({self.expression()})")

    def try_line(self, line, writes=False):
        """Add a line if NumPy runs it exactly, and return whether it does."""
        trial = run_plain([line], self.names, writes)
        if trial is not None:
            self.lines.append(line)
            self.names = trial
        elif writes:  # it may have written before it failed
            self.names = run_plain(self.lines, self.start())
        return trial is not None


def _fits(shape, target):
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1]))


def copies(inputs):
    return {name: _laid_out(*spec) for name, spec in inputs.items()}


def _laid_out(values, layout):
    if layout == "reversed" and values.ndim:
        return values[::-1].copy()[::-1]
    if layout == "spaced" and values.ndim:
        return np.repeat(values, 2, axis=-1)[..., ::2]
    return values.copy(order="F" if layout == "F" else "C")
