"""The games that are played on the page. They are kept here, since a browser must not hold their secrets."""

import contextlib
import logging
import os
import re
import secrets
from pathlib import Path
from typing import Any

from aiohttp import web
from cachetools import LRUCache
from pydantic import BaseModel

from playmesh.errors import PlaymeshError
from playmesh.store import files

log = logging.getLogger(__name__)

MOST_TABLES = 1000  # of one game; those that were played on longest ago are dropped


class Table(BaseModel, frozen=True):
    setup: Any = None
    actions: tuple[str, ...] = ()
    seat: int | None = 0  # the person's; None if they move for every seat
    level: int = 3
    version: int | None = None
    resigned: int | None = None  # a seat
    scores: list[float] | None = None  # of a game of territory, once its dead pieces are known
    dead: list[str] = []


class Tables:
    """Each is also a file in the user's state folder, so that a game outlasts the server."""

    def __init__(self, game: str) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
        self._folder, self._held = state / "playmesh" / "tables" / game, LRUCache[str, Table](MOST_TABLES)
        self._has_warned = False

    def get(self, name: str) -> Table:
        if name not in self._held:
            if not (re.fullmatch("[0-9a-f]{32}", name) and (self._folder / name).exists()):
                raise web.HTTPNotFound(text="that game is no longer kept")
            self._held[name] = files.read_record(self._folder / name, Table)
        return self._held[name]

    def put(self, name: str, table: Table) -> None:
        self._held[name] = table
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            files.write(self._folder / name, table.model_dump_json().encode(), durable=False)
        except (OSError, PlaymeshError) as error:
            if not self._has_warned:
                log.warning("games on the page will not outlast this server: %s", error)
            self._has_warned = True

    def add(self, table: Table) -> str:
        self.put(name := secrets.token_hex(16), table)
        with contextlib.suppress(OSError):
            for old in sorted(self._folder.iterdir(), key=os.path.getmtime)[:-MOST_TABLES]:
                old.unlink()
        return name
