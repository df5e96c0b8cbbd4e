from datetime import UTC, datetime

import pytest

from mqhost import Cluster, ConfigError, MqhostError
from mqhost.cli.main import main
from mqhost.config.broker import STANDARD_AUTHORIZER


def test_seek_and_trim_take_offsets_words_and_times(cluster, topic):
    cluster.create_topic(topic, 1, config={"retention.ms": -1})
    for day in range(1, 6):
        cluster.produce(topic, day, timestamp=datetime(2020, 1, day, tzinfo=UTC))
    with pytest.raises(ConfigError, match="topic="):
        cluster.seek(topic, "start")
    assert cluster.seek(topic, -1, topic=topic) == [(topic, 0, 4)]
    assert cluster.seek(topic, datetime(2020, 1, 3, tzinfo=UTC)) == [(topic, 0, 2)]
    assert cluster.group(topic).lag == 3
    assert cluster.trim(topic, 3) == [(topic, 0, 3)]
    assert [each.value for each in cluster.records(topic)] == [b"4", b"5"]
    assert cluster.trim(topic) == [(topic, 0, 5)]


def test_a_trim_does_not_wait_for_followers_whose_own_retention_came_first(cluster, topic):
    cluster.create_topic(topic, 3, 3, config={"retention.ms": 60_000})
    cluster.produce_many(topic, ["a", "b", "c"])
    cluster.advance_time(minutes=10)
    assert [place.offset for place in cluster.trim(topic)] == [1, 1, 1]
    cluster.reset()


def test_a_topics_settings_and_partitions_change(cluster, topic):
    cluster.create_topic(topic, 1)
    cluster.alter_topic(topic, {"cleanup.policy": "compact"})
    with pytest.raises(MqhostError, match="key"):
        cluster.produce(topic, "no key")
    cluster.alter_topic(topic, {"cleanup.policy": None})
    assert cluster.add_partitions(topic, total=3) == 3
    assert cluster.produce(topic, "no key", partition=2).offset == 0
    with pytest.raises(ConfigError, match="only grow"):
        cluster.add_partitions(topic, 0)


def test_the_wait_commands(cluster, topic, capsys):
    def wait(*words):
        return main(["wait", *words, "--data-dir", str(cluster.data_dir)])

    cluster.create_topic(topic, 1)
    cluster.produce_many(topic, ["a", "b"])
    cluster.seek(topic, 1, topic=topic)
    assert wait("healthy") == wait("records", topic, "2") == wait("group", topic, "--members", "0") == 0
    assert (
        wait("records", topic, "-n", "3", "--timeout", "0") == wait("consumed", topic, "--timeout", "0") == 1
    )
    assert "ends at 2 and has 1 committed" in capsys.readouterr().err
    cluster.seek(topic, "end")
    assert wait("consumed", topic) == 0


@pytest.mark.slow
@pytest.mark.processes
def test_acls_decide_what_a_user_may_do():
    from mqhost.client.records import NewRecord
    from mqhost.client.writer import write_records

    config = {"authorizer.class.name": STANDARD_AUTHORIZER}
    with Cluster(1, topics=["shop.orders:1"], users={"ada": "secret"}, config=config) as cluster:
        created = cluster.create_acls("ada", "producer", topic="shop.", prefixed=True)
        assert cluster.acls() == created and [each.operation for each in created] == [
            "create",
            "describe",
            "write",
        ]
        write_records(cluster.client_config(), "shop.orders", [NewRecord(b"a")])
        assert cluster.delete_acls("ada", "write") == created[-1:]
        with pytest.raises(MqhostError, match="ACLs"):
            write_records(cluster.client_config(), "shop.orders", [NewRecord(b"b")])
        assert cluster.produce("shop.orders", "the owner may").offset == 1
        with pytest.raises(ConfigError, match="means nothing on a group"):
            cluster.create_acls("ada", "write", group="billing")
