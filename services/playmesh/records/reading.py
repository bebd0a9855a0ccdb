"""A game from a file in its own format."""

from pathlib import Path

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.rules.base import Game
from playmesh.rules.extensions import Played, extensions_of

MAX_BYTES = 2**24


def first_game(game: Game, path: Path, most_moves: int | None = None) -> Played:
    if not (reader := extensions_of(game).reader):
        raise InputError(f"{game.name} reads no records")
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB")
    with plugins.blamed_on(str(path)):
        return reader.read_record(data, most_moves)
