"""Games of Go in the Smart Game Format: written by its standard, and read as programs really write it."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from playmesh.api import OVER, Array, InputError, Played
from playmesh.games.go import setups
from playmesh.games.go.board import BLACK, EMPTY, WHITE
from playmesh.games.go.position import Position

try:
    from sgfmill import common, sgf, sgf_grammar
except ImportError:
    raise InputError("SGF needs sgfmill: install playmesh's `go` extra") from None

MOST_NODES = 2000  # with a move or a setup, in the main line
SETUP = {"AE": EMPTY, "AB": BLACK, "AW": WHITE}
PASSES = ("", "tt", "pass")
CHARSET = re.compile(rb"CA\s*\[\s*([\w-]{1,40})\s*\]")
# In East Asian encodings, a character's second byte may look like an escape, or like the end of a value.
SECOND_BYTE = re.compile(r"\ufffd(\\|\](?!\s*([;()\[]|[A-Za-z]+\s*\[)))")
# A value ends only before what can follow one, for the same reason. The other two kinds begin and end trees.
PART = re.compile(r"\[(?s:.*?)\](?=\s*(?:[;()\[]|[A-Za-z]+\s*\[))(?<![\x00-\x5b\x5d-\x7f]\\\])|\[|\(\s*;|\)")
ROOT = re.compile(r"\(\s*;(?:\s*+[A-Za-z]++\s*+(?:\[[^\]]*+\]\s*+)++)*?\s*(?:GM|FF|SZ)\s*\[")
CUT_OFF = re.compile(r"\(\s*;\s*[A-Z]+\[[^\]\\]*\]$")  # a value that only the next game's first one ends

Node = dict[str, list[str]]


def as_sgf(played: Played, first: Position) -> str:
    (state := first.copy()).set_up(played.setup or {})
    record, size = sgf.Sgf_game(first.size), first.size

    def points(marked: Array) -> set[tuple[int, int]]:
        return {divmod(int(point), size) for point in np.flatnonzero(marked)}

    for name, value in (
        ("KM", state.komi),
        ("RU", "Chinese"),
        *zip(("PB", "PW"), played.names, strict=False),
    ):
        record.root.set(name, value)
    black, white, seat = points(state.stones == BLACK), points(state.stones == WHITE), state.mover()
    if black or white or seat:
        record.root.set_setup_stones(black, white)
        record.root.set("PL", "bw"[seat])
    if seat and len(black) > 1 and not white:
        record.root.set("HA", len(black))
        record.root.set("RU", "NZ")  # by area too; but Chinese rules would give white a point for each stone
    if played.resigned is not None:
        record.root.set("RE", "WB"[played.resigned] + "+R")
    elif played.scores:
        lead = round(played.scores[0] - played.scores[1], 3)
        record.root.set("RE", f"{'BW'[lead < 0]}+{abs(lead):g}" if lead else "0")
    moves = [common.move_from_vertex(name.strip(), size) for name in played.actions]
    for turn, move in enumerate(moves, seat):
        record.extend_main_sequence().set_move("bw"[turn % 2], move)
    if played.dead:  # which a record shows by the territory that covers them
        for move in moves:
            state.play(size * move[0] + move[1] if move else state.points)
        is_dead = np.isin([*map(state.action_name, range(state.points))], played.dead)
        state.remove_dead(np.where(is_dead, -1, 1) * state.occupants())
        for name, sign in (("TB", 1), ("TW", -1)):
            if territory := points(state.ownership() - state.occupants() == sign):
                record.get_last_node().set(name, territory)
    return str(record.serialise().decode())


def from_sgf(data: bytes, first: Position, most_moves: int | None) -> Played:
    """The main line. Whatever comes before its last setup becomes the setup."""
    root, *_ = nodes = [*_main_line(data)]
    size = _value(root, "SZ") or "19"
    if (kind := _value(root, "GM")) not in ("", "1"):
        raise InputError(f"it is not a game of Go, but has GM[{kind:.20}]")
    if {side.strip() for side in size.split(":")} != {str(first.size)}:
        raise InputError(f"its board has size {size:.20}, and this network plays on size {first.size}")
    game, moves = _Game(first), 0
    playing = [node for node in nodes if node.keys() & {*SETUP, "PL", "B", "W"}]
    if len(playing) > MOST_NODES:
        raise InputError(f"its main line is over the limit of {MOST_NODES:,} moves")
    game.place_handicap(_value(root, "HA"), playing)
    for node in playing:
        game.edit(node)
        if colour := next((name for name in "BW" if name in node), None):
            if game.state.mover() == OVER and _value(node, colour).lower() in PASSES:
                continue
            game.give_turn("BW".index(colour))
            if moves == most_moves:
                break
            game.play(_value(node, colour), moves := moves + 1)
    komi = _komi(next((_value(node, "KM") for node in nodes if "KM" in node), ""))
    scores, resigned = _result(_value(root, "RE") if most_moves is None else "")
    return Played({**komi, **game.setup} or None, game.actions, scores, resigned)


def end_of_game(text: str, start: int) -> int | None:
    depth = 0
    for part in PART.finditer(text, start):
        if part[0] == "[" and depth:
            return None
        if depth and (inside := CUT_OFF.search(text, *part.span())) and ROOT.match(text, inside.start()):
            return inside.start()
        if part[0] == ")" and depth and not (depth := depth - 1):
            return part.end()
        if part[0][0] == "(":
            if depth and ROOT.match(text, part.start()):  # the game before it was cut off
                return part.start()
            depth += 1
    return None


def _result(text: str) -> tuple[list[float] | None, int | None]:
    """Scores, and who resigned. A loss on time or by forfeit counts as that too."""
    if text.lower() in ("0", "draw", "jigo"):
        return [0.5, 0.5], None
    if not (found := re.match(r"([BW])[a-z]*\s*\+\s*(\d{1,3}(?:[.,]\d+)?)?", text, re.IGNORECASE)):
        return None, None
    loser, lead = int(found[1] in "Bb"), float((found[2] or "0").replace(",", "."))
    return [(lead or 1) * (seat != loser) for seat in range(2)], None if lead else loser


def _main_line(data: bytes) -> Iterator[Node]:
    encoding: str = json.detect_encoding(data)
    if (named := CHARSET.search(data)) and encoding == "utf-8":
        with contextlib.suppress(LookupError, ValueError):  # CA may be wrong
            encoding = named[1].decode() if b"(;".decode(named[1].decode()) == "(;" else encoding
    try:
        tree = sgf_grammar.parse_sgf_game(SECOND_BYTE.sub("?", data.decode(encoding, "replace")).encode())
    except ValueError as error:
        raise InputError(f"it is not valid SGF: {error}") from None
    for node in sgf_grammar.main_sequence_iter(tree):
        yield {name: [value.decode().strip() for value in values] for name, values in node.items()}


def _value(node: Node, name: str) -> str:
    return node.get(name, [""])[0]


def _komi(text: str) -> dict[str, float]:
    """As part of a setup; nothing if there is no number. Some servers count in hundredths, or in stones."""
    if not (number := re.search(r"-?\d*[.,]?\d+", text.replace("\N{MINUS SIGN}", "-"))):
        return {}
    komi = float(number[0].replace(",", "."))
    is_in_stones = komi in (2.75, 3.25, 3.75, 275, 325, 350, 375)
    return {"komi": komi * (1 + is_in_stones) / (100 if abs(komi) > 150 and komi % 25 == 0 else 1)}


class _Game:
    """A record so far, as a setup and actions."""

    def __init__(self, first: Position) -> None:
        self._first, self._size, self.state = first, first.size, first.copy()
        self.setup, self.actions = dict[str, Any](), list[str]()
        self._before_passes: list[Position] = []

    def restart(self, stones: Array, seat: int) -> None:
        self.setup, self.actions, self.state = (
            setups.written(stones, seat, self._size),
            [],
            self._first.copy(),
        )
        self.state.set_up(self.setup)

    def give_turn(self, seat: int) -> None:
        """Records leave passes out, go on after two, and place a handicap as moves."""
        while self.state.mover() != seat and self.actions[-1:] == ["pass"]:
            self.state, _ = self._before_passes.pop(), self.actions.pop()
        if self.state.mover() == 1 - seat and len(self.actions) > 1:
            self.play("pass", 0)
        elif self.state.mover() != seat:
            self.restart(self.state.stones, seat)

    def place_handicap(self, count: str, nodes: list[Node]) -> None:
        """Some servers give only the number of its stones."""
        first = next((node for node in nodes if node.keys() & {"AB", "B", "W"}), {})
        if count.isdecimal() and not first.keys() & {"AB", "B"}:
            (stones := self.state.stones.copy())[setups.handicap_points(int(count[:3]), self._size)] = BLACK
            self.restart(stones, int((stones == BLACK).any()))

    def edit(self, node: Node) -> None:
        if not node.keys() & {*SETUP, "PL"}:
            return
        stones = self.state.stones.copy()
        for name, colour in SETUP.items():
            for text in filter(None, node.get(name, ())):
                (low, left), (high, right) = np.sort(
                    [self._place(c) for c in (text.split(":") * 2)[:2]], axis=0
                )
                stones[:-1].reshape(self._size, -1)[low : high + 1, left : right + 1] = colour
        is_handicap = not self.actions and (stones == BLACK).sum() > 1 and not (stones == WHITE).any()
        usual = int(is_handicap) or self.state.turn % 2
        seat = {"B": 0, "1": 0, "W": 1, "2": 1}.get(_value(node, "PL")[:1].upper(), usual)
        if (stones != self.state.stones).any() or seat != self.state.mover():
            self.restart(stones, seat)

    def play(self, text: str, number: int) -> None:
        state, is_pass = self.state, text.lower() in PASSES
        action = state.points if is_pass else int(np.dot(self._place(text), (self._size, 1)))
        if not (is_pass or state.is_legal(action) or action in state.tolerated()):
            raise InputError(f"move {number}, {state.action_name(action)}, is not legal")
        self._before_passes += [state.copy()] if is_pass else []
        self.actions.append(state.action_name(action))
        state.play(action)

    def _place(self, text: str) -> tuple[int, int]:
        """A row and a column."""
        places = [ord(letter) - ord("a") for letter in text.strip().lower()]
        if len(places) != 2 or not all(0 <= place < self._size for place in places):
            raise InputError(f"[{text:.20}] is not a point on a board of size {self._size}")
        return self._size - 1 - places[1], places[0]
