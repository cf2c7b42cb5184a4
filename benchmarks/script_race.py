"""Time whole scripts from outside, in each way of running them, with their answers checked.

A script's answer is what `main` returns, if it has one, and all that it prints. `HOT` names the
function that its author would decorate.
"""

import argparse
import ast
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).parents[1]
SCRIPTS = {path.stem: path for path in sorted((ROOT / "benchmarks" / "scripts").glob("*.py"))}
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?")
SAVE = "import pickle; pickle.dump(main(), open('answer.pickle', 'wb'))"
SMALL_CALL = "import numpy as np\n{}def f(x):\n    return (x * 2 + 1).sum()\nprint(f(np.ones(100)))"


class Way(NamedTuple):
    title: str
    options: tuple[str, ...] = ()
    decorator: str = ""
    target: str = "HOT"
    replaces_numpy: bool = False
    is_warm: bool = False


WAYS = {
    "module": Way("`python -m lazyarr`", options=("-m", "lazyarr")),
    "hot": Way("`@jit` on `HOT`", decorator="lazyarr.jit"),
    "main": Way("`@jit` on `main`", decorator="lazyarr.jit", target="main"),
}
WAYS = {
    key + suffix: way._replace(title=f"{way.title}, {cache}", is_warm=cache == "warm")
    for key, way in WAYS.items()
    for suffix, cache in (("", "empty cache"), ("-warm", "warm"))
}
WAYS["import"] = Way("The import alone", replaces_numpy=True, is_warm=True)
WAYS["numba"] = Way("`numba.njit` on `HOT`", decorator="numba.njit")
WAYS["torch"] = Way("`torch.compile` on `HOT`", decorator="torch.compile")


def edited(source, way):
    """Return the script as a user of that way would have it, or None if the way does not apply."""
    lines = re.sub(r"(?m)^    main\(\)$", f"    {SAVE}", source).splitlines()
    if way.decorator:
        hot = re.search(r'(?m)^HOT = "(.*)"', source)
        if hot is None:
            return None
        node = ast.parse(source)
        for name in (hot[1] if way.target == "HOT" else way.target).split("."):
            node = next(part for part in node.body if getattr(part, "name", "") == name)
        lines.insert(node.lineno - 1, f"{' ' * node.col_offset}@{way.decorator}")
        lines.insert(0, f"import {way.decorator.partition('.')[0]}")
    text = "\n".join(lines)
    return (
        text.replace("import numpy as np", "import lazyarr as np") if way.replaces_numpy else text
    )


def run(source, way, cache, timeout):
    """Return the seconds, the output and the result of one process, or a word for its failure."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.py").write_text(source)
        command = [sys.executable, *way.options, "script.py"]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "LAZYARR_CACHE_DIR": cache}
        environment["TORCHINDUCTOR_CACHE_DIR"] = cache
        start = time.perf_counter()
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=environment,
                capture_output=True,
                text=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            return "timed out"
        seconds, answer = time.perf_counter() - start, Path(folder, "answer.pickle")
        if done.returncode:
            return "raises"
        return seconds, done.stdout, pickle.loads(answer.read_bytes()) if answer.exists() else ()


def agrees(found, expected):
    if isinstance(expected, str):  # printed numbers may be rounded either way
        numbers = [[float(x) for x in NUMBER.findall(text)] for text in (found, expected)]
        words = [NUMBER.sub(" ", text).split() for text in (found, expected)]
        return words[0] == words[1] and np.allclose(*numbers, rtol=2e-3, atol=1e-9)
    if isinstance(expected, tuple):
        return len(found) == len(expected) and all(map(agrees, found, expected))
    found, expected = np.asarray(found), np.asarray(expected)
    scale = np.abs(expected).max(initial=0)
    return found.shape == expected.shape and np.allclose(found, expected, 1e-5, 1e-6 * scale)


def best_of(source, way, options, expected=None):
    """Return the quickest of some runs, each of which must give the `expected` run's answer."""
    runs = []
    with tempfile.TemporaryDirectory() as caches:
        for number in range(options.repeat + way.is_warm):
            cache = os.path.join(caches, "warm" if way.is_warm else str(number))
            if isinstance(found := run(source, way, cache, options.timeout), str):
                return found
            if expected is not None and not agrees(found[1:], expected[1:]):
                return "WRONG"
            runs.append(found)
    return min(runs[way.is_warm :], key=lambda found: found[0])


def speed(source, way, plain, options):
    if (text := edited(source, way)) is None:
        return ""
    found = best_of(text, way, options, plain)
    return found if isinstance(found, str) else plain[0] / found[0]


def row(*cells):
    texts = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def race(names, ways, options):
    """Print the speed of each way over plain NumPy, and return whether all of ours were right."""
    row("Script", "NumPy, s", *(way.title for way in ways))
    row(*["---"] * (len(ways) + 2))
    table = []
    for name in names:
        source = SCRIPTS[name].read_text()
        plain = best_of(edited(source, Way("plain")), Way("plain"), options)
        if isinstance(plain, str):
            sys.exit(f"{name} {plain} under plain Python")
        table.append([speed(source, way, plain, options) for way in ways])
        row(name, plain[0], *table[-1])
    columns = [[x for x in column if isinstance(x, float)] for column in zip(*table)]
    row("Geometric mean", "", *(statistics.geometric_mean(x) if x else "" for x in columns))
    row("Least", "", *(min(x, default="") for x in columns))
    row("Scripts that ran right", "", *(str(len(x)) for x in columns))
    ours = [not way.decorator.startswith(("numba", "torch")) for way in ways]
    return not any(x and isinstance(x, str) and o for line in table for x, o in zip(line, ours))


def small_call(options):
    plain = best_of(SMALL_CALL.format(""), Way("plain"), options)
    source = SMALL_CALL.format("import lazyarr\n@lazyarr.jit\n")
    found = best_of(source, Way("jit", is_warm=True), options, plain)
    ratio = found if isinstance(found, str) else f"{found[0] / plain[0]:.2f} times NumPy's process"
    print(f"\nOne small jitted call, warm: {ratio}")
    return not isinstance(found, str)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(SCRIPTS)}")
    usual = [*(key for key in WAYS if key != "torch"), "small"]
    parser.add_argument("--ways", nargs="+", choices=[*WAYS, "small"], default=usual)
    parser.add_argument("--repeat", type=int, default=1, help="runs, of which the best counts")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each process")
    options = parser.parse_args()
    if unknown := set(options.names) - SCRIPTS.keys():
        parser.error(f"no script is named {min(unknown)}")
    ways = [WAYS[key] for key in options.ways if key in WAYS]
    is_right = not ways or race(options.names or SCRIPTS, ways, options)
    if "small" in options.ways:
        is_right &= small_call(options)
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
