"""An engine that speaks the Universal Chess Interface."""

import re

import numpy as np

from playmesh.errors import InputError
from playmesh.matches.engines import Engine, EngineFailed, Transcript
from playmesh.records.notation import legal_by_name
from playmesh.rules.base import Game

MOVE = re.compile(r"([a-z][0-9]{1,2}){2}[a-z]?")
# The last words of the command may be for the engine's ears: its options, and the limits on a move.
SPOKEN = re.compile(
    r"option\.(?P<option>[^=\r\n]+)=(?P<value>[^\r\n]*)|(?P<limit>movetime|nodes|depth)=(?P<most>[0-9]+)"
)
USUAL_LIMIT = "movetime 100"


def check_fits(game: Game) -> None:
    moves = legal_by_name(game, game.start(1, np.random.default_rng(0)))
    if game.shape.seats != 2 or game.hidden or not all(map(MOVE.fullmatch, moves)):
        raise InputError(
            f"UCI cannot play {game.name}: it needs two seats, nothing hidden, and moves such as e2e4"
        )


class UciEngine(Engine):
    def __init__(self, game: Game, name: str, hang_seconds: float) -> None:
        check_fits(game)
        super().__init__(game, name, hang_seconds)
        spoken: list[re.Match[str]] = []
        while len(self.command) > 1 and (word := SPOKEN.fullmatch(self.command[-1])):
            spoken.insert(0, word)
            self.command.pop()
        self._options = {word["option"]: word["value"] for word in spoken if word["option"]}
        self._limit = (
            " ".join(f"{word['limit']} {word['most']}" for word in spoken if word["limit"]) or USUAL_LIMIT
        )

    def greet(self) -> None:
        self.send("uci")
        missing = {option.lower() for option in self._options}
        while (line := self.read_line()) != "uciok":
            if offered := re.match(r"option name (.+?) type ", line):
                missing.discard(offered[1].lower())
        for option, value in self._options.items():
            if option.lower() in missing:
                raise EngineFailed(f"has no option {option!r}")
            self.send(f"setoption name {option} value {value}")
        self.send("ucinewgame")
        self.send("isready")
        while self.read_line() != "readyok":
            pass

    def move(self, transcript: Transcript, seat: int) -> str | None:
        fen = (transcript.setup or {}).get("fen")
        start, moves = (
            f"fen {' '.join(fen.split())}" if fen else "startpos",
            [move.name for move in transcript.moves],
        )
        self.send(" ".join(["position", start, *["moves"] * bool(moves), *moves]))
        self.send(f"go {self._limit}")
        while (words := self.read_line().split())[:1] != ["bestmove"]:
            pass
        return "".join(words[1:2])
