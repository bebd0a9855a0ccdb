"""Active features and move features: their rows, their checks, and the networks that read them."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from playmesh.api import Player
from playmesh.config.settings import GameSettings
from playmesh.config.sources import Options
from playmesh.conformance.command import check_rules
from playmesh.encoding import calibration
from playmesh.errors import InputError, PlaymeshError
from playmesh.learning.encoded import Encoded
from playmesh.learning.tables import DECAY, EPSILON, TableOptimiser
from playmesh.models import exports
from playmesh.models.local import LocalEvaluator
from playmesh.networks import build
from playmesh.networks.tables import MOST_SCORED, Table
from playmesh.rules import lists, registry
from playmesh.rules.base import Lists, Reads, Shape
from playmesh.search.cache import row_hashes
from playmesh.store import run_config
from playmesh.store.models import ModelRepository
from playmesh.trainer import grow_command
from playmesh.trainer.publisher import Publisher
from playmesh_client import AgentClient, Client
from support import listed_games, meshes, training

GAMES = "support.listed_games:"


def measured(name, reads=Reads.ACTIVE):
    calibration.measure(game := GameSettings(name=name).create(), reads=reads)
    return game, calibration.random_games(game, 12, np.random.default_rng(0))[0]


@given(st.sampled_from([200, 60_000, 2**22]), st.integers(1, 4), st.integers(1, 3), st.integers(0, 2**32))
def test_a_row_gives_back_its_lists_and_padding_changes_neither_them_nor_its_hash(
    count, per_slot, each, seed
):
    rng, shape = (
        np.random.default_rng(seed),
        Shape(3, 3, 90, 2).with_lists(Lists(count, per_slot, count, each, 90)),
    )
    moves = np.where(np.arange(9) < rng.integers(1, 10, (5, 1)), rng.integers(90, size=(5, 9)), -1).astype(
        np.int16
    )
    described = rng.integers(count, size=(5, 9, each), dtype=np.int32)
    active = lists.Active(
        rng.integers(count, size=(5, 30), dtype=np.int32), rng.integers(31, size=5, dtype=np.int32)
    )
    rows = lists.written(shape.lists, np.ones((5, 3), np.uint8), moves, described, active)
    wider = np.pad(rows, ((0, 0), (0, 3 * shape.lists.slot_bytes)))
    assert (row_hashes(rows) == row_hashes(wider)).all() and len(set(row_hashes(rows))) == 5
    for at, numbers in enumerate(lists.read(shape, wider) - 1):
        legal = moves[at] >= 0
        assert [n for n in numbers[0] if n >= 0] == moves[at, legal].tolist()
        assert numbers[1 : 1 + each, : legal.sum()].T.tolist() == described[at, legal].tolist()
        assert [n for n in numbers[1 + each :].T.ravel() if n >= 0] == [
            *active.features[at, : active.counts[at]]
        ]


def test_a_compiled_game_has_the_rows_of_its_plain_twin():
    (plain, states), (compiled, twins) = (measured(GAMES + name) for name in ("BothHeaps", "CompiledHeaps"))
    assert (plain.encode(states) == compiled.encode(twins)).all()
    assert plain.encode(states[:1]).nbytes < 200  # of 70,000 features


def test_the_window_holds_a_plain_games_rows_with_each_move_in_its_slot_under_every_symmetry():
    game, states = measured(GAMES + "BothHeaps")
    window, moves = Encoded(game), game.legal_moves(states).moves
    held, turned = window.of(states, moves), np.where(moves < 0, moves, (moves + 6) % 12)
    assert (window.encode(held, moves) == game.encode(states, moves)).all()
    assert (
        window.encode(window.transform(held, 0), turned) == game.encode(game.transform(states, 0), turned)
    ).all()


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("ActiveHeaps", "sparse"),
        ("MoveHeaps", "sparse"),
        ("MoveHeaps", "mlp"),
        ("BothHeaps", "sparse"),
        ("ListedHighCard", "sparse"),
    ],
)
def test_the_model_agrees_with_torch_whatever_else_is_in_the_batch_and_takes_any_bytes(
    tmp_path, name, network
):
    game, states = measured(GAMES + name, Reads.ACTIVE if network == "sparse" else Reads.MOVES)
    built, models = build.create(network, game, {"depth": 1}, seed=0).eval(), ModelRepository(tmp_path)
    for parameter in built.parameters():
        parameter.data[1:] += 0.2 * torch.randn_like(parameter[1:])
    model = LocalEvaluator.load(game, models, Publisher(game, built, models).publish(built.state_dict()))
    rows, moves = game.encode(states), game.legal_moves(states).moves
    logits, values, _ = model.predict(rows, moves)
    assert logits[moves >= 0].std() > 0.01 and not build.policy_sees_hidden(built, game.shape)
    for at in range(len(states)):
        with torch.no_grad():
            alone, value = built(torch.from_numpy(game.encode(states[at : at + 1])))
        legal = (moves[at] >= 0).sum()
        np.testing.assert_allclose(logits[at, :legal], alone[0, :legal], atol=1e-4)
        np.testing.assert_allclose(values[at], value[0], atol=1e-4)
    assert np.isfinite(model.predict(np.full_like(rows, 255), moves).logits).all()


@pytest.mark.parametrize("count", [30, MOST_SCORED + 1])
def test_stepping_the_rows_that_were_used_equals_rmsprop_on_them_all(count):
    torch.manual_seed(0)
    dense = copy.deepcopy(table := Table(count, 4, 0.1))
    ours, theirs = TableOptimiser(table), torch.optim.RMSprop(dense.parameters(), alpha=DECAY, eps=EPSILON)
    for step in range(1, 12):
        indexes, query, gradients = torch.randint(1, 30, (3, 2, 2), dtype=torch.int32), torch.randn(3, 4), []
        indexes[0, :, 1] = 0
        for one in (table, dense):
            scores = one.scores(indexes, own := query.clone().requires_grad_()) * (indexes[:, 0] > 0)
            (one(indexes.flatten(1)).sin().sum() + scores.sin().sum()).backward()
            gradients.append(own.grad)
        theirs.param_groups[0]["lr"] = 0.01 * (1 - DECAY**step) ** 0.5
        theirs.step()
        theirs.zero_grad()
        assert ours.step(0.01, torch.tensor(True)) == len(indexes[indexes > 0].unique())
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
    torch.testing.assert_close(table.weight, dense.weight, atol=1e-4, rtol=0)
    (table(indexes.flatten(1)) * torch.nan).sum().backward()
    ours.step(0.01, torch.tensor(False))
    torch.testing.assert_close(table.weight, dense.weight, atol=1e-4, rtol=0)


def counting(state, _action):
    state.asked = getattr(state, "asked", 0) + 1
    return (0,)


FAULTS = [
    (
        "BothHeaps",
        {"active_features": lambda s: [70_000 * (s.turn > 1)]},
        "gave 70000, and feature_count allows",
    ),
    ("BothHeaps", {"active_features": lambda s: [-s.turn]}, r"active_features\(\) gave -1"),
    ("BothHeaps", {"active_features": lambda s: [s.turn / 2]}, "must give ints"),
    ("BothHeaps", {"active_features": lambda s: range(20_000)}, "the limit is 16,384"),
    ("BothHeaps", {"move_features": lambda s, a: (a, 5000 * s.turn)}, "gave 5000, and move_feature_count"),
    ("BothHeaps", {"move_features": lambda s, a: (a,) * (1 + s.turn)}, "always give as many"),
    ("BothHeaps", {"move_features": lambda s, a: a}, "must give a tuple"),
    ("BothHeaps", {"feature_count": None}, "feature_count must be a whole number"),
    (
        "BothHeaps",
        {"move_features": counting},
        "changes its input",
    ),
    ("BothHeaps", {"active_features": lambda s: [np.random.randint(999)]}, "not the same every time"),
    ("Heaps", {}, "needs the method features, or WithActiveFeatures"),
    ("ListedHighCard", {"active_features": lambda s: s.cards}, "active_features shows what the mover cannot"),
    (
        "ListedHighCard",
        {"move_features": lambda s, a: s.cards[:2]},
        "move_features shows what the mover cannot",
    ),
]


@pytest.mark.parametrize(("name", "faults", "cause"), FAULTS)
def test_check_game_names_a_fault_in_the_lists(monkeypatch, name, faults, cause):
    for method, fault in faults.items():
        monkeypatch.setattr(getattr(listed_games, name), method, fault)
    with pytest.raises(PlaymeshError, match=cause):
        check_rules(registry.create(GAMES + name), games=8, seed=0)


class Forgetful(listed_games.BothHeaps):
    """It notes a fact when it moves, which its symmetry leaves as it was."""

    noted = 0

    def play(self, action):
        super().play(action)
        self.noted = self.left

    def move_features(self, action):
        return action, self.noted


def test_check_game_passes_sound_lists_and_finds_one_that_a_symmetry_leaves_stale():
    for name in ("BothHeaps", "MoveHeaps", "ListedHighCard"):
        assert check_rules(registry.create(GAMES + name), games=8, seed=0)[1][0].startswith("ok")
    with pytest.raises(PlaymeshError, match="symmetry 0 does not commute"):
        check_rules(registry.create("test_sparse:Forgetful"), games=8, seed=0)


@pytest.mark.parametrize(
    ("name", "network", "cause"),
    [
        (GAMES + "ActiveHeaps", "mlp", "only network.name=sparse reads"),
        ("tic_tac_toe", "sparse", "needs a game with"),
    ],
)
def test_a_network_that_cannot_read_the_game_is_refused(tmp_path, name, network, cause):
    with pytest.raises(InputError, match=cause):
        training.new_trainer(
            run_config.join(Options(tmp_path, name, assignments=[f"network.name={network}"]))
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "network", "margin"),
    [
        ("ActiveHeaps", None, 0.6),
        ("MoveHeaps", "mlp", 0.8),
        ("CompiledHeaps", None, 0.8),
        ("ListedHighCard", None, 0.2),
    ],
)
def test_it_learns_resumes_and_exports(tmp_path, name, network, margin):
    settings = ["trainer.batch=128", "trainer.replay_ratio=8", *[f"network.name={network}"] * bool(network)]
    run = run_config.join(Options(tmp_path / "run", GAMES + name, assignments=settings))
    trainer = training.take_turns(run, rounds=6, games=96, moves=12)
    assert run.settings.network.name == (network or "sparse")
    assert training.margin_against(run, "random") > margin
    trainer.checkpoint()
    torch.testing.assert_close(
        training.new_trainer(run).learner.state()["tables"], trainer.learner.state()["tables"]
    )
    exports.write(run, "latest", tmp_path / "export")
    position = {"actions": ["2", "0", "1"] if "Card" in name else []}
    assert (
        Player(tmp_path / "export").move(position, 0).policy == Player(run.run.path).move(position, 0).policy
    )


@pytest.mark.parametrize(
    ("member", "changed", "cause"),
    [
        ("active_features", lambda s: [s.left], "it differs in the features"),
        ("move_features", lambda s, a: (a, 12), "it differs in the features"),
        ("move_features", lambda s, a: (a,), "features for a move was 2, and is now 1"),
        ("feature_count", 80_000, "feature_count was 70000, and is now 80000"),
    ],
)
def test_a_run_refuses_a_game_whose_lists_have_changed(tmp_path, monkeypatch, member, changed, cause):
    training.new_trainer(
        run_config.join(Options(tmp_path, GAMES + "BothHeaps", assignments=["network.options.width=2"]))
    )
    with pytest.raises(InputError, match="needs a new run"):
        grow_command.configs(Options(tmp_path, assignments=["network.name=blobnet"]))
    monkeypatch.setattr(listed_games.BothHeaps, member, changed)
    with pytest.raises(InputError, match=cause):
        run_config.existing(Options(tmp_path)).game()


@pytest.mark.slow
def test_the_mesh_trains_othello_and_a_caller_reads_its_policy_through_encode(tmp_path):
    with meshes.started(
        "playmesh", "up", "--game=othello", "--run-dir", tmp_path / "run", *meshes.QUICK, log=tmp_path / "log"
    ) as up:
        position, addresses = (
            {"actions": ["d3", "c3"]},
            [meshes.address(tmp_path / "run", s) for s in ("agent", "inference-0")],
        )
        with AgentClient(addresses[0], timeout=120) as agent, Client(addresses[1], timeout=120) as inference:
            encoding = agent.encode(position)
            meshes.eventually(lambda: inference.infer("othello", {"rows": encoding.rows}).version > 1)
            outputs, version = inference.infer("othello", {"rows": encoding.rows})
            policy = agent.move(position, simulations=0, version=version).policy
        up.terminate()
        assert up.wait() == 0
    logits = torch.tensor([outputs["policy"][0, column] for column in encoding.legal_actions.values()])
    assert dict(zip(encoding.legal_actions, logits.softmax(0).tolist(), strict=True)) == pytest.approx(
        policy, abs=1e-5
    )
