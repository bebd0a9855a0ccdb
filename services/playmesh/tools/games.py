"""`playmesh games`: every stored game as a JSON line."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from playmesh.errors import InputError, PlaymeshError
from playmesh.games.base import OVER, Game
from playmesh.games.records import Records, replay
from playmesh.runtime.config import Config
from playmesh.store import parquet


def in_notation(game: Game, records: Records) -> Iterator[dict[str, Any]]:
    names: list[list[str]] = [[] for _ in records.ids]
    for turn, (games, states) in enumerate(replay(game, records)):
        going = np.flatnonzero(game.status(states).mover != OVER)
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
        }


def main(config: Config) -> None:
    game, store, damaged = config.settings.game.create(), config.run.chunks, 0
    for chunk in store.listing().chunks:
        try:
            lines = list(in_notation(game, parquet.read(store.folder / chunk.name, game.shape)))
        except FileNotFoundError:
            continue  # deleted to keep within store.max_gb
        except InputError as error:
            print(f"skipping {store.folder / chunk.name}: {error}", file=sys.stderr)
            damaged += 1
            continue
        sys.stdout.writelines(json.dumps(line) + "\n" for line in lines)
    if damaged:
        raise PlaymeshError(f"{damaged} damaged file(s) were skipped")
