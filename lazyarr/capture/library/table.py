"""Every function and method of NumPy and SciPy that capture knows. Any other is a break.

To add one, add its name here. Rows are found by name, so the table imports nothing of SciPy.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from lazyarr.capture.library import numpy_calls as ours
from lazyarr.capture.library import ode_calls, quadrature, scipy_calls, scipy_linalg
from lazyarr.capture.library.row_format import Order, Row, by_name

_kept = functools.partial(Row, order=Order.KEPT)
_view = functools.partial(Row, aliases=True)
_own = functools.partial(Row, order=Order.OWN)
_own_view = functools.partial(Row, order=Order.OWN, aliases=True)
_transformed = functools.partial(Row, is_for_transforms=True)
_known = functools.partial(Row, implementation=None)

_SPREAD = "a axis dtype out ddof keepdims where mean correction"
_QUANTILE = "a q axis out | method keepdims weights"
_UFUNC = "*inputs out where dtype casting order axis keepdims"

_NUMPY = {
    # Making arrays
    "arange": _own("start stop step dtype device", ours.arange),
    "array": _kept("object dtype copy order subok ndmin", ours.converted, aliases=True),
    "asarray asanyarray": _kept("a dtype order device copy", ours.converted, aliases=True),
    "ascontiguousarray asfortranarray": _view("a dtype", ours.converted),
    "astype": _view("x dtype copy device", ours.converted),
    "copy": _kept("a order subok"),
    "diag": _view("v k"),
    "diagflat": _kept("v k"),
    "empty": _kept("shape dtype order device", ours.empty),
    "empty_like": _kept("prototype dtype order subok shape device", ours.empty),
    "eye": _kept("N M k dtype order device"),
    "fromfunction": _own("function shape dtype", ours.calling_back),
    "full": _kept("shape fill_value dtype order device"),
    "full_like": _kept("a fill_value dtype order subok shape device"),
    "identity": _kept("n dtype"),
    "indices": _kept("dimensions dtype sparse"),
    "ix_": _view("*vectors"),
    "linspace": Row("start stop num endpoint retstep dtype axis device"),
    "logspace": Row("start stop num endpoint base dtype axis"),
    "meshgrid": _view("*vectors copy sparse indexing"),
    "ones zeros": _kept("shape dtype order | device like"),
    "ones_like zeros_like": _kept("a dtype order subok shape device"),
    "tri": _kept("N M k dtype"),
    "tril triu": _kept("m k"),
    "vander": _kept("x N increasing"),
    # Views
    "array_split split": _own_view("ary indices_or_sections axis", ours.split),
    "atleast_1d atleast_2d atleast_3d broadcast_arrays": _view("*arrays"),
    "broadcast_to": _own_view("array shape"),
    "diagonal": _view("a offset axis1 axis2"),
    "dsplit hsplit vsplit": _own_view("ary indices_or_sections"),
    "expand_dims squeeze": _view("a axis"),
    "flip": _view("m axis"),
    "fliplr flipud": _view("m"),
    "imag real": _own_view("val", ours.complex_part),
    "lib.stride_tricks.sliding_window_view": _own_view("x window_shape axis"),
    "matrix_transpose": _view("x"),
    "moveaxis": _view("a source destination"),
    "ravel": _own_view("a order", ours.reshaped),
    "reshape": _own_view("a shape order copy", ours.reshaped),
    "rollaxis": _view("a axis start"),
    "rot90": _own_view("m k axes"),
    "swapaxes": _view("a axis1 axis2"),
    "transpose": _view("a axes"),
    "unstack": _own_view("x axis"),
    # Joining, picking and rearranging
    "append": _kept("arr values axis"),
    "apply_along_axis": _own("func1d axis arr *args", ours.calling_back),
    "block": _kept("arrays"),
    "choose": _kept("a choices out mode", ours.choose),
    "column_stack dstack": _kept("tup"),
    "concatenate stack": _kept("arrays axis out dtype casting"),
    "delete": Row("arr obj axis"),
    "hstack vstack": _kept("tup dtype casting"),
    "insert": _kept("arr obj values axis"),
    "pad": _kept("array pad_width mode constant_values end_values stat_length reflect_type"),
    "repeat": _kept("a repeats axis"),
    "resize": _kept("a new_shape"),
    "roll": _kept("a shift axis"),
    "select": _kept("condlist choicelist default"),
    "take": _kept("a indices axis out mode"),
    "take_along_axis": _kept("arr indices axis"),
    "tile": _kept("A reps"),
    "where": _kept("condition x y"),
    # Writing
    "copyto": Row("dst src casting where", writes="dst"),
    "fill_diagonal": Row("a val wrap", writes="a"),
    "nan_to_num": _kept("x copy nan posinf neginf", aliases=True, writes="x"),
    "put": Row("a ind v mode", writes="a"),
    "put_along_axis": Row("arr indices values axis", ours.put_along_axis, writes="arr"),
    "putmask": Row("a mask values", writes="a"),
    # Elementwise
    "allclose isclose": _kept("a b rtol atol equal_nan"),
    "angle": _kept("z deg"),
    "around round": _view("a decimals out"),
    "array_equal": Row("a1 a2 equal_nan"),
    "clip": _kept("a a_min a_max out min max"),
    "digitize": _kept("x bins right"),
    "fix isneginf isposinf": _kept("x out"),
    "interp": _kept("x xp fp left right period"),
    "iscomplex isreal sinc": _kept("x"),
    "isin": _kept("element test_elements assume_unique invert kind"),
    "polyval": _kept("p x"),
    # Folds
    "all any": _kept("a axis out keepdims where"),
    "amax amin max min": _kept("a axis out keepdims initial where"),
    "argmax argmin nanargmax nanargmin ptp": _kept("a axis out keepdims"),
    "average": _kept("a axis weights returned keepdims"),
    "corrcoef": Row("x y rowvar dtype"),
    "count_nonzero": _kept("a axis keepdims"),
    "cov": Row("m y rowvar bias ddof fweights aweights dtype", ours.covariance),
    "cumprod cumsum nancumprod nancumsum": _kept("a axis dtype out"),
    "cumulative_prod cumulative_sum": _kept("x axis dtype out include_initial"),
    "mean": _kept("a axis dtype out keepdims where"),
    "nanmax nanmin": _kept("a axis out keepdims initial where", ours.skipping_nans),
    "nanmean": _kept("a axis dtype out keepdims where", ours.skipping_nans),
    "nanprod nansum prod sum": _kept("a axis dtype out keepdims initial where"),
    "nanstd nanvar": _kept(_SPREAD, ours.skipping_nans),
    "std var": _kept(_SPREAD, ours.spread),
    "trace": _kept("a offset axis1 axis2 dtype out"),
    # Differences and products
    "convolve correlate": Row("a v mode"),
    "cross": _kept("a b axisa axisb axisc axis", ours.cross),
    "diff": _view("a n axis prepend append"),
    "dot outer": _kept("a b out", ours.of_arrays),
    "ediff1d": Row("ary to_end to_begin"),
    "einsum": _view("*operands out optimize dtype order"),
    "gradient": _kept("f *spacing axis edge_order"),
    "inner kron vdot": _kept("a b", ours.of_arrays),
    "tensordot": _kept("a b axes", ours.of_arrays),
    "trapezoid": _kept("y x dx axis"),
    "unwrap": _kept("p discont axis period"),
    # Sorting and counting
    "argpartition partition": _kept("a kth axis kind"),
    "argsort": _kept("a axis kind order stable", ours.argsort),
    "bincount": Row("x weights minlength", ours.bincount),
    "histogram": _view("a bins range density weights", ours.finite),
    "histogram2d": _view("x y bins range density weights", ours.finite),
    "lexsort": _kept("keys axis"),
    "median": _kept("a axis out | keepdims"),
    "nanmedian": _kept("a axis out | keepdims", ours.skipping_nans),
    "nanpercentile nanquantile": Row(_QUANTILE, ours.skipping_nans),
    "percentile quantile": Row(_QUANTILE),
    "nonzero": Row("a"),
    "ravel_multi_index": _kept("multi_index dims mode order"),
    "searchsorted": _kept("a v side sorter"),
    "sort": _kept("a axis kind order stable"),
    "unique_all unique_counts unique_inverse": Row("x"),
    "unravel_index": _own("indices shape order"),
    # Questions
    "broadcast_shapes result_type": _own("*args"),
    "can_cast": _own("from_ to casting"),
    "diag_indices_from": _own("arr"),
    "iscomplexobj isrealobj": _own("x"),
    "isscalar": _own("element"),
    "ndim shape": _own("a"),
    "size": _own("a axis"),
    "tril_indices_from triu_indices_from": _own("arr k"),
    # Linear algebra
    "linalg.cholesky": Row("a upper"),
    "linalg.cond": Row("x p", ours.finite),
    "linalg.cross linalg.vecdot": _kept("x1 x2 axis"),
    "linalg.det linalg.inv linalg.slogdet": _kept("a"),
    "linalg.diagonal": _view("x offset"),
    "linalg.eigh linalg.eigvalsh": Row("a UPLO"),
    "linalg.lstsq": Row("a b rcond", ours.least_squares),
    "linalg.matmul linalg.outer": _kept("x1 x2"),
    "linalg.matrix_norm": Row("x keepdims ord"),
    "linalg.matrix_power": _view("a n"),
    "linalg.matrix_rank": Row("A tol hermitian rtol"),
    "linalg.matrix_transpose": _view("x"),
    "linalg.multi_dot": _kept("arrays"),
    "linalg.norm": _kept("x ord axis keepdims"),
    "linalg.pinv": Row("a rcond hermitian rtol", ours.pseudo_inverse),
    "linalg.qr": Row("a mode"),
    "linalg.solve": _kept("a b"),
    "linalg.svd": Row("a full_matrices compute_uv hermitian", ours.singular_values),
    "linalg.svdvals": Row("x"),
    "linalg.tensordot": _kept("x1 x2 axes"),
    "linalg.trace": Row("x offset dtype"),
    "linalg.vector_norm": Row("x axis keepdims ord"),
    # Fourier transforms
    "fft.fft fft.hfft fft.ifft fft.ihfft fft.irfft fft.rfft": _kept("a n axis norm"),
    "fft.fft2 fft.fftn fft.ifft2 fft.ifftn": _kept("a s axes norm"),
    "fft.irfft2 fft.irfftn fft.rfft2 fft.rfftn": _kept("a s axes norm"),
    "fft.fftfreq fft.rfftfreq": Row("n d device", ours.frequencies),
    "fft.fftshift fft.ifftshift": _kept("x axes"),
    # Only on known values, or on arrays of run-time shape
    "argwhere flatnonzero i0 poly roots sort_complex unique_values": _known("a"),
    "array_equiv issubdtype isdtype promote_types union1d": _known("first second"),
    "bartlett blackman hamming hanning": _known("M"),
    "base_repr": _known("number base padding"),
    "binary_repr": _known("num width"),
    "compress": _known("condition a axis"),
    "diag_indices": _known("n ndim"),
    "dtype finfo iinfo min_scalar_type": _known("dtype"),
    "extract": _known("condition arr"),
    "fromiter": _known("iter dtype count"),
    "geomspace": _known("start stop num endpoint dtype axis"),
    "fromstring": _known("string dtype count | sep"),
    "histogramdd": _known("sample bins range density weights"),
    "histogram_bin_edges": _known("a bins range weights"),
    "intersect1d setdiff1d setxor1d": _known("ar1 ar2 assume_unique return_indices"),
    "kaiser": _known("M beta"),
    "lib.scimath.arccos lib.scimath.arcsin lib.scimath.arctanh lib.scimath.sqrt": _known("x"),
    "lib.scimath.log lib.scimath.log10 lib.scimath.log2": _known("x"),
    "lib.scimath.power": _known("x p"),
    "linalg.eig linalg.eigvals": _known("a"),
    "packbits unpackbits": _known("a axis count bitorder"),
    "polyadd polydiv polymul polysub": _known("a1 a2"),
    "polyder polyint": _known("p"),  # at an order of 0 they return their argument
    "polyfit": _known("x y deg rcond full w cov"),
    "polynomial.chebyshev.chebgauss polynomial.hermite.hermgauss": _known("deg"),
    "polynomial.hermite_e.hermegauss polynomial.laguerre.laggauss": _known("deg"),
    "polynomial.legendre.leggauss": _known("deg"),
    "tril_indices triu_indices": _known("n k m"),
    "unique": _known("ar return_index return_inverse return_counts axis equal_nan sorted"),
}

SIZED_BY_VALUES = frozenset(
    {"bincount", "compress", "delete", "extract", "insert", "linspace", "polyfit", "repeat", "tile"}
    | {"intersect1d", "setdiff1d", "setxor1d", "union1d"}
    | {"unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"}
)
"""Where these need values that a trace lacks, each run calls NumPy."""
_FUNCTIONS = by_name("", _NUMPY)
LIKE_FUNCTIONS = (
    "all any argmax argmin argsort choose cumprod cumsum diagonal max mean min prod put ravel "
    "round searchsorted squeeze std swapaxes take trace var"
)
_ARRAY_METHODS = {
    **{name: _FUNCTIONS[name] for name in LIKE_FUNCTIONS.split()},
    "argpartition": _kept("a kth axis kind", ours.as_function),
    "astype": _view("a dtype order casting subok copy", ours.converted),
    "clip": _kept("a min max out"),
    "conj conjugate view": _view("a"),
    "copy": _kept("a order"),
    "fill": Row("a value", writes="a"),
    "flatten": _own("a order", ours.reshaped),
    "is_integer": _own("a"),
    "item": _own("a *index", ours.item),
    "partition": Row("a kth axis kind", ours.partition_in_place, writes="a"),
    "reshape": _own_view("a *shape order copy", ours.reshaped),
    "sort": Row("a axis kind order stable", writes="a"),
    "sum": _kept("a axis dtype out keepdims initial where", ours.as_function),
    "to_device": _own_view("a device"),
    "tolist": _own("a", ours.to_list),
    "transpose": _view("a *axes"),
    "__array_namespace__ __len__ compute": _own("a api_version"),
}

_UFUNC_METHODS = {
    "accumulate": _kept("array axis dtype out", ours.ufunc_method),
    "at": Row("a indices b", ours.ufunc_method, writes="a"),
    "outer": _kept("A B out dtype", ours.ufunc_method),
    "reduce": _kept("array axis dtype out keepdims initial where", ours.ufunc_method),
    "reduceat": _kept("array indices axis dtype out", ours.ufunc_method),
}

_SCIPY = {
    "fft.fft fft.hfft fft.ifft fft.ihfft": Row("x n axis norm | workers", scipy_calls.fft),
    "fft.irfft fft.rfft": Row("x n axis norm | workers", scipy_calls.fft),
    "fft.fft2 fft.fftn fft.ifft2 fft.ifftn": Row("x s axes norm | workers", scipy_calls.fft),
    "fft.irfft2 fft.irfftn fft.rfft2 fft.rfftn": Row("x s axes norm | workers", scipy_calls.fft),
    "fft.fftfreq fft.rfftfreq": Row("n d", ours.frequencies),
    "fft.fftshift fft.ifftshift": Row("x axes", scipy_calls.fft),
    "linalg.cho_factor": Row("a lower overwrite_a check_finite", scipy_linalg.cho_factor),
    "linalg.cho_solve": Row("c_and_lower b overwrite_b check_finite", scipy_linalg.linalg),
    "linalg.cholesky": Row("a lower overwrite_a check_finite", scipy_linalg.cholesky),
    "linalg.det": Row("a overwrite_a check_finite", scipy_linalg.determinant),
    "linalg.expm": Row("A", scipy_linalg.matrix_exponential),
    "linalg.inv": Row("a overwrite_a check_finite", scipy_linalg.inverse),
    "linalg.block_diag": Row("*arrays", scipy_linalg.block_diag),
    "linalg.circulant linalg.hankel linalg.toeplitz": Row("c r", scipy_linalg.by_diagonals),
    "linalg.eigh linalg.eigvalsh": _transformed(
        "a b | lower eigvals_only check_finite", scipy_linalg.eigh
    ),
    "linalg.lu": Row("a permute_l overwrite_a check_finite", scipy_linalg.lu),
    "linalg.lu_factor": Row("a overwrite_a check_finite", scipy_linalg.lu_factor),
    "linalg.lu_solve": Row("lu_and_piv b trans overwrite_b check_finite", scipy_linalg.lu_solve),
    "linalg.norm": _transformed("a ord axis keepdims check_finite", scipy_linalg.like_numpy),
    "linalg.pinv": _transformed("a | rtol check_finite", scipy_linalg.like_numpy),
    "linalg.qr": _transformed("a | mode check_finite", scipy_linalg.like_numpy),
    "linalg.svd": _transformed(
        "a full_matrices compute_uv | check_finite", scipy_linalg.like_numpy
    ),
    "linalg.svdvals": _transformed("a | check_finite", scipy_linalg.like_numpy),
    "linalg.solve": Row(
        "a b lower overwrite_a overwrite_b check_finite assume_a transposed", scipy_linalg.solve
    ),
    "linalg.solve_triangular": Row(
        "a b trans lower unit_diagonal overwrite_b check_finite", scipy_linalg.linalg
    ),
    "special.log_softmax special.softmax": _kept("x axis", scipy_calls.special),
    "special.logsumexp": _kept("a axis b keepdims return_sign", scipy_calls.special),
    "special.multigammaln": _kept("a d", scipy_calls.special),
    "special.polygamma": _kept("n x", scipy_calls.polygamma),
    "special.comb special.perm": _transformed("N k exact repetition", scipy_calls.counting),
    "special.factorial": _transformed("n exact", scipy_calls.counting),
    "special.zeta": _transformed("x q", scipy_calls.special),
    "special.softplus": _kept("x", scipy_calls.special),
    "integrate.cumulative_trapezoid": Row("y x dx axis initial", quadrature.cumulative_trapezoid),
    # A Jacobian or a limit on the steps only helps SciPy's solver, and is left out.
    "integrate.odeint": _own(
        "func y0 t args Dfun col_deriv full_output ml mu rtol atol | hmax mxstep tfirst",
        ode_calls.odeint,
        takes_objects=True,
    ),
    "integrate.solve_ivp": _own(
        "fun t_span y0 method t_eval dense_output events vectorized args "
        "| rtol atol first_step max_step jac jac_sparsity lband uband",
        ode_calls.solve_ivp,
        takes_objects=True,
    ),
    "integrate.simpson": Row("y x | dx axis", quadrature.simpson),
    "integrate.trapezoid": _kept("y x dx axis", quadrature.trapezoid),
    "stats.zscore": _kept("a axis ddof", scipy_calls.zscore),
    # Its source neither checks values nor asks whether an array is lazy.
    "signal.fftconvolve": Row("in1 in2 mode axes", scipy_calls.by_source),
    # Only on known values
    "constants.precision constants.unit constants.value": _known("key"),
    "fft.next_fast_len": _known("target real"),
    "linalg.dft": _known("n scale"),
    "linalg.hadamard linalg.helmert linalg.hilbert linalg.invhilbert linalg.pascal": _known("n"),
    "signal.butter": _known("N Wn btype analog output fs"),
    "signal.firwin": _known("numtaps cutoff | width window pass_zero scale fs"),
    "signal.get_window": _known("window Nx fftbins"),
    "signal.savgol_coeffs": _known("window_length polyorder deriv delta pos use"),
    "signal.windows.bartlett signal.windows.blackman signal.windows.boxcar": _known("M sym"),
    "signal.windows.blackmanharris signal.windows.flattop signal.windows.triang": _known("M sym"),
    "signal.windows.gaussian": _known("M std sym"),
    "signal.windows.hamming signal.windows.hann": _known("M sym"),
    "signal.windows.kaiser": _known("M beta sym"),
    "signal.windows.tukey": _known("M alpha sym"),
    "special.factorial2": _known("n exact"),
    "special.jn_zeros special.jnp_zeros special.yn_zeros special.ynp_zeros": _known("n nt"),
    "special.roots_chebyt special.roots_chebyu special.roots_hermitenorm": _known("n"),
    "special.roots_hermite special.roots_laguerre special.roots_legendre": _known("n"),
}

ROWS = {
    **by_name("numpy.", _NUMPY),
    **by_name("numpy.ndarray.", _ARRAY_METHODS),
    **by_name("numpy.ufunc.", _UFUNC_METHODS),
    **by_name("scipy.", _SCIPY),
}
UFUNC = _kept(_UFUNC, ours.ufunc)
"""For each ufunc that NumPy exports."""
SPECIAL_UFUNC = _kept(_UFUNC, scipy_calls.special_ufunc)
"""For each ufunc of `scipy.special`."""
SCALAR_TYPE = _kept("real imag", ours.scalar_type, aliases=True)
"""For each of NumPy's types of number."""


def row_of(function: Any) -> Row | None:
    """Return the row of a function, if it is the very one that its library exports by that name."""
    name = getattr(function, "__name__", "")
    if isinstance(function, np.ufunc):
        if vars(np).get(name) is function:
            return UFUNC
        is_special = getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is function
        return SPECIAL_UFUNC if is_special else None
    if isinstance(function, type) and issubclass(function, np.number | np.bool):
        return SCALAR_TYPE if function.__module__ == "numpy" else None
    path = str(getattr(function, "__module__", "")).split(".")
    if path[0] == "scipy":
        path = path[: 2 if hasattr(sys.modules.get(".".join(path[:2])), name) else 3]
    module = ".".join(path)
    if getattr(sys.modules.get(module), name, None) is not function:
        return None
    if module == "scipy.special" and isinstance(
        getattr(sys.modules.get(f"{module}._ufuncs"), name, 0), np.ufunc
    ):
        return SPECIAL_UFUNC  # under the array API, SciPy wraps them
    return ROWS.get(f"{module}.{name}")
