"""Kills and pauses a run's services at random, then checks that nothing was lost beyond the promise."""

import argparse
import contextlib
import random
import signal
import time
from collections import Counter, defaultdict
from pathlib import Path

import psutil

from common import START_SECONDS, Up, Verdict, check_games, margin, scratch_run, wait_for
from playmesh.runtime.snapshots import add_up
from playmesh.store import merging
from playmesh.store.chunks import MERGED
from playmesh.store.run import RunDirectory

PROMISED_SECONDS = 5
HANG_SECONDS = 10
# Two processes of self-play, so that one's death is seen not to touch the other's games.
SETTINGS = ["--set=selfplay.processes=2", "--set=selfplay.games=512", f"--set=up.hang_seconds={HANG_SECONDS}"]


class Tally:
    """The games that each self-play process said it had finished, second by second."""

    def __init__(self, up: Up) -> None:
        self._up = up
        self.finished: dict[str, dict[float, float]] = defaultdict(dict)  # by writer, then by time
        self.writers: dict[int, str] = {}  # by process
        self.closed: set[str] = set()

    def look(self) -> None:
        for name, snapshot in self._up.metrics.read().items():
            if snapshot["service"] == "selfplay":
                *_, pid, writer = name.removesuffix(".json").split("-")
                self.writers[int(pid)] = writer
                if snapshot["time"] not in self.finished[writer]:
                    self.finished[writer][snapshot["time"]] = add_up([snapshot]).get(
                        "playmesh_selfplay_games_total"
                    )
                self.closed |= {writer} if snapshot["closed"] else set()


def stored_by_writer(run: RunDirectory) -> Counter[str]:
    stored: Counter[str] = Counter()
    for chunk in run.chunks.listing().chunks:
        for part in merging.parts(run.chunks, chunk):
            stored[part.writer] += part.games
    return stored


def strike(up: Up, tally: Tally, faults: int, gap: float, rng: random.Random) -> dict[int, float]:
    """Returns when each killed process last ran. A few pauses are left for `up` to notice."""
    done: Counter[tuple[str, str]] = Counter()
    paused: dict[psutil.Process, float] = {}  # until when
    killed, due = {}, time.monotonic()
    while done.total() < faults or paused:
        tally.look()
        for process in [process for process, until in paused.items() if time.monotonic() > until]:
            del paused[process]
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
        running = [(name, process) for name, process in up.services() if process not in paused]
        if running and done.total() < faults and time.monotonic() > due:
            (name, victim), fault = rng.choice(running), rng.choice([signal.SIGKILL, signal.SIGSTOP])
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.send_signal(fault)
                done[name, fault.name] += 1
                if fault == signal.SIGKILL:
                    killed[victim.pid] = time.time()
                else:
                    seconds = 3 * HANG_SECONDS if rng.random() < 0.15 else rng.uniform(0.2, 4)
                    paused[victim] = time.monotonic() + seconds
            due = time.monotonic() + rng.uniform(0, 2 * gap)
        time.sleep(0.1)
    print("      ", ", ".join(f"{name} {fault} x{count}" for (name, fault), count in sorted(done.items())))
    return killed


def check_losses(run: RunDirectory, tally: Tally, killed: dict[int, float], verdict: Verdict) -> None:
    stored, ages, lost = stored_by_writer(run), [0.0], 0.0
    deaths = {tally.writers[pid]: when for pid, when in killed.items() if pid in tally.writers}
    for writer, counts in tally.finished.items():
        if unsaved := [when for when, count in counts.items() if count > stored[writer]]:
            lost += max(counts.values()) - stored[writer]
            # The first game to be lost ended after the last report that is fully on disk.
            since = max((when for when in counts if when < min(unsaved)), default=min(unsaved))
            ages.append(deaths.get(writer, max(counts)) - since)
    verdict.check(
        max(ages) <= PROMISED_SECONDS,
        f"{len(deaths)} kills of self-play lost {lost:,.0f} games, none over {max(ages):.1f} s old",
    )
    short = sum(max(tally.finished[writer].values()) - stored[writer] for writer in tally.closed)
    verdict.check(tally.closed and not short, f"{len(tally.closed)} clean stops lost {short:.0f} games")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--gap", type=float, default=3, help="mean seconds between faults")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the run, which is then kept")
    arguments, verdict = parser.parse_args(), Verdict()
    with scratch_run(arguments.keep) as run:
        with Up(run, SETTINGS, 3 * arguments.faults * arguments.gap + 2 * START_SECONDS) as up:
            wait_for(lambda: run.chunks.listing().games, "the first games")
            tally = Tally(up)
            killed = strike(up, tally, arguments.faults, arguments.gap, random.Random(arguments.seed))
            version, games = run.models.versions("blob")[-1], run.chunks.listing().games
            wait_for(
                lambda: up.total("processes") == 7 and run.chunks.listing().games > games, "every service"
            )
            wait_for(lambda: up.total("model_version") > version, "a new version")
            family = [process for _, process in up.services()]
            verdict.check(up.stop() == 0, "up outlasted every fault, and stopped cleanly")
            verdict.check(not any(process.is_running() for process in family), "no process is left")
        tally.look()
        log, chunks = run.log_file.read_text(), run.chunks.listing().chunks
        merged = sum(chunk.writer == MERGED for chunk in chunks)
        print(f"       {log.count('restarting')} restarts, {log.count('it hung')} for hangs; {merged} merges")
        verdict.check("damaged" not in log, "no reader met a broken file")
        verdict.check("Traceback" not in log, "no traceback was logged")
        verdict.check("since it failed" not in log, "no service failed because another did")
        check_losses(run, tally, killed, verdict)
        check_games(run, verdict)
        (first, _), (last, interval) = margin(run, "rule", "1"), margin(run, "rule")
        verdict.check(
            last > interval, f"it learned: {first:+.2f} to {last:+.2f} ±{interval:.2f} against rule"
        )
    verdict.exit()


if __name__ == "__main__":
    main()
