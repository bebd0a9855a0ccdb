"""Who may use the page, and how a failure reaches them."""

import contextlib
import hmac
import ipaddress
import logging
import socket
from base64 import b64decode

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import ValidationError

from playmesh import plugins
from playmesh.config.settings import Settings
from playmesh.config.unremembered import is_loopback
from playmesh.errors import InputError, PlaymeshError
from playmesh.rpc import ports, security

log = logging.getLogger(__name__)

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def _is_own(host: str, settings: Settings) -> bool:
    """Another site can make its own name lead here, and so read the page. With a number it cannot."""
    if is_loopback(listening := ports.split(settings.web.address)[0]) or is_loopback(host):
        return is_loopback(host)
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    own = {name.lower() for name in (listening, socket.gethostname(), f"{socket.gethostname()}.local")}
    return host in own or bool(settings.security.tls_cert)  # a certificate vouches for its names


def _token_in(authorization: str) -> bytes:
    """A program sends it as a bearer, and a browser as a password."""
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() != "basic":
        return given.encode(errors="replace") if scheme.lower() == "bearer" else b""
    try:
        return b64decode(given).partition(b":")[2]
    except ValueError:
        return b""


def admission(settings: Settings) -> Middleware:
    token = security.token(settings.security)

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers, host = request.headers, None
        with contextlib.suppress(ValueError):
            host = request.url.host
        if not (host and _is_own(host, settings)):
            raise web.HTTPForbidden(text="the page is not served under that host name")
        is_foreign = headers.get("Origin", own := f"{request.scheme}://{request.host}") != own
        if is_foreign or (request.path.startswith("/api") and "-site" in headers.get("Sec-Fetch-Site", "")):
            raise web.HTTPForbidden(text="other sites may not use this page")
        if token and not hmac.compare_digest(_token_in(headers.get("Authorization", "")), token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="playmesh"'}
            raise web.HTTPUnauthorized(
                text="give the token as the password, with any name", headers=challenge
            )
        return await handler(request)

    return admit


def explained(error: Exception) -> tuple[int, str]:
    """An HTTP status, and a sentence."""
    if isinstance(error, web.HTTPException):
        return error.status, error.text or error.reason
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return 400, f"{'.'.join(map(str, first['loc'])) or 'the request':.40}: {first['msg']}"
    if isinstance(error, PlaymeshError | OSError):
        return 400 if isinstance(error, InputError) else 503, str(error)
    log.error("a request failed: %s", plugins.describe(error))  # such as by a mistake in a user's game
    return 500, plugins.describe(error)


@web.middleware
async def failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPUnauthorized:
        raise
    except Exception as error:
        status, sentence = explained(error)
        return web.json_response({"error": sentence}, status=status)


async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
