"""A controller process that loads its code and then waits to be told what to run.

Most of the start-up time goes to imports. So `mqhost up` starts this process first, and then does its own
imports while the controller does the same. For that reason this module imports nothing of mqhost.
"""

import os
import subprocess
import sys
import tempfile

# Imports would trigger many garbage collections that free nothing. The controller turns it on afterwards.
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
