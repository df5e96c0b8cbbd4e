"""Every setting that is said to be obeyed does something, and the manual lists them all."""

import ast
import inspect
import re
from functools import cache
from pathlib import Path

from mqhost.config.broker import BROKER_SETTINGS, BrokerConfig
from mqhost.config.checks import check_key_set
from mqhost.config.group import BOUNDS, GroupConfig
from mqhost.config.setting import setting_text
from mqhost.config.topic import TopicConfig

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/configuration.md").read_text()
SETTINGS = {**BrokerConfig.DECLARED, **TopicConfig.DECLARED, **GroupConfig.DECLARED}
# The others have no effect, or accept one value only.
VARIABLE = {
    name: setting
    for name, setting in SETTINGS.items()
    if "no_effect" not in setting.options and len(setting.options.get("choices", "ab")) > 1
}
# To show a value is not to act on it.
ONLOOKERS = ("observe/", "tui/", "cli/", "client/", "supervisor/observer", "server/monitoring/", "protocol/")


@cache
def texts(directory):
    base = ROOT / directory
    return {path.relative_to(base).as_posix(): path.read_text() for path in base.rglob("*.py")}


def test_every_setting_is_read_by_code_that_acts_on_it():
    acting = [
        text
        for path, text in texts("mqhost").items()
        if not path.startswith((*ONLOOKERS, "config/")) or path == "config/listeners.py"
    ]
    acting.append(inspect.getsource(check_key_set))  # Two settings do nothing but excuse its checks.
    nodes = (node for text in acting for node in ast.walk(ast.parse(text)))
    read = {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)}
    defaults = {name for each in GroupConfig.DECLARED.values() for name in each.options.get("synonyms", ())}
    bounds = {name for pair in BOUNDS.values() for name in pair}
    unread = {name for name, setting in VARIABLE.items() if setting.attribute not in read}
    assert unread - defaults - bounds == set()


def test_every_setting_is_named_by_a_test_that_needs_no_other_kafka():
    """`test_effects.py` is the place for those that no other test has a use for."""
    own = [text for path, text in texts("tests").items() if not path.startswith(("interop/", "soak/"))]
    code = re.sub(r"#.*", "", "\n".join(own))
    words = {word.replace(".", "_") for word in re.findall(r"[a-z][a-z0-9_.]+", code)}
    assert {name for name, setting in VARIABLE.items() if setting.attribute not in words} == set()


def table_under(heading):
    section = MANUAL.partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("| `")]
    return {name.strip("` "): [cell.strip("` ") for cell in cells] for name, *cells in rows}


def test_the_manual_gives_every_default_that_saves_waiting():
    assert table_under("Timings") == {
        name: [setting_text(setting.default), setting_text(setting.options["fast"])]
        for name, setting in SETTINGS.items()
        if "fast" in setting.options
    }


def test_the_manual_gives_every_default_that_fits_the_brokers():
    listed = table_under("Sizes")
    capped = {name: each.default for name, each in SETTINGS.items() if each.options.get("at_most_brokers")}
    expected = {name: f"{default}, or the number of brokers if lower" for name, default in capped.items()}
    expected |= {name: str(SETTINGS[name].default) for name in SETTINGS if name.endswith(".num.partitions")}
    assert {name: own for name, (_, own) in listed.items()} == expected


def test_the_manual_lists_exactly_the_settings_that_exist():
    section = MANUAL.partition("## Every setting\n")[2]
    listed = set(re.findall(r"`([a-z][a-z0-9.]*)`", section))
    without_effect = {name for name, each in BROKER_SETTINGS.items() if "no_effect" in each.options}
    assert listed == {*SETTINGS, *BROKER_SETTINGS} - without_effect
    assert set(re.findall(r"`([a-z0-9.]+)`†", section)) == {
        name
        for name, each in BROKER_SETTINGS.items()
        if each.options.get("dynamic") and name in BrokerConfig.DECLARED
    }
