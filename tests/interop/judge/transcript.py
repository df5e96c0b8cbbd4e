"""Replies as plain data that two clusters can agree on, and the differences between two of them.

Only what must differ is taken out: message text, and the values of ids, ports and clocks. An id becomes an
alias, so whether two fields hold the same id is still compared.
"""

import re
import secrets
import time
from collections import Counter

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.schema import NO_UUID, Struct, parse_versions
from mqhost.records.batch import checksum, iter_batches, iter_records
from mqhost.records.markers import read_marker
from tools.allowed_differences import ABSENT, Difference

PROSE = {"error_message", "batch_index_error_message", "acknowledge_error_message", "documentation"}
# Values that each cluster picks for itself. Only whether there is one is compared.
PICKED = {"controller_id", "session_id", "finalized_features_epoch", "total_bytes", "usable_bytes"}
PICKED |= {"coordinator_epoch"}
# Lists in which a client goes by position. It finds the elements of any other by their identity.
ORDERED = {
    "CreateAcls.results",
    "DeleteAcls.filter_results",
    "DescribeConfigs.synonyms",
    "DescribeTopicPartitions.topics",
    "DescribeTopicPartitions.partitions",
    "Fetch.responses",
    "Fetch.partitions",
    "LeaveGroup.members",
}
SETS = {"isr_nodes", "offline_replicas", "partitions", "mechanisms", "subscribed_topic_names"}
SETS |= {"eligible_leader_replicas", "last_known_elr", "unknown_state_filters"}
IDENTITIES = """name topic topic_name topic_id group_id transactional_id resource_name user key member_id
api_key partition_index partition partition_id index batch_index node_id broker_id replica_id producer_id
mechanism"""

_PREFIX = re.compile(r"j[0-9a-f]{7}-")
_CLASSIC_MEMBER_ID = re.compile(r"(.*)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CONSUMER_MEMBER_ID = re.compile(r"[\w-]{22}")
_NEAR_MS = 1_000_000


class Transcript:
    """What one cluster said in one scenario. Every name that the scenario makes up starts with `prefix`."""

    def __init__(self, addresses):
        self.steps = {}
        self.versions_asked = set()
        self.prefix = f"j{secrets.token_hex(4)[1:]}-"
        # Records carry times counted from here: long enough ago to be told from the present.
        self.origin_ms = time.time_ns() // 1_000_000 - 5 * _NEAR_MS
        self._brokers_by_port = {int(address.rpartition(":")[2]): id for id, address in addresses.items()}
        self._aliases = {}
        self._alias_counts = Counter()

    def add(self, label, value, blur=()):
        """Note a step. `blur` names the fields that this step leaves to the cluster's own choice."""
        self.steps[f"{len(self.steps) + 1}.{label}"] = self._plain(value, "", None, "", blur)

    def add_reply(self, api, version, reply, blur=()):
        self.versions_asked.add((api, version))
        self.steps[f"{len(self.steps) + 1}.{api}.v{version}"] = self._plain(reply, api, version, "", blur)

    def alias(self, value, kind):
        if value not in self._aliases:
            self._alias_counts[kind] += 1
            self._aliases[value] = f"{kind}#{self._alias_counts[kind]}"
        return self._aliases[value]

    def _plain(self, value, api, version, name, blur):
        if isinstance(value, Struct):
            fields = [n for n, f in value.FIELDS.items() if version in parse_versions(f.versions)]
            value = {field: getattr(value, field) for field in fields if field not in PROSE}
        if isinstance(value, dict):
            if value.get("name") and value.get("topic_id", NO_UUID) != NO_UUID:
                self.alias(value["topic_id"], value["name"].removeprefix(self.prefix))
            return {key: self._plain(inner, api, version, key, blur) for key, inner in value.items()}
        if name in blur or name in PICKED:
            return _blurred(value, name)
        if isinstance(value, list | tuple):
            return self._arranged([self._plain(e, api, version, name, blur) for e in value], api, name)
        if isinstance(value, memoryview):
            return self._plain(_batches(value), api, version, "batches", blur)
        return self._scalar(value, name)

    def _arranged(self, elements, api, name):
        if f"{api}.{name}" in ORDERED or name in ("batches", "rows"):
            return [element for element in elements if not _PREFIX.match(_identity(element))]
        if not all(isinstance(element, dict) for element in elements):
            return sorted(elements) if name in SETS else elements
        keyed = {}
        for element in sorted(elements, key=repr):
            key = _identity(element)
            while key in keyed:
                key += "'"
            if not _PREFIX.match(key):  # Another scenario's.
                keyed[key] = element
        return keyed

    def _scalar(self, value, name):
        match value:
            case bytes() if name.endswith("_id") and value != NO_UUID:
                return self.alias(value, name)
            case bytes():
                return value.replace(self.prefix.encode(), b"~")
            case str() if name == "cluster_id" and value:
                return self.alias(value, name)
            case str() if member := _CLASSIC_MEMBER_ID.fullmatch(value):
                return self.alias(value, member[1].replace(self.prefix, "~"))
            case str() if name == "member_id" and _CONSUMER_MEMBER_ID.fullmatch(value):
                return self.alias(value, name)
            case str():
                return self._aliases.get(value) or value.replace(self.prefix, "~")
            case int() if name.endswith("error_code"):
                return ErrorCode(value).name
            case int() if name == "producer_id" and value > 0:
                return self.alias(value, name)
            case int() if name == "port" and value in self._brokers_by_port:
                return f"broker {self._brokers_by_port[value]}'s"
            case int() if abs(value - self.origin_ms) < _NEAR_MS:
                return f"origin{value - self.origin_ms:+}"
            case int() if abs(value - time.time() * 1000) < _NEAR_MS:
                return "now"
        return value


def _blurred(value, name):
    """Keep only the values that stand for "none"."""
    if isinstance(value, list):
        return f"{len(value)} elements" if name != "api_keys" else bool(value)
    if isinstance(value, int):
        return "some" if value > 0 or (value == 0 and name.endswith("epoch")) else value
    return value and "some"


def _identity(element):
    names = IDENTITIES.split()
    return next((str(element[n]) for n in names if element.get(n) not in (None, NO_UUID)), "")


def _batches(data):
    described, size = [], 0
    for header, whole in iter_batches(data):
        size += len(whole)
        fields = header._asdict() | {"crc": header.crc == checksum(whole)}
        if header.codec:
            del fields["length"]  # Compressors differ.
        rows = [row._asdict() for row in iter_records(whole)]
        if header.is_control:
            rows[0]["value"] = {"version": rows[0]["value"][:2], **read_marker(whole)._asdict()}
        described.append(fields | {"rows": rows})
    return [*described, {"bytes of a partial batch": len(data) - size}] if size < len(data) else described


def differences(kafka, mqhost, path=""):
    if isinstance(kafka, list) and isinstance(mqhost, list) and any(type(e) is dict for e in kafka + mqhost):
        kafka, mqhost = dict(enumerate(kafka)), dict(enumerate(mqhost))
    if isinstance(kafka, dict) and isinstance(mqhost, dict):
        for key in kafka | mqhost:
            yield from differences(kafka.get(key, ABSENT), mqhost.get(key, ABSENT), f"{path}/{key}")
    elif kafka != mqhost:
        yield Difference(path.lstrip("/"), kafka, mqhost)
