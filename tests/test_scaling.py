"""The defaults on described machines, and the cap on games in play."""

import itertools
import os

import numpy as np
import pytest

from playmesh.config import resolve, sources
from playmesh.config.scaling import Machine
from playmesh.encoding.calibration import Calibration
from playmesh.hardware import placement
from playmesh.hardware.machine import WORKER, for_defaults
from playmesh.learning import window
from playmesh.rules import registry
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan
from playmesh.selfplay.cohort import Cohort
from playmesh.store import run_config
from support import meshes
from support.cards import GB, card, hardware, install_nvml

GO = Calibration(length=100, branching=45, step_microseconds=8)


def settings_on(machine, game="go", **given):
    values = {"game.name": game, **{f"trainer.{key}": value for key, value in given.items()}}
    return resolve.resolve(sources.from_values(values, "the test"), GO, machine=machine).settings


@pytest.mark.parametrize(
    ("cores", "memory", "cards", "batch", "rate", "positions", "games", "processes", "feeders", "size"),
    [
        (2, 8, [], 256, 0.003, 120_000, 1200, 1, 2, (32, 3)),
        (8, 16, [], 512, 0.00424, 480_000, 3409, 2, 2, (48, 4)),
        (64, 256, [], 1024, 0.006, 3_840_000, 3409, 16, 16, (64, 5)),
        (4, 16, [4], 1024, 0.006, 960_000, 3409, 2, 2, (96, 8)),
        (16, 64, [24], 2048, 0.006, 3_840_000, 3409, 8, 4, (96, 8)),
        (64, 256, [24, 24], 4096, 0.006, 15_360_000, 3409, 32, 16, (96, 8)),
    ],
)
def test_gos_defaults_follow_the_machine(
    cores, memory, cards, batch, rate, positions, games, processes, feeders, size
):
    settings = settings_on(Machine(cores, memory * GB, tuple(size * GB for size in cards)))
    trainer, plan = settings.trainer, placement.plan(settings, hardware(cores=cores, sizes=cards))
    assert (trainer.batch, trainer.learning_rate, trainer.window) == (batch, rate, positions)
    assert (plan.games, plan.selfplay_processes, plan.trainer.feeders) == (games, processes, feeders)
    assert (settings.network.options["width"], settings.network.options["depth"]) == size


@pytest.mark.parametrize("name", [*registry.SHIPPED, "open_spiel:leduc_poker"])
def test_more_cores_never_mean_less_and_the_window_fits_in_memory(name):
    example_bytes = window.example_bytes(registry.create(name), GO.branching)
    for memory, cards in itertools.product([GB, 512 * GB], [(), (0,), (80 * GB,) * 2]):
        found = [settings_on(Machine(cores, memory, cards), name).trainer for cores in (1, 2, 12, 64)]
        for small, large in itertools.pairwise(found):
            assert small.batch <= large.batch <= 4096 and small.window <= large.window
        assert found[-1].window * example_bytes <= memory / 4


def test_what_the_user_sets_stays_and_a_batch_of_theirs_keeps_the_usual_rate():
    trainer = settings_on(Machine(16, 64 * GB, (24 * GB,)), batch=128, window=5000).trainer
    assert (trainer.batch, trainer.window, trainer.learning_rate) == (128, 5000, 0.003)


def test_a_card_counts_only_if_it_works_and_is_wanted(monkeypatch):
    install_nvml(monkeypatch, [card("GPU-a", size=24), card("GPU-old", "GTX 1080", (6, 1))])
    monkeypatch.setattr("playmesh.hardware.machine.software", lambda: {"torch": "2.13.0"})
    assert for_defaults({}).cards == (24 * GB,)
    assert not for_defaults(sources.from_values({"trainer.device": "cpu"}, "the test")).cards


async def test_a_cohort_that_is_cut_down_finishes_its_games_and_then_plays_fewer():
    async def uniform(rows, moves):
        return Prediction(np.zeros(moves.shape, np.float32), np.zeros((len(rows), 2), np.float32), 1)

    cohort = Cohort(registry.create("tic_tac_toe"), uniform, 40, np.random.default_rng(0))
    while cohort.in_play < 40:
        await cohort.move(Plan(1, 2))
    cohort.most = 5
    ended = [records for _ in range(9) if (records := await cohort.move(Plan(1, 2)))]
    assert cohort.in_play == 5 and sum(len(records.ids) for records in ended) >= 40


def test_processes_that_were_not_planned_are_counted_on_every_host(tmp_path):
    run = run_config.join(sources.Options(tmp_path / "run", "tic_tac_toe")).run
    command, elsewhere = ("playmesh", "selfplay", "--run-dir", run.path), {**os.environ, WORKER: "w"}
    with run.replica("selfplay") as own:
        with (
            meshes.started(*command, log=tmp_path / "a"),
            meshes.started(*command, log=tmp_path / "b", env=elsewhere),
        ):
            meshes.eventually(lambda: run.replicas_everywhere("selfplay", own) == 3)
        assert run.replicas_everywhere("selfplay", own) == 1
