"""Rewrite the tables of docs/compatibility.md from the API registry and the judge's allowed differences.

Run `python -m tools.generate_compatibility`.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from mqhost.server.registry import served_apis
from tools.allowed_differences import ABSENT_APIS, ALLOWED

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"


def table(heading: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> str:
    lines = [heading, ("---",) * len(heading), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def span(versions: range) -> str:
    return f"{versions[0]} to {versions[-1]}" if len(versions) > 1 else str(versions[0])


def refreshed(page: str) -> str:
    apis = [(key, api.request.API_NAME, span(api.versions)) for key, api in served_apis().items()]
    absent = [(what, ", ".join(map(str, keys))) for what, keys in ABSENT_APIS.items()]
    tables = {
        "apis": table(("Key", "API", "Versions"), apis),
        "absent": table(("What", "API keys"), absent),
        "differences": table(("Difference", "Reason"), [(each.what, each.why) for each in ALLOWED]),
    }
    for name, text in tables.items():
        before, opening, _, closing, after = re.split(rf"(<!-- /?generated: {name} -->\n)", page)
        page = before + opening + text + closing + after
    return page


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
