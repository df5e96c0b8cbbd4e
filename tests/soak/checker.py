"""Finds what no correct Kafka would show to `read_committed` clients. Most names are Jepsen's.

Gaps in offsets are legal, and so are the interleaved writes of concurrent transactions.
"""

import bisect
import graphlib
import itertools
from collections import Counter, defaultdict

from tests.soak.history import Anomaly


def find_anomalies(history):
    evidence = Evidence(history)
    checks = (_placements, _reads_of_writes, _cycles, _losses, _poll_order, _send_order, _results, _shares)
    return [anomaly for check in checks for anomaly in check(evidence)]


class Evidence:
    def __init__(self, history):
        self.history = history
        self.sends = {send.value: send for operation in history.operations for send in operation.sends}
        self.writers = {send.value: operation for operation in history.operations for send in operation.sends}
        self.reads = [read for operation in history.operations for read in operation.reads] + [
            *(each.read for each in history.deliveries),
            *history.final_reads,
        ]
        self.read_at = {read.value: read.offset for read in self.reads}
        # One value read from a transaction of unknown outcome shows that it committed, with all the others.
        self.committed = [
            send
            for operation in history.operations
            if operation.outcome == "ok"
            or (
                operation.outcome == "unknown" and any(send.value in self.read_at for send in operation.sends)
            )
            for send in operation.sends
        ]

    def offset_of(self, send):
        return self.read_at.get(send.value) if send.offset is None else send.offset


def _placements(evidence):
    values_at, places_of = defaultdict(set), defaultdict(set)
    for seen in (*evidence.reads, *evidence.sends.values()):
        if seen.offset is not None:
            values_at[seen.partition, seen.offset].add(seen.value)
            places_of[seen.value].add((seen.partition, seen.offset))
    for place, values in values_at.items():
        if len(values) > 1:
            yield Anomaly("inconsistent-offsets", f"{place} held {sorted(values)}")
    for value, places in places_of.items():
        # After a refusal librdkafka may take a new epoch and send again all that is unanswered. No broker
        # can tell that from new records: idempotence holds within one epoch.
        if len(places) > len({evidence.history.producer_epochs.get(place) for place in places}):
            yield Anomaly("duplicate", f"{value} was at {sorted(places)}")


def _reads_of_writes(evidence):
    for value in evidence.read_at:
        if value not in evidence.writers:
            yield Anomaly("phantom", f"{value} was read, and nobody sent it")
        elif evidence.writers[value].outcome == "failed":
            yield Anomaly("G1a", f"{value} was read, though its write was aborted or refused")
    for operation in evidence.history.operations:
        for read in operation.reads:
            if evidence.writers.get(read.value) is operation:
                yield Anomaly(
                    "precommitted-read", f"{operation.client} read {read.value} before committing it"
                )


def _cycles(evidence):
    read_from = {
        operation: {evidence.writers.get(read.value, operation) for read in operation.reads} - {operation}
        for operation in evidence.history.operations
        if operation.sends and operation.reads
    }
    try:
        graphlib.TopologicalSorter(read_from).prepare()
    except graphlib.CycleError as error:
        writes = [operation.sends[0].value for operation in error.args[1][1:]]
        yield Anomaly("G1c", f"the transactions that wrote {writes} read each other's writes")


def _losses(evidence):
    history = evidence.history
    kept = {read.value for read in history.final_reads}
    last_offset, last_offset_of_key = defaultdict(lambda: -1), defaultdict(lambda: -1)
    for read in history.final_reads:
        last_offset[read.partition] = max(last_offset[read.partition], read.offset)
    for send in evidence.committed:
        if send.partition[0] in history.compacted_topics and (offset := evidence.offset_of(send)) is not None:
            key = send.partition, send.key
            last_offset_of_key[key] = max(last_offset_of_key[key], offset)

    lowest_offsets = defaultdict(int)
    for send in evidence.committed:
        # A write that is acknowledged only by the success of the next has no offset, but follows the last.
        offset, writer = evidence.offset_of(send), (evidence.writers[send.value].client, send.partition)
        lowest = lowest_offsets[writer] if offset is None else offset
        lowest_offsets[writer] = lowest + 1
        has_expired = lowest < history.start_offsets.get(send.partition, 0)
        if send.value in kept or has_expired or lowest < last_offset_of_key[send.partition, send.key]:
            continue
        kind = "lost-write" if offset is not None and offset < last_offset[send.partition] else "unseen"
        yield Anomaly(
            kind, f"{send.value} was committed at {send.partition, offset}, and is not there at the end"
        )


def _poll_order(evidence):
    history = evidence.history
    readable = defaultdict(list)
    for partition, offset in sorted({(read.partition, read.offset) for read in evidence.reads}):
        if partition[0] not in history.compacted_topics and partition not in history.start_offsets:
            readable[partition].append(offset)
    previous = {}
    for operation in history.operations:
        for read in operation.reads:
            cursor = operation.client, read.stint, read.partition
            if cursor in previous:
                earlier_operation, earlier = previous[cursor]
                scope = "int-" if earlier_operation is operation else ""
                step = f"{operation.client} went from {earlier} to {read.offset} in {read.partition}"
                offsets = readable[read.partition]
                if read.offset <= earlier:
                    yield Anomaly(f"{scope}nonmonotonic-poll", step)
                elif bisect.bisect_right(offsets, earlier) < bisect.bisect_left(offsets, read.offset):
                    yield Anomaly(f"{scope}poll-skip", step)
            previous[cursor] = operation, read.offset


def _send_order(evidence):
    previous = {}
    for send in evidence.committed:
        operation, offset = evidence.writers[send.value], evidence.offset_of(send)
        if offset is None:
            continue
        earlier_operation, earlier = previous.get((operation.client, send.partition), (None, -1))
        if offset <= earlier:
            scope = "int-" if earlier_operation is operation else ""
            step = f"{operation.client} went from {earlier} to {offset} in {send.partition}"
            yield Anomaly(f"{scope}nonmonotonic-send", step)
        previous[operation.client, send.partition] = operation, offset


def _results(evidence):
    final_reads = evidence.history.final_reads
    results = Counter(
        evidence.sends[read.value].source for read in final_reads if read.value in evidence.sends
    )
    copies = Counter(read.value for read in final_reads)
    for read in final_reads:
        surplus = results[read.value] - copies[read.value]
        if surplus and read.partition[0] in evidence.history.processed_topics:
            kind = "repeated-result" if surplus > 0 else "missing-result"
            yield Anomaly(
                kind, f"{read.value} at {read.partition, read.offset} has {results[read.value]} results"
            )


def _shares(evidence):
    """Only deliveries whose acknowledgement was confirmed are compared.

    A deposed leader may hand a record out again, in Kafka too. But it cannot store an acknowledgement.
    """
    history = evidence.history
    accepted = {each.read for each in history.deliveries if each.is_accepted}
    for read in history.final_reads:
        if read.partition[0] in history.shared_topics and read not in accepted:
            yield Anomaly("share-lost", f"no member accepted {read.value} at {read.partition, read.offset}")
    confirmed = defaultdict(list)
    for each in sorted(history.deliveries, key=lambda each: each.received_at):
        if each.is_confirmed:
            confirmed[each.read].append(each)
    for read, deliveries in confirmed.items():
        for first, second in itertools.combinations(deliveries, 2):
            story = f"{first.client} and then {second.client} had {read.partition, read.offset}"
            if second.received_at < first.let_go_at:
                yield Anomaly("share-two-holders", story)
            elif first.is_accepted:
                yield Anomaly("share-came-back", story)
