import pytest

from mqhost import Cluster, ConfigError
from mqhost.config.cluster import ClusterSpec, TopicSpec
from mqhost.config.file import read_config_file

CLEAN = """\
brokers = 3
port = 9092

[config]
"min.insync.replicas" = 2

[topics.orders]
partitions = 6
config = { "cleanup.policy" = "compact" }
records_file = "orders.jsonl"

[topics.orders.v2]
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "orders.jsonl").touch()
    return tmp_path / "mqhost.toml"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        "\n\n" + CLEAN.replace("\n", " \t\n\n"),
        CLEAN.replace('"min.insync.replicas"', "min.insync.replicas").replace("= 2", '= "2"'),
    ],
    ids=["clean", "windows", "no final newline", "blank lines", "other quotes"],
)
def test_a_file_reads_the_same_however_it_was_saved(path, saved):
    path.write_bytes(saved.encode())
    orders = TopicSpec("orders", 6, None, {"cleanup.policy": "compact"}, str(path.with_name("orders.jsonl")))
    expected = ClusterSpec(3, 9092, (orders, TopicSpec("orders.v2")), {"min.insync.replicas": "2"})
    assert read_config_file(path) == expected


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("brokers", "broker", "'broker'. Did you mean 'brokers'?"),
        ("partitions", "partitons", "'topics.orders.partitons'. Did you mean 'partitions'?"),
        ("min.insync.replicas", "min.insync.replica", "Did you mean 'min.insync.replicas'?"),
        ("cleanup.policy", "cleanup.polcy", "Did you mean 'cleanup.policy'?"),
        ("= 6", '= "six"', "'topics.orders.partitions' is 'six', but must be a whole number"),
        ("= 9092", "9092", "line 2"),
        ('"compact"', "\u201ccompact\u201d", "line 9, column 31). Retype the left double quotation mark"),
        ("= 9092", "=\u00a09092", "line 2, column 7). Retype the no-break space"),
        ("orders.jsonl", "order.jsonl", "which is not a file"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(path, right, wrong, message):
    path.write_text(CLEAN.replace(right, wrong), encoding="utf-8")
    with pytest.raises(ConfigError) as refusal:
        Cluster(config_file=path)
    assert str(refusal.value).startswith(str(path))
    assert message in str(refusal.value)


@pytest.mark.processes
def test_both_files_may_end_their_lines_in_a_lone_carriage_return(path):
    path.write_bytes(CLEAN.replace("\n", "\r").encode())
    path.with_name("orders.jsonl").write_bytes(b'{"key": "a", "value": 1}\r{"key": "a", "value": 2}\r')
    with Cluster(config_file=path) as cluster:
        assert [record.value for record in cluster.records("orders")] == [b"1", b"2"]


def test_utf_16_is_named(path):
    path.write_text(CLEAN, encoding="utf-16")
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        read_config_file(path)


@pytest.mark.processes
def test_the_default_retention_spares_a_records_file_of_old_records(tmp_path):
    (tmp_path / "old.jsonl").write_text('{"value": "a", "timestamp": 1000000000000}\n')
    (tmp_path / "mqhost.toml").write_text('brokers = 1\n[topics.history]\nrecords_file = "old.jsonl"\n')
    with Cluster(config_file=tmp_path / "mqhost.toml") as cluster:
        cluster.run_cleanup("history")
        assert [record.value for record in cluster.records("history")] == [b"a"]
