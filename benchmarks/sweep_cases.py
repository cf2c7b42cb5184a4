"""How the sweep calls each function. One that is not listed here takes a single array."""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import lazyarr as xp


class Case(NamedTuple):
    name: str
    layout: str
    call: Callable
    """Takes NumPy or lazyarr, and then the inputs."""
    inputs: list
    writes: bool = False
    essence: Callable = lambda result: result
    """Gives the part of a result that the two libraries must agree on."""


def names(text):
    return set(text.split())


# These read no elements, or give undefined ones.
NO_WORK = names("""
    broadcast_shapes can_cast empty empty_like finfo iinfo iscomplexobj isdtype isrealobj isscalar
    may_share_memory ndim result_type shape shares_memory size vectorize
""")
# The length of their result depends on the values, so they evaluate and call NumPy's routine.
NOT_TRACEABLE = names("nonzero unique_all unique_counts unique_inverse unique_values from_dlpack")
# A view costs nothing, so each result is multiplied.
VIEWS = names("""
    array_split asanyarray asarray ascontiguousarray atleast_1d atleast_2d atleast_3d
    broadcast_arrays broadcast_to diag diagonal dsplit expand_dims flip fliplr flipud hsplit
    linalg.diagonal linalg.matrix_transpose matrix_transpose moveaxis permute_dims ravel real
    reshape rollaxis rot90 split squeeze swapaxes transpose unstack vsplit
""")
WRITERS = names("copyto fill_diagonal put put_along_axis putmask")
TAPS = np.linspace(0, 1, 9)


def each(text, call):
    return dict.fromkeys(text.split(), call)


# `f` is the function, `x` and `y` are floats in (0, 1), and `k` is integers from 1 to 8.
WHOLE = {
    **each(
        "allclose append array_equal broadcast_arrays copyto dot inner isclose linalg.matmul "
        "linalg.tensordot linalg.vecdot matmul tensordot vdot vecdot",
        lambda f, x, y, k: f(x, y),
    ),
    **each("block column_stack dstack hstack vstack", lambda f, x, y, k: f([x, y])),
    **each("array_split hsplit split vsplit", lambda f, x, y, k: f(x, [3])),
    **each("convolve correlate", lambda f, x, y, k: f(x.ravel(), TAPS)),
    **each("cross linalg.cross", lambda f, x, y, k: f(triples(x), triples(y))),
    **each("eye identity tri", lambda f, x, y, k: f(len(x))),
    **each("indices ones zeros", lambda f, x, y, k: f(x.shape)),
    **each("arange fft.fftfreq fft.rfftfreq", lambda f, x, y, k: f(x.size)),
    **each("linspace logspace", lambda f, x, y, k: f(0, 1, x.size)),
    **each("kron linalg.outer meshgrid outer", lambda f, x, y, k: f(x[0], y[0])),
    **each("diagflat vander", lambda f, x, y, k: f(x[0])),
    **each("moveaxis swapaxes", lambda f, x, y, k: f(x, 0, 1)),
    **each("full_like pad tile", lambda f, x, y, k: f(x, 2)),
    **each("expand_dims rollaxis", lambda f, x, y, k: f(x, 1)),
    **each("broadcast_to resize", lambda f, x, y, k: f(x, (2, *x.shape))),
    **each("linalg.lstsq linalg.solve", lambda f, x, y, k: f(tame(x), y[0, : len(tame(x))])),
    **each(
        "linalg.cholesky linalg.cond linalg.det linalg.eig linalg.eigh linalg.eigvals "
        "linalg.eigvalsh linalg.inv linalg.matrix_rank linalg.pinv linalg.qr linalg.slogdet "
        "linalg.svd linalg.svdvals",
        lambda f, x, y, k: f(tame(x)),
    ),
    "apply_along_axis": lambda f, x, y, k: f(np.sum, 1, x.reshape(len(x), -1)[:50]),
    "astype": lambda f, x, y, k: f(x, np.float32),
    "bincount": lambda f, x, y, k: f(k.ravel(), minlength=9),
    "choose": lambda f, x, y, k: f(k & 1, [x, y]),
    "clip": lambda f, x, y, k: f(x, 0.2, 0.8),
    "digitize": lambda f, x, y, k: f(x, TAPS),
    "dsplit": lambda f, x, y, k: f(x[None], [3]),
    "einsum": lambda f, x, y, k: f("ij,ij->i", x, y),
    "fill_diagonal": lambda f, x, y, k: f(x, 2),
    "fromfunction": lambda f, x, y, k: f(operator.add, x.shape),
    "full": lambda f, x, y, k: f(x.shape, 2.0),
    "histogram2d": lambda f, x, y, k: f(x.ravel(), y.ravel()),
    "interp": lambda f, x, y, k: f(x, TAPS, TAPS**2),
    "isin": lambda f, x, y, k: f(k, np.arange(0, 200, 2)),
    "ix_": lambda f, x, y, k: f(k.ravel())[0] * 2,
    "lexsort": lambda f, x, y, k: f([x, k]),
    "linalg.matrix_power": lambda f, x, y, k: f(x, 3),
    "linalg.multi_dot": lambda f, x, y, k: f([x, y, x[0]]),
    "piecewise": lambda f, x, y, k: f(x, [x < 0.5], [np.sqrt, np.square]),
    "polyval": lambda f, x, y, k: f(TAPS, x),
    "put": lambda f, x, y, k: f(x, k, 2),
    "putmask": lambda f, x, y, k: f(x, k > 4, y),
    "ravel_multi_index": lambda f, x, y, k: f((k, k), (9, 9)),
    "reshape": lambda f, x, y, k: f(x, -1),
    "searchsorted": lambda f, x, y, k: f(np.linspace(0, 1, 2000), x),
    "select": lambda f, x, y, k: f([k < 3, k > 6], [x, y]),
    "unravel_index": lambda f, x, y, k: f(k, (3, 3)),
    "unstack": lambda f, x, y, k: f(x[:8]),
    "where": lambda f, x, y, k: f(k > 4, x, y),
}
ALONG = {
    **each("concat concatenate stack", lambda f, x, y, k, axis: f([x, y], axis=axis)),
    **each(
        "argpartition delete nanpercentile partition percentile repeat roll",
        lambda f, x, y, k, axis: f(x, 3, axis=axis),
    ),
    **each("nanquantile quantile", lambda f, x, y, k, axis: f(x, 0.3, axis=axis)),
    "insert": lambda f, x, y, k, axis: f(x, 3, 0.5, axis=axis),
    "put_along_axis": lambda f, x, y, k, axis: f(x, k, 2, axis),
    "take": lambda f, x, y, k, axis: f(x, np.arange(x.shape[axis])[::-1], axis=axis),
    "take_along_axis": lambda f, x, y, k, axis: f(x, k, axis),
}
# What NumPy leaves open: the order within a partition, and the signs and order of factors.
ESSENCE = {
    **each("partition argpartition", lambda result, axis: np.take(result, 3, axis)),
    **each("linalg.eigh linalg.qr linalg.svd", lambda result, axis: list(map(np.abs, result))),
    "linalg.lstsq": lambda result, axis: result[0],
    "linalg.eig": lambda result, axis: np.sort(result[0].real),
    "linalg.eigvals": lambda result, axis: np.sort(result.real),
}


def triples(x):
    return x[:, : x.shape[1] // 3 * 3].reshape(-1, 3)


def tame(x):
    """Return a positive definite corner of `x`, small enough for work that grows as its cube."""
    corner = x[: len(x) // 4, : len(x) // 4]
    return (corner + corner.T) / len(x) + np.diag(np.linspace(1, 2, len(corner)))


def shared_names():
    for prefix, ours, theirs in [
        ("", xp, np),
        ("fft.", xp.fft, np.fft),
        ("linalg.", xp.linalg, np.linalg),
    ]:
        for name in ours.__all__:
            if name[0] != "_" and name in vars(theirs) and inspect.isfunction(getattr(ours, name)):
                yield prefix + name


def recipe(name):
    """Return a function of the library's function and the inputs, and whether it takes an axis."""
    theirs = operator.attrgetter(name)(np)
    if name in WHOLE or name in ALONG:
        return (WHOLE | ALONG)[name], name in ALONG
    if isinstance(theirs, np.ufunc):
        if any(types.startswith("d") for types in theirs.types):
            return lambda f, x, y, k: f(*(x, y)[: theirs.nin]), False
        return lambda f, x, y, k: f(*(k, k)[: theirs.nin]), False
    takes_axis = (
        name not in VIEWS and "axis" in inspect.signature(operator.attrgetter(name)(xp)).parameters
    )
    return lambda f, x, y, k, **axis: f(x, **axis), takes_axis


def run(name, call, options, module, *inputs):
    result = call(operator.attrgetter(name)(module), *inputs, **options)
    if name not in VIEWS:
        return result
    return [2 * view for view in result] if isinstance(result, tuple | list) else 2 * result


def make_inputs(shape, order="C"):
    rng = np.random.default_rng(0)
    arrays = rng.random(shape), rng.random(shape), rng.integers(1, 9, shape)
    return [np.asarray(x, order=order) for x in arrays]


def function_cases(size):
    side, edge = math.isqrt(size), round(size ** (1 / 3))
    squares = {f"{order} order": make_inputs((side, side), order) for order in "CF"}
    shapes = {"tall": (size // 10, 10), "wide": (10, size // 10), "cubic": (edge,) * 3}
    solids = {label: make_inputs(shape) for label, shape in shapes.items()}
    for name in sorted(set(shared_names()) - NO_WORK - NOT_TRACEABLE):
        call, takes_axis = recipe(name)
        needs_axis = name in ALONG or name.startswith("cumulative")
        layouts = [(label, x, 1 if needs_axis else None) for label, x in squares.items()]
        for label, x in solids.items() if takes_axis else ():
            layouts += [(f"{label}, axis {axis}", x, axis) for axis in range(x[0].ndim)]
        for layout, inputs, axis in layouts:
            program = functools.partial(run, name, call, {} if axis is None else {"axis": axis})
            essence = functools.partial(ESSENCE.get(name, lambda result, axis: result), axis=axis)
            yield Case(name, layout, program, inputs, name in WRITERS, essence)


def add_to_columns(m, a, columns):
    for _ in range(10):
        a[:, columns] += 1


def sample_cases(size):
    """Yield short programs, each of which stands for a kind of work."""
    rng, side = np.random.default_rng(0), 2 ** round(math.log2(size) / 2)
    u, k = rng.random((2, side, side))
    knots = np.sort(rng.random(2000))
    samples = {
        "percentile": (lambda m, x: m.percentile(x, [5, 50, 95]), rng.random(3 * size)),
        "columns": (add_to_columns, u, np.arange(0, side, 100)),
        "fortran": (lambda m, a, b: a * 2 + b, u.T, k.T),
        "spectral": (
            lambda m, u, k: m.fft.irfft2(m.fft.rfft2(u * u) * m.exp(-k)),
            u,
            k[:, : side // 2 + 1].copy(),
        ),
        "interp": (lambda m, *args: m.interp(*args), rng.random(size), knots, np.sin(knots)),
        "median": (lambda m, x: m.median(x, axis=1), rng.random((size // 5, 9))),
        "powers": (lambda m, r: m.sum(r**-12 - r**-6), 1 + rng.random(size)),
    }
    for name, (call, *inputs) in samples.items():
        yield Case(f"sample.{name}", str(inputs[0].shape), call, inputs, call is add_to_columns)


def cases(size):
    yield from sample_cases(size)
    yield from function_cases(size)
