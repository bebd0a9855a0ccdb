"""Who may call the gRPC services: TLS, a bearer token, and the rule for listening beyond loopback."""

import hmac
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import grpc

from playmesh.config.settings import SecuritySettings
from playmesh.config.unremembered import is_loopback
from playmesh.errors import InputError
from playmesh.rpc import ports

MIN_TOKEN_LENGTH = 16
OPEN_METHODS = "/grpc.health.v1.Health/"


def _read(key: str, path: str) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(2**20)
    except OSError as error:
        raise InputError(f"security.{key}: cannot read {path}: {error.strerror}") from None


def token(settings: SecuritySettings) -> str | None:
    if not settings.token_file:
        return None
    text = _read("token_file", settings.token_file).decode("utf-8-sig", "replace").strip()
    if not (MIN_TOKEN_LENGTH <= len(text) <= 1024 and text.isascii() and text.isprintable()):
        raise InputError(
            f"security.token_file: {settings.token_file} must hold one line of "
            f"{MIN_TOKEN_LENGTH} to 1024 ASCII characters"
        )
    return text


def tls_context(settings: SecuritySettings) -> ssl.SSLContext | None:
    if not (settings.tls_cert or settings.tls_key):
        return None
    if not (settings.tls_cert and settings.tls_key):
        raise InputError("security.tls_cert and security.tls_key must be set together")
    _pair(settings)  # which names a file that cannot be read
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        paths = (Path(path).expanduser() for path in (settings.tls_cert, settings.tls_key))
        context.load_cert_chain(next(paths), next(paths), password="")
    except ssl.SSLError as error:
        raise InputError(
            f"security.tls_cert and tls_key are not a PEM certificate and its unencrypted key: {error}"
        ) from None
    return context


def _pair(settings: SecuritySettings) -> tuple[bytes, bytes]:
    return _read("tls_key", settings.tls_key), _read("tls_cert", settings.tls_cert)


def credentials(settings: SecuritySettings) -> grpc.ServerCredentials | None:
    """Python checks them first, since gRPC would only say that it cannot bind the port."""
    return grpc.ssl_server_credentials([_pair(settings)]) if tls_context(settings) else None


def check_exposure(setting: str, address: str, settings: SecuritySettings) -> None:
    protected = [credentials(settings), token(settings)]
    if not (all(protected) or settings.allow_insecure or is_loopback(ports.split(address)[0])):
        raise InputError(
            f"{setting} = {address} is open to other machines. Set security.tls_cert, security.tls_key "
            "and security.token_file; or, on a network that you trust, security.allow_insecure=true"
        )


class RequireToken(grpc.aio.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        scheme, _, given = str(dict(details.invocation_metadata).get("authorization", "")).partition(" ")
        allowed = scheme.lower() == "bearer" and hmac.compare_digest(
            given.encode(errors="replace"), self._token
        )
        if allowed or details.method.startswith(OPEN_METHODS):
            return await continuation(details)
        # A streaming handler fits any kind of call, and reads none of its messages.
        return grpc.stream_stream_rpc_method_handler(_refuse)


async def _refuse(_requests: Any, context: grpc.aio.ServicerContext[Any, Any]) -> None:
    await context.abort(
        grpc.StatusCode.UNAUTHENTICATED, "send the right token as `authorization: Bearer TOKEN`"
    )
