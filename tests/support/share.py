"""A member of a share group that speaks the wire protocol, so that a test decides every request."""

from confluent_kafka import Producer

from mqhost.bus.messages.share import StateOperation
from mqhost.protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.protocol.messages.share_acknowledge import ShareAcknowledgeRequest
from mqhost.protocol.messages.share_fetch import ShareFetchRequest
from mqhost.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from mqhost.share.state_machine import ShareStateMachine
from tests.support.group_desk import GROUP, Desk, replay
from tools.waiting import until
from tools.wire import Client, batch, make

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)


def configure_group(cluster, group, **settings):
    """Settings have _ for their dots. A group starts at the earliest offset unless they say otherwise."""
    settings = {"share_auto_offset_reset": "earliest"} | settings
    configs = [{"name": name.replace("_", "."), "value": str(value)} for name, value in settings.items()]
    resource = {"resource_type": 32, "resource_name": group, "configs": configs}
    with Client(cluster.bootstrap_servers) as client:
        [outcome] = client.call(make(IncrementalAlterConfigsRequest, resources=[resource])).responses
    assert not outcome.error_code, outcome


class ShareMember:
    """It reads partition 0 of one topic."""

    def __init__(self, cluster, group, topic, member_id="a"):
        self.client = Client(cluster.bootstrap_servers, member_id)
        self.identity = {"group_id": group, "member_id": member_id}
        self.topic, self.topic_id = topic, self.client.topic_id(topic)
        self.member_epoch = 0
        self.connect()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.close()

    def connect(self):
        """To the present leader, with no session yet."""
        self.connection, self.epoch = self.client.leader(self.topic), 0

    def produce(self, *values):
        data = {"name": self.topic, "partition_data": [{"records": batch(*values)}]}
        reply = self.client.leader(self.topic).call(
            make(ProduceRequest, acks=-1, timeout_ms=10_000, topic_data=[data]), 9
        )
        assert not reply.responses[0].partition_responses[0].error_code

    def heartbeat(self, **fields):
        fields = self.identity | {"member_epoch": self.member_epoch} | fields
        reply = self.client.coordinator(fields["group_id"]).call(make(ShareGroupHeartbeatRequest, **fields))
        self.member_epoch = max(0, reply.member_epoch)
        return reply

    def join(self):
        until(
            lambda: self.heartbeat(subscribed_topic_names=[self.topic]),
            lambda reply: reply.assignment and reply.assignment.topic_partitions,
        )
        return self

    def request(self, layout, acknowledgements=(), **fields):
        batches = [
            {"first_offset": first, "last_offset": last, "acknowledge_types": types}
            for first, last, *types in acknowledgements
        ]
        topics = [{"topic_id": self.topic_id, "partitions": [{"acknowledgement_batches": batches}]}]
        usual = self.identity | {"share_session_epoch": self.epoch, "topics": topics}
        self.epoch += 1
        return make(layout, **usual | fields)

    def fetch_request(self, **fields):
        usual = {"max_wait_ms": 10_000, "min_bytes": 1, "max_records": 500, "batch_size": 500}
        return self.request(ShareFetchRequest, **usual | fields)

    def fetch(self, **fields):
        return acquired(self.connection.call(self.fetch_request(**fields)))

    def acknowledge(self, *acknowledgements, **fields):
        """Each is a first offset, a last offset and its types. Returns the error code."""
        reply = self.connection.call(self.request(ShareAcknowledgeRequest, acknowledgements, **fields))
        return reply.error_code or reply.responses[0].partitions[0].error_code


def commit_one_record_twice(cluster, topic, member):
    """Offsets 0 and 2 are records, and 1 and 3 are markers. The member holds all four."""
    producer = Producer(cluster.client_config() | {"transactional.id": topic})
    producer.init_transactions()
    for _ in range(2):
        producer.begin_transaction()
        producer.produce(topic, "x")
        producer.commit_transaction()
    until(lambda: cluster.snapshot().partition(topic, 0).last_stable_offset == 4)
    assert member.fetch() == [(0, 3, 1)]


def acquired(reply):
    """The error code, or else each range's first offset, last offset and delivery count."""
    partitions = [partition for topic in reply.responses for partition in topic.partitions]
    code = reply.error_code or next((each.error_code for each in partitions if each.error_code), 0)
    return code or [tuple(vars(held).values()) for each in partitions for held in each.acquired_records]


class StateDesk(Desk):
    """The share coordinator's state machine over a list, for partition 0 of "orders"."""

    def __init__(self, settings=None):
        super().__init__(settings)
        self.prunings = 0
        self.topic_id = self.image.topics["orders"].id
        self.fail_over()

    def fail_over(self):
        self.machine = ShareStateMachine(self, self._count_pruning)
        replay(self.machine, self.log)
        self.run(ShareStateMachine.on_loaded)

    def do(self, action, **fields):
        operation = StateOperation(action, GROUP, self.topic_id, 0, **fields)
        return self.run(lambda machine: machine.carry_out([operation]))[0]

    def _count_pruning(self):
        self.prunings += 1

    def _carry_out(self, decision, producer_id=-1):
        for callback in decision.after_commit:
            callback()
        return super()._carry_out(decision, producer_id)
