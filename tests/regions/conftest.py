import importlib.util
import itertools
import textwrap

import pytest

from lazyarr.jitting.regions import policy, readers
from lazyarr.jitting.regions.meter import meter
from lazyarr.jitting.regions.region import Region
from tests.processes import ROOT

TESTS = str(ROOT / "tests")
NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Imports some source as a new module, from a file."""
    folder = tmp_path_factory.mktemp("regions")

    def load(source):
        path = folder / f"program{next(NUMBERS)}.py"
        path.write_text("import numpy as np\n" + textwrap.dedent(source))
        spec = importlib.util.spec_from_file_location("program", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture(autouse=True)
def only_programs_read_frames(monkeypatch):
    """Some of the tests' own modules do, which would keep every variable of every region."""
    reads = readers._reads_frames
    monkeypatch.setattr(readers, "_reads_frames", lambda x: not x.startswith(TESTS) and reads(x))
    readers._any_module_reads_frames.cache_clear()


@pytest.fixture(autouse=True)
def fresh_account(monkeypatch):
    monkeypatch.setattr(policy.process, "lost", 0.0)
    monkeypatch.setattr(meter, "saved", 0.0)
    monkeypatch.setattr(meter, "work", 0.0)


@pytest.fixture
def eagerly(monkeypatch):
    monkeypatch.setattr(policy.process, "compiles_everything", True)


@pytest.fixture
def ran(monkeypatch):
    """The first and last line of each region that runs compiled, within its source."""
    spans, run = [], Region.run

    def noting(region, *arguments, **options):
        values = run(region, *arguments, **options)
        if values is not None:
            spans.append((region.span.first - 2, region.span.last - 2))
        return values

    monkeypatch.setattr(Region, "run", noting)
    return spans
