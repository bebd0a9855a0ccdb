"""Runs `playmesh slurm` on a private one-node Slurm until the time limit has requeued it, and checks the run.

It needs root and Debian's slurm-wlm. The daemons get a folder and a network of their own, and end with it:
unshare --net --uts python drills/slurm.py
"""

import argparse
import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from common import PLAYMESH, Verdict, check_games, margin, wait_for
from playmesh.runtime.snapshots import SnapshotReader
from playmesh.store.run import RunDirectory

SETTINGS = ["slurm.cores=1", "slurm.memory_gb=3", "slurm.max_minutes=2", "selfplay.games=512"]
CONFIGURATION = """\
ClusterName=drill
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=localhost CPUs=2 RealMemory=6400
PartitionName=all Nodes=ALL Default=YES
"""


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[None]:
    if any(interface.isup for interface in psutil.net_if_stats().values()):
        sys.exit(__doc__)  # Slurm would listen on every interface
    socket.sethostname("localhost")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm's look-ups give nothing on a host that has only the loopback address.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    folder.chmod(0o755)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
    munge = [
        f"--{key}={folder}/munge.{key.split('-')[0]}"
        for key in ("key-file", "socket", "pid-file", "seed-file")
    ]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "daemons.log").open("w"))
        for command in (["munged", "--foreground", "--force", *munge], ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = stack.enter_context(
                subprocess.Popen(["timeout", "3600", *command], stdout=log, stderr=log)
            )
            stack.callback(daemon.terminate)
            wait_for((folder / "munge.socket").exists, "munged", 30)
        wait_for(lambda: ask("sinfo", "--format=%T") == ["idle"], "the node", 60)
        try:
            yield
        finally:
            subprocess.run(["scancel", "--partition=all"])
            wait_for(lambda: not ask("squeue"), "the jobs to end", 60)


def ask(*command: str) -> list[str]:
    return subprocess.run([*command, "--noheader"], capture_output=True, text=True).stdout.splitlines()


def all_ended() -> bool:
    # Slurm holds a requeued job back for two minutes. Released at once, it fails on a revoked credential.
    for job in ask("squeue", "--array", "--states=PENDING", "--format=%i"):
        time.sleep(5)
        subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], capture_output=True)
    return not ask("squeue")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=30_000, help="more than its first 90 s can play")
    wanted, verdict = parser.parse_args().games, Verdict()
    with tempfile.TemporaryDirectory(prefix="playmesh-drill-") as name:
        folder = Path(name)
        run = RunDirectory(folder / "my run")
        with cluster(folder):
            options = [f"--run-dir={run.path}", f"--until-games={wanted}", *(f"--set={s}" for s in SETTINGS)]
            subprocess.run([*PLAYMESH, "slurm", "--submit", "--workers=1", *options], cwd=folder, check=True)
            wait_for(all_ended, "the jobs", 3000)
            states = ask("squeue", "--states=all", "--array", "--format=%T")
        main_log, worker_log = (path.read_text() for path in sorted(folder.glob("slurm-*.out")))
        for log in (main_log, worker_log) if states != ["COMPLETED"] * 2 else ():
            print(*(line for line in log.splitlines() if "games/min" not in line), sep="\n")
        requeues = [log.count("stopped, with") - 1 for log in (main_log, worker_log)]
        verdict.check(
            states == ["COMPLETED"] * 2 and min(requeues) > 0, f"{states}, after {requeues} requeues"
        )
        verdict.check("restarting" not in main_log + worker_log, "two jobs shared the node with no clash")
        steps = [int(step) for step in re.findall(r"resumed at step (\d+)", main_log)]
        verdict.check(steps and steps == sorted(steps) and steps[0] > 0, f"training resumed at steps {steps}")
        snapshots = SnapshotReader(run.metrics).read().values()
        totals, games = SnapshotReader(run.metrics).totals(), run.chunks.listing().games
        trained, last = totals.get("playmesh_trainer_positions_total") / 1024, max(run.checkpoints.iterdir())
        verdict.check(
            trained == int(last.stem), f"the checkpoint has {int(last.stem)} of {trained:.0f} steps taken"
        )
        finished, nodes = totals.get("playmesh_selfplay_games_total"), {s["node"] for s in snapshots}
        verdict.check(
            finished == games >= wanted and len(nodes) > 1, f"{games:,} of {finished:,.0f} games, by {nodes}"
        )
        check_games(run, verdict)
        lead, interval = margin(run, "rule")
        verdict.check(lead > interval, f"it learned: {lead:+.2f} ±{interval:.2f} against rule")
    verdict.exit()


if __name__ == "__main__":
    main()
