"""A member of a share group, with one connection to its coordinator and one to the partitions' leader."""

from tests.interop.judge.session import GROUP_RESOURCE
from tests.interop.judge.steps import SET, change_configs

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
RECORD_LIMIT = 1
CLOSE = -1


def configure(s, group="group", noted=False, **settings):
    changes = [(SET, name.replace("_", "."), str(value)) for name, value in settings.items()]
    return change_configs(s, s.name(group), *changes, kind=GROUP_RESOURCE, noted=noted, user="admin")


def start_at(s, topic, *offsets, group="group", **arguments):
    """Give the group a state in each partition, with no member joining."""
    partitions = [{"partition_index": index, "start_offset": offset} for index, offset in enumerate(offsets)]
    fields = {"group_id": s.name(group), "topics": [{"topic_name": topic.name, "partitions": partitions}]}
    return s.ask("AlterShareGroupOffsets", **{"to": s.coordinator(s.name(group))} | fields | arguments)


def describe_offsets(s, topic=None, partitions=(0,), group="group", **arguments):
    topics = topic and [{"topic_name": topic.name, "partitions": list(partitions)}]
    fields = {"to": s.coordinator(s.name(group)), "groups": [{"group_id": s.name(group), "topics": topics}]}
    return s.ask("DescribeShareGroupOffsets", **fields | arguments)


def ranges_in(reply):
    ranges = [
        held for topic in reply.responses for each in topic.partitions for held in each.acquired_records
    ]
    return [(held.first_offset, held.last_offset) for held in ranges]


class Sharer:
    def __init__(self, s, topic, member_id="a", group="group", leader=1):
        self.s, self.topic, self.id, self.group = s, topic, member_id, s.name(group)
        self.coordinator, self.leader = s.connect(s.coordinator(self.group), member_id), s.connect(leader)
        self.member_epoch = self.session_epoch = 0

    def heartbeat(self, **arguments):
        own = {"group_id": self.group, "member_id": self.id, "member_epoch": self.member_epoch}
        reply = self.s.ask("ShareGroupHeartbeat", **{"to": self.coordinator} | own | arguments)
        if not reply.error_code:
            self.member_epoch = max(0, reply.member_epoch)
        return reply

    def subscribe(self, *topics, **arguments):
        return self.heartbeat(subscribed_topic_names=[topic.name for topic in topics], **arguments)

    def wait_for_partitions(self, count, **arguments):
        def has_them(reply):
            return (
                reply.assignment
                and sum(len(t.partitions) for t in reply.assignment.topic_partitions) == count
            )

        return self.heartbeat(wait_for=has_them, **arguments)

    def join(self):
        self.subscribe(self.topic, noted=False)
        self.wait_for_partitions(1, noted=False)
        return self

    def describe(self, **arguments):
        return self.s.ask(
            "ShareGroupDescribe", **{"to": self.coordinator, "group_ids": [self.group]} | arguments
        )

    def _fields(self, acknowledgements, partition=0, **arguments):
        batches = [
            {"first_offset": first, "last_offset": last, "acknowledge_types": types}
            for first, last, *types in acknowledgements
        ]
        partitions = [{"partition_index": partition, "acknowledgement_batches": batches}]
        own = {"to": self.leader, "group_id": self.group, "member_id": self.id}
        own |= {"share_session_epoch": self.session_epoch}
        return own | {"topics": [{"topic_id": self.topic.id, "partitions": partitions}]} | arguments

    def _ask(self, api, fields):
        reply = self.s.ask(api, **fields)
        if not reply.error_code:
            self.session_epoch = fields["share_session_epoch"] + 1
        return reply

    def fetch(self, *acknowledgements, **arguments):
        """Each acknowledgement is a first offset, a last offset and its types."""
        usual = {"max_wait_ms": 15_000, "min_bytes": 1, "max_records": 500, "batch_size": 500}
        return self._ask("ShareFetch", self._fields(acknowledgements, **usual | arguments))

    def look(self, *acknowledgements, **arguments):
        """A fetch that does not wait."""
        return self.fetch(*acknowledgements, max_wait_ms=0, **arguments)

    def fetch_again(self):
        """In a new session, until records come. Kafka may leave a waiting fetch asleep after a release."""
        return self.fetch(share_session_epoch=0, max_wait_ms=50, wait_for=ranges_in)

    def acknowledge(self, *acknowledgements, **arguments):
        return self._ask("ShareAcknowledge", self._fields(acknowledgements, **arguments))
