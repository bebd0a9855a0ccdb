"""The result of one of doctor's checks."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """Anything but `ok` says what to do about it."""

    check: str
    status: Literal["ok", "note", "fail"]
    text: str
