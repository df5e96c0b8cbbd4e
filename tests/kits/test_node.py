"""The Node kit as a user gets it: installed by npm in a project outside the checkout."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.kits import scenarios
from tests.kits.scenarios import run
from tests.support.projects import ROOT

pytestmark = [pytest.mark.processes, pytest.mark.timeout(900)]
KIT, MORE = ROOT / "kits/node", Path(__file__).parent / "node"
INSTALL = ["npm", "install", "--no-audit", "--no-fund", "--prefer-offline", "--save-dev"]
NODE_TEST = ["node", "--test", "--test-reporter=tap"]
ASSERT = 'import assert from "node:assert";'
TIMED = "const timed = (name, timeout, body) =>"
# For each runner: its command, the test file, what that starts with, and how the runner counts the tests.
RUNNERS = {
    "node-test": (
        NODE_TEST,
        "a.test.js",
        f'{ASSERT} import test from "node:test"; import {{ useCluster }} from "mqhost/node-test";'
        f"{TIMED} test(name, {{ timeout }}, body);",
        "# pass 1\n",
    ),
    "vitest": (
        ["npx", "vitest", "run"],
        "b.test.js",
        f'{ASSERT} import {{ test }} from "vitest"; import {{ useCluster }} from "mqhost/vitest";'
        f"{TIMED} test(name, body, timeout);",
        "2 failed | 1 passed",
    ),
    "jest": (
        ["npx", "jest", "--testRegex", "c.test"],
        "c.test.cjs",
        'const assert = require("node:assert"); const { useCluster } = require("mqhost/jest");'
        f"{TIMED} test(name, body, timeout);",
        "2 failed, 1 passed",
    ),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With the kit from a git URL."""
    scratch = tmp_path_factory.mktemp("node")
    directory = shutil.copytree(KIT / "example", scratch / "billing")
    run(directory, "npm", "pkg", "delete", "devDependencies")
    source = scenarios.repository(scratch / "source")
    run(directory, *INSTALL, f"git+file://{source}", "vitest@3.2.7", "vite@6.4.6", "jest@29.7.0")
    for name in ("hangs.js", "nested.js"):
        shutil.copy(MORE / name, directory)
    return directory


def test_the_package_at_the_root_repeats_the_kits():
    kit = json.loads((KIT / "package.json").read_text())
    root = json.loads((ROOT / "package.json").read_text().replace("kits/node/", ""))
    for_developers = ("scripts", "prettier", "devDependencies", "//")
    assert {name: kit[name] for name in kit if name not in for_developers} == {
        name: root[name] for name in root if name != "//"
    }
    assert "dependencies" not in kit


def test_the_kits_own_tests_pass():
    assert "# pass 12\n" in run(KIT, *NODE_TEST, "test/kit.test.js")


def test_the_example_passes(project):
    assert "# pass 5\n" in run(project, *NODE_TEST, "billing.test.js")


def test_it_installs_from_a_clone_and_lets_node_end(tmp_path):
    (tmp_path / "package.json").write_text("{}")
    run(tmp_path, *INSTALL, "--install-links", KIT)
    script = (
        "require('mqhost').withCluster({brokers: 1}, (kafka) => kafka.broker(1).state()).then(console.log)"
    )
    assert run(tmp_path, "node", "-e", script) == "up\n"


@pytest.mark.parametrize("runner", RUNNERS)
def test_only_a_failed_or_timed_out_test_shows_the_events_and_findings(project, runner):
    command, name, start, counts = RUNNERS[runner]
    (project / name).write_text(f"{start}\n{(MORE / 'runner_body.js').read_text()}")
    output = run(project, *command, name, code=1, NO_COLOR="1")
    assert counts in output and "on purpose" in output and "mqhost findings" in output, output
    reported = [
        line for line in output.splitlines() if "kafka." not in line
    ]  # Runners also quote the source.
    assert set(re.findall(r"seen-by-[a-z-]+", "\n".join(reported))) == {"seen-by-fails", "seen-by-times-out"}
    assert not re.search(r"it went on$|did not exit", output, re.MULTILINE)


@pytest.mark.parametrize("install", scenarios.UNFIT_INSTALLS)
def test_it_says_how_to_install_mqhost(project, install, tmp_path):
    scenarios.assert_says_how_to_install(project, ["node", "hangs.js"], install, tmp_path)


def test_under_run_a_test_that_asks_for_a_second_cluster_fails_at_once(project):
    output = run(project, "mqhost", "run", "-n", "1", "--", *NODE_TEST, "nested.js", code=1)
    assert "# pass 2\n# fail 1\n" in output and "has it already" in output, output


def test_a_request_that_is_refused_unread_fails_its_call(project, tmp_path):
    scenarios.assert_refusal_without_id_is_reported(project, ["node", "hangs.js"], tmp_path)


def test_nothing_is_left_after_kill_9(project, tmp_path):
    scenarios.assert_kill_9_leaves_nothing(project, ["node", "hangs.js"], tmp_path)


def test_the_explorer_finds_a_planted_bug(project):
    command = ["node", "--test-name-pattern=each order", "billing.test.js"]
    source = project / "billing.js"
    scenarios.assert_explorer_finds_only_the_planted_bug(project, command, source, "idempotent: true,", "")
