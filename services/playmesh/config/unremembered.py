"""What a run neither keeps nor gives, since its folder may come from anyone."""

import ipaddress
from typing import Any

from playmesh.config import engines
from playmesh.config.settings import FREE_PORTS


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def without(key: str, value: Any) -> Any:
    """A setting's value, with no command to run, and no address by which other machines are reached."""
    if key in FREE_PORTS and isinstance(value, str):
        host, _, port = value.rpartition(":")
        return value if is_loopback(host.strip("[]")) else f"127.0.0.1:{port}"
    return [] if key == "slurm.options" else engines.removed(key, value)
