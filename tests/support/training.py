"""The services' own parts, taking turns in one process so that the seed decides the result."""

import asyncio

import numpy as np
import torch

from playmesh.hardware.placement import Allocation
from playmesh.matches import choosers, openings, opponents, tables
from playmesh.models.local import LocalEvaluator
from playmesh.repeatable.metrics import TurnMetrics
from playmesh.repeatable.service import Turns
from playmesh.selfplay.cohort import Cohort, SelfplayOptions
from playmesh.stats import tallies
from playmesh.store import parquet
from playmesh.trainer.metrics import TrainerMetrics
from playmesh.trainer.service import Trainer

torch.set_num_threads(1)


def new_trainer(run):
    return Trainer(run, TrainerMetrics(), Allocation(1))


def catch_up(trainer):
    trainer.look()
    while trainer.prepare() | bool(trainer.step()):
        pass


def read_everything(trainer):
    trainer.look()
    while trainer.replay.has_unread:
        trainer.replay.read_next()


def latest(run):
    game = run.game()
    return LocalEvaluator.load(game, run.run.models, run.run.models.versions(game.name)[-1])


def take_turns(run, rounds, games, moves):
    async def play():
        return [records for _ in range(moves) if (records := await cohort.move(plan))]

    trainer, rng = new_trainer(run), np.random.default_rng(0)
    plan = run.settings.search.plan(trainer.learner.method)
    cohort = Cohort(
        run.game(),
        lambda *asked: evaluator(*asked),
        games,
        rng,
        SelfplayOptions(run.settings.selfplay.random_moves),
        name="seeded",  # ids decide which games are held out
    )
    for _ in range(rounds):
        evaluator = latest(run)
        if batches := asyncio.run(play()):
            counts = (sum(len(b.ids) for b in batches), sum(len(b.weight) for b in batches))
            run.run.chunks.add("ab", *counts, parquet.to_bytes(batches))
        catch_up(trainer)
        trainer.publish()
    return trainer


def repeatably(run, turns):
    """As `up --repeatable` would, until the run has had so many."""
    taken = Turns(run, TurnMetrics(), cores=2)
    while taken.turn <= turns:
        taken.take_turn()
    return run


def margin_against(run, opponent, games=1000):
    return against(run, opponent, games).margin


def against(run, opponent, games):
    """Of the bare network."""
    game, rng = run.game(), np.random.default_rng(0)
    network = choosers.network(latest(run), 0, rng)
    other = tables.fixed(opponents.find(game, opponent), rng)
    return asyncio.run(match(game, games, network, other, rng))


async def match(game, games, player, opponent, rng, shared=False, **options):
    starts = openings.for_games(game, games, rng, options, shared)
    return tallies.match(await tables.play(game, starts, player, opponent, rng, shared))
