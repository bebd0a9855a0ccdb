"""Puts a run through faults at random, then checks that nothing was lost beyond the promise.

Most are kills and pauses of its services. The others are lost checkpoints and models, a clock that is set
back, and Ctrl-Z. All along, one of the arena's opponents is slow.
"""

import contextlib
import itertools
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import psutil

from common import (
    START_SECONDS,
    SUBJECTS,
    Subject,
    Up,
    Verdict,
    check_games,
    clock_environment,
    margin,
    parser_with_game,
    scratch_run,
    set_clock,
    stored_ids,
    wait_for,
)
from playmesh.store import merging, standings
from playmesh.store.chunks import MERGED
from playmesh.store.run import RunDirectory
from playmesh.telemetry.snapshots import add_up

PROMISED_SECONDS = 5
HANG_SECONDS = 10
THINKER = """
import time
from playmesh.rules import moves, registry

def blob(states, rng):
    time.sleep(0.1 * len(states))
    return moves.random_actions(registry.create("blob"), states, rng)

def go(state, rng):
    time.sleep(0.01)
    return rng.choice(state.choices())
"""
MISHAP_EVERY = 8  # faults


def settings(game: Subject) -> list[str]:
    return [
        f"--game={game.name}",
        "--set=selfplay.processes=2",  # so that one's death is seen not to touch the other's games
        f"--set=selfplay.games={game.at_once}",
        f"--set=up.hang_seconds={HANG_SECONDS}",
        f'--set=arena.opponents=["{game.opponent}", "thinker:{game.name}"]',
        "--set=arena.games=16",
    ]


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
                if snapshot["clock"] not in self.finished[writer]:
                    self.finished[writer][snapshot["clock"]] = add_up([snapshot]).get(
                        "playmesh_selfplay_games_total"
                    )
                self.closed |= {writer} if snapshot["closed"] else set()


def stored_by_writer(run: RunDirectory) -> Counter[str]:
    stored: Counter[str] = Counter()
    for chunk in run.chunks.listing().chunks:
        for part in merging.parts(run.chunks, chunk):
            stored[part.writer] += part.games
    return stored


class Mishaps:
    """The faults that are not a signal to one service. They come in turn."""

    def __init__(self, up: Up, game: str, clock: Path) -> None:
        self._up, self._game, self._clock, self._offset = up, game, clock, 0
        self.versions: list[int] = []  # each newest version, as it was seen
        self.ran_on = 0  # processes, during Ctrl-Z
        self.in_turn = itertools.cycle([self.checkpoints, self.clock, self.models, self.ctrl_z])

    def look(self) -> None:
        if (newest := self._up.run.models.versions(self._game)[-1:]) != self.versions[-1:]:
            self.versions += newest

    def _lose(self, folder: Path, other: Path, pattern: str) -> None:
        """With the trainer killed, so that only the disk remembers. With both gone, a run rightly stops."""
        wait_for(lambda: any(other.glob(pattern)), other.name)
        for name, process in self._up.services():
            if name == "trainer":
                process.kill()
        shutil.rmtree(folder, ignore_errors=True)

    def checkpoints(self) -> None:
        self._lose(self._up.run.checkpoints, self._up.run.models.root, "*/[0-9]*/model.onnx")

    def models(self) -> None:
        self._lose(self._up.run.models.root, self._up.run.checkpoints, "[0-9]*.pt")

    def clock(self) -> None:
        self._offset -= 3600
        set_clock(self._clock, self._offset)

    def ctrl_z(self) -> None:
        self._up.process.send_signal(signal.SIGTSTP)
        time.sleep(2)
        self.ran_on += sum(process.status() == psutil.STATUS_RUNNING for _, process in self._up.services())
        self._up.process.send_signal(signal.SIGCONT)


def strike(
    up: Up, tally: Tally, mishaps: Mishaps, faults: int, gap: float, rng: random.Random
) -> dict[int, float]:
    """Returns when each killed process last ran. A few pauses are left for `up` to notice."""
    done: Counter[tuple[str, str]] = Counter()
    paused: dict[psutil.Process, float] = {}  # until when
    killed, due = {}, time.monotonic()
    while done.total() < faults or paused:
        tally.look()
        mishaps.look()
        for process in [process for process, until in paused.items() if time.monotonic() > until]:
            del paused[process]
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
        running = [(name, process) for name, process in up.services() if process not in paused]
        is_due = running and done.total() < faults and time.monotonic() > due
        if is_due and done.total() % MISHAP_EVERY == MISHAP_EVERY - 1:
            (mishap := next(mishaps.in_turn))()
            done["run", mishap.__name__] += 1
            due = time.monotonic() + gap
        elif is_due:
            (name, victim), fault = rng.choice(running), rng.choice([signal.SIGKILL, signal.SIGSTOP])
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.send_signal(fault)
                done[name, fault.name] += 1
                if fault == signal.SIGKILL:
                    killed[victim.pid] = time.monotonic()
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


def check_order(run: RunDirectory, verdict: Verdict) -> None:
    """Each cohort numbers its games, so in the order of the files they must count up."""
    last: dict[str, int] = {}
    backwards = 0
    for cohort, number in (name.split("-") for name in stored_ids(run)):
        backwards += int(number) < last.get(cohort, 0)
        last[cohort] = int(number)
    verdict.check(not backwards, f"the games' order went backwards {backwards} times")


def main() -> None:
    parser = parser_with_game(__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--gap", type=float, default=3, help="mean seconds between faults")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the run, which is then kept")
    arguments, verdict = parser.parse_args(), Verdict()
    game = SUBJECTS[arguments.game]
    with scratch_run(arguments.keep) as run, tempfile.TemporaryDirectory(prefix="playmesh-drill-") as name:
        first_path, clock = run.path, Path(name, "clock")
        Path(name, "thinker.py").write_text(THINKER)
        os.environ.update(clock_environment(clock))
        os.environ["PYTHONPATH"] += os.pathsep + name
        with Up(run, settings(game), 3 * arguments.faults * arguments.gap + 2 * START_SECONDS) as up:
            wait_for(lambda: run.chunks.listing().games, "the first games")
            first, _ = margin(run, game, "1")  # while it is still there
            tally, mishaps = Tally(up), Mishaps(up, game.name, clock)
            killed = strike(
                up, tally, mishaps, arguments.faults, arguments.gap, random.Random(arguments.seed)
            )
            run = up.run
            version, games = mishaps.versions[-1], run.chunks.listing().games
            wait_for(
                lambda: up.total("processes") == 7 and run.chunks.listing().games > games, "every service"
            )
            wait_for(lambda: up.total("model_version") > version, "a new version")
            wait_for(lambda: any(t.version > version for t in standings.read(run).trials), "a new trial")
            family = [process for _, process in up.services()]
            verdict.check(up.stop() == 0, "up outlasted every fault, and stopped cleanly")
            verdict.check(not any(process.is_running() for process in family), "no process is left")
        tally.look()
        log, chunks = run.log_file.read_text(), run.chunks.listing().chunks
        merged = sum(chunk.writer == MERGED for chunk in chunks)
        print(f"       {log.count('restarting')} restarts, {log.count('it hung')} for hangs; {merged} merges")
        verdict.check("damaged" not in log, "no reader met a broken file")
        verdict.check("Traceback" not in log, "no traceback was logged")
        failures = [line for line in log.splitlines() if "since it failed" in line]
        verdict.check(not failures, "\n".join(["no service failed because another did", *failures]))
        verdict.check(
            log.count("from random weights") == 1,
            f"training began once, and recovered from a model {log.count('checkpoint is lost')} times",
        )
        verdict.check(mishaps.versions == sorted(set(mishaps.versions)), "version numbers only rose")
        verdict.check(
            list(first_path.parent.glob(f"{first_path.name}*")) == [run.path], "the run is in one folder"
        )
        verdict.check(not mishaps.ran_on, f"{mishaps.ran_on} processes ran on during Ctrl-Z")
        check_order(run, verdict)
        check_losses(run, tally, killed, verdict)
        check_games(run, verdict)
        last, interval = margin(run, game)
        verdict.check(
            last > interval,
            f"it learned: {first:+.2f} to {last:+.2f} ±{interval:.2f} against {game.opponent}",
        )
    verdict.exit()


if __name__ == "__main__":
    main()
