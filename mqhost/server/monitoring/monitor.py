"""The last step of every request, which counts it, and the reports in which the supervisor reads the counts.

Counters are always on. Nothing is gathered or sent until the supervisor asks.
"""

import os
import resource
import sys
from copy import copy
from typing import TypeVar
from zlib import crc32

from mqhost.broker.broker import Broker
from mqhost.bus.bus import CONTROLLER
from mqhost.bus.messages.broker_control import FindRecord, GetReport
from mqhost.bus.messages.disturbances import GetFirstOffset
from mqhost.bus.messages.observer import RecordsFlowing
from mqhost.clock import stopwatch_ns
from mqhost.disk.record_search import first_record_from
from mqhost.metadata.nodes import TopicPartition
from mqhost.observe.findings.facts import KEY_BYTES, RecordAt
from mqhost.observe.messages import error_codes
from mqhost.observe.reports import OWN_CLIENT_PREFIX, ApiCounter, BrokerReport, ReplicaReport
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.fetch import FetchResponse
from mqhost.protocol.messages.offset_commit import OffsetCommitRequest
from mqhost.protocol.messages.produce import ProduceRequest, ProduceResponse
from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest
from mqhost.protocol.schema import Message
from mqhost.replication.replica import Replica
from mqhost.server.exchange import Exchange
from mqhost.server.monitoring.evidence import EvidenceCollector
from mqhost.server.monitoring.trace import Tracer

T = TypeVar("T")

_MAX_COUNTERS = 1000  # Past this, the oldest is dropped.
_SAMPLE_INTERVAL_MS = 2000
_PAST_CORRELATION_ID = 8
_TICKS_AFTER_COMMIT = 5
_TICK_MS = 1100  # The supervisor takes at most one sample a second.


class Monitor:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._environment = environment = broker.environment
        self.tracer = Tracer(environment)
        self._next_sample_ms = 0
        self._ticks_left = 0
        self._report_number = 1
        self._reported_version = -1
        self._reported_replicas: dict[TopicPartition, ReplicaReport] = {}
        self._reported_parts: dict[str, object] = {}
        self.forget()

    def first_offset(self, call: GetFirstOffset) -> int | None:
        """None if that is not known, or if the partition has had no record since."""
        log = self._broker.replicas.find_leader(call.reader.topic, call.reader.partition).log
        offset = self._evidence.first_offset(*call.reader)
        if offset is None or max(offset, log.log_start_offset) >= log.high_watermark:
            return None
        return max(offset, log.log_start_offset)

    def forget(self) -> None:
        self._counters: dict[tuple[str, int], ApiCounter] = {}
        self._evidence = EvidenceCollector(self._broker)

    def observe(self, exchange: Exchange) -> None:
        elapsed_ns = stopwatch_ns() - exchange.started_ns
        request, response = exchange.request, exchange.response
        api_key, _, _, client_id = exchange.header
        layout = type(request)
        # The size of a login would tell the length of its password.
        request_bytes = 0 if layout is SaslAuthenticateRequest else len(exchange.frame)
        if (counter := self._counters.get((client_id, api_key))) is None:
            if len(self._counters) >= _MAX_COUNTERS:
                del self._counters[next(iter(self._counters))]
            counter = self._counters[client_id, api_key] = ApiCounter(client_id, request.API_NAME)
        counter.requests += 1
        counter.request_bytes += request_bytes
        counter.response_bytes += exchange.reply_bytes
        counter.elapsed_ns += elapsed_ns
        if code := 0 if response is None else _first_error(response):
            counter.errors += 1
            counter.last_error_code = code
        if not client_id.startswith(OWN_CLIENT_PREFIX):
            self._evidence.note(exchange, code != 0)
        if layout is ProduceRequest:
            now_ms = self._environment.clock.liveness.now_ms()
            if now_ms >= self._next_sample_ms:  # The supervisor samples rates only while records flow.
                self._next_sample_ms = now_ms + _SAMPLE_INTERVAL_MS
                self._environment.bus.send(CONTROLLER, RecordsFlowing())
        elif layout is OffsetCommitRequest or layout is TxnOffsetCommitRequest:
            self._sample_after_commit(exchange)
        if self.tracer.traces:
            self.tracer.catch(exchange, elapsed_ns, request_bytes)

    def _sample_after_commit(self, exchange: Exchange) -> None:
        """To see a group stand still takes samples, though nobody may be watching or writing by then."""
        # An idle Java consumer repeats its commit, all but the correlation id, and must not keep us busy.
        habits, commit = exchange.context.habits, crc32(exchange.frame[_PAST_CORRELATION_ID:])
        if commit != habits.last_commit:
            if not self._ticks_left:
                self._environment.clock.liveness.call_later(_TICK_MS, self._tick, False)
            habits.last_commit, self._ticks_left = commit, _TICKS_AFTER_COMMIT

    def _tick(self, has_just_sampled: bool) -> None:
        # While commits flow, every other tick is enough.
        samples = not (has_just_sampled and self._ticks_left == _TICKS_AFTER_COMMIT)
        if samples:
            self._environment.bus.send(CONTROLLER, RecordsFlowing())
        self._ticks_left -= 1
        if self._ticks_left:
            self._environment.clock.liveness.call_later(_TICK_MS, self._tick, samples)

    def find_record(self, call: FindRecord) -> RecordAt | None:
        topic, partition, offset = call.place
        replica = self._broker.replicas.replicas.get((topic, partition))
        if replica is None or (found := first_record_from(replica.log, offset)) is None:
            return None
        return RecordAt(found.offset, found.key and found.key[:KEY_BYTES], found.is_key_known)

    def report(self, call: GetReport) -> BrokerReport:
        """Only what has changed since the last report, unless the supervisor never received that one."""
        broker, known = self._broker, self._reported_replicas
        replicas = broker.replicas.replicas
        is_complete = call.after_number != self._report_number
        if is_complete:
            known.clear()
            self._reported_parts.clear()
        self._report_number += 1
        report = BrokerReport(self._report_number, is_complete, [], [], broker.replicas.links.ring_fill())

        version = self._environment.image.version
        thorough = call.thorough or is_complete or version != self._reported_version
        self._reported_version = version
        for key in replicas if thorough else sorted(broker.replicas.changed):
            if key in replicas and (current := _report_on(replicas[key])) != known.get(key):
                known[key] = current
                report.replicas.append(current)
        broker.replicas.changed.clear()
        if thorough:
            report.removed_replicas = [key for key in known if key not in replicas]
            for key in report.removed_replicas:
                del known[key]
            report.memory_bytes = _resident_bytes()
            report.groups = self._if_changed("groups", broker.groups.summaries())
            share = broker.share_if_used
            report.shares = self._if_changed("shares", share.summaries() if share else [])
            report.transactions = self._if_changed("transactions", broker.transactions.summaries())
            report.counters = self._if_changed("counters", [copy(c) for c in self._counters.values()])
            report.evidence = self._if_changed("evidence", self._evidence.evidence())
        return report

    def _if_changed(self, name: str, part: T) -> T | None:
        if self._reported_parts.get(name) == part:
            return None
        self._reported_parts[name] = part
        return part


def _first_error(response: Message) -> int:
    """The two busiest APIs are spelt out, which is several times quicker than the general search."""
    if type(response) is ProduceResponse:
        for written in response.responses:
            for result in written.partition_responses:
                if result.error_code:
                    return int(result.error_code)
        return 0
    if type(response) is FetchResponse:
        for fetched in response.responses:
            for partition in fetched.partitions:
                if partition.error_code:
                    return int(partition.error_code)
        return int(response.error_code)
    # Every new member is told MEMBER_ID_REQUIRED. It is a step in joining, and no failure.
    return next((code for code in error_codes(response) if code != ErrorCode.MEMBER_ID_REQUIRED), 0)


def _report_on(replica: Replica) -> ReplicaReport:
    log = replica.log
    followers = replica.leader.followers if replica.leader else {}
    return ReplicaReport(
        *replica.key,
        replica.state.leader_epoch,
        log.log_start_offset,
        log.last_stable_offset,
        log.high_watermark,
        log.log_end_offset,
        log.size_bytes,
        log.segment_count,
        {broker_id: f.log_end_offset for broker_id, f in followers.items() if f.log_end_offset >= 0},
        replica.records_in,
        replica.bytes_in,
        replica.bytes_out,
    )


def _resident_bytes() -> int:
    if sys.platform == "linux":
        with open("/proc/self/statm", "rb") as pages:
            return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    else:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # The peak: macOS offers no more here.
