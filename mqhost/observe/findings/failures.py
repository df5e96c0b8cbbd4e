"""A client that keeps getting an error which no retry will cure.

Only the errors in `CAUSES` count. The others, such as NOT_LEADER_OR_FOLLOWER and REBALANCE_IN_PROGRESS, are
how Kafka tells a sound client that something has moved.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.findings import refusals
from mqhost.observe.findings.facts import REMEMBERED_MS, Facts
from mqhost.observe.findings.instances import client_family
from mqhost.observe.snapshot import Finding
from mqhost.protocol.error_codes import ErrorCode
from mqhost.text import counted

_TOPIC_APPEARS_WITHIN_MS = 2000


class Cause(NamedTuple):
    meaning: str
    fix: str
    settings: tuple[str, ...] = ()  # Of the topic or the broker. Their values are the evidence.
    times: int = 3  # 1 if the client's settings can never work, since most clients then give up.


_DENIED = Cause(
    "no ACL allows it", "Allow it with `mqhost acl add`. `mqhost events` names the user and the operation."
)
_TOO_LARGE = "Send smaller batches (batch.size), or raise the topic's limit with `mqhost topic alter`."
_SHARED_INSTANCE_ID = Cause(
    "another consumer holds its group.instance.id", "Give each instance a group.instance.id of its own."
)
CAUSES: dict[int, Cause] = {
    ErrorCode.INVALID_RECORD: Cause(
        "the topic does not take such a record",
        "Give every record a key if the topic is compacted, or set its cleanup.policy to delete.",
        ("cleanup.policy",),
    ),
    ErrorCode.INVALID_TIMESTAMP: Cause(
        "a record's timestamp is too far from the broker's clock",
        "Give timestamps in milliseconds since 1970, or raise the limit with `mqhost topic alter`.",
        ("message.timestamp.before.max.ms", "message.timestamp.after.max.ms"),
    ),
    ErrorCode.MESSAGE_TOO_LARGE: Cause(
        "the batch is too large once the broker has unpacked it",
        _TOO_LARGE,
        ("max.message.bytes", "compression.type"),
    ),
    ErrorCode.INVALID_REQUIRED_ACKS: Cause("acks must be 0, 1 or all", "Set acks=all.", times=1),
    ErrorCode.CORRUPT_MESSAGE: Cause("its batches are malformed", "Check the code that encodes them."),
    ErrorCode.UNSUPPORTED_COMPRESSION_TYPE: Cause(
        "its version of the protocol cannot carry zstd",
        "Upgrade the client, or use another compression.type.",
        ("compression.type",),
    ),
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: Cause(
        "there is no such topic or partition",
        "Create the topic or add partitions, and take the partition count from metadata.",
        ("auto.create.topics.enable",),
    ),
    ErrorCode.INVALID_TOPIC_EXCEPTION: Cause(
        "no topic may have that name, or only brokers may write to it",
        "Use a name of up to 249 letters, digits, dots, underscores and hyphens.",
    ),
    ErrorCode.OFFSET_OUT_OF_RANGE: Cause(
        "it fetches at an offset that the log does not hold",
        "Seek to an offset between the partition's start and end, or set auto.offset.reset.",
        ("retention.ms",),
        times=5,
    ),
    ErrorCode.INVALID_SESSION_TIMEOUT: Cause(
        "its session.timeout.ms is outside the broker's limits",
        "Set session.timeout.ms within those limits.",
        ("group.min.session.timeout.ms", "group.max.session.timeout.ms"),
        times=1,
    ),
    ErrorCode.INVALID_TRANSACTION_TIMEOUT: Cause(
        "its transaction.timeout.ms is above the broker's limit",
        "Lower transaction.timeout.ms, or raise the broker's transaction.max.timeout.ms.",
        ("transaction.max.timeout.ms",),
        times=1,
    ),
    ErrorCode.UNSUPPORTED_ASSIGNOR: Cause(
        "the broker lacks its group.remote.assignor",
        "Name one of the broker's assignors, or none.",
        ("group.consumer.assignors",),
        times=1,
    ),
    ErrorCode.INCONSISTENT_GROUP_PROTOCOL: Cause(
        "it has no assignment strategy in common with the group's members",
        "Give all members a common partition.assignment.strategy, or give this app its own group.id.",
        times=1,
    ),
    ErrorCode.GROUP_MAX_SIZE_REACHED: Cause(
        "the group is full",
        "Run fewer members, or raise the limit.",
        ("group.max.size", "group.consumer.max.size"),
        times=1,
    ),
    ErrorCode.INVALID_GROUP_ID: Cause("its group.id is empty", "Set group.id."),
    ErrorCode.FENCED_INSTANCE_ID: _SHARED_INSTANCE_ID,
    ErrorCode.UNRELEASED_INSTANCE_ID: _SHARED_INSTANCE_ID,
    ErrorCode.UNKNOWN_MEMBER_ID: Cause(
        "it commits for a group that has members, without being one",
        "Give a consumer that calls assign() a group.id of its own.",
    ),
    ErrorCode.OFFSET_METADATA_TOO_LARGE: Cause(
        "the metadata of its commit is too long", "Commit less metadata.", ("offset.metadata.max.bytes",)
    ),
    ErrorCode.INVALID_REPLICATION_FACTOR: Cause(
        "the cluster cannot hold that many replicas",
        "Ask for no more replicas than there are brokers.",
        ("default.replication.factor",),
    ),
    ErrorCode.INVALID_PARTITIONS: Cause("the partition count is not valid", "Ask for more partitions."),
    ErrorCode.INVALID_CONFIG: Cause("a setting's name or value is not valid", "Correct the setting."),
    ErrorCode.TOPIC_DELETION_DISABLED: Cause(
        "the cluster deletes no topics", "Start it with delete.topic.enable=true.", ("delete.topic.enable",)
    ),
    ErrorCode.TOPIC_AUTHORIZATION_FAILED: _DENIED,
    ErrorCode.GROUP_AUTHORIZATION_FAILED: _DENIED,
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED: _DENIED,
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _DENIED,
    ErrorCode.SASL_AUTHENTICATION_FAILED: Cause(
        "its user name or password is wrong", "Correct its SASL settings. `mqhost events` names the user."
    ),
}


class Failure(NamedTuple):
    """One error that the clients of one family got about one topic or group. The rest is of the latest."""

    last_ms: int
    first_ms: int
    times: int  # Requests, or records if the reply named the bad ones.
    client_id: str
    api: str
    error_code: int
    topic: str
    partition: int
    group: str
    message: str
    settings: dict[str, str]  # As they were then.


@dataclass(kw_only=True)
class FailureEvidence(refusals.RefusalEvidence):
    failures: list[Failure] = field(default_factory=list)


def failing_requests(facts: Facts, evidence: FailureEvidence) -> Iterator[Finding]:
    merged: dict[tuple[str, int, str, str], Failure] = {}
    for each in sorted(evidence.failures, key=lambda failure: failure.last_ms):
        if facts.age_ms(each.last_ms) < REMEMBERED_MS:
            key = (client_family(each.client_id), each.error_code, each.topic, each.group)
            if earlier := merged.get(key):
                each = each._replace(
                    times=each.times + earlier.times, first_ms=min(each.first_ms, earlier.first_ms)
                )
            merged[key] = each
    for failure in merged.values():
        cause = CAUSES[failure.error_code]
        if failure.times < cause.times or _is_explained(facts, evidence, failure):
            continue
        subject = failure.topic or (failure.group and f"group {failure.group!r}")
        details = [f"{name} is {value}" for name, value in failure.settings.items()]
        if failure.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION and failure.topic in facts.topics:
            count = counted(len(facts.topics[failure.topic].partitions), "partition")
            details = [f"It asks for partition {failure.partition}, and the topic has {count}"]
        sentences = (
            f"Its {failure.api} was refused {counted(failure.times, 'time')}, "
            f"last {facts.age_ms(failure.last_ms) // 1000} s ago.",
            f'The broker said: "{failure.message}"' if failure.message else "",
            f"{'; '.join(details)}." if details else "",
        )
        yield Finding(
            "failing_requests",
            f"Client {failure.client_id!r} {'keeps getting' if failure.times > 1 else 'gets'} "
            f"{ErrorCode(failure.error_code).name}{f' for {subject}' if subject else ''}: {cause.meaning}.",
            " ".join(filter(None, sentences)),
            cause.fix,
            failure.topic or None,
            failure.group or None,
            failure.client_id,
        )


def _is_explained(facts: Facts, evidence: FailureEvidence, failure: Failure) -> bool:
    """Whether another finding says it already, or the error was a passing one."""
    match failure.error_code:
        case ErrorCode.MESSAGE_TOO_LARGE:
            return any(each.topic == failure.topic for each in refusals.record_too_large(facts, evidence))
        case ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            if facts.snapshot.topic(failure.topic):
                return failure.partition < 0 or bool(
                    facts.snapshot.partition(failure.topic, failure.partition)
                )
            # A client that has just deleted a topic may well ask whether it is gone.
            is_lasting = failure.last_ms - failure.first_ms >= _TOPIC_APPEARS_WITHIN_MS
            is_named = any(each.topic == failure.topic for each in refusals.missing_topic(facts, evidence))
            return is_named or not is_lasting
        case ErrorCode.INVALID_TOPIC_EXCEPTION:
            return any(each.topic == failure.topic for each in refusals.missing_topic(facts, evidence))
        case (
            ErrorCode.OFFSET_OUT_OF_RANGE
            | ErrorCode.INVALID_REPLICATION_FACTOR
            | ErrorCode.GROUP_MAX_SIZE_REACHED
            | ErrorCode.FENCED_INSTANCE_ID
            | ErrorCode.UNRELEASED_INSTANCE_ID
        ):
            return bool(facts.troubles.between(failure.first_ms, failure.last_ms, group=failure.group))
    return False


RULES = (failing_requests,)
