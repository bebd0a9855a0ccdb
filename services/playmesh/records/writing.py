"""Finished games as text: JSON lines, or the game's own format."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from playmesh.errors import InputError
from playmesh.rules.base import Game
from playmesh.rules.extensions import Played, extensions_of

JSON = ("json", "jsonl")


def in_notation(game: Game, played: Played) -> dict[str, Any]:
    scores = played.scores and [int(score) if score.is_integer() else score for score in played.scores]
    optional = {
        "scores": scores,
        "resigned": played.resigned,
        "names": played.names or None,
        "dead": played.dead or None,
    }
    return {
        "game": game.name,
        **({} if played.setup is None else {"setup": played.setup}),
        "actions": played.actions,
        **{key: value for key, value in optional.items() if value is not None},
    }


def writer(game: Game, wanted: str) -> Callable[[Played], str]:
    """`wanted` is a format's name, which is also the suffix of its files."""
    if wanted.lower() in JSON:
        return lambda played: json.dumps(in_notation(game, played)) + "\n"
    own = [rules.record_format()] if (rules := extensions_of(game).records) else []
    if not rules or wanted.lower() not in own:
        raise InputError(
            f"games of {game.name} can be written as {' or '.join([*own, *JSON])}, not {wanted!r:.40}"
        )
    rules.record_of(
        Played(game.setups(game.start(1, np.random.default_rng(0)))[0], [])
    )  # its library may be missing
    return rules.record_of
