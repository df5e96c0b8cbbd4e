import pytest

from mqhost import ConfigError, faults
from mqhost.bus.messages.faults import KINDS
from mqhost.protocol.messages import API_MODULES
from mqhost.server.registry import served_apis


def test_the_public_names():
    names = {"ErrorReply", "Delay", "LostReply", "Disconnect", "SlowReplica", "DiskFull"}
    names |= {"LateError", "LateRequest", "HoldPartition", "SmallFetches"}
    assert set(faults.__all__) == names | {"Fault"}
    assert {kind.__name__ for kind in KINDS.values()} == names


def test_every_api_that_a_fault_may_name_is_served():
    assert set(API_MODULES) == {api.request.API_NAME for api in served_apis().values()}


def test_names_are_read_as_kafka_and_its_clients_spell_them():
    assert faults.Disconnect(api="OFFSET_COMMIT") == faults.Disconnect(api="OffsetCommit")
    assert faults.ErrorReply("NotEnoughReplicas").error == "NOT_ENOUGH_REPLICAS"
    assert faults.ErrorReply("NOT_LEADER_FOR_PARTITION").error == "NOT_LEADER_OR_FOLLOWER"
    assert repr(faults.Delay(1, api="fetch", times=2)) == "Delay(seconds=1, api='Fetch', times=2)"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: faults.ErrorReply("NOT_ENOUGH_REPLICA"), r"Did you mean 'NOT_ENOUGH_REPLICAS'\?"),
        (lambda: faults.ErrorReply("NONE"), "no error 'NONE'"),
        (lambda: faults.ErrorReply(19), "by its name"),
        (lambda: faults.LostReply(api="Prodcue"), r"Did you mean 'Produce'\?"),
        (lambda: faults.LostReply(api="ProduceRequest"), r"Did you mean 'Produce'\?"),
        (lambda: faults.LostReply(api=""), "such as Produce"),
        (lambda: faults.LostReply(topic=["a", "b"]), "one name"),
        (lambda: faults.Delay(1, api="fetch", group="billing"), "Fetch requests name no group"),
        (lambda: faults.LostReply(api="Heartbeat", topic="a"), "Heartbeat requests name no topic"),
        (lambda: faults.LostReply(api="Metadata", partition=0), "Metadata requests name no partition"),
        (lambda: faults.LostReply(api="Fetch", transactional_id="a"), "name no transactional_id"),
        (lambda: faults.LostReply(after=-1), "after must be a whole number from 0"),
        (lambda: faults.LateError("NOT_ENOUGH_REPLICAS"), "never answers.*NOT_ENOUGH_REPLICAS_AFTER_APPEND"),
        (lambda: faults.LateError("NOT_COORDINATOR", api="Produce"), "after it has carried out Produce"),
        (lambda: faults.LateError("REQUEST_TIMED_OUT", api="Fetch"), "follow the work of Fetch.*ErrorReply"),
        (lambda: faults.HoldPartition("orders", None), "partition must be"),
        (lambda: faults.LateRequest(0), "seconds must be"),
        (lambda: faults.Disconnect(times=0), "times must be a whole number from 1"),
        (lambda: faults.Disconnect(times=2**64), "times must be"),
        (lambda: faults.Disconnect(rate=10), "at most 1"),
        (lambda: faults.Disconnect(seed=1), "without a rate"),
        (lambda: faults.Delay(float("nan")), "seconds must be"),
        (lambda: faults.SlowReplica(1, "1"), "seconds must be"),
        (lambda: faults.DiskFull(None), "broker must be"),
    ],
)
def test_a_wrong_fault_is_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()
