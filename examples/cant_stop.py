"""Can't Stop, by Sid Sackson, for two.

Roll four dice, pair them, and climb the columns of the two sums. At most three columns are climbed in a turn.
Then stop, and keep the progress; or roll again, and lose it all if no sum can be used. Three columns win.

    playmesh up --game cant_stop:CantStop
"""

import itertools
from collections import Counter

import numpy as np

from playmesh.api import CHANCE, OVER, CompiledGame

# Columns are numbered from 0, for the sum 2.
HEIGHTS = np.array([3, 5, 7, 9, 11, 13, 11, 9, 7, 5, 3])
COLUMNS, RUNNERS, GOAL = 11, 3, 3
_ROLLS = Counter(tuple(sorted(dice)) for dice in itertools.product(range(6), repeat=4))
DICE, WAYS = np.array(list(_ROLLS)), np.array(list(_ROLLS.values()))  # chance's 126 outcomes
PAIRINGS = ((0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2))
# A player's actions: climb one column, or two (which may be the same), stop, or roll again.
NONE = -1
CLIMBS = np.array(
    [
        (one, other)
        for other in range(NONE, COLUMNS)
        for one in range(COLUMNS)
        if one <= other or other == NONE
    ]
)
STOP, ROLL = len(CLIMBS), len(CLIMBS) + 1
ROLLING, CLIMBING, DECIDING = range(3)


def rule_of_28(state, rng):
    """Michael Keller's rule. Alone, it needs 10.74 turns on average, as Glenn and Aloi found."""
    if state.phase == CLIMBING:

        def worth(action):
            columns = [column for column in CLIMBS[action] if column != NONE]
            return sum(6 - abs(c - 5) for c in columns) - 6 * sum(not state.climbed[c] for c in set(columns))

        return max(state.legal(), key=worth)
    columns = np.flatnonzero(state.climbed)
    if (state.places[state.seat] + state.climbed == HEIGHTS).sum() >= GOAL:
        return STOP
    count = ((state.climbed[columns] + 1) * (abs(columns - 5) + 1)).sum()
    if len(columns) == RUNNERS:
        sums = columns + 2
        count += 2 * all(sums % 2 == 1) - 2 * all(sums % 2 == 0) + 4 * (all(sums < 8) or all(sums > 6))
    return STOP if count >= 28 else ROLL


class CantStop(CompiledGame, opponents={"rule_of_28": rule_of_28}):
    players, actions, longest = 2, len(DICE), 2000

    places: np.ndarray  # [seat, column]: progress that is kept
    climbed: np.ndarray  # [column]: steps in this turn
    dice: int  # an index of DICE
    seat: int
    phase: int
    won: bool

    def __init__(self):
        self.places, self.climbed = np.zeros((2, COLUMNS), np.int8), np.zeros(COLUMNS, np.int8)
        self.dice, self.seat, self.phase, self.won = 0, 0, ROLLING, False

    def mover(self):
        return OVER if self.won else CHANCE if self.phase == ROLLING else self.seat

    def room(self, column):
        """The steps that the mover may still take in a column."""
        if self.places[1 - self.seat, column] == HEIGHTS[column]:
            return 0
        return HEIGHTS[column] - self.places[self.seat, column] - self.climbed[column]

    def climbs(self):
        free, actions = RUNNERS - np.count_nonzero(self.climbed), []
        for a, b, c, d in PAIRINGS:
            dice = DICE[self.dice]
            low, high = min(dice[a] + dice[b], dice[c] + dice[d]), max(dice[a] + dice[b], dice[c] + dice[d])
            needed = int(self.climbed[low] == 0) + int(self.climbed[high] == 0 and high != low)
            if needed <= free and self.room(low) > (low == high) and self.room(high) > 0:
                actions.append(COLUMNS + high * (high + 1) // 2 + low)
                continue
            for column in (low, high):
                if self.room(column) > 0 and (free or self.climbed[column]):
                    actions.append(column)
        return [action for at, action in enumerate(actions) if actions.index(action) == at]

    def legal(self):
        if self.phase == ROLLING:
            return list(range(len(DICE)))
        return self.climbs() if self.phase == CLIMBING else [STOP, ROLL]

    def chance_weight(self, outcome):
        return WAYS[outcome]

    def play(self, action):
        if self.phase == ROLLING:
            self.dice, self.phase = action, CLIMBING
            if len(self.climbs()) == 0:
                self.end_turn()
        elif action == STOP:
            self.places[self.seat] += self.climbed
            self.won = (self.places[self.seat] == HEIGHTS).sum() >= GOAL
            self.end_turn()
        elif action == ROLL:
            self.phase = ROLLING
        else:
            for column in CLIMBS[action]:
                if column != NONE:
                    self.climbed[column] += 1
            self.phase = DECIDING

    def end_turn(self):
        self.climbed[:] = 0
        self.seat, self.phase = 1 - self.seat, ROLLING

    def features(self):
        """Eight numbers for each column; then which climbs the dice allow."""
        row = np.zeros(8 * COLUMNS + len(CLIMBS), np.float32)
        for column, height in enumerate(HEIGHTS):
            own, other, steps = (
                self.places[self.seat, column],
                self.places[1 - self.seat, column],
                self.climbed[column],
            )
            numbers = (own / height, other / height, (own + steps) / height, 4 * steps / height)
            flags = (steps > 0, own == height, other == height, own + steps == height)
            for at in range(4):
                row[8 * column + at], row[8 * column + 4 + at] = numbers[at], flags[at]
        if self.phase == CLIMBING:
            for action in self.climbs():
                row[8 * COLUMNS + action] = 1
        return row

    def scores(self):
        return self.seat, 1 - self.seat

    def action_name(self, action):
        if self.phase == ROLLING:
            return "".join(str(die + 1) for die in DICE[action])
        if self.phase == DECIDING:
            return "stop" if action == STOP else "roll"
        return "+".join(str(column + 2) for column in CLIMBS[action] if column != NONE)

    def picture(self):
        rows = {
            "column": np.arange(COLUMNS) + 2,
            "height": HEIGHTS,
            "seat 0": self.places[0],
            "seat 1": self.places[1],
            "this turn": self.climbed,
        }
        return "\n".join(
            f"{name:10}" + "".join(f"{number:3}" for number in row) for name, row in rows.items()
        )
