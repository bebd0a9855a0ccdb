"""Released keys that now stand for one game's options. They are read, and written, as they always were."""

from collections.abc import Mapping
from typing import Any

from playmesh.config.sources import Layer
from playmesh.errors import InputError

GAME = "blob"
# With their defaults, which the first release wrote into the run of every game.
KEYS = {"game.players": 4, "game.cards": 5, "game.mixed": False}
_OPTIONS = {key: key.replace(".", ".options.") for key in KEYS}


def as_options(layer: Layer, game: str) -> Layer:
    result: Layer = {}
    for key, given in layer.items():
        if key not in KEYS:
            result[key] = given
        elif game == GAME:
            result[_OPTIONS[key]] = given._replace(spelling=key)
        elif given.value != KEYS[key]:
            raise InputError(
                f"{given.source}: {key} is for Blob, and this is {game}; its own options are game.options.*"
            )
    return result


def as_released(values: Mapping[str, Any]) -> dict[str, Any]:
    """For the files and the JSON that other programs read."""
    keys = {option: key for key, option in _OPTIONS.items()} if values["game.name"] == GAME else {}
    return {keys.get(key, key): value for key, value in values.items()}
