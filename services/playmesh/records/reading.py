"""Games from files of any size: in the game's own format or as JSON lines, compressed or not."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.records import following, notation
from playmesh.rules.base import Game
from playmesh.rules.extensions import Played, WithRecordReader, extensions_of

MAX_CHARACTERS = 2**24  # in one game
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


class Entry(NamedTuple):
    place: str  # a file and a line
    found: Played | str  # or what is wrong there


def _zstandard(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstandard,
}


def _kind(name: str) -> str:
    """The suffix beneath any compression."""
    path = Path(name.lower())
    return (path.with_suffix("") if path.suffix in UNPACKERS else path).suffix


def _holds_games(game: Game, name: str) -> bool:
    own = (
        [f".{suffix}" for suffix in reader.record_suffixes()]
        if (reader := extensions_of(game).reader)
        else []
    )
    return _kind(name) in (*own, *JSON_SUFFIXES, ".zip") and not Path(name).name.startswith(".")


def files_in(game: Game, paths: Sequence[Path]) -> list[Path]:
    """A folder stands for the files of games at any depth in it."""
    found = []
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"there is no file {path}")
        if not path.is_dir():
            found.append(path)
        elif inside := sorted(p for p in path.rglob("*") if _holds_games(game, p.name) and p.is_file()):
            found += inside
        else:
            raise InputError(f"the folder {path} has no file whose suffix is that of {game.name}'s games")
    return found


def entries(game: Game, path: Path, opened: Callable[[IO[bytes]], object] = bool) -> Iterator[Entry]:
    """A file that cannot be read to its end gives the games before that, and then the reason."""
    try:
        with path.open("rb") as file:
            opened(file)
            if path.suffix.lower() != ".zip":
                yield from _entries(game, str(path), file)
                return
            with zipfile.ZipFile(file) as archive:
                for name in archive.namelist():
                    if _kind(name) == ".zip":
                        yield Entry(f"{path}/{name}", "an archive inside another is not read; unpack it")
                    elif _holds_games(game, name):
                        yield from _entries(game, f"{path}/{name}", archive.open(name))
    except _UNREADABLE as error:
        yield Entry(str(path), f"it cannot be read to its end: {getattr(error, 'strerror', None) or error}")


def _entries(game: Game, name: str, file: IO[bytes]) -> Iterator[Entry]:
    unpack = UNPACKERS.get(Path(name).suffix.lower())
    buffered: Any = io.BufferedReader(unpack(file) if unpack else file)
    # Bytes that are not UTF-8 pass through, since a record may name its own encoding.
    encoding = json.detect_encoding(head := buffered.peek(64))
    text = io.TextIOWrapper(buffered, encoding, "surrogateescape")
    reader = extensions_of(game).reader
    is_own = reader and _kind(name) == f".{reader.record_format()}"
    looks_like_json = "".join(head.decode(encoding, "replace").split()).startswith('{"')
    if _kind(name) in JSON_SUFFIXES or (looks_like_json and not is_own):
        reader = None
    elif not reader:
        yield Entry(
            name, f"games of {game.name} are read as JSON lines, and this file has none; is --game right?"
        )
        return
    try:
        for line, record in _split(text, reader.record_end if reader else _line_end):
            try:
                with plugins.blamed_on(place := f"{name}, line {line}"):
                    data = record.encode(errors="surrogateescape")
                    found = reader.read_record(data) if reader else _from_json(game, record)
                yield Entry(place, found)
            except InputError as error:
                yield Entry(place, str(error).removeprefix(f"{place}: "))
    except InputError as error:
        yield Entry(name, str(error))


def _line_end(text: str, start: int) -> int | None:
    return text.find("\n", start) + 1 or None


def _split(file: IO[str], end_of: Callable[[str, int], int | None]) -> Iterator[tuple[int, str]]:
    """Each game that is not blank, with its first line's number."""
    text, start, line, is_all = "", 0, 1, False
    while not is_all or start < len(text):
        if (end := end_of(text, start) or 0) <= start and not is_all:
            if len(text) - start > MAX_CHARACTERS:
                raise InputError(
                    f"the game at line {line} is over the limit of {MAX_CHARACTERS >> 20} MiB, "
                    "so the rest is not read"
                )
            # A little at a time, since damage to a compressed file loses the whole of one read.
            more = file.read(max(len(text) - start, io.DEFAULT_BUFFER_SIZE))
            text, start, is_all = text[start:] + more, 0, not more
            continue
        record = text[start : (start := end if end > start else len(text))]
        if body := record.lstrip("\ufeff\x1a \t\n"):
            yield line + record.count("\n", 0, len(record) - len(body)), body
        line += record.count("\n")


def _from_json(game: Game, line: str) -> Played:
    try:
        setup, actions = notation.parts_of(game, position := json.loads(line))
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not one game as a line of JSON: {getattr(error, 'msg', error)}") from None
    scores, resigned = position.get("scores"), position.get("resigned")
    if scores is not None and not (
        isinstance(scores, list) and all(type(s) in (int, float) and abs(s) < 1e30 for s in scores)
    ):
        raise InputError("scores must be a list of numbers")
    if type(resigned) not in (int, type(None)):
        raise InputError("resigned must be a seat's number")
    return Played(setup, list(actions), scores, resigned)


def first_game(game: Game, path: Path, most_moves: int | None = None) -> Played:
    """In the game's own format. Its actions get their usual names."""
    if not (reader := extensions_of(game).reader):
        raise InputError(f"{game.name} reads no records")
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_CHARACTERS + 1)
    except _UNREADABLE as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_CHARACTERS:
        raise InputError(f"{path} is over the limit of {MAX_CHARACTERS >> 20} MiB")
    with plugins.blamed_on(str(path)):
        return _first(game, reader, data, most_moves)


def _first(game: Game, reader: WithRecordReader, data: bytes, most_moves: int | None = None) -> Played:
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "surrogateescape")
    _, record = next(_split(text, reader.record_end), (0, ""))
    return following.renamed(game, reader.read_record(record.encode(errors="surrogateescape"), most_moves))


def pasted(game: Game, text: str) -> Played:
    """The first game in a record of the game's own format, or in JSON; or else the names of some moves."""
    if not (text := text.lstrip("\ufeff").strip()):
        raise InputError("there is nothing to read")
    if "".join(text.split()).startswith(('{"', "{}")):
        with contextlib.suppress(ValueError, RecursionError):  # which is met again below
            text = text[: json.JSONDecoder().raw_decode(text)[1]]
        return _from_json(game, text)
    if not (reader := extensions_of(game).reader):
        return Played(None, text.replace(",", " ").split())
    with plugins.blamed_on("the record cannot be read"):
        return _first(game, reader, text.encode(errors="replace"))
