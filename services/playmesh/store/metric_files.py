"""The snapshots in metrics/, one for each process that a run has had."""

import contextlib
import threading
import time
from pathlib import Path
from typing import Any

from playmesh.errors import PlaymeshError
from playmesh.store import files
from playmesh.telemetry.snapshots import EARLIER, Totals, add_up, silence, snapshot_of

FOLD_AFTER_SECONDS = 86_400  # of silence; a process that is only paused would be counted twice
FOLD_AT = 100  # snapshots


class SnapshotReader:
    """Holds the last good snapshot of every process that the run has had, so that no counter falls."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._snapshots: dict[str, dict[str, Any]] = {}
        self._lock = threading.Lock()

    def read(self) -> dict[str, dict[str, Any]]:
        """By file name."""
        with self._lock:
            names = {name for name in files.names(self._folder) if name.endswith(".json")}
            self._snapshots = {name: old for name, old in self._snapshots.items() if name in names}
            for name in names - {f"{EARLIER}.json"}:
                if not self._snapshots.get(name, {}).get("closed"):
                    self._refresh(name)
            self._refresh(f"{EARLIER}.json")  # last, since it is written before its sources are deleted
            folded = set(self._snapshots.get(f"{EARLIER}.json", {}).get("sources", ()))
            return {name: snapshot for name, snapshot in self._snapshots.items() if name not in folded}

    def _refresh(self, name: str) -> None:
        with contextlib.suppress(PlaymeshError, OSError, LookupError, TypeError, ValueError, AttributeError):
            snapshot = files.read_json(self._folder / name)
            add_up([snapshot])  # which fails for a damaged one
            earlier = self._snapshots.get(name)
            if not earlier or earlier["time"] != snapshot["time"]:
                heard = time.monotonic() - (0 if earlier else silence(snapshot))
                self._snapshots[name] = snapshot | {"heard": heard}

    def totals(self) -> Totals:
        return add_up(self.read().values())


def fold(folder: Path) -> None:
    """Add the snapshots of ended processes into one. For the holder of the trainer's lock."""
    path = folder / f"{EARLIER}.json"
    if len(files.names(folder)) < FOLD_AT:
        return
    snapshots = SnapshotReader(folder).read()
    earlier = snapshots.pop(path.name, None)
    for name in earlier.get("sources", ()) if earlier else ():  # left by a kill
        (folder / Path(name).name).unlink(missing_ok=True)
    # The last of each service stays, to show that the run has had it.
    last = {s["service"]: name for name, s in sorted(snapshots.items(), key=lambda item: -silence(item[1]))}
    long_ago = files.clock(folder) - FOLD_AFTER_SECONDS
    ended = {
        name: snapshot
        for name, snapshot in snapshots.items()
        if name != last[snapshot["service"]]
        and (snapshot["closed"] or (folder / name).stat().st_mtime < long_ago)
    }
    if ended:
        totals = add_up([*ended.values(), *([earlier] if earlier else [])])
        files.write_json(path, snapshot_of(EARLIER, totals.families, closed=True) | {"sources": list(ended)})
        for name in ended:
            (folder / name).unlink(missing_ok=True)
