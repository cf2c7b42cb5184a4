import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyarr as xp


@pytest.mark.parametrize(
    ("shapes", "keep_axes", "packed_shape", "inner"),
    [
        ([(2, 3), (), (0, 4), (5,)], None, (12,), [(2, 3), (), (0, 4), (5,)]),
        ([(2, 3)], None, (6,), [(2, 3)]),
        ([()], None, (1,), [()]),
        ([(2,), (2, 5, 6)], 0, (2, 31), [(), (5, 6)]),
        ([(4, 2, 3), (2, 3)], (-2, -1), (5, 2, 3), [(4,), ()]),
        ([(2, 4, 3), (2, 0, 3), (2, 1, 5, 3)], [0, -1], (2, 9, 3), [(4,), (0,), (1, 5)]),
        ([(0, 2), (0, 3)], 0, (0, 5), [(2,), (3,)]),
    ],
)
def test_round_trip(backend, shapes, keep_axes, packed_shape, inner):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    packed, found = xp.pack(*arrays, keep_axes=keep_axes)
    assert (packed.shape, found) == (packed_shape, inner)
    for source in (packed, packed.compute()):
        for piece, x in zip(xp.unpack(source, found, keep_axes), arrays, strict=True):
            assert_array_equal(piece.compute(), x, strict=True)


def test_pack_copies_and_unpack_gives_views():
    data = np.ones((2, 2))
    packed, shapes = xp.pack(xp.asarray(data))
    data[:] = 5
    xp.unpack(packed, shapes)[0][1] = 0
    assert_array_equal(packed, [1, 1, 0, 0])
    assert_array_equal(xp.pack(np.arange(2), 0.5)[0], [0, 1, 0.5])


def test_join_and_split_dims():
    x = xp.zeros((2, 3, 4))
    arguments = [(), (1,), (0, 2), (-2,), (1, 0), (3,)]
    expected = [(24,), (2, 12), (6, 4), (2, 12), (2, 1, 3, 4), (2, 3, 4, 1)]
    assert [xp.join_dims(x, *each).shape for each in arguments] == expected
    assert xp.join_dims(1.0, -1).shape == (1,)
    assert xp.split_dims(x, (2, -1), -1).shape == (2, 3, 2, 2)
    assert xp.split_dims(x[:1], ()).shape == (3, 4)
    assert xp.split_dims(x, 2).shape == x.shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: xp.pack(), "at least one"),
        (lambda x: xp.pack(x, keep_axes=1), "leading axes from 0"),
        (lambda x: xp.pack(x, keep_axes=(-1, 0)), "leading axes from 0"),
        (lambda x: xp.pack(x, 1.0, keep_axes=0), "array 1 has shape"),
        (lambda x: xp.pack(x, x.T, keep_axes=0), "must be alike"),
        (lambda x: xp.unpack(x, [(6,)]), "pass the keep_axes"),
        (lambda x: xp.unpack(x[0], [(2,)]), "hold 2 elements"),
        (lambda x: xp.join_dims(x, 3), "out of bounds"),
        (lambda x: xp.join_dims(x, 1, 2), "from 0 to 1"),
        (lambda x: xp.split_dims(x, (2, 2)), "multiply to 2"),
        (lambda x: xp.split_dims(x, (-1, -1)), "multiply to 2"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(xp.ones((2, 3)))
