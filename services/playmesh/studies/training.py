"""Trains a sweep's runs, as many at once as the machine holds. Each is an `up`."""

import contextlib
import logging
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from playmesh.config.settings import FREE_PORTS
from playmesh.config.sources import Options, as_assignments
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware import machine
from playmesh.launch.heartbeat import SAVE_SECONDS
from playmesh.matches.tether import Tethered
from playmesh.store import files, history
from playmesh.store.run import RunDirectory
from playmesh.studies import plan as plans
from playmesh.studies.plan import Plan

log = logging.getLogger(__name__)

MESH_CORES, RUN_BYTES = 2, 2.5e9
POLL_SECONDS = 0.2


class _Job(NamedTuple):
    name: str
    process: Tethered
    output: IO[bytes]


def options_of(folder: Path, name: str, assignments: list[str]) -> Options:
    return Options(folder / name, None, Path(os.devnull), [*assignments, *as_assignments(FREE_PORTS)])


def _slots(plan: Plan) -> list[list[int]]:
    """The CPUs of each. They are alike, so that runs of equal time get equal computation."""
    cpus = [cpu for core in machine.cpus() for cpu in core][: machine.cores()]
    most = max(int(machine.memory_bytes() / RUN_BYTES), 1)
    if plan.repeatable:  # they see every core, so that each is the run that `up` alone would make
        return [[]] * min(len(cpus), most)
    if not hasattr(os, "sched_setaffinity") or machine.for_defaults({}).cards or len(cpus) < 2 * MESH_CORES:
        return [[]]  # a mesh takes most of a card's memory
    log.info("each run gets %d cores, and the defaults for so many", MESH_CORES)
    return [cpus[at * MESH_CORES :][:MESH_CORES] for at in range(min(len(cpus) // MESH_CORES, most))]


def _seconds_left(plan: Plan, run: RunDirectory) -> float:
    """Of its duration, which counts from the first move: so while the network was evaluating."""
    spent = sum(point.span for point in history.read(run).points if point.means.get("evaluations_per_second"))
    return (plan.duration or math.inf) - spent


def _is_done(plan: Plan, run: RunDirectory) -> bool:
    """`up` also ends without an error if it is asked to stop."""
    has_games = run.chunks.listing().games >= (plan.until_games or math.inf)
    return has_games or (files.read_json(run.progress_file) or 0) >= 1


@contextlib.contextmanager
def _confined(cpus: list[int]) -> Iterator[None]:
    """A child inherits this thread's CPUs. `preexec_fn` would fork, which is unsafe beside other threads."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _start(plan: Plan, options: Options, cpus: list[int]) -> _Job:
    assert options.run_dir
    run, flags = RunDirectory(options.run_dir), ["--repeatable"] * plan.repeatable
    deadline = time.monotonic() + SAVE_SECONDS
    while run.settings_file.exists() and run.is_in_use() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)  # the services of a sweep that was killed are still saving
    if plan.duration:
        flags.append(f"--duration={max(_seconds_left(plan, run), 0.1)}")
    flags += [f"--until-games={plan.until_games}"] * bool(plan.until_games)
    output = tempfile.TemporaryFile()  # noqa: SIM115
    with _confined(cpus) if cpus else contextlib.nullcontext():
        process = Tethered(
            [sys.executable, "-P", "-m", "playmesh", "up", *flags, *options.arguments()],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    return _Job(options.run_dir.name, process, output)


def _stop(jobs: list[_Job]) -> None:
    for job in jobs:
        job.process.terminate()
    for job in jobs:
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.process.wait(2 * SAVE_SECONDS)
        job.process.end()
        job.output.close()


def train(plan: Plan, folder: Path, runs: dict[str, Options]) -> None:
    waiting, slots, jobs = (
        [name for name in runs if name not in plan.finished],
        _slots(plan),
        dict[int, _Job](),
    )
    if waiting:
        log.info("training %d runs, %d at a time", len(waiting), min(len(slots), len(waiting)))
    try:
        while waiting or jobs:
            for slot, cpus in enumerate(slots):
                if slot not in jobs and waiting:
                    jobs[slot] = _start(plan, runs[waiting.pop(0)], cpus)
            time.sleep(POLL_SECONDS)
            for slot, job in [*jobs.items()]:
                if code := job.process.poll():
                    job.output.seek(max(job.output.seek(0, os.SEEK_END) - 2000, 0))
                    *_, cause = ["it was killed", *job.output.read().decode(errors="replace").splitlines()]
                    raise (InputError if code == InputError.exit_code else PlaymeshError)(
                        f"{job.name}: {cause}"
                    )
                if code == 0:
                    _stop([jobs.pop(slot)])
                    if not _is_done(plan, RunDirectory(folder / job.name)):
                        raise PlaymeshError(
                            f"{job.name} was stopped early; the same command resumes the sweep"
                        )
                    plan.finished.append(job.name)
                    plans.write(folder, plan)
                    log.info(
                        "%s is trained: %d of %d", job.name, len(runs) - len(waiting) - len(jobs), len(runs)
                    )
    finally:
        _stop([*jobs.values()])
