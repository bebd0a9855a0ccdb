"""`playmesh games`: every stored game, as a JSON line or in the game's own format."""

import contextlib
import json
import sys
from collections.abc import Iterator
from itertools import compress
from typing import Any

from playmesh.errors import InputError, PlaymeshError
from playmesh.records import writing
from playmesh.records.stored import Records, as_played
from playmesh.rules.base import Game
from playmesh.store import merging
from playmesh.store.chunks import Chunk, Chunks
from playmesh.store.files import Damaged
from playmesh.store.run_config import Config


def in_notation(game: Game, records: Records) -> Iterator[dict[str, Any]]:
    for name, played, versions in zip(records.ids, as_played(game, records), records.versions(), strict=True):
        yield {
            "id": name,
            **writing.in_notation(game, played),
            **({"versions": versions} if versions else {}),
        }


def main(config: Config, wanted: str = "jsonl", versions: range | None = None) -> None:
    """With `versions`, only the games in which one of them may have played."""
    game, damaged = config.settings.game.create(), set[str]()
    write = writing.writer(game, wanted)

    def texts(records: Records) -> list[str]:
        fits = [
            versions is None or bool(own and own[0] < versions.stop and own[1] >= versions.start)
            for own in records.versions()
        ]
        if not any(fits):
            return []
        if wanted.lower() in writing.JSON:
            return [json.dumps(line) + "\n" for line in compress(in_notation(game, records), fits)]
        return [*map(write, compress(as_played(game, records), fits))]

    @contextlib.contextmanager
    def skipped_if_bad(store: Chunks, chunk: Chunk) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass  # deleted to keep within store.max_gb, or set aside
        except (Damaged, InputError) as error:
            where = "" if isinstance(error, Damaged) else f"{store.folder / chunk.name}: "
            print(f"skipping games: {where}{error}", file=sys.stderr)
            damaged.add(chunk.name)

    for store in (config.run.imported, config.run.chunks):
        store.warn_of_strays()
        for chunk in store.listing().chunks:
            with skipped_if_bad(store, chunk):
                for part in merging.parts(store, chunk):
                    with skipped_if_bad(store, chunk):
                        records, _ = merging.read(store, part, chunk, game.shape)
                        sys.stdout.writelines(texts(records))
    if damaged:
        raise PlaymeshError(f"games were skipped in {len(damaged)} damaged file(s)")
