"""Findings about how an app makes its producers: two under one transactional id, or one for each record."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.observe.findings.facts import REMEMBERED_MS, Facts
from mqhost.observe.messages import error_name
from mqhost.observe.snapshot import Finding
from mqhost.text import counted

BRIEF_RECORDS = 3  # A connection that writes more belongs to a producer that is reused.
_CHURN_WINDOW_MS = 60_000
_CLOSED_PRODUCERS, _ANY_PRODUCERS = 10, 25  # Open ones may be a fleet that has only just started.
_ON_ONE_BROKER = 4  # A producer has a connection to each broker, and most cannot be told apart.
_FATAL = ("producer_fenced", "transaction_aborted")


class Takeover(NamedTuple):
    """A new producer asked for a transactional id (InitProducerId), and was given this epoch."""

    time_ms: int
    client_id: str
    transactional_id: str
    epoch: int


class Fencing(NamedTuple):
    """The first time that a broker refused an epoch of a transactional id."""

    time_ms: int
    client_id: str
    transactional_id: str
    epoch: int
    api: str
    error_code: int
    is_injected: bool


class BriefWriter(NamedTuple):
    """A connection that has written no more than `BRIEF_RECORDS`."""

    time_ms: int
    client_id: str
    topic: str
    broker: int
    producer_id: int  # -1 unless it is idempotent.
    producer_epoch: int
    records: int
    is_closed: bool


@dataclass(kw_only=True)
class InstanceEvidence:
    takeovers: list[Takeover] = field(default_factory=list)
    fencings: list[Fencing] = field(default_factory=list)
    brief_writers: list[BriefWriter] = field(default_factory=list)


def fenced_producers(facts: Facts, evidence: InstanceEvidence) -> Iterator[Finding]:
    """After an ordinary restart the old producer is silent. Here it speaks after the new one has started."""
    first_refusals = {(f.transactional_id, f.epoch): f for f in sorted(evidence.fencings, reverse=True)}
    takeovers: dict[str, list[Takeover]] = {}
    for takeover in sorted(evidence.takeovers):
        takeovers.setdefault(takeover.transactional_id, []).append(takeover)
    clashes: dict[str, list[tuple[Fencing, Takeover]]] = {}
    for fencing in sorted(first_refusals.values()):
        if fencing.is_injected or facts.age_ms(fencing.time_ms) > REMEMBERED_MS:
            continue
        rival = next(
            (t for t in takeovers.get(fencing.transactional_id, ()) if t.epoch > fencing.epoch), None
        )
        if rival is None or rival.time_ms > fencing.time_ms:
            continue
        # In an outage, an app may give a producer up while its last requests are still on their way.
        if not facts.troubles.is_outage(rival.time_ms):
            clashes.setdefault(fencing.transactional_id, []).append((fencing, rival))
    for transactional_id, each in sorted(clashes.items()):
        fencing, rival = each[-1]
        again = f" This has happened {len(each)} times." if len(each) > 1 else ""
        yield Finding(
            "fenced_producers",
            f"Two live producers share the transactional.id {transactional_id!r}, and one fenced the other.",
            f"Client {rival.client_id!r} started with epoch {rival.epoch}. Client {fencing.client_id!r} was "
            f"still running with epoch {fencing.epoch}, and its {fencing.api} got "
            f"{error_name(fencing.error_code)}.{again}",
            "Give each instance a transactional.id of its own, which it keeps across restarts. "
            "A producer that is fenced must close, and not take the id back.",
            client_id=fencing.client_id,
        )


def producer_churn(facts: Facts, evidence: InstanceEvidence) -> Iterator[Finding]:
    by_app: dict[tuple[str, str], list[BriefWriter]] = {}
    for writer in sorted(evidence.brief_writers):
        if facts.age_ms(writer.time_ms) < REMEMBERED_MS and writer.topic in facts.topics:
            by_app.setdefault((client_family(writer.client_id), writer.topic), []).append(writer)
    for (_, topic), writers in sorted(by_app.items()):
        if len(writers) < _CLOSED_PRODUCERS:
            continue
        last = writers[-1]
        producers: dict[object, BriefWriter] = {}
        for number, each in enumerate(writers):
            # In trouble a sound app reconnects, and may have to replace its producer.
            if not facts.troubles.is_outage(each.time_ms):
                producers[(each.producer_id, each.producer_epoch) if each.producer_id >= 0 else number] = each
        recent = [each for each in producers.values() if last.time_ms - each.time_ms < _CHURN_WINDOW_MS]
        # A transactional app starts a new producer whenever the cluster fences it or aborts for it.
        troubles = facts.troubles.between(writers[0].time_ms, last.time_ms) if last.producer_id >= 0 else []
        fenced = [kind for kind in troubles if kind in _FATAL]
        closed = sum(each.is_closed for each in recent)
        if closed - len(fenced) < _CLOSED_PRODUCERS and len(recent) - len(fenced) < _ANY_PRODUCERS:
            continue
        if max(Counter(each.broker for each in recent).values()) >= _ON_ONE_BROKER:
            kept = " Each took a producer id, which brokers keep for producer.id.expiration.ms."
            yield Finding(
                "producer_churn",
                f"Client {last.client_id!r} makes a new producer for nearly every record of {topic}.",
                f"In {(last.time_ms - min(recent).time_ms) / 1000:.1f} s, {len(recent)} new connections "
                f"wrote {counted(sum(each.records for each in recent), 'record')} between them."
                f"{kept if last.producer_id >= 0 else ''}",
                "Make one producer when the app starts, share it, and close it at the end. A new one must "
                "connect and fetch metadata, and can neither batch nor keep order with the others.",
                topic,
                client_id=last.client_id,
            )


def client_family(client_id: str) -> str:
    """The id without the number or UUID that libraries and apps add for each instance."""
    return re.sub(r"[0-9a-f]+", lambda run: run[0] if run[0].isalpha() else "#", client_id)


RULES = (fenced_producers, producer_churn)
