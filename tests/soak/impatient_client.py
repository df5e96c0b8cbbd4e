"""Transactions in the KIP-890 form, which no Python client library speaks.

It gives up on a slow write and aborts, so that the write may land after its transaction's end.
"""

import time

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.protocol.messages.metadata import MetadataRequest
from tests.soak.clients import ECHOES, TRANSACTION_TIMEOUT_MS, Client
from tests.support.transactions import WireProducer
from tools.wire import Connection, ConnectionClosed, make

_PATIENCE_SECONDS = 0.7
_RETRIABLE = {
    ErrorCode.NETWORK_EXCEPTION,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.CONCURRENT_TRANSACTIONS,
}
_TIMED_OUT = {ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH, ErrorCode.INVALID_TXN_STATE}


class ImpatientClient(Client):
    def work(self):
        producer = WireProducer(self, self.name, bumps=True)
        while not self.stopping.is_set():
            assert self._insist(lambda: producer.init(TRANSACTION_TIMEOUT_MS)) is ErrorCode.NONE
            while not self.stopping.wait(0.05) and self._transact(producer):
                pass

    def _transact(self, producer):
        """Return whether its epoch is still good."""
        operation = self.history.begin(self.name)
        wrote_all = all(self._write(producer, operation) for _ in range(self.random.randint(1, 4)))
        commit = wrote_all and self.random.random() < 0.8
        operation.outcome = "unknown" if commit else "failed"
        if self._insist(lambda: producer.end(commit=commit)):
            return False
        if commit:
            operation.outcome = "ok"
            self.successes += 1
        return True

    def _write(self, producer, operation):
        send = self.new_send(operation, ECHOES)
        if self._insist(lambda: producer.produce(*send.partition, send.value.encode()), attempts=3):
            return False
        send.offset = producer.last_offset
        return True

    def _insist(self, request, attempts=float("inf")):
        while True:
            try:
                code = request()
            except (OSError, ConnectionClosed):
                code = ErrorCode.NETWORK_EXCEPTION
            assert code is ErrorCode.NONE or code in _RETRIABLE | _TIMED_OUT, code.name
            attempts -= 1
            if code not in _RETRIABLE or not attempts:
                return code
            time.sleep(0.05)

    # Routes for its WireProducer. Any broker is asked the way, however stale it may be.

    def coordinator(self, key, key_type):
        found = self._ask_any(FindCoordinatorRequest(key=key, key_type=key_type), 3)
        return self._connect([] if found.error_code else [found])

    def leader(self, topic, partition):
        found = self._ask_any(
            make(MetadataRequest, topics=[{"name": topic}], allow_auto_topic_creation=False), 12
        )
        leaders = [each.leader_id for each in found.topics[0].partitions if each.partition_index == partition]
        return self._connect([broker for broker in found.brokers if broker.node_id in leaders])

    def _ask_any(self, request, version):
        address = self.random.choice(self.settings["bootstrap.servers"].split(","))
        with Connection(address, self.name, _PATIENCE_SECONDS) as connection:
            return connection.call(request, version)

    def _connect(self, brokers):
        if not brokers:
            raise ConnectionClosed
        return Connection(f"{brokers[0].host}:{brokers[0].port}", self.name, _PATIENCE_SECONDS)
