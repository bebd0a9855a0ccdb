"""The course of one game by its rules, and what a person may see of it."""

from typing import Any

import numpy as np
from cachetools import LRUCache

from playmesh.errors import InputError
from playmesh.records import notation
from playmesh.rules.adapter import drawing_of, drawn_by
from playmesh.rules.base import CHANCE, OVER, Game, States
from playmesh.rules.extensions import Played, extensions_of
from playmesh.rules.moves import final_scores, legal_moves_of
from playmesh.rules.territory import has_territory
from playmesh.web.tables import Table

MOST_STATES = 20_000  # that are remembered, over all games

Step = tuple[States, int]  # with its mover


class Replays:
    """A game that has grown by a move costs only that move."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._known = LRUCache[tuple[str, tuple[str, ...]], list[Step]](
            max(MOST_STATES, game.longest + 1), len
        )

    def course(self, table: Table) -> "Course":
        game, setup, actions = self._game, repr(table.setup), table.actions
        if len(actions) > game.longest:
            raise InputError(f"the game has {len(actions):,} actions, and the limit is {game.longest:,}")
        steps = [*(self._known.get((setup, actions)) or self._known.get((setup, actions[:-1])) or [])]
        for count in range(len(steps), len(actions) + 1):
            if not count or extensions_of(game).parser:
                state = notation.parse(game, table.setup, actions[:count])
            else:
                steps[-1] = self._step(notation.unclaimed(game, steps[-1][0]))
                state, _ = notation.after(game, steps[-1][0], actions[count - 1 : count], count - 1)
            steps.append(self._step(state))
        self._known[setup, actions] = steps
        return Course(game, table, steps)

    def _step(self, state: States) -> Step:
        return state, int(legal_moves_of(self._game, state).mover[0])


class Course:
    def __init__(self, game: Game, table: Table, steps: list[Step]) -> None:
        self.game, self.table = game, table
        self.states, self.movers = [state for state, _ in steps], [mover for _, mover in steps]
        self.has_ended = self.movers[-1] == OVER  # by the rules
        if table.resigned is not None or len(table.actions) >= game.longest:
            self.movers[-1] = OVER
        self.mover, self._drawn = self.movers[-1], drawn_by(game)
        self.players = int(legal_moves_of(game, self.states[0]).players[0])
        self.keeps_secrets = game.hidden and table.seat is not None
        self.shows_actions = not self.keeps_secrets or bool(self._drawn and self._drawn.shows_actions())
        # The turns that the person can step to. Even the number of other seats' actions can be a secret.
        turns = range(len(self.movers))
        self.stops = [
            t for t in turns if self.shows_actions or self.movers[t] == table.seat or t == turns[-1]
        ]
        drawing = drawing_of(game, self.states[0], table.seat or 0)
        named = [*(drawing.seats.items() if drawing else ())]
        self.seats = [*named, *((f"Seat {seat}", "") for seat in range(len(named), self.players))][
            : self.players
        ]

    def turn_at(self, at: int | None) -> int:
        return self.stops[-1 if at is None else min(at, len(self.stops) - 1)]

    def is_theirs(self, turn: int) -> bool:
        """Whether the person is to move then."""
        return self.movers[turn] >= 0 and self.table.seat in (None, self.movers[turn])

    def may_ask(self, turn: int) -> bool:
        return self.is_theirs(turn) if self.keeps_secrets else self.movers[turn] >= 0

    def position(self, turn: int) -> dict[str, Any]:
        return {"setup": self.table.setup, "actions": self.table.actions[:turn]}

    @property
    def is_unsettled(self) -> bool:
        return (
            self.has_ended and has_territory(self.game) and not self.table.scores and bool(self.table.actions)
        )

    @property
    def is_waiting(self) -> bool:
        """For an opponent, for chance, or for the count."""
        return self.is_unsettled if self.mover == OVER else not self.is_theirs(-1)

    @property
    def is_revealed(self) -> bool:
        """A finished game's record gives its secrets away, so it cannot be played on."""
        return self.keeps_secrets and self.mover == OVER

    @property
    def may_download(self) -> bool:
        return not self.keeps_secrets or self.is_revealed

    @property
    def undone(self) -> int | None:
        """The turn that an undo leads to."""
        if self.is_revealed:
            return None
        if self.table.resigned is not None:
            return len(self.table.actions)
        return max(filter(self.is_theirs, range(len(self.table.actions))), default=None)

    def played(self) -> Played:
        table, scores = self.table, self.table.scores
        if self.mover == OVER and not scores and table.resigned is None:
            scores = final_scores(self.game, self.states[-1])[0, : self.players].tolist()
        opponent = f"playmesh level {table.level}"
        names = (
            []
            if table.seat is None
            else ["you" if s == table.seat else opponent for s in range(self.players)]
        )
        return Played(table.setup, [*table.actions], scores, table.resigned, names, table.dead)

    def _result(self) -> str:
        table, scores = self.table, self.played().scores
        names = ["You" if seat == table.seat else name for seat, (name, _) in enumerate(self.seats)]
        if table.resigned is not None:
            return f"{names[table.resigned]} resigned."
        if not (self.has_ended and scores):
            return f"A draw: the game is not over after {self.game.longest} actions."
        worth = np.array(table.scores or self.game.values(self.states[-1])[0, : self.players])
        winners = [names[seat] for seat in np.flatnonzero(worth == worth.max())]
        verdict = f"{' and '.join(winners)} won." if len(winners) < self.players else "A draw."
        points = ", ".join(f"{name} {score:g}" for name, score in zip(names, scores, strict=True))
        return f"{verdict if self.players > 1 else 'The game is over.'} Scores: {points}."

    def _scene(self, turn: int) -> dict[str, Any]:
        game, seat = self.game, self.table.seat
        viewer = seat if seat is not None else max(self.movers[turn], 0) * game.hidden
        if drawing := drawing_of(game, self.states[turn], viewer):
            return {"drawing": {"box": drawing.box, "marks": [*map(vars, drawing.marks)]}}
        if self.keeps_secrets:  # a picture shows what its mover sees
            turn = max(filter(self.is_theirs, range(turn + 1)), default=-1)
        return {"picture": game.pictures(self.states[turn])[0].rstrip() if turn >= 0 else ""}

    def _move(self, name: str) -> dict[str, Any]:
        return {"name": name, "cells": self._drawn.clicks(name) if self._drawn else []}

    def view(self, at: int | None) -> dict[str, Any]:
        """All that the browser is sent of the game."""
        table, turn = self.table, self.turn_at(at)
        at, is_last = self.stops.index(turn), turn == self.stops[-1]
        legal = notation.legal_by_name(self.game, self.states[turn]) if self.may_ask(turn) else {}
        mover = self.movers[turn] if self.shows_actions or self.is_theirs(turn) else CHANCE
        is_decided = self.mover == OVER and not self.is_unsettled
        return {
            **table.model_dump(include={"seat", "level", "version"}),
            **self._scene(turn),
            "at": at,
            "last": len(self.stops) - 1,
            "seats": [{"name": name, "colour": colour} for name, colour in self.seats],
            "hidden": self.game.hidden,
            "mover": mover if mover >= 0 else None,
            "moves": [{"seat": self.movers[t], "name": table.actions[t]} for t in self.stops[:-1]],
            "latest": self._move(table.actions[turn - 1])["cells"] if turn and self.shows_actions else [],
            "legal": [*map(self._move, legal)],
            "may_move": self.is_theirs(turn) and not self.is_revealed,
            "may_undo": self.undone is not None,
            "may_download": self.may_download,
            "waiting": self.is_waiting,
            "result": self._result() if is_decided else None,
            "dead": table.dead if is_last else [],
        }
