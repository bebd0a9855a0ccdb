"""What GTP has for Go alone: komi, handicaps, SGF files, dead stones, and KataGo's commands for analysis."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from playmesh.engines import gtp_kata, gtp_words
from playmesh.engines.gtp import Gtp, result
from playmesh.engines.gtp_board import Board
from playmesh.engines.gtp_words import SYNTAX, Question, failing_as, whole
from playmesh.engines.thinker import Thinker
from playmesh.errors import InputError
from playmesh.matches.gtp import CLEAN_UP, COLOURS
from playmesh.player import settlement
from playmesh.records import reading
from playmesh.rules.extensions import Answer
from playmesh.rules.territory import Settlement, pieces

SETTLING_SHARE = 0.7  # of a move's time, at most
MOST_FIXED = 9  # stones in a handicap


class GoGtp(Gtp):
    def __init__(self, thinker: Thinker, resigns: bool) -> None:
        super().__init__(thinker, resigns)
        self._settled: tuple[Board, Settlement] | None = None
        self._offer(self.fixed_handicap, self.place_free_handicap, self.set_free_handicap)
        self._offer(self.loadsgf, self.final_status_list)
        self._commands |= {
            CLEAN_UP: lambda colour: self._move(colour, self._until_captured),
            "kata-analyze": lambda *words: self._analyze(words, self._kata_analysis),
            "kata-genmove_analyze": lambda *words: self._genmove_analyze(words, self._kata_move),
        }

    def _empty_board(self, **setup: Any) -> Board:
        return Board.at_start(self._game, {"komi": self._komi, **setup})

    def komi(self, points: str) -> None:
        komi = gtp_words.number(points)
        with failing_as("unacceptable komi"):
            self._board = self._board.with_setup(komi=komi)
        self._komi, self._lost = komi, [0, 0]

    def fixed_handicap(self, count: str) -> str:
        if whole(count) < 2:
            raise InputError("invalid number of stones")
        self._place("invalid number of stones", handicap=whole(count))
        return " ".join(pieces(self._game, self._board.state))

    def place_free_handicap(self, count: str) -> str:
        """The protocol lets an engine place fewer than were asked for."""
        for fewer in range(min(whole(count), MOST_FIXED), 2, -1) if whole(count) < self._size**2 else ():
            with contextlib.suppress(InputError):
                return self.fixed_handicap(str(fewer))
        return self.fixed_handicap("2" if 2 <= whole(count) < self._size**2 else count)

    def set_free_handicap(self, *points: str) -> None:
        if len(points) < 2:
            raise InputError("bad vertex list")
        self._place("bad vertex list", black=points, mover="white")

    def _place(self, failure: str, **setup: Any) -> None:
        if pieces(self._game, self._board.state):
            raise InputError("board not empty")
        with failing_as(failure):
            self._board = self._empty_board(**setup)

    def loadsgf(self, path: str, before_move: str | None = None) -> str:
        most = None if before_move is None else max(whole(before_move) - 1, 0)
        try:
            played = reading.first_game(self._game, Path(path), most)
            board = self._empty_board(**(played.setup or {}))
            for name in played.actions:
                board = board.play(board.turn, name)
        except InputError as error:
            raise InputError(f"cannot load file: {error}") from None
        self._board, self._komi, self._lost = board, board.setup["komi"], [0, 0]
        return COLOURS[board.turn]

    # The end

    def _may_resign(self) -> bool:
        """A handicap starts as a lost game."""
        return not (self._board.setup or {}).keys() - {"komi"} or self._board.moves > self._size**2 / 2

    def _shortlist(self, board: Board, seconds: float) -> Sequence[str]:
        if not self._board.has_passed(1 - board.mover):
            return ()
        return settlement.replies_to_a_pass(self._thinker.analyst, board.state, self._settling_until(seconds))

    def _until_captured(self, board: Board, seconds: float) -> Sequence[str]:
        settled = settlement.settle(self._thinker.analyst, board.state, self._settling_until(seconds))
        has_prey = settled and 1 - board.mover in settled.dead.values()
        return settlement.without_pass(self._game, board.state) if has_prey else ()

    def _settling_until(self, seconds: float) -> float:
        return self._arrived + SETTLING_SHARE * seconds

    def _settlement(self) -> Settlement:
        if not self._settled or self._settled[0] is not self._board:
            settled = settlement.settle(self._thinker.analyst, self._board.state)
            assert settled
            self._settled = self._board, settled
        return self._settled[1]

    def final_score(self) -> str:
        return result(self._settlement().scores)

    def final_status_list(self, status: str) -> str:
        """By area, stones in a seki count as any that are alive."""
        if status not in ("alive", "seki", "dead"):
            raise InputError(SYNTAX)
        stones = pieces(self._game, self._board.state) if status != "seki" else ()
        return " ".join(name for name in stones if (name in self._settlement().dead) == (status == "dead"))

    # KataGo's analysis

    def _kata_analysis(self, answers: Iterator[Answer], asked: Question) -> Iterator[str]:
        return self._kata_lines(answers, asked, lambda: self._input.is_waiting, gtp_kata.MOST)

    def _kata_move(self, answers: Iterator[Answer], asked: Question) -> Iterator[str]:
        until = self._arrived + self._seconds(asked.seat)
        return self._kata_lines(answers, asked, lambda: time.monotonic() > until, gtp_kata.AT_ONCE)

    def _kata_lines(
        self, answers: Iterator[Answer], asked: Question, is_over: Callable[[], bool], enough: int
    ) -> Iterator[str]:
        if board := self._board.for_colour(asked.seat):
            yield from gtp_kata.KataReport(self._thinker.analyst, board.state, asked).lines(
                answers, is_over, enough
            )
