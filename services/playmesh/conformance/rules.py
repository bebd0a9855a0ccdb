"""Plays random games, and checks every state on the way."""

import contextlib
import json
import math
import pickle
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from playmesh import progress
from playmesh.learning.examples import Augmenter
from playmesh.matches import openings, opponents
from playmesh.records.notation import parse
from playmesh.rules.adapter import Adapter, drawing_of, has_worlds, varied_starts
from playmesh.rules.base import CHANCE, OVER, Array, Game, States
from playmesh.rules.batched import Batched, as_states
from playmesh.rules.compiled.game import Compiled
from playmesh.rules.extensions import (
    extensions_of,
    targets_of,
)
from playmesh.rules.moves import endings_by_trial, legal_moves_of, sample, skip_forced
from playmesh.rules.plain import WithSetup

LISTS = "active_features", "move_features"  # by their checksums
WORLDS = 4
REPEATS = 16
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


def contents(states: States) -> bytes | None:
    """None for objects that cannot be pickled."""
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(states.tolist()) if states.dtype.hasobject else states.tobytes()
    return None


@contextlib.contextmanager
def _wrapping() -> Iterator[None]:
    """For compiled rules run in Python. They may count on integers that wrap round, and then go unchecked."""
    with contextlib.suppress(OverflowError), np.errstate(over="ignore"):
        yield


def row_method(game: Game) -> str:
    """Until a game is calibrated, its bytes may lose what its features say."""
    return "features" if isinstance(game, Adapter) else "encode"


def rows_of(game: Game, states: States) -> Array:
    """All that a network could be told. Checksums stand for lists, and begin the view."""
    if isinstance(game, Adapter):
        return np.hstack([game.checksums(states), game.features(states)])
    return game.encode(states)


def view_of(game: Game) -> int:
    """Of `rows_of`."""
    return game.own_shape.view + 2 if isinstance(game, Adapter) else game.shape.view


class Walk:
    """After a failure, `setup` and `moves` lead to the state at fault."""

    def __init__(self, game: Game, rng: Generator, quick_until: float = math.inf) -> None:
        """A walk with a time limit is quick: it passes over the faults that do not spoil training."""
        self._game, self._rng, self._deadline, self._is_thorough = (
            game,
            rng,
            quick_until,
            quick_until == math.inf,
        )
        self.stalled = 0
        self.starts: list[int] = []  # of each game, in `played`
        self.setup: Any = None
        self.moves: list[str] = []
        self.played: list[tuple[States, Array]] = []  # each state, and the action taken in it
        self._results: set[bytes] = set()
        self._worlds_differ = False
        self._twin = Batched(game.kind) if isinstance(game, Compiled) else None

    def _call(self, method: str, states: States, *arguments: Any) -> Any:
        def mark() -> Any:
            """A quick walk lets a state keep notes, such as of its legal moves."""
            return (self._is_thorough and contents(states)) or self._look(states)

        progress.note()
        before = mark()
        result = getattr(self._game, method)(states, *arguments)
        hint = "; does copy() share a list or an array?" * states.dtype.hasobject
        require(mark() == before, f"{method} changes its input{hint}")
        return result

    def _look(self, state: States) -> list[Any]:
        """All that can be seen of a state from outside."""
        status = self._game.status(state)
        part = {OVER: self._game.scores, CHANCE: self._game.chances}.get(int(status.mover[0]))
        return [column.tobytes() for column in (*status, part(state) if part else rows_of(self._game, state))]

    def _same(self, one: States, other: States) -> bool:
        return self._look(one) == self._look(other)

    def _unchanged(self, state: States) -> States:
        """A copy, made in the way that a sampled world is."""
        return as_states([state[0].copy()]) if isinstance(self._game, Batched) else state

    def play_game(self) -> None:
        game, self.setup, self.moves = self._game, None, []
        state, drawn = varied_starts(game, 1, self._rng)
        self.starts.append(len(self.played))
        require(
            isinstance(state, np.ndarray) and state.shape == (1,), "start(1) must give an array of one state"
        )
        self.setup = json.loads(json.dumps((drawn or game.setups(state))[0]))
        self._check_status(state)
        require(
            self._same(game.from_setups([self.setup]), state),
            "a start that cannot be stored: if starts differ, setups and from_setups must tell them apart",
        )
        require(self.setup is None or isinstance(self.setup, dict), "a setup must be a JSON object, or None")
        while (mover := self._check_status(state)) != OVER:
            if len(self.moves) == game.longest or time.monotonic() > self._deadline:
                self.stalled += len(self.moves) == game.longest
                return
            weights = self._check_chance(state) if mover == CHANCE else self._check_choice(state, mover)
            action, names = sample(weights, self._rng), self._call("action_names", state)[0]
            legal = [names[a] for a in np.flatnonzero(game.status(state).legal[0])]
            require(
                len(set(legal)) == len(legal) or not self._is_thorough, "two legal actions have the same name"
            )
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
            rows = [rows_of(self._game, state).tobytes() for _ in range(3)]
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
        game, legal = self._game, self._game.status(state).legal
        row = self._call(row_method(game), state)
        if not isinstance(game, Adapter):
            _require_array(row, "encode", np.uint8, 1, game.shape.features)
        require(np.isfinite(row).all(), "features that are not finite")
        if isinstance(game, Adapter):
            self._check_lists(game, state)
        self._check_picture(state)
        if has_worlds(game):
            self._check_worlds(state, mover, legal, rows_of(game, state))
        choices = legal_moves_of(game, state)
        moves, chosen = choices.moves, choices.as_status(game.shape.actions).legal
        require(chosen.any() and (chosen <= legal).all(), "choices() must give some of the legal actions")
        if extensions_of(game).endings and self._is_thorough:
            require(
                np.array_equal(self._call("endings", state, moves), endings_by_trial(game, state, moves)),
                "endings() does not give the actions that end the game",
            )
        return np.where(chosen, 1, legal * 0.1)  # the others are accepted from outside

    def _check_lists(self, game: Adapter, state: States) -> None:
        """The adapter checks their ranges. The other checks see them through `rows_of`."""
        moves = game.legal_moves(state, every_legal=True).moves
        if game.feature_count:
            self._call("active_features", state)
        if game.move_feature_count:
            self._call("move_features", state, moves)
        if self._twin and self._is_thorough and (game.feature_count or game.move_feature_count):
            with _wrapping():
                require(
                    (self._twin.checksums(as_states(game.objects(state))) == game.checksums(state)).all(),
                    "active_features or move_features gives other numbers compiled than in Python",
                )

    def _check_worlds(self, state: States, mover: int, legal: Array, row: Array) -> None:
        game, view = self._game, view_of(self._game)
        worlds = self._call("sample_worlds", state, WORLDS, self._rng)
        require(worlds.shape == (WORLDS,), "sample_worlds must give `count` worlds for each state")
        status = game.status(worlds)
        self._worlds_differ |= contents(state) is None or any(
            contents(w) != contents(self._unchanged(state)) for w in worlds[:, None]
        )
        is_alike = (status.mover == mover).all() and (status.legal == legal).all()
        if is_alike and isinstance(game, Adapter):
            for method, same in zip(LISTS, (game.checksums(worlds) == game.checksums(state)).T, strict=True):
                require(same.all(), f"{method} shows what the mover cannot see: a sampled world changes it")
        require(
            is_alike and (rows_of(game, worlds)[:, :view] == row[:, :view]).all(),
            "a sampled world changes the mover's view, or the view shows what the mover cannot see",
        )
        if extensions_of(game).evidence:
            self._check_evidence(worlds, mover)
        if self._is_thorough and (drawn := drawing_of(game, state, mover)):
            require(
                drawing_of(game, worlds[:1], mover) == drawn,
                "the mover's drawing changes with what the mover cannot see",
            )

    def _check_picture(self, state: States) -> None:
        if self._is_thorough:
            self._call("pictures", state)
            drawing_of(self._game, state, 0)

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
        # A random step may well repeat itself once, and would then be blamed on another rule.
        repeats = REPEATS if self._is_thorough and len(self.played) <= REPEATS else 1
        require(
            all(self._same(game.step(state, action), after) for _ in range(repeats)),
            "a random step: only chance's moves may be random",
        )
        if isinstance(game, Compiled) and self._is_thorough:
            with _wrapping():
                (twin,) = game.objects(state)
                twin.play(int(action[0]))
                require(
                    self._same(game.state_of(twin), after), "play gives another state compiled than in Python"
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
        if extensions_of(game).advance or isinstance(game, Adapter):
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
        scores, seated = game.scores(state), slice(game.status(state).players[0])
        lead, worth = (part[0, seated, None] - part[0, seated] for part in (scores, numbers))
        require(
            (lead * worth >= 0).all() or not self._is_thorough,
            "values that go against the scores: a higher score must be better",
        )
        self._check_picture(state)
        self._check_targets(state)
        self._results.add(numbers.tobytes())
        for index in range(len(game.symmetries)):
            require(
                (game.values(game.transform(state, index)) == numbers).all(),
                f"symmetry {index} changes the result",
            )
        require(
            not self._is_thorough or self._same(parse(game, self.setup, self.moves), state),
            "the notation leads to another state",
        )

    def _check_targets(self, end: States) -> None:
        game, targets = self._game, targets_of(self._game)
        seen = [state for state, _ in self.played[self.starts[-1] :] if game.status(state).mover[0] >= 0]
        if not ((own := extensions_of(game).targets) and targets and seen):
            return
        state, size = seen[self._rng.integers(len(seen))], sum(target.size for target in targets.values())
        _require_array(numbers := own.target_values(state, end), "target_values", np.float32, 1, size)
        require(np.isfinite(numbers).all(), "target values that are not finite")
        for index, sources in enumerate(Augmenter(game, targets).sources):
            turned = own.target_values(game.transform(state, index), game.transform(end, index))
            require(
                np.allclose(turned, numbers[:, sources]),
                f"under symmetry {index}, the targets do not move as declared",
            )

    def _check_constructor(self) -> None:
        """Other processes construct the first state for themselves, and replay the same moves on it."""
        if isinstance(game := self._game, Adapter):
            first = game.kind()
            if isinstance(first, WithSetup) and self.setup:
                first.set_up(self.setup)
            state = game.state_of(first)
            for seen, action in self.played[-len(self.moves) :]:
                require(self._same(state, seen), "a random first state: deal cards as chance's moves")
                state = game.step(state, action)

    def check_together(self) -> States:
        """The rules for batches. Returns states in which a seat has a choice."""
        game, self.setup, self.moves = self._game, None, []
        require(
            self._worlds_differ or not (game.hidden and has_worlds(game) and self._is_thorough),
            "sampled worlds never differ, so the search would see what is hidden",
        )
        picks = self._rng.permutation(len(self.played))[: 256 if self._is_thorough else 16]
        states, actions = (np.concatenate([self.played[pick][part] for pick in picks]) for part in (0, 1))
        together, status = game.step(states, actions), game.status(states)
        rows = iter(rows_of(game, states.compress(status.mover >= 0)))
        for index in range(len(states)):
            alone = states[index : index + 1]
            require(
                self._same(together[index : index + 1], game.step(alone, actions[index : index + 1]))
                and [column[index : index + 1].tobytes() for column in status] == self._look(alone)[:3]
                and (status.mover[index] < 0 or (next(rows) == rows_of(game, alone)).all()),
                "a state's result depends on the others in its batch",
            )
        choosing = states.compress((status.mover >= 0) & (status.legal.sum(axis=1) > 1))
        if not self._is_thorough:
            return choosing
        require(len(choosing), "no seat ever has a choice")
        if extensions_of(game).openings:
            openings.starts_of(game, 2, self._rng)
        for strategy in opponents.named(game).values():
            strategy(choosing[:OPPONENT_POSITIONS], self._rng)  # which refuses an illegal move
        return choosing

    @property
    def results_vary(self) -> bool:
        return len(self._results) > 1
