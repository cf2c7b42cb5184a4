import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FAULTS = """
import os
import numpy.testing

def check(*arguments):
    fault = os.path.join(os.path.dirname(__file__), "fault")
    if not os.path.exists(fault):
        open(fault, "w").close()
        os._exit(1)
    if not os.path.getsize(fault):
        with open(fault, "w") as file:
            file.write("differs")
        raise AssertionError

numpy.testing.assert_array_equal = check
"""


def test_it_goes_on_after_a_crash_and_a_difference(tmp_path):
    (tmp_path / "faults.py").write_text(FAULTS)
    variables = os.environ | {"PYTEST_PLUGINS": "faults", "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, ROOT / "scripts" / "fuzz.py", "writes", "-n5", "--start=10"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    _, compiled, plain, differing, crashed, _, *seeds = result.stdout.splitlines()[-1].split()
    assert (int(compiled) + int(plain), differing, crashed) == (3, "1", "1"), result.stderr
    assert (seeds, result.returncode) == (["10", "11"], 1)
