"""The wait that kafka-python needs before a group's first rebalance, which other clients do without.

kafka-python joins without waiting for the metadata of its topics, and asks for that metadata only
100 ms after it connects. Kafka's `group.initial.rebalance.delay.ms` of 3 s hides this.
With no delay, version 3.0 goes through these steps:

1. As the group's leader it knows no partitions, so it assigns none.
2. The metadata arrives. `need_rejoin()` sees that it differs from what was assigned, and a join begins.
3. `poll()` times out, and the join finishes in the background, assigning from the new metadata.
4. `need_rejoin()` is now false, so no later `poll()` collects the assignment. The consumer stalls for good.

The cure is never to complete step 1. A first rebalance that kafka-python leads waits a moment, which is
nearly always enough. If its assignment still leaves out a whole topic, the group rebalances once more, after
the rest of Kafka's wait. A client that is told to rejoin does collect the result.

None of this applies where the user has set the delay, or under Kafka's timings.
"""

from mqhost.config.broker import BrokerConfig
from mqhost.config.short_timers import saved_wait_ms
from mqhost.groups.classic.membership import ClassicMembership
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE, read_assignment, read_subscribed_topics
from mqhost.groups.group import Client
from mqhost.protocol.messages.join_group import JoinGroupRequest
from mqhost.protocol.messages.sync_group import SyncGroupRequest

FIRST_WAIT_MS = 200  # Twice the client's pause between two requests for metadata.

_NAME = "kafka-python"
_DEFAULT_ASSIGNORS = ["range", "roundrobin"]


def skipped_delay_ms(config: BrokerConfig, client: Client, request: JoinGroupRequest) -> int:
    """The part of Kafka's initial delay that mqhost skips, and that this client may turn out to need."""
    if request.protocol_type != CONSUMER_PROTOCOL_TYPE or not _is_kafka_python(client, request):
        return 0
    return saved_wait_ms(config, BrokerConfig.group_initial_rebalance_delay_ms)


def _is_kafka_python(client: Client, request: JoinGroupRequest) -> bool:
    if client.software_name:
        return client.software_name == _NAME
    # It does not name its software when the app pins an `api_version` below 2.4.
    assignors = [protocol.name for protocol in request.protocols]
    return client.id.startswith(_NAME) or assignors == _DEFAULT_ASSIGNORS


def leaves_out_a_topic(group: ClassicMembership, request: SyncGroupRequest) -> bool:
    """Whether the leader gave nobody a partition of some topic that a member subscribes to."""
    unassigned = {
        topic
        for member in group.members.values()
        for topic in read_subscribed_topics(group.metadata_of(member)) or ()
    }
    for given in request.assignments:
        if assignment := read_assignment(bytes(given.assignment)):
            unassigned -= {each.topic for each in assignment.assigned_partitions if each.partitions}
    return bool(unassigned)
