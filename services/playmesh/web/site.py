"""One run, or one game of an export. What is slow to import is left until a page needs it."""

import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.store import exported, standings
from playmesh.store.run import RunDirectory
from playmesh.store.run_config import Config
from playmesh.web.asked import GameFilter

if TYPE_CHECKING:
    from playmesh.web.live import Live
    from playmesh.web.room import Room

# Rules run beside the event loop, since they may have to be compiled; and one at a time, as a game may need.
RULES_THREAD = ThreadPoolExecutor(1, "rules")


class Site:
    def __init__(self, options: Options, name: str, config: Config | None = None) -> None:
        """An export has no `config`."""
        assert options.run_dir
        self.name, self._options, self._config = name, options, config
        self._models = config.run.models if config else exported.found_in(options.run_dir)[0]
        self._loading: asyncio.Future[Room] | None = None

    def _run(self) -> Config:
        if not self._config:
            raise InputError("this is an exported player, which has no run and no stored games")
        return self._config

    def _versions(self) -> list[int]:
        return self._models.usable_versions(self.name)

    def about(self) -> dict[str, Any]:
        run: RunDirectory | None = self._config.run if self._config else None
        return {
            "game": self.name,
            "run": run and run.name,
            "versions": self._versions(),
            "best": run and standings.read(run).best,
        }

    @functools.cached_property
    def live(self) -> "Live":
        from playmesh.web.live import Live

        return Live(self._run())

    def list_games(self, wanted: GameFilter) -> dict[str, Any]:
        from playmesh.web import stored

        return stored.page(self._run().run.chunks, wanted)

    def _load(self) -> "Room":
        if not self._versions():
            raise PlaymeshError("the run has no model yet")
        from playmesh.models.source import Source
        from playmesh.web.agent import Agent
        from playmesh.web.room import Room

        source = Source.of_command(self._options)
        run = source.config.run if self._config else None
        return Room(source.game, Agent(self._options, source.config, self._versions), run, RULES_THREAD)

    def prepare(self) -> "asyncio.Future[Room]":
        """Starts to load the game. After a failure, it tries again."""
        if not self._loading or (self._loading.done() and self._loading.exception()):
            self._loading = asyncio.get_running_loop().run_in_executor(RULES_THREAD, self._load)
            self._loading.add_done_callback(lambda done: done.cancelled() or done.exception())
        return self._loading

    async def room(self) -> "Room":
        return await asyncio.shield(self.prepare())

    def close(self) -> None:
        if self._loading and self._loading.done() and not self._loading.exception():
            self._loading.result().agent.stop()
