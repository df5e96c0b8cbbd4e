"""The rules about time that ruff's `banned-api` cannot express. Run `python -m tools.check_clocks`.

Brokers and the controller take all time from `mqhost/clock.py`. Ruff bans the functions (see pyproject.toml),
and this bans the event loop's methods. Code that runs in a user's process has a rule of its own, which
`mqhost/real_time.py` explains.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
IN_A_USERS_PROCESS = ("bus/", "client/", "cluster/", "explorer/", "chaos.py", "pytest_plugin.py")
NOT_IN_A_BROKER = ("cli/", "tui/", "client/", "cluster/", "explorer/", "chaos.py", "pytest_plugin.py")
# A Timeline has a `call_later` too, and only its name tells it from an event loop.
_TIMELINE = re.compile(r"(\b|_)(kafka|liveness|time|timeline)$")


def is_raw_timer(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="call_at"):
            return True
        case ast.Attribute(attr="call_later", value=owner):
            return not _TIMELINE.search(ast.unparse(owner))
        case ast.Attribute(attr="time", value=owner):
            return "loop" in ast.unparse(owner)
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), keywords=keywords):
            return name in ("wait", "as_completed") and any(each.arg == "timeout" for each in keywords)
    return False


def is_freezable_clock(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Name(id="time"), attr="monotonic"):
            return True
        case ast.ImportFrom(module="time", names=names):
            return any(each.name == "monotonic" for each in names)
    return False


def complaints(name: str, source: str) -> Iterator[str]:
    """`name` is the file's path within the package."""
    for node in ast.walk(ast.parse(source)):
        if name != "clock.py" and not name.startswith(NOT_IN_A_BROKER) and is_raw_timer(node):
            advice = "Use clock.kafka or clock.liveness."
        elif name.startswith(IN_A_USERS_PROCESS) and is_freezable_clock(node):
            advice = "A user's test may freeze this clock. Use mqhost.real_time.real_seconds()."
        else:
            continue
        yield f"mqhost/{name}:{node.lineno}: `{ast.unparse(node)}`: {advice}"


def main() -> str | None:
    package = ROOT / "mqhost"
    files = {path.relative_to(package).as_posix(): path.read_text() for path in package.rglob("*.py")}
    return "\n".join(each for name in sorted(files) for each in complaints(name, files[name])) or None


if __name__ == "__main__":
    sys.exit(main())
