"""Whether a request passes a fault's filters, and if it does not, how near it came."""

from copy import copy
from difflib import SequenceMatcher
from functools import cached_property, lru_cache

from mqhost.faults import FetchFault, HoldPartition, LateError, RequestFault
from mqhost.observe.findings.faults import Miss
from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.protocol.late_errors import ACKNOWLEDGEMENTS, LATE_ERRORS, ONLY_WITH_ACKS_ALL
from mqhost.protocol.messages.fetch import FetchRequest, FetchTopic
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.protocol.named_resources import NamedResources, named_resources
from mqhost.protocol.partition_entries import named_partitions, partition_entries
from mqhost.protocol.schema import Request
from mqhost.server.exchange import Exchange

_MOST_NAMES = 5  # Of those that a request has in place of the wanted one.
_MOST_CHARACTERS = 100
# Every client sends these whatever the app does, so they say the least about why a fault missed.
_ROUTINE_APIS = (
    "ApiVersions",
    "Metadata",
    "FindCoordinator",
    "Heartbeat",
    "SaslHandshake",
    "SaslAuthenticate",
)


class Candidate:
    """One request, as filters see it. What it names is looked up once, and only if a filter asks."""

    def __init__(self, exchange: Exchange) -> None:
        self.api = exchange.request.API_NAME
        self.client_id = exchange.context.client_id
        self._exchange = exchange
        self._topics_by_id = exchange.context.image.topics_by_id

    @cached_property
    def _request(self) -> Request:
        return in_full(self._exchange)

    @cached_property
    def _named(self) -> NamedResources:
        return named_resources(self._request, self._topics_by_id)

    @cached_property
    def _partitions(self) -> list[tuple[str, int]]:
        return named_partitions(self._request, self._topics_by_id)

    def misses(self, fault: RequestFault | FetchFault) -> list[Miss]:
        """The filters that it does not pass."""
        wanted = vars(fault) if isinstance(fault, RequestFault) else vars(fault) | {"api": "Fetch"}
        misses = []
        for name in ("api", "topic", "partition", "group", "transactional_id", "broker", "client_id"):
            if (value := wanted.get(name)) is not None and value not in (seen := self._values(name, fault)):
                misses.append(Miss(name, _brief(value), list(map(_brief, seen[:_MOST_NAMES]))))
        if isinstance(fault, LateError):
            misses += self._misses_of_late_error(fault)
        if self.client_id.startswith(OWN_CLIENT_PREFIX):
            misses.append(Miss("exempt", "", []))
        return misses

    def _values(self, name: str, fault: RequestFault | FetchFault) -> list[str] | list[int]:
        match name:
            case "api":
                return [self.api]
            case "topic":
                return self._named.topics
            case "group":
                return self._named.groups
            case "transactional_id":
                return self._named.transactional_ids
            case "broker":
                return [self._exchange.context.broker.environment.broker_id]
            case "client_id":
                return [self.client_id]
        assert isinstance(fault, RequestFault | HoldPartition)
        # If the topic is wrong, that is one miss. The partition need not be blamed as well.
        of_topic = [index for topic, index in self._partitions if topic == fault.topic]
        return of_topic or [index for _, index in self._partitions]

    def _misses_of_late_error(self, fault: LateError) -> list[Miss]:
        request = self._exchange.request
        if fault.api is None and self.api not in LATE_ERRORS[fault.error]:
            return [Miss("api", f"any that can end in {fault.error}", [repr(self.api)])]
        if isinstance(request, ProduceRequest):
            if fault.error in ONLY_WITH_ACKS_ALL and request.acks != -1:
                return [Miss("acks", "all", [str(request.acks)])]
            if request.acks == 0:
                return [Miss("acks", "1 or all", ["0"])]
        elif self.api in ACKNOWLEDGEMENTS:
            entries = partition_entries(request, self._topics_by_id)
            if not any(each.acknowledgement_batches for t, index, each in entries if fault.covers(t, index)):
                return [Miss("acknowledgements", "some", ["none"])]
        return []

    def distance(self, misses: list[Miss]) -> float:
        """Mostly the number of missed filters. Among equals, the right API is nearer, then a like name."""
        is_other_api = any(miss.filter == "api" for miss in misses)
        # One of mqhost's own requests explains a miss only if the fault would otherwise have hit it.
        is_beside_the_point = len(misses) > 1 and misses[-1].filter == "exempt"
        likeness = sum(max((_likeness(m.wanted, seen) for seen in m.seen), default=0) for m in misses)
        return (
            len(misses)
            + 10 * is_beside_the_point
            + 0.4 * is_other_api
            + 0.3 * (is_other_api and self.api in _ROUTINE_APIS)
            - 0.2 * likeness / max(len(misses), 1)
        )


def _brief(value: str | int) -> str:
    return repr(value[:_MOST_CHARACTERS] if isinstance(value, str) else value)


@lru_cache(maxsize=1024)
def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()


def in_full(exchange: Exchange) -> Request:
    """A fetch in a session lists only the partitions that changed, yet asks for all of the session's."""
    request, session = exchange.request, exchange.context.fetch_session
    if exchange.api.session:
        return exchange.api.session.in_full(exchange.context, request)
    if not isinstance(request, FetchRequest) or session is None:
        return request
    if request.session_id != session.id or request.session_epoch <= 0:
        return request
    asked = {key: wanted.asked for key, wanted in session.wanted.items()}
    asked |= {(t.topic, t.topic_id, each.partition): each for t in request.topics for each in t.partitions}
    for forgotten in request.forgotten_topics_data:
        for partition in forgotten.partitions:
            asked.pop((forgotten.topic, forgotten.topic_id, partition), None)
    topics = {(name, topic_id): FetchTopic(topic=name, topic_id=topic_id) for name, topic_id, _ in asked}
    for (name, topic_id, _), each in asked.items():
        topics[name, topic_id].partitions.append(each)
    whole = copy(request)
    whole.topics = list(topics.values())
    return whole
