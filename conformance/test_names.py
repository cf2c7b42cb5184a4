"""Every name of the standard exists, and takes every call that the reference takes."""

import inspect
import itertools
from inspect import Parameter

import array_api_strict as strict
import pytest

import lazyarr as xp
from conformance.reference import DTYPES

NOT_STANDARD = {"Device", "ArrayAPIStrictFlags", "__version__"}
NAMES = [name for name in strict.__all__ if name not in NOT_STANDARD and "_flags" not in name]
FUNCTIONS = [
    *(name for name in NAMES if inspect.isfunction(getattr(strict, name))),
    # The reference has these two, but does not list them.
    *(f"linalg.{name}" for name in sorted({*strict.linalg.__all__, "eig", "eigvals"})),
    *(f"fft.{name}" for name in strict.fft.__all__),
]
STRICT_ARRAY = type(strict.asarray(0))
PYTHON_PROTOCOLS = {"__new__", "__buffer__", "__release_buffer__", "__array__", "__iter__"}
MEMBERS = [
    name
    for name, member in vars(STRICT_ARRAY).items()
    if (name.startswith("__") or not name.startswith("_"))
    and name not in PYTHON_PROTOCOLS
    and (inspect.isfunction(member) or isinstance(member, property))
]
DTYPE_NAMES = [dtype.name for dtype in DTYPES]
KINDS = [
    "bool",
    "signed integer",
    "unsigned integer",
    "integral",
    "real floating",
    "complex floating",
    "numeric",
]
# The reference has private markers in place of the standard's default, None.
PLAIN_DEFAULTS = (bool, int, float, str, tuple, type(None))


def lookup(namespace, name):
    for part in name.split("."):
        namespace = getattr(namespace, part)
    return namespace


def assert_takes_the_same_calls(ours, reference):
    parameters = inspect.signature(ours).parameters
    positional = [p for p in parameters.values() if p.kind < Parameter.KEYWORD_ONLY]
    matched = set()
    for position, wanted in enumerate(inspect.signature(reference).parameters.values()):
        if wanted.name == "stream":  # keyword-only in the standard, though not in the reference
            wanted = wanted.replace(kind=Parameter.KEYWORD_ONLY)
        if wanted.kind is Parameter.KEYWORD_ONLY:
            found = parameters[wanted.name]
        else:
            found = positional[position]
        matched.add(found.name)
        if wanted.name == "self":
            continue
        assert found.kind in (wanted.kind, Parameter.POSITIONAL_OR_KEYWORD)
        if wanted.kind is Parameter.POSITIONAL_OR_KEYWORD:
            assert found.name == wanted.name
        if isinstance(wanted.default, PLAIN_DEFAULTS):
            assert found.default == wanted.default, wanted.name
    for name in parameters.keys() - matched:
        extra = parameters[name]
        assert extra.default is not Parameter.empty or extra.kind is Parameter.VAR_KEYWORD


def test_every_name_exists():
    assert [name for name in NAMES if not hasattr(xp, name)] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    assert_takes_the_same_calls(lookup(xp, name), lookup(strict, name))
    assert inspect.getdoc(lookup(xp, name))


@pytest.mark.parametrize("name", MEMBERS)
def test_array_member(name):
    reference, ours = getattr(STRICT_ARRAY, name), getattr(xp.Array, name)
    if isinstance(reference, property):
        assert isinstance(ours, property)
    else:
        assert_takes_the_same_calls(ours, reference)


@pytest.mark.parametrize("name", ["e", "inf", "nan", "pi", "newaxis", "__array_api_version__"])
def test_constant(name):
    assert repr(getattr(xp, name)) == repr(getattr(strict, name))


@pytest.mark.parametrize("version", [None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"])
def test_namespace_of_an_array(version):
    assert xp.ones(1).__array_namespace__(api_version=version) is xp


def test_inspection():
    ours, reference = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    assert ours.capabilities() == reference.capabilities()
    assert ours.devices() == (ours.default_device(),) == (xp.ones(1).device,)
    for kind in [None, *KINDS, ("bool", "real floating")]:
        assert ours.dtypes(kind=kind) == {
            name: getattr(xp, name) for name in reference.dtypes(kind=kind)
        }
    assert {
        kind: getattr(strict, dtype.name) for kind, dtype in ours.default_dtypes().items()
    } == reference.default_dtypes()


@pytest.mark.parametrize("name", DTYPE_NAMES)
def test_dtype_description(name):
    ours, reference = getattr(xp, name), getattr(strict, name)
    for kind in KINDS:
        assert xp.isdtype(ours, kind) == strict.isdtype(reference, kind)
    if name != "bool":
        function = "iinfo" if "int" in name else "finfo"
        info, wanted = getattr(xp, function)(ours), getattr(strict, function)(reference)
        for field, value in vars(wanted).items():
            found = getattr(info, field)
            found = getattr(strict, found.name) if field == "dtype" else found
            assert (type(found), found) == (type(value), value)


def test_promotion_table():
    defined = 0
    for a, b in itertools.product(DTYPE_NAMES, repeat=2):
        ours, reference = ([getattr(module, name) for name in (a, b)] for module in (xp, strict))
        try:
            wanted = strict.result_type(*reference)
        except TypeError:
            continue
        defined += 1
        x1, x2 = (xp.ones(1, dtype=dtype) for dtype in ours)
        for dtype in xp.result_type(*ours), (x1 * x2).dtype, xp.where(True, x1, x2).dtype:
            assert getattr(strict, dtype.name) == wanted
        assert xp.can_cast(*ours) == strict.can_cast(*reference)
    assert defined == 73
