"""Runs a test's program in a new Python."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_python(*pieces, cwd=ROOT, **changes):
    """Return what the program prints. A variable given as None is removed."""
    environment = {k: v for k, v in (os.environ | changes).items() if v is not None}
    code = "\n".join(map(textwrap.dedent, pieces))
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout.strip()
