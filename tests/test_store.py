import numpy as np
import pytest

from playmesh.cli.stored_games import in_notation
from playmesh.errors import InputError
from playmesh.games.blob.game import Blob
from playmesh.records.stored import replay
from playmesh.search.plan import Plan
from playmesh.selfplay.cohort import Cohort, SelfplayOptions
from playmesh.store import files, parquet
from playmesh.store.chunks import Chunks
from playmesh.store.models import ModelRepository, worth_keeping
from support.plain_blob import replays
from support.toys import Gamble, StandInNetwork, dense


async def played(game, moves=60):
    cohort = Cohort(
        game, StandInNetwork(game), 16, np.random.default_rng(0), SelfplayOptions(random_moves=0.1)
    )
    return [records for _ in range(moves) if (records := await cohort.move(Plan(2, 3)))]


def through_a_file(batches, game, folder):
    (folder / "games.parquet").write_bytes(parquet.to_bytes(batches))
    return parquet.read(folder / "games.parquet", game.shape)


async def test_games_come_back_whole_and_legal(tmp_path):
    game = Blob(mixed=True)
    batches = await played(game)
    records = through_a_file(batches, game, tmp_path)
    assert len(set(records.ids)) == len(records.ids) > 20
    for field in ("ids", "players", "scores", "resigned", "value", "weight", "version"):
        assert np.array_equal(getattr(records, field), np.concatenate([getattr(b, field) for b in batches]))
    assert np.array_equal(
        dense(records, game).policy, np.concatenate([dense(b, game).policy for b in batches])
    )
    assert all(map(replays, in_notation(game, records)))
    assert records.policy.sum(axis=1) == pytest.approx(1, abs=0.01)
    for turn, (games, states, _) in enumerate(replay(game, records)):
        choices = game.status(states).legal.sum(axis=1)
        assert not choices.any() or (records.searched[games, turn] == (choices > 1)).all()


async def test_chance_outcomes_are_stored_as_actions(tmp_path):
    game = Gamble(safe=0.0)
    rolled = [
        g
        for g in in_notation(game, through_a_file(await played(game), game, tmp_path))
        if g["actions"] != ["0"]
    ]
    assert all(g["scores"][0] == 0.5 * g["actions"].count("5") for g in rolled)
    assert np.mean([g["scores"][0] for g in rolled]) == pytest.approx(0.5, abs=0.06)


async def test_an_illegal_stored_action_is_caught_before_it_is_played():
    records = (await played(Blob(), 20))[0]
    records.actions[0, 5] = 99
    with pytest.raises(InputError, match=f"{records.ids[0]} breaks the rules"):
        list(replay(Blob(), records))


def test_trimming_deletes_the_oldest_spares_the_window_and_keeps_the_totals(tmp_path):
    store = Chunks(tmp_path / "games")
    for number in range(1, 11):
        store.add("ab", games=number, positions=100, parquet=b"x" * 1000)
    for max_bytes, oldest_left in ((10_000, 1), (7500, 4), (0, 8)):
        store.trim(max_bytes, spare_positions=250)
        listing = store.listing()
        assert [chunk.games for chunk in listing.chunks] == list(range(oldest_left, 11))
        assert (listing.games, listing.positions) == (55, 1000)
        assert len(files.names(store.folder)) == len(listing.chunks)


def test_thinning_spares_the_first_the_newest_and_the_chosen(tmp_path):
    models = ModelRepository(tmp_path)
    for version in range(1, 41):
        models.publish("m", version, b"")
    models.thin("m", spare={7})
    assert models.versions("m") == [1, 7, 8, 12, 16, 20, 24, 26, 28, 30, 32, *range(33, 41)]


def test_a_week_of_versions_thins_to_a_few_dozen():
    assert 50 < sum(worth_keeping(version, 300_000) for version in range(300_001)) < 80


def test_of_two_writers_that_must_not_replace_the_first_wins(tmp_path):
    for data in (b"first", b"second"):
        files.write(tmp_path / "file", data, replace=False)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]
