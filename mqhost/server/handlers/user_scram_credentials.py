"""Describing and altering the SCRAM credentials that logins are checked against (KIP-554)."""

from collections import Counter
from typing import Any

from mqhost.observe.events import Event, EventKind
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)
from mqhost.protocol.messages.describe_user_scram_credentials import (
    CredentialInfo,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
    DescribeUserScramCredentialsResult,
)
from mqhost.protocol.refusal import refuse_each
from mqhost.security.credentials import MAX_ITERATIONS, MIN_ITERATIONS, USERS, Credential, credentials_of
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.node_updates import NodeUpdate, update_nodes
from mqhost.server.registry import handles

MECHANISM_NAMES = {1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}

Alteration = ScramCredentialDeletion | ScramCredentialUpsertion


@handles(DescribeUserScramCredentialsRequest, versions=(0, 0), error_reply=refuse_each)
async def describe_user_scram_credentials(
    context: Context, request: DescribeUserScramCredentialsRequest
) -> DescribeUserScramCredentialsResponse:
    """Naming no user means all of them."""
    context.require_cluster(Operation.DESCRIBE)
    mentions = Counter([user.name for user in request.users or ()] or list(context.image.children(USERS)))
    results = []
    async for user, count in paced(mentions.items()):
        credentials = credentials_of(context.image, user)
        result = DescribeUserScramCredentialsResult(user=user)
        if count > 1:
            result.error_code, result.error_message = ErrorCode.DUPLICATE_RESOURCE, "The user is named twice."
        elif not credentials:
            result.error_code, result.error_message = ErrorCode.RESOURCE_NOT_FOUND, "There is no such user."
        else:
            result.credential_infos = [
                CredentialInfo(mechanism=number, iterations=credentials[name].iterations)
                for number, name in MECHANISM_NAMES.items()
                if name in credentials
            ]
        results.append(result)
    return DescribeUserScramCredentialsResponse(results=results)


def _alterations(request: AlterUserScramCredentialsRequest) -> dict[str, list[Alteration]]:
    by_user: dict[str, list[Alteration]] = {}
    alterations: list[Alteration] = [*request.deletions, *request.upsertions]
    for alteration in alterations:
        by_user.setdefault(alteration.name, []).append(alteration)
    return by_user


def _alter_refused(request: AlterUserScramCredentialsRequest, code: int) -> AlterUserScramCredentialsResponse:
    users = sorted(_alterations(request))
    return AlterUserScramCredentialsResponse(
        results=[AlterUserScramCredentialsResult(user=user, error_code=code) for user in users]
    )


@handles(AlterUserScramCredentialsRequest, versions=(0, 0), error_reply=_alter_refused)
async def alter_user_scram_credentials(
    context: Context, request: AlterUserScramCredentialsRequest
) -> AlterUserScramCredentialsResponse:
    """The client salts the password, so it never reaches a broker."""
    context.require_cluster(Operation.ALTER)

    async def decide(update: NodeUpdate) -> list[AlterUserScramCredentialsResult]:
        results = []
        async for user, alterations in paced(_alterations(request).items()):
            result = AlterUserScramCredentialsResult(user=user, error_message=None)
            try:
                node, change = _altered(update, alterations[0])
                if len(alterations) > 1:
                    raise ApiError(
                        ErrorCode.DUPLICATE_RESOURCE, "Change each user at most once in a request."
                    )
                update.write(USERS + user, node, Event(EventKind.USER_CHANGED, change, context.cause))
            except ApiError as error:
                result.error_code, result.error_message = error.code, error.message
            results.append(result)
        return results

    return AlterUserScramCredentialsResponse(results=await update_nodes(context, decide))


def _altered(update: NodeUpdate, alteration: Alteration) -> tuple[dict[str, Any], str]:
    """The user's credentials after an alteration, and the change in words."""
    if not alteration.name:
        raise ApiError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "The user's name is empty.")
    mechanism = MECHANISM_NAMES.get(alteration.mechanism)
    if mechanism is None:
        raise ApiError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "Use SCRAM-SHA-256 or SCRAM-SHA-512.")
    node = update.read(USERS + alteration.name)
    if isinstance(alteration, ScramCredentialDeletion):
        if node.pop(mechanism, None) is None:
            raise ApiError(ErrorCode.RESOURCE_NOT_FOUND, f"The user has no {mechanism} credential.")
    elif MIN_ITERATIONS <= alteration.iterations <= MAX_ITERATIONS:
        node[mechanism] = Credential.from_salted_password(
            mechanism, bytes(alteration.salted_password), bytes(alteration.salt), alteration.iterations
        ).to_node()
    else:
        raise ApiError(
            ErrorCode.UNACCEPTABLE_CREDENTIAL, f"Use {MIN_ITERATIONS} to {MAX_ITERATIONS} iterations."
        )
    change = "set" if mechanism in node else "deleted"
    return node, f"The {mechanism} credential of user {alteration.name!r} was {change}"
