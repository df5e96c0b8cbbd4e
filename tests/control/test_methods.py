"""`mqhost control` and `Cluster` must not drift apart."""

import inspect
import re
from pathlib import Path

from mqhost import Cluster, faults
from mqhost.cluster.apps import App
from mqhost.cluster.brokers import Broker
from mqhost.cluster.injection import Injection
from mqhost.control.methods import EXCLUDED, MethodTable, OwnMethods, public_names
from mqhost.control.parameters import _JSON_TYPES, type_names
from mqhost.control.shared_cluster import SharedCluster

TABLE = MethodTable(SharedCluster(Cluster(), is_attached=False), dict)
# What the methods that are written by hand leave out of their namesakes, and why.
LEFT_OUT = {
    ("start", "force"): "A throw-away cluster has no earlier data.",
    ("broker", "broker_id"): "It is `id`.",
}


def test_every_public_name_is_a_method_with_all_its_parameters_or_is_excluded_with_a_reason():
    for prefix, kind in {"": Cluster, "broker.": Broker, "injection.": Injection, "app.": App}.items():
        for name, member in inspect.getmembers(kind):
            if name.startswith("_") or EXCLUDED.get(prefix + name):
                continue
            assert prefix + name in TABLE.methods
            wanted = list(inspect.signature(member).parameters)[1:] if callable(member) else []
            missing = {(name, each) for each in wanted if each not in TABLE.methods[prefix + name].parameters}
            assert name == "inject" or missing <= LEFT_OUT.keys()
    assert set(EXCLUDED) <= set(dir(Cluster)) - set(TABLE.methods)


def test_json_can_give_every_parameter():
    """A new type needs a row in `_JSON_TYPES`, unless JSON's own values pass for it as they are."""
    as_they_are = {"object", "Any", "Literal", "Headers", "Command"}
    for name, method in TABLE.methods.items():
        for parameter in method.parameters.values():
            assert set(type_names(parameter)) <= {*_JSON_TYPES, *as_they_are}, (name, parameter)
            assert parameter.kind not in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY)


def test_the_listing_has_every_fault():
    listed = TABLE.call("methods", {})["faults"]
    assert len(listed) == len(faults.__all__) - 1
    assert {"name": "seconds", "types": ["float"], "required": True} in listed["delay"]["parameters"]


def test_the_manual_names_the_methods_that_cluster_lacks():
    manual = (Path(__file__).parents[2] / "docs" / "control.md").read_text()
    assert set(public_names(OwnMethods)) <= set(re.findall(r"`(\w+)", manual))
