"""Every Python block of the manual, and every example, runs in a fresh process."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(p.read_text("utf-8"))
]


def run(script, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    del environment["SCIPY_ARRAY_API"]  # a user's shell does not have it
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    script = tmp_path / "page.py"
    code = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    # Worker processes import the script again, and must not run it.
    script.write_text(f"if __name__ == '__main__':\n{textwrap.indent(code, '    ')}", "utf-8")
    run(script, tmp_path)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    assert run(example, tmp_path).strip()
