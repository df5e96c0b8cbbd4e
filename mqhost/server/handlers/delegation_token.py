"""Creating, renewing, expiring and describing delegation tokens: see `security/delegation_tokens.py`."""

import base64
import hmac
import secrets
from collections.abc import Callable
from typing import Any

from mqhost.config.setting import LONG_MAX
from mqhost.observe.events import Event, EventKind
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import create_delegation_token as create
from mqhost.protocol.messages import describe_delegation_token as describe
from mqhost.protocol.messages import expire_delegation_token as expire
from mqhost.protocol.messages import renew_delegation_token as renew
from mqhost.security.delegation_tokens import TOKENS, DelegationToken, stored_tokens
from mqhost.security.resources import Operation, ResourceType
from mqhost.server.context import Context
from mqhost.server.node_updates import MAX_CHANGED_NODES, NodeUpdate, update_nodes
from mqhost.server.registry import handles

MAX_RENEWERS = 1000  # Every broker keeps each token in memory.


@handles(create.CreateDelegationTokenRequest, versions=(1, 3))
async def create_delegation_token(
    context: Context, request: create.CreateDelegationTokenRequest
) -> create.CreateDelegationTokenResponse:
    """v3 lets one user ask for a token that another owns (KIP-373)."""
    config, requester = context.config, context.login.principal
    owner = requester
    if request.owner_principal_name:
        owner = f"{request.owner_principal_type}:{request.owner_principal_name}"
    if refusal := _refusal_to_create(context, request, owner):
        return create.CreateDelegationTokenResponse(
            error_code=refusal,
            **_principals(owner, requester),
            issue_timestamp_ms=-1,
            expiry_timestamp_ms=-1,
            max_timestamp_ms=-1,
        )
    _require_key(context)
    now_ms = _now_ms(context)
    max_ms = min(
        now_ms + _at_most(config.delegation_token_max_lifetime_ms, request.max_lifetime_ms), LONG_MAX
    )
    token = DelegationToken(
        base64.urlsafe_b64encode(b"\x9a" + secrets.token_bytes(15)).decode().rstrip("="),
        owner,
        requester,
        [f"User:{renewer.principal_name}" for renewer in request.renewers],
        now_ms,
        min(max_ms, now_ms + config.delegation_token_expiry_time_ms),
        max_ms,
    )

    async def decide(update: NodeUpdate) -> None:
        swept = [each for each in stored_tokens(context.image) if each.is_swept(config, now_ms)]
        for each in swept[: MAX_CHANGED_NODES - 1]:
            update.write(TOKENS + each.id, {}, _event(each, "deleted", "it had expired"))
        update.write(TOKENS + token.id, token._asdict(), _event(token, "created", context.cause))

    await update_nodes(context, decide)
    return create.CreateDelegationTokenResponse(
        **_principals(owner, requester),
        issue_timestamp_ms=_for_clients(context, token.issued_ms),
        expiry_timestamp_ms=_for_clients(context, token.expires_ms),
        max_timestamp_ms=_for_clients(context, token.max_ms),
        token_id=token.id,
        hmac=token.hmac(config),
    )


def _refusal_to_create(context: Context, request: create.CreateDelegationTokenRequest, owner: str) -> int:
    if not context.login.may_manage_tokens:
        return ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
    if owner != context.login.principal and not context.allows(
        Operation.CREATE_TOKENS, ResourceType.USER, owner
    ):
        return ErrorCode.DELEGATION_TOKEN_AUTHORIZATION_FAILED
    if len(request.renewers) > MAX_RENEWERS:
        return ErrorCode.POLICY_VIOLATION
    if any(renewer.principal_type != "User" for renewer in request.renewers):
        return ErrorCode.INVALID_PRINCIPAL_TYPE
    return ErrorCode.NONE


@handles(renew.RenewDelegationTokenRequest, versions=(1, 2))
async def renew_delegation_token(
    context: Context, request: renew.RenewDelegationTokenRequest
) -> renew.RenewDelegationTokenResponse:
    if not context.login.may_manage_tokens:
        code = ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
        return renew.RenewDelegationTokenResponse(error_code=code, expiry_timestamp_ms=-1)

    def new_expiry_ms(token: DelegationToken, now_ms: int) -> int:
        _require_unexpired(token, now_ms)
        _require_owner_or_renewer(context, token)
        return now_ms + _at_most(context.config.delegation_token_expiry_time_ms, request.renew_period_ms)

    expiry_ms = await _change_expiry(context, bytes(request.hmac), new_expiry_ms)
    return renew.RenewDelegationTokenResponse(expiry_timestamp_ms=expiry_ms)


@handles(expire.ExpireDelegationTokenRequest, versions=(1, 2))
async def expire_delegation_token(
    context: Context, request: expire.ExpireDelegationTokenRequest
) -> expire.ExpireDelegationTokenResponse:
    """A negative period deletes the token. Any other sets its expiry, even to a later one."""
    if not context.login.may_manage_tokens:
        code = ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
        return expire.ExpireDelegationTokenResponse(error_code=code, expiry_timestamp_ms=-1)

    def new_expiry_ms(token: DelegationToken, now_ms: int) -> int | None:
        _require_owner_or_renewer(context, token)
        if request.expiry_time_period_ms < 0:
            return None
        _require_unexpired(token, now_ms)
        return now_ms + request.expiry_time_period_ms

    expiry_ms = await _change_expiry(context, bytes(request.hmac), new_expiry_ms)
    return expire.ExpireDelegationTokenResponse(expiry_timestamp_ms=expiry_ms)


async def _change_expiry(
    context: Context, token_hmac: bytes, new_expiry_ms: Callable[[DelegationToken, int], int | None]
) -> int:
    """If `new_expiry_ms` gives None, the token is deleted. Returns the expiry to tell the client."""
    _require_key(context)

    async def decide(update: NodeUpdate) -> int:
        async for found in paced(_unswept_tokens(context)):
            if hmac.compare_digest(found.hmac(context.config), token_hmac):
                break
        else:
            raise ApiError(ErrorCode.DELEGATION_TOKEN_NOT_FOUND)
        if not (node := update.read(TOKENS + found.id)):  # It was deleted during the search.
            raise ApiError(ErrorCode.DELEGATION_TOKEN_NOT_FOUND)
        token, now_ms = DelegationToken(**node), _now_ms(context)
        if (expires_ms := new_expiry_ms(token, now_ms)) is None:
            update.write(TOKENS + token.id, {}, _event(token, "deleted", context.cause))
            return now_ms
        token = token._replace(expires_ms=min(expires_ms, token.max_ms))
        update.write(TOKENS + token.id, token._asdict(), _event(token, "given a new expiry", context.cause))
        return token.expires_ms

    return _for_clients(context, await update_nodes(context, decide))


@handles(describe.DescribeDelegationTokenRequest, versions=(1, 3))
async def describe_delegation_token(
    context: Context, request: describe.DescribeDelegationTokenRequest
) -> describe.DescribeDelegationTokenResponse:
    """Null owners means all. The reply holds each token's HMAC, so to describe a token is to have it."""
    if not context.login.may_manage_tokens:
        raise ApiError(ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED)
    _require_key(context)
    wanted = {f"{each.principal_type}:{each.principal_name}" async for each in paced(request.owners or [])}
    return describe.DescribeDelegationTokenResponse(
        tokens=[
            _described(context, token)
            async for token in paced(_unswept_tokens(context))
            if (
                request.owners is None
                or not wanted.isdisjoint([token.owner, token.requester, *token.renewers])
            )
            and _may_see(context, token)
        ]
    )


def _may_see(context: Context, token: DelegationToken) -> bool:
    return (
        token.concerns(context.login.principal)
        or context.allows(Operation.DESCRIBE, ResourceType.DELEGATION_TOKEN, token.id, quietly=True)
        or context.allows(Operation.DESCRIBE_TOKENS, ResourceType.USER, token.owner, quietly=True)
    )


def _described(context: Context, token: DelegationToken) -> describe.DescribedDelegationToken:
    return describe.DescribedDelegationToken(
        **_principals(token.owner, token.requester),
        issue_timestamp=_for_clients(context, token.issued_ms),
        expiry_timestamp=_for_clients(context, token.expires_ms),
        max_timestamp=_for_clients(context, token.max_ms),
        token_id=token.id,
        hmac=token.hmac(context.config),
        renewers=[describe.DescribedDelegationTokenRenewer(**_principal(each)) for each in token.renewers],
    )


def _principal(principal: str, prefix: str = "") -> dict[str, Any]:
    kind, _, name = principal.partition(":")
    return {f"{prefix}principal_type": kind, f"{prefix}principal_name": name}


def _principals(owner: str, requester: str) -> dict[str, Any]:
    return _principal(owner) | _principal(requester, "token_requester_")


def _require_key(context: Context) -> None:
    if not context.config.delegation_token_secret_key:
        raise ApiError(ErrorCode.DELEGATION_TOKEN_AUTH_DISABLED)


def _require_owner_or_renewer(context: Context, token: DelegationToken) -> None:
    if context.login.principal not in (token.owner, *token.renewers):
        raise ApiError(ErrorCode.DELEGATION_TOKEN_OWNER_MISMATCH)


def _require_unexpired(token: DelegationToken, now_ms: int) -> None:
    if token.expires_ms < now_ms:
        raise ApiError(ErrorCode.DELEGATION_TOKEN_EXPIRED)


def _unswept_tokens(context: Context) -> list[DelegationToken]:
    now_ms = _now_ms(context)
    return [token for token in stored_tokens(context.image) if not token.is_swept(context.config, now_ms)]


def _at_most(limit_ms: int, asked_ms: int) -> int:
    """To ask for 0 or less is to ask for the most."""
    return min(limit_ms, asked_ms) if asked_ms > 0 else limit_ms


def _now_ms(context: Context) -> int:
    return context.broker.environment.clock.kafka.now_ms()


def _for_clients(context: Context, time_ms: int) -> int:
    """Clients keep real time, so to them `advance_time` brings an expiry nearer."""
    return time_ms - context.broker.environment.clock.kafka.ahead_ms


def _event(token: DelegationToken, change: str, cause: str) -> Event:
    text = f"Delegation token {token.id} of {token.owner[:200]} was {change}"
    return Event(EventKind.DELEGATION_TOKEN_CHANGED, text, cause)
