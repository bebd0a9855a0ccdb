"""What large games need: cost that follows the legal moves, extra targets, openings, resignation, growth."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from playmesh.api import OVER, InputError, PlainGame, Player, Target, WithChoices, WithPlainTargets
from playmesh.cli.stored_games import in_notation
from playmesh.config.sources import Options
from playmesh.learning import targets
from playmesh.learning.window import ReplayWindow
from playmesh.models import compact
from playmesh.networks import build
from playmesh.rules import legal_moves, registry
from playmesh.rules.base import ONE, Shape
from playmesh.search.cache import Cache
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan
from playmesh.selfplay.cohort import Cohort, SelfplayOptions
from playmesh.selfplay.resignation import Resignation, despair_of
from playmesh.store import parquet, run_config, standings
from playmesh.store.standings import Standings
from playmesh.trainer import checkpoints, grow_command
from playmesh_client import AsyncClient, RequestError
from support import models, training
from support.toys import examples_of


@given(st.lists(st.lists(st.integers(0, 40), max_size=9), min_size=1, max_size=5))
def test_moves_are_listed_in_order_and_once_each(lists):
    counts, flat = np.array([*map(len, lists)]), np.array([a for row in lists for a in row], np.int64)
    listed = legal_moves.LegalMoves(counts, legal_moves.from_lists(flat, counts), counts)
    assert [[a for a in row if a >= 0] for row in listed.moves.tolist()] == [
        sorted(set(row)) for row in lists
    ]
    assert (legal_moves.LegalMoves.of(listed.as_status(41)).moves == legal_moves.trimmed(listed.moves)).all()


class Tug(PlainGame, WithChoices, WithPlainTargets):
    """Each seat in turn pulls by 0 to 9, of which nobody would choose 0. The actions may lie far apart."""

    players, longest, board_shape = 2, 12, (1, 1, 2)

    def __init__(self, spacing=1):
        self.spacing, self.actions, self.lead, self.turn = spacing, 9 * spacing + 1, 0, 0

    def mover(self):
        return OVER if self.turn == 12 else self.turn % 2

    def legal(self):
        return range(0, self.actions, self.spacing)

    def choices(self):
        return self.legal()[1:]

    def play(self, action):
        self.lead, self.turn = -self.lead - action // self.spacing, self.turn + 1

    def features(self):
        return [max(self.lead, 0) / 8, max(-self.lead, 0) / 8, self.turn]

    def scores(self):
        return [self.lead, -self.lead]

    def targets(self):
        return {"turn": Target(1, 5.0), "lead": Target(2)}

    def target_values(self, end):
        lead = np.tanh(end.lead / 8) * (-1) ** self.turn
        return [self.turn / 12, lead, -lead]


TUG = f"{__name__}:Tug"


async def knowing(rows, moves):
    """Its value is the lead, and it knows nothing else."""
    lead = np.tanh((rows[:, 0].astype(np.float32) - rows[:, 1] + 5) / 8)
    return Prediction(np.zeros(moves.shape, np.float32), np.stack([lead, -lead], axis=1), 1)


async def played(game, options=SelfplayOptions(), moves=30, evaluator=knowing):  # noqa: B008
    cohort = Cohort(game, evaluator, 32, np.random.default_rng(0), options)
    return cohort, [records for _ in range(moves) if (records := await cohort.move(Plan(1, 4)))]


def from_file(batches, game, tmp_path):
    (tmp_path / "games").write_bytes(parquet.to_bytes(batches))
    return parquet.read(tmp_path / "games", game.shape)


async def test_trees_the_cache_files_and_the_window_do_not_grow_with_the_action_space(tmp_path):
    sizes = []
    for spacing in (1, 3640):
        game, window = registry.create(TUG, {"spacing": spacing}), ReplayWindow(500)
        cohort, batches = await played(game, evaluator=(cache := Cache(knowing, game.shape, 10**5)))
        records = from_file(batches, game, tmp_path)
        window.add(examples_of(game, records, targets.search_returns, 0.5, None)[0])
        trees, history = (
            sum(a.nbytes for a in part) for part in (cohort.search._trees, vars(cohort._log).values())
        )
        sizes.append(
            [trees, history, 1 / len(cache._keys), (tmp_path / "games").stat().st_size, window.bytes]
        )
        assert (records.actions[:, :12] > 0).all()  # it keeps to its choices
    assert game.shape.actions == 32_761 and sizes[1] == pytest.approx(sizes[0], rel=0.15)


async def test_planes_travel_as_bits_and_only_the_moves_logits_come_back(tmp_path):
    shape, rng = Shape(600, 600, 600, 2, (7, 9, 9)), np.random.default_rng(0)
    rows, moves = (
        ONE * rng.integers(2, size=(700, 600), dtype=np.uint8),
        rng.integers(-1, 600, (700, 5), np.int16),
    )
    rows[:, 567:] = rng.integers(256, size=(700, 33))
    inputs = compact.inputs(shape, rows, moves)
    assert {name: array.shape[1] for name, array in inputs.items()} == {
        "rows:bits": 70,
        "rows:rest": 40,
        "policy:columns": 5,
    }
    odd = rows.copy()
    odd[-1, 559] = 1
    assert list(compact.inputs(shape, odd, moves)) == ["rows", "policy:columns"]

    data = models.model("(uint8[n, 600] rows) => (float[n, 600] policy)", "policy = Cast<to = 1>(rows)")
    models.ModelRepository(tmp_path).publish("echo", 1, data)
    models.allow_batching(tmp_path, "echo")
    async with models.serve(tmp_path) as server, AsyncClient(server.address) as client:
        answer = (await client.infer("echo", inputs)).outputs["policy"]
        assert (answer == np.take_along_axis(rows, np.maximum(moves, 0), 1)).all()
        packed = {name: array for name, array in inputs.items() if "rows" in name}
        assert ((await client.infer("echo", packed)).outputs["policy"] == rows).all()
        for change, cause in (
            ({"policy:columns": moves}, "must name up to 600 columns"),
            ({"policy:columns": moves * 0 + 600}, "must name up to 600 columns"),
            ({"rows:bits": rows[:, :76]}, "unpacks to more than"),
            ({"rows:rest": rows[:, :41]}, "must have the shape"),
            ({"value:columns": moves}, "has no use for"),
        ):
            with pytest.raises(RequestError, match=cause):
                await client.infer("echo", inputs | change)


async def test_opening_moves_are_random_and_not_trained_on(tmp_path):
    game = registry.create(TUG)
    records = from_file((await played(game, SelfplayOptions(opening_moves=3)))[1], game, tmp_path)
    assert set(records.searched.argmax(axis=1)) == {0, 1, 2, 3} and records.searched[:, 3:12].all()


@pytest.mark.parametrize("stops", [True, False])
async def test_a_lost_game_is_resigned_or_hurried_and_some_are_played_out(stops, tmp_path, monkeypatch):
    game, resignation = registry.create(TUG), Resignation(stops)
    monkeypatch.setattr(resignation, "_refit", lambda: None)
    resignation.threshold = -0.5
    records = from_file(
        (await played(game, SelfplayOptions(random_moves=0.5, resignation=resignation), 60))[1],
        game,
        tmp_path,
    )
    short = records.searched.sum(axis=1) < 12
    assert 0 < resignation.checked < short.sum() <= resignation.resigned
    assert ((records.resigned >= 0) == (short & stops)).all()
    assert ((records.actions >= 0).sum(axis=1) < 12).tolist() == (short & stops).tolist()
    for stored in in_notation(game, records):
        assert "resigned" not in stored or stored["scores"] == [stored["resigned"], 1 - stored["resigned"]]
    trained = examples_of(game, records, lambda games, _: targets.final_outcome(games), 1, None)[0]
    assert np.isnan(trained.extras).any() == stops and not np.isnan(trained.extras).all()
    assert set(trained.value[np.isnan(trained.extras[:, 0])].ravel()) == ({-1, 1} if stops else set())


@pytest.mark.parametrize("boldness", [0.5, 1, 1.3, 30])
def test_false_resignations_stay_under_5_percent_however_sure_of_itself_the_network_is(boldness):
    rng, resignation = np.random.default_rng(0), Resignation(True)
    for _ in range(2000):
        lead = rng.normal(size=40).cumsum()
        value = np.tanh(boldness * 0.85 * lead / np.sqrt(np.arange(40, 0, -1)))
        values = np.stack([value, -value], axis=1)
        resignation.learn(despair_of(values[1:], values[:-1]), int(lead[-1] > 0))
    assert resignation.wrong <= 0.05 * resignation.checked
    assert (resignation.checked > 1000) == (boldness < 30)


def test_resignation_is_refused_where_it_makes_no_sense(tmp_path):
    with pytest.raises(InputError, match="needs two seats and nothing hidden"):
        run_config.load(Options(tmp_path, "blob", assignments=["selfplay.resign=stop"]))


@pytest.mark.parametrize("network", ["mlp", "board"])
@pytest.mark.slow
def test_each_target_has_a_head_and_a_loss_and_is_learned(network, tmp_path):
    settings = [
        f"network.name={network}",
        "search.simulations=2",
        "trainer.batch=64",
        "trainer.warmup_steps=0",
    ]
    trainer = training.take_turns(run_config.join(Options(tmp_path, TUG, assignments=settings)), 1, 64, 30)
    batch = trainer.learner.pack(trainer.replay.draw(np.random.default_rng(0)))
    losses = trainer.learner.validate(batch).by_head
    assert list(losses) == ["policy", "value", "turn", "lead"] and losses["turn"] < 0.01
    assert set(Player(tmp_path).move({"actions": ["0"]}, 0).policy) == set("123456789")


def test_the_board_networks_policy_moves_with_the_board_and_sees_all_of_it():
    game = registry.create("go", {"size": 19}, "uncompiled")
    network, rows = (
        build.create("board", game, seed=0).eval(),
        torch.zeros(2, game.shape.features, dtype=torch.uint8),
    )
    rows[0, 19 * 9 + 9] = rows[1, 19 * 9 + 10] = ONE
    with torch.no_grad():
        first, second = network(rows)[0][:, :361].reshape(2, 19, 19)
        assert torch.allclose(first[5:14, 5:14], second[5:14, 6:15]) and first[9, 9] != first[5, 5]
        network.blocks[1].second.weight.normal_()
        rows[1] = 0
        assert len(set(network(rows)[0][:, 0].tolist())) == 2  # beyond the convolutions' reach


@pytest.fixture
def small_run(tmp_path):
    settings = [
        "network.options.width=8",
        "search.simulations=4",
        "trainer.batch=128",
        "trainer.replay_ratio=1",
    ]
    run = run_config.join(Options(tmp_path, "tic_tac_toe", assignments=settings))
    training.take_turns(run, rounds=2, games=128, moves=20).checkpoint()
    standings.write(run.run, Standings(best=2, anchors=[1, 2]))
    return run.run


def test_a_run_grows_keeps_its_past_and_trains_on(small_run, caplog):
    caplog.set_level("INFO")
    with pytest.raises(InputError, match="give the new network"):
        grow_command.main(Options(small_run.path, assignments=["network.options.width=8"]), 60)
    last = Player(small_run.path).version
    grow_command.main(Options(small_run.path, assignments=["network.name=board", "trainer.batch=64"]), 60)
    run = run_config.existing(Options(small_run.path))
    assert (run.settings.network.name, run.settings.trainer.batch) == ("board", 128)
    assert Player(small_run.path).version == last + 1 and Player(small_run.path, "best").version == 2
    assert training.take_turns(run, rounds=1, games=64, moves=12).learner.network.blocks
    assert Player(small_run.path).version == last + 2 and "WARNING" not in caplog.text


@pytest.mark.parametrize("killed_in", ["record_changes", "publish"])
def test_a_growth_that_is_killed_leaves_one_network_or_the_other(small_run, killed_in, monkeypatch):
    def die(*_arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run_config if killed_in == "record_changes" else grow_command.Publisher, killed_in, die)
        grow_command.main(Options(small_run.path, assignments=["network.options.width=32"]), 60)
    trainer = training.new_trainer(run_config.existing(Options(small_run.path)))
    assert trainer.learner.network.policy.in_features == (8 if killed_in == "record_changes" else 32)
    assert trainer.learner.steps and not (small_run.checkpoints / checkpoints.GROWN).exists()


class Stutter(Tug):
    def choices(self):
        return [*self.legal(), *self.legal()]


async def test_an_action_that_is_listed_twice_has_one_slot():
    game = registry.create(f"{__name__}:Stutter")
    batches = (await played(game, evaluator=Cache(knowing, game.shape, 1)))[1]
    assert batches[0].moves.shape[1] == 10
