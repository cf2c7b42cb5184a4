"""Run many random programs of each fuzzer, and count those that compile, differ or crash.

    python scripts/fuzz.py -n 20000 --jobs 2 --logs runs   every fuzzer; run it again to resume
    python scripts/fuzz.py -n 0 --logs runs                the table so far
    python scripts/fuzz.py slices --start 417 -n 1         one program again

A fuzzer is one or more tests that take seeds in turn, and a seed decides all that they draw. The
programs run between guard pages in a child process, which is started again after a crash. A program
counts as compiled if it passed and ran machine code. Those that ran plain, or that `strict=True`
refused, do not count towards -n.
"""

import argparse
import collections
import contextlib
import faulthandler
import gc
import itertools
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cachetools import LRUCache

TESTS = Path(__file__).resolve().parent.parent / "tests"
FUZZERS = {
    "main": "test_random_programs.py",
    "writes": "jit/test_random_failing_writes.py",
    "functions": "jit/test_random_python.py",
    "loops": "test_parallel_loops.py",
    "slices": "ragged/test_random_slices.py",
    "sweeps": "test_sweeps.py",
    "gradients": "ragged/test_random_gradients.py",
    "adjoints": "ragged/test_random_adjoints.py",
    "selections": "ragged/test_random_selections.py",
    "regions": "regions/test_random_functions.py",
}
OUTCOMES = ["compiled", "plain", "refused", "differing", "crashed"]
EVENTS = ["raised", "signalled", "warned", "stretched"]
_SEEDS_PER_CHILD = 2500
_ENDED_FROM_OUTSIDE = pytest.ExitCode.INTERRUPTED, -signal.SIGINT, -signal.SIGTERM
_HANG_SECONDS = 120
_REFUSAL = "ValueError: jit(strict=True) cannot compile"


def read_log(log: Path) -> dict[int, list[str]]:
    """Return each seed's outcome, CPU milliseconds and events. It is "running" until it ends."""
    rows: dict[int, list[str]] = {}
    for seed, *row in map(str.split, log.read_text().splitlines() if log.exists() else []):
        rows.pop(int(seed), None)  # the latest comes last
        rows[int(seed)] = row
    return rows


def failures(rows: dict[int, list[str]]) -> list[int]:
    return sorted(seed for seed, row in rows.items() if row[0] in OUTCOMES[3:])


class Child:
    """A pytest plugin, so that a fuzzer has its fixtures."""

    def __init__(self, seeds: list[int], log: Path, stops_early: bool) -> None:
        self.seeds, self.log, self.stops_early = seeds, log, stops_early

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        items[:] = [item for item in items if item.get_closest_marker("fuzzer")]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool:
        from lazyarr.cpu.driver import driver
        from lazyarr.cpu.llvm import toolchain
        from tests import oracle, seeds

        variants, test = pyfuncitem.session.items, pyfuncitem.obj.hypothesis.inner_test
        fixtures = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        loads, load = [], toolchain.load
        driver()
        gc.freeze()
        gc.set_threshold(50_000)
        with self.log.open("a", buffering=1) as log, pytest.MonkeyPatch.context() as patch:
            patch.setattr(toolchain, "load", lambda *given: loads.extend(given[0]) or load(*given))
            patch.setattr(toolchain, "_disk", lambda: None)  # few programs would be met again
            patch.setattr(toolchain, "shielded", lambda work: work())  # no signal comes in there
            patch.setattr(toolchain, "_recent", LRUCache(4096))
            patch.setattr(seeds, "LONG_SHARE", 0.03)
            for seed in self.seeds:
                if variants[seed % len(variants)] is not pyfuncitem:
                    continue
                print(seed, "running", 0, file=log)
                faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
                start = time.process_time()
                loads.clear()
                oracle.events.clear()
                try:
                    test(**fixtures, seed=seed)
                    outcome = "compiled" if loads else "plain"
                except (Exception, pytest.fail.Exception):
                    report = traceback.format_exc(-4)
                    outcome = "refused" if _REFUSAL in report else "differing"
                    print(f"seed {seed} of {self.log.stem}, {outcome}:\n{report}", file=sys.stderr)
                spent = f"{1000 * (time.process_time() - start):.1f}"
                print(seed, outcome, spent, *oracle.events, file=log)
                if self.stops_early and outcome == "differing":
                    pytest.exit("it differs", 0)
        faulthandler.cancel_dump_traceback_later()
        return True


class Campaign:
    """Hands out the seeds of one fuzzer that its log lacks, until enough have compiled."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.options, self.log = name, options, options.logs / f"{name}.log"
        self._running: set[int] = set()
        self._lock = threading.Lock()

    def _take(self) -> list[int]:
        options, rows = self.options, read_log(self.log)
        rows = {x: row for x, row in rows.items() if x not in self._running and row[0] in OUTCOMES}
        counted = sum(row[0] not in ("plain", "refused") for row in rows.values())
        if options.exitfirst and failures(rows):
            return []
        if len(rows) > 100 * (counted + 1):
            sys.exit(f"{self.name} compiles nothing")
        wanted = math.ceil((options.n - counted) * (len(rows) + 1) / (counted + 1))
        count = min(wanted - len(self._running), _SEEDS_PER_CHILD)
        taken = rows.keys() | self._running
        free = (seed for seed in itertools.count(options.start) if seed not in taken)
        return list(itertools.islice(free, max(count, 0)))

    def advance(self) -> bool:
        """Run one child, and return whether there was any work for it."""
        with self._lock:
            self._running.update(seeds := self._take())
        if not seeds:
            return False
        command = [sys.executable, __file__, self.name, "--child", f"--logs={self.options.logs}"]
        command += ["-x"] * self.options.exitfirst
        text = " ".join(map(str, seeds))
        child = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True)
        rows = read_log(self.log)
        if child.returncode in _ENDED_FROM_OUTSIDE:
            sys.exit(f"{child.stdout}\n{self.name} was interrupted")
        given = set(seeds)
        last = next((seed for seed in reversed(rows) if seed in given), None)
        crashed = [last] if last is not None and rows[last][0] == "running" else []
        if last is None or (child.returncode and not crashed):
            sys.exit(f"{child.stdout}\n{self.name} failed outside any program")
        for seed in crashed:
            print(f"seed {seed} of {self.name} crashed", file=sys.stderr)
            with self.log.open("a") as log:
                print(seed, "crashed", 0, file=log)
        with self._lock:
            self._running.difference_update(seeds)
        return True


def print_table(campaigns: list[Campaign]) -> None:
    titles = [*OUTCOMES, *EVENTS, "CPU s"]
    print(f"{'':10}", *(f"{title:>9}" for title in titles), " first failing seeds")
    for campaign in campaigns:
        rows = read_log(campaign.log)
        counts = collections.Counter(row[0] for row in rows.values())
        counts.update(x for row in rows.values() if row[0] == "compiled" for x in row[2:])
        counts["CPU s"] = round(sum(float(row[1]) for row in rows.values()) / 1000, 1)
        print(f"{campaign.name:10}", *(f"{counts[x]:9}" for x in titles), "", *failures(rows)[:8])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("fuzzers", nargs="*", help=f"any of: {', '.join(FUZZERS)}")
    parser.add_argument("-n", type=int, default=200, help="compiled programs for each fuzzer")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many children run at once")
    parser.add_argument("--logs", type=Path, help="a folder that keeps the outcomes")
    parser.add_argument("-x", "--exitfirst", action="store_true", help="end a fuzzer that fails")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.fuzzers if name not in FUZZERS]:
        parser.error(f"there is no fuzzer called {unknown[0]}")
    if options.child:
        (name,), seeds = options.fuzzers, [int(seed) for seed in input().split()]
        child = Child(seeds, options.logs / f"{name}.log", options.exitfirst)
        flags = ["-qs", "-pno:cacheprovider", "--disable-warnings"]
        return pytest.main([str(TESTS / FUZZERS[name]), *flags], plugins=[child])

    def work(_: int) -> None:
        while sum(campaign.advance() for campaign in campaigns):
            pass

    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(KeyboardInterrupt):
        os.environ["LAZYARR_CACHE_DIR"] = folder
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin
        options.logs = options.logs or Path(folder, "logs")
        options.logs.mkdir(parents=True, exist_ok=True)
        campaigns = [Campaign(name, options) for name in options.fuzzers or FUZZERS]
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(work, range(options.jobs)))
        print_table(campaigns)
        return any(failures(read_log(campaign.log)) for campaign in campaigns)
    return 130


if __name__ == "__main__":
    sys.exit(main())
