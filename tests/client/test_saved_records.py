"""Records as kcat, rpk, web UIs and Kafka's console tools save them."""

import io
import json
import random

import pytest

from mqhost import Cluster
from mqhost.client.record_files import lines_of, parse_json_lines, parse_plain_lines
from mqhost.client.records import NewRecord
from mqhost.config.file import read_config_file
from mqhost.config.line_format import LineFormat
from mqhost.errors import ConfigError

TIME = 1_800_000_000_123
PLACE = {"topic": "t", "partition": 0, "offset": 9}
HEADERS = [("via", b"app"), ("span", None)]
EXPECTED = [NewRecord(b'{"n":"]"}', b"k", HEADERS, 0, TIME), NewRecord(None, None, [], 0, TIME)]

KCAT = [
    PLACE | {"tstype": "create", "ts": TIME, "broker": 2} | own
    for own in (
        {"headers": ["via", "app", "span", None], "key": "k", "payload": '{"n":"]"}'},
        {"key": None, "payload": None},
    )
]
RPK = [
    PLACE | {"timestamp": TIME} | own
    for own in (
        {"key": "k", "value": '{"n":"]"}', "headers": [{"key": "via", "value": "app"}, {"key": "span"}]},
        {"value": None},
    )
]
UI = [
    PLACE | {"timestamp": "2027-01-15T09:00:00.123+01:00", "timestampType": "CREATE_TIME"} | own
    for own in (
        {"key": "k", "content": {"n": "]"}, "headers": {"via": "app", "span": None}, "keySize": 1},
        {"value": None},
    )
]
JSON_FILES = {
    "kcat": "".join(json.dumps(each) + "\n" for each in KCAT),
    "rpk": "".join(json.dumps(each, indent=2) + "\n" for each in RPK),
    "array": json.dumps(UI),
    "indented array": json.dumps(UI, indent="\t"),
}
CONSOLE = 'via:app,span:NULL\tk\t{"n":"]"}\nNULL\tNULL\tNULL\n'
READING = {"parse.headers": "true", "parse.key": "true", "null.marker": "NULL"}
PRINTING = {f"print.{name}": "true" for name in ("timestamp", "partition", "offset", "headers", "key")}


def from_json(text, **options):
    return list(parse_json_lines(lines_of(io.BytesIO(text.encode())), "input", **options))


def from_lines(text, properties):
    form = LineFormat.from_properties(properties)
    return list(parse_plain_lines(lines_of(io.BytesIO(text.encode())), "input", form))


@pytest.mark.parametrize("text", JSON_FILES.values(), ids=JSON_FILES)
def test_each_tools_json_reads_the_same_however_it_was_saved(text):
    for saved in (
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        "\n" + text.replace("\n", " \r\r"),
        text.strip(),
    ):
        assert from_json(saved) == EXPECTED


def test_no_text_in_a_value_is_taken_for_the_end_of_a_record():
    generator = random.Random(1)
    for _ in range(200):
        values = ["".join(generator.choices('{}[]",\\\n é', k=6)) for _ in range(generator.randrange(5))]
        records, indent = [{"value": value} for value in values], generator.choice([None, 0, 2])
        one_by_one = "\n".join(json.dumps(each, indent=indent) for each in records)
        for text in (one_by_one, json.dumps(records, indent=indent)):
            assert [record.value.decode() for record in from_json(text)] == values


def test_a_file_that_was_cut_short_is_refused():
    text = JSON_FILES["indented array"]
    for length in range(1, len(text)):
        with pytest.raises(ConfigError, match="not JSON"):
            from_json(text[:length])


def test_a_bad_item_is_named_by_its_own_line():
    with pytest.raises(ConfigError, match='line 4: a record has no field "vale"'):
        from_json('[\n {"value": 1},\n\n {\n "vale": 2}\n]')


def test_a_stream_is_not_read_past_a_record_or_far_past_an_open_one():
    lines = iter([b"{", b'"value": 1}', b'{"value": 2', *[b'{"value": 3}'] * 9])
    records = parse_json_lines(lines, "input")
    assert next(records).value == b"1"
    with pytest.raises(ConfigError, match="line 3: this is not JSON"):
        next(records)
    assert len(list(lines)) == 8


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "-Z or --keep-empty"),
        ({"value": "a", "payload": "b"}, "second time"),
        ({"payload": {}, "value_schema_id": 1}, "without -s"),
        ({"payload": "a", "headers": ["odd"]}, '"headers"'),
        ({"value": "a", "timestamp": "2027-01-15T09:00:00"}, "milliseconds"),
    ],
)
def test_what_could_be_misread_is_refused(fields, cause):
    with pytest.raises(ConfigError, match=cause):
        from_json(json.dumps(PLACE | fields))


def test_the_console_producers_lines():
    assert from_lines(CONSOLE, READING) == [NewRecord(b'{"n":"]"}', b"k", HEADERS), NewRecord(None)]
    own = {
        "headers.delimiter": "|",
        "headers.separator": ";",
        "headers.key.separator": "=",
        "key.separator": "::",
    }
    assert from_lines("a=1=2;a=|k::v::w", READING | own) == [
        NewRecord(b"v::w", b"k", [("a", b"1=2"), ("a", b"")])
    ]
    with pytest.raises(ConfigError, match="line 1: there is no ':' to end a header's name"):
        from_lines("k\tv\n", READING)
    with pytest.raises(ConfigError, match="spreadsheet"):
        from_lines('a:1\tk\t"{""n"":1}"', READING)
    with pytest.raises(ConfigError, match="spaces around"):
        from_lines("a:1\tk\tNULL ", READING)
    for value in ("", '"', 'say "hi"'):
        assert from_lines(f"a:1\tk\t{json.dumps(value)}", READING)[0].value == json.dumps(value).encode()


def test_the_console_consumers_lines():
    place = f"CreateTime:{TIME}\tPartition:0\tOffset:9"
    text = f'{place}\tvia:app,span:null\tk\t{{"n":"]"}}\n{place}\tNO_HEADERS\tnull\tnull\n'
    assert from_lines(text, PRINTING) == [EXPECTED[0], NewRecord(None, None, (), 0, TIME)]
    with pytest.raises(ConfigError, match="no timestamp"):
        from_lines(CONSOLE, PRINTING)


def test_produce_names_the_flags_that_settle_a_file_and_then_writes_it(mqhost, tmp_path):
    path = tmp_path / "saved"
    console_flags = ["--parse-headers", "-K", r"\t", "--null-marker", "NULL"]
    mqhost("topic create saved -p 1")
    for text, flags in [
        (JSON_FILES["kcat"], ["--json"]),
        (JSON_FILES["rpk"], ["--json"]),
        (CONSOLE, console_flags),
    ]:
        path.write_text(text.replace(str(TIME), "null"))
        assert f"Add {flags[0]} " in mqhost.refusal("produce saved", path)
        mqhost("produce saved", path, *flags)
    mqhost("produce saved", path, "--lines")
    mqhost("produce saved --json -Z", stdin=json.dumps(PLACE).encode())
    written = [(each["key"], each["value"], len(each["headers"])) for each in mqhost.records("saved")]
    as_they_are = [(None, line, 0) for line in CONSOLE.splitlines()]
    assert written == [("k", '{"n":"]"}', 2), (None, None, 0)] * 3 + as_they_are + [(None, None, 0)]


@pytest.mark.processes
def test_a_records_file_holds_the_console_tools_lines_at_a_start_and_a_reset(tmp_path):
    (tmp_path / "lines.txt").write_text(CONSOLE)
    path, table = (
        tmp_path / "mqhost.toml",
        'brokers = 1\n[topics.t]\npartitions = 1\nrecords_file = "lines.txt"\n',
    )
    path.write_text(table)
    with pytest.raises(ConfigError, match="give the topic reader_properties"):
        Cluster(config_file=path).start()
    path.write_text(table + "reader_properties = { parse.keys = true }")
    with pytest.raises(ConfigError, match=r"Did you mean 'parse\.key'"):
        read_config_file(path)
    path.write_text(
        table + 'reader_properties = { parse.headers = true, parse.key = true, null.marker = "NULL" }'
    )
    with Cluster(config_file=path) as cluster:
        for _ in range(2):
            found = [(record.key, record.value, record.headers) for record in cluster.records("t")]
            assert found == [(b"k", b'{"n":"]"}', HEADERS), (None, None, [])]
            cluster.produce("t", "more")
            cluster.reset()
