"""A controller process that loads its code and then waits to be told what to run.

Loading is most of a start, so `up` begins it before loading its own. This module imports nothing of mqhost.
"""

import os
import subprocess
import sys
import tempfile

# While modules load, the collector would search often and find nothing. `preload` turns it on again.
_PROGRAM = "import gc; gc.disable(); from mqhost.controller_proc import main; main()"


class Standby:
    def __init__(self) -> None:
        self.early_output = tempfile.TemporaryFile()  # noqa: SIM115
        # A fresh interpreter, as the caller may have threads and any `__main__`.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.early_output,
            start_new_session=True,
            env={name: text for name, text in os.environ.items() if not name.startswith("MQHOST_PASSWORD_")},
        )

    def dismiss(self) -> None:
        """End the process, unless it has been told what to run."""
        self.early_output.close()
        if self.process.stdin and not self.process.stdin.closed:
            with self.process:
                self.process.kill()
