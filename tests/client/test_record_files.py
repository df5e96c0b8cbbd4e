import io
import random

import pytest

from mqhost.client.record_files import (
    lines_of,
    parse_json_lines,
    parse_plain_lines,
    read_records_file,
    record_to_json,
)
from mqhost.client.records import NewRecord, Record
from mqhost.config.line_format import LineFormat
from mqhost.errors import ConfigError

CLEAN = '{"key": "é", "value": "one"}\n{"value": null, "key": "b"}\n'


def read(tmp_path, data, partition_count=None):
    (tmp_path / "a.jsonl").write_bytes(data)
    return read_records_file(tmp_path / "a.jsonl", partition_count)


def test_any_record_comes_back_from_json_as_it_was():
    generator = random.Random(1)

    def data():
        return generator.choice([None, b"", b"12", b"null", "é\n\u2028\0".encode(), generator.randbytes(9)])

    for _ in range(500):
        headers = [(generator.choice(["", "a", "名"]), data()) for _ in range(generator.randrange(4))]
        record = Record("t", generator.randrange(9), 7, generator.randrange(2**63), data(), data(), headers)
        expected = NewRecord(record.value, record.key, headers, record.partition, record.timestamp)
        assert list(parse_json_lines([record_to_json(record)], "input")) == [expected]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", " \n\t\n"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert read(tmp_path, saved.encode()) == [NewRecord(b"one", "é".encode(), []), NewRecord(None, b"b", [])]


def test_only_a_line_end_ends_a_line_and_the_file_stays_open():
    others = bytes(byte for byte in range(256) if byte not in b"\r\n")
    file = io.BytesIO(others + b"\r" + others)
    assert list(lines_of(file)) == [others, others]
    assert not file.closed


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_plain_lines_read_the_same_however_they_were_saved(end):
    lines = list(lines_of(io.BytesIO(end.join([b"\xef\xbb\xbfk:a:1", b"", b":\xff"]))))
    keyed = LineFormat(has_key=True, key_separator=b":")
    assert list(parse_plain_lines(lines, "input", keyed)) == [
        NewRecord(b"a:1", b"k"),
        NewRecord(b"\xff", b""),
    ]
    assert [each.value for each in parse_plain_lines(lines, "input", LineFormat(), keep_empty=True)] == [
        b"k:a:1",
        b"",
        b":\xff",
    ]


def test_json_values_keep_their_numbers_as_written(tmp_path):
    line = b'{"key": 7, "value": {"p": 19.90, "id": 123456789012345678901, "a": [true]}, "headers": {"n": 1}}'
    value = b'{"p":19.90,"id":123456789012345678901,"a":[true]}'
    assert read(tmp_path, line) == [NewRecord(value, b"7", [("n", b"1")])]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{", "not JSON"),
        (b'[{"value": 1}, [2]]', "not a JSON object"),
        (b'[{"value": 1} {"value": 2}]', "not JSON"),
        (b"12", "not a JSON object"),
        (b'{"id": 1}', 'Put your own data under "value"'),
        (b'{"Value": 1}', "Did you mean 'value'?"),
        (b'{"key": "a"}', "tombstone"),
        (b'{"value": 1, "value": 2}', "twice"),
        (b'{"value": "a", "value_base64": "YQ=="}', "not both"),
        (b'{"value_base64": "a!"}', "not base64"),
        (b'{"value": "caf\xe9"}', "Save it as UTF-8"),
        (b'{"value": "\\ud800"}', "UTF-8"),
        (b'{"value": 1, "headers": ["a"]}', '"headers"'),
        (b'{"value": 1, "headers": {"a\\u0000b": 1}}', '"headers"'),
        (b'{"value": 1, "partition": "0"}', "without quotes"),
        (b'{"value": 1, "partition": 2}', "no partition 2"),
        (b'{"value": 1, "timestamp": 1.5}', "milliseconds"),
        pytest.param(b'{"value":' + b"[" * 200_000, "nested", id="deep"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    with pytest.raises(ConfigError, match=r"a\.jsonl, line 4: ") as refusal:
        read(tmp_path, CLEAN.encode() + b"\n" + line, 2)
    assert cause in str(refusal.value)


def test_utf_16_is_named(tmp_path):
    with pytest.raises(ConfigError, match="UTF-16"):
        read(tmp_path, CLEAN.encode("utf-16"))
