"""A book of openings: a file of positions, from which self-play or a match starts its games."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from playmesh import progress
from playmesh.errors import InputError
from playmesh.records import reading
from playmesh.records.following import Follower
from playmesh.rules.base import OVER, Array, Game, States
from playmesh.rules.extensions import Played
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.rules.moves import legal_moves_of

MOST_POSITIONS = 20_000  # a larger book is sampled


class Book(NamedTuple):
    setups: list[Any]
    starts: States
    actions: Array  # int16 [n, turns]: NO_ACTION after the last
    positions: States  # that they lead to


def read(game: Game, path: Path, rng: Generator, most: int = MOST_POSITIONS) -> Book:
    """Up to `most` of its positions, in random order."""
    kept: list[tuple[str, Played]] = []
    entries = (entry for file in reading.files_in(game, [path]) for entry in reading.entries(game, file))
    for seen, (place, found) in enumerate(progress.noting(entries)):
        if isinstance(found, str):
            raise InputError(f"the book {place}: {found}")
        if seen < most:
            kept.append((place, found))
        elif (at := int(rng.integers(seen + 1))) < most:
            kept[at] = place, found
    if not kept:
        raise InputError(f"the book {path} has no positions")
    places, games = zip(*(kept[at] for at in rng.permutation(len(kept))), strict=True)
    followed = Follower(game)(games)
    is_over = legal_moves_of(game, followed.ends).mover == OVER
    is_over |= (followed.actions != NO_ACTION).sum(axis=1) >= game.longest
    faults = dict.fromkeys(np.flatnonzero(is_over).tolist(), "the game is over") | followed.faults
    for at, fault in faults.items():
        raise InputError(f"the book {places[at]}: {fault}")
    return Book(followed.setups, followed.starts, followed.actions, followed.ends)
