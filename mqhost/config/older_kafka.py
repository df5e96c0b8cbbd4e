"""Settings that mqhost obeys, as files for older versions of Kafka write them.

Each function returns the settings that say the same today, or nothing if there is no need.
"""

from __future__ import annotations

from mqhost.config.broker import STANDARD_AUTHORIZER
from mqhost.config.setting import MIB

# Kafka's own ACLs, under the names that they had with ZooKeeper.
_AUTHORIZERS = ("kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer")
_ASSIGNORS = {
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor": "uniform",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor": "range",
}
_DISABLED_BY_JAVA = ("TLSv1", "TLSv1.1")  # So a Kafka that lists them does not speak them either.
_SMALLEST_SEGMENT_BYTES = 14  # Before Kafka 4, which asks for 1 MiB.


def broker_equivalents(name: str, text: str, written_for_kafka: bool) -> dict[str, str]:
    items = [item.strip() for item in text.split(",")]
    if name == "log.message.timestamp.difference.max.ms":
        return {f"log.message.timestamp.{side}.max.ms": text for side in ("before", "after")}
    if name == "authorizer.class.name" and text.strip() in _AUTHORIZERS:
        return {name: STANDARD_AUTHORIZER}
    if name == "delegation.token.master.key":
        return {"delegation.token.secret.key": text}
    if name == "group.consumer.assignors":
        return {name: ",".join(_ASSIGNORS.get(item, item) for item in items)}
    if name == "ssl.enabled.protocols" and (kept := [i for i in items if i not in _DISABLED_BY_JAVA]):
        return {name: ",".join(kept)}
    if name == "log.segment.bytes" and written_for_kafka and _is_small_segment(text):
        return {"internal.log.segment.bytes": text}
    return {}


def topic_equivalents(name: str, text: str, written_for_kafka: bool) -> dict[str, str]:
    if name == "message.timestamp.difference.max.ms":
        return {f"message.timestamp.{side}.max.ms": text for side in ("before", "after")}
    if name == "segment.bytes" and written_for_kafka and _is_small_segment(text):
        return {"internal.segment.bytes": text}
    return {}


def _is_small_segment(text: str) -> bool:
    return text.isdecimal() and len(text) < 8 and _SMALLEST_SEGMENT_BYTES <= int(text) < MIB
