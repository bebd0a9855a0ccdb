"""The settings that cannot change once a run has a model, and that `init_from` brings along."""

import math
from typing import Any

from playmesh.config import resolve, sources
from playmesh.config.sources import Given, Layer
from playmesh.errors import InputError
from playmesh.networks.registry import RESIZABLE
from playmesh.rules import registry
from playmesh.store.run import RunDirectory

PREFIXES = ("game.", "network.")
NAMES = ("game.name", "network.name")


def changes(asked: Layer, stored: Layer) -> Layer:
    """Those that may be changes. Telling for sure can take an import."""
    return {
        key: given
        for key, given in asked.items()
        if key.startswith(PREFIXES) and (key not in stored or repr(given.value) != repr(stored[key].value))
    }


def _real_change(changed: Layer, stored: Layer) -> tuple[str, Any, Given] | None:
    """The first key that reads differently from before, as "4" and 4 do not; its old value; and its new."""
    for key in NAMES:
        if key in changed and key in stored:
            return key, stored[key].value, changed[key]
    for prefix in sources.OPTION_PREFIXES:
        if keys := [key for key in changed if key.startswith(prefix)]:
            settings = resolve.resolve(stored, has_begun=True).settings
            declared = (
                registry.options_of(settings.game.name)
                if prefix == registry.OPTIONS
                else resolve.network_options(settings)
            )
            before, after = (resolve.checked_options(declared, layer) for layer in (stored, stored | changed))
            for key in keys:
                if (old := before.get(name := key.removeprefix(prefix))) != after[name]:
                    return key, old, changed[key]
    return None


def check(changed: Layer, stored: Layer, run: RunDirectory) -> None:
    if change := _real_change(changed, stored):
        key, old, new = change
        raise InputError(
            f"{key} is {old!r} for the run in {run.path} and cannot change to {new.value!r} ({new.source}); "
            "give another --run-dir for a new run"
        )


def _fits(source: Layer, changed: Layer) -> bool:
    then, now = (resolve.game_of(layer)[0].shape for layer in (source, source | changed))
    if then.board and now.board and "network.name" in source and source["network.name"].value == RESIZABLE:
        return (
            len({(s.board[0], s.features - math.prod(s.board), s.seats) for s in (then, now) if s.board}) == 1
        )
    return then == now


def check_fits_source(source: Layer, asked: Layer, path: str) -> None:
    """Before anything is frozen. The game's options may change, if the network's weights still fit."""
    changed = changes(asked, source)
    if "game.name" not in changed and _fits(source, changed):
        changed = {key: given for key, given in changed.items() if not key.startswith(registry.OPTIONS)}
    if change := _real_change(changed, source):
        key, old, new = change
        raise InputError(f"{path} needs {key} = {old!r}, not {new.value!r}")
