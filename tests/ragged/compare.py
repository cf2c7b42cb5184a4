import numpy as np


def assert_same(got, wanted, tolerance=1e-9):
    """Assert that two results have the same types and shapes, and values within `tolerance`."""
    assert type(got) is type(wanted)
    if isinstance(wanted, tuple | list):
        assert len(got) == len(wanted)
        for mine, theirs in zip(got, wanted):
            assert_same(mine, theirs, tolerance)
    elif isinstance(wanted, np.random.Generator):
        np.testing.assert_equal(got.bit_generator.state, wanted.bit_generator.state)
    elif isinstance(wanted, np.random.RandomState):
        np.testing.assert_equal(got.get_state(legacy=False), wanted.get_state(legacy=False))
    elif isinstance(wanted, np.ndarray) and _has_same_bits(got, wanted):
        pass  # NumPy's assertions would take a tenth of a fuzzer's time
    elif not isinstance(wanted, np.ndarray) and (got == wanted) is True:
        pass
    elif tolerance and wanted is not None and np.asarray(wanted).dtype.kind in "fc":
        tolerance = max(tolerance, 200 * np.finfo(np.asarray(wanted).dtype).eps)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)


def _has_same_bits(x, y):
    return (x.shape, x.dtype, x.tobytes()) == (y.shape, y.dtype, y.tobytes())


def defined(parameters, lines, folder):
    """Return a function with this body, whose source is in a file."""
    path = folder / "program.py"
    path.write_text("\n    ".join([f"def program({parameters}):", *lines]) + "\n")
    namespace = {"np": np}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace["program"]


def one_liner(parameters, program, folder):
    """Return a function of statements separated by semicolons, which returns the last."""
    *statements, result = program.split("; ")
    return defined(parameters, [*statements, f"return {result}"], folder)
