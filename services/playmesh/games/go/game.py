"""Go, with area scoring and positional superko. Points are numbered from A1 by rows. Seat 0 is black."""

import math
from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from playmesh.api import (
    OVER,
    Array,
    CompiledGame,
    Played,
    Target,
    WithChoices,
    WithEndingHint,
    WithPlainTargets,
    WithRecords,
)
from playmesh.games.go import features
from playmesh.games.go.board import (
    BLACK,
    COLUMNS,
    EDGE,
    EMPTY,
    WHITE,
    Geometry,
    find_groups,
    join_groups,
    owners,
)
from playmesh.games.go.wide import Wide

SCORE_SHARE = 0.3  # of the value; the rest is for winning
DEFAULTS = {
    "network.name": "board",
    "search.simulations": 16,
    "selfplay.processes": "auto",
    "selfplay.random_moves": 0.01,
    "selfplay.fast_moves": 0.0,
    "selfplay.opening_moves": 4,
    "selfplay.resign": "hurry",
    "selfplay.cache_mb": 32,
    "trainer.replay_ratio": 3,
    "trainer.batch": 256,
    "trainer.window": 120_000,
    "trainer.window_share": 0.15,
    "arena.simulations": 0,  # with a search, it could afford too few games to tell versions apart
}


class Go(CompiledGame, WithChoices, WithEndingHint, WithPlainTargets, WithRecords, defaults=DEFAULTS):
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
    turn: int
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
        for point in range(self.points):
            if self.is_legal(point) and not (is_picky and self.is_eye(point)):
                moves[count] = point
                count += 1
        moves[count] = self.points
        may_pass = not is_picky or count == 0 or self.passes > 0 or 2 * self.turn >= self.points
        return moves[: count + may_pass]

    def is_legal(self, point: int) -> bool:
        if self.stones[point] != EMPTY:
            return False
        for side in range(4):
            near = self.neighbours[point, side]
            stone, in_atari = self.stones[near], self.liberties[self.group[near]] == 1
            if stone == EMPTY or (stone != EDGE and (stone == self.colour) != in_atari):
                return not self.repeats(point)
        return False

    def captures(self, point: int) -> bool:
        found = False
        for side in range(4):
            near = self.neighbours[point, side]
            found |= (self.stones[near] == BLACK + WHITE - self.colour) & (
                self.liberties[self.group[near]] == 1
            )
        return found

    def is_captured(self, stone: int, by: int) -> bool:
        if self.stones[stone] == BLACK + WHITE - self.colour and self.liberties[self.group[stone]] == 1:
            for side in range(4):
                near = self.neighbours[by, side]
                if self.stones[near] == self.stones[stone] and self.group[near] == self.group[stone]:
                    return True
        return False

    def key(self, colour: int, point: int) -> np.int64:
        return np.int64(self.keys[colour, self.images[self.frame, point]])

    def repeats(self, point: int) -> bool:
        if not self.vacated[point] & self.colour:  # only a position that had this stone can come back
            return False
        after = self.hash ^ self.key(self.colour, point)
        for stone in range(self.points if self.captures(point) else 0):
            if self.is_captured(stone, point):
                after ^= self.key(self.stones[stone], stone)
        found = False
        for earlier in self.seen[: self.positions]:
            found |= earlier == after
        return found

    def is_eye(self, point: int) -> bool:
        """A true one of the mover's, with no neighbour in atari."""
        hostile, at_edge = 0, False
        for side in range(4):
            near, corner = self.neighbours[point, side], self.stones[self.diagonals[point, side]]
            if self.stones[near] != EDGE and (
                self.stones[near] != self.colour or self.liberties[self.group[near]] == 1
            ):
                return False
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
            self.seen[self.positions % len(self.seen)] = self.hash
            self.positions += 1
            if captures:
                find_groups(self.stones, self.neighbours, self.group, self.liberties)
            else:
                join_groups(self.stones, self.neighbours, self.group, self.liberties, action)
        self.passes = self.passes + 1 if action == self.points else 0
        self.turn, self.last, self.before_last = self.turn + 1, action, self.last

    def remove(self, group: int, colour: int) -> None:
        for point in range(group, self.points):
            if self.stones[point] == colour and self.group[point] == group:
                self.stones[point] = EMPTY
                self.vacated[point] |= colour
                self.hash ^= self.key(colour, point)

    def scores(self) -> tuple[float, float]:
        """Every stone on the board counts as alive."""
        area = owners(self.stones, self.neighbours)
        return float((area == BLACK).sum()), float((area == WHITE).sum()) + self.komi

    def lead(self) -> float:
        """Black's, squeezed to within 1."""
        black, white = self.scores()
        return math.tanh((black - white) / (2 * self.size))

    def values(self) -> tuple[float, float]:
        lead = self.lead()
        value = (1 - SCORE_SHARE) * float(np.sign(lead)) + SCORE_SHARE * lead
        return value, -value

    def features(self) -> Array:
        return features.of(self)

    def targets(self) -> Mapping[str, Target]:
        return {"ownership": Target(self.points, 4.0, self.images[1:, :-1].tolist()), "score": Target(1)}

    def target_values(self, end: Self) -> Array:
        area, numbers = owners(end.stones, self.neighbours), np.empty(self.points + 1, np.float32)
        for point in range(self.points):
            numbers[point] = 0 if area[point] == EMPTY else 1 if area[point] == self.colour else -1
        numbers[self.points] = end.lead() * (1 if self.colour == BLACK else -1)
        return numbers

    def transform(self, symmetry: int) -> None:
        image, stones, vacated = self.images[symmetry + 1], self.stones.copy(), self.vacated.copy()
        for point in range(self.points):
            self.stones[image[point]], self.vacated[image[point]] = stones[point], vacated[point]
        self.last, self.before_last = int(image[self.last]), int(image[self.before_last])
        self.frame = int(self.frames[self.frame, symmetry + 1])
        find_groups(self.stones, self.neighbours, self.group, self.liberties)

    def action_name(self, action: int) -> str:
        return "pass" if action == self.points else f"{COLUMNS[action % self.size]}{action // self.size + 1}"

    def record_format(self) -> str:
        return "sgf"

    def record_of(self, played: Played) -> str:
        from playmesh.games.go import records

        return records.as_sgf(played, self.size, self.komi)

    def picture(self) -> str:
        letters, lines = "   " + " ".join(COLUMNS[: self.size]), []
        for row in reversed(range(self.size)):
            marks = list(
                "".join(f" {'.XO'[stone]}" for stone in self.stones[row * self.size :][: self.size]) + " "
            )
            if self.last // self.size == row:
                marks[2 * (self.last % self.size)], marks[2 * (self.last % self.size) + 2] = "()"
            lines.append(f"{row + 1:2}{''.join(marks)}".rstrip())
        return "\n".join([letters, *lines, f"X is black, and O is white, who gets {self.komi:g} points."])
