"""Follows the run's game files into the replay window, and keeps the account of training that is owed."""

import logging

from numpy.random import Generator

from playmesh.errors import InputError
from playmesh.games.base import Game
from playmesh.runtime.settings import TrainerSettings
from playmesh.store import chunks, parquet
from playmesh.trainer import examples
from playmesh.trainer.examples import HELD_OUT_ONE_IN, Examples
from playmesh.trainer.learner import Learner
from playmesh.trainer.window import Window

log = logging.getLogger(__name__)

# Training draws from the newest part of the run: little at first, while the policy changes quickly.
REACH_SHARE = 0.06
MIN_REACH = 20_000
MAX_FAILURES = 5  # files in a row; if none has been good, the game itself is at fault


class Feed:
    def __init__(self, game: Game, store: chunks.Chunks, settings: TrainerSettings, learner: Learner) -> None:
        self._game, self._store, self._settings, self._learner = game, store, settings, learner
        self._training, self._held_out = Window(settings.window), Window(settings.window // HELD_OUT_ONE_IN)
        self._known: set[str] = set()
        self.unread: list[chunks.Chunk] = []  # oldest first
        self.games = self._failures = 0
        self.positions = 0  # in the whole run, as far as they have been credited
        self.owed = 0.0  # examples still to be trained on

    @property
    def reach(self) -> int:
        return min(self._settings.window, max(MIN_REACH, int(REACH_SHARE * self.positions)))

    @property
    def size(self) -> int:
        return min(self.reach, len(self._training))

    @property
    def ready(self) -> bool:
        return self.owed >= self._settings.batch and self.size > 0

    def look(self) -> int:
        """Note new files, and return how many positions are new to the run."""
        listing = self._store.listing()
        fresh = max(listing.positions - self.positions, 0)
        self.games, self.positions = listing.games, listing.positions
        self.owed += self._settings.replay_ratio * min(fresh, self.reach)
        unread = {*self.unread, *(chunk for chunk in listing.chunks if chunk.name not in self._known)}
        self.unread = chunks.newest(sorted(unread), self.reach) if self._settings.replay_ratio else []
        self._known = {chunk.name for chunk in listing.chunks}
        return fresh

    def read_next(self) -> None:
        path = self._store.folder / self.unread.pop(0).name
        try:
            records = parquet.read(path, self._game.shape)
            if len(records.weight):
                training, held_out = examples.from_records(
                    self._game, records, self._learner.estimate, self._settings.td_lambda
                )
                self._training.add(training)
                self._held_out.add(held_out)
            self._failures = 0
        except (InputError, FileNotFoundError) as error:
            log.warning("skipping %s: %s", path, error)
            self._failures += isinstance(error, InputError)
            if self._failures == MAX_FAILURES and not self.size:
                raise InputError("the stored games cannot be replayed; run playmesh check-game") from None

    def draw(self, rng: Generator) -> Examples:
        self.owed -= self._settings.batch
        return examples.augmented(self._game, self._training.draw(self._settings.batch, self.reach, rng))

    def draw_held_out(self, count: int, rng: Generator) -> Examples | None:
        return self._held_out.draw(count, self.reach // HELD_OUT_ONE_IN, rng) if len(self._held_out) else None
