"""One broker's security: TLS for its listeners, a login for each connection, and the authorizer."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from mqhost.clock import Clock
from mqhost.config.listeners import OWNER_LISTENER, Listener
from mqhost.metadata.image import Delta, MetadataImage
from mqhost.observe.events import Event
from mqhost.security.acls import ACLS, stored_acls
from mqhost.security.authorizer import Authorizer
from mqhost.security.directory import SecurityDirectory
from mqhost.security.login import Login, LoginRules, NotLoggedIn
from mqhost.security.scram import credentials_of

if TYPE_CHECKING:
    import ssl

# Clients retry a refusal at once and for ever. So that they do not push all else out of the
# history, each refusal is an event once in a period, and a period has only so many.
REPORT_PERIOD_MS = 10_000
MAX_REPORTS_PER_PERIOD = 100
MAX_EVENT_TEXT_LENGTH = 700


class BrokerSecurity:
    def __init__(
        self,
        image: MetadataImage,
        data_dir: str | os.PathLike[str],
        clock: Clock,
        record: Callable[[Event], None],
    ) -> None:
        """`image` must hold the cluster's settings already. Those read here never change at run time."""
        self._image = image
        self._config = image.broker_config()
        self._directory = SecurityDirectory(data_dir)
        self._clock = clock
        self._record = record
        self._reported: set[Event] = set()
        self._period_ends_ms = 0
        self.authorizer = Authorizer(self._config, self._report)
        self.authorizer.load(stored_acls(image))

    def apply(self, delta: Delta) -> None:
        if delta.touches(ACLS):
            self.authorizer.load(stored_acls(self._image))
            self._reported.clear()

    def ssl_context(self, listener: Listener) -> ssl.SSLContext | None:
        if not listener.uses_tls:
            return None
        from mqhost.security.certificates import server_context

        return server_context(self._directory, self._config)

    def new_login(self, listener: Listener, client_host: str, tls: ssl.SSLObject | None = None) -> Login:
        """For a new connection. Raises NotLoggedIn if its certificate names no user."""

        def report_failure(cause: str) -> None:
            text = f"A client at {client_host} failed to log in on listener {listener.name}"
            self._report(Event("login_failed", text, cause))

        if listener.needs_login:
            secret = self._owner_secret if listener.name == OWNER_LISTENER else None
            credentials = partial(credentials_of, self._image)
            return Login(LoginRules(self._config, credentials, self._clock.now_ms, report_failure, secret))
        certificate = tls.getpeercert(binary_form=True) if tls else None
        if certificate is None:
            return Login()
        from mqhost.security.certificates import PrincipalRules, subject_of

        subject = subject_of(certificate)
        user = PrincipalRules(self._config.ssl_principal_mapping_rules).user_of(subject)
        if user is None:
            report_failure(f"none of ssl.principal.mapping.rules matches {subject!r}")
            raise NotLoggedIn
        return Login(principal=f"User:{user}")

    @cached_property
    def _owner_secret(self) -> bytes:
        return self._directory.owner_secret.read_bytes()

    def _report(self, event: Event) -> None:
        now_ms = self._clock.now_ms()
        if now_ms >= self._period_ends_ms:
            self._period_ends_ms = now_ms + REPORT_PERIOD_MS
            self._reported.clear()
        event = replace(
            event, text=event.text[:MAX_EVENT_TEXT_LENGTH], cause=event.cause[:MAX_EVENT_TEXT_LENGTH]
        )
        if event not in self._reported and len(self._reported) < MAX_REPORTS_PER_PERIOD:
            self._reported.add(event)
            self._record(event)
