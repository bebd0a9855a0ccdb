"""A run's settings: those that it remembers in run.toml, beneath those that are asked for now."""

import contextlib
import datetime
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import tomli_w

from playmesh import plugins
from playmesh.config import released, resolve, sources
from playmesh.config.settings import Settings
from playmesh.config.sources import Given, Layer, Options
from playmesh.errors import InputError
from playmesh.games import registry
from playmesh.store import files
from playmesh.store.run import FORMAT_VERSION, RunDirectory

if TYPE_CHECKING:
    from playmesh.games.base import Game

MAX_CHANGES = 1000
FROZEN = ("game.", "network.")
NAMES = ("game.name", "network.name")


class Config(NamedTuple):
    settings: Settings
    run: RunDirectory
    chosen: frozenset[str]  # keys that some source set
    defaults: Mapping[str, Any]  # the game's and the method's

    def given(self) -> dict[str, Any]:
        """The values that the run keeps."""
        values = self.settings.flat().items()
        return released.as_released({k: v for k, v in values if k.startswith(FROZEN) or k in self.chosen})

    def pinned(self) -> Options:
        """Options that go on giving these settings, whatever becomes of the file that they came from."""
        return Options(self.run.path, None, Path(os.devnull), sources.as_assignments(self.given()))

    def game(self) -> "Game":
        """The run's game, unless its code has changed in a way that would mislead the run's network."""
        from playmesh.games import fingerprint

        game = self.settings.game.create()
        if taken := files.read_json(self.run.fingerprint_file):
            with plugins.blamed_on(f"the games in {self.run.fingerprint_file} cannot be replayed"):
                if change := fingerprint.change(game, taken):
                    raise InputError(
                        f"{self.settings.game.name} has changed since the run in {self.run.path} began: "
                        f"{change}. Undo that, or give another --run-dir for a new run"
                    )
        return game


def load(options: Options, import_game: bool = True) -> Config:
    """Writes nothing. Without `import_game`, the game's defaults are as they were at the run's last start."""
    asked = sources.asked(options)
    game = registry.short_name(resolve.game_name(asked))
    run = RunDirectory(options.run_dir or Path("runs", game))
    stored, source = _stored(run), Layer()
    if given := asked.get("trainer.init_from"):
        source = _frozen_in_source(given, run, stored)
    name = resolve.game_name(stored | source | asked)
    if not options.run_dir and source and (other := registry.short_name(name)) != game:
        raise InputError(
            f"{asked['trainer.init_from'].value} is a run of {other}, so give the new run a --run-dir"
        )
    asked = released.as_options(asked, name)
    if source:
        _check_fits_source(source, asked, asked["trainer.init_from"].value)
        asked = source | asked
    changes = {
        key: given for key, given in asked.items() if key.startswith(FROZEN) and _differs(key, given, stored)
    }
    if changes and stored and run.has_begun():
        _check_frozen(changes, stored, run)
    elif "game.name" in changes and "game.name" in stored:
        stored = {}  # a first start that failed, with another game
    elif "network.name" in changes:
        stored = {key: given for key, given in stored.items() if not key.startswith("network.")}
    layer = stored | asked
    if stored and not (import_game or changes):
        return _without_import(layer, run)
    settings, defaults = resolve.resolve(layer)
    if settings.network.options and any(key.startswith("network.") for key in changes):
        resolve.checked_options(resolve.network_options(settings), layer)
    return Config(settings, run, frozenset(layer), defaults)


def _differs(key: str, given: Given, stored: Layer) -> bool:
    return key not in stored or repr(given.value) != repr(stored[key].value)


def _real_change(changes: Layer, stored: Layer) -> tuple[str, Any, Given] | None:
    """The first key that reads differently from before, as "4" and 4 do not; its old value; and its new."""
    for key in NAMES:
        if key in changes and key in stored:
            return key, stored[key].value, changes[key]
    for prefix in sources.OPTION_PREFIXES:
        if keys := [key for key in changes if key.startswith(prefix)]:
            settings = resolve.resolve(stored).settings
            declared = (
                registry.options_of(settings.game.name)
                if prefix == registry.OPTIONS
                else resolve.network_options(settings)
            )
            before, after = (resolve.checked_options(declared, layer) for layer in (stored, stored | changes))
            for key in keys:
                if (old := before.get(name := key.removeprefix(prefix))) != after[name]:
                    return changes[key].spelling or key, old, changes[key]
    return None


def _check_frozen(changes: Layer, stored: Layer, run: RunDirectory) -> None:
    if change := _real_change(changes, stored):
        key, old, new = change
        raise InputError(
            f"{key} is {old!r} for the run in {run.path} and cannot change to {new.value!r} ({new.source}); "
            "give another --run-dir for a new run"
        )


def _frozen_in_source(init_from: Given, run: RunDirectory, stored: Layer) -> Layer:
    """The game and network of the run that this one starts from."""
    if not init_from.value or not isinstance(init_from.value, str):
        return {}
    if run.has_begun():
        if "trainer.init_from" in stored and stored["trainer.init_from"].value == init_from.value:
            return {}
        raise InputError(
            f"trainer.init_from is for a new run, and {run.path} has begun; give another --run-dir"
        )
    source = RunDirectory(Path(init_from.value))
    if not files.names(source.checkpoints):
        raise InputError(f"trainer.init_from: there is no checkpoint in {source.path}")
    return {key: given for key, given in _stored(source).items() if key.startswith(FROZEN)}


def _check_fits_source(source: Layer, asked: Layer, path: str) -> None:
    """Before anything is frozen. The game's options may change, if the network's shape stays."""
    changes = {
        key: given for key, given in asked.items() if key.startswith(FROZEN) and _differs(key, given, source)
    }
    if (
        "game.name" not in changes
        and resolve.game_of(source)[0].shape == resolve.game_of(source | changes)[0].shape
    ):
        changes = {key: given for key, given in changes.items() if not key.startswith(registry.OPTIONS)}
    if change := _real_change(changes, source):
        key, old, new = change
        raise InputError(f"{path} needs {key} = {old!r}, not {new.value!r}")


def _without_import(layer: Layer, run: RunDirectory) -> Config:
    """Importing a user's game can be slow, and works only where its module is."""
    defaults = None
    with contextlib.suppress(files.Damaged):
        defaults = files.read_json(run.defaults_file)
    if not isinstance(defaults, dict):  # as in the first release, whose users' games had none
        defaults = resolve.resolve(layer).defaults if resolve.game_name(layer) in registry.SHIPPED else {}
    settings = resolve.validated(sources.from_values(defaults, str(run.defaults_file)) | layer)
    return Config(settings, run, frozenset(layer), defaults)


def existing(options: Options, import_game: bool = True) -> Config:
    config = load(options, import_game)
    if not config.run.settings_file.exists():
        raise InputError(
            f"there is no run in {config.run.path}; start one with `playmesh up`, or give --run-dir"
        )
    return config


def as_stored(path: Path) -> Config:
    """A run's own settings, with nothing from the working directory or the environment."""
    run = RunDirectory(path)
    if not run.settings_file.exists():
        raise InputError(f"there is no run in {path}")
    return _without_import(_stored(run), run)


def join(options: Options, import_game: bool = True) -> Config:
    """Load, and start the run if it is new. Of services that start together, the first one does."""
    config = load(options, import_game)
    if config.run.settings_file.exists():
        return config
    files.write(config.run.defaults_file, json.dumps(config.defaults).encode(), replace=False)
    files.write(config.run.settings_file, _run_file(config._replace(chosen=frozenset()), []), replace=False)
    return load(options, import_game)


def record_changes(config: Config) -> None:
    """Make the present settings the run's own, noting what differs from before."""
    run = config.run
    earlier = sources.from_file(run.settings_file).get("changes", Given([], "")).value
    before = released.as_released(as_stored(run.path).settings.flat())
    now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    changes = [
        {"time": now, "key": key, "from": before[key], "to": value}
        for key, value in released.as_released(config.settings.flat()).items()
        if value != before.get(key, value)
    ]
    for path, data in (
        (run.defaults_file, json.dumps(config.defaults).encode()),
        (run.settings_file, _run_file(config, [*earlier, *changes])),
    ):
        if data != files.read(path):
            files.write(path, data)


def _run_file(config: Config, changes: list[Any]) -> bytes:
    history = {"changes": changes[-MAX_CHANGES:]} if changes else {}
    return tomli_w.dumps(
        {"format_version": FORMAT_VERSION, **history, **sources.nested(config.given())}
    ).encode()


def _stored(run: RunDirectory) -> Layer:
    if run.path.exists() and not run.path.is_dir():
        raise InputError(f"the run directory {run.path} is a file")
    if not run.settings_file.exists():
        if run.has_begun():
            raise InputError(
                f"{run.settings_file} is missing, so the run's game and network are unknown. Restore it, or "
                f"write one with format_version = {FORMAT_VERSION} and the settings in "
                f"{run.summary_file.name}"
            )
        return {}
    stored = sources.from_file(run.settings_file)
    version = stored.pop("format_version", Given(None, "")).value
    if version != FORMAT_VERSION:
        remedy = (
            "upgrade playmesh to open it" if isinstance(version, int) and version > 0 else "it is damaged"
        )
        raise InputError(
            f"{run.settings_file} has format_version {version!r:.20}, and this playmesh reads "
            f"{FORMAT_VERSION}: {remedy}"
        )
    stored.pop("changes", None)
    return released.as_options(stored, stored.get("game.name", Given(registry.DEFAULT, "")).value)
