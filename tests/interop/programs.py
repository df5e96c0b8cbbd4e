"""Other people's programs, running beside a test."""

import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

TIMEOUT_SECONDS = 60


class Program:
    """A child process that is killed on leaving the `with` block. Its log shows in a failed test's report."""

    def __init__(self, command):
        self._directory = tempfile.TemporaryDirectory(prefix="mqhost-program-")
        self._output = Path(self._directory.name) / "output"
        with self._output.open("w") as output:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, bufsize=0)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.communicate()
        self._directory.cleanup()

    def write(self, lines):
        self._process.stdin.write("".join(f"{line}\n" for line in lines).encode())

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def lines(self):
        """The whole lines that it has printed so far."""
        return self._output.read_text().split("\n")[:-1]

    def wait_until(self, condition, timeout_seconds=TIMEOUT_SECONDS):
        """Wait until `condition()` holds, as long as the program runs."""
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            assert self._process.poll() is None, f"exited with {self._process.returncode}"
            assert time.monotonic() < deadline, f"timed out, having printed {len(self.lines())} lines"
            time.sleep(0.05)

    def wait_for_lines(self, lines):
        self.wait_until(lambda: set(lines) <= set(self.lines()))

    def finish(self):
        """Close its input, wait for it to succeed, and return its lines."""
        self._process.communicate(timeout=TIMEOUT_SECONDS)
        assert self._process.returncode == 0
        return self.lines()

    def stop(self):
        self._process.terminate()
        return self.finish()
