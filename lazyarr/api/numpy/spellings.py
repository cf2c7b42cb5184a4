"""NumPy's other names for the standard's functions and dtypes."""

from lazyarr.api.numpy.elementwise import deg2rad, rad2deg
from lazyarr.api.standard import creation, data_types, elementwise, manipulation, statistical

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

bool_ = data_types.bool
cdouble = data_types.complex128
csingle = data_types.complex64
double = data_types.float64
int_ = data_types.int64
intc = data_types.int32
intp = data_types.int64
single = data_types.float32
uint = data_types.uint64
uintp = data_types.uint64
