"""Keeps the run's fingerprint of its rules, with some of self-play's latest games in it."""

import contextlib
import functools
import json

from playmesh.encoding import calibration, fingerprint
from playmesh.encoding.fingerprint import Fingerprint
from playmesh.errors import InputError
from playmesh.records.stored import Records
from playmesh.rules import registry
from playmesh.rules.base import Game
from playmesh.rules.compiled.game import Compiled
from playmesh.store import files, parquet
from playmesh.store.run_config import Config


class RulesRecord:
    def __init__(self, config: Config, game: Game) -> None:
        """Raises InputError if the newest stored games would now be scored otherwise."""
        self._config, self._game, self._games = config, game, 0
        if isinstance(game, Compiled) and (own := config.settings.game).name not in registry.SHIPPED:
            # Self-play's code checks no index, and may get to a bad one that random play never did.
            self._game = registry.create(own.name, own.options, "checked")
            calibration.apply(self._game, config.units)
        self._sample()

    @functools.cached_property
    def _taken(self) -> Fingerprint:
        """On first use, so that a new run's first model need not wait for the game's kernels."""
        taken = self._config.run.fingerprint()
        return taken if taken and taken.random else fingerprint.take(self._game)

    def _newest(self) -> Records | None:
        listing = (chunks := self._config.run.chunks).listing()
        self._games = listing.games
        for chunk in listing.chunks[-1:]:
            # Damage is for the replay window to deal with.
            with contextlib.suppress(files.Damaged, OSError, InputError, ValueError, RecursionError):
                records = parquet.read(chunks.folder / chunk.name, self._game.shape)
                self._game.from_setups([*map(json.loads, records.setups[: fingerprint.MOST_GAMES])])
                return records
        return None

    def _sample(self) -> None:
        if (records := self._newest()) and records.ids:
            self._taken.played, change = fingerprint.of_stored(
                self._game, records.setups, records.actions, records.scores
            )
            if change:
                raise self._config.changed(change)

    def write(self) -> None:
        files.write(self._config.run.fingerprint_file, self._taken.model_dump_json().encode())

    def refresh(self, games: int) -> None:
        """Whenever the run's games have doubled."""
        if games > 2 * self._games:
            self._sample()
            self.write()
