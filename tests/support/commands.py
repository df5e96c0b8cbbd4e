"""Running the `mqhost` command from tests: in this process where that will do, else as a real one."""

import json
import os
import pty
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from typing import NamedTuple
from unittest.mock import patch

from mqhost.cli.main import main

COMMAND = [sys.executable, "-m", "mqhost"]


class Result(NamedTuple):
    status: int
    out: bytes
    err: str

    @property
    def lines(self):
        return self.out.decode().splitlines()


class Mqhost:
    """`options`, such as which cluster is meant, are added to every command."""

    def __init__(self, *options):
        self.options = options

    def words(self, command, extra):
        return [*command.split(), *map(str, (*extra, *self.options))]

    def attempt(self, command, *extra, stdin=b""):
        with (
            tempfile.TemporaryFile("w+") as source,
            tempfile.TemporaryFile("w+", encoding="utf-8") as out,
            tempfile.TemporaryFile("w+", encoding="utf-8") as err,
            patch.multiple(sys, stdin=source, stdout=out, stderr=err),
        ):
            source.buffer.write(stdin)
            source.seek(0)
            try:
                status = main(self.words(command, extra))
            except SystemExit as ending:
                status = ending.code
            out.seek(0)
            err.seek(0)
            return Result(status, out.buffer.read(), err.read())

    def __call__(self, command, *extra, stdin=b""):
        result = self.attempt(command, *extra, stdin=stdin)
        assert result.status == 0, result.err
        return result

    def json(self, command, *extra):
        return json.loads(self(command, *extra, "--json").out)

    def records(self, topic, *extra):
        lines = self("consume -e --json", topic, *extra).out.splitlines()
        return sorted(map(json.loads, lines), key=lambda record: record["partition"])

    def refusal(self, command, *extra, stdin=b"", status=1):
        """The message of a command that must fail in one or two lines, and print no result."""
        result = self.attempt(command, *extra, stdin=stdin)
        assert (result.status, result.out) == (status, b""), result
        assert 1 <= len(result.err.splitlines()) <= 2, result.err
        return result.err

    @contextmanager
    def process(self, command, *extra, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        with subprocess.Popen([*COMMAND, *self.words(command, extra)], **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def on_terminal(self, command, *extra, stdout=None, **environment):
        """All that a command draws, on stderr and, unless it is given a file, stdout."""
        screen, terminal = pty.openpty()
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        environment = inherited | {"TERM": "xterm"} | environment
        with self.process(
            command, *extra, stdout=stdout or terminal, stderr=terminal, env=environment
        ) as process:
            os.close(terminal)
            drawn = b""
            with (
                suppress(OSError),
                open(screen, "rb", buffering=0) as file,
            ):  # Linux ends a terminal with EIO.
                while chunk := file.read(4096):
                    drawn += chunk
            assert process.wait() == 0, drawn
        return drawn.decode()
