import psutil
import pytest

from mqhost import Cluster
from mqhost.config.broker import BrokerConfig
from mqhost.config.cluster import ClusterSpec
from mqhost.config.container_addresses import bridge_addresses
from mqhost.config.listeners import exposure_warning, plan_listeners
from mqhost.errors import ConfigError
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from tests.support.commands import Mqhost
from tests.support.security import SMALL
from tools.wire import Connection


def planned(settings=None, **options):
    """Broker 2's listeners."""
    return plan_listeners(BrokerConfig.resolve(settings or {}), broker_id=2, **options)


def summary(listeners):
    return [f"{each.name} {each.security_protocol} {each.bind_hosts[0]} {each.address}" for each in listeners]


def test_advertise_adds_a_listener_whose_ports_count_up_too():
    assert summary(planned(advertise="host.docker.internal")) == [
        "LOCAL PLAINTEXT 127.0.0.1 127.0.0.1:9093",
        "CONTAINER PLAINTEXT 127.0.0.1 host.docker.internal:19093",
    ]
    assert planned(advertise="[fd00::1]:7000")[1].address == "[fd00::1]:7001"


def test_advertise_binds_every_interface_only_when_asked(monkeypatch):
    monkeypatch.setattr("mqhost.config.container_addresses.bridge_addresses", lambda: ["172.17.0.1"])
    assert planned(advertise="kafka")[1].bind_hosts == ("127.0.0.1", "::1", "172.17.0.1")
    assert planned(advertise="203.0.113.7:7000")[1].bind_hosts == ("127.0.0.1", "::1", "203.0.113.7")
    assert planned(advertise="127.0.0.1")[1].bind_hosts == ("127.0.0.1", "::1")
    assert planned(advertise="kafka", all_interfaces=True)[1].bind_hosts == ("0.0.0.0", "::")


def test_tls_and_users_apply_to_every_listener_but_the_owners():
    settings = {
        "listeners": "inside://localhost:7000, outside://:8000",
        "advertised.listeners": "OUTSIDE://kafka:18000",
        "listener.security.protocol.map": "INSIDE:PLAINTEXT, outside:ssl",
    }
    assert summary(planned(settings, has_users=True)) == [
        "INSIDE SASL_PLAINTEXT 127.0.0.1 localhost:7001",
        "OUTSIDE SASL_SSL 0.0.0.0 kafka:18001",
        "MQHOST_OWNER SASL_PLAINTEXT 127.0.0.1 127.0.0.1:0",
    ]
    assert [each.security_protocol for each in planned(settings, tls=True)[:2]] == ["SSL", "SSL"]


@pytest.mark.parametrize(
    ("settings", "options", "warns"),
    [
        ({}, {}, False),
        ({}, {"advertise": "kafka"}, False),
        ({}, {"advertise": "kafka", "all_interfaces": True}, True),
        ({}, {"advertise": "203.0.113.7"}, True),
        ({}, {"advertise": "203.0.113.7", "tls": True}, True),
        ({}, {"advertise": "203.0.113.7", "has_users": True}, False),
        ({"ssl.client.auth": "required"}, {"advertise": "203.0.113.7", "tls": True}, False),
        ({"listeners": "PLAINTEXT://:9092"}, {}, True),
        ({"listeners": "PLAINTEXT://[::1]:9092"}, {}, False),
    ],
    ids=str,
)
def test_opening_beyond_loopback_with_no_login_is_warned_of(settings, options, warns):
    assert bool(exposure_warning(planned(settings, **options), BrokerConfig.resolve(settings))) is warns


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (ClusterSpec(advertise="0.0.0.0"), "Cannot advertise"),
        (ClusterSpec(advertise="[0::0]:7000"), "Cannot advertise"),
        (ClusterSpec(advertise="http://kafka"), "Cannot advertise"),
        (ClusterSpec(advertise="kafka:9094"), "overlap"),
        (ClusterSpec(advertise="kafka", port=60000), "past 65535"),
        (ClusterSpec(config={"listeners": "localhost:9092"}), "NAME://HOST:PORT"),
        (ClusterSpec(config={"listeners": "A://:9092"}), "no security protocol"),
        (ClusterSpec(config={"listeners": "SSL://:1000,SSL://:2000"}), "Two listeners"),
        (ClusterSpec(config={"advertised.listeners": "SSL://kafka:1000"}), "listeners does not"),
        (ClusterSpec(config={"listener.security.protocol.map": "LOCAL:SSL"}), "no effect"),
        (ClusterSpec(config={"ssl.client.auth": "required"}), "add --tls"),
    ],
)
def test_listeners_that_cannot_work_are_refused(spec, words):
    with pytest.raises(ConfigError, match=words):
        spec.check()


@pytest.mark.processes
@pytest.mark.filterwarnings("ignore:Listener CONTAINER is on loopback alone")
def test_a_client_hears_of_the_listener_that_it_came_in_by(tmp_path):
    def open_hosts(cluster):
        sockets = psutil.Process(cluster.broker(1).pid).net_connections()
        return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}

    mqhost = Mqhost("--data-dir", tmp_path)
    with Cluster(2, advertise="kafka.test", data_dir=tmp_path, config=SMALL) as cluster:
        assert open_hosts(cluster) <= {"127.0.0.1", "::1", *bridge_addresses()}
        assert "set at its start" in mqhost.refusal("up -d --all-interfaces")
        for listener in ("local", "container"):
            servers = mqhost.json("env --listener", listener)["KAFKA_BOOTSTRAP_SERVERS"].split(",")
            assert all(each.startswith("kafka.test:") == (listener == "container") for each in servers)
            with Connection(servers[0].replace("kafka.test", "127.0.0.1")) as connection:
                brokers = connection.call(MetadataRequest()).brokers
                coordinator = connection.call(FindCoordinatorRequest(key="billing"), 3)
            assert [f"{each.host}:{each.port}" for each in brokers] == servers
            assert f"{coordinator.host}:{coordinator.port}" in servers
        assert "has no authorizer" in mqhost.refusal("acl delete --all")
        assert "set at its start" in mqhost.refusal("up -d --user alice:secret")

    with Cluster(advertise="", data_dir=tmp_path) as cluster:
        assert open_hosts(cluster) <= {"127.0.0.1", "::1"}
        assert "give that too" in mqhost.refusal("up -d --all-interfaces")


def test_the_warning_names_every_open_listener():
    settings = {
        "listeners": "ONE://:7001,TWO://:8001",
        "listener.security.protocol.map": "ONE:PLAINTEXT,TWO:PLAINTEXT",
    }
    warning = exposure_warning(planned(settings), BrokerConfig.resolve(settings))
    assert "Listener ONE is open" in warning and "Listener TWO is open" in warning
