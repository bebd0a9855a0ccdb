"""Seats the person. Any game is played by its drawing and its actions' names; Blob has a table of its own."""

import asyncio
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.games.base import CHANCE, OVER, Game, States, sample
from playmesh.runtime.config import Config
from playmesh.search.advice import Advice, Adviser
from playmesh.tools import versions
from playmesh.tools.play import blob
from playmesh.tools.table import Table

HELP = "Type a move by its name. `hint` asks the network, and `quit` leaves."
MOST_LISTED = 40


class Request(NamedTuple):
    version: str
    simulations: int
    table: Table
    seat: int
    seed: int | None


class Sitting:
    def __init__(self, game: Game, adviser: Adviser, request: Request, rng: Generator) -> None:
        self._game, self._adviser, self._request, self._rng = game, adviser, request, rng

    def _advise(self, state: States) -> Advice:
        return asyncio.run(self._adviser.advise(state, self._request.simulations))[0]

    def _show(self, state: States) -> None:
        if picture := self._game.pictures(state)[0].rstrip():
            print(f"\n{picture}\n")

    def _ask(self, state: States) -> int | None:
        game = self._game
        self._show(state)
        legal = list(game.legal_by_name(state))
        while True:
            try:
                typed = input(
                    f"Your move ({', '.join(legal[:MOST_LISTED])}{', ...' * (len(legal) > MOST_LISTED)}): "
                )
            except EOFError:
                return None
            try:
                return game.action_named(state, typed if typed.strip() or len(legal) > 1 else legal[0])
            except InputError as error:
                word = typed.strip().lower()
                if word in ("quit", "exit", "q"):
                    return None
                if word in ("hint", "h", "?"):
                    ranked = sorted(self._advise(state).policy.items(), key=lambda item: -item[1])[:3]
                    print("Hint: " + ", ".join(f"{name} {share:.0%}" for name, share in ranked))
                else:
                    print(HELP if word in ("", "help") else f"No: {error}.")

    def play(self, state: States) -> None:
        game, you = self._game, self._request.seat
        while (mover := int(game.status(state).mover[0])) != OVER:
            if mover == CHANCE:
                action = int(sample(game.chances(state), self._rng)[0])
            elif mover != you:
                action = game.action_named(state, self._advise(state).action)
            elif (chosen := self._ask(state)) is None:
                print("\nLeft the game.")
                return
            else:
                action = chosen
            if mover != you:
                # In a game with secrets, a move may be one. The picture shows what is known of it.
                name = "moved" if game.hidden else game.action_names(state)[0][action]
                print(f"{'Chance' if mover == CHANCE else f'Seat {mover}'}: {name}")
            state = game.step(state, np.array([action]))
        self._show(state)
        scores = game.scores(state)[0, : game.status(state).players[0]]
        print(
            "Scores: "
            + ", ".join(f"{'you' if s == you else f'seat {s}'} {p:g}" for s, p in enumerate(scores))
        )


def main(config: Config, request: Request) -> None:
    game, rng = config.game(), np.random.default_rng(request.seed)
    is_blob, (rounds,) = config.settings.game.name == "blob", request.table.contests(game, 1, rng)
    seats = 1 if is_blob else game.status(rounds).players[0]  # in Blob, the deal decides who begins
    if request.seat >= seats:
        raise InputError(f"--seat must be at most {seats - 1} in this game")
    evaluator = versions.load(game, config.run, request.version)
    adviser = Adviser(game, evaluator, rng)
    print(f"You are seat {request.seat}, against version {evaluator.version}.")
    if is_blob:
        blob.play(game, adviser, rounds, request.simulations)
    else:
        print(HELP)
        Sitting(game, adviser, request, rng).play(game.start(1, rng))
