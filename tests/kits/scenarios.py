"""What the Go kit and the Node kit must both show."""

import json
import os
import shutil
import subprocess

import psutil

from tests.support.footprint import Footprint, is_alive
from tests.support.projects import ENVIRONMENT, ROOT
from tools.waiting import until

OLD_PROTOCOL = """read -r _; echo '{"jsonrpc":"2.0","id":1,"result":{"protocol":0,"version":"0.0.1"}}'; cat"""
# A script that stands for `mqhost` (None for no file), and what the kit must say of it.
UNFIT_INSTALLS = {
    "missing": (None, "ould not run mqhost"),
    "no control": ("echo 'There is no command control.' >&2; exit 2", "too old"),
    "old protocol": (OLD_PROTOCOL, "mqhost 0.0.1 is too old"),
}


def run(directory, *command, code=0, **variables):
    done = subprocess.run(command, cwd=directory, env=ENVIRONMENT | variables, capture_output=True, text=True)
    assert done.returncode == code, done.stdout[-8000:] + done.stderr[-8000:]
    return done.stdout + done.stderr


def repository(directory):
    """A git repository with this checkout's files, committed or not."""
    names = run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, directory / name)
    run(directory, "git", "init", "--quiet", "--initial-branch=main")
    run(directory, "git", "add", ".")
    run(directory, "git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-qm", "Copy")
    return directory


def assert_says_how_to_install(directory, command, install, scratch):
    script, message = UNFIT_INSTALLS[install]
    executable = scratch / "mqhost"
    if script:
        executable.write_text(f"#!/bin/sh\n{script}\n")
        executable.chmod(0o755)
    output = run(directory, *command, code=1, MQHOST_BIN=str(executable))
    assert message in output and "pip install" in output, output


def assert_refusal_without_id_is_reported(directory, command, scratch):
    """`control` answers so to a line that is too long."""
    error = {"code": -32600, "message": "A line may have up to", "data": {"kind": "MqhostError"}}
    reply = json.dumps({"jsonrpc": "2.0", "id": None, "error": error})
    executable = scratch / "mqhost"
    executable.write_text(f"#!/bin/sh\nread -r _; echo '{reply}'; timeout 5 cat\n")
    executable.chmod(0o755)
    assert error["message"] in run(directory, *command, code=1, MQHOST_BIN=str(executable))


def assert_kill_9_leaves_nothing(directory, command, scratch):
    announced = scratch / "data-dir"
    with subprocess.Popen(command, cwd=directory, env=ENVIRONMENT | {"DATA_DIR_FILE": announced}) as test:
        try:
            until(lambda: announced.exists() and announced.read_text().endswith("\n"), timeout_seconds=120)
            data_dir = announced.read_text().strip()
            footprint = Footprint(data_dir)
            children = psutil.Process(test.pid).children(recursive=True)
            assert "sleep" in [child.name() for child in children]
        finally:
            test.kill()
    until(lambda: not any(map(is_alive, children)))
    footprint.assert_released()
    assert not os.path.exists(os.path.dirname(data_dir))


def assert_explorer_finds_only_the_planted_bug(directory, command, source, sound, planted):
    """The bug is a producer that is not idempotent, so a lost reply doubles its write."""

    def explore():
        options = ["--kinds", "lost-reply", "--budget", "600", "--json"]
        done = subprocess.run(
            ["mqhost", "explore", *options, "--", *command],
            cwd=directory,
            env=ENVIRONMENT,
            capture_output=True,
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return json.loads(done.stdout)

    fixed = explore()
    assert {run["outcome"] for run in fixed["runs"]} == {"passed"}, fixed
    assert not (fixed["failures"] or fixed["unexplored"] or fixed["unstable"]), fixed
    text = source.read_text()
    assert sound in text
    try:
        source.write_text(text.replace(sound, planted))
        assert {failure["kind"] for failure in explore()["failures"]} == {"lost-reply"}
    finally:
        source.write_text(text)
