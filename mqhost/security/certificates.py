"""TLS: the cluster's private CA, the brokers' side of a handshake, and principals from certificates.

Imported only by a cluster that uses TLS.
"""

from __future__ import annotations

import re
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from mqhost.config.broker import BrokerConfig
from mqhost.config.listeners import LOOPBACKS
from mqhost.errors import ConfigError
from mqhost.security.directory import SecurityDirectory
from mqhost.security.login import Login, Stage

_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {"none": ssl.CERT_NONE, "requested": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}
_NOT_TLS = ("WRONG_VERSION_NUMBER", "HTTP_REQUEST", "PACKET_LENGTH_TOO_LONG", "RECORD_LAYER_FAILURE")
_PART = r"(?:\\.|[^\\/])*"
_RULE = re.compile(rf"\s*(?:DEFAULT|RULE:({_PART})/({_PART})/([LU]?))\s*(?:,\s*|$)")


def prepare_tls(directory: SecurityDirectory, config: BrokerConfig, hosts: Sequence[str]) -> None:
    """Issue the certificates that the user did not supply, and load them, so a bad file stops the start."""
    needs_client_identity = config.ssl_client_auth != "none" and not config.ssl_truststore_location
    if needs_client_identity or not config.ssl_keystore_location:
        _issue(directory, hosts, with_client=needs_client_identity)
    BrokerTls(directory, config)


def _issue(directory: SecurityDirectory, hosts: Sequence[str], *, with_client: bool) -> None:
    """Keep the CA, which clients trust. Issue the brokers' certificate anew, since their hosts may change."""
    import trustme
    from cryptography.hazmat.primitives import serialization

    if directory.ca_certificate.exists() and directory.ca_key.exists():
        try:
            ca = trustme.CA.from_pem(directory.ca_certificate.read_bytes(), directory.ca_key.read_bytes())
        except ValueError:
            raise ConfigError(f"The CA in {directory.path} is damaged: delete that directory.") from None
    else:
        ca = trustme.CA(organization_name="mqhost", path_length=0)
        directory.write(directory.ca_key, ca.private_key_pem.bytes())
        # Not secret, and a container's user must be able to read it once it is mounted.
        directory.write(directory.ca_certificate, ca.cert_pem.bytes(), mode=0o644)

    def identity(common_name: str, *names: str) -> bytes:
        try:
            leaf = ca.issue_cert(
                *names, common_name=common_name, organization_name="mqhost", organization_unit_name="mqhost"
            )
        except ValueError as error:
            raise ConfigError(f"No certificate can name {', '.join(hosts)} ({error}): rename it.") from None
        # Java reads a key only in the PKCS #8 form.
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return key + b"".join(certificate.bytes() for certificate in leaf.cert_chain_pems)

    names = dict.fromkeys([*hosts, "localhost", *LOOPBACKS])
    directory.write(directory.broker_identity, identity("broker", *names))
    if with_client:
        directory.write(directory.client_identity, identity("client", "client"))


class BrokerTls:
    def __init__(self, directory: SecurityDirectory, config: BrokerConfig) -> None:
        self.context = _server_context(directory, config)
        self._rules = PrincipalRules(config.ssl_principal_mapping_rules)

    def on_failed_handshake(self, report: Callable[[str], None]) -> None:
        """Tell the cluster's owner and the client why a handshake failed. The event loop would just close."""

        class Session(ssl.SSLObject):
            failure: ssl.SSLError | None = None

            def do_handshake(self) -> None:
                if self.failure:
                    raise self.failure
                try:
                    super().do_handshake()
                except ssl.SSLError as error:
                    if error.errno != ssl.SSL_ERROR_SSL:
                        raise  # It is only waiting for bytes.
                    report(_why_refused(error))
                    if error.reason in _NOT_TLS:
                        raise
                    # Pretend to need more bytes, so that the loop sends our TLS alert before it closes.
                    self.failure = error
                    raise ssl.SSLWantReadError from None

        self.context.sslobject_class = Session

    def login_of(self, session: ssl.SSLObject, report_failure: Callable[[str], None]) -> Login:
        """On a listener without SASL, a client is who its certificate says, or anonymous."""
        certificate = session.getpeercert(binary_form=True)
        if certificate is None:
            return Login()
        from cryptography import x509

        subject = x509.load_der_x509_certificate(certificate).subject.rfc4514_string()
        user = self._rules.user_of(subject)
        login = Login(principal=f"User:{user}")
        if user is None:
            report_failure(f"none of ssl.principal.mapping.rules matches {subject!r}")
            login.stage = Stage.REFUSED
        return login


def _why_refused(error: ssl.SSLError) -> str:
    if error.reason in _NOT_TLS:
        return "it spoke no TLS; check its security.protocol"
    if error.reason == "PEER_DID_NOT_RETURN_A_CERTIFICATE":
        return "it showed no certificate, and ssl.client.auth is required"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted here ({error.verify_message})"
    words = str(error.reason).lower().replace("_", " ")
    if "alert" in words and ("certificate" in words or "unknown ca" in words):
        return f"it does not trust the broker's certificate ({words}); check its CA and the broker's name"
    return f"of a TLS error ({words})"


def _server_context(directory: SecurityDirectory, config: BrokerConfig) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    versions = [_VERSIONS[name] for name in config.ssl_enabled_protocols]
    context.minimum_version, context.maximum_version = min(versions), max(versions)
    context.verify_mode = _CLIENT_AUTH[config.ssl_client_auth]
    keystore = config.ssl_keystore_location or directory.broker_identity

    def refuse_encrypted_key() -> NoReturn:  # Else OpenSSL would ask for its password on the terminal.
        raise ConfigError(f"The key in {keystore} is encrypted: decrypt it with `openssl pkey`.")

    try:
        context.load_cert_chain(keystore, password=refuse_encrypted_key)
    except OSError as error:
        raise _unusable("ssl.keystore.location", keystore, error, "a key and its certificate chain") from None
    if config.ssl_client_auth != "none":
        truststore = config.ssl_truststore_location or directory.ca_certificate
        try:
            context.load_verify_locations(truststore)
        except OSError as error:
            raise _unusable("ssl.truststore.location", truststore, error, "CA certificates") from None
    return context


def _unusable(setting: str, path: str | Path, error: OSError, content: str) -> ConfigError:
    if not isinstance(error, ssl.SSLError):
        cause = error.strerror
    elif re.search(rb"-----\r[^\n]", Path(path).read_bytes()):  # OpenSSL reads the file itself, by LF.
        cause = "its lines end in CR alone, and must end in LF or CRLF"
    else:
        cause = error.reason or "wrong content"
    return ConfigError(f"Cannot use {path} as {setting} ({cause}): give one PEM file with {content}.")


class PrincipalRules:
    """`ssl.principal.mapping.rules`: the first rule that matches a certificate's subject names the user."""

    def __init__(self, text: str) -> None:
        self._rules: list[tuple[re.Pattern[str], str, str]] = []
        remaining = text or "DEFAULT"
        while remaining:
            rule = _RULE.match(remaining)
            if rule is None:
                advice = "write DEFAULT or RULE:pattern/replacement/, with L or U at the end to change case"
                raise BrokerConfig.ssl_principal_mapping_rules.refuse(remaining, advice)
            pattern, replacement, case = ("(?s).*", "$0", "") if rule[1] is None else rule.groups()
            try:
                self._rules.append((re.compile(pattern), replacement, case))
            except re.error as error:
                advice = f"correct the pattern ({error})"
                raise BrokerConfig.ssl_principal_mapping_rules.refuse(pattern, advice) from None
            remaining = remaining[rule.end() :]

    def user_of(self, subject: str) -> str | None:
        for pattern, replacement, case in self._rules:
            if found := pattern.fullmatch(subject):
                user = _expand(replacement, found)
                return {"L": user.lower(), "U": user.upper()}.get(case, user)
        return None


def _expand(replacement: str, found: re.Match[str]) -> str:
    """Fill in a replacement as Java does: $1 is a group, and a backslash escapes."""

    def fill(piece: re.Match[str]) -> str:
        if piece[1] is None:
            return piece[2]
        return (found[int(piece[1])] or "") if int(piece[1]) <= found.re.groups else piece[0]

    return re.sub(r"\$(\d)|\\(.)", fill, replacement)
