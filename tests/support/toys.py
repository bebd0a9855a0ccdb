"""Small games in plain NumPy, and stand-in networks for the search."""

import numpy as np

from playmesh.games.blob.game import Blob
from playmesh.learning import examples
from playmesh.networks.registry import PRESETS
from playmesh.rules.base import CHANCE, OVER, Game, Shape, Status
from playmesh.rules.legal_moves import by_slot
from playmesh.rules.moves import advance, random_actions
from playmesh.search.evaluator import Prediction
from playmesh.search.search import Search

NETWORKS = [*PRESETS, *Blob.__declaration__.networks]


class Toy(Game):
    def values(self, states):
        return self.scores(states)

    def encode(self, states):
        return states.view(np.uint8).reshape(len(states), -1)


class Nim(Toy):
    """Take 1 to 3 stones; whoever takes the last wins. The winning move leaves a multiple of 4."""

    name, shape, longest = "nim", Shape(2, 2, 3, 2), 20

    def start(self, count, rng, stones=10):
        return np.array([(stones, 0)] * count, [("stones", "i1"), ("mover", "i1")])

    def status(self, states):
        mover = np.where(states["stones"] > 0, states["mover"], OVER).astype(np.int8)
        return Status(mover, np.arange(3) < states["stones"][:, None], np.full(len(states), 2, np.int8))

    def step(self, states, actions):
        states = states.copy()
        states["stones"] -= (actions + 1).astype(np.int8)
        states["mover"] ^= 1
        return states

    def scores(self, states):
        return np.where(np.arange(2) == states["mover"][:, None], -1, 1).astype(np.float32)


class Gamble(Toy):
    """Seat 0 takes a sure `safe`, or rolls a loaded die twice for 0.5 a six. Seat 1 pays."""

    name, shape, longest = "gamble", Shape(3, 3, 6, 2), 3
    DIE = np.array([0.1, 0.1, 0.1, 0.1, 0.1, 0.5], np.float32)

    def __init__(self, safe):
        self.safe = safe

    def start(self, count, rng):
        return np.zeros(count, [("turn", "i1"), ("sixes", "i1"), ("stuck", "?")])

    def status(self, states):
        over = states["stuck"] | (states["turn"] == 3)
        mover = np.select([over, states["turn"] > 0], [OVER, CHANCE], 0).astype(np.int8)
        choices = np.select([over, mover == CHANCE], [0, 6], 2)
        return Status(mover, np.arange(6) < choices[:, None], np.full(len(states), 2, np.int8))

    def chances(self, states):
        return np.tile(self.DIE, (len(states), 1))

    def step(self, states, actions):
        states = states.copy()
        states["stuck"] = (states["turn"] == 0) & (actions == 0)
        states["sixes"] += actions == 5
        states["turn"] += 1
        return states

    def scores(self, states):
        won = np.where(states["stuck"], self.safe, 0.5 * states["sixes"])
        return np.stack([won, -won], axis=1).astype(np.float32)


class StandInNetwork:
    """A fixed random function of each row alone, whose policy reads only the view. Scale 0 knows nothing."""

    def __init__(self, game, scale=1.0):
        rng, self.shape = np.random.default_rng(0), game.shape
        self._policy = rng.integers(-99, 99, (self.shape.view, self.shape.actions))
        self._value = rng.integers(-99, 99, (self.shape.features, self.shape.seats))
        self._scale = scale
        self.calls = []

    def predict(self, rows):
        logits = self._scale * np.sin(rows[:, : self.shape.view] @ self._policy)
        values = self._scale * 0.5 * np.sin(rows @ self._value)
        return Prediction(logits.astype(np.float32), values.astype(np.float32), 7)

    async def __call__(self, rows, moves):
        self.calls.append(rows)
        prediction = self.predict(rows)
        return prediction._replace(logits=by_slot(prediction.logits, moves))


def dense(found, game):
    """A search's result, or records, with its tables by action."""

    def by_action(table):
        spread = np.zeros((len(table), game.shape.actions + 1), table.dtype)
        np.put_along_axis(spread, found.moves.astype(int), table, axis=1)
        return spread[:, :-1]

    return found._replace(
        **{n: by_action(getattr(found, n)) for n in ("policy", "visits") if n in found._fields}
    )


class DenseSearch(Search):
    async def run(self, *arguments):
        return dense(await super().run(*arguments), self._game)


def every_move(game, count):
    return np.tile(np.arange(game.shape.actions, dtype=np.int16), (count, 1))


def random_positions(game, count, rng, starts=None):
    """States from all stages of random games, each with a choice to make."""
    states, found = game.start(count, rng) if starts is None else starts, []
    while len(states):
        found.append(states[game.status(states).legal.sum(axis=1) > 1])
        states, status = advance(game, states, random_actions(game, states, rng))
        states = states[status.mover != OVER]
    return rng.permutation(np.concatenate(found))[:count]


def examples_of(game, records, *how):
    return examples.from_replayed(records, examples.replayed(game, records), *how)
