"""What SciPy's distributions and pandas' tables copy, share and raise is the same under `jit`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lazyarr

pytestmark = pytest.mark.usefixtures("compiled")


def keeps_after_a_write(mean, cov):
    frozen = stats.multivariate_normal(mean, cov)
    cov *= 2
    return frozen


def keeps_after_an_assignment(mean, cov):
    centre = [mean[0], 1.0]
    frozen = stats.multivariate_normal(centre, cov)
    centre[0] = 7.0
    return frozen


def keeps_untouched(mean, cov):
    return stats.multivariate_normal([mean[0], 1.0], cov * 2)


@pytest.mark.parametrize("plain", [keeps_after_a_write, keeps_after_an_assignment, keeps_untouched])
def test_a_kept_distribution_has_the_parameters_that_froze_it(plain):
    jitted = lazyarr.jit(plain, strict=plain is keeps_untouched)
    ours, theirs = (f(np.zeros(2), np.eye(2)).logpdf([1, 2]) for f in (jitted, plain))
    assert_allclose(ours, theirs)


def multinomial_copies(p):
    frozen = stats.multinomial(3, p)
    p[:] = 0.5
    return frozen.pmf(np.array([1, 2]))


def dirichlet_shares(alpha):
    frozen = stats.dirichlet(alpha)
    alpha += 1
    return frozen.pdf(np.array([0.25, 0.75]))


@pytest.mark.parametrize(
    ("plain", "given"), [(multinomial_copies, [0.25, 0.75]), (dirichlet_shares, [1, 2])]
)
def test_a_write_reaches_a_frozen_distribution_as_in_scipy(plain, given):
    assert_allclose(lazyarr.jit(plain, strict=True)(np.array(given)), plain(np.array(given)))


@pytest.mark.parametrize("family", [stats.norm, stats.multivariate_normal])
def test_a_density_raises_under_errstate(family):
    def density(x):
        return family.pdf(x)

    def guarded(x):
        with np.errstate(under="raise"):
            return density(x)

    x, jitted = np.array([0.0, 50.0]), lazyarr.jit(density)
    assert_allclose(jitted(x), density(x))
    with np.errstate(under="raise"), pytest.raises(FloatingPointError):
        jitted(x)
    with pytest.raises(FloatingPointError):
        lazyarr.jit(guarded)(x)
    assert "plain:" not in str(jitted.explain(x))


def test_a_call_at_run_time_raises_numpys_own_error():
    @lazyarr.jit(strict=True)
    def correlation(x, y):
        with np.errstate(invalid="raise"):
            return np.corrcoef(x[y > 0], y[y > 0])

    with pytest.raises(FloatingPointError, match=r"^invalid value encountered in divide$"):
        correlation(np.ones(4), np.arange(4.0))


def test_two_reads_of_a_mixed_table_are_separate():
    @lazyarr.jit
    def twice(table):
        return table.to_numpy(), table.to_numpy()

    assert not np.shares_memory(*twice(pd.DataFrame({"a": [1.0, 2.0], "b": [3, 4]})))


def test_each_pick_of_a_column_is_pandas_own():
    def picks(table):
        column = table["a"]
        return column, column, table["a"], column.values.sum()

    table = pd.DataFrame({"a": [1.0, 2.0]})
    first, same, other, total = lazyarr.jit(picks, strict=True)(table)
    assert first is same
    assert (first is other) == (table["a"] is table["a"])
    assert other.sum() == total
