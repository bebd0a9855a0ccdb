"""`playmesh gtp`: the Go Text Protocol, version 2, with Leela Zero's commands for analysis.

This is what any game needs, Othello among them. `gtp_go` adds the rest.
"""

import contextlib
import inspect
import re
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from playmesh import __version__
from playmesh.engines import gtp_words
from playmesh.engines.clocks import ByoYomi
from playmesh.engines.gtp_board import Board
from playmesh.engines.gtp_words import SYNTAX, Question, failing_as, seat_of, whole
from playmesh.engines.lines import Input, say
from playmesh.engines.thinker import Thinker
from playmesh.errors import InputError
from playmesh.matches.gtp import VERTEX, board_size
from playmesh.player.levels import LEAST_INTERVAL, Limits
from playmesh.records import notation
from playmesh.rules import registry
from playmesh.rules.base import OVER
from playmesh.rules.extensions import Answer
from playmesh.rules.moves import legal_moves_of
from playmesh.rules.territory import PASS
from playmesh.search.plan import MAX_SIMULATIONS

LOST, LOST_MOVES = -0.8, 3  # it resigns once its value has been that low for so many moves in a row
FEWEST_MOVES = 12  # that the main time is planned for

Command = Callable[..., str | Iterator[str] | None]
# From a search's answers to the lines that report them.
Reporter = Callable[[Iterator[Answer], Question], Iterator[str]]
# From a board, and the seconds for its move, to the moves to choose among; none means any.
Shortlist = Callable[[Board, float], Sequence[str]]


def leela_lines(answers: Iterator[Answer], asked: Question) -> Iterator[str]:
    """Shares are in hundredths of a percent."""
    for answer in answers:
        yield " ".join(
            f"info move {c.action} visits {c.visits} "
            f"winrate {round(5000 + 5000 * (c.value or answer.value)[asked.seat])} "
            f"prior {round(10000 * c.prior)} order {order} pv {' '.join(c.line)}"
            for order, c in enumerate(answer.candidates)
            if c.visits or not order
        )


def result(scores: Sequence[float]) -> str:
    lead = round(scores[0] - scores[1], 3)
    return f"{'BW'[lead < 0]}+{abs(lead):g}" if lead else "0"


class Gtp:
    """A method for each command, which takes its words. It returns the answer, or lines that stream."""

    def __init__(self, thinker: Thinker, resigns: bool) -> None:
        self._thinker, self._game, self._size = thinker, thinker.game, board_size(thinker.game)
        self._komi = float(registry.options_in(self._game).get("komi", 0))
        self._board, self._resigns, self._lost = Board.at_start(self._game), resigns, [0, 0]
        self._clocks, self._arrived = [ByoYomi(), ByoYomi()], 0.0
        self._commands: dict[str, Command] = {
            "protocol_version": lambda: "2",
            "name": lambda: "playmesh",
            "version": lambda: f"{__version__} (version {thinker.version})",
            "known_command": lambda name: str(name in self._commands).lower(),
            "list_commands": lambda: "\n".join(self._commands),
            "quit": lambda: None,
            "stop": lambda: None,  # like any command, it ends an analysis
            "list_games": lambda: self._game.name.capitalize(),
            "showboard": lambda: "\n" + self._game.pictures(self._board.state)[0],
            "get_komi": lambda: f"{self._komi:g}",
            "lz-analyze": lambda *words: self._analyze(words, leela_lines),
            "lz-genmove_analyze": lambda *words: self._genmove_analyze(words, leela_lines),
        }
        self._offer(self.set_game, self.boardsize, self.clear_board, self.komi, self.play, self.undo)
        self._offer(self.genmove, self.reg_genmove, self.time_settings, self.time_left, self.final_score)

    def _offer(self, *methods: Command) -> None:
        self._commands |= {method.__name__: method for method in methods}

    def run(self) -> None:
        self._thinker.warm_up()
        self._input = Input()
        while line := self._input.next():
            words = re.sub(r"[\0-\x08\n-\x1f\x7f]", "", line.text).partition("#")[0].split()
            if not words:
                continue
            number, self._arrived = words.pop(0) if re.fullmatch("[0-9]+", words[0]) else "", line.arrived
            try:
                answer = self._do(*words or [""])
            except InputError as error:
                say(f"?{number} {' '.join(str(error).split())}\n")
                continue
            if isinstance(answer, Iterator):
                say(f"={number}")
                for part in answer:
                    say(part)
                say("")
            else:
                say(f"={number} {answer or ''}\n")
            if words[0] == "quit":
                return

    def _do(self, name: str, *words: str) -> str | Iterator[str] | None:
        if name not in self._commands:
            raise InputError("unknown command")
        try:
            inspect.signature(self._commands[name]).bind(*words)
        except TypeError:
            raise InputError(SYNTAX) from None
        return self._commands[name](*words)

    # Setting up

    def set_game(self, *name: str) -> None:
        if " ".join(name).lower() != self._game.name.lower():
            raise InputError("unsupported game")

    def boardsize(self, size: str) -> None:
        if whole(size) != self._size:
            raise InputError("unacceptable size")
        self.clear_board()

    def clear_board(self) -> None:
        self._board, self._lost = self._empty_board(), [0, 0]
        for clock in self._clocks:
            clock.restart()

    def _empty_board(self) -> Board:
        return Board.at_start(self._game)

    def komi(self, points: str) -> None:
        if gtp_words.number(points) != self._komi:
            raise InputError(f"unacceptable komi: this network plays with {self._komi:g}")

    def time_settings(self, main: str, period: str, stones: str) -> None:
        self._clocks = [ByoYomi(whole(main), whole(period), whole(stones)) for _ in range(2)]

    def time_left(self, colour: str, seconds: str, stones: str) -> None:
        self._clocks[seat_of(colour)].left = gtp_words.number(seconds), whole(stones)

    # Playing

    def play(self, colour: str, vertex: str) -> None:
        if not VERTEX.fullmatch(vertex):
            raise InputError(SYNTAX)
        seat = seat_of(colour)
        with failing_as("illegal move"):
            self._board = self._board.play(seat, vertex)

    def undo(self) -> None:
        if not self._board.earlier:
            raise InputError("cannot undo")
        self._board, self._lost = self._board.earlier, [0, 0]

    def genmove(self, colour: str) -> str:
        return self._move(colour, self._shortlist)

    def reg_genmove(self, colour: str) -> str:
        answers = [*self._think(Question(seat_of(colour)), self._thinker.for_move(), self._shortlist)]
        return answers[-1].action if answers else PASS

    def _shortlist(self, board: Board, seconds: float) -> Sequence[str]:
        return ()

    def _may_resign(self) -> bool:
        return True

    def _seconds(self, seat: int) -> float:
        return self._clocks[seat].seconds(max((1.4 * self._size**2 - self._board.moves) / 2, FEWEST_MOVES))

    def _move(self, colour: str, shortlist: Shortlist) -> str:
        *_, move = self._generate(Question(seat_of(colour)), leela_lines, shortlist)
        return move

    def _think(
        self,
        asked: Question,
        limits: Limits,
        shortlist: Shortlist | None = None,
        is_stopped: Callable[[], bool] = lambda: False,
    ) -> Iterator[Answer]:
        """Nothing if that colour has no move, or is sure to pass."""
        if not (board := self._board.for_colour(asked.seat)):
            return
        legal, tried = (
            notation.legal_by_name(self._game, board.state),
            legal_moves_of(self._game, board.state),
        )
        among = usual = [name for name, action in legal.items() if action in tried.moves[0]]
        if asked.bans is not None:
            among = [
                n for n in (legal if asked.is_allowing else usual) if not asked.bans[asked.seat, legal[n]]
            ]
        elif shortlist and (listed := [*shortlist(board, limits.seconds)]):
            among = [] if listed == [PASS] else listed
        if board.before_pass and not self._board.has_passed(1 - asked.seat):
            # The other colour has not really passed, so a pass would not end the game.
            among = [name for name in among if name != PASS] or among
        if among:
            position, limits = (
                {"setup": board.setup, "actions": board.actions},
                limits._replace(candidates=asked.candidates),
            )
            yield from self._thinker.think(
                position,
                limits,
                self._arrived,
                asked.interval,
                is_stopped,
                () if among == usual else among,
                asked.bans,
            )

    def _generate(self, asked: Question, report: Reporter, shortlist: Shortlist) -> Iterator[str]:
        """Any analysis, and last the move, which is played."""
        seat, answer = asked.seat, None
        answers = self._think(asked, self._thinker.for_move(self._seconds(seat)), shortlist)
        yield from report((answer := each for each in answers), asked)
        self._clocks[seat].charge(time.monotonic() - self._arrived)
        self._lost[seat] = self._lost[seat] + 1 if answer and answer.value[seat] < LOST else 0
        if self._resigns and self._lost[seat] >= LOST_MOVES and self._may_resign():
            yield "resign"
            return
        move = answer.action if answer else PASS
        with contextlib.suppress(InputError):  # a pass for a colour that has moves, out of turn
            self._board = self._board.play(seat, move)
        yield move

    # Results and analysis

    def final_score(self) -> str:
        state = self._board.state
        for _ in range(2):
            if PASS in (legal := notation.legal_by_name(self._game, state)):
                state = self._game.step(state, np.array([legal[PASS]]))
        if self._game.status(state).mover[0] != OVER:
            raise InputError("cannot score")
        return result(self._game.scores(state)[0].tolist())

    def _question(self, words: Sequence[str]) -> Question:
        return gtp_words.question(words, self._board.turn, notation.every_name(self._game, self._board.state))

    def _analyze(self, words: Sequence[str], report: Reporter) -> Iterator[str]:
        asked = self._question(words)

        def lines() -> Iterator[str]:
            yield from report(
                self._think(asked, Limits(MAX_SIMULATIONS), None, lambda: self._input.is_waiting), asked
            )
            while not self._input.is_waiting:  # only the next command ends the answer
                time.sleep(LEAST_INTERVAL)

        return lines()

    def _genmove_analyze(self, words: Sequence[str], report: Reporter) -> Iterator[str]:
        lines = self._generate(self._question(words), report, self._shortlist)
        return (line if line.startswith("info") else f"play {line}" for line in lines)
