"""The trainer alone, with training always owed: its steps per second, and its checks on a GPU.

python benchmarks/gpu/steps.py --set game.name=othello --set network.name=resnet-large
"""

import asyncio
import copy
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from common import arguments, finish
from playmesh.config import sources
from playmesh.learning.learner import Learner
from playmesh.models import resources
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan
from playmesh.selfplay.cohort import Cohort
from playmesh.store import parquet, run_config
from playmesh.trainer import device
from playmesh.trainer.metrics import TrainerMetrics
from playmesh.trainer.service import Trainer

GAMES, WARM_UP_STEPS = 512, 3


async def store_games(run):
    async def uniform(rows, moves):
        zeros = (np.zeros((len(rows), width), np.float32) for width in (moves.shape[1], game.shape.seats))
        return Prediction(*zeros, 1)

    game, batches = run.game(), []
    cohort = Cohort(game, uniform, GAMES, np.random.default_rng(0))
    while (games := sum(len(batch.ids) for batch in batches)) < GAMES:
        batches += filter(None, [await cohort.move(Plan(1, 4))])
    run.run.chunks.add("ab", games, sum(len(batch.weight) for batch in batches), parquet.to_bytes(batches))


def faults_in_steps(run, trainer):
    """Against a learner on the CPU, in float32."""
    learner, examples = trainer.learner, trainer.replay.draw(np.random.default_rng(0))
    exact = run.settings.trainer.model_copy(update={"precision": "fp32"})
    twin = Learner(run.game(), copy.deepcopy(learner.network), learner.method, exact, device.CPU)
    few, batch = examples.take(np.arange(min(64, len(examples.weight)))), learner.pack(examples)
    ours, theirs = (one.validate(one.pack(few)) for one in (learner, twin))
    if not np.allclose(
        *([*one.by_head.values(), one.entropy] for one in (ours, theirs)), rtol=0.05, atol=0.02
    ):
        yield f"the losses are {ours}, and on the CPU {theirs}"
    if learner.device.type != "cuda":
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(20):
            learner.train(batch)
    except RuntimeError as error:
        yield f"a step waits for the GPU: {error}"
    torch.cuda.set_sync_debug_mode("default")
    learner.network.zero_grad()
    torch.cuda.empty_cache()
    device.limit_memory(torch.cuda.memory_reserved() + 2**28)
    learner.most_rows = 2**18
    learner.train(learner.pack(examples.take(np.arange(2**18) % len(examples.weight))))
    if learner.most_rows == 2**18 or not all(learner.read_losses()):
        yield "a step too large for the budget was not taken in parts"


def main():
    def stopped():
        steps = trainer.learner.steps
        if steps >= WARM_UP_STEPS and not marks:
            marks.append(mark())
        if marks and steps > marks[0][1] and time.monotonic() > marks[0][0] + asked.seconds:
            marks.append(mark())
        return len(marks) == 2

    def mark():
        trainer.learner.validate(probe)  # which waits for the steps that the device still has queued
        stepping = metrics.registry.get_sample_value("playmesh_trainer_step_seconds_total")
        return time.monotonic(), trainer.learner.steps, stepping

    asked, marks, metrics = arguments(__doc__, seconds=5.0), [], TrainerMetrics()
    with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
        run = run_config.join(sources.Options(Path(folder), assignments=[*asked.set, "trainer.grow=false"]))
        asyncio.run(store_games(run))
        allocation = resources.plan(run.settings).trainer
        torch.set_num_threads(allocation.threads)
        torch.set_flush_denormal(True)
        trainer = Trainer(run, metrics, allocation)
        trainer.look()
        trainer.replay.read_next()
        trainer.replay.training_debt = 1e12
        probe = trainer.learner.pack(trainer.replay.draw(np.random.default_rng(0)).take(np.arange(2)))
        trainer.run(stopped)
        seconds, steps, stepping = np.subtract(*marks[::-1])
        return {
            "device": str(trainer.learner.device),
            "batch": run.settings.trainer.batch,
            "steps_per_second": round(steps / seconds, 2),
            "share_in_steps": round(stepping / seconds, 4),
            "faults": list(faults_in_steps(run, trainer)),
        }


if __name__ == "__main__":
    finish(main)
