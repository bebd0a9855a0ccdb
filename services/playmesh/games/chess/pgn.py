"""Reads games of chess in Portable Game Notation, and positions as lines of FEN or EPD.

python-chess would play every move through in Python, which is too slow for a large import.
"""

import re

from playmesh.api import InputError, Played
from playmesh.games.chess.notation import START

SCORES = {"1-0": [1.0, 0.0], "0-1": [0.0, 1.0], "1/2-1/2": [0.5, 0.5], "½-½": [0.5, 0.5], "*": None}
STANDARD = ("", "standard", "chess", "normal", "from position")
_TAG, _RESULT = r'\[\s*\w+\s*"', r"(?:1-0|0-1|1/2-1/2|½-½|\*)"
# A comment that is never closed ends with its game, and so does not hide the games after it.
_COMMENT = r"\{(?:[^}\[]++|(?<!\n)\[|\[(?!Event\s))*+\}?|;[^\n]*|(?<![^\n])%[^\n]*"
_POSITION = r"(\w+(?:/\w+){7}[ \t]+[wb][ \t]+\S+[ \t]+[-\w]+)((?:[ \t]+\d+){2})?[^\n]*"
BEFORE = re.compile(rf"(?:[\s\ufeff]+|{_COMMENT}|#[^\n]*)*+")
TAG = re.compile(r'\[\s*(\w+)\s*"((?:[^\n"]|"(?!\s*\]))*)"\s*\]')
HEAD = re.compile(rf"{BEFORE.pattern}(?:{_POSITION}|((?:{_TAG}[^\n]*?(?:\"\s*\]|\n)\s*)*+))")
GAME_END = re.compile(rf"{_COMMENT}|(?P<result>{_RESULT})(?=\s)(?!\s*\))|(?P<next>{_TAG})")
TOKEN = re.compile(rf"{_COMMENT}|\d*\.[.\s]*|\$\d+|e\.p\.|(\(|\)|{_RESULT}|[\w½][^\s(){{}};$]*|--)")


def end_of_game(text: str, start: int) -> int | None:
    def after_comments(end: int) -> int | None:
        comments = BEFORE.match(text, end)
        return comments.end() if comments and comments.end() < len(text) else None

    head = HEAD.match(text, start)
    assert head
    if head[1]:
        return after_comments(head.end())
    for found in GAME_END.finditer(text, head.end()):
        if found.lastgroup == "result":
            return after_comments(found.end())
        if found.lastgroup:  # a tag, which may be this game's own until its line is whole
            return found.start() if text.find("\n", found.end()) >= 0 else None
    return None


def read(text: str, most_moves: int | None) -> Played:
    """The main line. Its moves are as they were written."""
    head = HEAD.match(text)
    assert head
    if head[1]:
        return Played({"fen": " ".join((head[1] + (head[2] or "")).split())}, [])
    tags, moves, depth = {name.lower(): value for name, value in TAG.findall(head[3])}, [], 0
    if (variant := tags.get("variant", "")).lower() not in STANDARD:
        raise InputError(f"it is a game of {variant:.40}, and not of standard chess")
    result = tags.get("result", "*").strip()
    for token in filter(None, TOKEN.findall(text, head.end())):
        if token in "()":
            depth += 1 if token == "(" else -1
        elif not depth and token in SCORES:
            result = result if token == "*" else token
            break
        elif not (depth or token.isdecimal()):
            moves.append(token)
    if depth:
        raise InputError("its variations' brackets do not match")
    fen = " ".join(tags.get("fen", START).split())
    is_whole = most_moves is None or most_moves >= len(moves)
    return Played(
        {"fen": fen} if fen != START else None, moves[:most_moves], SCORES.get(result) if is_whole else None
    )
