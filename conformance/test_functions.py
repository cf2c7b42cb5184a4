"""Every function that is not elementwise, on every dtype, against array-api-strict.

A row of `CALLS` gives a function's arguments as constants or strategies. `Data` stands for an
array and `DTYPE` for its dtype: each example is run with all that the reference accepts.
"""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import lazyarr
from conformance.reference import (
    DTYPES,
    differing,
    effort,
    evaluated,
    from_reference,
    special_values,
)
from conformance.test_elementwise import ARITY
from conformance.test_names import FUNCTIONS, lookup

DTYPE = object()


class Data(NamedTuple):
    shape: tuple
    values: str = "special"
    """With extremes and NaN ("special"), or else "small", "sorted" or positive "definite"."""
    dtype: str | None = None

    def make(self, rng, dtype):
        dtype = np.dtype(self.dtype or dtype)
        values = rng.integers(-4 * (dtype.kind != "u"), 5, self.shape).astype(dtype)
        if dtype.kind in "fc":
            values += rng.choice([0, 0.1, 0.5], self.shape)
        if dtype.kind == "c":
            values += 1j * rng.integers(-2, 3, self.shape)
        if self.values == "definite":
            values = values @ values.conj().mT + np.eye(self.shape[-1], dtype=dtype) * 50
        if self.values == "sorted":
            values = np.sort(values)
        if self.values == "special":
            special = rng.choice(special_values(dtype), self.shape)
            values = np.where(rng.random(self.shape) < 0.3, special, values)
        return np.asarray(values)


class Named(NamedTuple):
    dtype: str


def one_of(*choices):
    return st.sampled_from(choices)


def call(*args, ulps=0, only=None, **kwargs):
    """`ulps` is relative to the largest result. `only` limits the kinds of dtype."""
    args = [arg if isinstance(arg, st.SearchStrategy) else st.just(arg) for arg in args]
    kwargs = {k: v if isinstance(v, st.SearchStrategy) else st.just(v) for k, v in kwargs.items()}
    return st.tuples(st.tuples(*args), st.fixed_dictionaries(kwargs), st.just((ulps, only)))


X, ROW, CUBE = Data((3, 4)), Data((4,)), Data((2, 3, 4))
SMALL, SMALL_CUBE = Data((3, 4), "small"), Data((2, 3, 4), "small")
SQUARES, VECTORS = Data((2, 3, 3), "definite"), Data((2, 3), "small")
ANY = one_of(X, Data(()), Data((0, 4)))
MAYBE_EMPTY = one_of(SMALL, Data((0, 4), "small"))
SHAPE = one_of((3, 4), (), 0)
FLAG = one_of(True, False)
AXIS = one_of(1, 0, -1, -2)
AXES = one_of(1, None, -2, (0, 1), ())
OFFSET = one_of(1, 0, -1, 5, -4)
NORM = one_of("ortho", "backward", "forward")
BOUND = st.floats(-50, 50)

CALLS = {
    # Creation
    "arange": call(st.integers(0, 9), st.integers(0, 40), one_of(3, 1), dtype=DTYPE, only="iuf")
    | call(BOUND, BOUND, one_of(0.7, -0.3), dtype=DTYPE, only="f"),
    "asarray": call(ANY, copy=one_of(True, None, False)) | call([[True], [False]], dtype=DTYPE),
    "empty": call((0, 3), dtype=DTYPE),
    "empty_like": call(Data((3, 0))),
    "eye": call(3, one_of(4, None, 0), k=OFFSET, dtype=DTYPE),
    "from_dlpack": call(ANY),
    "full": call(SHAPE, one_of(True, False), dtype=DTYPE),
    "full_like": call(ANY, one_of(True, False)),
    "linspace": call(
        BOUND, one_of(7.3, -0.0), one_of(7, 0, 1), endpoint=FLAG, dtype=DTYPE, only="fc"
    ),
    "meshgrid": call(ROW, Data((3,)), Data((2,)), indexing=one_of("xy", "ij")),
    **dict.fromkeys(["ones", "zeros"], call(SHAPE, dtype=DTYPE)),
    **dict.fromkeys(["ones_like", "zeros_like"], call(ANY)),
    **dict.fromkeys(["tril", "triu"], call(one_of(CUBE, X), k=OFFSET)),
    # Data types, elementwise and indexing
    "astype": call(Data((3, 4), dtype="int16"), DTYPE)
    | call(X, one_of(Named("bool"), Named("complex64"))),
    "clip": call(X, one_of(1, None), one_of(3, None)) | call(X, min=ROW) | call(X, max=ROW),
    "take": call(X, one_of(np.array([2, -1, 0, 2]), np.array([], int)), axis=AXIS),
    "take_along_axis": call(X, np.arange(12).reshape(3, 4) % 5 - 2, axis=AXIS),
    # Manipulation
    "broadcast_arrays": call(X, one_of(ROW, Data((2, 1, 1)))),
    "broadcast_to": call(ROW, one_of((3, 4), (0, 4), (4,))),
    "concat": call([X, X], axis=one_of(1, 0, None)) | call([X, Data((0, 4))]),
    "expand_dims": call(X, one_of((0, -1), 1, -3)),
    "flip": call(X, axis=AXES),
    "moveaxis": call(CUBE, 0, -1) | call(CUBE, (0, 1), (2, 0)),
    "permute_dims": call(CUBE, one_of((1, 2, 0), (-1, 1, 0))),
    "repeat": call(X, one_of(2, 0, np.array([3])), axis=one_of(1, 0, None))
    | call(X, np.array([2, 0, 1]), axis=0),
    "reshape": call(X, one_of((2, -1), (12,)), copy=one_of(None, True, False)),
    "roll": call(X, OFFSET, axis=one_of(1, None, (0, 1))) | call(X, (1, -1), axis=(1, 0)),
    "squeeze": call(Data((1, 4, 1)), one_of((0, 2), 0, -1)),
    "stack": call([X, X], axis=one_of(1, 0, -1)),
    "tile": call(X, one_of((2, 1, 2), (2,), (0, 1), ())),
    "unstack": call(X, axis=AXIS),
    # Searching, sets and sorting
    **dict.fromkeys(["argmax", "argmin"], call(X, axis=one_of(1, 0, None), keepdims=FLAG)),
    "count_nonzero": call(X, axis=AXES, keepdims=FLAG),
    "nonzero": call(one_of(X, Data((0, 4)))),
    "searchsorted": call(Data((9,), "sorted"), X, side=one_of("right", "left"), only="iuf"),
    "where": call(Data((3, 1), dtype="bool"), X, ROW),
    "isin": call(X, one_of(Data((40,)), ROW, Data((0,)))),  # the reference ignores `invert`
    **dict.fromkeys(["unique_all", "unique_counts", "unique_inverse"], call(ANY)),
    "unique_values": call(Data((3, 4), "small")),
    **dict.fromkeys(["argsort", "sort"], call(SMALL, axis=AXIS, descending=FLAG)),
    # Statistics and utilities
    **dict.fromkeys(
        ["cumulative_prod", "cumulative_sum"],
        call(MAYBE_EMPTY, axis=AXIS, include_initial=FLAG, ulps=8),
    ),
    **dict.fromkeys(["max", "min", "all", "any"], call(X, axis=AXES, keepdims=FLAG)),
    **dict.fromkeys(["prod", "sum"], call(MAYBE_EMPTY, axis=AXES, keepdims=FLAG, ulps=16)),
    "mean": call(MAYBE_EMPTY, axis=AXES, keepdims=FLAG, ulps=16),
    **dict.fromkeys(
        ["std", "var"],
        call(SMALL, axis=one_of(1, 0, None), correction=one_of(1, 0, 0.5), keepdims=FLAG, ulps=16),
    ),
    "diff": call(X, axis=AXIS, n=one_of(2, 1, 6), prepend=one_of(X, None), append=one_of(None, X)),
    # Linear algebra
    **dict.fromkeys(
        ["matmul", "linalg.matmul"],
        call(
            one_of(SMALL_CUBE, Data((4,), "small")),
            one_of(Data((4, 3), "small"), Data((4,), "small")),
            ulps=64,
        ),
    ),
    **dict.fromkeys(["matrix_transpose", "linalg.matrix_transpose"], call(CUBE)),
    **dict.fromkeys(
        ["tensordot", "linalg.tensordot"],
        call(SMALL_CUBE, SMALL, axes=one_of(2, 0, ((2,), (-1,))), ulps=64),
    ),
    **dict.fromkeys(
        ["vecdot", "linalg.vecdot"], call(SMALL_CUBE, SMALL, axis=one_of(-1, -2), ulps=64)
    ),
    "linalg.cholesky": call(SQUARES, upper=FLAG, ulps=64),
    "linalg.cross": call(VECTORS, Data((3,), "small"), ulps=64),
    **{
        f"linalg.{name}": call(SQUARES, ulps=256)
        for name in ["det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "slogdet"]
    },
    "linalg.diagonal": call(CUBE, offset=OFFSET),
    "linalg.matrix_norm": call(
        SMALL_CUBE, keepdims=FLAG, ord=one_of("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf), ulps=64
    ),
    "linalg.matrix_power": call(SQUARES, one_of(3, 0, -2), ulps=256),
    "linalg.matrix_rank": call(SMALL_CUBE, rtol=one_of(0.4, None), only="fc"),
    "linalg.outer": call(Data((4,), "small"), Data((3,), "small"), ulps=4),
    "linalg.pinv": call(SMALL_CUBE, rtol=one_of(0.4, None), ulps=1024, only="fc"),
    "linalg.qr": call(SMALL_CUBE, mode=one_of("reduced", "complete"), ulps=256),
    "linalg.solve": call(SQUARES, one_of(SMALL_CUBE, Data((3,), "small")), ulps=256),
    "linalg.svd": call(SMALL_CUBE, full_matrices=FLAG, ulps=1024),
    "linalg.svdvals": call(SMALL_CUBE, ulps=64),
    "linalg.trace": call(SMALL_CUBE, offset=OFFSET, ulps=16),
    "linalg.vector_norm": call(
        SMALL,
        axis=one_of(1, None, (0, 1)),
        keepdims=FLAG,
        ord=one_of(2, 1, 0, 3, -1, np.inf, -np.inf),
        ulps=64,
    ),
    # Fourier transforms
    **{
        f"fft.{name}": call(SMALL, n=one_of(6, None, 3), axis=AXIS, norm=NORM, ulps=64)
        for name in ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
    },
    **{
        f"fft.{name}": call(
            SMALL_CUBE, s=one_of((3, 6), None), axes=one_of((2, 0), (-2, -1)), norm=NORM, ulps=64
        )
        for name in ["fftn", "ifftn", "rfftn", "irfftn"]
    },
    **dict.fromkeys(
        ["fft.fftfreq", "fft.rfftfreq"],
        call(one_of(7, 4, 1), d=one_of(0.3, 1.0), dtype=DTYPE, ulps=2, only="f"),
    ),
    **dict.fromkeys(["fft.fftshift", "fft.ifftshift"], call(X, axes=one_of(None, 0, (-1,)))),
}
# These return no array, and are compared in test_names.py or below.
DESCRIPTIONS = {
    "__array_namespace_info__",
    "broadcast_shapes",
    "can_cast",
    "finfo",
    "iinfo",
    "isdtype",
    "result_type",
}


def argument(xp, value, rng, dtype):
    if isinstance(value, Data):
        return xp.asarray(value.make(rng, dtype))
    if isinstance(value, np.ndarray):
        return xp.asarray(value)
    if isinstance(value, list):
        return [argument(xp, item, rng, dtype) for item in value]
    if value is DTYPE or isinstance(value, Named):
        return getattr(xp, dtype.name if value is DTYPE else value.dtype)
    return value


@pytest.mark.parametrize("name", CALLS)
def test_function(name, backend):
    @effort(backend)
    @given(CALLS[name], st.integers(0, 2**32))
    def check(example, seed):
        args, kwargs, (ulps, only) = example

        def run(xp, dtype):
            rng = np.random.default_rng(seed)
            result = lookup(xp, name)(
                *(argument(xp, value, rng, dtype) for value in args),
                **{key: argument(xp, value, rng, dtype) for key, value in kwargs.items()},
            )
            # Their order is left open, and ours is sorted.
            return (
                xp.asarray(np.sort(np.from_dlpack(result))) if name == "unique_values" else result
            )

        wanted = from_reference(run, [dtype for dtype in DTYPES if dtype.kind in (only or "biufc")])
        results = [run(lazyarr, dtype) for dtype in wanted]
        for result, reference in zip(results, wanted.values()):
            assert getattr(result, "_fields", None) == getattr(reference, "_fields", None)
        for dtype, actuals, expecteds in zip(
            wanted, evaluated(results), evaluated(wanted.values())
        ):
            for actual, expected in zip(actuals, expecteds, strict=True):
                scale = ulps and np.abs(expected).max(initial=1, where=np.isfinite(expected))
                signed = not ulps and name not in ("max", "min", "clip")
                wrong = differing(actual, expected, ulps=ulps, scale=scale, signed_zeros=signed)
                assert not wrong.any(), f"{dtype}: {actual} should be {expected}"

    check()


@given(mutually_broadcastable_shapes(num_shapes=3, min_side=0))
def test_broadcast_shapes(shapes):
    assert lazyarr.broadcast_shapes(*shapes.input_shapes) == shapes.result_shape


def test_no_function_is_left_out():
    assert {*CALLS, *ARITY, *DESCRIPTIONS} == set(FUNCTIONS)
