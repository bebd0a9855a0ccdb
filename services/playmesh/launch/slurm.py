"""`playmesh slurm`: a batch job that saves its work before the time limit, and requeues itself."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from playmesh.backends.providers import PROVIDERS
from playmesh.config import sources
from playmesh.config.settings import FREE_PORTS
from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError, unknown
from playmesh.store import files, run_config
from playmesh.store.out_files import check_replaceable
from playmesh.store.run_config import Config

HEADER = "#!/bin/bash\n# Written by `playmesh slurm`."
WARNING_SECONDS = 30  # Slurm may signal up to a minute sooner
TIME_MARGIN, START_MINUTES = 1.25, 3
SBATCH_SECONDS = 120

TRAPS = """
# `up` takes SIGTERM as a clean stop. USR1 warns of the time limit; after a TERM, Slurm decides what follows.
pid= signal=
trap 'signal=USR1; kill -TERM $pid 2>/dev/null' USR1
trap 'signal=TERM; kill -TERM $pid 2>/dev/null' TERM
"""
WORKERS = """
# Task 0 trains, and the others only play.
if [ "$SLURM_ARRAY_TASK_ID" != 0 ]; then
    until [ -e {settings_file} ] || [ -n "$signal" ]; do sleep 1; done
    command+=(--worker)
fi
"""
RUN = """
"${command[@]}" &
pid=$!
[ -n "$signal" ] && kill -TERM $pid
wait $pid
status=$?
if [ -n "$signal" ]; then
    while kill -0 $pid 2>/dev/null; do wait $pid; done
    [ "$signal" = TERM ] && exit 0
    job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
    trap '' TERM  # which the requeue sends, and which could end scontrol before it has heard
    scontrol requeue "$job" && exit 0
    status=1
fi
"""
END_WORKERS = """\
# Without a trainer, the workers would only wait.
[ "$SLURM_ARRAY_TASK_ID" = 0 ] && [ $status != 0 ] && scancel "${{SLURM_ARRAY_JOB_ID}}_[1-{workers}]"
"""


def minutes_for(games: int, games_per_minute: float) -> int:
    return math.ceil(TIME_MARGIN * games / games_per_minute) + START_MINUTES


def script(asked: Config, until_games: int, workers: int) -> str:
    settings, run = asked.settings.slurm, asked.run
    if (to_play := until_games - run.chunks.listing().games) <= 0:
        raise InputError(f"{run.path} already has {until_games:,} games; raise --until-games")
    for key in ("inference.device", "trainer.device"):
        if (device := asked.settings.flat()[key]) in ("auto", "cpu"):
            continue
        if (provider := device.partition(":")[0]) not in PROVIDERS:
            raise unknown(f"provider in {key}", provider, PROVIDERS)
        if not settings.gpus:
            raise InputError(f"{key} is {device}, but the job would ask for no GPU; set slurm.gpus")
    rate = (1 + workers) * settings.games_per_minute
    minutes = min(minutes_for(to_play, rate), settings.max_minutes) if rate else settings.max_minutes
    requests = [
        f"--job-name=playmesh-{re.sub(r'[^A-Za-z0-9_.-]', '_', run.name):.64}",
        "--nodes=1",
        "--ntasks=1",
        f"--cpus-per-task={settings.cores}",
        f"--mem={settings.memory_gb}G",
        *([f"--gres=gpu:{settings.gpus}"] if settings.gpus else []),
        f"--time={minutes}",
        f"--signal=B:USR1@{WARNING_SECONDS}",
        "--requeue",
        "--open-mode=append",
        *([f"--array=0-{workers}"] if workers else []),
        *(re.sub("=(.*)", r'="\1"', option) for option in settings.options),
    ]
    # Jobs can share a node, so each takes free ports, unless the user has chosen some.
    assignments = sources.as_assignments(FREE_PORTS | asked.given())
    options = Options(run.path.absolute(), None, Path(os.devnull), assignments)
    command = [sys.executable, "-P", "-m", "playmesh", "up"]
    arguments = [
        shlex.join(command),
        *map(shlex.quote, [f"--until-games={until_games}", *options.arguments()]),
    ]
    return "".join(
        [
            f"{HEADER}\n",
            *(f"#SBATCH {request}\n" for request in requests),
            f"\ncd {shlex.quote(os.getcwd())} || exit\n",
            "command=(\n",
            *(f"    {argument}\n" for argument in arguments),
            ")\n",
            TRAPS,
            WORKERS.format(settings_file=shlex.quote(str(run.settings_file.absolute()))) if workers else "",
            RUN,
            END_WORKERS.format(workers=workers) if workers else "",
            "exit $status\n",
        ]
    )


def main(options: Options, until_games: int, workers: int, out: Path | None, submit: bool) -> None:
    asked = run_config.load(options)
    text = os.fsencode(script(asked, until_games, workers))
    if not asked.chosen & {"slurm.cores", "slurm.memory_gb", "slurm.gpus"}:
        print(
            "playmesh: the requests are guesses, with no GPU. To size them, run `playmesh tune` on a "
            "compute node, and give its file as --config",
            file=sys.stderr,
        )
    if out:
        check_replaceable(out, HEADER, "from playmesh slurm")
        files.write(out, text)
    if submit:
        _submit(text)
    elif not out:
        sys.stdout.buffer.write(text)


def _submit(text: bytes) -> None:
    if not shutil.which("sbatch"):
        raise PlaymeshError("there is no sbatch on the path; submit from a login node, or use --out FILE")
    try:
        done = subprocess.run(["sbatch"], input=text, timeout=SBATCH_SECONDS)
    except subprocess.TimeoutExpired:
        raise PlaymeshError(
            f"sbatch did not answer in {SBATCH_SECONDS} s; see squeue before you retry"
        ) from None
    if done.returncode:
        raise PlaymeshError("sbatch refused the job; the slurm.* settings hold its requests")
