"""Settings as they were given, each with where it came from: a file, the environment or the command line."""

import errno
import functools
import json
import logging
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from playmesh.errors import InputError, PlaymeshError

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**20
PATH_KEYS = ("trainer.init_from", "security.tls_cert", "security.tls_key", "security.token_file")
TEXT_KEYS = (*PATH_KEYS, "game.name", "network.name", "method.name")
OPTION_PREFIXES = ("game.options.", "network.options.")
CONFIG_FILE = Path("playmesh.toml")
_HEADING = re.compile(r"\s*\[+([^\[\]=,]+)\]+\s*(#.*)?$")
_ASSIGNMENT = re.compile(r"([^#=]+)=")


class Given(NamedTuple):
    value: Any
    source: str  # for error messages


Layer = dict[str, Given]  # by dotted key, with those that win last


class Options(NamedTuple):
    """What every command takes, and `train`."""

    run_dir: Path | None = None
    game: str | None = None
    config: Path | None = None
    assignments: Sequence[str] = ()
    values: Mapping[str, Any] = {}  # settings from Python, which go last

    def arguments(self) -> list[str]:
        flags = {"--run-dir": self.run_dir, "--game": self.game, "--config": self.config}
        given = [f"{flag}={value}" for flag, value in flags.items() if value is not None]
        return given + [f"--set={assignment}" for assignment in self.assignments]


def asked(options: Options) -> Layer:
    file = options.config or _usual_file(options.run_dir)
    return merged(
        from_file(file) if file else {},
        from_environment(os.environ),
        {} if options.game is None else {"game.name": Given(options.game, "--game")},
        from_assignments(options.assignments),
        from_values(options.values, "settings"),
    )


def _usual_file(run_dir: Path | None) -> Path | None:
    """Not one in a run or an export, which may come from anyone: settings can name commands."""
    if not CONFIG_FILE.exists():
        return None
    here, opened = Path.cwd(), run_dir and run_dir.resolve()
    carriers = [folder for folder in (here, *here.parents) if os.path.exists(folder / "run.toml")]
    if opened:  # an export, or one game's folder in it
        carriers += [opened] * any(opened.glob("*/*/model.onnx")) * here.is_relative_to(opened)
        carriers += (
            [opened]
            * any(opened.glob("*/model.onnx"))
            * (here == opened.parent or here.is_relative_to(opened))
        )
    if carriers:
        _say_unread(carriers[0])
    return None if carriers else CONFIG_FILE


@functools.cache
def _say_unread(folder: Path) -> None:
    log.warning(
        "%s is not read, since it came with %s; if you trust it, name it with --config", CONFIG_FILE, folder
    )


def merged(*layers: Layer) -> Layer:
    result: Layer = {}
    for layer in layers:
        result = {key: given for key, given in result.items() if key not in layer} | layer
    return result


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key. Sections and tables of options are opened; any other table is a value."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        is_table = isinstance(value, Mapping) and ("." not in key or f"{key}." in OPTION_PREFIXES)
        flat |= flattened(value, f"{key}.") if is_table else {key: value}
    return flat


def nested(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The inverse of `flattened`."""
    sections: dict[str, dict[str, Any]] = {}
    for dotted, value in values.items():
        *path, key = dotted.split(".", 2)
        table: Any = sections
        for name in path:
            table = table.setdefault(name, {})
        table[key] = value
    return sections


def as_toml(values: Mapping[str, Any]) -> str:
    """A settings file, from values by dotted key."""
    return tomli_w.dumps(nested(values))


def from_values(values: Mapping[str, Any], source: str) -> Layer:
    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [*map(plain, value)]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return value.tolist() if hasattr(value, "tolist") else value  # NumPy's

    return {key: Given(plain(value), source) for key, value in flattened(values).items()}


def from_file(path: Path) -> Layer:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 1 MiB for a settings file")
        # Editors and web pages bring in other line ends, and spaces that do not break.
        text = re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data))).replace("\u00a0", " ")
        content = tomllib.loads(text)
    except OSError as error:
        kind = PlaymeshError if error.errno in (errno.ESTALE, errno.EIO) else InputError  # worth a restart
        raise kind(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        number = 1 + data.count(b"\n", 0, error.start)
        raise InputError(f"{path}, line {number}: this is not UTF-8 text") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply; no setting goes beyond a list of pairs") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    lines = _lines_of_keys(text)
    return {
        key: Given(value, f"{path}, line {line}" if (line := _line_of(key, lines)) else str(path))
        for key, value in flattened(content).items()
    }


def _lines_of_keys(text: str) -> dict[str, int]:
    """tomllib keeps no positions. This is only for messages, so it need not be right inside long strings."""
    section, lines = "", dict[str, int]()
    for number, line in enumerate(text.split("\n"), 1):
        if heading := _HEADING.match(line):
            section = key = heading[1]
        elif assignment := _ASSIGNMENT.match(line):
            key = f"{section}.{assignment[1]}"
        else:
            continue
        lines.setdefault(re.sub(r"[\s\"']", "", key).lstrip("."), number)
    return lines


def _line_of(key: str, lines: Mapping[str, int]) -> int | None:
    return lines.get(key) or lines.get(key.rpartition(".")[0]) or lines.get(key.partition(".")[0])


def from_environment(environment: Mapping[str, str]) -> Layer:
    layer: Layer = {}
    for name, text in environment.items():
        if name.startswith("PLAYMESH_") and "__" in name:
            layer |= _from_text(name.removeprefix("PLAYMESH_").lower().replace("__", "."), text.strip(), name)
    return layer


def from_assignments(assignments: Sequence[str]) -> Layer:
    layer: Layer = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes section.key=value, not {assignment!r}")
        layer = merged(layer, _from_text(key.strip(), text.strip(), "--set"))
    return layer


def as_assignments(values: Mapping[str, Any]) -> list[str]:
    """The inverse of `from_assignments`."""

    def text(key: str, value: Any) -> str:
        is_bare = isinstance(value, str) and not key.startswith(OPTION_PREFIXES)  # an option may be "007"
        # JSON is TOML, but for one control character.
        return str(value) if is_bare else json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

    return [f"{key}={text(key, value)}" for key, value in values.items()]


def _from_text(key: str, text: str, source: str) -> Layer:
    """A TOML value if it reads as one, so that lists can be given; otherwise the text itself."""
    try:
        return from_values(
            {key: text if key in TEXT_KEYS else tomllib.loads(f"value = {text}")["value"]}, source
        )
    except (ValueError, RecursionError):
        return {key: Given(text, source)}
