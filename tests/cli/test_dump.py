import json
import random

import pytest

from mqhost.disk.files import DiskFiles
from mqhost.records.record import Record
from tests.support.commands import Mqhost
from tests.support.logs import NOW, append, close, end_transaction, new_log

HOSTILE = '\x1b[2J[bold]\u202e"\n  damage position=0'
FIRST = "00000000000000000000"

mqhost = Mqhost()


@pytest.fixture
def partition(tmp_path):
    files = DiskFiles()
    log = new_log(files, str(tmp_path / "orders-0"), internal_segment_bytes=500, index_interval_bytes=1)
    append(log, Record(0, NOW, b"\xff", HOSTILE.encode(), (("trace", None),)), codec=4)
    append(log, (b"key", None), at=NOW + 1, producer=7, transactional=True)
    end_transaction(log, 7, committed=False)
    append(log, b"x" * 300, at=NOW + 2)
    close(log)
    files.close()
    return tmp_path / "orders-0"


def items(result, kind):
    return [item for item in map(json.loads, result.lines) if item["kind"] == kind]


def test_a_directory_gives_every_batch_record_and_marker(partition):
    result = mqhost("dump --json", partition)
    batches, (hostile, tombstone, _) = items(result, "batch"), items(result, "record")
    assert [(each["base_offset"], each["compression"], each["producer_id"]) for each in batches] == [
        (0, "zstd", None),
        (1, "none", 7),
        (2, "none", 7),
        (3, "none", None),
    ]
    assert batches[-1]["file"] == f"{partition}/00000000000000000003.log"
    assert (hostile["key_base64"], hostile["value"]) == ("/w==", HOSTILE)
    assert hostile["headers"] == [{"key": "trace", "value": None}]
    assert (tombstone["offset"], tombstone["key"], tombstone["value"]) == (1, "key", None)
    assert [(marker["offset"], marker["outcome"]) for marker in items(result, "marker")] == [(2, "abort")]
    assert list(map(json.loads, mqhost("dump --json --no-records", partition).lines)) == batches


def test_indexes_and_snapshots(partition):
    result = mqhost("dump --json", *partition.glob("*index"), partition / "00000000000000000003.snapshot")
    positions = [batch["position"] for batch in items(mqhost("dump --json", partition), "batch")]
    assert [(each["offset"], each["position"]) for each in items(result, "offset_index")] == [
        (1, positions[1]),
        (2, positions[2]),
    ]
    assert [(each["timestamp"], each["offset"]) for each in items(result, "time_index")] == [(NOW + 1, 1)]
    [aborted], [producer] = items(result, "aborted"), items(result, "producer")
    assert (aborted["producer_id"], aborted["first_offset"], aborted["last_offset"]) == (7, 1, 2)
    assert (producer["producer_id"], producer["last_sequence"]) == (7, 0)


@pytest.mark.processes
def test_records_stay_text(partition):
    lines = mqhost("dump", partition / f"{FIRST}.log").lines
    assert [line.split()[0] for line in lines[1:]] == ["batch", "record"] * 2 + ["batch", "marker"]
    assert r'value="\u001b[2J[bold]\u202e\"\n  damage position=0"' in lines[2]
    assert lines[4].endswith('key="key" value=null')
    assert not {"\x1b", "\u202e"} & set(mqhost.on_terminal("dump --json", partition))


def test_damage_is_placed_and_the_rest_is_still_read(partition):
    segment = partition / f"{FIRST}.log"
    positions = [batch["position"] for batch in items(mqhost("dump --json", segment), "batch")]
    data = bytearray(segment.read_bytes()[:-1])
    data[70] ^= 1
    segment.write_bytes(data)
    result = mqhost.attempt("dump --json", segment)
    assert (result.status, "damage in 1 file" in result.err) == (1, True)
    assert [damage["position"] for damage in items(result, "damage")] == [0, positions[2]]
    assert [record["offset"] for record in items(result, "record")] == [1]
    assert segment.read_bytes() == data


@pytest.mark.parametrize("suffix", [".log", ".index", ".timeindex", ".txnindex", ".snapshot"])
def test_a_file_of_noise_is_damage(partition, suffix):
    rng, path = random.Random(1), partition / (FIRST + suffix)
    for size_bytes in (1, 61, 999):
        path.write_bytes(rng.randbytes(size_bytes))
        result = mqhost.attempt("dump --json", path)
        assert result.status == 1 and items(result, "damage")


def test_what_is_no_segment_is_refused(partition):
    assert "No such file" in mqhost.refusal("dump", partition / "missing.log")
    assert "partition's directory" in mqhost.refusal("dump", partition.parent)
    assert ".timeindex" in mqhost.refusal("dump", partition / "partition.metadata")
    renamed = (partition / f"{FIRST}.index").rename(partition / "copy.index")
    assert "20 digits" in mqhost.refusal("dump --json", renamed)
