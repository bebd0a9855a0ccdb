"""Tries a larger network beside the run's own, and says when it is the better for equal computation.

It starts from the same weights, trains on the same batches for a while, and then plays a match, in which the
smaller one searches for as much longer as it is cheaper.
"""

import functools
import logging
import types
from collections.abc import Coroutine, Generator
from typing import Any

import numpy as np

from playmesh.config.measured import simulation_microseconds
from playmesh.errors import PlaymeshError
from playmesh.learning.batches import Packed
from playmesh.learning.learner import Learner, is_lack_of_memory
from playmesh.matches import goals, openings, tables
from playmesh.matches.driver import Match
from playmesh.models.local import checked
from playmesh.networks import build, sizes
from playmesh.rules.base import Array, Game, States
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import playing_plan
from playmesh.search.search import Search
from playmesh.stats import intervals, sprt, tallies
from playmesh.store.run_config import Config
from playmesh.trainer.trainee import Trainee

log = logging.getLogger(__name__)

FIRST_STEP = 2000  # the next trial is at twice the step of the last
FAR_BEHIND = 0.4  # a score after which it is at four times
WARMUP_STEPS, BOOST = 30, 3  # of the learning rate in a trial
LAST_PROGRESS = 0.7  # of the way to a known end, after which growing could not pay
LEAST_COST = 2  # times the present size's; a smaller step gains too little for a match to show
TRAINING_SHARE, MATCH_SHARE = 0.08, 0.015  # of the cost of the run's training so far; of its self-play
FEWEST_STEPS, FEWEST_GAMES, PART_GAMES = 800, 64, 256
# Of a network's floating-point operations, with its training, in a microsecond of one core's self-play.
OPERATIONS = {"cpu": 5e4, "cuda": 2e6}


def _budget(steps: int) -> float:
    """For a trial's training, in steps of the run's own network."""
    return max(TRAINING_SHARE * steps, FEWEST_STEPS)


def is_trial_due(steps: int, tried_at: int, progress: float) -> bool:
    """An early trial is dear for the run so far, so the run must have the longer to go."""
    can_pay = _budget(steps) * progress <= TRAINING_SHARE * steps * LAST_PROGRESS
    return steps >= max(FIRST_STEP, 2 * tried_at) and can_pay


@types.coroutine
def _pause() -> Generator[None, None, None]:
    yield


class Growth:
    """The stepping thread calls `train`, another `work`, and the chores collect the `winner`."""

    def __init__(self, config: Config, tried_at: int) -> None:
        self._config, self.tried_at = config, tried_at
        self._rng = np.random.default_rng([config.settings.trainer.seed, tried_at])
        self._trial: Coroutine[Any, Any, None] | None = None
        self._pupil: Learner | None = None  # while it trains
        self._steps = self._steps_left = 0
        self._counts_as = 0  # the step, for the trial that is going on
        self._failure: Exception | None = None  # of the pupil, on the stepping thread
        self.winner: Trainee | None = None

    @functools.cached_property
    def _game(self) -> Game:
        return self._config.game()  # its own, since not every game allows threads

    def train(self, batch: Packed, progress: float) -> None:
        if (pupil := self._pupil) and self._steps_left > 0:
            done = self._steps - self._steps_left
            # Its new units have everything to learn. It ends at the other's rate, so that the match is fair.
            pupil.boost = min((done + 1) / WARMUP_STEPS, 1) * (BOOST - (BOOST - 1) * done / self._steps)
            pupil.progress = progress
            try:
                pupil.train(batch)
            except Exception as error:
                self._failure = error
            self._steps_left = 0 if self._failure else self._steps_left - 1

    def work(self, trainee: Trainee, games: int) -> bool:
        """A little at a time. False if it is idle. `games` is 0 while imported ones are learned."""
        learner = trainee.learner
        if self._trial and not games:  # the pupil would miss some of the imported games
            self._trial.close()
            self._trial = self._pupil = None
        if self.winner:
            return False
        if not self._trial:
            is_due = is_trial_due(learner.steps, self.tried_at, learner.progress)
            if not (
                is_due and games and self._config.settings.trainer.grow and not learner.method.is_stochastic
            ):
                return False
            self._trial = self._try(trainee, games)
        try:
            self._trial.send(None)
            return not self._pupil
        except StopIteration:
            pass
        except (PlaymeshError, MemoryError, RuntimeError) as error:
            if not (isinstance(error, PlaymeshError) or is_lack_of_memory(error)):
                raise
            log.warning("the larger network is given up: %s", error)
        self._trial, self._pupil, self._failure, self.tried_at = None, None, None, self._counts_as
        return False

    def _next_size(self, trainee: Trainee) -> tuple[dict[str, int], float] | None:
        """With its cost, as a multiple of the present one's."""
        game, name, device = self._game, self._config.settings.network.name, trainee.learner.device.type

        def cost(size: dict[str, int]) -> float:
            operations = sizes.operations(build.create(name, game, trainee.options | size), game.shape)
            return simulation_microseconds(game) + operations / OPERATIONS[device]

        present = cost({})
        for size in sizes.larger(name, game, trainee.options):
            if (ratio := cost(size) / present) >= LEAST_COST:
                return size, ratio
        return None

    async def _try(self, trainee: Trainee, games: int) -> None:
        self._counts_as = began_at = trainee.learner.steps
        if not (found := self._next_size(trainee)):
            return
        size, cost = found
        (pupil := trainee.at(trainee.size | size)).take_over_from(trainee)
        self._steps = self._steps_left = round(_budget(began_at) / cost)
        log.info("trying a network of %s for %d steps", pupil, self._steps_left)
        self._pupil = pupil.learner
        while self._steps_left > 0:
            await _pause()
        self._pupil, pupil.learner.boost = None, 1
        if self._failure:
            raise self._failure
        pupil.learner.read_losses()
        # The run's own network goes on training, so it plays as it is at this moment.
        own, settings = trainee.learner, self._config.settings
        network = build.create(settings.network.name, self._game, trainee.options)
        rival = Learner(self._game, network, own.method, settings.trainer, own.device)
        rival.average.load_state_dict(trainee.learner.average_weights())
        simulations = max(settings.search.simulations * settings.search.worlds, 4)
        sides = self._player(pupil.learner, simulations), self._player(rival, round(cost * simulations))
        results = await self._match(
            sides, min(max(MATCH_SHARE * games / cost, FEWEST_GAMES), sprt.MOST_GAMES)
        )
        is_better = sprt.last_word(results) if (verdict := sprt.verdict(results)) is None else verdict
        score = tallies.match(results)
        log.info(
            "at %d simulations against %d, the larger network scores %s in %d games, so the run %s",
            simulations,
            round(cost * simulations),
            intervals.share(score.score, score.score_ci95),
            score.games,
            "moves to it" if is_better else "keeps its own",
        )
        self._counts_as *= 2 if score.score < FAR_BEHIND else 1
        self.winner = pupil if is_better else None

    def _player(self, learner: Learner, simulations: int) -> tables.Chooser:
        async def evaluate(rows: Array, moves: Array) -> Prediction:
            await _pause()
            logits, values = learner.predict(rows)
            return checked(self._game, moves, np.ascontiguousarray(logits), values, 0)

        search, plan = (
            Search(self._game, evaluate, self._rng),
            playing_plan(self._game, simulations),
        )

        async def choose(states: States) -> Array:
            return (await search.run(states, plan)).best

        return choose

    async def _match(self, sides: tuple[tables.Chooser, tables.Chooser], most_games: float) -> Array:
        game, rng = self._game, self._rng
        shared = bool(await goals.is_shared(game, sides, rng))
        match = Match(
            game, openings.for_games(game, int(most_games), rng, shared=shared).without_repeats(), shared
        )
        for part in np.array_split(np.arange(match.size), min(-(-match.games // PART_GAMES), match.size)):
            match.add(part, await match.play(part, *sides, rng))
            if sprt.verdict(match.tallies) is not None:
                break
        return match.tallies
