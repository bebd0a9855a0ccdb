"""Recognises a position that goes on from one that was asked about a few moves ago."""

import hashlib
import json
import time
from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache

from playmesh.player.analysis import SearchRequest
from playmesh.player.levels import Limits
from playmesh.records import notation
from playmesh.rules.base import Game
from playmesh.rules.extensions import extensions_of
from playmesh.search.forest import SearchJob

MOST_POSITIONS, MOST_ACTIONS = 2048, 6  # that are remembered; between two that belong together


def _key(setup: Any, actions: Sequence[str]) -> bytes:
    return hashlib.blake2b(json.dumps([setup, actions], sort_keys=True).encode(), digest_size=16).digest()


class FollowedGames:
    """Such a position is read from the earlier one on, and its search can take over the earlier tree."""

    def __init__(self, game: Game) -> None:
        self._game, self._jobs = game, LRUCache[bytes, SearchJob](MOST_POSITIONS)

    def read(self, position: Any, limits: Limits, number: int = 0) -> tuple[bytes, SearchRequest]:
        """With a key to `remember` it by. The question's time counts from now."""
        game, now = self._game, time.monotonic()
        setup, names = notation.parts_of(game, position)
        key, counts = _key(setup, names), range(len(names), -1, -1)[: MOST_ACTIONS + 1]
        earlier, actions = None, list[int]()
        for count in () if extensions_of(game).parser else counts:
            if earlier := self._jobs.get(_key(setup, names[:count]) if count < len(names) else key):
                state, actions = notation.after(game, earlier.state, names[count:], count)
                break
        else:
            state = notation.parse(game, setup, names)
        return key, SearchRequest(notation.with_a_mover(game, state), limits, now, number, earlier, actions)

    def remember(self, key: bytes, job: SearchJob) -> None:
        self._jobs[key] = job
