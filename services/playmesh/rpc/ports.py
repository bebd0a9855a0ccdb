"""Listening sockets."""

import errno
import socket

from playmesh.errors import PlaymeshError


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def bound(host: str, port: int) -> socket.socket:
    family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
    return socket.create_server((host, port), family=family)


def check_free(setting: str, address: str) -> None:
    """Say why `address` cannot be bound, which gRPC does not."""
    host, port = split(address)
    try:
        bound(host, port).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PlaymeshError(
                f"{setting}: port {port} is already in use on {host}. Stop what is listening there, "
                f"or choose another: --set {setting}={with_port(address, 0)} picks a free one"
            ) from None
        raise PlaymeshError(f"{setting}: cannot listen on {address}: {error.strerror}") from None


def with_port(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0]}:{port}"
