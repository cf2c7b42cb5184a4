"""Time a whole process that makes one small jitted call, with a warm cache, against NumPy's."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROUNDS = 11
PROGRAM = """
import numpy as np
{}
def f(x):
    return np.sum(np.exp(x) * 2 + 1)
assert f(np.zeros(100)) == 300
"""
HEADS = {"numpy": "", "lazyarr": "import lazyarr\n@lazyarr.jit"}


def seconds(script: Path) -> float:
    environment = os.environ | {"PYTHONPATH": str(ROOT), "LAZYARR_CACHE_DIR": str(script.parent)}
    start = time.perf_counter()
    subprocess.run([sys.executable, script], env=environment, check=True)
    return time.perf_counter() - start


def main() -> None:
    compileall.compile_dir(ROOT / "lazyarr", quiet=1)  # as pip does when it installs
    with tempfile.TemporaryDirectory() as folder:
        scripts = [Path(folder, f"with_{name}.py") for name in HEADS]
        for script, head in zip(scripts, HEADS.values()):
            script.write_text(PROGRAM.format(head))
        first, *rest = ([seconds(script) for script in scripts] for _ in range(1 + ROUNDS))
    plain, warm = map(statistics.median, zip(*rest))
    print(f"NumPy        {plain:.3f} s")
    print(f"warm cache   {warm:.3f} s, {warm / plain:.2f} times NumPy's")
    print(f"empty cache  {first[1]:.3f} s, {first[1] / plain:.2f} times NumPy's")


if __name__ == "__main__":
    main()
