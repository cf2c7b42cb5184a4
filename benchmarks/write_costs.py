"""What it costs to leave arrays as Python would: whole processes, against plain Python.

Each program writes little, or writes in place, so a copy of a whole array shows at once.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from benchmarks import report

# A program that applies `compiled` is run with `jit`, and any other by `python -m lazyarr`.
PROGRAMS = {
    "snapshot_at_each_entry": """
        trajectory, x = np.ones((60_000, 500)), np.zeros(500)
        start = time.process_time()
        for step in range(len(trajectory)):
            x = x * 0.99 + 0.01 * np.cos(x)
            trajectory[step] = x
            if step % 100 == 0:
                print(step)
    """,
    "undo_doubles_memory": """
        u = np.ones(50_000_000)
        print("made")
        start = time.process_time()
        for sweep in range(8):
            for i in range(0, len(u), 500):
                u[i : i + 500] = u[i : i + 500] * 0.99 + 0.02
    """,
    "fortran_array_copied_at_each_call": """
        @compiled
        def bump(a):
            for i in range(200):
                a[i, 3] += 1

        a = np.ones((10_000, 500), order="F")
        bump(a)
        start = time.process_time()
        for _ in range(1000):
            bump(a)
    """,
    "zeros_are_written": """
        @compiled
        def marks(index):
            table = np.zeros(60_000_000)
            table[index] = 1
            return table[index[::-1]].sum()

        marks(np.arange(10))
        start = time.process_time()
        for _ in range(100):
            marks(np.arange(10))
    """,
    "work_before_an_error_is_kept": """
        @compiled
        def running_root(out, x):
            level = 0.0
            for i in range(len(x)):
                if x[i] < 0:
                    raise ValueError("negative")
                level = 0.5 * level + np.sqrt(x[i])
                out[i] = level

        x, out = np.ones(5_000_000), np.zeros(5_000_000)
        x[-10] = -1
        start = time.process_time()
        try:
            running_root(out, x)
        except ValueError:
            assert np.count_nonzero(out) == len(x) - 10
    """,
}

SCRIPT = """\
import json, resource, sys, time
import numpy as np
{compiled}
{program}
seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6]))
"""


def measured(program, *, is_plain):
    """Return the CPU seconds of the timed part, and the peak megabytes of the process."""
    uses_jit = "@compiled" in program and not is_plain
    compiled = "from lazyarr import jit as compiled" if uses_jit else "compiled = lambda f: f"
    runner = [] if is_plain or uses_jit else ["-m", "lazyarr"]
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(SCRIPT.format(compiled=compiled, program=textwrap.dedent(program)))
        output = subprocess.check_output([sys.executable, *runner, script], text=True)
    return json.loads(output.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PROGRAMS)} (default: all)")
    names = parser.parse_args().names or PROGRAMS
    if unknown := set(names) - set(PROGRAMS):
        parser.error(f"unknown programs {sorted(unknown)}")
    rows = []
    for name in names:
        both = (measured(PROGRAMS[name], is_plain=is_plain) for is_plain in (True, False))
        rows.append([name, *(report.number(x) for figures in both for x in figures)])
    columns = ["Program", "Python (s)", "Python (MB)", "lazyarr (s)", "lazyarr (MB)"]
    print(report.table(columns, rows))


if __name__ == "__main__":
    main()
