"""`playmesh import`."""

import contextlib
import itertools
import json
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import IO

from rich.console import Console
from rich.progress import Progress

from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.launch import vetting
from playmesh.records import reading
from playmesh.rules.base import Game
from playmesh.store import frozen, run_config
from playmesh.store.importing import Counts, Importer

REPORT_SECONDS = 10  # between lines of progress, where there is no terminal
PEEK = 100  # games


class _Files:
    def __init__(self, game: Game, paths: Sequence[Path]) -> None:
        self._game, self._paths = game, reading.files_in(game, paths)
        self._total, self._done = sum(path.stat().st_size for path in self._paths), 0
        self._open: IO[bytes] | None = None

    def __iter__(self) -> Iterator[reading.Entry]:
        for path in self._paths:
            yield from reading.entries(self._game, path, lambda file: setattr(self, "_open", file))
            self._done += path.stat().st_size

    @property
    def share_read(self) -> float:
        with contextlib.suppress(OSError, ValueError, ZeroDivisionError):  # it is closed, or is a pipe
            return (self._done + (self._open.tell() if self._open else 0)) / self._total
        return self._done / max(self._total, 1)


def _described(counts: Counts) -> str:
    others = {
        "without a result": counts.unfinished,
        "already there": counts.duplicates,
        "skipped": counts.skipped,
    }
    return ", ".join([f"{counts.games:,} new games", *(f"{n:,} {what}" for what, n in others.items() if n)])


def _report(place: str, why: str) -> None:
    print("".join(c if c.isprintable() else "?" for c in f"skipped {place}: {why}"), file=sys.stderr)


def _unless_unreadable(game: Game, entries: Iterator[reading.Entry]) -> Iterator[reading.Entry]:
    """So that files of another game make no run."""
    first = [*itertools.islice(entries, PEEK)]
    if len(first) < PEEK and all(isinstance(entry.found, str) for entry in first):
        for place, why in first:
            _report(place, str(why))
        raise InputError(f"no game of {game.name} could be read")
    return itertools.chain(first, entries)


def main(options: Options, paths: Sequence[Path], as_json: bool) -> None:
    asked, console = run_config.load(options), Console(stderr=True)
    vetting.check_new_game(asked)
    # A run that has begun refuses a game that has changed.
    game = run_config.calibrated(asked).game() if asked.run.has_begun() else asked.settings.game.create()
    entries = _unless_unreadable(game, iter(files := _Files(game, paths)))
    run = run_config.join(options, import_game=False).run
    if not (run.has_begun() or run.imported.folder.exists()):  # an earlier try may have had other options
        kept = {key: given for key, given in asked.layer.items() if key.startswith(frozen.PREFIXES)}
        run_config.record_changes(run_config.load(options)._replace(layer=kept), freeze=False)
    window = run_config.load(options).settings.trainer.window
    importer, said = Importer(game, run, window, _report), time.monotonic()
    with (
        run.sole("import"),
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("importing", total=1)
        for _ in importer.add(entries):
            bar.update(task, completed=files.share_read, description=_described(importer.counts))
            if not console.is_terminal and time.monotonic() > said + REPORT_SECONDS:
                said = time.monotonic()
                print(f"{files.share_read:.0%}: {_described(importer.counts)}", file=sys.stderr, flush=True)
    counts = importer.counts
    next_step = f"; `playmesh up --run-dir {run.path}` learns from them first" * bool(counts.games)
    print(json.dumps(asdict(counts)) if as_json else _described(counts) + next_step)
    if not (counts.games or counts.duplicates):
        raise InputError(f"no game of {game.name} could be imported")
