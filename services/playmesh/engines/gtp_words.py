"""The arguments of GTP's commands, with those that Leela Zero and KataGo add for analysis."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from playmesh.errors import InputError
from playmesh.matches.gtp import COLOURS, VERTEX
from playmesh.player.levels import LEAST_INTERVAL
from playmesh.rules.base import Array

SYNTAX = "syntax error"
CANDIDATES = 20


def whole(word: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", word):
        raise InputError(SYNTAX)
    return int(word)


def number(word: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(value := float(word)):
            return value
    raise InputError(SYNTAX)


def seat_of(word: str) -> int:
    if word.lower() not in (*COLOURS, "b", "w"):
        raise InputError(SYNTAX)
    return "bw".index(word[0].lower())


@contextlib.contextmanager
def failing_as(words: str) -> Iterator[None]:
    """Controllers look for the protocol's own words."""
    try:
        yield
    except InputError:
        raise InputError(words) from None


class Question(NamedTuple):
    seat: int
    interval: float = math.inf  # between reports
    bans: Array | None = None  # [seats, actions]: the number of moves before which each is not tried
    is_allowing: bool = False  # whether the seat's own moves were listed, so that even a poor one counts
    candidates: int = 0
    switches: frozenset[str] = frozenset()  # the keywords that were given as true


def question(words: Sequence[str], turn: int, names: Sequence[str]) -> Question:
    """[COLOUR] [CENTISECONDS], and then keywords with their values. `names` are those of the actions."""
    rest = [word.lower() for word in words]
    seat = seat_of(rest.pop(0)) if rest and rest[0] in (*COLOURS, "b", "w") else turn
    given = {"interval": rest.pop(0)} if rest and not rest[0][0].isalpha() else {}
    avoided, allowed = np.zeros((2, 2, len(names)), np.int64)
    while rest:
        key, is_list = rest[0], rest[0] in ("allow", "avoid")
        values, rest = rest[1 : (size := 4 if is_list else 2)], rest[size:]
        if len(values) < size - 1:
            raise InputError(SYNTAX)
        if is_list:
            depths = (allowed if key == "allow" else avoided)[seat_of(values[0])]
            np.maximum(depths, whole(values[2]) * _listed(values[1], names), out=depths)
        else:
            given[key] = values[0]
    bans = np.maximum(avoided, (allowed == 0) * allowed.max(axis=1, keepdims=True))
    return Question(
        seat,
        max(whole(given.get("interval", "100")) / 100, LEAST_INTERVAL),
        bans if bans.any() else None,
        bool(allowed[seat].any()),
        max(whole(given.get("maxmoves", str(CANDIDATES))), 1),
        frozenset(key for key, value in given.items() if value == "true"),
    )


def _listed(text: str, names: Sequence[str]) -> Array:
    """bool, by action: from vertices with commas between them, of which `a1:c3` is a rectangle."""
    names, found = [name.lower() for name in names], np.zeros(len(names), bool)
    for part in filter(None, text.split(",")):
        corners = part.split(":")
        if part != "resign" and not all(VERTEX.fullmatch(c) and c in names for c in corners):
            raise InputError(SYNTAX)
        if len(corners) == 1:
            found |= [name == part for name in names]
        elif "pass" in corners:
            raise InputError(SYNTAX)
        else:
            columns, rows = sorted(c[0] for c in corners), sorted(int(c[1:]) for c in corners)
            found |= [
                name[1:].isdecimal()
                and columns[0] <= name[0] <= columns[-1]
                and rows[0] <= int(name[1:]) <= rows[-1]
                for name in names
            ]
    return found
