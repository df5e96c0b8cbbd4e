import pytest

from mqhost import faults
from mqhost.client.admin import Admin
from mqhost.client.positions import Span


@pytest.mark.parametrize("error", ["NOT_LEADER_OR_FOLLOWER", "FENCED_LEADER_EPOCH", "UNKNOWN_LEADER_EPOCH"])
def test_offsets_are_looked_up_again_when_a_leader_has_just_changed(cluster, error):
    cluster.produce(error, "one")
    refusal = faults.ErrorReply(error, api="ListOffsets", times=1)
    with cluster.inject(refusal) as fault, Admin(cluster.client_config() | {"client.id": "app"}) as admin:
        assert admin.spans([(error, 0)]) == {(error, 0): Span(0, 1)}
    assert fault.hits == 1
