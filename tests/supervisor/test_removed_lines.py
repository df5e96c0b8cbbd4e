"""mqhost.toml is the truth: a line that is taken out of it is undone at the next `up`."""

import random

import pytest

from mqhost import Cluster, ConfigError
from mqhost.config.cluster import ClusterSpec
from mqhost.config.file import read_config_file
from mqhost.controller.decision import Decision
from mqhost.controller.store import SqliteStore
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.security.credentials import USERS
from mqhost.supervisor import declared_topics
from mqhost.supervisor.cluster_plan import plan_up
from tests.disk.test_released_data import unpack
from tests.support.commands import Mqhost


class Project:
    """A file and the metadata that each `up` leaves, with no process."""

    def __init__(self, directory):
        self.directory, self.path, self.image = directory, directory / "mqhost.toml", MetadataImage()

    def up(self, text=None, **flags):
        spec = ClusterSpec(**flags)
        if text is not None:
            self.path.write_text(text)
            spec = read_config_file(self.path).overlay(spec)
        plan = plan_up(spec, self.image, str(self.directory))
        decision = Decision(self.image, plan.config, random.Random(self.image.version))
        decision.changes |= plan.changes(dict.fromkeys(plan.broker_ids, ()))
        declared_topics.update_settings(decision, plan.spec.topics, plan.removed.topic_settings)
        self.image.apply(decision.version, decision.changes)
        decision = Decision(self.image, plan.config, random.Random(self.image.version))
        for broker_id in plan.broker_ids:
            decision.set_broker(nodes.BrokerRegistration(broker_id, 1, "", {}, fenced=False))
        declared_topics.create_and_grow(decision, plan.spec.topics)
        self.image.apply(decision.version, decision.changes)
        return plan

    def write_a_record(self, topic):
        segment = self.directory / f"broker-1/{topic}-0/{0:020}.log"
        segment.parent.mkdir(parents=True)
        segment.write_bytes(b"a batch")

    def settings(self, topic):
        return self.image.settings(nodes.TOPIC_CONFIGS + topic)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_every_kind_of_line_is_undone_and_named_once(project):
    project.up(
        'brokers = 2\nport = 7000\ntimings = "kafka"\n'
        'advertise = "kafka"\nall_interfaces = true\ntls = true\n'
        "config = { num.partitions = 4 }\n"
        "[topics.orders]\nreplication_factor = 1\nconfig = { retention.ms = 1000 }\n"
        "[topics.gone]\nconfig = { max.message.bytes = 10 }\n"
    )
    plan = project.up("[topics.orders]")
    (orders,) = plan.spec.topics
    assert plan.spec == ClusterSpec(3, topics=(orders,), timings="fast")
    assert orders.replication_factor == 3
    assert project.settings("orders") == project.settings("gone") == {}
    assert "gone" in project.image.topics
    notices = plan.removed.notices
    assert len(notices) == 11
    assert (
        "mqhost.toml no longer gives retention.ms=1000 for topic orders: it is back to its default."
        in notices
    )
    assert project.up("[topics.orders]").removed.notices == []


def test_nothing_shrinks(project):
    project.up("brokers = 4\nconfig = { offsets.topic.num.partitions = 2 }\n[topics.orders]\npartitions = 6")
    plan = project.up("[topics.orders]")
    assert (plan.spec.brokers, plan.config.offsets_topic_num_partitions) == (4, 2)
    assert [" stay" in notice for notice in plan.removed.notices] == [True] * 3


def test_what_a_flag_or_a_client_gave_stays(project):
    text = "config = { num.partitions = 4 }\n[topics.orders]\nconfig = { retention.ms = 1000 }"
    project.up(text, config={"num.partitions": "5", "fetch.max.bytes": "2000"})
    project.image.apply(99, {nodes.TOPIC_CONFIGS + "orders": {"retention.ms": "2000"}})
    assert project.up("[topics.orders]").spec.config == {"num.partitions": "5", "fetch.max.bytes": "2000"}
    assert project.settings("orders") == {"retention.ms": "2000"}


def test_an_up_that_reads_no_file_undoes_its_lines_only_if_it_was_deleted(project):
    project.up("config = { num.partitions = 4 }")
    assert project.up().config.num_partitions == 4
    project.path.unlink()
    assert project.up().config.num_partitions == 1


def topic_file(broker="", topic=""):
    return f"brokers = 1\nconfig = {{ {broker} }}\n[topics.orders]\nconfig = {{ {topic} }}"


COMPACT = 'cleanup.policy = "compact"'


@pytest.mark.parametrize(
    ("before", "after", "way"),
    [
        (topic_file(topic="retention.ms = -1"), topic_file(), "age"),
        (topic_file(topic="retention.ms = 604800001"), "brokers = 1", "age"),
        (topic_file(topic=COMPACT), topic_file(), "age"),
        (topic_file("log.retention.hours = 1000"), topic_file(), "age"),
        (
            topic_file("log.retention.bytes = 9", "retention.bytes = -1"),
            topic_file("log.retention.bytes = 9"),
            "size",
        ),
        (
            topic_file(f"log.{COMPACT}", 'cleanup.policy = "delete"'),
            topic_file(f"log.{COMPACT}"),
            "compaction",
        ),
        (topic_file(topic=f"{COMPACT}, min.compaction.lag.ms = 9"), topic_file(topic=COMPACT), "compaction"),
        (
            topic_file(topic=f"{COMPACT}, delete.retention.ms = 99999999"),
            topic_file(topic=COMPACT),
            "tombstone",
        ),
        (topic_file(topic="retention.ms = 1000"), topic_file(), None),
        (topic_file(topic="retention.ms = -1"), topic_file("log.retention.ms = -1"), None),
        (topic_file("log.retention.ms = -1"), topic_file(topic="retention.ms = 1000"), None),
        (topic_file(topic=f"{COMPACT}, retention.ms = -1"), topic_file(topic=COMPACT), None),
    ],
)
def test_a_default_that_would_delete_records_needs_confirming(project, before, after, way):
    project.up(before)
    project.up(after)  # There is no record to lose yet.
    project.up(before)
    project.write_a_record("orders")
    if way:
        with pytest.raises(ConfigError, match=rf"delete records of orders \(by {way}.*mqhost up --yes"):
            project.up(after)
    assert project.up(after, force=bool(way)).removed.notices


@pytest.mark.processes
def test_up_undoes_lines_on_a_running_and_on_a_stopped_cluster(tmp_path):
    path, data_dir = tmp_path / "mqhost.toml", tmp_path / "data"
    mqhost = Mqhost("--data-dir", data_dir)
    (tmp_path / "seed.jsonl").write_text('{"value": "seed"}\n')
    kept = "brokers = 1\n[topics.orders]\nconfig = { retention.ms = -1 }\n"
    path.write_text(
        f'users = ["alice:a", "bob:b"]\n{kept}[topics.short]\nrecords_file = "seed.jsonl"\n'
        "config = { retention.ms = 100000 }"
    )

    def settings(cluster):
        return {topic.name: topic.config for topic in cluster.snapshot().topics if not topic.internal}

    with Cluster(config_file=path, data_dir=data_dir) as cluster:
        path.write_text(f'users = ["alice:a"]\n{kept}[topics.short]')
        said = mqhost("up -d --config-file", path).err
        assert "no longer gives user 'bob'" in said and "retention.ms=100000 for topic short" in said
        assert list(cluster._session.image().children(USERS)) == ["alice"]
        cluster.reset()
        assert settings(cluster) == {"orders": {"retention.ms": "-1"}, "short": {}}
        assert cluster.records("short") == []
        cluster.produce("orders", "old")

        path.write_text('users = ["alice:a"]\nbrokers = 1')
        assert "mqhost up --yes" in mqhost.refusal("up -d --config-file", path)
        assert settings(cluster)["orders"] == {"retention.ms": "-1"}
        assert "back to its default" in mqhost("up -d --yes --config-file", path).err
        assert settings(cluster)["orders"] == {}
        path.write_text(f'users = ["alice:a"]\n{kept}')
        mqhost("up -d --config-file", path)

    path.write_text("brokers = 1")
    cluster = Cluster(config_file=path, data_dir=data_dir)
    with pytest.raises(ConfigError, match=r"records of orders.*start\(force=True\)"):
        cluster.start()
    with pytest.warns(UserWarning) as warned, cluster.start(force=True):
        assert settings(cluster) == {"orders": {}, "short": {}}
        assert "security.protocol" not in cluster.client_config()
        assert [record.value for record in cluster.records("orders")] == [b"old"]
    assert any("no longer asks for a login" in str(each.message) for each in warned)


def test_released_data_loses_no_setting_or_user_to_an_empty_file(tmp_path):
    """The release did not store what its file gave, so nothing in its data counts as the file's."""
    unpack(1, tmp_path)
    project, store = Project(tmp_path), SqliteStore(str(tmp_path / "metadata.db"), durable=False)
    project.image.apply(*store.load())
    store.close()

    def given():
        settings = project.image.nodes[nodes.CLUSTER_CONFIG]["settings"]
        return settings, project.image.children(nodes.TOPIC_CONFIGS), project.image.children(USERS)

    before = given()
    assert all(before)
    for _ in range(2):
        plan = project.up("")
        assert plan.has_users and not plan.removed.notices
        assert given() == before
