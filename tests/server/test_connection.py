"""A connection's requests outlive its socket, but not a reset."""

from unittest.mock import Mock

import pytest

from mqhost.protocol import codec
from mqhost.protocol.framing import SIZE_PREFIX
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.security.login import Login
from mqhost.server.connection import Connection, Connections
from mqhost.tasks import let_others_run
from tests.simulation.stories import Story
from tools.dense import tiny_records
from tools.wire import make, request_header

pytestmark = pytest.mark.simulated

RECORDS = 20_000  # So many that checking them takes several turns of the event loop.


@pytest.mark.parametrize(("is_dropped", "stored"), [(False, RECORDS), (True, 0)])
def test_dropping_connections_stops_a_write_whose_client_has_already_gone(is_dropped, stored):
    written = {"name": "orders", "partition_data": [{"records": tiny_records(RECORDS, 0, timestamp_ms=1)}]}
    frame = request_header(ProduceRequest.API_KEY, 9, 1, flexible=True)
    frame += codec.encode(make(ProduceRequest, acks=0, topic_data=[written]), 9)

    async def write_and_close(server):
        connections = Connections(server.broker, server.dispatcher, server.faults.late)
        connection = Connection(connections, "PLAINTEXT", lambda transport: Login())
        connection.connection_made(Mock(get_extra_info=lambda name: None))
        unsent = SIZE_PREFIX.pack(len(frame)) + frame
        while unsent:
            space = connection.get_buffer(-1)[: len(unsent)]
            space[:], unsent = unsent[: len(space)], unsent[len(space) :]
            connection.buffer_updated(len(space))
        connection.connection_lost(None)
        await let_others_run()
        assert connections.serving and orders.log(1).log_end_offset == 0
        if is_dropped:
            await connections.drop_all()

    with Story(brokers=1) as story:
        story.wait(story.up())
        story.checker.unfollowed.add(("orders", 0))
        orders = story.create_partition([1])
        process = story.process(1)
        story.wait(process.create_task(write_and_close(process.server)))
        story.advance(1000)
        assert orders.log(1).log_end_offset == stored
