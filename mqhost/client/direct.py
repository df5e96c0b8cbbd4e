"""Requests to a chosen broker, over a connection of our own that follows librdkafka's settings.

mqhost uses whichever confluent-kafka the app has, from 2.3 on. These requests stand in where it falls short:

- No release can send a LeaveGroup in another's name, or choose whom it asks for metadata.
- The admin client crashes the process if an OffsetFetch is answered NOT_COORDINATOR, as in any failover.
- DeleteRecords came in 2.5, and until 2.16 it frees the list that it is given, which crashes the process.
- ConsumerGroupDescribe came in 2.10. Earlier releases take a group of the new protocol for a dead one.
"""

import base64
import hashlib
import hmac
import secrets
import socket
import ssl
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError

from mqhost.client.connection import TIMEOUT_SECONDS, Settings
from mqhost.client.errors import ClientError, failure
from mqhost.client.positions import TopicPartition
from mqhost.protocol.codec import decode, encode
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.api_versions import ApiVersionsRequest
from mqhost.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from mqhost.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from mqhost.protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from mqhost.protocol.messages.list_groups import ListGroupsRequest
from mqhost.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from mqhost.protocol.messages.offset_fetch import OffsetFetchRequest
from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest
from mqhost.protocol.schema import Request
from mqhost.security.credentials import DIGESTS

Address = tuple[str, int]

_CLIENT_ID = "mqhost-admin"
_FOLLOWED_SETTINGS = {
    *(f"sasl.{name}" for name in ("mechanism", "mechanisms", "username", "password")),
    *(f"ssl.{name}" for name in ("ca.location", "ca.pem", "endpoint.identification.algorithm")),
    *(f"ssl.{name}" for name in ("certificate.location", "key.location", "key.password")),
    *(f"sasl.oauthbearer.{name}" for name in ("method", "token.endpoint.url", "scope", "extensions")),
    *(f"sasl.oauthbearer.{name}" for name in ("client.id", "client.secret")),
    "enable.ssl.certificate.verification",
}
FOLLOWED_LOGINS = "PLAIN, SCRAM or an OAuth client's id and secret, with PEM files"
UNSEEN_GROUPS = f"Share and streams groups are not seen with these security settings. Use {FOLLOWED_LOGINS}."


def follows(settings: Settings) -> bool:
    """Whether a connection of ours would do all that these settings ask of librdkafka's."""
    security = {key for key in settings if key.startswith(("ssl.", "sasl.", "enable.ssl."))}
    logs_in = settings.get("security.protocol", "").upper().startswith("SASL")
    return security <= _FOLLOWED_SETTINGS and (not logs_in or _can_log_in(settings))


def _can_log_in(settings: Settings) -> bool:
    if _mechanism(settings) == "OAUTHBEARER":  # With any other method, the app's own code makes the token.
        return str(settings.get("sasl.oauthbearer.method")).lower() == "oidc"
    return _mechanism(settings) in ("PLAIN", *DIGESTS)


def require_following(settings: Settings, doing: str) -> None:
    if not follows(settings):
        raise ClientError(f"Cannot {doing} with these security settings. Use {FOLLOWED_LOGINS}.")


def remove_members(
    settings: Settings, coordinator: Address, group: str, members: Sequence[tuple[str, str | None]]
) -> None:
    """`members` are pairs of member id and instance id. One that has left already is no error."""
    identities = [
        MemberIdentity(member_id=member, group_instance_id=instance) for member, instance in members
    ]
    with _connected(coordinator, settings, TIMEOUT_SECONDS) as connection:
        reply = _call(connection, LeaveGroupRequest(group_id=group, members=identities), 3)
    for code in (reply.error_code, *(member.error_code for member in reply.members)):
        if code != ErrorCode.UNKNOWN_MEMBER_ID:
            check(f"evict from group '{group}'", code)


def fetch_offsets(
    settings: Settings, coordinator: Address, groups: Iterable[str], timeout_seconds: float
) -> dict[str, dict[TopicPartition, int]]:
    """All that each of one coordinator's groups has committed."""
    found = {}
    with _connected(coordinator, settings, timeout_seconds) as connection:
        for group in groups:
            reply = _call(connection, OffsetFetchRequest(group_id=group, topics=None), 5)
            check(f"read the offsets of group '{group}'", reply.error_code)
            found[group] = {
                (topic.name, partition.partition_index): partition.committed_offset
                for topic in reply.topics
                for partition in topic.partitions
                if partition.committed_offset >= 0
            }
    return found


def list_newer_groups(settings: Settings, broker: Address, timeout_seconds: float) -> list[str]:
    """The share and streams groups that one broker coordinates, which librdkafka leaves out."""
    types = ["share", "streams"]
    reply = call_if_served(settings, broker, ListGroupsRequest(types_filter=types), 5, timeout_seconds)
    if reply is None:
        return []
    check("list the share and streams groups", reply.error_code)
    return [group.group_id for group in reply.groups if group.group_type in types]


def count_partitions(settings: Settings, broker: Address, topic: str, timeout_seconds: float) -> int:
    """How many of a topic's partitions one broker has heard of."""
    request = MetadataRequest(topics=[MetadataRequestTopic(name=topic)], allow_auto_topic_creation=False)
    with _connected(broker, settings, timeout_seconds) as connection:
        return sum(len(each.partitions) for each in _call(connection, request, 4).topics)


def delete_records(
    settings: Settings, leader: Address, topic: str, offsets: Mapping[int, int], timeout_seconds: float
) -> dict[TopicPartition, int]:
    """Trim the partitions that one broker leads, each to its offset. Returns their new first offsets."""
    partitions = [DeleteRecordsPartition(partition_index=key, offset=offsets[key]) for key in offsets]
    request = DeleteRecordsRequest(
        topics=[DeleteRecordsTopic(name=topic, partitions=partitions)], timeout_ms=int(timeout_seconds * 1000)
    )
    # The extra second lets the broker's own timeout arrive, which says more than a silent socket.
    with _connected(leader, settings, timeout_seconds + 1) as connection:
        send(connection, request, 1, settings.get("client.id", _CLIENT_ID))
        results = [result for each in receive(connection, request, 1).topics for result in each.partitions]
    for result in results:
        check(f"trim '{topic}'", result.error_code)
    return {(topic, result.partition_index): result.low_watermark for result in results}


def describe_consumer_group(
    settings: Settings, coordinator: Address, group: str, timeout_seconds: float
) -> Any:
    """The reply's entry for a group of the new protocol (KIP-848), or None if there is no such group."""
    request = ConsumerGroupDescribeRequest(group_ids=[group])
    if (reply := call_if_served(settings, coordinator, request, 0, timeout_seconds)) is None:
        return None
    (found,) = reply.groups
    if found.error_code in (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNSUPPORTED_VERSION):
        return None
    check(f"describe group '{group}'", found.error_code)
    return found


def call_if_served(
    settings: Settings, broker: Address, request: Request, version: int, timeout_seconds: float
) -> Any:
    """The reply, or None if the broker is too old for this version of the request."""
    with _connected(broker, settings, timeout_seconds) as connection:
        served = _call(connection, ApiVersionsRequest(), 0).api_keys
        if any(each.api_key == request.API_KEY and each.max_version >= version for each in served):
            return _call(connection, request, version)
    return None


def call(settings: Settings, broker: Address, request: Request, version: int, timeout_seconds: float) -> Any:
    with _connected(broker, settings, timeout_seconds) as connection:
        return _call(connection, request, version, settings.get("client.id"))


def check(doing: str, code: int, message: str | None = None) -> None:
    if code and message:
        raise failure(doing, KafkaError(code, message))
    if code:
        raise failure(doing, KafkaError(code))


@contextmanager
def _connected(address: Address, settings: Settings, timeout_seconds: float) -> Iterator[socket.socket]:
    host, port = address
    try:
        with open_connection(address, settings, timeout_seconds) as connection:
            yield connection
    except OSError as error:
        raise ClientError(
            f"Cannot reach the broker at {host}:{port}: {error}. Try again.", "_TRANSPORT"
        ) from None


def open_connection(address: Address, settings: Settings, timeout_seconds: float) -> socket.socket:
    """Connected and logged in. Raises OSError if the broker cannot be reached."""
    protocol = settings.get("security.protocol", "plaintext").upper()
    connection = _open(address, settings, timeout_seconds, tls=protocol.endswith("SSL"))
    try:
        if protocol.startswith("SASL"):
            _log_in(connection, settings)
    except BaseException:
        connection.close()
        raise
    return connection


def _mechanism(settings: Settings) -> str | None:
    mechanism: str | None = settings.get("sasl.mechanism", settings.get("sasl.mechanisms"))
    return mechanism


def _open(address: Address, settings: Settings, timeout_seconds: float, *, tls: bool) -> socket.socket:
    if not tls:
        return socket.create_connection(address, timeout_seconds)
    context = ssl.create_default_context(
        cafile=settings.get("ssl.ca.location"), cadata=settings.get("ssl.ca.pem")
    )
    if certificate := settings.get("ssl.certificate.location"):
        context.load_cert_chain(
            certificate, settings.get("ssl.key.location"), settings.get("ssl.key.password")
        )
    context.check_hostname = settings.get("ssl.endpoint.identification.algorithm") != "none"
    if str(settings.get("enable.ssl.certificate.verification")).lower() in ("false", "f", "0"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(socket.create_connection(address, timeout_seconds), server_hostname=address[0])


def _call(connection: socket.socket, request: Request, version: int, client_id: str | None = None) -> Any:
    send(connection, request, version, client_id or _CLIENT_ID)
    return receive(connection, request, version)


def _no_tags(request: Request, version: int) -> bytes:
    """In a flexible version both headers end in a count of tagged fields, and Kafka defines none for them."""
    return b"\0" if version in request.FLEXIBLE_VERSIONS else b""


def send(connection: socket.socket, request: Request, version: int, client_id: str = _CLIENT_ID) -> None:
    connection.sendall(framed(request, version, client_id))


def framed(request: Request, version: int, client_id: str = _CLIENT_ID) -> bytes:
    name = client_id.encode()
    header = struct.pack(">hhih", request.API_KEY, version, 0, len(name)) + name
    frame = header + _no_tags(request, version) + encode(request, version)
    return len(frame).to_bytes(4) + frame


def receive(connection: socket.socket, request: Request, version: int) -> Any:
    return decoded(receive_frame(connection), request, version)


def receive_frame(connection: socket.socket) -> bytes:
    """The one reply that is due, with its size."""
    reply = bytearray()
    while len(reply) < 4 + int.from_bytes(reply[:4]):
        if not (more := connection.recv(65_536)):
            raise ConnectionError("it closed the connection")
        reply += more
    return bytes(reply)


def decoded(reply: bytes, request: Request, version: int) -> Any:
    return decode(request.RESPONSE, version, reply, 8 + len(_no_tags(request, version)))


def _log_in(connection: socket.socket, settings: Settings) -> None:
    def exchange(message: str) -> str:
        reply = _call(connection, SaslAuthenticateRequest(auth_bytes=message.encode()), 1)
        if reply.error_code:
            raise ClientError(f"Cannot log in: {reply.error_message}. Check the user and password.")
        return bytes(reply.auth_bytes).decode()

    mechanism = _mechanism(settings) or "GSSAPI"  # As in librdkafka.
    if not _can_log_in(settings):
        raise ClientError(
            f"This command cannot log in by {mechanism} as it is set up. Use {FOLLOWED_LOGINS}."
        )
    _call(connection, SaslHandshakeRequest(mechanism=mechanism), 1)
    if mechanism == "OAUTHBEARER":
        from mqhost.client import oauth_token

        if objection := exchange(oauth_token.first_message(settings)):
            oauth_token.forget_tokens()
            raise ClientError(f"Cannot log in: the broker refused the OAuth token with {objection}.")
        return
    user, password = settings["sasl.username"], settings["sasl.password"]
    if mechanism == "PLAIN":
        exchange(f"\0{user}\0{password}")
        return

    # RFC 5802, section 3.
    algorithm = DIGESTS[mechanism]
    nonce = secrets.token_hex(16)
    greeting = f"n={user.replace('=', '=3D').replace(',', '=2C')},r={nonce}"
    challenge = exchange(f"n,,{greeting}")
    given = {part[:1]: part[2:] for part in challenge.split(",")}
    salted = hashlib.pbkdf2_hmac(algorithm, password.encode(), base64.b64decode(given["s"]), int(given["i"]))
    answer = f"c=biws,r={given['r']}"
    transcript = f"{greeting},{challenge},{answer}".encode()
    client_key = hmac.digest(salted, b"Client Key", algorithm)
    signature = hmac.digest(hashlib.new(algorithm, client_key).digest(), transcript, algorithm)
    proof = bytes(left ^ right for left, right in zip(client_key, signature, strict=True))
    verdict = exchange(f"{answer},p={base64.b64encode(proof).decode()}")
    expected = hmac.digest(hmac.digest(salted, b"Server Key", algorithm), transcript, algorithm)
    if not given["r"].startswith(nonce) or verdict != f"v={base64.b64encode(expected).decode()}":
        raise ClientError(
            "Cannot log in: the broker did not prove that it knows this user. Check the address."
        )
