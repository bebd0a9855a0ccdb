"""A run never forgets what it has learned, whatever happens to its files or to the clock."""

import asyncio
import os
import shutil
import time

import numpy as np
import pytest

from playmesh.arena.metrics import ArenaMetrics
from playmesh.arena.service import Arena
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.exporter.service import Exporter
from playmesh.hardware.machine import WORKER
from playmesh.hardware.placement import Allocation
from playmesh.inference.catalog import Catalog
from playmesh.inference.metrics import InferenceMetrics
from playmesh.launch.processes import Launch, Services
from playmesh.launch.service_metrics import published
from playmesh.models.loader import Loader
from playmesh.selfplay.metrics import SelfplayMetrics
from playmesh.store import damage, files, merging, metric_files, run_config, standings
from playmesh.store.chunks import Chunks
from playmesh.store.run import Pace, RunDirectory
from playmesh.store.summary import RunSummary
from playmesh.telemetry import snapshots
from support import training
from support.meshes import ROOT, eventually
from support.toys import every_move, random_positions

pytestmark = pytest.mark.slow

GAME = "tic_tac_toe"
SETTINGS = ["trainer.batch=64", "trainer.window=1000", "arena.games=16", "inference.device=cpu"]
EVERYTHING = [
    "run.toml",
    "games",
    "ledger.json",
    "models",
    "versions.json",
    "defaults.json",
    "calibration.json",
    "encoding.json",
    "checkpoints",
    "arena",
    "metrics",
    "summary.json",
    "history.json",
    "logs",
    "live",
    "damaged",
]
DAY = 86_400


def opened(path):
    """As a service opens it."""
    run = run_config.join(Options(path, GAME, assignments=[*SETTINGS, "search.simulations=8"]))
    damage.set_aside_records(run.run)
    return run


def go_on(run, rounds):
    """Every service does some of its work."""
    trainer = training.take_turns(run, rounds, games=64, moves=8)
    trainer.checkpoint()
    trainer.report()
    arena, exporter = Arena(run, ArenaMetrics()), Exporter(run)
    while version := arena.next_version():
        asyncio.run(arena.measure(version))
    with published(exporter.metrics, run.run.metrics):
        exporter.save()
    list(merging.merge(run.run.chunks, [c for c in run.run.chunks.listing().chunks if c.writer == "ab"]))
    for note in (run.run.log_file, run.run.path / "damaged" / "note"):
        files.write(note, b"text")


def logits(run):
    game = run.game()
    rows = game.encode(random_positions(game, 50, np.random.default_rng(0)))
    return asyncio.run(training.latest(run)(rows, every_move(game, len(rows)))).logits


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """A run early on, and later."""
    early, late = (tmp_path_factory.mktemp("copies") / name for name in ("early", "late"))
    go_on(opened(late), 1)
    shutil.copytree(late, early)
    for _ in range(2):
        go_on(opened(late), 3)
    return early, late


def missing(path, _early):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def empty(path, _early):
    """A file has no bytes; a folder has no files."""
    is_folder = path.is_dir()
    missing(path, None)
    path.mkdir() if is_folder else path.touch()


def hollow(path, _early):
    """Every file in it has no bytes, as after some power cuts."""
    for file in [path, *path.rglob("*")]:
        if file.is_file():
            file.write_bytes(b"")


def older(path, early):
    missing(path, None)
    (shutil.copytree if (early / path.name).is_dir() else shutil.copy)(early / path.name, path)


def test_the_list_has_everything_that_a_run_has_and_the_manual_names(copies, finished_run):
    assert set(EVERYTHING) == {*os.listdir(copies[1]), *files.names(finished_run)}
    manual = (ROOT / "docs" / "run-directory.md").read_text()
    assert all(f"\n{name}" in manual for name in EVERYTHING)


@pytest.mark.parametrize("harm", [missing, empty, hollow, older])
@pytest.mark.parametrize("name", EVERYTHING)
def test_a_run_goes_on_from_what_it_had_learned_or_says_what_to_restore(copies, tmp_path, name, harm):
    early, late = copies
    learned, last = logits(opened(late)), RunDirectory(late).models.versions(GAME)[-1]
    assert np.abs(learned - logits(opened(early))).max() > 0.1
    harm((path := shutil.copytree(late, tmp_path / "run")) / name, early)
    if name == "run.toml" and harm is not older:
        with pytest.raises(InputError, match=r"run\.toml (is missing.*Restore it|has .* it is damaged)"):
            opened(path)
        return
    run = opened(path)
    trainer = training.new_trainer(run)
    np.testing.assert_allclose(logits(run), learned, atol=1e-5)
    assert trainer.learner.steps == training.new_trainer(opened(late)).learner.steps
    assert training.latest(run).version == last + (name == "models")

    go_on(run, 2)
    newest, metrics = training.latest(run).version, InferenceMetrics()
    catalog = Catalog(
        run.run.models, Loader(run.settings.inference, Allocation(1), metrics), metrics, own_model=GAME
    )
    catalog.refresh()
    assert catalog.current[GAME].version == standings.read(run.run).trials[-1].version == newest > last
    assert RunSummary.read(path).figures()["games"]


@pytest.mark.parametrize("lost", ["checkpoints", "models"])
def test_so_does_a_run_of_the_first_release(tmp_path, lost):
    run = run_config.load(
        Options(shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "run"))
    )
    learned = logits(run)
    shutil.rmtree(run.run.path / lost)
    trainer = training.new_trainer(run)
    assert trainer.learner.steps > 0
    trainer._publish_version()
    np.testing.assert_allclose(logits(run), learned, atol=1e-5)
    assert training.latest(run).version > 3


def test_with_neither_weights_nor_models_it_refuses_and_changes_nothing(copies, tmp_path):
    path = shutil.copytree(
        copies[1], tmp_path / "run", ignore=shutil.ignore_patterns("models", "checkpoints")
    )
    with pytest.raises(InputError, match=r"has been trained, but no checkpoint .* Restore one of them"):
        training.new_trainer(opened(path))
    assert not (path / "models").exists()


def test_the_first_version_alone_is_nothing_to_recover_from(copies, tmp_path):
    path = shutil.copytree(copies[1], tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    for version in RunDirectory(path).models.versions(GAME)[1:]:
        shutil.rmtree(path / "models" / GAME / str(version))
    with pytest.raises(InputError, match="has no trained model of it"):
        training.new_trainer(opened(path))


def test_a_running_trainer_replaces_deleted_models_without_waiting_for_games(copies, tmp_path):
    run = opened(shutil.copytree(copies[1], tmp_path / "run"))
    trainer, last = training.new_trainer(run), training.latest(run).version
    shutil.rmtree(run.run.models.root)
    trainer.publish()
    assert run.run.models.versions(GAME) == [last + 1]


def test_a_run_that_began_from_another_does_not_begin_again(copies, tmp_path):
    run = run_config.join(Options(tmp_path, assignments=[*SETTINGS, f"trainer.init_from={copies[0]}"]))
    go_on(run, 2)
    learned = logits(run)
    shutil.rmtree(run.run.checkpoints)
    training.new_trainer(run_config.load(Options(tmp_path)))._publish_version()
    np.testing.assert_allclose(logits(run), learned, atol=1e-5)


@pytest.fixture
def set_clock(monkeypatch):
    def by(seconds):
        monkeypatch.setattr(time, "time", lambda: real() + seconds)
        monkeypatch.setattr(time, "time_ns", lambda: int(1e9 * time.time()))

    real = time.time
    return by


def test_the_oldest_games_are_deleted_first_whatever_the_clocks_say(tmp_path, set_clock):
    store = Chunks(tmp_path / "games")
    for number, offset in enumerate((0, DAY, -DAY, 0, -2 * DAY), 1):
        set_clock(offset)
        store.add(f"{9 - number}", number, 1, b"0123456789")
    store.trim(20, spare_positions=1)
    assert [chunk.games for chunk in store.listing().chunks] == [4, 5]
    assert not merging.due(store, 1) and merging.due(store, merging.MERGE_SECONDS)


@pytest.mark.parametrize("offset", [-DAY, DAY])
def test_a_host_with_another_clock_is_heard_and_swept_like_any_other(
    tmp_path, set_clock, monkeypatch, offset
):
    def write():
        set_clock(offset * len(writes))  # and it jumps
        metrics.games.inc(10)
        files.write_json(run.metrics / "selfplay.json", metrics.snapshot())
        run.write_pace(Pace(5, False))
        writes.append(1)
        set_clock(0)
        return reader.read()

    run, metrics, writes = RunDirectory(tmp_path), SelfplayMetrics(), [1]
    reader = metric_files.SnapshotReader(run.metrics)
    rates = snapshots.rates(write(), write())
    assert rates.get("playmesh_processes") == 1 and rates.get("playmesh_selfplay_games_total") > 1
    monkeypatch.setenv(WORKER, "1")
    assert run.read_pace() == (5, False, 0)
    (scratch := files.scratch_name(run.metrics / "being written")).touch()
    set_clock(offset)
    run.sweep()
    assert scratch.exists()


def test_a_service_that_starts_just_after_the_run_was_renamed_begins_no_other(tmp_path):
    run = opened(tmp_path / "old name").run
    run.path.rename(tmp_path / "new name")
    with Services(["exporter"], Launch(Options(run.path))) as services:
        assert "has been moved or deleted" in eventually(services.children[0].ending)
    assert os.listdir(tmp_path) == ["new name"]
