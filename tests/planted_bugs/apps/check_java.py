"""The happy-path tests of the two Java apps, which run beside this as `--app`. Argument: the app's class."""

import sys

from mqhost import Cluster


def visits(cluster):
    for visitor, page in [("v1", "home"), ("v2", "prices"), ("v3", "home")]:
        cluster.produce("visits", page, key=visitor)
    counts = sorted((each.key, each.value) for each in cluster.wait_for_records("counts", 3, timeout=90))
    assert counts == [(b"home", b"1"), (b"home", b"2"), (b"prices", b"1")], counts


def shipping(cluster):
    for order in ["41", "42", "43"]:
        cluster.produce("orders", order)
    cluster.wait_until_consumed("shipping", timeout=90)
    shipped = {each.value for each in cluster.wait_for_records("shipments", 3, timeout=10)}
    assert shipped == {b"41", b"42", b"43"}, shipped


{"Visits": visits, "Shipping": shipping}[sys.argv[1]](Cluster.attach())
