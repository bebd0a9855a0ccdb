"""The job script, run by bash. drills/slurm.py runs it under a real Slurm, which needs root."""

import os
import signal
import subprocess
import sys

import pytest

from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.launch import slurm
from playmesh.store import run_config
from support.meshes import eventually

AWKWARD = "a run's $(touch ran) {é}\n#SBATCH"


def script(run_dir, *assignments, games=1000, workers=0):
    return slurm.script(run_config.load(Options(run_dir, assignments=assignments)), games, workers)


def test_requests_follow_the_tuned_figures_and_the_games_left(tmp_path):
    tuned = ["slurm.cores=6", "slurm.memory_gb=12", "slurm.gpus=1", "slurm.games_per_minute=100"]
    tuned.append('slurm.options=["--comment=a b", "--exclusive"]')
    lines = script(tmp_path, *tuned, games=8000).splitlines()
    for request in ("cpus-per-task=6", "mem=12G", "gres=gpu:1", "time=103", 'comment="a b"', "exclusive"):
        assert f"#SBATCH --{request}" in lines
    assert "--time=53\n" in script(tmp_path, *tuned, games=8000, workers=1)
    assert "--time=240\n" in script(tmp_path, *tuned, games=10**9)


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [('slurm.options=["--a=b\\nrm x"]', "on one line"), ("trainer.device=cuda:0", "set slurm.gpus")],
)
def test_a_job_that_cannot_work_is_refused(tmp_path, assignment, cause):
    with pytest.raises(InputError, match=cause):
        script(tmp_path, assignment)


def test_out_replaces_only_its_own_file_and_submit_needs_sbatch(tmp_path, monkeypatch):
    for _ in range(2):
        slurm.main(Options(tmp_path / "run"), 10, 0, tmp_path / "job.sh", submit=False)
    (tmp_path / "mine.sh").write_text("#!/bin/bash")
    with pytest.raises(InputError, match="not from playmesh slurm"):
        slurm.main(Options(tmp_path / "run"), 10, 0, tmp_path / "mine.sh", submit=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PlaymeshError, match="no sbatch"):
        slurm.main(Options(tmp_path / "run"), 10, 0, None, submit=True)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("task", "number", "status", "calls"),
    [
        (0, signal.SIGUSR1, 0, ["saved", "scontrol requeue 7_0"]),
        (1, signal.SIGUSR1, 0, ["saved", "scontrol requeue 7_1"]),
        (0, signal.SIGTERM, 0, ["saved"]),
        (0, None, 3, ["scancel 7_[1-2]"]),
        (1, None, 3, []),
    ],
)
def test_the_job_saves_before_it_requeues_and_ends_its_workers_if_it_fails(
    tmp_path, monkeypatch, task, number, status, calls
):
    monkeypatch.chdir(tmp_path)
    (run_dir := tmp_path / AWKWARD).mkdir()
    (run_dir / "run.toml").write_text("format_version = 1")
    wait = "while :; do sleep 0.05; done" if number else "exit 3"
    on_stop = "trap 'sleep 0.2; echo saved >> calls; exit' TERM"
    for name, body in {
        "python": f"{on_stop}; printf '%s\\0' \"$@\" > a; mv a given; {wait}",
        "scontrol": 'echo scontrol "$@" >> calls',
        "scancel": 'echo scancel "$@" >> calls',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "calls").touch()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    slurms = {"SLURM_JOB_ID": "9", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": str(task)}
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", **slurms}
    with subprocess.Popen(["bash", "-c", script(run_dir, workers=2)], env=environment) as job:
        eventually((tmp_path / "given").exists)
        if number:
            job.send_signal(number)
    assert (job.returncode, (tmp_path / "calls").read_text().splitlines()) == (status, calls)
    given = (tmp_path / "given").read_text().split("\0")
    assert f"--run-dir={run_dir}" in given and "--set=agent.address=127.0.0.1:0" in given
    assert ("--worker" in given) == bool(task) and not (tmp_path / "ran").exists()
