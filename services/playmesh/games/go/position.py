"""The rules of Go: area scoring and positional superko. Points are numbered from A1 by rows."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from playmesh.api import (
    OVER,
    Array,
    CompiledGame,
    InputError,
    WithChoices,
    WithEndingHint,
    WithSetup,
    WithTerritory,
    WithTolerance,
)
from playmesh.games.go import features, setups
from playmesh.games.go.bitboards import beside, lowest, playable, point_of, stones_of
from playmesh.games.go.board import (
    BLACK,
    EDGE,
    EMPTY,
    WHITE,
    Geometry,
    find_groups,
    join_groups,
    owners,
    vertex,
)
from playmesh.games.go.wide import Wide

SIGNS = np.array([0, 1, -1], np.int8)  # by colour


class Position(CompiledGame, WithChoices, WithEndingHint, WithSetup, WithTerritory, WithTolerance):
    players = 2

    # By point. One more stands for all that is off the board, and as an action it is the pass.
    stones: Array
    group: Array  # a stone's, named by its first point
    liberties: Array  # by group
    vacated: Array  # the colours that have been captured there, as bits
    seen: Array  # a ring of the hashes of the positions so far
    positions: int
    hash: np.int64
    frame: int  # the symmetry that takes the board back to how the hashes see it
    komi: float
    cleans_up: bool  # whether its players must not pass while the board is disputed
    turn: int  # a setup's stones count too
    passes: int  # in a row
    last: int
    before_last: int

    def __init__(
        self,
        size: Annotated[int, Field(ge=5, le=19)] = 9,
        komi: Annotated[float, Field(ge=-150, le=150, multiple_of=0.5)] = 7.5,
    ) -> None:
        self.size, self.komi, self.points = size, float(komi), size * size
        self.neighbours, self.diagonals, self.images, self.frames, self.keys = Geometry.of(size)
        self.board = Wide(sum(2**size - 1 << (size + 1) * row for row in range(size)))  # as a bitboard
        self.actions, self.longest = self.points + 1, 3 * self.points
        self.board_shape, self.symmetries = (features.PLANES, size, size), self.images[1:].tolist()
        self.stones, self.vacated = np.zeros(self.actions, np.int8), np.zeros(self.actions, np.int8)
        self.group, self.liberties = np.zeros(self.actions, np.int16), np.zeros(self.actions, np.int16)
        self.stones[self.points] = EDGE
        self.seen, self.positions, self.hash = np.zeros(self.longest, np.int64), 0, np.int64(0)
        self.frame, self.turn, self.passes, self.last, self.before_last = 0, 0, 0, self.points, self.points
        self.cleans_up = False

    def set_up(self, setup: Mapping[str, Any]) -> None:
        self.komi, self.stones[: self.points], seat = setups.read(setup, self.size, self.komi)
        placed = np.flatnonzero(self.stones[: self.points])
        self.turn = len(placed) + (len(placed) + seat) % 2
        if not len(placed):
            return
        find_groups(self.stones, self.neighbours, self.group, self.liberties)
        for point in placed.tolist():
            if not self.liberties[self.group[point]]:
                raise InputError(f"the setup leaves {self.action_name(point)} with no liberty")
            self.hash ^= self.key(self.stones[point], point)
        self.seen[0], self.positions = self.hash, 1

    @property
    def colour(self) -> int:
        return BLACK + self.turn % 2

    def mover(self) -> int:
        return OVER if self.passes == 2 else self.turn % 2

    def legal(self) -> Array:
        return self.listed(False)

    def choices(self) -> Array:
        """No filling of one's own eyes, and no early pass. That keeps even random games short and decided."""
        if self.turn >= self.longest - 2:  # so that a game which drags on is still scored
            return np.full(1, self.points, np.int64)
        return self.listed(True)

    def may_end(self, action: int) -> bool:
        return action == self.points

    def listed(self, is_picky: bool) -> Array:
        moves, count = np.empty(self.actions, np.int64), 0
        stones = stones_of(self)
        left = playable(self, stones)
        enclosed = left & ~beside(stones.empty | stones.theirs | stones.in_atari, self.size + 1)
        while is_picky and enclosed:
            move = lowest(enclosed)
            enclosed ^= move
            left ^= move if self.is_true_eye(point_of(move, self.size)) else move & 0
        for line in range(self.size):
            for column in range(self.size):  # with no branch: a point that is not listed is written over
                moves[np.uint64(count)] = line * self.size + column
                count += int(left & 2**self.size - 1) >> column & 1
            left >>= self.size + 1
        moves[count] = self.points
        may_pass = not is_picky or count == 0 or self.passes > 0 or 2 * self.turn >= self.points
        if is_picky and self.cleans_up and self.is_disputed(moves[:count]):
            may_pass = False
        return moves[: count + may_pass]

    def is_disputed(self, moves: Array) -> bool:
        """Whether one of them is on a neutral point, and surely not a self-atari, as it is in a seki."""
        area = owners(self.stones, self.neighbours)
        for point in moves:
            free = 0
            for side in range(4):
                near = self.neighbours[point, side]
                is_strong = self.stones[near] == self.colour and self.liberties[self.group[near]] > 2
                free += int(self.stones[near] == EMPTY) + 2 * int(is_strong)
            if area[point] == EMPTY and (free > 1 or self.captures(point)):
                return True
        return False

    def tolerated(self) -> list[int]:
        """What other rules allow: any repetition but the retaking of a ko, and the suicide of a group."""
        found = []
        for point in np.flatnonzero(self.stones == EMPTY).tolist():
            if not self.is_legal(point):
                (after := self.copy()).play(point)
                earlier = self.seen[(self.positions - 2) % len(self.seen)]
                is_ko = self.last != self.points and after.stones[point] != EMPTY and after.hash == earlier
                found += [] if is_ko or after.hash == self.hash else [point]
        return found

    def is_legal(self, point: int) -> bool:
        """For one point, this is far quicker than `legal`."""
        for side in range(4 if self.stones[point] == EMPTY else 0):
            near = self.neighbours[point, side]
            stone, in_atari = self.stones[near], self.liberties[self.group[near]] == 1
            if stone == EMPTY or (stone != EDGE and (stone == self.colour) != in_atari):
                return not (self.vacated[point] & self.colour and self.repeats(point))
        return False

    def captures(self, point: int) -> bool:
        found = False
        for side in range(4):
            near = self.neighbours[point, side]
            found |= (self.stones[near] == BLACK + WHITE - self.colour) & (
                self.liberties[self.group[near]] == 1
            )
        return found

    def key(self, colour: int, point: int) -> np.int64:
        return np.int64(self.keys[colour, self.images[self.frame, point]])

    def repeats(self, point: int) -> bool:
        after, other = self.hash ^ self.key(self.colour, point), BLACK + WHITE - self.colour
        for side in range(4 if self.captures(point) else 0):
            near = self.neighbours[point, side]
            is_taken = (self.stones[near] == other) & (self.liberties[self.group[near]] == 1)
            for earlier in range(side):
                twin = self.neighbours[point, earlier]
                is_taken &= (self.stones[twin] != other) | (self.group[twin] != self.group[near])
            for stone in range(self.group[near], self.points if is_taken else 0):
                if (self.stones[stone] == other) & (self.group[stone] == self.group[near]):
                    after ^= self.key(other, stone)
        found = False
        for age in range(np.uint64(min(self.positions, len(self.seen)))):  # unsigned, to be vectorised
            found |= self.seen[age] == after
        return found

    def is_true_eye(self, point: int) -> bool:
        """Of a point that the mover's stones enclose."""
        hostile, at_edge = 0, False
        for side in range(4):
            corner = self.stones[self.diagonals[point, side]]
            hostile, at_edge = hostile + (corner == BLACK + WHITE - self.colour), at_edge | (corner == EDGE)
        return hostile + at_edge < 2

    def play(self, action: int) -> None:
        if action != self.points:
            own, other, captures = self.colour, BLACK + WHITE - self.colour, self.captures(action)
            for side in range(4):
                near = self.neighbours[action, side]
                if self.stones[near] == other and self.liberties[self.group[near]] == 1:
                    self.remove(self.group[near], other)
            self.stones[action] = own
            self.hash ^= self.key(own, action)
            if captures:
                find_groups(self.stones, self.neighbours, self.group, self.liberties)
            else:
                join_groups(self.stones, self.neighbours, self.group, self.liberties, action)
            if self.liberties[self.group[action]] == 0:  # a suicide, which is only tolerated
                self.remove(self.group[action], own)
                find_groups(self.stones, self.neighbours, self.group, self.liberties)
            self.seen[self.positions % len(self.seen)] = self.hash
            self.positions += 1
        self.passes = self.passes + 1 if action == self.points else 0
        self.turn, self.last, self.before_last = self.turn + 1, action, self.last

    def remove(self, group: int, colour: int) -> None:
        for point in range(group, self.points):
            if (self.stones[point] == colour) & (self.group[point] == group):
                self.stones[point] = EMPTY
                self.vacated[point] |= colour
                self.hash ^= self.key(colour, point)

    def scores(self) -> tuple[float, float]:
        """Every stone on the board counts as alive."""
        area = owners(self.stones, self.neighbours)
        return float((area == BLACK).sum()), float((area == WHITE).sum()) + self.komi

    def transform(self, symmetry: int) -> None:
        image, stones, vacated = self.images[symmetry + 1], self.stones.copy(), self.vacated.copy()
        for point in range(self.points):
            self.stones[image[point]], self.vacated[image[point]] = stones[point], vacated[point]
        self.last, self.before_last = int(image[self.last]), int(image[self.before_last])
        self.frame = int(self.frames[self.frame, symmetry + 1])
        find_groups(self.stones, self.neighbours, self.group, self.liberties)

    def action_name(self, action: int) -> str:
        return "pass" if action == self.points else vertex(action, self.size)

    def occupants(self) -> Array:
        return np.asarray(SIGNS[self.stones[: self.points]])

    def ownership(self) -> Array:
        return np.asarray(SIGNS[owners(self.stones, self.neighbours)])

    def play_out(self) -> None:
        self.passes, self.cleans_up = 0, True
        self.turn -= 2 * max((self.turn - 3 * self.points // 2) // 2, 0)  # so that the cap leaves time for it

    def remove_dead(self, expected: Array) -> None:
        kept, groups = expected * self.occupants(), self.group[: self.points]
        is_stone = self.stones[: self.points] != EMPTY
        for group in np.unique(groups[is_stone]):
            if kept[members := is_stone & (groups == group)].mean() < 0:
                self.stones[: self.points][members] = EMPTY
        find_groups(self.stones, self.neighbours, self.group, self.liberties)
