"""Sharing, order and warnings are NumPy's at run-time shapes, and at the edges of its functions."""

import copy
import warnings

import numpy as np
import pytest
import scipy.linalg as sl
import scipy.special as sp

import lazyarr

CASES = {}


def case(*args):
    return lambda function: CASES.setdefault(function, args)


X = np.array([1.0, -2.0, 3.0, 4.0])
M = np.arange(12.0).reshape(4, 3)
N = np.array([3])  # a bound that only a run knows


@case(np.array([2, 1, 1, 0, 0, 2, 1, 0, 2, 1, 0, 1]))
def argsort_ties(k):
    return np.argsort(k)


@case(M, N)
def contiguous_copy(m, n):
    a = np.ascontiguousarray(m[: n[0], :2])
    a -= a.mean(0)


@case(M, N)
def ordered_copy(m, n):
    a = np.asarray(m[: n[0], :2], order="C")
    a *= 0


@case(np.full((4, 4), 2.0), N)
def matrix_power_copy(m, n):
    a = np.linalg.matrix_power(m[: n[0], : n[0]], n[0])
    a *= 0


@case(np.ones(50), np.array([40]))
def write_to_a_piece(x, n):
    np.split(x[: n[0]], [30])[1][:] = 0
    return x.sum()


@case(M)
def write_through_ravel(m):
    v = m[m[:, 0] > 2]
    v.ravel()[::2] = 0
    return v


@case(M)
def ravel_sees_a_write(m):
    v = m[m[:, 0] > 2]
    r = v.ravel()
    v += 1
    return r.sum()


@case(X + 1j)
def write_through_imag(c):
    v = c[c.real > 0]
    v.imag[:] = 0
    return v


@case(X, N)
def conj_of_reals(x, n):
    a = x[: n[0]].conj()
    a += 1


@case(X)
def imag_of_reals(x):
    return x[x > 0].imag


@case(X)
def masked_log(x):
    return np.log(x[x > 0])


@case(np.array([1.0, np.nan, 3.0]))
def masked_cast(x):
    return x[np.isfinite(x)].astype(int)


@case(np.array([1, 0, 3]))
def masked_division(k):
    return 1 / k[k > 0]


@case(M)
def argwhere_order(m):
    return np.argwhere(m > 6)


@case(M)
def argwhere_order_in_values(m):
    return np.argwhere(m > 6).ravel("K")


@case(np.asfortranarray(M), N)
def concatenate_order(f, n):
    return np.concatenate([f[: n[0]], f[: n[0]]])


@case(M)
def vstack_order_from_c_input(m):
    return np.vstack([m[:, m[0] > 0], m[:, m[0] > 0]])


@case(np.asfortranarray(M), N)
def pad_order(f, n):
    return np.pad(f[: n[0]], 1)


@case(X)
def round_of_bools(x):
    return np.round((x > 2)[x > 0])


@case(X > 0, N)
def conj_of_bools(b, n):
    return b[: n[0]].conj()


@case(np.array([-100, 100], np.int8))
def arange_of_int8(s):
    return len(np.arange(s[0], s[1]))


@case(np.array([-0.0, 1.0]))
def cumsum_of_negative_zero(x):
    return np.signbit(np.cumsum(x[x < 2]))


@case(np.array([np.nan]), np.arange(3))
def empty_full_like(x, k):
    return np.full_like(k[k > 9], x[0])


@case(np.array([]))
def softmax_of_nothing(x):
    return sp.softmax(x)


@case(np.diag([1.0, -np.inf]))
def expm_of_diagonal(a):
    return sl.expm(a)


@case(np.zeros((2, 2)))
def cond_of_zeros(a):
    return np.linalg.cond(a)


@case(X)
def empty_density(x):
    return np.histogram(x, 2, (8, 9), density=True)[0]


@case(X)
def mean_of_empty_slice(x):
    return x[x > 9].mean()


@case(1.5)
def view_of_no_axes(t):
    g = np.array(t)
    return g, g[...]


def shown(x):
    if type(x) is tuple:
        return [*map(shown, x)], x[0] is x[1]
    if type(x) is not np.ndarray:
        return repr(x)
    return repr(x), x.flags.c_contiguous, x.flags.writeable


def outcome(function, args):
    args = copy.deepcopy(args)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = shown(function(*args))
        except ValueError as error:
            result = str(error)
    return result, [*map(shown, args)], {str(x.message) for x in caught}


@pytest.mark.parametrize("function", CASES)
def test_as_in_numpy(function, compiled):
    args = CASES[function]
    is_compiled = function.__name__.startswith(("masked", "argsort", "conj", "cumsum", "mean"))
    assert outcome(lazyarr.jit(function, strict=is_compiled), args) == outcome(function, args)
