"""Opponents that are commands."""

from typing import Any

PROTOCOLS = ("gtp", "uci")
KEY = "arena.opponents"


def is_engine(name: object) -> bool:
    return isinstance(name, str) and name.partition(":")[0] in PROTOCOLS and ":" in name


def removed(key: str, value: Any) -> Any:
    """A setting's value, without any."""
    return (
        [name for name in value if not is_engine(name)] if key == KEY and isinstance(value, list) else value
    )
