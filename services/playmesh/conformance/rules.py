"""Plays random games, and checks every state on the way."""

import contextlib
import json
import pickle
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh.evaluation import opponents
from playmesh.games.base import CHANCE, OVER, Array, Game, States
from playmesh.games.extensions import WithAdvance, WithEvidence
from playmesh.games.moves import sample, skip_forced
from playmesh.games.notation import parse
from playmesh.games.plain import Batched, as_states

WORLDS = 4
OPPONENT_POSITIONS = 4


class Broken(Exception):
    """The message names the rule."""


def require(holds: object, rule: str) -> None:
    if not holds:
        raise Broken(rule)


def _require_array(array: Any, what: str, dtype: type, *shape: int) -> None:
    fits = isinstance(array, np.ndarray) and (array.dtype, array.shape) == (dtype, shape)
    found = f"{array.dtype} {list(array.shape)}" if isinstance(array, np.ndarray) else type(array).__name__
    require(fits, f"a wrong shape or type: {what} must be {np.dtype(dtype)} {list(shape)}, not {found}")


def _contents(states: States) -> bytes | None:
    """None for objects that cannot be pickled."""
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(states.tolist()) if states.dtype.hasobject else states.tobytes()
    return None


class Walk:
    """After a failure, `setup` and `moves` lead to the state at fault."""

    def __init__(self, game: Game, rng: Generator) -> None:
        self._game, self._rng = game, rng
        self.setup: Any = None
        self.moves: list[str] = []
        self.played: list[tuple[States, Array]] = []  # each state, and the action taken in it
        self._results: set[bytes] = set()
        self._worlds_differ = False

    def _call(self, method: str, states: States, *arguments: Any) -> Any:
        before = _contents(states) or self._look(states)
        result = getattr(self._game, method)(states, *arguments)
        hint = "; does copy() share a list or an array?" * states.dtype.hasobject
        require((_contents(states) or self._look(states)) == before, f"{method} changes its input{hint}")
        return result

    def _look(self, state: States) -> list[Any]:
        """All that can be seen of a state from outside."""
        status = self._game.status(state)
        part = {OVER: "scores", CHANCE: "chances"}.get(int(status.mover[0]), "encode")
        return [column.tobytes() for column in (*status, getattr(self._game, part)(state))]

    def _same(self, one: States, other: States) -> bool:
        return self._look(one) == self._look(other)

    def _unchanged(self, state: States) -> States:
        """A copy, made in the way that a sampled world is."""
        return as_states([state[0].copy()]) if isinstance(self._game, Batched) else state

    def play_game(self) -> None:
        game, self.setup, self.moves = self._game, None, []
        state = game.start(1, self._rng)
        require(
            isinstance(state, np.ndarray) and state.shape == (1,), "start(1) must give an array of one state"
        )
        self.setup = json.loads(json.dumps(game.setups(state)[0]))
        require(
            self._same(game.from_setups([self.setup]), state),
            "a start that cannot be stored: if starts differ, setups and from_setups must tell them apart",
        )
        require(self.setup is None or isinstance(self.setup, dict), "a setup must be a JSON object, or None")
        while (mover := self._check_status(state)) != OVER:
            require(
                len(self.moves) < game.longest,
                f"an endless game: it is not over after `longest` ({game.longest}) actions",
            )
            weights = self._check_chance(state) if mover == CHANCE else self._check_choice(state, mover)
            action, names = sample(weights, self._rng), self._call("action_names", state)[0]
            legal = [names[a] for a in np.flatnonzero(game.status(state).legal[0])]
            require(len(set(legal)) == len(legal), "two legal actions have the same name")
            self.moves.append(names[action[0]])
            self.played.append((state, action))
            state = self._check_step(state, action)
        self._check_end(state)
        self._check_constructor()

    def _check_status(self, state: States) -> int:
        status, shape = self._call("status", state), self._game.shape
        _require_array(status.mover, "status.mover", np.int8, 1)
        _require_array(status.legal, "status.legal", np.bool_, 1, shape.actions)
        _require_array(status.players, "status.players", np.int8, 1)
        mover = int(status.mover[0])
        require(1 <= status.players[0] <= shape.seats, f"more players than the {shape.seats} seats, or none")
        require(OVER <= mover < status.players[0], f"the mover is {mover}: not a seat, CHANCE or OVER")
        require(mover == OVER or status.legal.any(), "no legal action in a live state")
        require(mover != OVER or not status.legal.any(), "a legal action in a finished game")
        if mover >= 0:
            rows = [self._game.encode(state).tobytes() for _ in range(3)]
            require(len(set(rows)) == 1, "an encoding that is not the same every time")
        return mover

    def _check_chance(self, state: States) -> Array:
        chances: Array = self._call("chances", state)
        _require_array(chances, "chances", np.float32, 1, self._game.shape.actions)
        legal = self._game.status(state).legal
        require(
            (chances >= 0).all() and not chances[~legal].any() and abs(chances.sum() - 1) < 1e-4,
            "chances that are not probabilities over the legal outcomes",
        )
        return chances

    def _check_choice(self, state: States, mover: int) -> Array:
        game, view, legal = self._game, self._game.shape.view, self._game.status(state).legal
        row = self._call("encode", state)
        _require_array(row, "encode", np.uint8, 1, game.shape.features)
        worlds = self._call("sample_worlds", state, WORLDS, self._rng)
        require(worlds.shape == (WORLDS,), "sample_worlds must give `count` worlds for each state")
        status = game.status(worlds)
        self._call("pictures", state)
        self._worlds_differ |= _contents(state) is None or any(
            _contents(w) != _contents(self._unchanged(state)) for w in worlds[:, None]
        )
        require(
            (status.mover == mover).all()
            and (status.legal == legal).all()
            and (game.encode(worlds)[:, :view] == row[:, :view]).all(),
            "a sampled world changes the mover's view, or the view shows what the mover cannot see",
        )
        if isinstance(game, WithEvidence):
            self._check_evidence(worlds, mover)
        return legal

    def _check_evidence(self, worlds: States, mover: int) -> None:
        world, states, actions = self._call("observed_actions", worlds)
        require(
            len(world) == len(states) == len(actions) and set(world) <= set(range(len(worlds))),
            "observed_actions must give a world, a state and an action for each choice",
        )
        status = self._game.status(states)
        require(
            (status.mover >= 0).all() and (status.mover != mover).all(),
            "an observed action that is not an opponent's",
        )
        require(
            all(action in np.flatnonzero(legal) for action, legal in zip(actions, status.legal, strict=True)),
            "an observed action that is not legal in its state",
        )

    def _check_step(self, state: States, action: Array) -> States:
        game = self._game
        after: States = self._call("step", state, action)
        require(
            isinstance(after, np.ndarray) and after.shape == (1,), "step must give a state for each state"
        )
        require(after.dtype == state.dtype, f"step changes the states' dtype to {after.dtype}")
        self._check_status(after)
        require(
            self._same(game.step(state, action), after),
            "a random step: only chance's moves may be random",
        )
        for index, images in enumerate(game.symmetries):
            # Chance's outcomes may turn with the board, as new tiles do; or not, as dice do not.
            ways = [np.array(images), *[np.arange(len(images))] * int(game.status(state).mover[0] == CHANCE)]
            image, legal = self._call("transform", state, index), game.status(state).legal[0]
            require(
                any(
                    (game.status(image).legal[0, turned] == legal).all()
                    and self._same(game.step(image, turned[action]), game.transform(after, index))
                    for turned in ways
                ),
                f"symmetry {index} does not commute with play",
            )
        if isinstance(game, WithAdvance):
            require(
                self._same(
                    self._call("advance", state, action)[0], skip_forced(game, game.step(state, action))[0]
                ),
                "advance differs from stepping through the forced moves",
            )
        return after

    def _check_end(self, state: States) -> None:
        game = self._game
        for part in ("scores", "values"):
            _require_array(numbers := self._call(part, state), part, np.float32, 1, game.shape.seats)
            require(np.isfinite(numbers).all(), f"{part} that are not finite")
        require(abs(numbers).max() <= 1, "values outside -1 to 1: define values() to scale the scores")
        scores, seated = game.scores(state), slice(game.status(state).players[0])
        lead, worth = (part[0, seated, None] - part[0, seated] for part in (scores, numbers))
        require((lead * worth >= 0).all(), "values that go against the scores: a higher score must be better")
        self._call("pictures", state)
        self._results.add(numbers.tobytes())
        for index in range(len(game.symmetries)):
            require(
                (game.values(game.transform(state, index)) == numbers).all(),
                f"symmetry {index} changes the result",
            )
        require(
            self._same(parse(game, self.setup, self.moves), state),
            "the notation leads to another state",
        )

    def _check_constructor(self) -> None:
        """Other processes construct the first state for themselves, and replay the same moves on it."""
        if isinstance(game := self._game, Batched):
            state = as_states([game.kind()])
            for seen, action in self.played[-len(self.moves) :]:
                require(self._same(state, seen), "a random first state: deal cards as chance's moves")
                state = game.step(state, action)

    def check_together(self) -> States:
        """The rules for batches. Returns states in which a seat has a choice."""
        game, self.setup, self.moves = self._game, None, []
        require(
            self._worlds_differ or not game.hidden,
            "sampled worlds never differ, so the search would see what is hidden",
        )
        picks = self._rng.permutation(len(self.played))[:256]
        states, actions = (np.concatenate([self.played[pick][part] for pick in picks]) for part in (0, 1))
        together, status = game.step(states, actions), game.status(states)
        rows = iter(game.encode(states.compress(status.mover >= 0)))
        for index in range(len(states)):
            alone = states[index : index + 1]
            require(
                self._same(together[index : index + 1], game.step(alone, actions[index : index + 1]))
                and [column[index : index + 1].tobytes() for column in status] == self._look(alone)[:3]
                and (status.mover[index] < 0 or (next(rows) == game.encode(alone)).all()),
                "a state's result depends on the others in its batch",
            )
        choosing = states.compress((status.mover >= 0) & (status.legal.sum(axis=1) > 1))
        require(len(choosing), "no seat ever has a choice")
        some = choosing[:OPPONENT_POSITIONS]
        for name, strategy in opponents.named(game).items():
            chosen = strategy(some, self._rng)
            require(
                game.status(some).legal[np.arange(len(some)), chosen].all(),
                f"the opponent {name} breaks the rules",
            )
        return choosing

    @property
    def results_vary(self) -> bool:
        return len(self._results) > 1
