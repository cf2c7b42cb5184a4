"""NumPy's other names for the standard's functions and dtypes."""

from lazyarr.api.numpy.elementwise import deg2rad, rad2deg
from lazyarr.api.standard import creation, dtypes, elementwise, manipulation, statistical

absolute = elementwise.abs
amax = statistical.max
amin = statistical.min
arccos = elementwise.acos
arccosh = elementwise.acosh
arcsin = elementwise.asin
arcsinh = elementwise.asinh
arctan = elementwise.atan
arctan2 = elementwise.atan2
arctanh = elementwise.atanh
around = elementwise.round
asanyarray = creation.asarray
bitwise_not = elementwise.bitwise_invert
concatenate = manipulation.concat
conjugate = elementwise.conj
degrees = rad2deg
fix = elementwise.trunc
invert = elementwise.bitwise_invert
left_shift = elementwise.bitwise_left_shift
mod = elementwise.remainder
power = elementwise.pow
radians = deg2rad
right_shift = elementwise.bitwise_right_shift
transpose = manipulation.permute_dims
true_divide = elementwise.divide

bool_ = dtypes.bool
cdouble = dtypes.complex128
csingle = dtypes.complex64
double = dtypes.float64
int_ = dtypes.int64
intc = dtypes.int32
intp = dtypes.int64
single = dtypes.float32
uint = dtypes.uint64
uintp = dtypes.uint64
