"""Go. Seat 0 is black. `position` has the rules; here is what is learned, and what people see."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from playmesh.api import (
    Array,
    Drawing,
    Played,
    Target,
    WithDrawing,
    WithPlainTargets,
    WithRandomSetup,
    WithRecordReader,
)
from playmesh.games.go import drawing, features, setups
from playmesh.games.go.board import BLACK, COLUMNS, EMPTY, owners
from playmesh.games.go.position import Position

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


class Go(Position, WithDrawing, WithPlainTargets, WithRandomSetup, WithRecordReader, defaults=DEFAULTS):
    def random_setup(self, rng: Generator) -> Mapping[str, Any]:
        return setups.drawn(self.size, self.komi, rng)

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

    def record_format(self) -> str:
        return "sgf"

    def record_of(self, played: Played) -> str:
        from playmesh.games.go import records

        return records.as_sgf(played, self)

    def read_record(self, data: bytes, most_moves: int | None = None) -> Played:
        from playmesh.games.go import records

        return records.from_sgf(data, self, most_moves)

    def record_end(self, text: str, start: int) -> int | None:
        from playmesh.games.go import records

        return records.end_of_game(text, start)

    def drawing(self, seat: int) -> Drawing:
        return drawing.of(self)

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
