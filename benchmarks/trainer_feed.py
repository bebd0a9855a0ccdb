"""The rows a second that the trainer's feed packs, and the positions that it reads, if a step costs nothing.

    python benchmarks/trainer_feed.py RUN

It works on a copy of the run's games. With PYTHONPATH set to another commit's source, it measures that.
"""

import itertools
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch

from playmesh.config.sources import Options
from playmesh.hardware import machine
from playmesh.hardware.gpus import Survey
from playmesh.hardware.placement import Hardware, plan
from playmesh.store import run_config
from playmesh.trainer.metrics import TrainerMetrics
from playmesh.trainer.service import Trainer

SECONDS, ROUNDS = 4, 3


def main(source, folder):
    def stopped():
        if not marks or time.monotonic() > marks[-1][0] + SECONDS:
            marks.append((time.monotonic(), sum(packed)))
        return len(marks) > ROUNDS + 1

    shutil.copytree(source, folder)
    settings = ["trainer.replay_ratio=1000", "trainer.device=cpu", "trainer.publish_seconds=1000"]
    config = run_config.join(
        Options(folder, assignments=[*settings, "trainer.window_share=1", "trainer.grow=false"])
    )
    allocation = plan(config.settings, Hardware(machine.cpus(), machine.cores(), Survey(()))).trainer
    torch.set_num_threads(allocation.threads)
    trainer, packed, marks = Trainer(config, TrainerMetrics(), allocation), [], []
    trainer.look()
    trainer.replay.read_next()  # which loads the kernels, and starts the feeders
    began, first = time.monotonic(), trainer.replay.size
    while trainer.replay.has_unread:
        trainer.replay.read_next()
    print(f"read {(trainer.replay.size - first) / (time.monotonic() - began):,.0f} positions/s")
    trainer.learner.train, trainer.replay.training_debt = lambda batch: packed.append(batch.size), 1e12
    trainer.run(stopped)
    rates = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in itertools.pairwise(marks[1:])]
    print(f"packed {median(rates):,.0f} rows/s, in batches of {config.settings.trainer.batch}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="playmesh-") as scratch:
        main(Path(sys.argv[1]), Path(scratch, "run"))
