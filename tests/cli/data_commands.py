"""`topic`, `produce`, `consume` and `group`. These run against mqhost and against Apache Kafka.

The module that imports them supplies the fixtures `mqhost`, a runner, and `servers`.
"""

import json
import signal
import subprocess
import time
import uuid

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer
from kafka.partitioner.default import murmur2

from tools.waiting import until

HOSTILE = b"[bold]\x1b[2J\xc2\x9b\xff\xe2\x80\xae"
HOSTILE_AS_TEXT = r"[bold]\x1b[2J\x9b\xff\u202e"


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def digits(mqhost, name):
    """A topic of one partition, in which offset N holds the digit N and was written N seconds after noon."""
    mqhost("topic create", name, "-p", 1, "-c", "retention.ms=-1")
    lines = [json.dumps({"value": str(n), "timestamp": 1_735_732_800_000 + n * 1000}) for n in range(10)]
    mqhost("produce --json", name, stdin="\n".join(lines).encode())
    return name


def printed(result):
    return "".join(result.lines)


def test_a_topic_is_created_listed_described_and_deleted(mqhost, name):
    assert "3 partitions" in mqhost("topic create", name, "-p", 3, "-r", 1, "-c", "retention.ms=900000").err
    mqhost("produce", name, "-p", 1, stdin=b"a\nb\n")
    listed = {"name": name, "partitions": 3, "replication_factor": 1, "internal": False, "state": "healthy"}
    assert listed in mqhost.json("topic list")
    assert [name, "3", "1", "healthy"] in [line.split() for line in mqhost("topic list").lines]
    described = mqhost.json("topic describe", name)
    assert described["config"] == {"retention.ms": "900000"}
    assert [each["high_watermark"] for each in described["partitions"]] == [0, 2, 0]
    assert all(each["replicas"] == each["isr"] == [each["leader"]] for each in described["partitions"])
    inherited = [line.split() for line in mqhost("topic describe --all", name).lines]
    assert ["cleanup.policy", "delete", "default"] in inherited

    mqhost("topic delete", name)
    assert name not in printed(mqhost("topic list"))
    assert f"no topic '{name}'" in mqhost.refusal("topic delete", name)
    mqhost("topic delete --if-exists", name)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (["-r", 50], "fewer replicas"),
        (["-c", "retension.ms=1"], "retension.ms"),
        (["-c", "retention.ms=soon"], "retention.ms"),
        (["bad name"], "letters, digits"),
    ],
)
def test_a_refused_creation_says_why_and_creates_nothing(mqhost, name, mistake, advice):
    assert advice in mqhost.refusal("topic create", name, *mistake)
    assert name not in printed(mqhost("topic list"))


def test_an_existing_topic_is_left_alone(mqhost, digits):
    assert "already exists" in mqhost.refusal("topic create", digits)
    mqhost("topic create --if-not-exists --partitions 4", digits)
    assert len(mqhost.json("topic describe", digits)["partitions"]) == 1


def test_alter_changes_only_the_settings_named(mqhost, name):
    mqhost("topic create", name, "-c", "retention.ms=900000", "-c", "segment.ms=800000")
    mqhost("topic alter", name, "-c", "cleanup.policy=compact", "--unset", "segment.ms")
    mqhost.refusal("topic alter", name, "-c", "retention.ms=5", "-c", "cleanup.policy=tidy")
    expected = {"cleanup.policy": "compact", "retention.ms": "900000"}
    assert mqhost.json("topic describe", name)["config"] == expected


def test_partitions_are_added_and_never_removed(mqhost, digits):
    mqhost("topic add-partitions", digits, "-p", 3)
    mqhost("topic add-partitions", digits, "-n", 2)
    assert "5 partitions already" in mqhost.refusal("topic add-partitions", digits, "-p", 2)


def test_trim_deletes_what_lies_before_a_position(mqhost, digits):
    assert mqhost.json("topic trim", digits, "-o", 3) == [{"partition": 0, "start_offset": 3}]
    assert "ends at offset 10" in mqhost.refusal("topic trim", digits, "-o", 11)
    assert printed(mqhost("consume -e", digits)) == "3456789"
    mqhost("topic trim", digits, "-o", "@2025-01-01T12:00:08Z")
    assert printed(mqhost("consume -e -o 1", digits)) == "89"
    mqhost("topic trim", digits, "-o", "end")
    assert printed(mqhost("consume -e", digits)) == ""


def test_consume_starts_and_stops_where_it_is_told(mqhost, digits):
    expectations = {
        "-e": "0123456789",
        "--from-beginning --max-messages 2": "01",
        "-o 4 -n 3": "456",
        "-o -3 -e": "789",
        "-o -99 -e": "0123456789",
        "-o 99 -e": "",
        "-o end -e": "",
        "-o @2025-01-01T13:00:06.5+01:00 -e": "789",
        "-o @1735732808 -e": "89",
        "-o @-1m -e": "",
        "-o end --timeout-ms 50": "",
    }
    assert {flags: printed(mqhost(f"consume {flags}", digits)) for flags in expectations} == expectations


def test_mistakes_in_what_to_consume_are_named(mqhost, digits):
    assert f"Did you mean '{digits}'" in mqhost.refusal("consume", digits + "x")
    assert "only partition 0" in mqhost.refusal("consume -p 1", digits)
    assert "'%z' is no field" in mqhost.refusal("consume -f %z", digits, status=2)
    assert "not a time" in mqhost.refusal("consume -o @noon", digits, status=2)
    assert "no.such" in mqhost.refusal("consume -X no.such=1", digits)


def test_keys_headers_and_formats(mqhost, name):
    mqhost("topic create", name, "-p", 2)
    mqhost("produce", name, "-p", 1, "-K", r"\t", "-H", "a=1", "-H", "b", "-Z", stdin=b"k1\tx\ty\nk2\t\n")
    mqhost("produce", name, "-p", 0, "-k", "other", stdin=b"z")
    result = mqhost("consume -e -p 1", name, "-f", r"%t %p:%o %k=%s %K %S [%h] 100%%\n")
    assert result.lines == [f"{name} 1:0 k1=x\ty 2 3 [a=1,b] 100%", f"{name} 1:1 k2= 2 -1 [a=1,b] 100%"]
    assert mqhost("consume -e -p 0 -f %k", name).out == b"other"


def test_a_key_goes_where_kafkas_own_producer_sends_it(mqhost, name):
    mqhost("topic create", name, "-p", 7)
    mqhost("produce -K :", name, stdin=b"".join(b"key%d:v\n" % n for n in range(30)))
    placed = {record["key"].encode(): record["partition"] for record in mqhost.records(name)}
    assert placed == {b"key%d" % n: (murmur2(b"key%d" % n) & 0x7FFFFFFF) % 7 for n in range(30)}


def test_every_codec_and_acks_level_arrives(mqhost, name):
    mqhost("topic create", name, "-p", 1)
    ways = ["-z gzip", "-z snappy", "-z lz4 --acks 1", "-z zstd --acks -1", "--acks 0"]
    for way in ways:
        mqhost(f"produce {way}", name, stdin=way.encode() * 50)
    assert mqhost("consume -n 5", name).lines == [way * 50 for way in ways]


def test_json_lines_lose_nothing(mqhost, servers, name):
    mqhost("topic create", name, f"{name}-copy", "-p", 2, "-c", "retention.ms=-1")
    producer = Producer({"bootstrap.servers": servers})
    headers = [("a", b"1"), ("a", b"\xff"), ("none", None), ("", b""), ("名", b"\n")]
    producer.produce(name, bytes(range(256)), b"\x00\xfe", 1, timestamp=5, headers=headers)
    producer.produce(name, None, b"gone", 1)
    producer.produce(name, b"", b"", 0)
    producer.produce(name, '\ufeff{"a": 1}\r\n\u2028'.encode(), None, 0)
    assert producer.flush(30) == 0

    mqhost("produce --json", f"{name}-copy", stdin=mqhost("consume -e --json", name).out)
    originals = mqhost.records(name)
    assert [each | {"topic": name} for each in mqhost.records(f"{name}-copy")] == originals
    assert [(each.get("key"), each.get("value")) for each in originals] == [
        ("", ""),
        (None, '\ufeff{"a": 1}\r\n\u2028'),
        (None, None),
        ("gone", None),
    ]
    assert len(originals[2]["headers"]) == 5
    assert mqhost("consume -n 1 -p 1 -f %s", f"{name}-copy").out == bytes(range(256))


def test_a_pipe_gets_the_bytes_and_a_terminal_gets_text(mqhost, name):
    mqhost("topic create", name, "-p", 1)
    mqhost("produce", name, stdin=HOSTILE + b"\n" + "\x9b\u202e".encode())
    assert mqhost("consume -n 1", name).out == HOSTILE + b"\n"
    assert mqhost.on_terminal("consume -n 1", name) == HOSTILE_AS_TEXT + "\r\n"
    drawn = mqhost.on_terminal("consume -e -o 1 --json", name)
    assert drawn.isascii()
    assert json.loads(drawn)["value"] == "\x9b\u202e"


def test_reading_into_a_file_shows_progress(mqhost, digits, tmp_path):
    with open(tmp_path / "saved", "wb") as file:
        assert "10/10" in mqhost.on_terminal("consume -e", digits, stdout=file)
    assert (tmp_path / "saved").read_text().split() == list("0123456789")


def test_a_bad_file_names_its_line_and_writes_nothing(mqhost, digits, tmp_path):
    file = tmp_path / "records.jsonl"
    file.write_text('{"value": "a"}\n\n{"valeu": "b"}\n')
    assert "line 3: a record has no field \"valeu\". Did you mean 'value'?" in mqhost.refusal(
        "produce", digits, "--json", file
    )
    file.write_text('{"value": "a"}\n{"value": "b", "partition": 4}\n')
    assert "--repartition" in mqhost.refusal("produce", digits, file, "--json")
    assert "No such file" in mqhost.refusal("produce", digits, tmp_path / "missing")
    assert printed(mqhost("consume -e -o 10", digits)) == ""
    mqhost("produce", digits, file, "--json", "--repartition")
    assert printed(mqhost("consume -e -o 10", digits)) == "ab"


def test_a_stream_is_written_up_to_its_bad_line(mqhost, digits):
    message = mqhost.refusal("produce -K :", digits, stdin=b"k:a\nk:b\nc\nk:d\n")
    assert "line 3" in message
    assert "Wrote the 2 records before it" in message
    assert printed(mqhost("consume -e -o 10", digits)) == "ab"


def test_produce_counts_what_was_not_acknowledged(mqhost, name):
    mqhost("topic create", name, "-p", 1, "-c", "max.message.bytes=1000")
    small = [b"%03d" % n * 30 for n in range(40)]
    message = mqhost.refusal("produce", name, stdin=b"\n".join([*small[:20], b"x" * 2000, *small[20:]]))
    assert "1 of 41 records" in message
    assert "max.message.bytes" in message
    assert mqhost("consume -e", name).out.split() == small


def test_produce_warns_of_records_that_retention_will_delete(mqhost, name):
    mqhost("topic create", name)
    in_seconds = b'{"value": "a", "timestamp": 1700000000}'
    assert "dated 1970-01-20" in mqhost("produce --json", name, stdin=in_seconds).err
    mqhost("topic alter -c retention.ms=-1", name)
    assert mqhost("produce --json", name, stdin=in_seconds).err == ""


def test_a_header_name_that_is_not_utf_8_is_named_after_the_records_before_it(mqhost, servers, digits):
    class Name(str):
        def encode(self, *_):
            return b"\xff"

    producer = KafkaProducer(bootstrap_servers=servers)
    producer.send(digits, b"x", headers=[(Name("a"), b"1")]).get(30)
    producer.close()
    result = mqhost.attempt("consume -e --json", digits)
    assert (result.status, len(result.lines)) == (1, 10)
    assert "offset 10" in result.err
    assert printed(mqhost("consume -e", digits)) == "0123456789x"


def test_produce_says_when_it_made_the_topic(mqhost, name):
    assert "created it" in mqhost("produce", name, stdin=b"a").err
    assert mqhost("produce", name, stdin=b"b").err == ""
    assert "letters, digits" in mqhost.refusal("produce", "bad name", stdin=b"a")


def test_consume_ends_quietly_when_its_reader_does(mqhost, name):
    mqhost("topic create", name, "-p", 1)
    mqhost("produce", name, stdin=b"%s\n" % (b"x" * 1000) * 300)
    for start in ("start", "-1"):  # In the middle of a write, and with nothing more to write.
        with mqhost.process("consume -o", start, name) as consumer:
            consumer.stdout.readline()
            consumer.stdout.close()
            assert (consumer.wait(30), consumer.stderr.read()) == (0, b"")


def test_consume_follows_new_records_and_new_partitions(mqhost, digits):
    with mqhost.process("consume -o -1 -n 3", digits) as consumer:
        assert consumer.stdout.readline() == b"9\n"
        mqhost("produce", digits, stdin=b"later")
        assert consumer.stdout.readline() == b"later\n"
        mqhost("topic add-partitions -p 2", digits)
        mqhost("produce -p 1", digits, stdin=b"wider")
        assert consumer.communicate(timeout=30) == (b"wider\n", b"")


def test_transactions_are_hidden_unless_asked_for(mqhost, servers, name):
    mqhost("topic create", name, "-p", 1)
    producer = Producer({"bootstrap.servers": servers, "transactional.id": name})
    producer.init_transactions(60)
    for value, end in [(b"a", producer.abort_transaction), (b"c", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce(name, value)
        producer.flush(30)
        end(30)
    until(lambda: mqhost.json("topic describe", name)["partitions"][0]["high_watermark"] == 4)
    assert printed(mqhost("consume -e --isolation-level read_uncommitted", name)) == "ac"
    assert printed(mqhost("consume -e -g", name, name)) == "c"
    assert mqhost.json("group describe", name)["lag"] == 0


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_carries_on_after_what_was_printed(mqhost, digits, protocol):
    def read(flags):
        return printed(mqhost(f"consume {flags} -X group.protocol={protocol} -g", digits, digits))

    assert read("-o 2 -n 3") == "234"
    group = mqhost.json("group describe", digits)
    assert (group["state"], group["type"], group["lag"]) == ("Empty", protocol, 5)
    assert [(each["committed_offset"], each["end_offset"]) for each in group["offsets"]] == [(5, 10)]
    assert read("-o 2 -e") == "56789"
    assert read("-e") == ""


def test_resume_uses_the_group_default(mqhost, digits):
    assert printed(mqhost("consume --resume -o end -e", digits)) == ""
    mqhost("produce", digits, stdin=b"new")
    assert printed(mqhost("consume -g default -e", digits)) == "new"


def test_seek_moves_a_group(mqhost, digits):
    assert "no group" in mqhost.refusal("group seek --to start", digits)
    expectations = [
        (f"--to 4 --topic {digits}", None, 4),
        ("--shift-by -3", 4, 1),
        ("--to-latest --dry-run", 1, 10),
        ("--shift-by 99", 1, 10),
        ("--to-earliest", 10, 0),
        ("--to @2025-01-01T12:00:07Z", 0, 7),
    ]
    for flags, was, now in expectations:
        moved = mqhost.json(f"group seek {flags}", digits)
        assert moved == [{"topic": digits, "partition": 0, "previous_offset": was, "offset": now}]
    listed = {"name": digits, "state": "Empty", "members": 0, "lag": 3, "topics": [digits]}
    assert listed in mqhost.json("group list")
    assert printed(mqhost("consume -e -g", digits, digits)) == "789"
    mqhost("group delete", digits)
    assert "no group" in mqhost.refusal("group describe", digits)


@pytest.mark.parametrize(
    "setting", ["group.protocol=classic", "group.protocol=consumer", "group.instance.id=one"]
)
def test_a_dead_member_blocks_its_group_until_it_is_evicted(mqhost, digits, setting):
    group, shown = f"{digits}[red]\x1b[2J", rf"{digits}[red]\x1b[2J"
    with mqhost.process(
        "consume", digits, "-g", group, "-X", setting, "-X", "client.id=\x1b[1mw"
    ) as consumer:
        assert consumer.stdout.readline() == b"0\n"
    (member,) = mqhost.json("group describe", group)["members"]
    assert member["assignment"] == [{"topic": digits, "partition": 0}]
    tables = printed(mqhost("group describe", group)) + printed(mqhost("group list"))
    assert shown in tables
    assert r"\x1b[1mw" in tables
    assert "\x1b" not in tables
    assert "1 member" in mqhost.refusal("group seek --to 0 -t", digits, group)
    assert "Stop its consumers" in mqhost.refusal("group delete", group)
    assert "no member 'other'" in mqhost.refusal("group evict", group, "other")

    mqhost("group evict", group, "\x1b[1mw")
    mqhost("group seek --to 8 -t", digits, group)
    assert printed(mqhost("consume -e -g", group, digits)) == "89"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_consumer_commits_and_leaves(mqhost, digits, stop):
    with mqhost.process("consume -g", digits, digits) as consumer:
        until(lambda: consumer.stdout.readline() == b"9\n")
        consumer.send_signal(stop)
        assert consumer.communicate(timeout=30) == (b"", b"")
    group = mqhost.json("group describe", digits)
    assert (group["members"], group["lag"]) == ([], 0)


def test_produce_sends_each_line_as_it_comes(mqhost, digits):
    with mqhost.process("produce", digits, stdin=subprocess.PIPE, bufsize=0) as producer:
        producer.stdin.write(b"now\n")
        (record,) = until(lambda: mqhost.records(digits, "-o", 10))
        assert record["value"] == "now"
        assert abs(record["timestamp"] / 1000 - time.time()) < 60
        assert producer.communicate(timeout=30) == (b"", b"")
        assert producer.returncode == 0
