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
from playmesh.config import engines, pretrained, resolve, sources, unremembered
from playmesh.config.settings import Settings
from playmesh.config.sources import Given, Layer, Options
from playmesh.errors import InputError
from playmesh.hardware import machine
from playmesh.networks import registry as networks
from playmesh.rules import registry
from playmesh.rules.base import Reads
from playmesh.store import exported, files, frozen, migrations
from playmesh.store.run import FORMAT_VERSION, RunDirectory

if TYPE_CHECKING:
    from playmesh.encoding.calibration import Calibration
    from playmesh.encoding.units import Units
    from playmesh.rules.base import Game

MAX_CHANGES = 1000
# The settings that can name a module, and how a user does.
CODE_KEYS = {
    "game.name": "--game ",
    **{key: f"--set {key}=" for key in ("network.name", "method.name", engines.KEY)},
}
GROWS = (
    "trainer.grow"  # it is kept with the network's size, which would otherwise look like the user's choice
)
FIRST_FORMAT = "began_in_format"  # in the run.toml of a run that has been migrated


class Config(NamedTuple):
    settings: Settings
    run: RunDirectory
    layer: Layer  # what some source set
    defaults: Mapping[str, Any]  # the measured ones, the game's, the method's and the machine's
    calibration: "Calibration | None" = (
        None  # None in format 1, before the start, or if the game is not imported
    )

    @property
    def chosen(self) -> frozenset[str]:
        return frozenset(self.layer)

    @property
    def units(self) -> "Units":
        from playmesh.encoding.units import Units

        return self.calibration.units if self.calibration else Units()

    def check_network_options(self) -> None:
        """Not a part of loading, since it imports torch."""
        if self.settings.network.options and not self.run.has_begun():
            defaults = sources.from_values(self.defaults, f"the defaults of {self.settings.game.name}")
            resolve.checked_options(resolve.network_options(self.settings), defaults | self.layer)

    def given(self, freeze: bool = True) -> dict[str, Any]:
        """The values that the run keeps."""
        kept = (*frozen.PREFIXES, GROWS) if freeze else ("game.name",)
        values = self.settings.flat().items()
        return {key: value for key, value in values if key.startswith(kept) or key in self.layer}

    def pinned(self) -> Options:
        """Options that go on giving these settings, whatever becomes of the file that they came from."""
        return Options(self.run.path, None, Path(os.devnull), sources.as_assignments(self.given()))

    def game(self) -> "Game":
        """The run's game, unless its code has changed what the run's games or its network mean."""
        from playmesh.encoding import calibration, fingerprint

        game = self.settings.game.create()
        try:
            calibration.apply(game, self.units)
        except InputError as change:
            raise self.changed(str(change)) from None
        if taken := self.run.fingerprint():
            with plugins.blamed_on(f"the games in {self.run.fingerprint_file} cannot be replayed"):
                if difference := fingerprint.change(game, taken):
                    raise self.changed(difference)
        return game

    def changed(self, how: str) -> InputError:
        return InputError(
            f"{self.settings.game.name} has changed since the run in {self.run.path} began: {how}. "
            f"Undo that, or give another --run-dir for a new run; `--init-from {self.run.path}` "
            "starts it from this one's network, and takes none of its other settings"
        )


def path_of(options: Options) -> Path:
    return options.run_dir or Path("runs", registry.short_name(resolve.game_name(sources.asked(options))))


def load(options: Options, import_game: bool = True) -> Config:
    """Writes nothing. Without `import_game`, the game's defaults are as they were at the run's last start."""
    asked, run = sources.asked(options), RunDirectory(path_of(options))
    if pretrained.is_named(run.path):
        raise InputError(
            f"{run.path} is a player, and not a run. To train on from it, give it as --init-from"
        )
    game = registry.short_name(resolve.game_name(asked))
    stored, source = _stored(run), Layer()
    if import_game:
        _refuse_its_code(stored, run.path, asked)
    if (given := asked.get("trainer.init_from")) and (source := _frozen_in_source(given, run, stored)):
        _refuse_its_code(source, Path(given.value), asked)
    name = resolve.game_name(stored | source | asked)
    if not options.run_dir and source and (other := registry.short_name(name)) != game:
        raise InputError(
            f"{asked['trainer.init_from'].value} is a run of {other}, so give the new run a --run-dir"
        )
    if source:
        frozen.check_fits_source(source, asked, asked["trainer.init_from"].value)
        asked = source | asked
    changes, has_begun = frozen.changes(asked, stored), run.has_begun()
    if has_begun:
        frozen.check(changes, stored, run)
    elif run.imported.folder.exists() and (
        of_game := {k: g for k, g in changes.items() if k.startswith("game.")}
    ):
        frozen.check(of_game, stored, run)  # its imported games are of that one
    elif "game.name" in changes and "game.name" in stored:
        stored = {}  # a first start that failed, with another game
    if not has_begun and "network.name" in changes and "network.name" in stored:
        stored = {key: given for key, given in stored.items() if not key.startswith("network.")}
    layer = stored | asked
    if stored and not import_game:
        return _without_import(layer, run)
    return _resolved(layer, run, calibration_of(run) if stored else None)


def _refuse_its_code(stored: Layer, folder: Path, asked: Layer) -> None:
    def names(layer: Layer, key: str) -> list[Any]:
        value = layer[key].value if key in layer else []
        return value if isinstance(value, list) else [value]

    named = [name for key in CODE_KEYS for name in names(asked, key)]
    for key, how in CODE_KEYS.items():
        for name in names(stored, key):
            plugins.refuse_carried(name, folder, how, named)


def _resolved(layer: Layer, run: RunDirectory, measured: "Calibration | None") -> Config:
    layer = migrations.method(layer, run.has_begun() and not measured and _first_format(run) == 1)
    settings, defaults = resolve.resolve(layer, measured, run.has_begun(), machine.for_defaults(layer))
    return Config(settings, run, layer, defaults, measured)


def calibration_of(run: RunDirectory) -> "Calibration | None":
    from playmesh.encoding.calibration import Calibration

    with contextlib.suppress(files.Damaged):
        if run.calibration_file.exists():
            return files.read_record(run.calibration_file, Calibration)
    return None


def calibrated(config: Config, afresh: bool = False) -> Config:
    """Measures the game, if the run has no measurement of it, and should. Writes nothing.

    Until a run has a model, its game may be edited. `afresh` takes no earlier measurement on trust.
    """
    from playmesh.encoding import calibration
    from playmesh.store import description

    run, settings = config.run, config.settings.game
    if (has_begun := run.has_begun()) and (config.calibration or _first_format(run) == 1):
        return config
    game = settings.create()
    reads = networks.reads(config.settings.network.name, game.__declaration__.networks)
    if has_begun and _first_format(run) == 2:
        reads = Reads.DENSE
    counts = [getattr(game, name, 0) for name in ("feature_count", "move_feature_count", "per_move")]
    subject = json.dumps(
        [settings.name, settings.options, *map(str, (game.shape, game.longest, counts, reads))]
    )
    if config.calibration and config.calibration.subject == subject and not afresh:
        return config
    measured = calibration.measure(game, subject, reads)
    if has_begun and _first_format(run) == 2:
        migrations.calibration(measured)
    if not has_begun and (source := config.settings.trainer.init_from):  # whose weights expect its units
        if exported.is_export(Path(source)):
            theirs = description.beside(exported.newest_model(Path(source))).units
        else:
            theirs = (calibration_of(RunDirectory(Path(source))) or calibration.Calibration()).units
        then, now = resolve.game_of(_frozen_in(Path(source)))[0].shape, settings.create().shape
        measured.units = theirs if then.board == now.board else theirs.resized(then, now, measured.units)
    return _resolved(config.layer, run, measured)


def full_name(game: str | None, run_dir: Path | None) -> str | None:
    """A game that has a run here may be named by its short name."""
    if game is None or registry.is_known(game):
        return game
    folder = run_dir or Path("runs", registry.short_name(game))
    stored = _stored(RunDirectory(folder)).get("game.name")
    if not stored or registry.short_name(str(stored.value)) != game:
        return game
    plugins.refuse_carried(stored.value, folder, CODE_KEYS["game.name"])
    return str(stored.value)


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
    return _frozen_in(Path(init_from.value))


def _frozen_in(path: Path) -> Layer:
    if exported.is_export(path):
        from playmesh.store import description

        found = description.beside(exported.newest_model(path))
        if not found.network:
            raise InputError(f"{path} does not name its network; export it again, or start from its run")
        values = {
            "game": found.model_dump(include={"name", "options"}),
            "network": found.network.model_dump(),
        }
        return sources.from_values(sources.flattened(values) | {GROWS: found.grows}, str(path))
    if not files.names((source := RunDirectory(path)).checkpoints):
        raise InputError(f"trainer.init_from: there is no checkpoint in {path}")
    return {key: given for key, given in _stored(source).items() if key.startswith((*frozen.PREFIXES, GROWS))}


def _without_import(layer: Layer, run: RunDirectory) -> Config:
    """Importing a user's game can be slow, and works only where its module is."""
    defaults = None
    with contextlib.suppress(files.Damaged):
        defaults = files.read_json(run.defaults_file)
    if not isinstance(defaults, dict):  # as in the first release, whose users' games had none
        defaults = resolve.resolve(layer).defaults if resolve.game_name(layer) in registry.SHIPPED else {}
    settings = resolve.validated(
        migrations.settings(sources.from_values(defaults, str(run.defaults_file))) | layer
    )
    return Config(settings, run, layer, defaults)


def existing(options: Options, import_game: bool = True) -> Config:
    config = load(options, import_game)
    if not config.run.settings_file.exists():
        raise InputError(
            f"there is no run in {config.run.path}; start one with `playmesh up`, or give --run-dir"
        )
    return calibrated(config) if import_game else config


def as_stored(path: Path, import_game: bool = False, asked: Layer | None = None) -> Config:
    """A run's own settings, whatever is `asked` for now. That only says whose code is trusted."""
    run = RunDirectory(path)
    if not run.settings_file.exists():
        raise InputError(f"there is no run in {path}")
    if import_game:
        _refuse_its_code(_stored(run), path, asked or {})
        return calibrated(_resolved(_stored(run), run, calibration_of(run)))
    return _without_import(_stored(run), run)


def join(options: Options, import_game: bool = True, measured: Config | None = None) -> Config:
    """Load, and start the run if it is new. Of services that start together, the first one does.

    `measured` is from `calibrated`, with the same game.
    """
    config = load(options, import_game)
    run = config.run
    if run.settings_file.exists() and not measured and (not import_game or _is_settled(config)):
        return config
    with run.starting():
        if import_game or not run.settings_file.exists():
            config = load(options)
            if not (config.calibration and (run.has_begun() or run.is_in_use())):  # or others count on it
                config = (
                    _resolved(config.layer, run, measured.calibration) if measured else calibrated(config)
                )
            if config.calibration and config.calibration != calibration_of(run):
                files.write(run.calibration_file, config.calibration.model_dump_json().encode())
        if not run.settings_file.exists():
            record_defaults(config)
            frozen_part = {
                key: given for key, given in config.layer.items() if key.startswith(frozen.PREFIXES)
            }
            files.write(
                run.settings_file, _run_file(config._replace(layer=frozen_part), [], False), replace=False
            )
    return load(options, import_game)


def _is_settled(config: Config) -> bool:
    return config.run.has_begun() and bool(config.calibration or _first_format(config.run) == 1)


def record_defaults(config: Config) -> None:
    options = {
        key: value for key, value in config.settings.flat().items() if key.startswith(registry.OPTIONS)
    }
    if (data := json.dumps({**config.defaults, **options}).encode()) != files.read(config.run.defaults_file):
        files.write(config.run.defaults_file, data)


def record_changes(config: Config, freeze: bool = True) -> None:
    """Make the present settings the run's own, noting what differs from before."""
    run = config.run
    earlier = sources.from_file(run.settings_file).get("changes", Given([], "")).value
    before = as_stored(run.path).settings.flat()
    now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    changes = [
        {"time": now, "key": key, "from": before[key], "to": value}
        for key, value in _remembered(config.settings.flat()).items()
        if value != before.get(key, value)
    ]
    record_defaults(config)
    if (data := _run_file(config, [*earlier, *changes], freeze)) != run.settings_file.read_bytes():
        files.write(run.settings_file, data)


def _run_file(config: Config, changes: list[Any], freeze: bool) -> bytes:
    """Until the trainer has shown that they work, the default network and options are not kept."""
    history: dict[str, Any] = {"changes": changes[-MAX_CHANGES:]} if changes else {}
    if config.run.has_begun() and (first := _first_format(config.run)) != FORMAT_VERSION:
        history = {FIRST_FORMAT: first, **history}
    return tomli_w.dumps(
        {
            "format_version": FORMAT_VERSION,
            **history,
            **sources.nested(_remembered(config.given(freeze))),
        }
    ).encode()


def _remembered(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: unremembered.without(key, value) for key, value in values.items()}


def _first_format(run: RunDirectory) -> Any:
    stored = sources.from_file(run.settings_file)
    return stored.get(FIRST_FORMAT, stored.get("format_version", Given(None, ""))).value


def _stored(run: RunDirectory) -> Layer:
    if run.path.exists() and not run.path.is_dir():
        raise InputError(f"the run directory {run.path} is a file")
    if not run.settings_file.exists():
        if run.has_begun():
            raise InputError(
                f"{run.settings_file} is missing, so the run's game and network are unknown. Restore it, or "
                f"write one with format_version = {1 + run.calibration_file.exists()} and the settings in "
                f"{run.summary_file.name}"
            )
        return {}
    stored = sources.from_file(run.settings_file)
    version = stored.pop("format_version", Given(None, "")).value
    if version not in range(1, FORMAT_VERSION + 1):
        remedy = (
            "upgrade playmesh to open it" if isinstance(version, int) and version > 0 else "it is damaged"
        )
        raise InputError(
            f"{run.settings_file} has format_version {version!r:.20}, and this playmesh reads up to "
            f"{FORMAT_VERSION}: {remedy}"
        )
    stored.pop("changes", None)
    stored.pop(FIRST_FORMAT, None)
    stored = {
        key: given._replace(value=unremembered.without(key, given.value)) for key, given in stored.items()
    }
    return migrations.settings(stored)
