"""What can happen to a partition while its leader waits for the coordinator's word."""

import asyncio
from types import SimpleNamespace

import pytest

from mqhost.bus.messages.broker import ConfirmPartition
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.disk.producer_state import ProducerState
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import TRANSACTIONAL_FLAG, read_header
from mqhost.records.markers import build_marker
from mqhost.transactions.verification import verify_write
from tools.wire import batch

PRODUCER_ID, EPOCH = 7, 3
HEADER = read_header(
    batch(b"v", attributes=TRANSACTIONAL_FLAG, producer_id=PRODUCER_ID, producer_epoch=EPOCH, base_sequence=0)
)


class Leader:
    def __init__(self):
        self.log = SimpleNamespace(producers=ProducerState())
        self.state = SimpleNamespace(leader_epoch=0)

    def require_leader(self):
        pass

    def take_marker(self, epoch):
        marker = build_marker(HEADER.producer_id, epoch, False, 0, 0)
        self.log.producers.apply(read_header(marker), marker)

    def verify(self, meanwhile, *, add=False, header=HEADER):
        async def confirm(claim):
            meanwhile()

        environment = SimpleNamespace(config=BrokerConfig.resolve({}, brokers=3), clock=Clock())
        claim = ConfirmPartition("app", PRODUCER_ID, EPOCH, ("orders", 0), add)
        return asyncio.run(verify_write(environment, self, claim, header, False, confirm))

    def outcome(self, meanwhile, **options):
        try:
            self.verify(meanwhile, **options)()
        except ApiError as error:
            return error.code
        return ErrorCode.NONE


@pytest.mark.parametrize(
    ("add", "marker_epoch", "expected"),
    [
        (False, EPOCH, ErrorCode.INVALID_TXN_STATE),
        (False, EPOCH + 1, ErrorCode.INVALID_PRODUCER_EPOCH),
        (True, EPOCH + 1, ErrorCode.INVALID_PRODUCER_EPOCH),
        (True, EPOCH, ErrorCode.NONE),  # That marker ended the transaction before, and gave this epoch.
    ],
)
def test_a_marker_that_overtakes_the_write_keeps_it_out(add, marker_epoch, expected):
    leader = Leader()
    assert leader.outcome(lambda: leader.take_marker(marker_epoch), add=add) is expected


def test_a_confirmation_lapses_with_the_leader_epoch():
    leader = Leader()
    assert (
        leader.outcome(lambda: setattr(leader.state, "leader_epoch", 2)) is ErrorCode.NOT_LEADER_OR_FOLLOWER
    )


def test_an_open_transaction_needs_no_confirmation_until_it_ends():
    leader = Leader()
    leader.log.producers.apply(HEADER, b"")
    check = leader.verify(lambda: pytest.fail("the coordinator was asked"))
    check()
    leader.take_marker(EPOCH)
    with pytest.raises(ApiError, match="ended before this write"):
        check()


@pytest.mark.parametrize(
    ("answer", "options", "expected"),
    [
        (ErrorCode.NOT_COORDINATOR, {}, ErrorCode.NOT_ENOUGH_REPLICAS),
        (ErrorCode.NETWORK_EXCEPTION, {"add": True}, ErrorCode.NOT_ENOUGH_REPLICAS),
        (ErrorCode.CONCURRENT_TRANSACTIONS, {}, ErrorCode.NOT_ENOUGH_REPLICAS),
        (ErrorCode.CONCURRENT_TRANSACTIONS, {"add": True}, ErrorCode.CONCURRENT_TRANSACTIONS),
        (ErrorCode.NOT_COORDINATOR, {"header": None}, ErrorCode.NOT_COORDINATOR),
        (ErrorCode.PRODUCER_FENCED, {}, ErrorCode.INVALID_PRODUCER_EPOCH),
    ],
)
def test_the_coordinators_refusal_becomes_one_that_the_writer_understands(answer, options, expected):
    def refuse():
        raise ApiError(answer)

    assert Leader().outcome(refuse, **options) is expected
