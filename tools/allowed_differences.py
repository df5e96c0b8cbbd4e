"""The differences from Kafka that are meant. docs/compatibility.md lists them, from here."""

import re
from collections.abc import Callable
from typing import NamedTuple

ABSENT = "<absent>"  # Stands for a field or an element that only the other side has.
ABSENT_APIS = {
    "The quorum's own APIs, since one controller process stands in for it": [64, 80, 81, 94],
}
_ABSENT_KEYS = "|".join(str(key) for keys in ABSENT_APIS.values() for key in keys)


class Difference(NamedTuple):
    path: str
    kafka: object
    mqhost: object

    def __str__(self):
        return f"{self.path}: Kafka {self.kafka!r}, mqhost {self.mqhost!r}"


class Allowed(NamedTuple):
    what: str
    why: str
    where: str  # A pattern for "scenario:age/step.Api.version/field/...".
    only_if: Callable[[Difference], bool] = lambda difference: True


def _is_absent(difference):
    return difference.mqhost == ABSENT


def _is_no_whole_batch(difference):
    return _is_absent(difference) and "rows" not in difference.kafka


ALLOWED = [
    Allowed(
        "ApiVersions leaves out the absent APIs, and the feature `kraft.version`.",
        "Nothing is advertised that does not work.",
        rf"ApiVersions.v\d/(api_keys/({_ABSENT_KEYS})|\w+_features/kraft\.version)$",
        _is_absent,
    ),
    Allowed(
        "A Metadata request that creates a topic already describes it. Kafka first answers "
        "`UNKNOWN_TOPIC_OR_PARTITION`.",
        "Less waiting. `--timings kafka` brings back Kafka's answer.",
        r"(asking_for_a_topic_creates_it:\w+/1|by_asking_for_them:\w+/[48])\.Metadata.v\d+/topics/~",
    ),
    Allowed(
        "Some malformed requests get `INVALID_RECORD`, `CORRUPT_MESSAGE` or `INVALID_REQUEST` where Kafka "
        "gives `UNKNOWN_SERVER_ERROR`.",
        "Both refuse them. Kafka does so by an uncaught exception.",
        r"(Produce|CreateAcls|IncrementalAlterConfigs|ShareFetch)\.v.*/error_code$",
        lambda difference: (
            difference.kafka == "UNKNOWN_SERVER_ERROR"
            and difference.mqhost in ("INVALID_RECORD", "CORRUPT_MESSAGE", "INVALID_REQUEST")
        ),
    ),
    Allowed(
        "A topology with two subtopologies of one id, or that joins a topic which it does not read, gets "
        "`STREAMS_INVALID_TOPOLOGY` where Kafka gives `UNKNOWN_SERVER_ERROR`.",
        "Both refuse it. Kafka does so by an uncaught exception.",
        r"streams_groups.heartbeats_that_are_refused:.*/error_code$",
        lambda difference: difference[1:] == ("UNKNOWN_SERVER_ERROR", "STREAMS_INVALID_TOPOLOGY"),
    ),
    Allowed(
        "When a join to a streams group is refused because its instance id is in use, the id's owner keeps "
        "its tasks. Kafka may take them all away until the next assignment.",
        "A refused request changes nothing. Kafka has by then moved a cached assignment to the newcomer.",
        r"a_refused_claim_to_an_instance_id:\w+/4\.StreamsGroupHeartbeat.v\d/active_tasks/",
    ),
    Allowed(
        "Records of an uncompressed batch whose offset deltas do not count up from 0 are renumbered. Kafka "
        "stores them as they came.",
        "Two records never share an offset.",
        r"offsets_chosen_by_the_client:.*/records/[123]/rows/\d/offset$",
    ),
    Allowed(
        "A record whose key or value has a length below -1 gets `INVALID_RECORD`. Kafka stores it.",
        "librdkafka consumers stop for ever at such a record.",
        r"lengths_below_minus_one:.*/(error_code|base_offset)$",
        lambda difference: difference.mqhost in ("INVALID_RECORD", -1),
    ),
    Allowed(
        "A fetch that meets a byte limit ends with a whole batch. Kafka adds part of the next one, and may "
        "list aborted transactions that begin beyond it.",
        "Clients discard both.",
        r"the_limit_on_a_\w+:.*/records/[1-9]$|interleaved_transactions:.*/aborted_transactions/producer_id#2$",
        _is_no_whole_batch,
    ),
    Allowed(
        "If the log starts in the middle of a batch, a share group is not given the deleted records of that "
        "batch. Kafka may hand them out.",
        "They were deleted.",
        r"the_log_start_overtakes_a_share_group:.*/acquired_records//first_offset$",
    ),
    Allowed(
        "A fetch session ends with its connection, and a connection has one at a time. Any other gets "
        "`FETCH_SESSION_ID_NOT_FOUND`.",
        "No cache to size. Kafka too may drop a session at any time, so clients open a new one.",
        r"a_session_on_another_connection:\w+/2\.Fetch.v\d+/(error_code|session_id)$",
    ),
    Allowed(
        "A broker describes a setting that has no effect only once a client has set it, and refuses a name "
        "that it does not know. There are no broker loggers and no client metrics subscriptions.",
        "A value would promise an effect, and an unknown name is a mistake.",
        r"settings_that_would_do_nothing:.*/(error_code|configs/[\w.]+)$"
        r"|/configs/(log\.flush\.interval|flush)\.ms/synonyms/1$"  # log.flush.scheduler.interval.ms
        r"|listing_what_has_settings:.*/config_resources/\d'$",
    ),
    Allowed(
        "Some broker settings have other defaults, and `min.insync.replicas` is described as a default. "
        "Kafka stores it as a cluster-wide setting at its first start.",
        "The defaults save waiting or fit the number of brokers.",
        r"/min\.insync\.replicas/(config_source|synonyms/0/source|synonyms/1)$"
        r"|/results//configs/min\.insync\.replicas$"
        r"|/(default\.replication\.factor|consumer\.heartbeat\.interval\.ms|file\.delete\.delay\.ms)"
        r"/synonyms/1/value$",
    ),
    Allowed(
        "A failover elects the in-sync replica that leads the fewest partitions, and Kafka the first in the "
        "assignment. A partition with no leader does not list its last one under `last_known_elr`.",
        "A dead broker's load spreads evenly.",
        r"a_broker_stops_and_returns:.*(new leaders|/last_known_elr)$",
    ),
    Allowed(
        "DescribeQuorum shows one voter with id 0 and no listeners, and the brokers as observers.",
        "One controller process stands in for the Raft quorum.",
        r"describing_the_quorum:\w+/1\..*/(leader_id|(current_voters|observers|nodes)/\d)$",
    ),
    Allowed(
        "A login with an expired delegation token fails. Until Kafka sweeps the token away, it completes the "
        "login and closes the connection at the next request.",
        "Neither serves a request, and the client learns why.",
        r"logging_in_with_an_expired_token:newest/[4-9]\.",
    ),
    Allowed(
        "Some malformed OAUTHBEARER messages get `SASL_AUTHENTICATION_FAILED` where Kafka closes the "
        "connection.",
        "Both refuse the login.",
        r"oauth\.(unsigned_tokens_with_bad_claims:newest/4[2-5]|the_first_message:newest/17)\.",
    ),
    Allowed(
        "`eligible.leader.replicas.version` cannot be lowered.",
        "mqhost's elections always use eligible leaders, so the level would have no effect.",
        r"features\.validating:newest/3\.UpdateFeatures\.v2/error_code$",
    ),
]


def excuse(case_name, difference):
    """The entry that allows a difference, if any."""
    place = f"{case_name}/{difference.path}"
    return next((a for a in ALLOWED if re.search(a.where, place) and a.only_if(difference)), None)
