"""Disturbances: mqhost is asked for each, and Kafka is really put in that state.

The last scenario runs real clients, in a JVM and in a Python process. Each has a consumer of the topic `in`
for each kind of member, in a group of its own, and prints `NAME assigned|revoked|lost COUNT` and
`NAME record VALUE`. It obeys `send NAME VALUE`, `open NAME TIMEOUT_MS` and `commit NAME`, and answers
`NAME COMMAND OUTCOME`.
"""

from contextlib import ExitStack, closing

from mqhost.protocol.error_codes import ErrorCode
from tests.interop import clients
from tests.interop.judge.cases import scenario
from tests.interop.judge.members import ClassicMember, Consumer, subscription
from tests.interop.judge.session import GROUP_RESOURCE, Session
from tests.interop.judge.steps import (
    READ_COMMITTED,
    SET,
    Producer,
    batch,
    change_configs,
    commit,
    describe_group,
    fetch,
    fetch_offsets,
    fill,
    move_leader,
    offsets,
    produce,
)
from tests.interop.programs import Program
from tools.waiting import until

LONG_MS, SHORT_MS = 60_000, 1000


def backstage(s):
    """A session whose requests are not compared, for what only Kafka is sent."""
    quiet = Session(s.stage, s.versions, -1)
    quiet.name = s.name
    return closing(quiet)


def timeout_ms(s):
    return SHORT_MS if s.stage.is_kafka else LONG_MS


def set_session_timeout(quiet, group, time_ms):
    change_configs(quiet, group, (SET, "consumer.session.timeout.ms", str(time_ms)), kind=GROUP_RESOURCE)


def wait_until_empty(quiet, group):
    def is_empty(reply):
        return [each.group_state for each in reply.groups if each.group_id == group] == ["Empty"]

    quiet.arrange("ListGroups", is_empty, to=quiet.coordinator(group))


def time_out_members(s, group):
    if s.stage.is_kafka:
        with backstage(s) as quiet:
            wait_until_empty(quiet, group)
    else:
        s.stage.cluster.evict(group)


def time_out_transaction(s, suffix):
    if s.stage.is_kafka:
        with backstage(s) as quiet:
            producer = Producer(quiet, suffix)
            producer.wait_while("Ongoing")
            producer.wait_while("Prepare")
    else:
        s.stage.cluster.abort_transaction(s.name(suffix))


def start_second_instance(s, suffix):
    if s.stage.is_kafka:
        with backstage(s) as quiet:
            Producer(quiet, suffix).init(transaction_timeout_ms=LONG_MS)
    else:
        s.stage.cluster.fence_producer(s.name(suffix))


def elect_second_replica(s, topic):
    if s.stage.is_kafka:
        with backstage(s) as quiet:
            move_leader(quiet, topic, [2, 1, 3])
    else:
        s.stage.cluster.move_leader(topic.name, 0)


def an_eviction_of(s, instance):
    topic = s.topic()
    member = ClassicMember(s, instance=instance, session_timeout_ms=timeout_ms(s)).settle()
    time_out_members(s, member.group)
    member.heartbeat()
    member.commit(offsets(topic, 1))
    member.ask_to_join()
    describe_group(s, member.group)
    member.id = ""
    member.settle()


@scenario
def an_evicted_member(s):
    an_eviction_of(s, None)


@scenario(once=True)
def an_evicted_static_member(s):
    an_eviction_of(s, "one")


@scenario(once=True)
def an_evicted_member_of_the_new_protocol(s):
    topic, member = s.topic(), Consumer(s)
    with backstage(s) as quiet:
        set_session_timeout(quiet, member.group, timeout_ms(s))
    member.join(topic)
    time_out_members(s, member.group)
    member.heartbeat(blur=["error_message"])
    member.commit(offsets(topic, 1))
    member.describe()
    member.join(topic)


@scenario
def an_aborted_transaction(s):
    topic = s.topic()
    producer = Producer(s).init(transaction_timeout_ms=timeout_ms(s))
    producer.write(topic)
    time_out_transaction(s, "transaction")
    fetch(s, topic, isolation_level=READ_COMMITTED)
    producer.end(True)
    producer.write(topic)
    producer.end(False)
    producer.init(producer_id=producer.id, producer_epoch=producer.epoch)


@scenario
def a_fenced_producer(s):
    topic = s.topic()
    for suffix in ("open", "idle"):
        producer = Producer(s, suffix).init()
        if suffix == "open":
            producer.write(topic)
        start_second_instance(s, suffix)
        producer.describe()
        fetch(s, topic, isolation_level=READ_COMMITTED)
        producer.write(topic)
        producer.end(True)
        producer.end(False)


@scenario
def a_moved_leader(s):
    topic = s.topic(replicas=[[1, 2, 3]])
    fill(s, topic, batch(s))
    elect_second_replica(s, topic)
    produce(s, topic, batch(s))
    produce(s, topic, batch(s), to=2)
    fetch(s, topic, to=2)


class Witnesses:
    """The two programs. Each step notes what every client has printed since the step before."""

    def __init__(self, s, running):
        arguments = [",".join(s.stage.addresses.values()), s.name("")]
        self.s = s
        self.java = running.enter_context(Program([*clients.java("Disturbed"), *arguments]))
        self.python = running.enter_context(Program([*clients.python("disturbed.py"), *arguments]))
        kinds = ("eager", "cooperative", "static", "new")
        self.consumers = [f"{client}-{kind}" for client in ("java", "librdkafka") for kind in kinds]
        self.consumers += ["kafkapython-eager", "aiokafka-eager"]
        self._noted = {}

    def news(self, name):
        lines = [line.partition(" ") for line in self.java.lines() + self.python.lines()]
        return [said for who, _, said in lines if who == name][self._noted.get(name, 0) :]

    def note(self, label, names, is_complete, *, compared=True):
        for name in names:
            try:
                until(lambda name=name: self.news(name), is_complete, 60)
            except TimeoutError:
                raise TimeoutError(f"{label}: {name} printed only {self.news(name)}") from None
            news = self.news(name)
            self._noted[name] = self._noted.get(name, 0) + len(news)
            if compared:
                self.s.note(f"{label}: {name}", [said for said in news if not said.endswith("ed 0")])

    def order(self, command, name, *arguments):
        program = self.java if name.startswith("java") else self.python
        program.write([" ".join(map(str, [command, name, *arguments]))])
        self.note(command, [name], bool)


def has(line):
    return lambda news: line in news


def has_an_assignment(news):
    return any(said.startswith("assigned") for said in news)


def wait_for_commits(quiet, witnesses, topic, offset):
    for name in witnesses.consumers:
        until(
            lambda name=name: fetch_offsets(quiet, quiet.name(name), topic).groups[0].topics,
            lambda topics: topics and topics[0].partitions[0].committed_offset == offset,
        )


def classic_guest(quiet, name):
    assignors = ("range", "cooperative-sticky", "roundrobin")
    return ClassicMember(
        quiet, "guest", name, protocols=[{"name": each, "metadata": subscription()} for each in assignors]
    )


def rebalance_classic_groups(s, quiet, witnesses):
    """A second member joins, which wants nothing, and then it leaves."""
    names = [name for name in witnesses.consumers if not name.endswith("new")]
    guests = [classic_guest(quiet, name) for name in names]
    for step in ("joins", "leaves"):
        for guest in guests:
            if not s.stage.is_kafka:
                s.stage.cluster.rebalance(guest.group)
            elif step == "joins":
                guest.join()
                guest.sync()
            else:
                guest.leave()
        witnesses.note(f"a guest {step}", names, has_an_assignment)


def rebalance_new_groups(s, quiet, witnesses, topic):
    """The guest's id sorts first, so the range assignor gives it the only partition."""
    names = [name for name in witnesses.consumers if name.endswith("new")]
    for name in names:
        if s.stage.is_kafka:
            guest = Consumer(quiet, "!", name)
            assert guest.join(topic).error_code == ErrorCode.NONE
            guest.heartbeat(wait_for=lambda reply: reply.assignment and reply.assignment.topic_partitions)
            guest.heartbeat(member_epoch=-1)
        else:
            s.stage.cluster.rebalance(s.name(name))
    witnesses.note("a guest comes and goes", names, has("assigned 1"))


def lose_sessions(s, quiet, witnesses, rewind=None):
    """On Kafka the clients are frozen until their sessions have timed out."""
    groups = [s.name(name) for name in witnesses.consumers]
    if not s.stage.is_kafka:
        for group in groups:
            s.stage.cluster.redeliver(group, 2) if rewind else s.stage.cluster.evict(group)
        return
    guests = []
    with witnesses.java.frozen(), witnesses.python.frozen():
        for name, group in zip(witnesses.consumers, groups, strict=True):
            wait_until_empty(quiet, group)
            if rewind:  # A guest then keeps the group from being empty, when anyone could commit.
                commit(quiet, group, rewind)
                if name.endswith("new"):
                    Consumer(quiet, "guest", name).join(quiet.existing_topic(s.name("out")))
                else:
                    guests.append(classic_guest(quiet, name).settle(b""))
    for guest in guests:
        guest.notice_rebalance()
        guest.leave()


@scenario(once=True)
def what_real_clients_see(s):
    topic, _ = s.topic("in", replicas=[[1, 2, 3]]), s.topic("out")
    with ExitStack() as running:
        quiet = running.enter_context(backstage(s))
        for name in ("java-new", "librdkafka-new"):
            set_session_timeout(quiet, s.name(name), 4000)
        witnesses = Witnesses(s, running)
        everyone, producers = witnesses.consumers, ("java", "librdkafka", "aiokafka")
        for producer in producers:
            witnesses.order("send", producer, f"before-{producer}")
        witnesses.note("at first", everyone, has("record before-aiokafka"), compared=False)
        wait_for_commits(quiet, witnesses, topic, 3)

        def read_on(end_offset):
            """Let every member find its place. Java's new consumer throws if it is evicted before then."""
            witnesses.order("send", "java", end_offset)
            witnesses.note("reading on", everyone, has(f"record {end_offset}"))
            wait_for_commits(quiet, witnesses, topic, end_offset)

        rebalance_classic_groups(s, quiet, witnesses)
        rebalance_new_groups(s, quiet, witnesses, topic)
        read_on(4)
        lose_sessions(s, quiet, witnesses)
        witnesses.note("evicted", everyone, has("assigned 1"))
        read_on(5)
        lose_sessions(s, quiet, witnesses, rewind=offsets(topic, 3))
        witnesses.note("redelivered", everyone, has("record 5"))

        elect_second_replica(s, topic)
        for producer in producers:
            witnesses.order("send", producer, f"after-{producer}")
        witnesses.note("with a new leader", everyone, has("record after-aiokafka"))

        for producer in producers:
            witnesses.order("open", f"{producer}-aborted", 3 * timeout_ms(s))
            witnesses.order("open", f"{producer}-fenced", LONG_MS)
        for producer in producers:
            start_second_instance(s, f"{producer}-fenced")
            witnesses.order("commit", f"{producer}-fenced")
            time_out_transaction(s, f"{producer}-aborted")
            witnesses.order("commit", f"{producer}-aborted")
