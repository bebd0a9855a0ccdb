"""`--record FILE`, for `eval` and `play`."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from playmesh.errors import InputError
from playmesh.records import writing
from playmesh.rules.base import Game
from playmesh.rules.extensions import Played


@contextlib.contextmanager
def to_file(game: Game, path: Path | None) -> Iterator[Callable[[Played], object] | None]:
    """Games are added at the file's end, so nothing is overwritten. Its suffix names the format."""
    if path is None:
        yield None
        return
    try:
        write = writing.writer(game, path.suffix.removeprefix("."))
        file = path.open("a", buffering=1, encoding="utf-8")
    except (InputError, OSError) as error:
        raise InputError(f"--record {path}: {getattr(error, 'strerror', error)}") from None
    with file:
        yield lambda played: file.write(write(played))
