"""`playmesh play`: by the game's pictures and its actions' names, unless it has a terminal of its own."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.evaluation import openings, versions
from playmesh.evaluation.player import AsyncPlayer, finish
from playmesh.games.base import CHANCE, OVER, Game, States
from playmesh.games.extensions import Answer, WithTerminal
from playmesh.games.moves import sample
from playmesh.games.notation import action_named, legal_by_name
from playmesh.store.run_config import Config

HELP = "Type a move by its name. `hint` asks the network, and `quit` leaves."
MOST_LISTED = 40


class Request(NamedTuple):
    version: str
    simulations: int
    match_options: Mapping[str, Any]
    seat: int
    seed: int | None


class Session:
    def __init__(self, game: Game, seat: int, advise: Callable[[States], Answer], rng: Generator) -> None:
        self._game, self._seat, self._advise, self._rng = game, seat, advise, rng

    def _show(self, state: States) -> None:
        if picture := self._game.pictures(state)[0].rstrip():
            print(f"\n{picture}\n")

    def _ask(self, state: States) -> int | None:
        game = self._game
        self._show(state)
        legal = list(legal_by_name(game, state))
        while True:
            try:
                typed = input(
                    f"Your move ({', '.join(legal[:MOST_LISTED])}{', ...' * (len(legal) > MOST_LISTED)}): "
                )
            except EOFError:
                return None
            try:
                return action_named(game, state, typed if typed.strip() or len(legal) > 1 else legal[0])
            except InputError as error:
                word = typed.strip().lower()
                if word in ("quit", "exit", "q"):
                    return None
                if word in ("hint", "h", "?"):
                    ranked = sorted(self._advise(state).policy.items(), key=lambda item: -item[1])[:3]
                    print("Hint: " + ", ".join(f"{name} {share:.0%}" for name, share in ranked))
                else:
                    print(HELP if word in ("", "help") else f"No: {error}.")

    def play(self, state: States) -> bool:
        """False if the person leaves."""
        game, you = self._game, self._seat
        for _ in range(game.longest):
            if (mover := int(game.status(state).mover[0])) == OVER:
                break
            if mover == CHANCE:
                action = int(sample(game.chances(state), self._rng)[0])
            elif mover != you:
                action = action_named(game, state, self._advise(state).action)
            elif (chosen := self._ask(state)) is None:
                return False
            else:
                action = chosen
            if mover != you:
                # In a game with secrets, a move may be one. The picture shows what is known of it.
                name = "moved" if game.hidden else game.action_names(state)[0][action]
                print(f"{'Chance' if mover == CHANCE else f'Seat {mover}'}: {name}")
            state = game.step(state, np.array([action]))
        self._show(state)
        if game.status(state).mover[0] != OVER:
            print(f"A draw: the game is not over after {game.longest} actions.")
            return True
        scores = game.scores(state)[0, : game.status(state).players[0]]
        print(
            "Scores: "
            + ", ".join(f"{'you' if s == you else f'seat {s}'} {p:g}" for s, p in enumerate(scores))
        )
        return True


def main(config: Config, request: Request) -> None:
    game, rng = config.game(), np.random.default_rng(request.seed)
    (starts,) = openings.starts_of(game, 1, rng, request.match_options)
    if request.seat >= (seats := game.status(starts).players[0]):
        raise InputError(f"--seat must be at most {seats - 1} in this game")
    evaluator = versions.load(game, config.run, request.version)
    player = AsyncPlayer.local(evaluator, rng)

    def advise(state: States) -> Answer:
        return finish(player.answers(state, request.simulations))[0]

    print(f"You are seat {request.seat}, against version {evaluator.version}.")
    if isinstance(game, WithTerminal):
        game.play_in_terminal(starts, request.seat, advise)
        return
    print(HELP)
    session = Session(game, request.seat, advise, rng)
    for start in starts[:, None]:
        if not session.play(start):
            print("\nLeft the game.")
            return
