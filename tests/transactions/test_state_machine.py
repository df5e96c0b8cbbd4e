"""Stories of one coordinator partition, with time moved by hand."""

from itertools import count

import pytest

from mqhost.config.broker import BrokerConfig
from mqhost.coordinator.shard import Producer
from mqhost.coordinator.state_machine import Now
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import build_batch, iter_records, read_header
from mqhost.transactions import requests
from mqhost.transactions.state_machine import TransactionStateMachine
from mqhost.transactions.transaction import LAST_EPOCH, WITH_EPOCH_BUMP, WITHOUT_EPOCH_BUMP, State
from tests.support.timers import due_in_ms, later

ORDERS, AUDIT = ("orders", 0), ("audit", 3)
TIMEOUT_MS = 60_000
WEEK_MS = 7 * 24 * 3600 * 1000
both_forms = pytest.mark.parametrize("version", [WITHOUT_EPOCH_BUMP, WITH_EPOCH_BUMP])


class Story:
    """Requests return their reply, or the error code of their refusal."""

    def __init__(self, version=WITH_EPOCH_BUMP, **settings):
        self.version = version
        self.now = Now(0, 1_800_000_000_000)  # A multiple of every sweep interval below.
        self.batches, self.events = [], []
        self._config = BrokerConfig.resolve(
            {k.replace("_", "."): str(v) for k, v in settings.items()}, brokers=3
        )
        self._ids = count(100)
        self.fail_over()

    def fail_over(self):
        self.machine = TransactionStateMachine(
            lambda: self._config, lambda: next(self._ids), lambda _, ending: self.markers.append(ending)
        )
        self.markers = []
        for batch in self.batches:
            for record in iter_records(batch):
                self.machine.replay(read_header(batch), record)
        self._carry_out(self.machine.decide(self.now, TransactionStateMachine.on_loaded))

    def _carry_out(self, decision):
        if decision.records:
            self.batches.append(build_batch(decision.records, self.now.kafka_ms))
        self.events += decision.events
        for callback in decision.after_commit:
            callback()
        return decision.reply.code if isinstance(decision.reply, ApiError) else decision.reply

    def ask(self, request, *arguments, name="app", **options):
        return self._carry_out(
            self.machine.decide(self.now, lambda machine: request(machine, name, *arguments, **options))
        )

    def advance(self, ms):
        self.now = later(self.now, ms)
        while due_in_ms(self.machine, self.now) == 0:
            self._carry_out(self.machine.decide(self.now, TransactionStateMachine.run_due_timers))

    def init(self, held=None, name="app"):
        return self.ask(requests.init_producer, TIMEOUT_MS, held, "a test asked", name=name)

    def add(self, producer, *partitions):
        return self.ask(requests.add_partitions, producer, partitions, self.version)

    def commit(self, producer):
        return self.ask(requests.end_transaction, producer, commit=True, version=self.version)

    def abort(self, producer):
        return self.ask(requests.end_transaction, producer, commit=False, version=self.version)

    def write_markers(self):
        (ending,) = self.markers
        self.markers.clear()
        self.ask(TransactionStateMachine.complete)
        return ending

    def begin(self):
        producer = self.init()
        self.add(producer, ORDERS)
        return producer

    def at_the_last_epoch(self):
        self.init()
        self.ask(lambda machine, name: machine.write(name, self.transaction._replace(epoch=LAST_EPOCH)))
        return self.transaction.producer

    @property
    def transaction(self):
        return self.machine.get("app")


@both_forms
def test_a_commit_sends_markers_to_every_added_partition(version):
    story = Story(version)
    producer = story.begin()
    story.add(producer, AUDIT, ORDERS)
    following = story.commit(producer)
    assert following == (producer.id, producer.epoch + (version == WITH_EPOCH_BUMP))
    assert story.add(following, ORDERS) is ErrorCode.CONCURRENT_TRANSACTIONS
    assert story.init() is ErrorCode.CONCURRENT_TRANSACTIONS
    ending = story.write_markers()
    assert (ending.state, ending.producer, ending.partitions) == (
        State.PREPARE_COMMIT,
        following,
        (ORDERS, AUDIT),
    )
    assert story.add(following, AUDIT) is None
    assert story.ask(requests.added_partitions, following) == (AUDIT,)


def test_adding_a_partition_again_writes_nothing():
    story = Story()
    producer = story.begin()
    story.batches.clear()
    assert story.add(producer, ORDERS) is None
    assert story.batches == []


@both_forms
def test_an_ending_may_be_repeated_and_never_reversed(version):
    story = Story(version)
    producer = story.begin()
    following = story.commit(producer)
    assert story.commit(producer) is ErrorCode.CONCURRENT_TRANSACTIONS
    assert story.abort(producer) is ErrorCode.INVALID_TXN_STATE
    story.write_markers()
    story.fail_over()
    assert story.commit(producer) == following
    assert story.abort(producer) is ErrorCode.INVALID_TXN_STATE
    assert story.markers == []


def test_without_a_bump_there_is_nothing_to_end_until_a_partition_is_added():
    story = Story(WITHOUT_EPOCH_BUMP)
    producer = story.init()
    assert story.commit(producer) is story.abort(producer) is ErrorCode.INVALID_TXN_STATE


def test_with_a_bump_an_empty_transaction_can_abort_but_not_commit():
    story = Story()
    producer = story.init()
    assert story.commit(producer) is ErrorCode.INVALID_TXN_STATE
    following = story.abort(producer)
    assert story.write_markers().partitions == ()
    assert story.commit(following) is ErrorCode.INVALID_TXN_STATE
    assert story.abort(following).epoch == producer.epoch + 2


def test_with_a_bump_a_delayed_ending_cannot_end_the_next_transaction():
    story = Story()
    producer = story.begin()
    following = story.commit(producer)
    story.write_markers()
    story.add(following, ORDERS)
    assert story.commit(producer) is story.abort(producer) is ErrorCode.PRODUCER_FENCED
    assert story.transaction.state is State.ONGOING


@both_forms
def test_a_new_producer_aborts_and_fences_the_old_one(version):
    story = Story(version)
    zombie = story.begin()
    assert story.init() is ErrorCode.CONCURRENT_TRANSACTIONS
    ending = story.write_markers()
    assert (ending.state, ending.epoch) == (State.PREPARE_ABORT, zombie.epoch + 1)
    assert story.init() == (zombie.id, zombie.epoch + 2)
    assert (
        story.add(zombie, ORDERS) is story.commit(zombie) is story.init(zombie) is ErrorCode.PRODUCER_FENCED
    )
    assert [(event.kind, event.cause) for event in story.events] == [("producer_fenced", "a test asked")]


def test_a_producer_may_bump_its_own_epoch_and_repeat_the_request():
    story = Story()
    first = story.init()
    second = story.init(first)
    assert second == story.init(first) == (first.id, 1)
    assert story.init(second) == (first.id, 2)
    assert story.init(first) is story.init(Producer(first.id + 1, 2)) is ErrorCode.PRODUCER_FENCED


@both_forms
def test_a_stranger_is_refused(version):
    story = Story(version)
    assert story.add(Producer(1, 0), ORDERS) is ErrorCode.INVALID_PRODUCER_ID_MAPPING
    producer = story.begin()
    assert story.commit(Producer(producer.id + 1, producer.epoch)) is ErrorCode.INVALID_PRODUCER_ID_MAPPING
    assert story.commit(Producer(producer.id, producer.epoch + 1)) is ErrorCode.PRODUCER_FENCED


def test_the_timeout_runs_from_the_first_partition_and_survives_a_failover():
    story = Story()
    producer = story.init()
    story.advance(10 * TIMEOUT_MS)
    story.add(producer, ORDERS)
    story.advance(TIMEOUT_MS - 1)
    story.add(producer, AUDIT)
    story.fail_over()
    assert story.transaction.state is State.ONGOING
    story.advance(1001)
    assert story.write_markers()[1:3] == (producer.epoch + 1, State.PREPARE_ABORT)
    assert story.add(producer, ORDERS) is ErrorCode.PRODUCER_FENCED
    assert [event.kind for event in story.events] == ["transaction_timed_out"]
    assert f"transaction.timeout.ms is {TIMEOUT_MS}" in story.events[0].cause
    assert story.init(producer) == (producer.id, producer.epoch + 1)


def test_timeouts_are_noticed_at_the_configured_interval_and_no_timer_runs_before():
    story = Story(transaction_abort_timed_out_transaction_cleanup_interval_ms=45_000)
    assert due_in_ms(story.machine, story.now) is None
    story.begin()
    assert due_in_ms(story.machine, story.now) == 90_000


@both_forms
def test_a_new_coordinator_resumes_an_ending(version):
    story = Story(version)
    story.commit(story.begin())
    (before,) = story.markers
    story.fail_over()
    story.advance(2 * WEEK_MS)
    assert story.write_markers() == before._replace(previous_epoch=-1)
    assert story.transaction.state is State.COMPLETE_COMMIT


def test_an_idle_id_expires_and_comes_back_as_a_stranger():
    story = Story(
        transactional_id_expiration_ms=10_000, transaction_remove_expired_transaction_cleanup_interval_ms=3000
    )
    old = story.init()
    story.advance(5000)
    story.init(name="later")
    story.advance(6999)
    assert list(story.machine.idle) == ["app", "later"]
    story.advance(1)
    story.fail_over()
    assert list(story.machine.idle) == ["later"]
    assert story.add(old, ORDERS) is ErrorCode.INVALID_PRODUCER_ID_MAPPING
    assert story.init(old) == (old.id + 2, 0)


def test_many_long_ids_expire_in_batches_that_fit_a_segment():
    story = Story()
    for number in range(100):
        story.init(name=f"{number:030000}")
    story.advance(2 * WEEK_MS)
    assert story.machine.idle == {}
    assert due_in_ms(story.machine, story.now) is None
    assert max(map(len, story.batches)) < 2**20


def test_a_commit_at_the_last_epoch_moves_to_a_new_producer_id():
    story = Story()
    old = story.at_the_last_epoch()
    story.add(old, ORDERS)
    new = story.commit(old)
    assert new == (old.id + 1, 0)
    story.fail_over()
    assert story.add(new, ORDERS) is ErrorCode.CONCURRENT_TRANSACTIONS
    assert story.write_markers().producer == (old.id, LAST_EPOCH + 1)
    assert story.commit(old) == new
    assert story.add(new, ORDERS) is None


def test_a_timeout_at_the_last_epoch_still_fences():
    story = Story(WITHOUT_EPOCH_BUMP)
    old = story.at_the_last_epoch()
    story.add(old, ORDERS)
    story.advance(2 * TIMEOUT_MS)
    assert story.write_markers().producer == (old.id, LAST_EPOCH + 1)
    assert story.init(old) == (old.id + 1, 0)


def test_init_at_the_last_epoch_moves_to_a_new_producer_id():
    story = Story()
    old = story.at_the_last_epoch()
    assert story.init(old) == story.init(old) == (old.id + 1, 0)


def test_kafka_time_alone_times_a_transaction_out():
    story = Story()
    story.begin()
    story.now = story.now._replace(kafka_ms=story.now.kafka_ms + 2 * TIMEOUT_MS)
    story.advance(0)
    assert story.transaction.state is State.PREPARE_ABORT
