"""Building the Java kit and copies of its example, for `tests/kits/` and `bench/`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

KIT = Path(__file__).parent.parent / "kits/java"
_QUICK_JVM = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
_POM = "http://maven.apache.org/POM/4.0.0"


def environment():
    """With this Python's mqhost first on the PATH."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # If the kit failed to set an address, Spring's default would reach whatever listens on port 9092.
    return os.environ | {"PATH": path, "SPRING_KAFKA_BOOTSTRAP_SERVERS": "unset"} | _QUICK_JVM


def maven(project, *arguments):
    """Returns its output."""
    command = ["mvn", "--batch-mode", "--no-transfer-progress", *arguments]
    done = subprocess.run(command, cwd=project, env=environment(), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stdout[-12_000:]}{done.stderr[-2000:]}")
    return done.stdout


def install_kit():
    maven(KIT, "install", "-DskipTests")


def build_example(project, more_tests, more_dependencies=(), boot_version=None):
    """Copies the example to `project`, with the Java files in the directory `more_tests`, and compiles it.

    Returns its test class path, which has JUnit's console launcher.
    """
    shutil.copytree(KIT / "example", project, ignore=shutil.ignore_patterns("target"))
    shutil.copytree(more_tests, project / "src/test/java/shop", dirs_exist_ok=True)
    ElementTree.register_namespace("", _POM)
    pom = ElementTree.parse(project / "pom.xml")
    if boot_version:
        pom.find("parent/version", {"": _POM}).text = boot_version
    for name in ("org.junit.platform:junit-platform-console", *more_dependencies):
        dependency = ElementTree.SubElement(pom.find("dependencies", {"": _POM}), "dependency")
        for tag, text in zip(("groupId", "artifactId", "version"), name.split(":"), strict=False):
            ElementTree.SubElement(dependency, tag).text = text
    pom.write(project / "pom.xml")
    maven(project, "test-compile", "dependency:build-classpath", "-Dmdep.outputFile=target/jars")
    target = project / "target"
    return f"{target / 'test-classes'}:{target / 'classes'}:{(target / 'jars').read_text()}"


def junit_command(class_path, selection, *jvm_options):
    """Runs a class, or a `Class#method`, in a JVM that Maven has no part in."""
    select = "--select-method" if "#" in selection else "--select-class"
    launcher = ["org.junit.platform.console.ConsoleLauncher", "execute", "--fail-if-no-tests"]
    quiet = ["--disable-banner", "--disable-ansi-colors", "--details=summary"]
    return ["java", *jvm_options, "-cp", class_path, *launcher, *quiet, f"{select}={selection}"]
