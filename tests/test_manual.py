"""Every link, file, test, module and make target that the README, CONTRIBUTING.md and docs/ name exists."""

import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FOLDERS = "mqhost|tests|tools|docs|bench|examples|kits|\\.ci"
# What looks like a path of this repository, but is one on the user's machine.
ELSEWHERE = {"mqhost/default", "output/"}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def defined_tests(text):
    return set(re.findall(r"def (test_\w+)", text))


@cache
def all_tests():
    files = [*ROOT.glob("tests/**/test_*.py"), *ROOT.glob("examples/**/test_*.py")]
    return {name for file in files for name in defined_tests(file.read_text())}


def broken_links(text, page):
    for label, path, anchor in re.findall(r"\[([^\]]*)\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{path}#{anchor}" if anchor else path
        elif (test := re.fullmatch(r"`(test_\w+)`", label)) and test[1] not in defined_tests(
            target.read_text()
        ):
            yield test[1]


def missing_names(text):
    """A path in backticks is from the root, or from `mqhost/`. One in an example starts with its folder."""
    text = re.sub(r"\[`[^`]*`\]\([^)]*\)", "", text)  # Links are checked by their targets.
    paths = re.findall(r"`(\w+/|\w[\w/]*\.py)`", text)
    paths += re.findall(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.-]*[\w/]", text)
    own_files = re.findall(r"^# (\S+)$", text, re.M)  # An example's first line names its file.
    for path in set(paths) - ELSEWHERE - set(own_files):
        if not (ROOT / path).exists() and not (ROOT / "mqhost" / path).exists():
            yield path
    for module in re.findall(r"(?:`|-m )((?:tools|tests|bench)\.\w+)", text):
        if not any((ROOT / (module.replace(".", "/") + suffix)).exists() for suffix in ("", ".py")):
            yield module
    yield from set(re.findall(r"(?:`|::)(test_\w+)`", text)) - all_tests() - defined_tests(text)
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    yield from set(re.findall(r"(?:`|^)make ([a-z-]+)(?:`| +[#A-Z]|$)", text, re.M)) - set(targets)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_all_that_a_page_names_exists(page):
    text = page.read_text()
    assert [*broken_links(text, page), *missing_names(text)] == []


@pytest.mark.parametrize(
    "text",
    [
        "[a page](docs/gone.md)",
        "[a section](README.md#gone)",
        "[`test_all_that_a_page_names_exists`](tests/test_readme.py)",
        "`disk/gone.py`",
        "`gone/`",
        "pytest tests/gone.py -k something",
        "`test_gone`",
        "python -m tools.gone",
        "`make gone`",
    ],
)
def test_a_name_that_is_gone_is_noticed(text):
    assert len({*broken_links(text, ROOT / "README.md"), *missing_names(text)}) == 1
