"""Gathers the settings from their sources, and keeps a run's record of them."""

import datetime
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import tomli_w
from pydantic import ValidationError

from playmesh import games, plugins
from playmesh.errors import InputError, unknown
from playmesh.runtime.settings import KEYS, GameSettings, Settings
from playmesh.store import files
from playmesh.store.run import FORMAT_VERSION, RunDirectory

if TYPE_CHECKING:
    from playmesh.games.base import Game

CONFIG_FILE = Path("playmesh.toml")
MAX_FILE_BYTES = 2**20
MAX_CHANGES = 1000
FROZEN = [key for key in KEYS if key.startswith(("game.", "network."))]
TEXT_KEYS = ("trainer.init_from", "security.tls_cert", "security.tls_key", "security.token_file")


class Given(NamedTuple):
    value: Any
    source: str  # for error messages


Layer = dict[str, Given]  # by dotted key


class Options(NamedTuple):
    """The command-line options that every command takes."""

    run_dir: Path | None = None
    game: str | None = None
    config: Path | None = None
    assignments: Sequence[str] = ()

    def arguments(self) -> list[str]:
        flags = {"--run-dir": self.run_dir, "--game": self.game, "--config": self.config}
        given = [f"{flag}={value}" for flag, value in flags.items() if value is not None]
        return given + [f"--set={assignment}" for assignment in self.assignments]


class Config(NamedTuple):
    settings: Settings
    run: RunDirectory
    chosen: frozenset[str]  # keys that some source set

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


def load(options: Options) -> Config:
    """Writes nothing."""
    asked = _asked(options)
    game = games.short_name(_game_of(asked)[0])
    run = RunDirectory(options.run_dir or Path(os.environ.get("PLAYMESH_RUN_DIR") or f"runs/{game}"))
    if run.path.exists() and not run.path.is_dir():
        raise InputError(f"the run directory {run.path} is a file")
    stored = _flatten(_read_run_file(run), str(run.settings_file))
    if given := asked.get("trainer.init_from"):
        asked = _inherited(given, run, stored, asked) | asked
    if changed := [
        key for key in FROZEN if key in stored and key in asked and asked[key].value != stored[key].value
    ]:
        key = changed[0]
        if run.has_begun():
            raise InputError(
                f"{key} is {stored[key].value!r} for the run in {run.path} and cannot change to "
                f"{asked[key].value!r} ({asked[key].source}); give another --run-dir for a new run"
            )
        if "game.name" in changed:
            stored = {}  # a first start that failed, with another game
    return Config(_validate(stored | asked), run, frozenset(stored | asked))


def _game_of(layer: Layer) -> tuple[str, Mapping[str, object]]:
    """Its name and its defaults."""
    name, source = layer.get("game.name", Given("blob", "the default"))
    try:
        return name, games.defaults(name)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _inherited(init_from: Given, run: RunDirectory, stored: Layer, asked: Layer) -> Layer:
    """The game and network of the run that this one starts from. Checked before anything is frozen."""
    if not init_from.value or not isinstance(init_from.value, str):
        return {}
    if files.names(run.checkpoints):
        if "trainer.init_from" in stored and stored["trainer.init_from"].value == init_from.value:
            return {}
        raise InputError(
            f"trainer.init_from is for a new run, and {run.path} has begun; give another --run-dir"
        )
    source = RunDirectory(Path(init_from.value))
    if not files.names(source.checkpoints):
        raise InputError(f"trainer.init_from: there is no checkpoint in {source.path}")
    theirs = _flatten(_read_run_file(source), str(source.settings_file))
    inherited = {key: theirs[key] for key in FROZEN if key in theirs}
    any_table = "game.mixed" in inherited and inherited["game.mixed"].value
    for key in inherited.keys() & asked.keys():
        if asked[key].value != inherited[key].value and not (
            any_table and key in ("game.players", "game.cards")
        ):
            raise InputError(
                f"{source.path} needs {key} = {inherited[key].value!r}, not {asked[key].value!r}"
            )
    return inherited


def defaults(game: str) -> Settings:
    return _validate({"game.name": Given(game, "game.name")})


def without_run(options: Options) -> Settings:
    return _validate(_asked(options))


def _asked(options: Options) -> Layer:
    return _file_layer(options.config) | _environment_layer(os.environ) | _argument_layer(options)


def existing(options: Options) -> Config:
    config = load(options)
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
    stored = _flatten(_read_run_file(run), str(run.settings_file))
    return Config(_validate(stored), run, frozenset(stored))


def join(options: Options) -> Config:
    """Load, and start the run if it is new. Of services that start together, the first one does."""
    config = load(options)
    if config.run.settings_file.exists():
        return config
    if not games.is_built_in(config.settings.game.name):
        config.game()  # so that a mistake in it leaves no run behind
    files.write(config.run.settings_file, _run_file(config._replace(chosen=frozenset()), []), replace=False)
    return load(options)


def record_changes(config: Config) -> None:
    """Make the present settings the run's own, noting what differs from before."""
    content = _read_toml(config.run.settings_file)
    before = as_stored(config.run.path).settings.flat()
    now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    changes = [
        {"time": now, "key": key, "from": before[key], "to": value}
        for key, value in config.settings.flat().items()
        if value != before[key]
    ]
    files.write(config.run.settings_file, _run_file(config, [*content.get("changes", []), *changes]))


def _run_file(config: Config, changes: list[Any]) -> bytes:
    stored = {key: value for key, value in config.settings.flat().items() if key in {*FROZEN, *config.chosen}}
    history = {"changes": changes[-MAX_CHANGES:]} if changes else {}
    return tomli_w.dumps({"format_version": FORMAT_VERSION, **history, **_nest(stored)}).encode()


def as_toml(values: Mapping[str, Any]) -> str:
    """A settings file, from values by dotted key."""
    return tomli_w.dumps(_nest(values))


def _read_run_file(run: RunDirectory) -> dict[str, Any]:
    if not run.settings_file.exists():
        return {}
    content = _read_toml(run.settings_file)
    version = content.pop("format_version", None)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{run.settings_file} has format_version {version}, and this playmesh reads {FORMAT_VERSION}"
        )
    content.pop("changes", None)
    return content


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 1 MiB for a settings file")
        utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return tomllib.loads(data.decode("utf-16" if utf16 else "utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _file_layer(path: Path | None) -> Layer:
    if path is None and not CONFIG_FILE.exists():
        return {}
    return _flatten(_read_toml(path or CONFIG_FILE), str(path or CONFIG_FILE))


def _environment_layer(environment: Mapping[str, str]) -> Layer:
    layer: Layer = {}
    for name, text in environment.items():
        if name.startswith("PLAYMESH_") and "__" in name:
            layer |= _from_text(name.removeprefix("PLAYMESH_").lower().replace("__", "."), text, name)
    return layer


def _argument_layer(options: Options) -> Layer:
    layer = {"game.name": Given(options.game, "--game")} if options.game is not None else {}
    for assignment in options.assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes section.key=value, not {assignment!r}")
        layer |= _from_text(key.strip(), text.strip(), "--set")
    return layer


def _from_text(key: str, text: str, source: str) -> Layer:
    """A TOML value if it reads as one, so that lists can be given; otherwise the text itself."""
    try:
        return {key: Given(text if key in TEXT_KEYS else tomllib.loads(f"value = {text}")["value"], source)}
    except (ValueError, RecursionError):
        return {key: Given(text, source)}


def _flatten(content: Mapping[str, Any], source: str) -> Layer:
    layer: Layer = {}
    for name, section in content.items():
        if isinstance(section, dict):
            layer |= {f"{name}.{key}": Given(value, source) for key, value in section.items()}
        else:
            layer[name] = Given(section, source)
    return layer


def _nest(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    sections: dict[str, dict[str, Any]] = {}
    for dotted, value in values.items():
        section, _, key = dotted.partition(".")
        sections.setdefault(section, {})[key] = value
    return sections


def _validate(layer: Layer) -> Settings:
    for key, given in layer.items():
        if key not in KEYS:
            raise InputError(f"{given.source}: {unknown('setting', key, KEYS, always_guess=True)}")
    values = {key: given.value for key, given in layer.items()}
    game, defaults = _game_of(layer)
    for name, field in GameSettings.model_fields.items():
        if (
            game != "blob"
            and name != "name"
            and values.get(key := f"game.{name}", field.default) != field.default
        ):
            raise InputError(f"{layer[key].source}: {key} is for Blob, and this is {game}")
    try:
        settings = Settings.model_validate(_nest({**defaults, **values}))
    except ValidationError as errors:
        error = errors.errors()[0]
        key = ".".join(map(str, error["loc"][:2]))
        reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise InputError(f"{layer[key].source}: {key} = {values[key]!r:.80}: {reason}") from None
    settings.check_combinations()
    return settings
