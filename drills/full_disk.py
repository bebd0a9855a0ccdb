"""Fills a run's disk, kills services while it is full, and makes room again.

The disk is a small tmpfs that only this drill can see: unshare -rm python drills/full_disk.py
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from common import FREE_PORTS, PLAYMESH, SUBJECTS, Subject, Verdict, check_games, parser_with_game, wait_for
from playmesh.store.metric_files import SnapshotReader
from playmesh.store.run import RunDirectory

FULL_SECONDS = 45  # longer than up.hang_seconds


def fill(path: Path) -> None:
    with contextlib.suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def drill(game: Subject, disk: Path, log: Path, verdict: Verdict) -> None:
    def progress() -> tuple[int, int]:
        return run.chunks.listing().games, max(run.models.versions(game.name), default=0)

    run = RunDirectory(disk / "run")
    command = [
        *PLAYMESH,
        "up",
        f"--run-dir={run.path}",
        "--duration=900",
        "--set=store.min_free_gb=0.002",
        f"--game={game.name}",
        f"--set=selfplay.games={game.at_once}",
        *FREE_PORTS,
    ]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as up:
        try:
            wait_for(lambda: progress()[1] > 2, "training")
            fill(disk / "filler")
            wait_for(lambda: fill(disk / "filler") or "so self-play is paused" in log.read_text(), "a pause")
            before = progress()
            for child in psutil.Process(up.pid).children():
                if child.cmdline()[len(PLAYMESH)] != "selfplay":
                    child.kill()
            for _ in range(FULL_SECONDS):
                fill(disk / "filler")
                time.sleep(1)
            verdict.check(up.poll() is None, f"the run waited out {FULL_SECONDS} s of a full disk")
            (disk / "filler").unlink()
            games, version = before[0] + 2 * game.at_once, before[1] + 2
            wait_for(lambda: progress()[0] > games and progress()[1] > version, "recovery")
        finally:
            up.terminate()
    said = log.read_text()
    print(*(f"       {line}" for line in said.splitlines() if "disk" in line), sep="\n")
    verdict.check(
        up.returncode == 0 and "Traceback" not in said, "it played and trained again, and stopped cleanly"
    )
    verdict.check(said.count("restarting") == 6, f"{said.count('restarting')} restarts for 6 kills")
    finished = SnapshotReader(run.metrics).totals().get("playmesh_selfplay_games_total")
    verdict.check(
        finished == progress()[0], f"{progress()[0]:,} of {finished:,.0f} finished games were saved"
    )
    check_games(run, verdict)


def main() -> None:
    game, verdict = SUBJECTS[parser_with_game(__doc__).parse_args().game], Verdict()
    with tempfile.TemporaryDirectory(prefix="playmesh-drill-") as folder:
        (disk := Path(folder, "disk")).mkdir()
        if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]):
            sys.exit(__doc__)
        try:
            drill(game, disk, Path(folder, "log"), verdict)
        finally:
            subprocess.call(["umount", disk])
    verdict.exit()


if __name__ == "__main__":
    main()
