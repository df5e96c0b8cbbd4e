import tomllib

import pytest

from mqhost import Cluster
from mqhost.config.cluster import ClusterSpec
from mqhost.config.file import read_config_file
from mqhost.config.file_writer import file_text
from mqhost.config.new_file import combine, read_source
from mqhost.errors import ConfigError
from mqhost.metadata.image import MetadataImage
from mqhost.supervisor.cluster_plan import plan_cluster

SERVICE = """
  kafka-{0}:
    image: apache/kafka
    environment: {{KAFKA_NODE_ID: {0}, KAFKA_BROKER_RACK: "{1}"}}
"""


def racks_of(spec):
    image = MetadataImage()
    plan = plan_cluster(spec, image)
    image.apply(1, plan.changes({}))
    racks = {broker_id: image.rack_of(broker_id) for broker_id in plan.broker_ids}
    assert all(image.broker_config(each).broker_rack == (rack or "") for each, rack in racks.items())
    return racks


def test_brokers_take_the_racks_in_turn(tmp_path):
    (path := tmp_path / "mqhost.toml").write_text('brokers = 4\nracks = ["a", "b", "c"]\n')
    assert racks_of(read_config_file(path)) == {1: "a", 2: "b", 3: "c", 4: "a"}
    assert racks_of(ClusterSpec(2, config={"broker.rack": "x"})) == {1: "x", 2: "x"}
    assert racks_of(ClusterSpec(1)) == {1: None}


def test_each_broker_of_a_compose_file_keeps_its_own_rack(tmp_path):
    services = [SERVICE.format(*each) for each in ((7, "east"), (0, ""), (3, "west"))]
    (path := tmp_path / "compose.yml").write_text("services:" + "".join(services))
    assert racks_of(read_config_file(path)) == {7: "east", 0: None, 3: "west"}


def test_init_gathers_the_racks_of_several_brokers_files(tmp_path):
    for broker_id, rack in ((2, "b"), (1, "a")):
        (tmp_path / f"{rack}.properties").write_text(f"node.id={broker_id}\nbroker.rack={rack}\n")
    spec = combine([read_source(str(tmp_path / f"{rack}.properties")) for rack in "ba"], 1000)
    assert tomllib.loads(file_text(spec, []))["racks"] == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"racks": "a,b"}, "must be a list"),
        ({"racks": [1]}, "cannot name a rack"),
        ({"racks": ["\x1b[2J"]}, "cannot name a rack"),
        ({"racks": ["a"], "config": {"broker.rack": "b"}}, "keep one"),
        ({"config": {"replica.selector.class": "com.example.Own"}}, "RackAwareReplicaSelector"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        Cluster(**options)._spec.check()
