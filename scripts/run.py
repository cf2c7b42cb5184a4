"""Set up `.venv` with only Python at hand, then run the example or the tests in it."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "example": (".", ["examples/quickstart.py"]),
    "test": (".[test]", ["-m", "pytest", "--quiet", "--numprocesses=auto", "--dist=worksteal"]),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the task")
    options = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        parser.error("lazyarr needs Python 3.11 or later")
    requirement, command = TASKS[options.task]
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing {requirement} into .venv", flush=True)
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", requirement]
    return subprocess.call(install, cwd=ROOT) or subprocess.call(
        [PYTHON, *command, *options.arguments], cwd=ROOT
    )


if __name__ == "__main__":
    sys.exit(main())
