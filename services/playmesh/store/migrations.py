"""From what earlier formats stored to what this one reads.

Formats 1 and 2 round features to 16ths, and have OpenSpiel's on a log scale. Format 1 has no calibration.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from playmesh.config import resolve
from playmesh.config.sources import Given, Layer

if TYPE_CHECKING:
    from playmesh.encoding.calibration import Calibration

BLOB_KEYS = ("game.players", "game.cards", "game.mixed")  # format 1 wrote them into the run of every game
ROOT_SELECTION, METHOD = "search.root_selection", "method.name"
_PUCT = Given("puct", f"the run's {ROOT_SELECTION}")


def settings(stored: Layer) -> Layer:
    """Of run.toml or defaults.json, in formats 1 and 2."""
    kept = {key: given for key, given in stored.items() if key not in (*BLOB_KEYS, ROOT_SELECTION)}
    if "game.name" not in stored or stored["game.name"].value == "blob":
        kept |= {key.replace(".", ".options."): stored[key] for key in BLOB_KEYS if key in stored}
    values = {key: given.value for key, given in stored.items()}
    if values.get(ROOT_SELECTION) == "puct" and values.get(METHOD, "auto") == "auto":
        kept[METHOD] = _PUCT
    return kept


def method(layer: Layer, is_format_1: bool) -> Layer:
    """The part of `settings` that needs the game: root selection was for games with nothing hidden alone."""
    was_puct = layer.get(METHOD) is _PUCT
    if not (was_puct or (is_format_1 and METHOD not in layer)) or not resolve.game_of(layer)[0].hidden:
        return layer
    return layer | {METHOD: Given("pimc" if is_format_1 else "auto", "the run's format")}


def calibration(measured: "Calibration") -> None:
    """For a run of format 2 that has lost its file. Its rows had no layout."""
    measured.units.layout, measured.units.lossless = None, False


def checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 had two optimisers, and did not name them."""
    return {"optimiser_kind": "AdamW" if "magnet" in state else "MuonWithAdamW", **state}


def games(table: Any) -> Any:
    """Format 1's Parquet has a probability for every action, and no resignations."""
    import pyarrow as pa

    if "moves" in table.column_names:
        return table
    dense = table["policy"].combine_chunks()
    policy = np.asarray(dense.flatten().flatten()).reshape(-1, dense.type.value_type.list_size)
    by_game, by_decision = (
        np.cumsum([0, *counts]).astype(np.int32)
        for counts in (np.asarray(dense.value_lengths()), np.count_nonzero(policy, axis=1))
    )
    moves, shares = (
        pa.ListArray.from_arrays(by_game, pa.ListArray.from_arrays(by_decision, pa.array(flat)))
        for flat in (np.nonzero(policy)[1].astype(np.int16), policy[policy != 0])
    )
    place = table.column_names.index("policy")
    table = table.set_column(place, "policy", shares).add_column(place, "moves", moves)
    return table.append_column("resigned", pa.array(np.full(len(table), -1, np.int8)))
