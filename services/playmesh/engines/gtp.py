"""`playmesh gtp`: the Go Text Protocol, version 2, with Leela Zero's commands for analysis."""

import contextlib
import inspect
import math
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from playmesh import __version__
from playmesh.engines.gtp_board import PASS, Board
from playmesh.engines.lines import Input, say
from playmesh.engines.thinker import OVERHEAD, Thinker, seconds_for
from playmesh.errors import InputError
from playmesh.matches.gtp import COLOURS, VERTEX, board_size
from playmesh.player.levels import LEAST_INTERVAL, Limits
from playmesh.records import notation
from playmesh.rules import registry
from playmesh.rules.base import OVER
from playmesh.rules.extensions import Answer
from playmesh.rules.moves import legal_moves_of
from playmesh.search.plan import MAX_SIMULATIONS

SYNTAX = "syntax error"
CANDIDATES = 20
LOST, LOST_MOVES = -0.8, 3  # it resigns once its value has been that low for so many moves in a row
FEWEST_MOVES = 12  # that the main time is planned for

Command = Callable[..., str | Iterator[str] | None]


def _whole(word: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", word):
        raise InputError(SYNTAX)
    return int(word)


def _colour(word: str) -> int:
    if word.lower() not in (*COLOURS, "b", "w"):
        raise InputError(SYNTAX)
    return "bw".index(word[0].lower())


@contextlib.contextmanager
def _failing_as(words: str) -> Iterator[None]:
    """Controllers look for the protocol's own words."""
    try:
        yield
    except InputError:
        raise InputError(words) from None


class Gtp:
    """A method for each command, which takes its words. It returns the answer, or lines that stream."""

    def __init__(self, thinker: Thinker, resigns: bool) -> None:
        self._thinker, self._game, self._size = thinker, thinker.game, board_size(thinker.game)
        options = registry.options_in(self._game)
        self._komi = float(options.get("komi", 0))
        self._board, self._resigns, self._lost = Board.empty(self._game), resigns, [0, 0]
        self._main, self._period, self._stones = math.inf, 0.0, 0  # as time_settings gave them
        self._clocks = [(math.inf, 0)] * 2  # as time_left gives them
        self._arrived = 0.0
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
            "lz-analyze": self.analyze,
            "lz-genmove_analyze": self.genmove_analyze,
        }
        own: list[Command] = [
            self.set_game,
            self.boardsize,
            self.clear_board,
            self.komi,
            self.play,
            self.genmove,
            self.reg_genmove,
        ]
        own += [self.undo, self.time_settings, self.time_left, self.final_score]
        if "komi" in options:
            own += [
                self.fixed_handicap,
                self.place_free_handicap,
                self.set_free_handicap,
                self.loadsgf,
                self.final_status_list,
            ]
        self._commands |= {method.__name__: method for method in own}

    def run(self) -> None:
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
        if _whole(size) != self._size:
            raise InputError("unacceptable size")
        self.clear_board()

    def clear_board(self) -> None:
        self._board, self._lost = Board.empty(self._game), [0, 0]
        self._clocks = [(self._main, 0)] * 2

    def komi(self, points: str) -> None:
        try:
            komi = float(points)
        except ValueError:
            raise InputError(SYNTAX) from None
        if komi != self._komi:
            raise InputError(f"unacceptable komi: this network plays with {self._komi:g}")

    def fixed_handicap(self, count: str) -> str:
        from playmesh.engines import gtp_go

        if not (points := gtp_go.handicap_points(_whole(count), self._size)):
            raise InputError("invalid number of stones")
        self.set_free_handicap(*points)
        return " ".join(points)

    def place_free_handicap(self, count: str) -> str:
        """The protocol lets an engine place fewer than were asked for."""
        from playmesh.engines import gtp_go

        if not 2 <= _whole(count) < self._size**2:
            raise InputError("invalid number of stones")
        fitting = (n for n in range(min(int(count), 9), 1, -1) if gtp_go.handicap_points(n, self._size))
        return self.fixed_handicap(str(next(fitting, 0)))

    def set_free_handicap(self, *points: str) -> None:
        if {*self._board.actions} - {PASS}:
            raise InputError("board not empty")
        if len(points) < 2 or PASS in map(str.lower, points):
            raise InputError("bad vertex list")
        with _failing_as("bad vertex list"):
            self._board = Board.empty(self._game).set_up([(0, point) for point in points])

    def loadsgf(self, path: str, before_move: str = "1000000") -> str:
        from playmesh.engines import gtp_go

        number = max(_whole(before_move), 1)
        try:
            self._board = gtp_go.loaded(Board.empty(self._game), Path(path), number, self._size, self._komi)
        except InputError as error:
            raise InputError(f"cannot load file: {error}") from None
        return COLOURS[self._board.turn]

    # Playing

    def play(self, colour: str, vertex: str) -> None:
        if not VERTEX.fullmatch(vertex):
            raise InputError(SYNTAX)
        seat = _colour(colour)
        with _failing_as("illegal move"):
            self._board = self._board.play(seat, vertex)

    def undo(self) -> None:
        if not self._board.earlier:
            raise InputError("cannot undo")
        self._board, self._lost = self._board.earlier, [0, 0]

    def genmove(self, colour: str) -> str:
        *_, move = self._generate(_colour(colour), math.inf)
        return move

    def reg_genmove(self, colour: str) -> str:
        answers = [*self._think(_colour(colour), self._thinker.for_move())]
        return answers[-1].action if answers else PASS

    def _think(
        self,
        seat: int,
        limits: Limits,
        interval: float = math.inf,
        is_stopped: Callable[[], bool] = lambda: False,
    ) -> Iterator[Answer]:
        """Nothing if that colour cannot move."""
        if board := self._board.for_colour(seat):
            among = []
            if board.before_pass and board.actions != self._board.actions:
                # The other colour has not really passed, so a pass would not end the game.
                (names,), (moves,) = (
                    self._game.action_names(board.state),
                    legal_moves_of(self._game, board.state).moves,
                )
                among = [names[action] for action in moves if names[action] != PASS]
            position = {"actions": board.actions}
            yield from self._thinker.think(position, limits, self._arrived, interval, is_stopped, among)

    def _generate(self, seat: int, interval: float) -> Iterator[str]:
        """Any analysis, and last the move, which is played."""
        limits, answer = self._thinker.for_move(self._seconds(seat)), None
        for answer in self._think(
            seat, limits._replace(candidates=CANDIDATES * (interval < math.inf)), interval
        ):
            yield _info(answer, seat)
        self._charge(seat, time.monotonic() - self._arrived)
        self._lost[seat] = self._lost[seat] + 1 if answer and answer.value[seat] < LOST else 0
        if self._resigns and self._lost[seat] >= LOST_MOVES:
            yield "resign"
            return
        move = answer.action if answer else PASS
        with contextlib.suppress(InputError):  # a pass for a colour that has moves, out of turn
            self._board = self._board.play(seat, move)
        yield move

    # The clock

    def time_settings(self, main: str, period: str, stones: str) -> None:
        self._main, self._period, self._stones = map(_whole, (main, period, stones))
        if (self._period and not self._stones) or not self._main + self._period:
            self._main = math.inf
        self._clocks = [(self._main, 0)] * 2

    def time_left(self, colour: str, seconds: str, stones: str) -> None:
        if not re.fullmatch(r"-?[0-9]{1,10}(\.[0-9]*)?", seconds):
            raise InputError(SYNTAX)
        self._clocks[_colour(colour)] = float(seconds), _whole(stones)

    def _seconds(self, seat: int) -> float:
        left, stones = self._clocks[seat]
        if stones:
            return max(0.9 * left / stones - 2 * OVERHEAD, 0)
        moves = max((1.4 * self._size**2 - len(self._board.actions)) / 2, FEWEST_MOVES)
        in_period = max(0.9 * self._period / self._stones - 2 * OVERHEAD, 0) if self._stones else 0
        return max(seconds_for(left, moves), in_period)

    def _charge(self, seat: int, seconds: float) -> None:
        """For a controller that never sends time_left."""
        left, stones = self._clocks[seat]
        left -= seconds + OVERHEAD
        if not stones and left < 0 and self._stones:
            left, stones = left + self._period, self._stones
        self._clocks[seat] = (self._period, self._stones) if stones == 1 else (left, max(stones - 1, 0))

    # Results and analysis

    def final_score(self) -> str:
        state = self._board.state
        for _ in range(2):
            if PASS in (legal := notation.legal_by_name(self._game, state)):
                state = self._game.step(state, np.array([legal[PASS]]))
        if self._game.status(state).mover[0] != OVER:
            raise InputError("cannot score")
        black, white = self._game.scores(state)[0].tolist()
        return f"{'BW'[black < white]}+{abs(black - white):g}" if black != white else "0"

    def final_status_list(self, status: str) -> str:
        """The network plays until it has captured all that is dead."""
        from playmesh.engines import gtp_go

        if status not in ("alive", "seki", "dead"):
            raise InputError(SYNTAX)
        return " ".join(gtp_go.stones(self._board, self._size)) if status == "alive" else ""

    def _colour_and_interval(self, words: tuple[str, ...]) -> tuple[int, float]:
        """[COLOUR] [[interval] CENTISECONDS], and then keywords that are not used."""
        has_colour = bool(words) and words[0].lower() in (*COLOURS, "b", "w")
        rest = words[has_colour:]
        rest = rest[rest.index("interval") + 1 :] or ("",) if "interval" in rest else rest[:1]
        interval = max(_whole(rest[0]) / 100, LEAST_INTERVAL) if rest else 1
        return _colour(words[0]) if has_colour else self._board.turn, interval

    def analyze(self, *words: str) -> Iterator[str]:
        seat, interval = self._colour_and_interval(words)

        def lines() -> Iterator[str]:
            limits = Limits(MAX_SIMULATIONS, candidates=CANDIDATES)
            for answer in self._think(seat, limits, interval, lambda: self._input.is_waiting):
                yield _info(answer, seat)
            while not self._input.is_waiting:  # only the next command ends the answer
                time.sleep(LEAST_INTERVAL)

        return lines()

    def genmove_analyze(self, *words: str) -> Iterator[str]:
        lines = self._generate(*self._colour_and_interval(words))
        return (line if line.startswith("info") else f"play {line}" for line in lines)


def _info(answer: Answer, seat: int) -> str:
    """Shares are in hundredths of a percent."""
    return " ".join(
        f"info move {c.action} visits {c.visits} "
        f"winrate {round(5000 + 5000 * (c.value or answer.value)[seat])} "
        f"prior {round(10000 * c.prior)} order {order} pv {' '.join(c.line)}"
        for order, c in enumerate(answer.candidates)
        if c.visits or not order
    )


def main(thinker: Thinker, resigns: bool) -> None:
    engine = Gtp(thinker, resigns)
    thinker.warm_up()
    engine.run()
