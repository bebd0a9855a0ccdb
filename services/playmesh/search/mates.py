"""The shortest forced win within a number of moves, by trying everything. It needs no network."""

import itertools
from collections.abc import Callable

import numpy as np

from playmesh.rules.base import OVER, Array, Game, States
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves
from playmesh.rules.moves import legal_moves_of
from playmesh.search import endings
from playmesh.search.tree import SURE

AT_ONCE = 512  # positions whose children are held, at each depth
MOST_MOVES = 32


class _Stopped(Exception):
    pass


class MateSearch:
    """For two seats that take turns, with no chance and nothing hidden."""

    def __init__(self, game: Game, is_stopped: Callable[[int], bool]) -> None:
        """`is_stopped` hears how many positions have been looked at."""
        self._game, self._is_stopped, self.nodes = game, is_stopped, 0

    def line(self, state: States, legal_moves: LegalMoves, moves: int) -> list[int] | None:
        """With the longest defence. Empty if there is no such win, and None if the search was stopped."""
        try:
            for plies in range(1, 2 * min(moves, MOST_MOVES), 2):
                if (first := int(self._succeeding(state, legal_moves, plies)[0])) != NO_ACTION:
                    break
            else:
                return [] if moves <= MOST_MOVES else None
        except _Stopped:
            return None
        line, self._is_stopped = [first], lambda _: False
        for left in range(plies - 1, 0, -1):
            legal_moves = legal_moves_of(self._game, state := self._game.step(state, np.array(line[-1:])))
            # The best defence is one that would have been enough, had the attacker a move less.
            plies = left if left % 2 else left - 2
            line.append(
                int(self._succeeding(state, legal_moves, plies)[0] if plies else legal_moves.moves[0, 0])
            )
        return line

    def _succeeding(self, states: States, legal_moves: LegalMoves, plies: int) -> Array:
        """An action that wins within an odd number of `plies`, or survives an even one; or NO_ACTION."""
        found = np.full(len(states), NO_ACTION)
        for first in range(0, len(states), AT_ONCE):
            if self._is_stopped(self.nodes):
                raise _Stopped
            part = np.arange(first, min(first + AT_ONCE, len(states)))
            found[part] = self._in_part(states.take(part), legal_moves.take(part), plies)
        return found

    def _in_part(self, states: States, legal_moves: LegalMoves, plies: int) -> Array:
        game, found, attacks = self._game, np.full(len(states), NO_ACTION), plies % 2 == 1
        owners, slots = np.nonzero(legal_moves.legal)
        self.nodes += len(owners)
        if plies == 1:
            if ends := endings.best(game, states, legal_moves, np.arange(len(states))):
                wins = ends.wins()
                found[wins.owner] = legal_moves.moves[wins.owner, wins.slot]
            return found
        actions, movers = legal_moves.moves[owners, slots].astype(np.int64), legal_moves.mover[owners]
        replies = legal_moves_of(game, children := game.step(states.take(owners), actions))
        is_won, is_open = np.zeros(len(owners), bool), replies.mover == 1 - movers
        if len(over := np.flatnonzero(replies.mover == OVER)):
            attackers = movers[over] if attacks else 1 - movers[over]
            is_won[over] = game.values(children.take(over))[np.arange(len(over)), attackers] >= SURE
        done = ~is_open & (is_won == attacks)
        found[owners[done]] = actions[done]
        # Moves that leave few replies, such as checks, come first. One that succeeds spares all the others.
        order = np.lexsort((replies.legal.sum(axis=1), owners))
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        for low, high in itertools.pairwise([0, *2 ** np.arange(int(ranks.max()).bit_length() + 1)]):
            tried = order[(low <= ranks) & (ranks < high)]
            if len(tried := tried[is_open[tried] & (found[owners[tried]] == NO_ACTION)]):
                done = tried[
                    self._succeeding(children.take(tried), replies.take(tried), plies - 1) == NO_ACTION
                ]
                found[owners[done]] = actions[done]
        return found
