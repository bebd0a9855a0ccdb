"""Blob behind the `Game` interface, with its options, defaults and networks."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from playmesh.api import (
    Answer,
    Array,
    Drawing,
    Game,
    InputError,
    ObservedActions,
    Played,
    States,
    Status,
    WithAdvance,
    WithBatchedDrawing,
    WithEvidence,
    WithOpenings,
    WithParser,
    WithTerminal,
    WithThreads,
)

from . import drawing, encoding, notation, opponents, rules, worlds
from .rules import DECK, MAX_CARDS, MAX_PLAYERS, MIN_PLAYERS

MATCH_TRUMPS = [notation.TRUMPS.index(trump) for trump in ("S", "H", "C", "D", None)]
DEFAULTS = {
    "network.name": "blob-towers",
    "search.simulations": 4,
    "search.candidates": 5,
    "selfplay.games": "auto",
    "selfplay.cache_mb": 0,
    "trainer.td_lambda": 0.6,
    "trainer.replay_ratio": 4,
    "trainer.window": 1_000_000,
    "trainer.batch": 1024,
    "arena.games": 1000,
    "arena.opponents": "auto",
}
NETWORKS = {
    "blob-towers": f"{__package__}.towers:BlobTowers",
    "blob-towers-large": f"{__package__}.towers:LARGE",
}


def _redealt(states: States, count: int, rng: Generator) -> States:
    sampled = states.repeat(count)
    worlds.redeal_all(sampled, ~(1 << sampled["mover"].astype(np.int64)), _seed(rng))
    return sampled


def _rule(states: States, _rng: Generator) -> Array:
    return opponents.rule_all(states)


def _rollout(states: States, rng: Generator) -> Array:
    return opponents.rollout_all(_redealt(states, opponents.ROLLOUT_WORLDS, rng))


class Blob(
    Game,
    WithAdvance,
    WithBatchedDrawing,
    WithEvidence,
    WithOpenings,
    WithParser,
    WithTerminal,
    WithThreads,
    defaults=DEFAULTS,
    networks=NETWORKS,
    opponents={"rule": _rule, "rollout": _rollout},
):
    """Deals one size of table; or, if `mixed`, every size, with rows wide enough for the largest."""

    name = "blob"
    encoding = encoding.VERSION
    hidden = True

    def __init__(
        self,
        players: Annotated[int, Field(ge=MIN_PLAYERS, le=MAX_PLAYERS)] = 4,
        cards: Annotated[int, Field(ge=1, le=MAX_CARDS)] = 5,
        mixed: bool = False,
    ) -> None:
        self.players, self.cards, self.mixed = players, cards, mixed
        self._most_players, self._most_cards = (MAX_PLAYERS, MAX_CARDS) if mixed else (players, cards)
        self.check_table(players, cards)
        self.shape = encoding.shape(self._most_players, self._most_cards)
        self.longest = min(self._most_players * self._most_cards, DECK) + self._most_players
        self._row = encoding.layout(self._most_players, self._most_cards)

    def check_table(self, players: int, cards: int) -> None:
        if not (MIN_PLAYERS <= players <= MAX_PLAYERS and 1 <= cards <= min(MAX_CARDS, DECK // players)):
            raise InputError(
                f"Blob cannot deal {cards} cards to {players} players: it takes {MIN_PLAYERS} to "
                f"{MAX_PLAYERS} players, 1 to {MAX_CARDS} cards each and at most {DECK} in all"
            )
        if players > self._most_players or cards > self._most_cards:
            raise InputError(
                f"{players} players with {cards} cards is beyond this run's network, which takes up to "
                f"{self._most_players} and {self._most_cards}; train with game.options.mixed=true for all"
            )

    def start(self, count: int, rng: Generator) -> States:
        if not self.mixed:
            return self.deal(count, self.players, self.cards, rng)
        players = rng.integers(MIN_PLAYERS, MAX_PLAYERS, count, endpoint=True)
        cards = rng.integers(1, np.minimum(MAX_CARDS, DECK // players), endpoint=True)
        return self.deal(count, players, cards, rng)

    def deal(self, count: int, players: int | Array, cards: int | Array, rng: Generator) -> States:
        """New rounds at tables that have passed `check_table`, with a random dealer and trump."""
        states = np.zeros(count, rules.STATE)
        states["players"], states["cards"] = players, cards
        states["dealer"] = rng.integers(0, players, count)
        states["trump"] = rng.integers(0, len(notation.TRUMPS), count)
        rules.restart_all(states)
        worlds.redeal_all(states, np.full(count, -1), _seed(rng))
        return states

    def openings(
        self,
        count: int,
        rng: Generator,
        players: int | None = None,
        cards: int | None = None,
        match: bool = False,
    ) -> States:
        """[count, rounds]: single rounds; or whole matches, from `cards` down to one card and back."""
        players = self.players if players is None else players
        cards = min(self.cards, DECK // max(players, 1)) if cards is None else cards
        self.check_table(players, cards)
        if not match:
            return self.deal(count, players, cards, rng)[:, None]
        sizes = [*range(cards, 1, -1), *[1] * players, *range(2, cards + 1)]
        number = np.tile(np.arange(len(sizes)), count)
        states = self.deal(len(number), players, np.tile(sizes, count), rng)
        states["dealer"] = number % players
        states["trump"] = np.take(MATCH_TRUMPS, number, mode="wrap")
        rules.restart_all(states)
        return states.reshape(count, len(sizes))

    def status(self, states: States) -> Status:
        return Status(*rules.status_all(states, self.shape.actions))

    def step(self, states: States, actions: Array) -> States:
        return rules.step_all(states, actions.astype(np.int64, copy=False), False)

    def advance(self, states: States, actions: Array) -> tuple[States, Status]:
        states = rules.step_all(states, actions.astype(np.int64, copy=False), True)
        return states, self.status(states)

    def encode(self, states: States) -> Array:
        return encoding.encode(states, self._row)

    def scores(self, states: States) -> Array:
        return rules.results_all(states, self.shape.seats, False)

    def values(self, states: States) -> Array:
        return rules.results_all(states, self.shape.seats, True)

    def sample_worlds(self, states: States, count: int, rng: Generator) -> States:
        return _redealt(states, count, rng)

    def fill_unknown(self, states: States, count: int, rng: Generator) -> States:
        sampled = states.repeat(count)
        worlds.redeal_all(sampled, sampled["unknown"].astype(np.int64), _seed(rng))
        return sampled

    def observed_actions(self, sampled: States) -> ObservedActions:
        return ObservedActions(*worlds.observed_actions_all(sampled))

    def pick_worlds(self, candidates: States, evidence: Array, count: int, rng: Generator) -> States:
        picked = super().pick_worlds(candidates, evidence, count, rng)
        worlds.recombine(picked, candidates, np.exp(evidence), _seed(rng))
        return picked

    def setups(self, starts: States) -> list[Any]:
        return notation.setups(starts)

    def from_setups(self, setups: Sequence[Any]) -> States:
        states = notation.from_setups(setups)
        for table in set(zip(states["players"].tolist(), states["cards"].tolist(), strict=True)):
            self.check_table(*table)
        return states

    def action_names(self, states: States) -> list[list[str]]:
        return notation.action_names(states)

    def parse(self, setup: Any, actions: Sequence[str]) -> States:
        states = notation.parse(setup, actions)
        self.check_table(int(states["players"][0]), int(states["cards"][0]))
        return states

    def drawing(self, state: States, seat: int) -> Drawing:
        return drawing.of(state[0], seat)

    def shows_actions(self) -> bool:
        return True

    def play_in_terminal(
        self,
        games: Sequence[Played],
        seat: int,
        choose: Callable[[States], Answer],
        hint: Callable[[States], Answer],
    ) -> None:
        from . import terminal  # which only `play` needs

        terminal.play(terminal.Session(self, seat, choose, hint), games)


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**32))
