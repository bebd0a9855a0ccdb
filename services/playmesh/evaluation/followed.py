"""Recognises a position that goes on from one that was asked about a few moves ago."""

import hashlib
import json
import time
from collections.abc import Sequence
from typing import Any

from playmesh.evaluation.analysis import Inquiry
from playmesh.evaluation.questions import Question
from playmesh.games import notation
from playmesh.games.base import Game
from playmesh.games.extensions import WithParser
from playmesh.search.forest import Growth

MOST_POSITIONS, MOST_ACTIONS = 2048, 6  # that are remembered; between two that belong together


def _key(setup: Any, actions: Sequence[str]) -> bytes:
    return hashlib.blake2b(json.dumps([setup, actions], sort_keys=True).encode(), digest_size=16).digest()


class FollowedGames:
    """Such a position is read from the earlier one on, and its search can take over the earlier tree."""

    def __init__(self, game: Game) -> None:
        self._game, self._growths = game, dict[bytes, Growth]()

    def read(self, position: Any, question: Question, number: int = 0) -> tuple[bytes, Inquiry]:
        """With a key to `remember` it by. The question's time counts from now."""
        game, now = self._game, time.monotonic()
        setup, names = notation.parts_of(game, position)
        key, counts = _key(setup, names), range(len(names), -1, -1)[: MOST_ACTIONS + 1]
        earlier, actions = None, list[int]()
        for count in () if isinstance(game, WithParser) else counts:
            if earlier := self._growths.get(_key(setup, names[:count]) if count < len(names) else key):
                state, actions = notation.after(game, earlier.state, names[count:], count)
                break
        else:
            state = notation.parse(game, setup, names)
        return key, Inquiry(notation.with_a_mover(game, state), question, now, number, earlier, actions)

    def remember(self, key: bytes, growth: Growth) -> None:
        self._growths.pop(key, None)
        self._growths[key] = growth
        if len(self._growths) > MOST_POSITIONS:
            del self._growths[next(iter(self._growths))]
