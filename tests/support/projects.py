"""Running pytest, or any command, in a directory that stands for a user's project."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
# As in a user's shell: `mqhost` is on the path, and nothing tells of the pytest that runs this.
ENVIRONMENT = {name: text for name, text in os.environ.items() if not name.startswith("PYTEST_")} | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


def run_in(directory, *command):
    return subprocess.run(command, cwd=directory, env=ENVIRONMENT, capture_output=True, text=True)


def outcomes(directory, *options):
    """Run pytest on a project. Returns each test's outcome by its name, and all that was printed."""
    printed = run_in(directory, *PYTEST, "-rA", "--strict-markers", *options).stdout
    summary = printed.rpartition("short test summary info")[2].splitlines()
    words = [line.split() for line in summary if line.startswith(("PASSED", "FAILED", "ERROR"))]
    return {test.rpartition("::")[2]: outcome for outcome, test, *_ in words}, printed
