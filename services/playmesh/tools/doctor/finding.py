from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """What one check found. Anything but `ok` says what to do about it."""

    check: str
    status: Literal["ok", "note", "FAIL"]
    text: str
