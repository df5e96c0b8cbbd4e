import pytest

from mqhost.client.records import NewRecord
from mqhost.client.writer import Writer


@pytest.mark.parametrize("count", [1, 100_000], ids=["while flushing", "while writing"])
def test_ctrl_c_in_a_delivery_callback_is_still_a_ctrl_c(cluster, count):
    class Interrupted(Writer):
        def _on_delivery(self, error, message):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Interrupted(cluster.client_config(), "t") as writer:
        for _ in range(count):
            writer.write(NewRecord(b"v"))
