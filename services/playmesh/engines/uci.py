"""`playmesh uci`: the Universal Chess Interface."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from playmesh import __version__
from playmesh.engines.clocks import OVERHEAD, seconds_for
from playmesh.engines.lines import MAX_LINES, Input, Line, say
from playmesh.errors import InputError, PlaymeshError
from playmesh.player.levels import LEVELS, MAX_CANDIDATES, Limits
from playmesh.rules.extensions import Answer
from playmesh.search.plan import MAX_SIMULATIONS

if TYPE_CHECKING:
    from playmesh.engines.thinker import Thinker

COMMANDS = (
    "uci",
    "debug",
    "isready",
    "setoption",
    "register",
    "ucinewgame",
    "position",
    "go",
    "stop",
    "ponderhit",
    "quit",
)
NUMBERS = ("wtime", "btime", "winc", "binc", "movestogo", "depth", "nodes", "mate", "movetime")
KEYWORDS = (*NUMBERS, "searchmoves", "ponder", "infinite")
# The default, the least and the most. Level 0 is the strength that the command line gave.
OPTIONS = {
    "Level": (0, 0, len(LEVELS)),
    "MultiPV": (1, 1, 256),
    "Move Overhead": (round(1000 * OVERHEAD), 0, 5000),
}
MOVES_TO_PLAN_FOR = 30
INFO_SECONDS = 0.5
MATE_NODES = 100_000_000  # after which `go mate` leaves it to the usual search
NO_MOVE = "0000"


def _depth(simulations: int) -> int:
    """A tree of this kind has no one depth, so `depth` counts doublings of its size."""
    return max(simulations.bit_length() - 1, 1)


def _score(value: float, is_proven: bool, plies: int) -> str:
    if is_proven and abs(value) > 0.999:
        return f"mate {int(math.copysign(max((plies + 1) // 2, 1), value))}"
    return f"cp {round(347.4 * math.atanh(min(max(value, -0.999), 0.999)))}"  # Elo's curve, at 100 for a pawn


def _words(line: Line) -> list[str]:
    """From the command on: the protocol has unknown words skipped."""
    words = line.text.split()
    return words[next((at for at, word in enumerate(words) if word in COMMANDS), len(words)) :]


def _limits(words: list[str]) -> tuple[dict[str, int], dict[str, list[str]]]:
    """The arguments of `go`: its numbers, and the words after each keyword."""
    given, numbers, current = dict[str, list[str]](), dict[str, int](), list[str]()
    for word in words:
        if word in KEYWORDS:
            current = given[word] = []
        else:
            current.append(word)
    for name in NUMBERS:
        with contextlib.suppress(KeyError, IndexError, ValueError):
            numbers[name] = min(max(int(given[name][0]), 0), 2**31)
    return numbers, given


def _say_line(
    depth: int, rank: int, score: str, nodes: int, new: int, seconds: float, line: list[str]
) -> None:
    say(
        f"info depth {depth} seldepth {len(line)} multipv {rank} score {score} nodes {nodes} "
        f"nps {round(new / seconds)} time {round(1000 * seconds)} pv {' '.join(line)}"
    )


def _say_error(error: Exception) -> None:
    say(f"info string {ascii(str(error))[1:-1]}")


class Uci:
    def __init__(self, load: Callable[[], "Thinker"]) -> None:
        self._load, self._input, self._loaded_at = load, Input(), 0.0
        self._options = {name: default for name, (default, _, _) in OPTIONS.items()}
        self._position: dict[str, Any] = {"actions": []}
        self._later: deque[Line | None] = deque()  # that came during a search
        self._is_stopped = self._is_open_ended = self._is_hearing = False
        self._seconds = self._until = math.inf  # after a ponderhit

    def _get_ready(self) -> None:
        """Not before `isready`, which alone may take long."""
        if self._loaded_at:
            return
        from playmesh.matches.uci import check_fits

        try:
            check_fits((thinker := self._load()).game)
        except PlaymeshError as error:
            _say_error(error)  # a board program shows no standard error
            raise
        thinker.warm_up()
        self._thinker, self._loaded_at = thinker, time.monotonic()

    def run(self) -> None:
        while (line := self._later.popleft() if self._later else self._input.next()) is not None:
            match _words(line):
                case ["uci", *_]:
                    self._introduce()
                case ["isready", *_]:
                    self._get_ready()
                    say("readyok")
                case ["setoption", *words]:
                    self._set_option(words)
                case ["ucinewgame", *_]:
                    self._position = {"actions": []}
                case ["position", *words]:
                    cut = words.index("moves") if "moves" in words else len(words)
                    setup = None if words[:1] == ["startpos"] else {"fen": " ".join(words[1:cut])}
                    self._position = {"setup": setup, "actions": words[cut + 1 :]}
                case ["go", *words]:
                    self._get_ready()
                    self._go(words, max(line.arrived, self._loaded_at))
                case ["quit", *_]:
                    return
        self._get_ready()  # so that a trial with no input shows whether it loads

    def _introduce(self) -> None:
        say(f"id name playmesh {__version__}\nid author playmesh")
        for name, (default, least, most) in OPTIONS.items():
            say(f"option name {name} type spin default {default} min {least} max {most}")
        say("option name Ponder type check default false\nuciok")

    def _set_option(self, words: list[str]) -> None:
        given, _, value = " ".join(words[1:]).lower().partition(" value ")
        name = next((name for name in OPTIONS if name.lower() == given), None)
        if name and value.isdecimal() and OPTIONS[name][1] <= float(value) <= OPTIONS[name][2]:
            self._options[name] = int(float(value))
        elif name:
            say("info string {} must be from {} to {}".format(name, *OPTIONS[name][1:]))
        elif given != "ponder":
            say(f"info string there is no option {given!a:.80}")

    def _mover(self) -> int:
        fields = (self._position.get("setup") or {"fen": ""})["fen"].split()
        return (int(fields[1:2] == ["b"]) + len(self._position["actions"])) % 2

    def _question(self, numbers: dict[str, int], given: dict[str, list[str]]) -> Limits:
        side, overhead, seconds = "wb"[self._mover()], self._options["Move Overhead"] / 1000, math.inf
        if f"{side}time" in numbers:
            moves = min(numbers.get("movestogo") or MOVES_TO_PLAN_FOR, MOVES_TO_PLAN_FOR)
            seconds = seconds_for(
                numbers[f"{side}time"] / 1000, moves, numbers.get(f"{side}inc", 0) / 1000, overhead
            )
        level = LEVELS.get(self._options["Level"], self._thinker.limit)
        limits = self._thinker.for_move(min(seconds, numbers.get("movetime", math.inf) / 1000), level)
        if "infinite" in given:
            limits = Limits(MAX_SIMULATIONS)
        elif numbers.keys() & {"nodes", "depth", "mate"}:
            most = (level or Limits(MAX_SIMULATIONS)).simulations
            limits = limits._replace(
                simulations=min(most, numbers.get("nodes", most), 2 ** min(numbers.get("depth", 20), 20))
            )
        return limits._replace(candidates=MAX_CANDIDATES)  # their visits add up to the nodes

    def _go(self, words: list[str], began: float) -> None:
        numbers, given = _limits(words)
        limits, best = self._question(numbers, given), NO_MOVE
        self._is_stopped, self._is_open_ended = False, bool(given.keys() & {"infinite", "ponder"})
        self._seconds, self._until, self._is_hearing = limits.seconds, math.inf, True
        if self._is_open_ended:
            limits = limits._replace(seconds=math.inf)
        among = given.get("searchmoves", ())
        try:
            line = self._mate(numbers, among, began, limits.seconds) if numbers.get("mate") else None
            best = " ponder ".join((line or self._search(limits, among, began))[:2])
        except InputError as error:
            self._explain(error)
        while self._is_open_ended and not self._is_stopped:  # the protocol allows no move before then
            self._hear(self._input.next())
        say(f"bestmove {best}")

    def _search(self, limits: Limits, among: Sequence[str], began: float) -> list[str]:
        for answer in self._thinker.think(
            self._position, limits, began, INFO_SECONDS, self._must_stop, among
        ):
            line = self._report(answer, time.monotonic() - began)
        return line

    def _mate(
        self, numbers: dict[str, int], among: Sequence[str], began: float, seconds: float
    ) -> list[str] | None:
        """Half of any time is left for the usual search, in case there is none."""
        moves, most, until = numbers["mate"], numbers.get("nodes", MATE_NODES), began + seconds / 2

        def is_stopped(nodes: int) -> bool:
            return nodes > most or time.monotonic() > until or self._must_stop()

        line, nodes = self._thinker.mate(self._position, moves, is_stopped, among)
        if line:
            _say_line(len(line), 1, _score(1, True, len(line)), nodes, nodes, time.monotonic() - began, line)
        elif line is not None:
            say(f"info string there is no mate in {moves}")
        return line

    def _explain(self, error: InputError) -> None:
        """Why there is no move."""
        with contextlib.suppress(InputError):
            if values := self._thinker.result(self._position):
                say(f"info depth 0 score {'mate' if values[self._mover()] < 0 else 'cp'} 0")
                return
        _say_error(error)

    def _must_stop(self) -> bool:
        while self._input.is_waiting and self._is_hearing and not self._is_stopped:
            self._hear(self._input.next())
        return self._is_stopped or time.monotonic() > self._until

    def _hear(self, line: Line | None) -> None:
        """During a search. A script's next commands, even its end, wait for one that will end by itself."""
        match line and _words(line)[:1]:
            case [] | ["debug"]:
                pass
            case ["isready"] if self._is_open_ended or not self._later:
                say("readyok")
            case ["stop"]:
                self._is_stopped = True
            case ["ponderhit"]:
                self._is_open_ended, self._until = False, time.monotonic() + self._seconds
            case command:
                self._later.append(line)
                # What follows another `go` is for that search.
                self._is_hearing = command not in (None, ["go"]) and len(self._later) < MAX_LINES
                self._is_stopped |= command == ["quit"] or (self._is_open_ended and not self._is_hearing)

    def _report(self, answer: Answer, seconds: float) -> list[str]:
        """Returns the line of the move that would be played. It has rank 1, and is also said last."""
        mover, nodes = self._mover(), max(sum(candidate.visits for candidate in answer.candidates), 1)
        played, *others = sorted(answer.candidates, key=lambda candidate: candidate.action != answer.action)
        others = [candidate for candidate in others if candidate.visits][: self._options["MultiPV"] - 1]
        for rank, candidate in [*enumerate([played, *others], 1), *[(1, played)] * bool(others)]:
            score = _score((candidate.value or answer.value)[mover], candidate.proven, len(candidate.line))
            _say_line(_depth(nodes), rank, score, nodes, nodes - answer.reused, seconds, candidate.line)
        return played.line
