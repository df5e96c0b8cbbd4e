"""For each app in `apps/`, the command that explores its `buggy` or `fixed` form. It builds what it needs."""

import shlex
import shutil
import sys
from pathlib import Path

from tests.interop.clients import DRIVERS, GO_FLAGS, jvm_flags, node, python_with
from tools.reference_kafka import cached, jars, java_command, run_checked

APPS = Path(__file__).parent / "apps"
BUDGET_SECONDS = "1500"  # Enough for every point, on a busy machine too.


def _explore(topics, *arguments):
    options = [word for topic in topics for word in ("--topic", topic)]
    return ["mqhost", "explore", "--budget", BUDGET_SECONDS, *options, *arguments]


def _built(name, sources, command):
    def build(directory):
        for source in sources:
            shutil.copy(source, directory)
        run_checked(["sh", "-c", command], cwd=directory)

    return cached(f"planted-{name}", repr([command, *(each.read_text() for each in sources)]), build)


def _java(main_class, topics, *arguments):
    compile_it = shlex.join(["javac", "-cp", f"{jars()}/*", f"{main_class}.java"])
    classes = _built("java", [APPS / f"{main_class}.java"], compile_it)
    app = java_command(main_class, *arguments, jvm_flags=jvm_flags(), class_path=[classes])
    return _explore(topics, "--app", shlex.join(app), "--", sys.executable, "check_java.py", main_class)


def streams(form, scratch):
    return _java("Visits", ["visits", "counts"], form, scratch)


def java(form, scratch):
    return _java("Shipping", ["orders", "shipments"], form)


def go(form, scratch):
    sources = [APPS / "receipts_test.go", DRIVERS / "go/go.mod", DRIVERS / "go/go.sum"]
    directory = _built("go", sources, f"go test {GO_FLAGS} -vet=off -c -o receipts.test .")
    return _explore(["payments", "receipts"], "--", directory / "receipts.test", f"-form={form}")


def kafkajs(form, scratch):
    modules = node()[1].with_name("node_modules")
    return _explore(["deposits"], "--", "env", f"NODE_PATH={modules}", "node", "wallet.cjs", form)


def faststream(form, scratch):
    environment = python_with("faststream[kafka]").parent.parent
    (packages,) = environment.glob("lib/python*/site-packages")
    options = ["-o", f"pythonpath={shlex.quote(str(packages))}", "-o", f"cache_dir={scratch}"]
    test = f"check_welcome.py::test_each_user_is_welcomed[{form}]"
    return ["pytest", test, *options, "--tb=no", "--mqhost-explore", f"--mqhost-budget={BUDGET_SECONDS}"]
