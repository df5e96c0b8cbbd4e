"""Catches requests for `mqhost trace`.

Readers come to fetch what was caught, so a broker never waits for one. A trace that has no room
only counts what it misses, and a trace that nobody reads for `_LEASE_MS` ends.
"""

from dataclasses import dataclass

from mqhost.bus.calls import dump
from mqhost.bus.messages.trace import ReadTrace, TracedRequest, TraceFilter, TracePage
from mqhost.environment import Environment
from mqhost.observe.messages import describe, error_codes, error_name
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.named_resources import named_resources
from mqhost.server.exchange import Exchange

_MAX_UNREAD_BYTES = 512 * 1024  # As JSON: some 700 ordinary requests.
_LEASE_MS = 10_000


@dataclass
class _Trace:
    filter: TraceFilter
    page: TracePage
    unread_bytes: int = 0
    expires_ms: int = 0


class Tracer:
    def __init__(self, environment: Environment) -> None:
        self.traces: dict[str, _Trace] = {}
        self._environment = environment

    def read(self, call: ReadTrace) -> TracePage:
        fresh = _Trace(call.filter, TracePage([], 0, lapsed=call.resumed))
        trace = self.traces.setdefault(call.trace_id, fresh)
        trace.expires_ms = self._environment.clock.liveness.now_ms() + _LEASE_MS
        page, trace.page = trace.page, TracePage([], 0)
        trace.unread_bytes = 0
        if call.last:
            del self.traces[call.trace_id]
        return page

    def catch(self, exchange: Exchange, elapsed_ns: int, request_bytes: int) -> None:
        header, request, response = exchange.header, exchange.request, exchange.response
        environment, topics = self._environment, self._environment.image.topics_by_id
        for trace_id, trace in list(self.traces.items()):
            wanted = trace.filter
            if environment.clock.liveness.now_ms() > trace.expires_ms:
                del self.traces[trace_id]
                continue
            if not _is_wanted(wanted, header.client_id, request.API_NAME):
                continue
            named = named_resources(request, topics)
            if not (_overlap(wanted.topics, named.topics) and _overlap(wanted.groups, named.groups)):
                continue
            errors = list(dict.fromkeys(error_codes(response))) if response else []
            if wanted.errors_only and not errors:
                continue
            if trace.unread_bytes >= _MAX_UNREAD_BYTES:
                trace.page.dropped += 1
                continue
            trace.page.requests.append(
                TracedRequest(
                    environment.clock.wall_ms(),
                    environment.broker_id,
                    header.client_id,
                    exchange.context.client_host,
                    request.API_NAME,
                    header.version,
                    header.correlation_id,
                    round(elapsed_ns / 1e6, 3),
                    request_bytes,
                    exchange.reply_bytes,
                    named.topics,
                    named.groups,
                    [error_name(code) for code in errors],
                    describe(request, header.version, topics),
                    describe(response, header.version, topics) if response else None,
                )
            )
            trace.unread_bytes += len(dump(trace.page.requests[-1]))


def _is_wanted(wanted: TraceFilter, client_id: str, api: str) -> bool:
    if wanted.apis and api not in wanted.apis:
        return False
    return (
        client_id in wanted.client_ids if wanted.client_ids else not client_id.startswith(OWN_CLIENT_PREFIX)
    )


def _overlap(wanted: list[str], named: list[str]) -> bool:
    return not wanted or any(name in wanted for name in named)
