"""Whole-file reads and writes."""

import json
import os
import secrets
from pathlib import Path
from typing import Any

from playmesh.errors import PlaymeshError


def scratch_name(path: Path) -> Path:
    """A name beside `path` that no reader looks at."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


def write(path: Path, data: bytes, *, durable: bool = True, replace: bool = True) -> None:
    """Publish `data` at `path`. If `durable`, a power cut leaves the old file or the new, never a mix.

    Without `replace`, the first of several writers wins.
    """
    scratch = scratch_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            (os.replace if replace else os.link)(scratch, path)
        except FileExistsError:
            pass
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise PlaymeshError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    write(path, json.dumps(value, indent=1 if durable else None).encode(), durable=durable)


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise PlaymeshError(f"{path} is damaged: {error}") from None


def names(folder: Path) -> list[str]:
    """What has been published in `folder`, which need not exist."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return []
