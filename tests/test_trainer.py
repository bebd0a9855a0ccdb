import copy
import json
import shutil

import numpy as np
import psutil
import pytest
import torch

from playmesh import networks
from playmesh.errors import InputError, PlaymeshError
from playmesh.games.blob.game import Blob
from playmesh.networks.export import OnnxExporter
from playmesh.runtime import config, placement
from playmesh.runtime.backend.model import Model
from playmesh.runtime.config import Options
from playmesh.search.search import Plan
from playmesh.store import parquet
from playmesh.store.models import ModelRepository
from playmesh.trainer import checkpoints, device, examples, service
from playmesh.trainer.examples import Examples
from playmesh.trainer.learner import cross_entropy_share, policy_loss, rate_factor
from playmesh.trainer.meters import TrainerMeters
from playmesh.trainer.muon import Muon
from playmesh.trainer.publisher import Publisher
from playmesh.trainer.service import Trainer
from playmesh.trainer.window import Window
from support import training
from support.cards import hardware
from support.toys import random_positions
from support.training import catch_up


def new_trainer(run_dir, *assignments):
    return training.new_trainer(config.join(Options(run_dir, assignments=assignments)))


@pytest.fixture
def run_with_games(finished_run, tmp_path):
    """Games that no trainer has seen."""
    shutil.copytree(finished_run / "games", tmp_path / "run" / "games")
    return tmp_path / "run"


def test_selfplay_and_training_learn_blob_from_random_weights(tmp_path):
    new_trainer(tmp_path)
    run = config.load(Options(tmp_path))
    assert training.margin_against(run, "rule") < -2
    training.take_turns(run, Plan(2, 4, value_weight=16), rounds=25, games=256, moves=24)
    assert training.margin_against(run, "rule", games=4000) > 0


@pytest.mark.parametrize(
    ("td_lambda", "trust", "expected"),
    [
        (1, [1, 1, 1], [8, 8, -8]),
        (0, [1, 1, 1], [4, 8, -8]),
        (0.5, [1, 1, 1], [6, 8, -8]),
        (1, [1, 0, 0.5], [4, 4, -4]),
    ],
)
def test_value_targets_blend_the_outcome_with_later_estimates(td_lambda, trust, expected):
    owner, estimates, outcomes = (
        np.array([0, 0, 1]),
        np.array([[2.0], [4.0], [0.0]]),
        np.array([[8.0], [-8.0]]),
    )
    assert (
        examples.value_targets(owner, estimates, np.array(trust), outcomes, td_lambda)[:, 0].tolist()
        == expected
    )


def test_an_example_is_valued_from_its_movers_seat_and_held_out_games_stay_apart(finished_run):
    game = Blob()
    records = parquet.read(
        max((finished_run / "games").iterdir(), key=lambda path: path.stat().st_size), game.shape
    )
    records = records._replace(policy=np.ones_like(records.policy))
    trained, held_out = examples.from_records(game, records, lambda states: np.zeros((len(states), 4)), 1)
    assert len(trained.states) + len(held_out.states) == len(records.weight) > 10 * len(held_out.states) > 0

    def deals(states):
        return [tuple(dealt) for dealt in states["dealt"]]

    assert not set(deals(trained.states)) & set(deals(held_out.states))
    scores = dict(
        zip(deals(game.from_setups([*map(json.loads, records.setups)])), records.scores, strict=True)
    )
    for deal, mover, value in zip(deals(trained.states), trained.states["mover"], trained.value, strict=True):
        points = np.roll(scores[deal], -mover)
        assert np.allclose(value, (points - (points.sum() - points) / 3) / 15, atol=1e-6)


def test_the_window_keeps_the_newest_and_draws_from_them():
    window, rng = Window(5), np.random.default_rng(0)
    for numbers in (np.arange(3), np.arange(3, 7)):
        window.add(Examples(*[numbers] * 4))
    assert set(window.draw(200, 99, rng).states) == {2, 3, 4, 5, 6}
    assert set(window.draw(200, 2, rng).value) == {5, 6}
    window.add(Examples(*[np.arange(10, 22)] * 4))
    assert set(window.draw(200, 99, rng).states) == {17, 18, 19, 20, 21}


def test_the_schedule_warms_up_then_falls_to_a_floor():
    assert [rate_factor(step) for step in (0, 99, 1000, 4000, 10**12)] == [0.01, 1, 1, 0.5, 0.05]


def test_training_keeps_to_the_ratio_and_holds_selfplay_while_behind(run_with_games, monkeypatch):
    monkeypatch.setattr(service, "MAX_BACKLOG_SECONDS", 0)
    trainer = new_trainer(run_with_games, "trainer.replay_ratio=0.5")
    run = trainer._run
    trainer.look()
    while trainer.learner.steps == 0:
        trainer.work()
    trainer.look()
    assert run.read_pace().hold
    catch_up(trainer)
    trainer.look()
    assert not run.read_pace().hold
    assert trainer.learner.steps == 0.5 * min(run.chunks.listing().positions, trainer.feed.reach) // 1024


def test_a_resumed_trainer_takes_the_step_that_the_old_one_would_have(run_with_games):
    first = new_trainer(run_with_games, "trainer.replay_ratio=0.2")
    catch_up(first)
    first.checkpoint()
    second = new_trainer(run_with_games)
    assert (second.learner.steps, second.feed.owed) == (first.learner.steps, first.feed.owed)
    assert second.feed.look() == 0
    batch = first.feed.draw(np.random.default_rng(0))
    for trainer in (first, second):
        for _ in range(4):
            trainer.learner.train(batch)
    torch.testing.assert_close(
        first.learner.average.state_dict(), second.learner.average.state_dict(), rtol=0, atol=0
    )


def test_a_loss_that_is_not_finite_changes_and_publishes_nothing(run_with_games, monkeypatch):
    trainer = new_trainer(run_with_games)
    monkeypatch.setattr(examples, "value_targets", lambda _owner, estimates, *_: estimates * np.nan)
    before = copy.deepcopy(trainer.learner.network.state_dict())
    with pytest.raises(PlaymeshError, match="not finite"):
        trainer.run(stopped=lambda: False)
    torch.testing.assert_close(trainer.learner.network.state_dict(), before, rtol=0, atol=0)
    assert trainer._run.models.versions("blob") == [1]


def test_out_of_memory_takes_the_same_step_in_parts(run_with_games, caplog):
    def small_card(_network, inputs):
        if len(inputs[0]) > fits:
            raise torch.OutOfMemoryError("CUDA out of memory")

    whole, cramped, fits = *(new_trainer(run_with_games, "trainer.precision=fp32") for _ in range(2)), 300
    for network in (cramped.learner.network, cramped.learner.average):
        network.register_forward_pre_hook(small_card)
    whole.look()
    while whole.feed.unread:
        whole.work()
    batch = whole.feed.draw(np.random.default_rng(0)).take(np.arange(1001))
    assert cramped.learner.train(batch) == pytest.approx(whole.learner.train(batch), rel=1e-4)
    for ours, theirs in zip(*(t.learner.network.parameters() for t in (cramped, whole)), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    assert "the learning pool ran out of memory" in caplog.text and "parts of 250" in caplog.text
    fits = 100
    np.testing.assert_allclose(*(t.learner.estimate(batch.states) for t in (cramped, whole)), atol=1e-5)
    fits = 0
    with pytest.raises(PlaymeshError, match=r"raise trainer\.memory_gb"):
        cramped.learner.train(batch)


@pytest.mark.parametrize(("gpu_rate", "chosen"), [(1, "cpu"), (1e12, "cuda")])
def test_the_trainers_auto_takes_the_quicker_device_within_its_budget(monkeypatch, gpu_rate, chosen):
    budgets, real = [], device.positions_per_second
    monkeypatch.setattr(device, "cuda_fault", lambda: None)
    monkeypatch.setattr(device, "limit_memory", budgets.append)
    monkeypatch.setattr(
        device, "positions_per_second", lambda *a: gpu_rate if a[-1] == device.GPU else real(*a)
    )
    settings = config.without_run(Options())
    post = placement.plan(settings, hardware(1)).trainer
    assert device.choose(Blob(), "blob-towers", settings.trainer, post, TrainerMeters()).type == chosen
    assert budgets == [4 * 2**30]


@pytest.mark.gpu
def test_on_a_gpu_the_losses_are_the_cpus_and_fall_within_a_small_budget(run_with_games):
    on_cpu = new_trainer(run_with_games)
    run = config.join(
        Options(run_with_games, assignments=["trainer.device=cuda:0", "trainer.memory_gb=0.25"])
    )
    on_gpu = Trainer(run, TrainerMeters(), placement.plan(run.settings).trainer)
    on_cpu.look()
    while on_cpu.feed.unread:
        on_cpu.work()
    batch = on_cpu.feed.draw(np.random.default_rng(0))
    first = on_gpu.learner.validate(batch)
    assert first == pytest.approx(on_cpu.learner.validate(batch), rel=0.05)
    large = batch.take(np.arange(65_536) % 1024)
    on_gpu.learner.most_rows = 65_536
    assert [on_gpu.learner.train(large) for _ in range(50)][-1].value < first.value
    assert on_gpu.learner.most_rows < 65_536


def test_init_from_takes_the_weights_and_refuses_another_network(finished_run, tmp_path):
    trainer = new_trainer(tmp_path / "new", f"trainer.init_from={finished_run}")
    source = checkpoints.load_newest(finished_run / "checkpoints")
    torch.testing.assert_close(dict(trainer.learner.network.state_dict()), dict(source["average"]))
    assert trainer.learner.steps == 0 < source["steps"]
    with pytest.raises(InputError, match=r"needs network\.name = 'blob-towers', not 'blobnet-small'"):
        new_trainer(tmp_path / "other", f"trainer.init_from={finished_run}", "network.name=blobnet-small")
    assert not (tmp_path / "other").exists()


def test_init_from_brings_the_table_along_and_is_only_for_a_new_run(tmp_path):
    new_trainer(tmp_path / "a", "game.players=5")
    assert new_trainer(tmp_path / "b", f"trainer.init_from={tmp_path / 'a'}")._game.shape.seats == 5
    with pytest.raises(InputError, match="is for a new run"):
        new_trainer(tmp_path / "a", f"trainer.init_from={tmp_path / 'b'}")


def test_init_from_does_not_put_another_game_in_blobs_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new_trainer(tmp_path / "old", "game.name=tic_tac_toe")
    with pytest.raises(InputError, match="old is a run of tic_tac_toe, so give the new run a --run-dir"):
        config.load(Options(assignments=["trainer.init_from=old"]))


@pytest.mark.parametrize(("step", "drifts"), [(0, True), (10_000, False)])
def test_later_on_noise_in_the_searchs_values_hardly_moves_the_policy(step, drifts):
    logits = torch.tensor([[3.0, 0.0]], requires_grad=True)
    lucky_and_unlucky = (logits.detach() + torch.tensor([[0, 3.0], [0, -3.0]])).softmax(dim=1)
    policy_loss(logits.log_softmax(dim=1), lucky_and_unlucky, cross_entropy_share(step)).sum().backward()
    assert logits.grad[0, 1] < -0.3 if drifts else abs(logits.grad[0, 1]) < 0.03


def test_muon_steps_as_torchs_own_does():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(20, 40)) for _ in range(2))
    mine, reference = Muon([ours], weight_decay=0.1), torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1)
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(20, 40)
        mine.step(0.1)
        reference.step()
    assert (ours - ours.mean()).std() > 0.02
    torch.testing.assert_close(ours, theirs, atol=0.004, rtol=0)


@pytest.mark.parametrize("name", ["blob-towers", "blobnet-small"])
def test_each_published_version_computes_what_torch_does(tmp_path, name):
    game, models = Blob(mixed=True), ModelRepository(tmp_path)
    network = networks.create(name, game.shape).eval()
    publisher = Publisher(game, network, models)
    rows = game.encode(random_positions(game, 300, np.random.default_rng(0)))
    with torch.no_grad():
        for _ in range(2):
            for parameter in network.parameters():
                parameter += 0.02 * torch.randn_like(parameter)
            model = Model(models.file("blob", publisher.publish(network)))
            for got, want in zip(model.run({"rows": rows}), network(torch.from_numpy(rows)), strict=True):
                np.testing.assert_allclose(got, want, atol=1e-4)


def test_exports_leave_no_memory_behind():
    network = networks.create("blobnet-small", Blob().shape)
    exporter, resident = OnnxExporter(network, Blob().shape, {}), []
    for _ in range(100):
        size = len(exporter.export(network))
        resident.append(psutil.Process().memory_info().rss)
    assert resident[-1] - resident[10] < 20 * size


def test_an_export_that_differs_from_torch_is_not_published(tmp_path):
    class TwoFaced(torch.nn.Linear):
        def forward(self, rows):
            outputs = super().forward(rows.float()) + float(torch.onnx.is_in_onnx_export())
            return outputs[:, :6], outputs[:, 6:]

    network, models = TwoFaced(Blob().shape.features, 10), ModelRepository(tmp_path)
    with pytest.raises(PlaymeshError, match="differs from torch"):
        Publisher(Blob(), network, models).publish(network)
    assert not models.names()


@pytest.mark.parametrize(("name", "size"), [("blobnet-small", 361_000), ("blobnet", 4_917_000)])
def test_the_reference_networks_have_their_stated_size(name, size):
    assert sum(p.numel() for p in networks.create(name, Blob().shape).parameters()) == pytest.approx(
        size, rel=0.1
    )
