"""Lazy arrays over NumPy's memory: writes arrive, and a changed input is never read in silence."""

import array
import pickle
import threading

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import lazyarr as xp
from lazyarr.lazy import borrowed, checksum
from tests.processes import run_python

LARGE = 100_000
CHANGED = pytest.raises(ValueError, match=r"test_shared_memory.py:\d+ reads NumPy.*copy=True")


@pytest.fixture(params=[("auto", 6), ("auto", LARGE), ("numpy", 6), ("numba", 6)], ids=str)
def size(request):
    backend, length = request.param
    with xp.config(backend=backend):
        yield length


@pytest.fixture
def summed(monkeypatch):
    """The bytes of each checksum taken."""
    sizes, original = [], checksum.checksum

    def counting(memory):
        sizes.append(memory.nbytes)
        return original(memory)

    monkeypatch.setattr(checksum, "checksum", counting)
    monkeypatch.setattr(borrowed, "checksum", counting)
    return sizes


def set_(index, value):
    return lambda xp, x: x.__setitem__(index, value)


WRITES = {
    "element": set_(1, 50),
    "slice": set_(slice(None, None, -2), 50),
    "indices": set_([0, 2, 2], [7, 8, 9]),
    "mask": lambda xp, x: x.__setitem__(x > 2, -1),
    "shift": lambda xp, x: x.__setitem__(slice(1, None), x[:-1]),
    "in place": lambda xp, x: x.__iadd__(x[::-1]),
    "view": lambda xp, x: x.reshape(2, -1).T[1].__imul__(3),
    "picked row": lambda xp, x: x.reshape(2, -1)[xp.argmax(x[:2])].fill(4),
    "out": lambda xp, x: xp.multiply(x, 2, out=x),
    "numpy's out": lambda xp, x: np.add(x, 1, out=x, where=x > 1),
    "at": lambda xp, x: xp.add.at(x, [0, 0], 1),
    "sort": lambda xp, x: x[::-1].sort(),
    "flat": lambda xp, x: x.reshape(2, -1).T.flat.__setitem__(1, 9),
    "put": lambda xp, x: xp.put(x, [1], 9),
    "left to NumPy": lambda xp, x: xp.place(x, x > 3, [1.0]),
    "jit": lambda xp, x: (np.negative if xp is np else xp.jit(np.negative))(x, x),
    "other dtype": lambda xp, x: x.view(np.int64).__setitem__(1, 0),
    "ravel of gaps": lambda xp, x: x[::2].ravel().fill(9),
    "ravel in memory order": lambda xp, x: x.reshape(2, -1).T.ravel("K").fill(9),
    "view by NumPy": lambda xp, x: xp.trim_zeros(x).fill(9),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_arrives_after_the_pending_readers_have_run(size, write):
    a, expected = np.arange(float(size)), np.arange(float(size))
    x, twin = xp.asarray(a), xp.from_dlpack(a[::-1])
    before, total = x + 1, xp.sum(twin * 2)
    write(xp, x)
    write(np, expected)
    assert_array_equal(a, expected)
    assert_array_equal(twin.compute(), expected[::-1])
    assert_array_equal(before.compute(), np.arange(size) + 1)
    assert float(total) == size * (size - 1)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_leaves_computed_memory_alone(size, write):
    x, expected = xp.arange(float(size)) * 1, np.arange(float(size))
    result = x.compute()
    write(xp, x)
    write(np, expected)
    assert_array_equal(result, np.arange(size))
    assert_array_equal(x.compute(), expected)


@pytest.mark.parametrize("name", [name for name in WRITES if name != "ravel of gaps"])
def test_read_only_memory_refuses_a_write(size, name):
    a = np.arange(float(size))
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        WRITES[name](xp, xp.asarray(a))
    assert_array_equal(a, np.arange(size))


def test_other_kinds_of_memory_are_shared(size, tmp_path):
    mapped = np.memmap(tmp_path / "data", float, "w+", shape=size)
    swapped, fortran = np.zeros(size, ">f8"), np.zeros((2, size), order="F")
    for memory in (mapped, swapped, fortran, array.array("d", [0] * size), np.zeros(())):
        x = xp.asarray(memory)
        before = x + 1
        x.compute()
        x += 2
        assert (np.asarray(memory) == 2).all() and (before.compute() == 1).all()


@pytest.mark.parametrize("options", [{"copy": True}, {"dtype": "float32"}, {"order": "F"}])
def test_a_conversion_that_copies_in_numpy_keeps_the_arrays_apart(size, options):
    a = np.zeros((2, size))
    x = xp.asarray(a, **options)
    before = x + 1
    x[0, 0], a[1, 1] = 5, 7
    assert (a[0, 0], float(x[1, 1]), float(before[1, 1])) == (0, 0, 1)


@pytest.mark.parametrize(
    "code",
    [
        *("reshape(a, -1)", "transpose(a)", "atleast_3d(1, a)[1]", "split(a, 2)[1]", "ravel(a)"),
        *("astype(a, float, copy=False)", "einsum('ij->ji', a)", "diff(a, 0)"),
        *("meshgrid(a[0], copy=False)[0]", "linalg.matrix_power(a[:, :2], 1)"),
    ],
)
def test_a_function_that_gives_a_view_shares_a_numpy_array(size, code):
    ours, theirs = np.zeros((2, size)), np.zeros((2, size))
    for module, a in ((xp, ours), (np, theirs)):
        view = eval(f"module.{code}", {"module": module, "a": a})
        a += 1
        view += 2
    assert_array_equal(ours, theirs)


def test_an_array_stays_shared_while_only_it_holds_the_memory(size):
    x = xp.asarray(np.zeros((2, size), order="F"))
    x += 1
    a = x.T.reshape(-1).compute()
    x += 1
    assert (a == 2).all()


def test_readers_that_cannot_run_keep_the_old_values():
    a, calls = np.ones(LARGE), []
    x = xp.asarray(a)
    called = xp.callback(lambda v: calls.append(1) or v, x * 2, shape=LARGE, dtype=float)
    failing, chunked = x[xp.arange(LARGE) + 1], x + da.ones(LARGE)
    x[0] = 5
    assert not calls and a[0] == 5
    assert (called.compute()[0], chunked.compute()[0], float((x * 1)[0])) == (2, 2, 5)
    with pytest.raises(IndexError):
        failing.compute()


def test_a_lazy_write_does_not_hide_an_earlier_change():
    a = np.zeros(LARGE)
    x = xp.asarray(a)
    pending = x + 1
    a[3] = 1
    x[3] = 0
    with CHANGED:
        pending.compute()


def test_threads_write_to_their_own_parts():
    a = np.zeros((4, LARGE))
    whole, totals = xp.asarray(a), []

    def work(row):
        for step in range(20):
            before = xp.sum(row)
            row += 1
            totals.append(float(before) - step * LARGE)

    rows = [whole[0], whole[1], xp.asarray(a)[2], xp.asarray(a[3])]
    threads = [threading.Thread(target=work, args=(row,)) for row in rows]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (a == 20).all() and totals == [0] * 80


CHANGES = {
    "one element": lambda a: a.__setitem__(7, -1),
    "two swapped": lambda a: a.__setitem__([2, 4], a[[4, 2]]),
    "reversed": lambda a: a.__setitem__(..., a[::-1]),
    "negated": lambda a: np.negative(a, out=a),
}
READS = {
    "compute": lambda y: y.compute(),
    "element": lambda y: float(y[0]),
    "print": str,
    "pickle": pickle.dumps,
    "numpy": np.asarray,
    "copy": lambda y: y.copy().compute(),
    "jit": lambda y: xp.jit(lambda v: v * 2)(y).compute(),
    "grad": lambda y: xp.grad(lambda v: xp.sum(v * v))(y).compute(),
    "dask": xp.to_dask,
    "with dask": lambda y: (y + da.ones(y.shape)).compute(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:LARGE], lambda x: x.reshape(2, -1).T])
def test_any_change_is_found(change, view):
    a = np.arange(4.0 * LARGE)
    pending = view(xp.asarray(a)) * 2
    change(a)
    with CHANGED:
        pending.compute()


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_any_evaluation_finds_a_change(read):
    a = np.zeros(2 * LARGE)[::2]
    pending = xp.asarray(a) + 1
    a[0] = 1
    with CHANGED:
        read(pending)


def test_each_run_of_a_line_has_its_own_checksum():
    a, totals = np.empty(LARGE), []
    x = xp.asarray(a)
    for k in range(3):
        a[:] = k
        totals.append(xp.sum(x))
    assert float(totals[2]) == 2 * LARGE
    for total in totals[:2]:
        with CHANGED:
            float(total)


def test_statements_on_one_line_have_their_own_checksums():
    a = np.zeros(LARGE)
    names = {"a": a, "x": xp.asarray(a)}
    exec("old = x + 1; a[0] = 5; new = x + 1", names)
    assert names["new"].compute()[0] == 6


@pytest.mark.parametrize("make", [lambda: xp.arange(LARGE) * 1.0, lambda: xp.random.rand(LARGE)])
@pytest.mark.parametrize("is_held", [True, False])
def test_a_change_to_computed_memory_is_found(make, is_held):
    x = make()
    held = [x.compute()] * is_held
    old = x + 1
    x.compute()[0] = -5
    new = x + 1
    assert new.compute()[0] == -4 and all(result[0] == -5 for result in held)
    with CHANGED:
        old.compute()


def test_a_change_by_another_mapping_of_a_file_is_found(tmp_path):
    writer = np.memmap(tmp_path / "data", float, "w+", shape=LARGE)
    pending = xp.asarray(np.memmap(tmp_path / "data", float, "r")) + 1
    writer[0] = 1
    with CHANGED:
        pending.compute()


def test_a_change_to_another_part_is_harmless():
    a = np.zeros((2, LARGE))
    pending = xp.asarray(a)[0] + 1
    a[1] = 5
    assert (pending.compute() == 1).all()


def test_a_change_during_a_trace_is_found():
    a = np.ones(LARGE)
    x = xp.asarray(a)

    def scaled(p):
        doubled = x * 2
        a[:] = 0
        return xp.sum(doubled * p)

    with CHANGED:
        xp.vmap(scaled)(np.ones(2))


def test_a_traced_value_cannot_be_written_to_numpys_memory():
    a = np.zeros(3)

    def store(p, copy):
        x = xp.asarray(a, copy=copy)
        x[0] = p
        return x

    assert xp.vmap(lambda p: store(p, True))(np.ones(2))[0, 0] == 1
    with pytest.raises(ValueError, match=r"must reach NumPy's memory.*copy=True"):
        xp.vmap(lambda p: store(p, None))(np.ones(2))


def test_a_statement_takes_one_checksum_and_its_evaluation_one(summed):
    a = np.ones(LARGE)
    x = xp.asarray(a)
    y = xp.sin(x[1:]) * x[:-1] + xp.var(x) * xp.asarray(a)[1:]
    assert summed == [a.nbytes]
    y.compute()
    assert summed == [a.nbytes] * 2


def test_memory_that_nothing_else_holds_takes_no_checksum(summed):
    computed = xp.arange(LARGE) * 1.0
    computed.compute()
    a = np.ones(LARGE)
    frozen = np.frombuffer(bytes(a.nbytes))
    for x in (computed, xp.random.rand(LARGE), *map(xp.asarray, (a + 1, frozen)), xp.array(a)):
        (x + a).compute()
    assert summed == []


def test_trusted_memory_is_not_checked_but_is_still_shared(summed):
    a = np.zeros(LARGE)
    with xp.config(trust_inputs=True):
        x = xp.asarray(a)
        before = xp.asarray(a) + 1
        x[0] = 5
        late = x + 1
        a[1] = 7
        assert (a[0], float(before[0]), float(late[1]), summed) == (5, 1, 8, [])


def test_the_environment_can_vouch_for_memory(monkeypatch):
    monkeypatch.setenv("LAZYARR_TRUST_INPUTS", "1")
    run_python(
        "import numpy as np, lazyarr as xp\n"
        f"a = np.zeros({LARGE}); y = xp.asarray(a) + 1; a[0] = 1\n"
        "assert y.compute()[0] == 2"
    )


VIEWS = {
    "real": lambda xp, z: z.real,
    "imag of a slice": lambda xp, z: xp.imag(z[::-1, 1:]),
    "real of a broadcast": lambda xp, z: xp.broadcast_to(z[0], z.shape).real,
    "diagonal of a slice": lambda xp, z: z[:, 1:].diagonal(),
    "diagonal above": lambda xp, z: xp.linalg.diagonal(z[::-1], offset=1),
    "writable diagonal": lambda xp, z: xp.einsum("ii->i", z[:2, :2]),
    "diagonal of a part": lambda xp, z: z.imag[:, ::2].diagonal(-1),
    "windows": lambda xp, z: xp.lib.stride_tricks.sliding_window_view(z, (2, 2)),
    "floats": lambda xp, z: z.view(np.float64),
    "integers of a part": lambda xp, z: z.real.view(np.int64),
    "by NumPy": lambda xp, z: xp.asanyarray(z[1:]),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_kept_view_is_true_both_ways(size, view, is_shared):
    def program(xp):
        a = np.arange(3 * size).reshape(3, size) * (1 + 2j)
        z = xp.asarray(a, copy=not is_shared)
        kept = view(xp, z)
        old = kept * 1
        z += 2 + 1j
        z[1, 1] = 7j
        seen = kept * 1
        try:
            kept[-1] = 3
        except ValueError as error:
            assert "read-only" in str(error)
        return [np.array(x) for x in (a, z, kept, old, seen, xp.shares_memory(kept, z))]

    for result, expected in zip(program(xp), program(np)):
        assert_array_equal(result, expected)


@pytest.mark.parametrize("name", ["real", "diagonal of a slice"])
@pytest.mark.parametrize("transform", [xp.vmap, xp.jit])
def test_a_kept_view_is_true_in_a_transform(name, transform):
    def tripled(z):
        z = z * 1
        kept = VIEWS[name](xp, z)
        z *= 3
        return kept + 0

    z = np.arange(9.0).reshape(3, 3) + 1j
    result = transform(tripled)(z[None] if transform is xp.vmap else z)
    assert_array_equal(np.squeeze(result), VIEWS[name](np, z * 3))


@pytest.mark.parametrize(
    "code",
    [
        "xp.asarray(x.T, order='C')",
        "xp.array(x.T, copy=None, order='F')",
        "x.T.astype(float, 'C', copy=False)",
        "x.conj()",
        "(x := xp.zeros(x.shape, order='F')).T.reshape(-1)",
        "(x := x.copy('F')).reshape(-1)",
        "(x := xp.array(x, order='F')).ravel('K')",
        "(x := xp.ones(x.shape, order='F')).T.view(np.int64)",
    ],
)
def test_order_decides_what_is_a_view(size, code):
    ours, theirs = ({"xp": m, "np": np, "x": m.ones((2, size)) * 2} for m in (xp, np))
    for names in (ours, theirs):
        exec(f"shown = {code}; shown[-1] = 5; x[0] = 3", names)
    for name in ("x", "shown"):
        assert_array_equal(ours[name].compute(), theirs[name])


def test_the_imaginary_part_of_real_numbers_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        xp.ones(3).imag[0] = 1


@pytest.mark.parametrize(
    "write",
    [
        *(set_(index, 7) for index in (..., (), None, True)),
        lambda xp, s: s.__setitem__(s > 0, 7),
        lambda xp, s: s.fill(7),
        lambda xp, s: s.flat.__setitem__(0, 7),
        lambda xp, s: setattr(s, "real", 7),
        lambda xp, s: xp.copyto(s, 7),
        lambda xp, s: xp.put(s, 0, 7),
        lambda xp, s: xp.putmask(s, True, 7),
        lambda xp, s: xp.add.at(s, (), 7 - s),
    ],
)
def test_a_write_to_a_scalar_changes_it_and_nothing_else(size, write):
    x = xp.ones(size) * 1
    for scalar in (xp.max(x), x[0], x[0] * x[1]):
        before = scalar + 1
        write(xp, scalar)
        assert (float(scalar), float(scalar + 1), float(before), float(x[0])) == (7, 8, 2, 1)


def test_wilcoxon_which_writes_to_a_scalar():
    changes = np.array([0.0, 0.0, 0.0, 1.5, -0.5, 2.0])
    options = {"zero_method": "pratt", "method": "asymptotic"}
    ours, theirs = (stats.wilcoxon(x, **options).pvalue for x in (xp.asarray(changes), changes))
    assert float(ours) == pytest.approx(theirs)


@pytest.mark.parametrize("has_break", [False, True])
def test_a_write_through_asarray_arrives_under_jit(has_break):
    def write(a):
        if has_break:
            str(a)
        xp.asarray(a)[0] = 7

    a = np.zeros(3)
    xp.jit(write, strict=not has_break)(a)
    assert a.tolist() == [7, 0, 0]
