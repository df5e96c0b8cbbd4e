from dataclasses import replace

from mqhost.tui.dashboard import Dashboard
from tests.tui.test_drawing import Still, cluster_of, plain


def screen_of(snapshot):
    return "\n".join(plain(Dashboard(Still(snapshot), lambda: None, owns_cluster=False).draw(120, 30)))


def test_racks_have_a_column_only_if_there_are_any():
    snapshot = cluster_of()
    assert "RACK" not in screen_of(snapshot)
    first, second = snapshot.brokers
    screen = screen_of(replace(snapshot, brokers=(replace(first, rack="eu-west-1a"), second)))
    assert "RACK" in screen and "eu-west-1a" in screen
