import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FAULTS = """
import os
import tests.oracle

def check(*arguments):
    fault = os.path.join(os.path.dirname(__file__), "fault")
    if not os.path.exists(fault):
        open(fault, "w").close()
        os._exit(1)
    if not os.path.getsize(fault):
        with open(fault, "w") as file:
            file.write("differs")
        raise AssertionError

tests.oracle.assert_same_ending = check
"""


def test_it_goes_on_after_a_crash_and_a_difference_and_resumes(tmp_path):
    (tmp_path / "faults.py").write_text(FAULTS)
    path = os.pathsep.join(map(str, [tmp_path, ROOT]))
    variables = os.environ | {"PYTEST_PLUGINS": "faults", "PYTHONPATH": path}
    command = [sys.executable, ROOT / "scripts" / "fuzz.py", "writes", "-n5", "--start=10"]
    command.append(f"--logs={tmp_path}")
    for options, compiled in ([], "3"), (["-n0"], "3"), (["-n7", "--jobs=2"], "5"):
        result = subprocess.run(command + options, env=variables, capture_output=True, text=True)
        row = result.stdout.splitlines()[-1].split()
        assert (row[1], *row[4:6]) == (compiled, "1", "1"), result.stderr
        assert (row[-2:], result.returncode) == (["10", "11"], 1)
