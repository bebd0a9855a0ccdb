"""An engine that speaks the Go Text Protocol, version 2. Othello programs speak it too."""

import re

import numpy as np

from playmesh.errors import InputError
from playmesh.matches.engines import Engine, EngineFailed, Transcript
from playmesh.records.notation import legal_by_name
from playmesh.rules import registry
from playmesh.rules.base import Game
from playmesh.rules.territory import PASS, has_territory, pieces

COLOURS = ("black", "white")
VERTEX = re.compile(r"[a-z][0-9]{1,2}|pass", re.IGNORECASE)
MOST_LINES = 1000  # in an answer
CLEAN_UP = "kgs-genmove_cleanup"


def board_size(game: Game) -> int:
    start, board = game.start(1, np.random.default_rng(0)), game.shape.board
    is_square = board is not None and board[1] == board[2]
    is_plain = game.shape.seats == 2 and not game.hidden and game.setups(start) == [None]
    if not (board and is_square and is_plain and all(map(VERTEX.fullmatch, legal_by_name(game, start)))):
        raise InputError(
            f"GTP cannot play {game.name}: it needs two seats, nothing hidden, one start, a square "
            "board, and actions with names such as d3"
        )
    return board[1]


class GtpEngine(Engine):
    def __init__(self, game: Game, name: str, hang_seconds: float) -> None:
        self._size, self._can_clean_up = board_size(game), False
        self._komi: float | None = None  # that it was last told
        super().__init__(game, name, hang_seconds)

    def greet(self) -> None:
        self._ask(f"boardsize {self._size}")
        self._komi = None
        self._can_clean_up = has_territory(self.game) and self._ask(f"known_command {CLEAN_UP}") == "true"

    def move(self, transcript: Transcript, seat: int) -> str | None:
        answer = self._generate("genmove", transcript, seat)
        if self._can_clean_up and answer.lower() == PASS:  # here, whatever stays on the board is alive
            answer = self._generate(CLEAN_UP, transcript, seat)
        return None if answer.lower() == "resign" else answer

    def _generate(self, command: str, transcript: Transcript, seat: int) -> str:
        """Many games take turns on the one board, so each move sets it up afresh."""
        self._ask("clear_board")
        komi = {**registry.options_in(self.game), **(transcript.setup or {})}.get("komi")
        if isinstance(komi, int | float) and komi != self._komi:
            self._ask(f"komi {komi:g}")
            self._komi = komi
        if transcript.setup and not has_territory(self.game):
            raise EngineFailed("cannot be told of a setup")
        for name, owner in (
            pieces(self.game, self.game.from_setups([transcript.setup])).items() if transcript.setup else ()
        ):
            self._ask(f"play {COLOURS[owner]} {name}")
        for mover, name, forced in transcript.moves:
            if mover < 0 or not VERTEX.fullmatch(name):
                raise EngineFailed(f"cannot be told of {name!r:.40}, which is not a player's vertex")
            # A colour may move twice running, and some programs refuse to be told of a forced pass.
            if not (forced and name.lower() == PASS):
                self._ask(f"play {COLOURS[mover]} {name}")
        return self._ask(f"{command} {COLOURS[seat]}")

    def _ask(self, command: str) -> str:
        """An answer starts with = or ?, and ends with an empty line. Lines before it are chatter."""
        self.send(command)
        answer = ""
        for _ in range(MOST_LINES):
            line = self.read_line()
            if not answer and line.startswith(("=", "?")):
                answer = line
            elif answer and not line:
                if answer.startswith("?"):
                    raise EngineFailed(f"refused {command!r}, saying {answer[1:].strip()!r:.200}")
                return answer[1:].strip()
        raise EngineFailed(f"wrote over {MOST_LINES} lines for {command!r}")
