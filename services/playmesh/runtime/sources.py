"""Settings as they were given, each with where it came from: a file, the environment or the command line."""

import errno
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from playmesh.errors import InputError, PlaymeshError
from playmesh.text import encoding_of

MAX_FILE_BYTES = 2**20
PATH_KEYS = ("trainer.init_from", "security.tls_cert", "security.tls_key", "security.token_file")
TEXT_KEYS = (*PATH_KEYS, "game.name", "network.name")
_HEADING = re.compile(r"\s*\[+([^\[\]=,]+)\]+\s*(#.*)?$")
_ASSIGNMENT = re.compile(r"([^#=]+)=")


class Given(NamedTuple):
    value: Any
    source: str  # for error messages


Layer = dict[str, Given]  # by dotted key


def from_file(path: Path) -> Layer:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 1 MiB for a settings file")
        # Editors and web pages bring in other line ends, and spaces that do not break.
        text = re.sub(r"\r\n?", "\n", data.decode(encoding_of(data))).replace("\u00a0", " ")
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
    values: dict[str, Any] = {}
    for name, part in content.items():
        values |= (
            {f"{name}.{key}": value for key, value in part.items()}
            if isinstance(part, dict)
            else {name: part}
        )
    lines = _lines_of_keys(text)
    return {
        key: Given(value, f"{path}, line {line}" if (line := _line_of(key, lines)) else str(path))
        for key, value in values.items()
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
    return lines.get(key) or lines.get(key.partition(".")[0])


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
        layer |= _from_text(key.strip(), text.strip(), "--set")
    return layer


def as_assignments(values: Mapping[str, Any]) -> list[str]:
    """The inverse of `from_assignments`."""
    return [
        f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in values.items()
    ]


def _from_text(key: str, text: str, source: str) -> Layer:
    """A TOML value if it reads as one, so that lists can be given; otherwise the text itself."""
    try:
        return {key: Given(text if key in TEXT_KEYS else tomllib.loads(f"value = {text}")["value"], source)}
    except (ValueError, RecursionError):
        return {key: Given(text, source)}
