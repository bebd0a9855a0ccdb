"""`playmesh games`: every stored game as a JSON line."""

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from playmesh.errors import InputError, PlaymeshError
from playmesh.games.base import Game
from playmesh.games.records import Records, replay
from playmesh.games.turns import NO_ACTION
from playmesh.store import merging
from playmesh.store.chunks import Chunk
from playmesh.store.files import Damaged
from playmesh.store.run_config import Config


def in_notation(game: Game, records: Records) -> Iterator[dict[str, Any]]:
    names: list[list[str]] = [[] for _ in records.ids]
    lengths = (records.actions != NO_ACTION).sum(axis=1)
    for turn, (games, states, _) in enumerate(replay(game, records)):
        going = np.flatnonzero(lengths[games] > turn)
        for index, choices in zip(games[going], game.action_names(states.take(going)), strict=True):
            names[index].append(choices[records.actions[index, turn]])
    for index, actions in enumerate(names):
        setup, scores = (
            json.loads(records.setups[index]),
            records.scores[index, : records.players[index]].tolist(),
        )
        yield {
            "id": records.ids[index],
            "game": game.name,
            **({} if setup is None else {"setup": setup}),
            "actions": actions,
            "scores": [int(score) if score.is_integer() else score for score in scores],
            **({} if records.resigned[index] < 0 else {"resigned": int(records.resigned[index])}),
        }


def main(config: Config) -> None:
    game, store, damaged = config.settings.game.create(), config.run.chunks, set[str]()

    @contextlib.contextmanager
    def skipped_if_bad(chunk: Chunk) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass  # deleted to keep within store.max_gb, or set aside
        except (Damaged, InputError) as error:
            where = "" if isinstance(error, Damaged) else f"{store.folder / chunk.name}: "
            print(f"skipping games: {where}{error}", file=sys.stderr)
            damaged.add(chunk.name)

    for chunk in store.listing().chunks:
        with skipped_if_bad(chunk):
            for part in merging.parts(store, chunk):
                with skipped_if_bad(chunk):
                    lines = list(in_notation(game, merging.read(store, part, chunk, game.shape)[0]))
                    sys.stdout.writelines(json.dumps(line) + "\n" for line in lines)
    if damaged:
        raise PlaymeshError(f"games were skipped in {len(damaged)} damaged file(s)")
