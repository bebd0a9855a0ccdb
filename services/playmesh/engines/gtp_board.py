"""The game as GTP sees it. Either colour may move at any time, and play may go on after two passes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from playmesh.errors import InputError
from playmesh.records import notation
from playmesh.rules.base import OVER, Game, States

PASS = "pass"
MAX_MOVES = 2000


class Board(NamedTuple):
    """Immutable, so that a command which fails changes nothing."""

    game: Game
    state: States
    actions: tuple[str, ...] = ()  # as the game has them, with the passes that GTP leaves out
    before_pass: "Board | None" = None  # if the last action was one
    earlier: "Board | None" = None  # what `undo` goes back to
    moves: int = 0  # that the controller has told of
    turn: int = 0  # the colour that would move next

    @classmethod
    def empty(cls, game: Game) -> "Board":
        return cls(game, game.start(1, np.random.default_rng(0)))

    @property
    def mover(self) -> int:
        return int(self.game.status(self.state).mover[0])

    def _after(self, name: str) -> "Board":
        state, (action,) = notation.after(self.game, self.state, [name])
        (name,) = notation.names_of(self.game, self.state, np.array([action]))
        return Board(self.game, state, (*self.actions, name), self if name == PASS else None)

    def for_colour(self, colour: int) -> "Board | None":
        """With that colour to move, if the rules allow it."""
        board = self
        if board.mover == OVER and board.before_pass and board.before_pass.before_pass:
            board = board.before_pass
        if (
            board.mover == 1 - colour
            and board.before_pass
            and PASS in notation.legal_by_name(self.game, board.state)
        ):
            return board.before_pass  # a second pass would end the game
        if board.mover == 1 - colour and PASS in notation.legal_by_name(self.game, board.state):
            board = board._after(PASS)
        return board if board.mover == colour else None

    def play(self, colour: int, vertex: str) -> "Board":
        """Raises InputError for an illegal move."""
        if self.moves >= MAX_MOVES:
            raise InputError(f"a game may have {MAX_MOVES} moves")
        # A pass out of turn, or after the end, changes nothing.
        board = self if vertex.lower() == PASS and self.mover != colour else None
        if board is None:
            if (board := self.for_colour(colour)) is None:
                raise InputError("that colour cannot move now")
            board = board._after(vertex)
        return board._replace(earlier=self, moves=self.moves + 1, turn=1 - colour)

    def set_up(self, stones: Sequence[tuple[int, str]]) -> "Board":
        """Stones that `undo` cannot take back."""
        board = self
        for colour, vertex in stones:
            board = board.play(colour, vertex)
        return board._replace(earlier=None)
