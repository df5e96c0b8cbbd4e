import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from mqhost.cli.main import COMMANDS, build_parser
from mqhost.cli.output import print_table
from mqhost.text import safe_text
from tests.support.commands import Mqhost

mqhost = Mqhost()


def parsers(parser):
    parser.load()
    yield parser
    for child in parser.children.values():
        yield from parsers(child)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example_that_parses(command):
    root = build_parser()
    for parser in parsers(root.children[command]):
        assert parser.examples
        shown = parser.format_help()
        for example in parser.examples:
            assert example in shown
            (call,) = re.findall(rf"mqhost ({command}\b[^|)>#]*)", example)
            assert root.parse_args(shlex.split(call)).handler


def test_the_manual_names_every_command():
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    assert [command for command in COMMANDS if f"`{command}" not in manual] == []


def test_wrong_usage_is_two_lines_and_status_2():
    assert "Did you mean 'describe'" in mqhost.refusal("topic descibe", status=2)
    assert "`mqhost topic list --help`" in mqhost.refusal("topic list --jsn", status=2)
    assert "KEY=VALUE" in mqhost.refusal("topic create a -c b", status=2)
    assert "-c KEY=VALUE" in mqhost.refusal("topic alter a", status=2)
    assert mqhost.attempt("topic").status == 2


@pytest.mark.parametrize(
    "command",
    ["consume t -g", "consume t -X", "produce t -H", "group describe", "topic create", "trace --group"],
)
def test_a_name_that_is_not_utf_8_is_refused(command):
    assert re.search(r"'a\\xff(=b)?' is not UTF-8", mqhost.refusal(command, "a\udcff=b", status=2))


def test_paths_and_record_bytes_need_not_be_utf_8():
    arguments = build_parser().parse_args(["produce", "t", "\udcff", "-k", "\udcff", "-H", "a=\udcff"])
    assert (arguments.file, arguments.key, arguments.header) == (Path("\udcff"), b"\xff", [("a", b"\xff")])
    assert build_parser().parse_args(["run", "--", "ls", "\udcff"]).command[-1] == "\udcff"


@pytest.mark.parametrize("command", ["consume t -g", "group describe", "group delete"])
def test_an_empty_group_name_is_refused(command):
    assert "cannot be empty" in mqhost.refusal(command, "", status=2)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("up --users ann:secret", "--users"),
        ("status --user=ann:secret", "--user"),
        ("status -Xsasl.password=secret", "-X"),
        ("topic list -X sasl.password:secret", "sasl.password:"),
    ],
)
def test_wrong_usage_repeats_no_password(words, named):
    message = mqhost.refusal(words, status=2)
    assert named in message and "secret" not in message


def test_data_dir_may_stand_anywhere():
    for words in ("--data-dir d topic list", "topic --data-dir d list", "produce a --data-dir d file"):
        assert build_parser().parse_args(words.split()).data_dir == Path("d")
    assert build_parser().parse_args(["produce", "a"]).data_dir is None


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert f"Cannot reach Kafka at {address}" in mqhost.refusal("topic list -b", address)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("[b]plain 注文 👩\u200d💻", "[b]plain 注文 👩\u200d💻"),
        ("\x1b]0;x\x07\r\n\x9b\x7f", r"\x1b]0;x\x07\r\n\x9b\x7f"),
        ("a\u202eb\udcff", r"a\u202eb\udcff"),
        (b"caf\xc3\xa9\xff", r"café\xff"),
    ],
)
def test_text_is_made_safe(given, shown):
    assert safe_text(given) == shown


def test_columns_line_up_by_their_width_on_screen(capsys):
    print_table(["name", "isr"], [["注文注", [1, 2]], ["a\n", None]])
    assert capsys.readouterr().out.splitlines() == ["NAME    ISR", "注文注  1,2", r"a\n     -"]


@pytest.mark.processes
def test_bash_completes_commands_and_flags():
    script = mqhost("completion bash").out.decode()
    for words, expected in [("mqhost topic cr", "create"), ("mqhost consume --res", "--resume")]:
        ask = f'COMP_WORDS=({words}); COMP_CWORD=2; _shtab_mqhost; echo "${{COMPREPLY[@]}}"'
        answer = subprocess.run(["bash"], input=f"{script}\n{ask}", capture_output=True, text=True)
        assert answer.stdout.split() == [expected]


@pytest.mark.processes
def test_status_imports_nothing_heavy(tmp_path):
    program = "import sys; from mqhost.cli.main import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", program, "status", "--data-dir", tmp_path]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "mqhost.cli.status" in modules
    assert not {"rich", "confluent_kafka", "mqhost.cli.topic"} & set(modules)
