"""The game as GTP sees it. Either colour may move at any time, and play may go on after two passes."""

from typing import Any, NamedTuple

import numpy as np

from playmesh.errors import InputError
from playmesh.matches.gtp import COLOURS
from playmesh.records import notation
from playmesh.rules.base import OVER, Game, States
from playmesh.rules.territory import PASS, has_territory, pieces

MAX_MOVES = 2000


class Board(NamedTuple):
    """Immutable, so that a command which fails changes nothing."""

    game: Game
    setup: Any
    state: States
    actions: tuple[str, ...] = ()  # as the game has them, with the passes that GTP leaves out
    before_pass: "Board | None" = None  # if the last action was one
    earlier: "Board | None" = None  # what `undo` goes back to
    moves: int = 0  # that the controller has told of
    turn: int = 0  # the colour that would move next
    last: str = ""  # the vertex that it was last told of

    @classmethod
    def at_start(cls, game: Game, setup: Any = None) -> "Board":
        state = notation.parse(game, setup, [])
        return cls(game, setup, state, turn=max(int(game.status(state).mover[0]), 0))

    @property
    def mover(self) -> int:
        return int(self.game.status(self.state).mover[0])

    def _after(self, name: str) -> "Board":
        state, (action,) = notation.after(self.game, self.state, [name])
        (name,) = notation.names_of(self.game, self.state, np.array([action]))
        return Board(self.game, self.setup, state, (*self.actions, name), self if name == PASS else None)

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
            try:
                board = board._after(vertex)
            except InputError:
                if not (self.has_passed(1 - colour) and has_territory(self.game)):
                    raise
                # Two passes lift the ban on a ko, but `for_colour` has taken them back.
                board = self._afresh(colour)._after(vertex)
        return board._replace(earlier=self, moves=self.moves + 1, turn=1 - colour, last=vertex)

    def has_passed(self, colour: int) -> bool:
        """Whether that is the last thing that the controller told of."""
        return self.last.lower() == PASS and self.turn == 1 - colour

    def _afresh(self, mover: int) -> "Board":
        """The same stones, with no history."""
        stones = pieces(self.game, self.state)
        setup = {name: [at for at in stones if stones[at] == seat] for seat, name in enumerate(COLOURS)}
        return Board.at_start(
            self.game, {**setup, "komi": (self.setup or {}).get("komi"), "mover": COLOURS[mover]}
        )

    def with_setup(self, **changes: Any) -> "Board":
        """The same moves, from another start."""
        board, told = self, []
        while board.earlier:
            told.append((1 - board.turn, board.last))
            board = board.earlier
        board = Board.at_start(self.game, {**(board.setup or {}), **changes})
        for colour, vertex in reversed(told):
            board = board.play(colour, vertex)
        return board
