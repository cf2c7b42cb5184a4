"""The benchmark that times every shared function."""

import pytest

from benchmarks import sweep


def test_it_checks_and_lists_the_named_functions(capsys):
    assert sweep.main(["--size", "1000", "sample.median", "put*"]) == 0
    _, *rows, summary = capsys.readouterr().out.splitlines()
    assert {row.split()[1] for row in rows} == {"sample.median", "put", "putmask", "put_along_axis"}
    assert summary == f"{len(rows)} timed, 0 failed"


def test_it_notices_a_wrong_answer():
    with pytest.raises(AssertionError, match="values differ"):
        sweep.check([1.0, 2.0], [1.0, 2.001])
