"""Merging games, and the readers that go on meanwhile."""

import asyncio
import json
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from playmesh.config.sources import Options
from playmesh.games.blob.game import Blob
from playmesh.learning.settings import LearningSettings
from playmesh.search.plan import Plan
from playmesh.selfplay.cohort import Cohort
from playmesh.store import files, merging, parquet, run_config
from playmesh.store.chunks import MERGED, Chunks
from playmesh.store.run import RunDirectory
from playmesh.trainer import replay, retention
from support import training
from support.toys import StandInNetwork

GAME = Blob()


@pytest.fixture(scope="module")
def batches():
    async def play():
        cohort = Cohort(GAME, StandInNetwork(GAME), 64, np.random.default_rng(0))
        return [records for _ in range(40) if (records := await cohort.move(Plan(1, 2)))]

    return asyncio.run(play())[:12]


def add(store, batches):
    for batch in batches:
        store.add("ab", len(batch.ids), len(batch.weight), parquet.to_bytes([batch]))


def ids_of(batches):
    return sorted(name for batch in batches for name in batch.ids)


def stored_ids(store, listing=None):
    chunks = (listing or store.listing()).chunks
    return ids_of(merging.read(store, p, c, GAME.shape)[0] for c in chunks for p in merging.parts(store, c))


def merge_small_files(store):
    list(merging.merge(store, [chunk for chunk in store.listing().chunks if chunk.writer != MERGED]))


def test_a_merged_file_holds_its_sources_whole_and_names_them(batches, tmp_path):
    store = Chunks(tmp_path / "games")
    add(store, batches)
    before, table = store.listing(), pq.read_table(store.folder)
    merge_small_files(store)
    (merged,) = store.folder.iterdir()
    assert pq.read_table(merged).equals(table) and store.listing()[1:] == before[1:]
    assert json.loads(pq.read_metadata(merged).metadata[b"playmesh.sources"]) == [
        c.name for c in before.chunks
    ]
    assert stored_ids(store, before) == ids_of(batches)  # a reader that listed the files beforehand


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_of_a_merge_loses_and_doubles_nothing(batches, tmp_path, monkeypatch):
    def mortal(function):
        def call(*arguments):
            nonlocal steps_left
            if (steps_left := steps_left - 1) < 0:
                raise Killed
            function(*arguments)

        return call

    for steps in range(100):
        store, steps_left = Chunks(tmp_path / str(steps) / "games"), steps
        add(store, batches[:3])
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            try:
                merge_small_files(store)
                break
            except Killed:
                pass
        assert stored_ids(store) == ids_of(batches[:3])
        add(store, batches[3:4])
        merge_small_files(store)
        assert (
            sorted(pq.read_table(store.folder)["id"].to_pylist()) == stored_ids(store) == ids_of(batches[:4])
        )
    assert 6 < steps < 99


def test_a_listing_that_a_merge_overtakes_is_made_again(batches, tmp_path, monkeypatch):
    def overtaken(folder):
        monkeypatch.undo()
        merge_small_files(Chunks(folder))
        return []  # a scan can miss both the files that go and the one that comes

    store = Chunks(tmp_path / "games")
    add(store, batches)
    monkeypatch.setattr(files, "names", overtaken)
    assert store.listing().games == len(ids_of(batches))


def test_the_total_never_falls_or_overshoots_beside_a_writer_that_merges(batches, tmp_path):
    def write():
        for _ in range(15):
            add(store, batches[:1] * 3)
            merge_small_files(store)

    store, reader, totals = Chunks(tmp_path / "games"), Chunks(tmp_path / "games"), []
    (writer := threading.Thread(target=write)).start()
    while writer.is_alive():
        totals.append(reader.listing().games)
    assert totals == sorted(totals) and totals[-1] <= reader.listing().games == 45 * len(batches[0].ids)


def test_files_are_merged_once_they_are_old_or_many_or_large(batches, tmp_path, monkeypatch):
    store = Chunks(tmp_path / "games")
    add(store, batches)
    assert not merging.due(store, 1)
    for limit, value, count in (
        ("MERGE_SECONDS", 0, len(batches)),
        ("MAX_SOURCES", 5, 5),
        ("MAX_BYTES", 1, 1),
    ):
        monkeypatch.setattr(merging, limit, value)
        assert merging.due(store, 1) == store.listing().chunks[:count]
    monkeypatch.setattr(files, "spare_bytes", lambda _folder: 1)
    assert not merging.due(store, 1)


@pytest.mark.parametrize("spoil", ["cut short", "other columns"])
def test_a_bad_source_is_set_aside_and_the_rest_are_merged(batches, tmp_path, monkeypatch, caplog, spoil):
    monkeypatch.setattr(merging, "MERGE_SECONDS", 0)
    run = RunDirectory(tmp_path)
    add(run.chunks, batches)
    before = run.chunks.listing()
    bad = run.chunks.folder / before.chunks[0].name
    bad.write_bytes(bad.read_bytes()[:-9]) if spoil == "cut short" else pq.write_table(
        pa.table({"a": [1]}), bad
    )
    content, merger = bad.read_bytes(), retention.Merger(run)
    while len(run.chunks.listing().chunks) > 1:
        merger.begin_if_due()
        merger.work()
    assert stored_ids(run.chunks) == ids_of(batches[1:]) and run.chunks.listing().games == before.games
    assert (tmp_path / "damaged" / bad.name).read_bytes() == content and bad.name in caplog.text


def test_a_damaged_merged_file_loses_only_the_source_that_was_hit(batches, tmp_path):
    run = run_config.join(Options(tmp_path))
    trainer, store = training.new_trainer(run), run.run.chunks
    add(store, batches)
    merge_small_files(store)
    (merged,) = store.folder.iterdir()
    data, column = bytearray(merged.read_bytes()), pq.read_metadata(merged).row_group(4).column(1)
    data[column.dictionary_page_offset + column.total_compressed_size // 2] ^= 1
    merged.write_bytes(data)
    for _ in range(2):
        trainer.look()
        while trainer.replay.has_unread:
            trainer.replay.read_next()
    assert stored_ids(store) == ids_of(batches[:4] + batches[5:]) and store.listing().games == len(
        ids_of(batches)
    )
    assert (tmp_path / "damaged" / merged.name).read_bytes() == data and not merged.exists()


def test_a_merge_is_dropped_if_a_source_is_deleted_meanwhile(batches, tmp_path):
    store = Chunks(tmp_path / "games")
    add(store, batches[:2])
    sources = store.listing().chunks
    steps = merging.merge(store, sources)
    for _ in range(3):  # until the first has been copied
        next(steps)
    store.replace(sources[:1])
    with pytest.raises(merging.SourceGone):
        list(steps)
    assert os.listdir(store.folder) == [sources[1].name]


def test_the_trainer_reads_each_game_once_and_on_resuming_only_its_window(batches, tmp_path, monkeypatch):
    def read_all(trainer):
        while trainer.replay.has_unread:
            trainer.replay.read_next()

    run, read = run_config.join(Options(tmp_path)), []
    monkeypatch.setattr(replay.Replay, "_add", lambda _feed, records, _replayed: read.append(records))
    trainer, store = training.new_trainer(run), run.run.chunks
    add(store, batches[:3])
    trainer.look()
    trainer.replay.read_next()
    add(store, batches[3:])
    merge_small_files(store)  # of files that were read, noted and not yet seen
    trainer.look()
    read_all(trainer)
    assert [records.ids for records in read] == [batch.ids for batch in batches]

    read.clear()
    monkeypatch.setattr(
        LearningSettings, "window_at", lambda *_: sum(len(batch.weight) for batch in batches[-3:])
    )
    trainer = training.new_trainer(run)
    trainer.look()
    read_all(trainer)
    assert ids_of(read) == ids_of(batches[-3:])
