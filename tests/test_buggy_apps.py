"""examples/buggy_apps: each app passes its plain test, fails the disturbed one, and passes both if fixed."""

import ast
import difflib
import shutil
from xml.etree import ElementTree

import pytest

from tests.support.projects import PYTEST, ROOT, run_in

APPS = ROOT / "examples/buggy_apps"
# What each app's disturbed test must fail with. Any other failure, such as a timeout, does not show the bug.
SYMPTOMS = {
    "audit": "Extra items in the right set:",
    "checkout": "assert 2 == 1",
    "indexer": "CommitFailedError",
    "invoicer": "At index 0 diff: 'invoice for 42' != 'invoice for 41'",
    "loyalty": "assert 90 == 60",
    "meter": "assert 246 == 123",
    "orders": "(42, 'teapot', None)",
    "payouts": "['41', '41', '42', '43']",
    "rates": "assert {'USD': 1.1} ==",
    "revenue": "assert 1234 == 1230",
    "warehouse": "assert {'42', '43'} == {'41', '42', '43'}",
    "wiki": "assert 'Draft' == 'Final'",
}
NO_FINDINGS = """
import pytest

@pytest.fixture(autouse=True)
def no_findings(request, kafka_cluster):
    yield
    # Fixed payouts sends no OffsetCommit, so the fault that exposes the buggy one rightly hits nothing.
    rightly_idle = request.node.nodeid.startswith("test_disturbed.py::test_payouts")
    assert not [f for f in kafka_cluster.findings() if not (rightly_idle and f.name == "fault_never_hit")]
"""


def app_of(test_name):
    return test_name.split("_")[1]


def failures(tmp_path, form, file, conftest=""):
    """Run one file of tests on one form of the apps. Returns why each app failed, or None if it passed."""
    project = shutil.copytree(APPS, tmp_path / "apps")
    (project / "conftest.py").write_text(conftest)
    printed = run_in(project, *PYTEST, file, "-o", f"pythonpath={form}", "--junitxml=report.xml").stdout
    print(printed)
    return {
        app_of(case.get("name")): "\n".join(problem.get("message") for problem in case) or None
        for case in ElementTree.parse(project / "report.xml").iter("testcase")
    }


def lines_of_each_test(file):
    source = (APPS / file).read_text()
    return {
        app_of(node.name): [line.strip() for line in ast.get_source_segment(source, node).splitlines()]
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef)
    }


def test_a_disturbed_test_is_the_plain_one_with_at_most_three_more_lines():
    plain, disturbed = lines_of_each_test("test_plain.py"), lines_of_each_test("test_disturbed.py")
    assert plain.keys() == disturbed.keys() == SYMPTOMS.keys()
    for app in SYMPTOMS:
        # A disturbed test may give a name to what a line of the plain one returns.
        lines = ([line.removeprefix("app = ") for line in tests[app]] for tests in (plain, disturbed))
        changes = [line[0] for line in difflib.ndiff(*lines) if line[0] in "+-"]
        assert changes in (["+"], ["+"] * 2, ["+"] * 3), app


@pytest.mark.slow
@pytest.mark.processes
def test_the_buggy_apps_pass_their_plain_tests(tmp_path):
    assert failures(tmp_path, "buggy", "test_plain.py") == dict.fromkeys(SYMPTOMS)


@pytest.mark.slow
@pytest.mark.processes
def test_each_buggy_app_fails_its_disturbed_test_because_of_its_bug(tmp_path):
    seen = failures(tmp_path, "buggy", "test_disturbed.py")
    assert {app: seen[app] for app, symptom in SYMPTOMS.items() if symptom not in (seen[app] or "")} == {}


@pytest.mark.slow
@pytest.mark.processes
@pytest.mark.parametrize("file", ["test_plain.py", "test_disturbed.py"])
def test_the_fixed_apps_pass_and_raise_no_finding(tmp_path, file):
    assert failures(tmp_path, "fixed", file, NO_FINDINGS) == dict.fromkeys(SYMPTOMS)
