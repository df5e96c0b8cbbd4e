"""What goes wrong between a client and a cluster, in words that name the next step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from mqhost.errors import MqhostError
from mqhost.text import did_you_mean

_NEXT_STEPS = {
    "TOPIC_ALREADY_EXISTS": "Choose another name, or delete it first.",
    "INVALID_REPLICATION_FACTOR": "Ask for fewer replicas, or add brokers.",
    "TOPIC_EXCEPTION": "Use up to 249 letters, digits, '.', '_' and '-'.",
    "INVALID_CONFIG": "`mqhost topic describe TOPIC --all` lists a topic's settings.",
    "POLICY_VIOLATION": "Check the topic's settings.",
    "NON_EMPTY_GROUP": "Stop its consumers first.",
    "MSG_SIZE_TOO_LARGE": "Raise the topic's max.message.bytes.",
    "_QUEUE_FULL": "Raise this client's queue.buffering.max.kbytes, or leave it out.",
    "INVALID_RECORD": "If the topic is compacted, give every record a key.",
    "TOPIC_AUTHORIZATION_FAILED": "Check this user's ACLs.",
    "GROUP_AUTHORIZATION_FAILED": "Check this user's ACLs.",
    "CLUSTER_AUTHORIZATION_FAILED": "Check this user's ACLs.",
    "_BAD_MSG": "`mqhost dump` shows the damage. Restart the leader, to mend its log from a replica.",
    "_TRANSPORT": "Check that the brokers are up, and try again.",
    "_DESTROY_BROKER": "Check that the brokers are up, and try again.",
    "_TIMED_OUT": "Check that the brokers and the controller are up.",
    "_TIMED_OUT_QUEUE": "Check that the brokers and the controller are up.",
}


class ClientError(MqhostError):
    """A cluster refused a request, or did not answer it. `code` is librdkafka's name for the error."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


def reason_for(error: KafkaError) -> str:
    cause = error.str().removeprefix("Broker: ").removeprefix("Local: ").rstrip(". ")
    return f"{cause}. {_NEXT_STEPS.get(error.name(), '')}".rstrip()


def failure(doing: str, error: KafkaError) -> ClientError:
    return ClientError(f"Cannot {doing}: {reason_for(error)}", error.name())


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn confluent-kafka's exceptions into `Cannot <doing>: <cause>. <next step>`."""
    try:
        yield
    except KafkaException as exception:
        raise failure(doing, exception.args[0]) from None
    except (ValueError, OverflowError) as error:  # How it refuses an argument.
        raise ClientError(f"Cannot {doing}: {error}.") from None


def not_found(kind: str, name: str, known: Iterable[str]) -> ClientError:
    advice = did_you_mean(name, known, f"`mqhost {kind} list` shows those that exist.")
    code = "UNKNOWN_TOPIC_OR_PART" if kind == "topic" else "GROUP_ID_NOT_FOUND"
    return ClientError(f"There is no {kind} '{name}'. {advice}", code)


def no_partition(topic: str, partition: int, count: int) -> ClientError:
    has = "only partition 0" if count == 1 else f"partitions 0 to {count - 1}"
    return ClientError(f"Topic '{topic}' has no partition {partition}: it has {has}.", "_UNKNOWN_PARTITION")


def no_leader(topic: str, partition: int) -> ClientError:
    return ClientError(
        f"{topic}-{partition} has no leader. Start the brokers that hold it.", "LEADER_NOT_AVAILABLE"
    )
