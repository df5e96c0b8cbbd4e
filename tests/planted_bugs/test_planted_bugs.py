"""The explorer finds a bug in other people's clients and frameworks, and passes the same app without it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.planted_bugs import explorations

pytestmark = [pytest.mark.processes, pytest.mark.timeout(2400)]

# The kinds that may show each app's bug, and some that its fixed form must have been through.
APPS = {
    explorations.streams: (  # It keeps state outside its stores.
        {"lost-commit", "evict", "rebalance", "transaction-timeout"}
        | {"kill-after-commit", "kill-before-commit", "kill-before-write"},
        {"lost-reply", "lost-commit", "kill-before-commit", "transaction-timeout", "coordinator-moves"},
    ),
    explorations.java: (  # It commits before the work.
        {"kill-after-commit", "kill-before-write"},
        {"lost-reply", "lost-commit", "second-member", "kill-after-commit", "kill-before-write"},
    ),
    explorations.go: (  # A retry doubles its write.
        {"lost-reply", "late-error"},
        {"lost-reply", "refused-batch", "evict", "rebalance"},
    ),
    explorations.kafkajs: (  # Its handler is not safe to repeat.
        {"lost-commit", "evict", "rebalance"},
        {"lost-commit", "evict", "rebalance", "small-fetches", "aborted-record"},
    ),
    explorations.faststream: (  # It trusts acks=1.
        {"leader-dies"},
        {"lost-reply", "lost-commit", "rebalance", "second-member"},
    ),
}
each_app = pytest.mark.parametrize("app", APPS, ids=lambda app: app.__name__)


def run(command):
    """Its exit code and all that it printed, which pytest's report shows too."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        command,
        cwd=explorations.APPS,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(result.stdout)
    return result.returncode, result.stdout


@each_app
def test_the_bug_is_found_and_its_replay_fails_again(app, tmp_path):
    exit_code, report = run(app("buggy", tmp_path))

    replays = [shlex.split(each) for each in set(re.findall(r"^    Replay: (.*)", report, re.M))]
    assert exit_code == 1
    assert replays
    for replay in replays:
        point = next(word for word in replay if re.match(r"[a-z-]+@", word))
        assert point.partition("@")[0] in APPS[app][0]
        exit_code, printed = run(replay)
        assert exit_code == 1
        assert f"replayed {point}" in printed


@each_app
def test_the_fixed_form_raises_no_alarm(app, tmp_path):
    exit_code, report = run(app("fixed", tmp_path))

    assert exit_code == 0
    assert "no failure" in report
    assert "Not tried" not in report
    assert set(re.findall(r"[a-z-]+", re.search(r"^  Passed: (.*)", report, re.M)[1])) >= APPS[app][1]
