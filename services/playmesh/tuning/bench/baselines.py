"""Other ways to play the same games with the same search, each measured in processes of its own."""

import asyncio
import contextlib
import math
import multiprocessing
import signal
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

import numpy as np

from playmesh.config.sources import Options
from playmesh.models.local import LocalEvaluator, checked, joined
from playmesh.models.remote import RemoteEvaluator
from playmesh.rules.base import Array, Game
from playmesh.search.evaluator import Evaluator, Prediction
from playmesh.selfplay.cohort import Cohort
from playmesh.store import run_config as configuration
from playmesh.store.run_config import Config

Maker = Callable[[Config, Game], AbstractAsyncContextManager[Evaluator]]


class Baseline(NamedTuple):
    evaluator: Maker
    processes: int
    games: int  # at once, in each process


def _one_at_a_time(evaluator: Evaluator) -> Evaluator:
    async def evaluate(rows: Array, moves: Array) -> Prediction:
        return joined([await evaluator(rows[at : at + 1], moves[at : at + 1]) for at in range(len(rows))])

    return evaluate


@contextlib.asynccontextmanager
async def own_torch_network(config: Config, game: Game) -> AsyncIterator[Evaluator]:
    import torch

    from playmesh.networks import build

    torch.set_num_threads(1)
    chosen, seed = config.settings.network, config.settings.trainer.seed  # the weights of the mesh's model
    network = build.create(chosen.name, game, chosen.options, seed).eval()

    async def evaluate(rows: Array, moves: Array) -> Prediction:
        logits, values = network(torch.from_numpy(rows))
        return checked(game, moves, logits.numpy(), values.numpy(), 1)

    with torch.inference_mode():
        yield _one_at_a_time(evaluate)


@contextlib.asynccontextmanager
async def naive_client(config: Config, game: Game) -> AsyncIterator[Evaluator]:
    async with RemoteEvaluator(game, config).connected() as evaluator:
        yield _one_at_a_time(evaluator)


@contextlib.asynccontextmanager
async def own_onnx_model(config: Config, game: Game) -> AsyncIterator[Evaluator]:
    yield LocalEvaluator.load(game, config.run.models, 1)


@contextlib.asynccontextmanager
async def own_onnx_model_unbatched(config: Config, game: Game) -> AsyncIterator[Evaluator]:
    async with own_onnx_model(config, game) as evaluator:
        yield _one_at_a_time(evaluator)


class Stoppable:
    """An evaluator with a deadline. With a large network, one move of many games can take minutes."""

    def __init__(self, evaluator: Evaluator, seconds: float = math.inf) -> None:
        self._evaluator, self.deadline = evaluator, time.perf_counter() + seconds

    async def __call__(self, rows: Array, moves: Array) -> Prediction:
        if time.perf_counter() > self.deadline:
            raise TimeoutError
        return await self._evaluator(rows, moves)


async def _play(baseline: Baseline, options: Options, seconds: float, all_ready: Any) -> float:
    config = configuration.load(options)
    game = config.game()
    plan = config.settings.search.plan(config.settings.method_for(game))
    async with baseline.evaluator(config, game) as evaluator:
        cohort = Cohort(game, stoppable := Stoppable(evaluator), baseline.games, np.random.default_rng())
        await cohort.move(quick := plan._replace(simulations=min(plan.simulations, 2)))
        warm_at = time.perf_counter() + seconds
        for _ in range(2 * cohort.ramp_moves if baseline.games > 1 else 1):
            if time.perf_counter() < warm_at:
                await cohort.move(quick)
        all_ready.wait()
        began, rows = time.perf_counter(), cohort.search.cost.rows
        stoppable.deadline = began + seconds
        with contextlib.suppress(TimeoutError):
            while True:
                await cohort.move(plan)
        return (cohort.search.cost.rows - rows) / (time.perf_counter() - began)


def _worker(*arguments: Any) -> float:
    return asyncio.run(_play(*arguments))


def evaluations_per_second(baseline: Baseline, options: Options, seconds: float) -> float:
    context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
    with (
        context.Manager() as manager,
        context.Pool(baseline.processes, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool,
    ):
        task = (baseline, options, seconds, manager.Barrier(baseline.processes, timeout=600))
        return sum(pool.starmap(_worker, [task] * baseline.processes, chunksize=1))
