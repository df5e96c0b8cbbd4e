"""Groups are described and moved while their coordinator changes."""

import pytest

from mqhost import faults
from mqhost.client.admin import Admin
from mqhost.client.groups import Groups


@pytest.mark.parametrize("other", [{}, {"ssl.cipher.suites": "HIGH"}], ids=["directly", "by a consumer"])
def test_a_client_that_stays_open_follows_a_group_to_its_new_coordinator(cluster, other):
    name = f"moving{len(other)}"
    cluster.create_topic(name, 2)
    with Admin(cluster.client_config() | other) as admin:
        groups = Groups(admin)
        groups.seek(name, {(name, 1): 7})
        cluster.broker(groups.describe(name).coordinator).restart()
        assert groups.committed(name) == {(name, 1): 7}
    cluster.wait_until_healthy()


def test_a_refusal_to_give_offsets_is_retried_and_crashes_nothing(cluster, monkeypatch):
    cluster.create_topic("refused", 1)
    monkeypatch.setattr("mqhost.client.direct._CLIENT_ID", "app")  # Faults leave mqhost's own clients alone.
    with Admin(cluster.client_config() | {"client.id": "app"}) as admin:
        Groups(admin).seek("refused", {("refused", 0): 3})
        with cluster.inject(faults.ErrorReply("NOT_COORDINATOR", api="OffsetFetch", times=2)) as fault:
            assert [each.committed_offset for each in Groups(admin).describe("refused").offsets] == [3]
    assert fault.hits == 2
