"""Race NumPy, lazyarr, jax.jit and torch.compile on the same source.

Each figure comes from a fresh process. Figures are saved, so a later run need only repeat the
libraries or programs that changed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.measure import EVERYTHING, LIBRARIES
from benchmarks.programs import PROGRAMS
from benchmarks.workloads import WORKLOADS

RESULTS = Path(__file__).parent / "results"
OURS = ("jit", "lazy", "trusting")
SUITES = {"workloads": list(WORKLOADS), "programs": list(PROGRAMS)}


def in_fresh_process(module, *arguments, cache=None, timeout=900, **variables):
    """Return the JSON that a module prints last. Without `cache`, no kernel is cached yet."""
    # These would hold OpenBLAS to kernels for another processor.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    with tempfile.TemporaryDirectory() as empty:
        try:
            done = subprocess.run(
                [sys.executable, "-m", module, *map(str, arguments)],
                env=environment | variables | {"LAZYARR_CACHE_DIR": cache or empty},
                cwd=Path(__file__).parent.parent,
                capture_output=True,
                text=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            return {"error": f"no result in {timeout} s"}
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        return {"error": f"exit status {done.returncode}: {last_line}"}
    return json.loads(done.stdout.splitlines()[-1])


def figures_of(module, *arguments):
    """Like `in_fresh_process`, but a failure ends the run."""
    figures = in_fresh_process(module, *arguments)
    if figures and "error" in figures:
        raise SystemExit(f"{arguments}: {figures['error']}")
    return figures


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "names", nargs="*", help="programs, or the suites 'workloads' and 'programs' (default: all)"
    )
    add("--libraries", nargs="*", choices=LIBRARIES, default=["numpy", "jit", "lazy"],
        help="those to run now (default: numpy jit lazy); with none, only report")  # fmt: skip
    add("--missing", action="store_true", help="run only what has no saved figures")
    add("--seconds", type=float, default=0.3, help="spent on each warm time")
    add("--timeout", type=float, default=900, help="for each process, in seconds")
    add("--results", type=Path, default=RESULTS, help="the folder for figures, table and chart")
    options = parser.parse_args()
    options.names = [name for n in options.names or SUITES for name in SUITES.get(n, [n])]
    if unknown := set(options.names) - set(EVERYTHING):
        parser.error(f"unknown programs {sorted(unknown)}: choose from {list(EVERYTHING)}")
    return options


def main():
    options = parse_options()
    folder = options.results.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    files = {library: folder / f"{library}.json" for library in LIBRARIES}
    saved = {name: json.loads(f.read_text()) if f.exists() else {} for name, f in files.items()}
    torch_cache = os.environ.get("TORCHINDUCTOR_CACHE_DIR", str(folder / "torch-cache"))
    for name in options.names:
        for library in options.libraries:
            if options.missing and "warm" in saved[library].get(name, {}):
                continue
            figures = saved[library][name] = in_fresh_process(
                *("benchmarks.measure", library, name, 1, options.seconds),
                timeout=options.timeout,
                TORCHINDUCTOR_CACHE_DIR=torch_cache,
            )
            files[library].write_text(json.dumps(saved[library], indent=1))
            print(f"{name:24}{library:7}{report.line(figures)}", file=sys.stderr, flush=True)

    chosen = {title: [n for n in names if n in options.names] for title, names in SUITES.items()}
    chosen = {title: names for title, names in chosen.items() if names}
    text = "\n".join(report.markdown(title, names, saved) for title, names in chosen.items())
    print(text)
    (folder / "race.md").write_text(text)
    for title, names in chosen.items():
        report.chart(names, saved, folder / f"{title}.svg")
    ours = [saved[library].get(name, {}) for library in OURS for name in options.names]
    return any("error" in figures for figures in ours)


if __name__ == "__main__":
    sys.exit(main())
