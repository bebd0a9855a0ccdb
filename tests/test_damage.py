"""Broken files, full disks and models gone wrong."""

import asyncio
import functools
import json
import os
import shutil
import zipfile

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.games.blob.game import Blob
from playmesh.inference import catalog
from playmesh.launch import disk
from playmesh.models import resources
from playmesh.models.local import model_metadata
from playmesh.models.remote import RemoteEvaluator
from playmesh.selfplay import service as selfplay
from playmesh.store import damage, files, parquet, run_config
from playmesh.store.run import RunDirectory
from playmesh.trainer import checkpoints, recovery
from support import models, training
from support.meshes import QUICK_SETTINGS
from support.toys import every_move


@pytest.fixture
def run(finished_run, tmp_path):
    return run_config.load(Options(shutil.copytree(finished_run, tmp_path / "run")))


def set_aside(run):
    return files.names(run.run.path / "damaged")


def rewrite(path, column, change):
    table = pq.read_table(path)
    values = table[column].to_pylist()
    values[0] = change(values[0])
    index = table.column_names.index(column)
    pq.write_table(table.set_column(index, column, pa.array(values, table[column].type)), path)


SPOILED_GAMES = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "empty": lambda path: path.write_bytes(b""),
    "an illegal action": lambda path: rewrite(path, "actions", lambda actions: [99, *actions[1:]]),
    "a decision after the end": lambda path: rewrite(path, "actions", lambda actions: actions[:3]),
    "a weight of NaN": lambda path: rewrite(path, "weight", lambda w: [np.float16("nan")] * len(w)),
    "no setup": lambda path: rewrite(path, "setup", lambda _: None),
}


@pytest.mark.parametrize("spoil", SPOILED_GAMES.values(), ids=SPOILED_GAMES)
def test_a_damaged_file_of_games_is_set_aside_by_name(run, caplog, spoil):
    before = run.run.chunks.listing()
    spoil(path := run.run.chunks.folder / before.chunks[-1].name)
    trainer = training.new_trainer(run)
    trainer.replay.look()
    trainer.replay.fresh.unread = {chunk: chunk for chunk in before.chunks[-3:]}
    while trainer.replay.has_unread:
        trainer.replay.read_next()
    assert set_aside(run) == [path.name] and not path.exists() and f"{path} is damaged" in caplog.text
    assert trainer.replay.size and run.run.chunks.listing().games == before.games


@given(st.integers(0, 10**9), st.integers(1, 255))
def test_a_changed_byte_is_noticed_or_changes_no_game(stored_run, tmp_path_factory, place, bits):
    whole = min((stored_run / "games").iterdir(), key=lambda path: path.stat().st_size)
    data = bytearray(whole.read_bytes())
    data[place % len(data)] ^= bits
    (path := tmp_path_factory.getbasetemp() / "changed.parquet").write_bytes(data)
    try:
        np.testing.assert_equal(*(tuple(parquet.read(file, Blob().shape)) for file in (path, whole)))
    except files.Damaged as error:
        assert error.path == path


class Intruder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def flip_a_weight(path):
    data = bytearray(path.read_bytes())
    largest = max(zipfile.ZipFile(path).infolist(), key=lambda entry: entry.file_size)
    data[largest.header_offset + largest.file_size // 2] ^= 1
    path.write_bytes(data)


def poison(path):
    state = torch.load(path)
    next(iter(state["network"].values())).fill_(np.nan)
    torch.save(state, path)


SPOILED_CHECKPOINTS = {
    "junk": lambda path: path.write_bytes(b"junk"),
    "one bit": flip_a_weight,
    "NaN": poison,
    "code": lambda path: torch.save(torch.load(path) | {"owed": Intruder(path.parents[2] / "ran")}, path),
}


@pytest.mark.parametrize("spoil", SPOILED_CHECKPOINTS.values(), ids=SPOILED_CHECKPOINTS)
def test_training_resumes_from_the_last_good_checkpoint(run, tmp_path, caplog, spoil):
    *_, good, newest = sorted(run.run.checkpoints.iterdir())
    spoil(newest)
    model = recovery.newest_model(run.run, run.game())  # which takes over, if it knows of a later checkpoint
    assert training.new_trainer(run).learner.steps == (
        model.steps if model.checkpoint > int(good.stem) else int(good.stem)
    )
    assert set_aside(run) == [newest.name] and f"{newest} is damaged" in caplog.text
    assert not (tmp_path / "ran").exists()


def test_with_no_good_checkpoint_or_model_the_run_stops_and_nothing_is_moved(run):
    shutil.rmtree(run.run.models.root)
    for path in (paths := sorted(run.run.checkpoints.iterdir())):
        path.write_bytes(b"junk")
    with pytest.raises(InputError, match=r"no checkpoint in .* can be read"):
        training.new_trainer(run)
    assert sorted(run.run.checkpoints.iterdir()) == paths


def test_a_resumed_trainer_replaces_a_model_that_cannot_be_served(run):
    newest = run.run.models.versions("blob")[-1]
    training.new_trainer(run)
    run.run.models.file("blob", newest).write_bytes(b"junk")
    training.new_trainer(run)
    assert training.latest(run).version == newest + 1


def test_damaged_records_are_set_aside_at_a_start(run):
    paths = [
        run.run.history_file,
        run.run.standings_file,
        run.run.fingerprint_file,
        run.run.chunks.ledger_file,
    ]
    damage.set_aside_records(run.run)
    assert not set_aside(run)
    for path in paths:
        path.write_text('{"half')
    damage.set_aside_records(run.run)
    assert sorted(set_aside(run)) == sorted(path.name for path in paths)
    training.new_trainer(run)
    assert json.loads(run.run.fingerprint_file.read_text())


def test_only_old_scratch_files_are_swept(tmp_path):
    run = RunDirectory(tmp_path)
    run.models.publish("m", 1, b"")
    for path in (run.chunks.folder / "a", run.models.root / "m" / "2" / "a", tmp_path / "run.toml"):
        scratch = files.scratch_name(path.parent if "models" in path.parts else path)
        files.write(scratch / "a" if "models" in path.parts else scratch, b"")
        os.utime(scratch, (0, 0))
    files.write(young := files.scratch_name(run.chunks.folder / "b"), b"")
    (users := tmp_path / ".notes.tmp").touch()
    os.utime(users, (0, 0))
    run.sweep()
    assert set(tmp_path.rglob(".*")) == {young, users} and run.models.versions("m") == [1]


@pytest.fixture
def full_disk(monkeypatch):
    """A list of folders, whose writes go to the device that is always full."""
    folders, real = [], files.scratch_name

    def scratch_name(path):
        if path.parent in folders:
            (scratch := real(path)).symlink_to("/dev/full")
            return scratch
        return real(path)

    monkeypatch.setattr(files, "scratch_name", scratch_name)
    return folders


def served_by(run, server):
    inference = run.settings.inference.model_copy(update={"address": server.address})
    return run._replace(settings=run.settings.model_copy(update={"inference": inference}))


async def test_a_full_disk_pauses_selfplay_and_loses_no_game(run, full_disk, monkeypatch, caplog):
    monkeypatch.setattr(selfplay, "WRITE_EVERY_SECONDS", 0.05)
    caplog.set_level("INFO")
    store, metrics = run.run.chunks, selfplay.SelfplayMetrics()
    before = store.listing().games
    full_disk.append(store.folder)
    async with models.serve(run.run.models.root, own_model="blob") as server:
        player = selfplay.Selfplay(served_by(run, server), run.game(), metrics)
        placed = resources.plan(run.settings)._replace(games=QUICK_SETTINGS["selfplay.games"])
        playing = asyncio.create_task(player.play(placed, 0))
        await models.until(lambda: "the disk is full" in caplog.text and not player._may_play.is_set())
        assert store.listing().games == before and not list(store.folder.glob(".*"))
        full_disk.clear()
        await models.until(lambda: player._may_play.is_set() and store.listing().games > before)
        playing.cancel()
        await asyncio.wait([playing])
    assert store.listing().games - before == metrics.registry.get_sample_value(
        "playmesh_selfplay_games_total"
    )
    assert (caplog.text.count("the disk is full"), caplog.text.count("has room again")) == (1, 1)


def test_a_full_disk_pauses_the_trainer_until_its_checkpoint_fits(run, full_disk, monkeypatch, caplog):
    def stopped():
        if trainer._outage.ongoing and full_disk:
            assert checkpoints.load_newest(run.run.checkpoints)[0]["steps"] == first < trainer.learner.steps
            full_disk.clear()
        return checkpoints.load_newest(run.run.checkpoints)[0]["steps"] > first

    monkeypatch.setattr(disk, "RETRY_SECONDS", 0)
    trainer = training.new_trainer(run)
    first, trainer.replay.training_debt = trainer.learner.steps, 5000
    full_disk.append(run.run.checkpoints)
    trainer.run(stopped)
    assert caplog.text.count("the disk is full") == 1


def nan_from(first_byte):
    """A model of Blob's shapes that is sound until a row starts with a byte that high."""
    features, _, actions, seats, _ = Blob().shape
    data = models.model(
        f"(uint8[n, {features}] rows) => (float[n, {actions}] policy, float[n, {seats}] value)",
        f"""x = Cast<to = 1>(rows) k = Constant<value_float = {first_byte - 1}.0>() d = Sub(k, x) y = Sqrt(d)
        a = Constant<value_ints = {[0] * actions}>() policy = Gather<axis = 1>(y, a)
        s = Constant<value_ints = {[0] * seats}>() value = Gather<axis = 1>(y, s)""",
    )
    onnx.helper.set_model_props(graph := onnx.load_from_string(data), model_metadata(Blob()))
    return graph.SerializeToString()


async def test_a_version_that_returns_nan_is_withdrawn_before_a_search_sees_it(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(catalog, "REPUBLISH_SECONDS", 0)
    run, rows = run_config.join(Options(tmp_path)), np.full((3, Blob().shape.features), 250, np.uint8)
    for version, first_byte in ((1, 255), (2, 250)):
        run.run.models.publish("blob", version, nan_from(first_byte))
    async with (
        models.serve(run.run.models.root, own_model="blob") as server,
        RemoteEvaluator(Blob(), served_by(run, server)).connected() as evaluator,
    ):
        evaluate = functools.partial(evaluator, moves=every_move(Blob(), 3))
        assert (await evaluate(rows - 1)).version == 2
        prediction = await evaluate(rows)
        assert prediction.version == 1 and np.isfinite(prediction.logits).all()
        assert "version 2 returned NaN" in caplog.text
        asking = asyncio.create_task(evaluate(rows + 5))
        with pytest.raises(PlaymeshError, match="every version of blob has been withdrawn"):
            await server.follower
        asking.cancel()
