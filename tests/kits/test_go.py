"""The Go kit as a user gets it: required by a module outside the checkout."""

import shutil
from pathlib import Path

import pytest

from tests.kits import scenarios
from tests.kits.scenarios import run
from tests.support.projects import ROOT

pytestmark = [pytest.mark.processes, pytest.mark.timeout(900)]
KIT, MODULE = ROOT / "kits/go", "mqhost.local/mqhost"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = shutil.copytree(KIT / "example", tmp_path_factory.mktemp("go") / "billing")
    run(directory, "go", "mod", "edit", "-droprequire", MODULE, "-replace", f"{MODULE}={KIT}")
    run(directory, "go", "mod", "tidy")
    return directory


@pytest.fixture(scope="module")
def misbehaving(project):
    directory = project / "misbehaving"
    shutil.copytree(Path(__file__).parent / "go", directory)
    run(directory, "go", "test", "-c", "-o", "test")
    return directory / "test"


def test_the_kits_own_tests_pass():
    assert run(KIT, "go", "test", "-v", "-count=1", ".").count("\n--- PASS") >= 7


@pytest.mark.parametrize("before", [[], ["mqhost", "run", "--"]], ids=["own clusters", "taking turns"])
def test_the_examples_parallel_tests_pass(project, before):
    assert run(project, *before, "go", "test", "-v", "-parallel=2", ".").count("--- PASS") == 5


def test_it_installs_from_a_git_url(tmp_path):
    source, user = scenarios.repository(tmp_path / "source"), tmp_path / "user"
    shutil.copytree(Path(__file__).parent / "go", user)
    variables = {
        "GOPRIVATE": "git.invalid",
        "GOMODCACHE": str(tmp_path / "modules"),
        "GOFLAGS": "-modcacherw",
        # Go cannot name a local repository, so git is told that this URL stands for one.
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.file://{source}.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://git.invalid/team/mqhost",
    }
    run(user, "go", "mod", "init", "user.test/app")
    run(user, "go", "mod", "edit", "-replace", f"{MODULE}=git.invalid/team/mqhost.git/kits/go@main")
    run(user, "go", "mod", "tidy", **variables)
    run(user, "go", "vet", **variables)
    assert "git.invalid/team/mqhost.git/kits/go v0.0.0-" in (user / "go.sum").read_text()


def test_a_failed_test_shows_its_line_the_events_and_the_findings(misbehaving):
    output = run(misbehaving.parent, misbehaving, "-test.run=Fails", code=1)
    assert "misbehaving_test.go:15: mqhost: delete_topic: " in output
    assert "Broker 2" in output.partition("mqhost events")[2] and "mqhost findings" in output


def test_a_test_does_not_wait_for_a_turn_that_cannot_come(misbehaving):
    command = [misbehaving, "-test.run=Twice|Turn"]
    output = run(misbehaving.parent, "mqhost", "run", "-n1", "--", *command, code=1)
    assert "TestStartsTwice has it already" in output and "TestPausesWithItsTurn is paused with it" in output


@pytest.mark.parametrize("install", scenarios.UNFIT_INSTALLS)
def test_it_says_how_to_install_mqhost(misbehaving, install, tmp_path):
    scenarios.assert_says_how_to_install(tmp_path, [misbehaving, "-test.run=Fails"], install, tmp_path)


def test_a_request_that_is_refused_unread_fails_its_call(misbehaving, tmp_path):
    scenarios.assert_refusal_without_id_is_reported(tmp_path, [misbehaving, "-test.run=Fails"], tmp_path)


def test_nothing_is_left_after_kill_9(misbehaving, tmp_path):
    scenarios.assert_kill_9_leaves_nothing(tmp_path, [misbehaving, "-test.run=Hangs"], tmp_path)


def test_the_explorer_finds_a_planted_bug_though_go_would_cache_the_first_pass(project):
    command = ["go", "test", "-run", "EachOrder", "."]
    sound = "client, err := connect(brokers)"
    planted = "client, err := connect(brokers, kgo.DisableIdempotentWrite())"
    scenarios.assert_explorer_finds_only_the_planted_bug(
        project, command, project / "billing.go", sound, planted
    )
