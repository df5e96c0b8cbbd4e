"""Removing other clients from a group: the one request that librdkafka cannot send for us.

It is a LeaveGroup in their name, over a connection of our own that follows the same settings.
"""

import base64
import hashlib
import hmac
import secrets
import socket
import ssl
import struct
from collections.abc import Sequence
from typing import Any

from mqhost.client.connection import TIMEOUT_SECONDS, Settings
from mqhost.client.errors import ClientError
from mqhost.protocol.codec import decode, encode
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest
from mqhost.protocol.schema import Request

_CLIENT_ID = b"mqhost-admin"
_SCRAM_HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}


def remove_members(
    settings: Settings, coordinator: tuple[str, int], group: str, members: Sequence[tuple[str, str | None]]
) -> None:
    """`members` are pairs of member id and instance id. One that has left already is no error."""
    identities = [
        MemberIdentity(member_id=member, group_instance_id=instance) for member, instance in members
    ]
    protocol = settings.get("security.protocol", "plaintext").upper()
    try:
        with _open(coordinator, settings, tls=protocol.endswith("SSL")) as connection:
            if protocol.startswith("SASL"):
                _log_in(connection, settings)
            reply = _call(connection, LeaveGroupRequest(group_id=group, members=identities), 3)
    except OSError as error:
        raise ClientError(f"Cannot reach the coordinator of group '{group}': {error}. Try again.") from None
    for code in (reply.error_code, *(member.error_code for member in reply.members)):
        if code not in (ErrorCode.NONE, ErrorCode.UNKNOWN_MEMBER_ID):
            name = ErrorCode(code).name
            raise ClientError(f"Cannot evict from group '{group}': its coordinator answered {name}.", name)


def _open(address: tuple[str, int], settings: Settings, *, tls: bool) -> socket.socket:
    if not tls:
        return socket.create_connection(address, TIMEOUT_SECONDS)
    context = ssl.create_default_context(
        cafile=settings.get("ssl.ca.location"), cadata=settings.get("ssl.ca.pem")
    )
    if certificate := settings.get("ssl.certificate.location"):
        context.load_cert_chain(
            certificate, settings.get("ssl.key.location"), settings.get("ssl.key.password")
        )
    context.check_hostname = settings.get("ssl.endpoint.identification.algorithm") != "none"
    return context.wrap_socket(socket.create_connection(address, TIMEOUT_SECONDS), server_hostname=address[0])


def _call(connection: socket.socket, request: Request, version: int) -> Any:
    """One exchange, in a version that has no tagged fields in its headers."""
    header = struct.pack(">hhih", request.API_KEY, version, 0, len(_CLIENT_ID)) + _CLIENT_ID
    frame = header + encode(request, version)
    connection.sendall(len(frame).to_bytes(4) + frame)
    with connection.makefile("rb") as replies:
        size = int.from_bytes(replies.read(4))
        reply = replies.read(size)
    if size == 0 or len(reply) < size:
        raise ConnectionError("it closed the connection")
    return decode(request.RESPONSE, version, reply, 4)


def _log_in(connection: socket.socket, settings: Settings) -> None:
    def exchange(message: str) -> str:
        reply = _call(connection, SaslAuthenticateRequest(auth_bytes=message.encode()), 1)
        if reply.error_code:
            raise ClientError(f"Cannot log in: {reply.error_message}. Check the user and password.")
        return bytes(reply.auth_bytes).decode()

    mechanism = settings.get("sasl.mechanism", settings.get("sasl.mechanisms"))
    if mechanism != "PLAIN" and mechanism not in _SCRAM_HASHES:
        raise ClientError(f"Eviction cannot log in by {mechanism}. Use PLAIN or SCRAM.")
    user, password = settings["sasl.username"], settings["sasl.password"]
    _call(connection, SaslHandshakeRequest(mechanism=mechanism), 1)
    if mechanism == "PLAIN":
        exchange(f"\0{user}\0{password}")
        return

    # RFC 5802, section 3.
    algorithm = _SCRAM_HASHES[mechanism]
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
