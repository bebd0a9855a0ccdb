"""Whole-file reads and writes."""

import contextlib
import errno
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ValidationError

from playmesh.errors import PlaymeshError

Record = TypeVar("Record", bound=BaseModel)

RESERVE_BYTES, RESERVE_SHARE = 200e6, 0.02
ABANDONED_SECONDS = 3600  # after which a scratch file's writer is taken to be dead


class DiskFull(PlaymeshError):
    pass


class Gone(PlaymeshError):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"the run in {folder} has been moved or deleted, so it stops. "
            "If you moved it, resume it with --run-dir at its new place"
        )


class Damaged(PlaymeshError):
    def __init__(self, path: Path, why: object, part: str | None = None) -> None:
        """`part` is the source at fault in a merged file."""
        super().__init__(f"{path} is damaged: {why}")
        self.path, self.part = path, part


_runs: set[Path] = set()


def never_make(run: Path) -> None:
    """If this folder is moved, a write must not begin a second run under its old name."""
    _runs.add(run)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        for run in _runs:
            if folder.is_relative_to(run) and not run.exists():
                raise Gone(run)
        folder.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def writing_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = DiskFull if error.errno in (errno.ENOSPC, errno.EDQUOT) else PlaymeshError
        raise kind(f"cannot write {path}: {error.strerror or error}") from None


def spare_bytes(folder: Path) -> float:
    """The free space beyond a reserve, which is for the last games and a checkpoint."""
    total, _, free = shutil.disk_usage(folder)
    return free - min(RESERVE_BYTES, RESERVE_SHARE * total)


def scratch_name(path: Path) -> Path:
    """A name beside `path` that no reader looks at."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


@contextlib.contextmanager
def publishing(path: Path, *, durable: bool = True, replace: bool = True) -> Iterator[BinaryIO]:
    """A file that appears at `path` once it is whole. If `durable`, a power cut cannot undo that.

    Without `replace`, the first of several writers wins.
    """
    scratch = scratch_name(path)
    with writing_errors(path):
        make_folder(path.parent)
        try:
            with scratch.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            try:
                (os.replace if replace else os.link)(scratch, path)
            except (FileExistsError, FileNotFoundError):
                # On NFS, a rename that is sent twice fails the second time.
                if not path.exists():
                    raise
        finally:
            with contextlib.suppress(OSError):
                scratch.unlink()
        if durable:
            _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # some file systems cannot, and have no need to
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write(path: Path, data: bytes, *, durable: bool = True, replace: bool = True) -> None:
    with publishing(path, durable=durable, replace=replace) as file:
        file.write(data)


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    write(path, json.dumps(value, indent=1 if durable else None).encode(), durable=durable)


def read(path: Path) -> bytes | None:
    """None if there is no such file."""
    for tries_left in (2, 1, 0):
        try:
            return path.read_bytes()
        except FileNotFoundError:
            break
        except OSError as error:
            # On NFS, another host can replace a file from under its reader.
            if error.errno != errno.ESTALE or not tries_left:
                raise
    return None


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    try:
        return None if (data := read(path)) is None else json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Damaged(path, error) from None


def read_record(path: Path, kind: type[Record]) -> Record:
    """With every field's default if there is no such file."""
    try:
        return kind() if (data := read(path)) is None else kind.model_validate_json(data)
    except ValidationError as error:
        raise Damaged(path, error.errors()[0]["msg"]) from None


def names(folder: Path) -> list[str]:
    """What has been published in `folder`, which need not exist."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return []


def clock(folder: Path) -> float:
    """The time by the clock that dates the folder's files, which on NFS is not this host's."""
    with writing_errors(folder), tempfile.TemporaryFile(dir=folder, prefix=".") as file:
        return os.fstat(file.fileno()).st_mtime


def sweep(folder: Path, now: float) -> None:
    """Remove what killed writers have left in `folder`."""
    for scratch in folder.glob(f".*.{'[0-9a-f]' * 8}.tmp"):  # the folder may hold a user's files too
        with contextlib.suppress(OSError):
            if now > scratch.stat().st_mtime + ABANDONED_SECONDS:
                shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()
