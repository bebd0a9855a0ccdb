"""`playmesh play`: by the game's pictures and its actions' names, unless it has a terminal of its own."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh.cli import recording
from playmesh.errors import InputError
from playmesh.matches import openings
from playmesh.models.local import LocalEvaluator
from playmesh.player import settlement
from playmesh.player.analysis import Analyst, SearchRequest
from playmesh.player.levels import Limits
from playmesh.records import notation, reading
from playmesh.rules.base import CHANCE, OVER, Game, States
from playmesh.rules.extensions import Answer, Played, extensions_of
from playmesh.rules.moves import final_scores, sample
from playmesh.rules.territory import PASS, has_territory
from playmesh.search.plan import USUAL_SIMULATIONS

HELP = "Type a move by its name. `hint` asks the network, `undo` takes your move back, and `quit` leaves."
MOST_LISTED = 40
QUIT, UNDO = -1, -2  # in place of an action

Ask = Callable[[States], Answer]


class Request(NamedTuple):
    limits: Limits
    match_options: Mapping[str, Any]
    seat: int
    seed: int | None
    position: str | None = None  # JSON, or a record's file
    record: Path | None = None


class Session:
    def __init__(self, analyst: Analyst, request: Request, hint: Ask, rng: Generator) -> None:
        self._analyst, self._game, self._hint, self._rng = analyst, analyst.game, hint, rng
        self._seat, self._limits = request.seat, request.limits

    def _choose(self, state: States, played: Played) -> int:
        game, among = self._game, []
        if has_territory(game) and [name.strip().lower() for name in played.actions[-1:]] == [PASS]:
            among = settlement.replies_to_a_pass(self._analyst, state)
        request = SearchRequest(state, self._limits, time.monotonic())
        *_, (_, answer) = self._analyst.think(
            request, among=[notation.action_named(game, state, n) for n in among]
        )
        return notation.action_named(game, state, answer.action)

    def _show(self, state: States) -> None:
        if picture := self._game.pictures(state)[0].rstrip():
            print(f"\n{picture}\n")

    def _ask(self, state: States) -> int:
        game = self._game
        self._show(state)
        legal = list(notation.legal_by_name(game, state))
        while True:
            try:
                typed = input(
                    f"Your move ({', '.join(legal[:MOST_LISTED])}{', ...' * (len(legal) > MOST_LISTED)}): "
                )
            except EOFError:
                return QUIT
            try:
                return notation.action_named(
                    game, state, typed if typed.strip() or len(legal) > 1 else legal[0]
                )
            except InputError as error:
                word = typed.strip().lower()
                if word in ("quit", "exit", "q"):
                    return QUIT
                if word in ("undo", "u"):
                    return UNDO
                if word in ("hint", "h", "?"):
                    ranked = sorted(self._hint(state).policy.items(), key=lambda item: -item[1])[:3]
                    print("Hint: " + ", ".join(f"{name} {share:.0%}" for name, share in ranked))
                else:
                    print(HELP if word in ("", "help") else f"No: {error}.")

    def play(self, played: Played) -> bool:
        """False if the person leaves."""
        game, you, yours = self._game, self._seat, list[tuple[States, int]]()
        state = notation.unclaimed(game, notation.parse(game, played.setup, played.actions))
        while len(played.actions) < game.longest and (mover := int(game.status(state).mover[0])) != OVER:
            if mover == CHANCE:
                action = int(sample(game.chances(state), self._rng)[0])
            elif mover != you:
                action = self._choose(state, played)
            elif (action := self._ask(state)) == QUIT:
                return False
            elif action == UNDO:
                print("Taken back." if yours else "You have no move to take back.")
                state, count = yours.pop() if yours else (state, len(played.actions))
                del played.actions[count:]
                continue
            else:
                yours.append((state, len(played.actions)))
            played.actions.append(name := notation.names_of(game, state, np.array([action]))[0])
            if mover != you:
                # In a game with secrets, a move may be one. The picture shows what is known of it.
                print(
                    f"{'Chance' if mover == CHANCE else f'Seat {mover}'}: {'moved' if game.hidden else name}"
                )
            state = game.step(state, np.array([action]))
        self._show(state)
        if game.status(state).mover[0] != OVER:
            print(f"A draw: the game is not over after {game.longest} actions.")
            return True
        _score(self._analyst, played)
        if played.dead:
            print(f"Dead: {', '.join(played.dead)}")
        print(
            "Scores: "
            + ", ".join(
                f"{'you' if s == you else f'seat {s}'} {p:g}" for s, p in enumerate(played.scores or ())
            )
        )
        return True


def _games(game: Game, request: Request, rng: Generator) -> list[Played]:
    if request.position is None:
        (starts,) = openings.starts_of(game, 1, rng, request.match_options)
        return [
            Played(openings.setup_of(game, request.match_options) or setup, [])
            for setup in game.setups(starts)
        ]
    if request.match_options:
        raise InputError("--position is one game, so it takes no options for a match")
    try:
        if extensions_of(game).reader and not request.position.lstrip().startswith("{"):
            read = reading.first_game(game, Path(request.position))
            setup, actions = notation.parts_of(game, {"setup": read.setup, "actions": read.actions})
        else:
            setup, actions = notation.parts_of(game, json.loads(request.position))
        if game.status(notation.unclaimed(game, notation.parse(game, setup, actions))).mover[0] == OVER:
            raise InputError("the game is over")
    except (InputError, ValueError, RecursionError) as error:
        raise InputError(
            f"--position{'' if isinstance(error, InputError) else ' is not JSON'}: {error}"
        ) from None
    return [Played(setup, list(actions))]


def _score(analyst: Analyst, played: Played) -> None:
    """If it has ended."""
    state = notation.parse(game := analyst.game, played.setup, played.actions)
    is_over = game.status(state).mover[0] == OVER
    if is_over and has_territory(game) and (settled := settlement.settle(analyst, state)):
        played.scores, played.dead = settled.scores, [*settled.dead]
    elif is_over or len(played.actions) >= game.longest:
        played.scores = final_scores(game, state)[0, : len(played.names)].tolist()


def main(evaluator: LocalEvaluator, request: Request) -> None:
    game, rng = evaluator.game, np.random.default_rng(request.seed)
    games, analyst = _games(game, request, rng), Analyst.local(evaluator, rng)
    if request.seat >= (seats := game.status(notation.parse(game, games[0].setup, [])).players[0]):
        raise InputError(f"--seat must be at most {seats - 1} in this game")
    for played in games:
        played.names = [
            "you" if s == request.seat else f"playmesh version {evaluator.version}" for s in range(seats)
        ]

    def choose(state: States) -> Answer:
        return analyst.answer_all(state, request.limits)[0]

    def hint(state: States) -> Answer:
        return analyst.answer_all(state, Limits(max(request.limits.simulations, USUAL_SIMULATIONS)))[0]

    with recording.to_file(game, request.record) as keep:
        print(f"You are seat {request.seat}, against version {evaluator.version}.")
        try:
            if terminal := extensions_of(game).terminal:
                terminal.play_in_terminal(games, request.seat, choose, hint)
                return
            print(HELP)
            if not all(map(Session(analyst, request, hint, rng).play, games)):
                print("\nLeft the game.")
        finally:  # Ctrl-C included
            for played in games:
                if keep and played.actions:
                    if played.scores is None:
                        _score(analyst, played)
                    keep(played)
