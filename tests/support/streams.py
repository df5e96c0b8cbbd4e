"""Topologies as a StreamsGroupHeartbeat gives them, and a member that speaks to a real cluster."""

from mqhost.protocol.messages.streams_group_heartbeat import StreamsGroupHeartbeatRequest
from tools.wire import make

NO_TASKS = {"active_tasks": [], "standby_tasks": [], "warmup_tasks": []}


def subtopology(name, reads=(), rereads=(), writes=(), logs=(), joins=()):
    """`rereads` and `writes` are repartition topics. `joins` pair indexes of `reads` and `rereads`."""

    def internal(topics):
        return [topic if isinstance(topic, dict) else {"name": topic} for topic in topics]

    return {
        "subtopology_id": str(name),
        "source_topics": list(reads),
        "repartition_source_topics": internal(rereads),
        "repartition_sink_topics": list(writes),
        "state_changelog_topics": internal(logs),
        "copartition_groups": [{"source_topics": a, "repartition_source_topics": b} for a, b in joins],
    }


def topology(*subtopologies, epoch=0):
    return {"epoch": epoch, "subtopologies": list(subtopologies)}


def word_count(source, prefix="app-"):
    regrouped = f"{prefix}repartition"
    changelog = {
        "name": f"{prefix}changelog",
        "topic_configs": [{"key": "cleanup.policy", "value": "compact"}],
    }
    return topology(
        subtopology(0, reads=[source], writes=[regrouped]),
        subtopology(1, rereads=[regrouped], logs=[changelog]),
    )


class StreamsMember:
    """One thread of an app. `send` takes a heartbeat's fields, and returns the reply or an error code."""

    def __init__(self, send, group, member_id, process_id=None, instance_id=None):
        self.send, self.group, self.id, self.instance_id = send, group, member_id, instance_id
        self.process_id = process_id or member_id
        self.epoch, self.endpoints_epoch, self.tasks = 0, 0, NO_TASKS

    def heartbeat(self, **fields):
        own = {
            "group_id": self.group,
            "member_id": self.id,
            "member_epoch": self.epoch,
            "instance_id": self.instance_id,
            "endpoint_information_epoch": self.endpoints_epoch,
        }
        reply = self.send(**own | fields)
        if not getattr(reply, "error_code", reply):
            self.epoch, self.endpoints_epoch = reply.member_epoch, reply.endpoint_information_epoch
            if reply.active_tasks is not None:
                self.tasks = {role: [dict(vars(each)) for each in getattr(reply, role)] for role in NO_TASKS}
        return reply

    def join(self, topology, **fields):
        first = {"member_epoch": 0, "rebalance_timeout_ms": 30_000, "process_id": self.process_id}
        return self.heartbeat(**first | NO_TASKS | {"topology": topology} | fields)

    def acknowledge(self, **fields):
        return self.heartbeat(**self.tasks | fields)

    def held(self, role):
        """Task ids as Kafka Streams writes them, such as 0_1."""
        return {
            f"{each['subtopology_id']}_{p}"
            for each in self.tasks[f"{role}_tasks"]
            for p in each["partitions"]
        }


def request(**fields):
    return make(StreamsGroupHeartbeatRequest, **fields)


def statuses(reply):
    return [status.status_code for status in reply.status]
