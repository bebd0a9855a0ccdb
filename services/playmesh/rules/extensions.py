"""What a game may add to `Game`. It takes on each one by inheriting from it, so no name is reserved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.random import Generator

from playmesh.rules.base import Array, Game, States, Status


@dataclass(frozen=True)
class Candidate:
    """What the search found out about one action."""

    action: str
    visits: int
    prior: float  # the network's probability for it
    value: list[float]  # by seat, after it; empty if it was not visited
    proven: bool  # whether that value is exact
    line: list[str]  # the principal variation, starting with this action


@dataclass(frozen=True)
class Answer:
    """A player's answer about one position."""

    action: str
    policy: dict[str, float]  # over the legal actions
    value: list[float]  # by seat
    version: int  # of the model
    simulations: int  # the budget; or with a time, those that were made
    reused: int  # of those, the ones that the search of an earlier move had made
    proven: bool  # whether the value is exact
    candidates: list[Candidate]  # best first, and as many as were asked for
    # At the game's end, if playouts were asked for.
    lead: list[float] = field(default_factory=list)  # by seat: its points, less the others' mean
    ownership: dict[str, float] = field(default_factory=dict)  # by cell: from 1 for seat 0 to -1 for seat 1


class Minimax(NamedTuple):
    """An opponent for two seats, with nothing hidden and no chance."""

    plies: int
    by_scores: bool = False  # whether `scores` can judge an unfinished game; if not, it sees only results


class ObservedActions(NamedTuple):
    """Earlier choices of the mover's opponents, as they would have looked in some worlds."""

    world: Array  # int [k]: the world that each choice belongs to
    states: States  # [k]: the state in which it was made
    actions: Array  # int [k]: what was chosen


class WithEvidence(ABC):
    """The search prefers the worlds in which the opponents' earlier choices make sense."""

    @abstractmethod
    def observed_actions(self, worlds: States) -> ObservedActions: ...

    def pick_worlds(self, candidates: States, evidence: Array, count: int, rng: Generator) -> States:
        """[n * count]: draw from candidate worlds in proportion to their likelihood.

        `evidence` is [n, candidates per state, seats]: the log-likelihood of each seat's choices.
        """
        states, each, _ = evidence.shape
        noisy = evidence.sum(axis=2)[:, None, :] + rng.gumbel(size=(states, count, each))
        picks: Array = noisy.argmax(axis=2) + each * np.arange(states)[:, None]
        picked: States = candidates.take(picks.ravel())
        return picked


class WithParser(ABC):
    """Reads positions for itself, so that they may leave out what the mover cannot see."""

    @abstractmethod
    def parse(self, setup: Any, actions: Sequence[str]) -> States:
        """[1]: the state that a position from outside leads to. Raises InputError if there is none."""

    def fill_unknown(self, states: States, count: int, rng: Generator) -> States:
        """[n * count]: like `sample_worlds`, but draws only what a parsed position left out."""
        return states.repeat(count)


class WithOpenings(ABC):
    """Chooses the starts on which players are compared."""

    @abstractmethod
    def openings(self, count: int, rng: Generator) -> States:
        """[count, games in a match], whose points add up. Further parameters are the match's options."""


@dataclass
class Played:
    """A game so far, in the position notation."""

    setup: Any
    actions: list[str]
    scores: list[float] | None = None  # by seat, once it has ended
    resigned: int | None = None  # a seat
    names: Sequence[str] = ()  # of the players, by seat
    dead: Sequence[str] = ()  # the cells whose pieces the scores leave out


class WithRecords(ABC):
    """For any kind of game: `games`, `eval` and `play` can write its field's own format."""

    @abstractmethod
    def record_format(self) -> str:
        """The suffix of its files, such as "sgf"."""

    @abstractmethod
    def record_of(self, played: Played) -> str:
        """One game, as text that others can follow in a file. It is never compiled."""


class WithRecordReader(WithRecords):
    """It reads that format too."""

    @abstractmethod
    def read_record(self, data: bytes, most_moves: int | None = None) -> Played:
        """A file's first game, with its result if it has one; or an InputError. It is never compiled."""

    def record_suffixes(self) -> Sequence[str]:
        """Of the files that it reads, in a folder or an archive."""
        return [self.record_format()]

    def record_end(self, text: str, start: int) -> int | None:
        """Where the game that begins at `start` ends; None if that may be beyond `text`.

        The end of a file ends a game, so by default a file has one.
        """
        return None


class WithTerminal(ABC):
    """Conducts `playmesh play` for itself."""

    @abstractmethod
    def play_in_terminal(
        self,
        games: Sequence[Played],
        seat: int,
        choose: Callable[[States], Answer],
        hint: Callable[[States], Answer],
    ) -> None:
        """Goes on with each game, and keeps its `actions` up to date. The person is in `seat`.

        `choose` gives an opponent's move in one state, and `hint` the best advice.
        """


class WithAdvance(ABC):
    """Steps over forced moves more quickly than playmesh can."""

    @abstractmethod
    def advance(self, states: States, actions: Array) -> tuple[States, Status]:
        """`step`, then play on while there is only one legal action."""


class WithEndings(ABC):
    """Finds the actions that end the game so quickly that the search can ask at every node."""

    @abstractmethod
    def endings(self, states: States, moves: Array) -> Array:
        """Whether the game is over after each of `moves`: int16 [n, k] of legal actions, padded with -1."""


class WithThreads:
    """Its methods may be called on several threads at once, so self-play can spread over the cores."""


class Target(NamedTuple):
    """Something about how a game ends, which the network learns to foresee."""

    size: int  # numbers, best from -1 to 1. A multiple of the board's cells is laid out on the board.
    weight: float = 1.0  # of its mean squared error; the value's has 4
    symmetries: Sequence[Sequence[int]] = ()  # for each of the game's, where every number goes; or none moves


class WithTargets(ABC):
    """Gives training more to learn from in each game."""

    @abstractmethod
    def targets(self) -> Mapping[str, Target]:
        """By name."""

    @abstractmethod
    def target_values(self, states: States, ends: States) -> Array:
        """float32 [n, the targets' sizes in all], for each state's mover. Its game ended in `ends`."""


class Extensions(NamedTuple):
    """What a game has taken on. Each is the object to call, or None."""

    advance: WithAdvance | None
    endings: WithEndings | None
    evidence: WithEvidence | None
    openings: WithOpenings | None
    parser: WithParser | None
    reader: WithRecordReader | None
    records: WithRecords | None
    targets: WithTargets | None
    terminal: WithTerminal | None
    threads: WithThreads | None


_KINDS = [get_args(kind)[0] for kind in Extensions.__annotations__.values()]


def extensions_of(game: Game) -> Extensions:
    """Found at the first call. An adapter also has those of the user's class that it adapts."""
    if not (found := vars(game).get("__extensions__")):
        owners = game, vars(game).get("__adapted__")
        each: list[Any] = [next((one for one in owners if isinstance(one, kind)), None) for kind in _KINDS]
        found = vars(game)["__extensions__"] = Extensions(*each)
    return found


def targets_of(game: Game) -> Mapping[str, Target]:
    return own.targets() if (own := extensions_of(game).targets) else {}
