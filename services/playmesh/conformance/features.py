"""Whether the features tell the network enough to learn from."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from playmesh.conformance.rules import contents
from playmesh.rules.adapter import Adapter
from playmesh.rules.base import Game, States

COMMON = 0.05  # of the positions; a rare rule, such as one against repetition, may well be left out


class Finding(NamedTuple):
    text: str
    spoils_learning: bool


def findings(game: Game, choices: States) -> Iterator[Finding]:
    """`game` is calibrated, and `choices` are states from random games."""
    rows, legal = game.encode(choices)[:, : game.shape.view], game.status(choices).legal
    has_moves = bool(game.shape.lists and game.shape.lists.per_move)  # whose features tell the network more
    if isinstance(game, Adapter) and not game.shape.view:
        rows = game.active_features(choices).padded()
    if (rows == rows[0]).all():
        if (legal != legal[0]).any() or len(
            {contents(state) for state in choices[:: len(choices) // 200 + 1, None]}
        ) > 1:
            # With a secret, one view may be all that there is to see.
            yield Finding(
                "the features are constant, so the network cannot tell one state from another",
                not game.hidden and not has_moves,
            )
        return
    moves = defaultdict[bytes, set[bytes]](set)
    for row, allowed in zip(rows, legal, strict=True):
        moves[row.tobytes()].add(np.packbits(allowed).tobytes())
    counts = np.array([*map(len, moves.values())])
    if (share := counts[counts > 1].sum() / counts.sum()) and not has_moves:
        yield Finding(
            f"the features are the same for states with other legal moves, in {share:.1%} of the positions, "
            "so they leave out something that matters",
            bool(share >= COMMON),
        )
    if not game.shape.view:
        return  # most active features are rare
    if isinstance(game, Adapter):  # whose rows have spare bytes
        rows = game.features(choices)[:, : game.own_shape.view]
    if (constant := (rows == rows[0]).all(axis=0)).mean() > 0.5:
        yield Finding(f"{constant.sum()} of the {len(constant)} features were constant in random play", False)
