import copy
import functools
import json
import shutil
import sys
import threading
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from playmesh.backends.model import Model
from playmesh.config import resolve
from playmesh.config.settings import TrainerSettings
from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.games import registry
from playmesh.games.blob.game import Blob
from playmesh.games.extensions import targets_of
from playmesh.games.moves import turns_of
from playmesh.hardware import placement
from playmesh.learning import examples, losses, methods, targets
from playmesh.learning.examples import Examples
from playmesh.learning.learner import Learner, is_lack_of_memory
from playmesh.learning.muon import Muon
from playmesh.learning.window import ReplayWindow
from playmesh.mesh import disk
from playmesh.networks import build
from playmesh.networks.export import OnnxExporter
from playmesh.store import parquet, run_config
from playmesh.store.models import ModelRepository
from playmesh.trainer import checkpoints, device, service, threads
from playmesh.trainer.metrics import TrainerMetrics
from playmesh.trainer.publisher import Publisher
from support import meshes, training
from support.cards import hardware
from support.toys import every_move, random_positions
from support.training import catch_up, read_everything


def new_trainer(run_dir, *assignments):
    return training.new_trainer(run_config.join(Options(run_dir, assignments=assignments)))


@pytest.fixture
def run_with_games(finished_run, tmp_path):
    """Games that no trainer has seen."""
    shutil.copytree(finished_run / "games", tmp_path / "run" / "games")
    return tmp_path / "run"


def test_selfplay_and_training_learn_blob_from_random_weights(tmp_path):
    new_trainer(tmp_path)
    run = run_config.load(
        Options(tmp_path, assignments=["search.worlds=2", "search.candidates=0", "search.value_weight=16"])
    )
    assert training.margin_against(run, "rule") < -2
    training.take_turns(run, rounds=25, games=256, moves=24)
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
    games = targets.Trajectories(owner, targets.TRUSTED_PROBABILITY * np.array(trust), None, None, outcomes)
    assert targets.lambda_returns(games, estimates, td_lambda)[:, 0].tolist() == expected


def test_the_outcome_reaches_back_through_a_wide_game_whose_every_move_is_unlikely():
    rng, moves = np.random.default_rng(0), np.tile(np.arange(361), (1000, 1))
    policy = rng.dirichlet(np.ones(361), 1000)
    drawn = targets.likelihoods(
        policy, moves, (np.log(policy) + rng.gumbel(size=policy.shape)).argmax(axis=1)
    )
    assert policy.max() < targets.TRUSTED_PROBABILITY
    assert (drawn < targets.TRUSTED_PROBABILITY).mean() == pytest.approx(0.05, abs=0.02)
    assert targets.likelihoods(policy, moves, policy.argmin(axis=1)).max() < 0.001
    few = np.where(moves < 3, moves, -1)[:1], np.array([1])
    assert targets.likelihoods(np.pad([[0.9, 0.06, 0.04]], ((0, 0), (0, 358))), *few) == 0.06


def test_an_example_is_valued_from_its_movers_seat_and_held_out_games_stay_apart(finished_run):
    game = Blob()
    records = parquet.read(
        max((finished_run / "games").iterdir(), key=lambda path: path.stat().st_size), game.shape
    )
    moves = every_move(game, len(records.moves))
    records = records._replace(moves=moves, policy=np.ones(moves.shape, np.float16))
    trained, held_out = examples.from_records(
        game, records, targets.critic_returns, 1, lambda states: np.zeros((len(states), 4))
    )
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


def test_the_window_keeps_the_newest_with_their_moves_and_draws_from_them():
    def examples_of(numbers):
        """Each has its own number of moves, and later ones have more."""
        slots = np.arange(12)
        moves = np.where(slots <= (numbers % 5 + numbers // 30)[:, None], numbers[:, None] + slots, -1)
        policy = np.maximum(moves, 0).astype(np.float16)
        return Examples(numbers, moves.astype(np.int16), policy, *[numbers] * 4)

    window, rng, end = ReplayWindow(7), np.random.default_rng(0), 0
    for count in (3, 4, 0, 12, *rng.integers(6, size=60)):
        window.add(examples_of(np.arange(end, end := end + count)))
        drawn = window.draw(200, 99, rng)
        assert set(drawn.states) == set(range(max(end - 7, 0), end))
        expected, slots = examples_of(drawn.states), drawn.moves.shape[1]
        assert (drawn.moves == expected.moves[:, :slots]).all() and (expected.moves[:, slots:] < 0).all()
        assert (drawn.policy == expected.policy[:, :slots]).all()
    assert set(window.draw(200, 2, rng).value) == {end - 2, end - 1} and len(window._pairs) < 100


def test_the_schedule_warms_up_then_falls_to_a_floor():
    usual = TrainerSettings(learning_rate=1)
    assert [usual.learning_rate_at(step) for step in (0, 99, 1000, 4000, 10**12)] == [0.01, 1, 1, 0.5, 0.05]
    long = TrainerSettings(learning_rate=1, warmup_steps=0, decay_after_steps=10**6, learning_rate_floor=0.2)
    assert [long.learning_rate_at(step) for step in (0, 10**6, 4 * 10**6, 10**12)] == [1, 1, 0.5, 0.2]


def test_the_window_grows_with_the_run_up_to_its_limit(run_with_games):
    settings = ["trainer.window=9000", "trainer.window_start=2000", "trainer.window_share=0.5"]
    replay, sizes = new_trainer(run_with_games, *settings).replay, []
    for replay.positions in (0, 10_000, 10**6):
        sizes.append(replay.window_size)
    assert sizes == [2000, 5000, 9000]


def test_training_keeps_to_the_ratio_and_holds_selfplay_while_behind(run_with_games, monkeypatch):
    monkeypatch.setattr(service, "MAX_BACKLOG_SECONDS", 0)
    trainer = new_trainer(run_with_games, "trainer.replay_ratio=0.5")
    run = trainer._run
    trainer.look()
    while not trainer.step():
        trainer.prepare()
    trainer.report()
    assert run.read_pace().hold
    catch_up(trainer)
    trainer.report()
    assert not run.read_pace().hold
    assert (
        trainer.learner.steps == 0.5 * min(run.chunks.listing().positions, trainer.replay.window_size) // 1024
    )


def test_a_resumed_trainer_takes_the_step_that_the_old_one_would_have(run_with_games):
    first = new_trainer(run_with_games, "trainer.replay_ratio=0.2")
    catch_up(first)
    first.checkpoint()
    second = new_trainer(run_with_games)
    assert (second.learner.steps, second.replay.training_debt) == (
        first.learner.steps,
        first.replay.training_debt,
    )
    assert second.replay.look() == 0
    batch = first.learner.pack(first.replay.draw(np.random.default_rng(0)))
    for trainer in (first, second):
        for _ in range(4):
            trainer.learner.train(batch)
    torch.testing.assert_close(
        first.learner.average.state_dict(), second.learner.average.state_dict(), rtol=0, atol=0
    )


def test_a_loss_that_is_not_finite_changes_and_publishes_nothing(run_with_games, monkeypatch):
    trainer = new_trainer(run_with_games)
    monkeypatch.setattr(targets, "lambda_returns", lambda _games, estimates, *_: estimates * np.nan)
    before = copy.deepcopy(trainer.learner.network.state_dict())
    with pytest.raises(PlaymeshError, match="not finite"):
        trainer.run(stopped=lambda: False)
    torch.testing.assert_close(trainer.learner.network.state_dict(), before, rtol=0, atol=0)
    assert trainer._run.models.versions("blob") == [1]


def new_learner(game, network, device):
    network = build.create(network, game, seed=0)
    return Learner(game, network, methods.choose("auto", game), TrainerSettings(), torch.device(device))


def made_up(game, count=32):
    rng, shape = np.random.default_rng(0), game.shape
    states = random_positions(game, count, rng)[:count]
    _, moves, players = turns_of(game, states)
    policy, value = (moves >= 0).astype(np.float16), rng.random((count, shape.seats), np.float32)
    extras = np.zeros((count, sum(target.size for target in targets_of(game).values())), np.float16)
    return Examples(states, moves, policy, value, np.ones(count, np.float16), players, extras)


def test_a_step_that_is_not_finite_leaves_no_trace_in_the_optimisers():
    good = made_up(Blob())
    bad = good._replace(value=good.value * np.inf)
    plain, upset = (new_learner(Blob(), "blob-towers", "cpu") for _ in range(2))
    for learner, batches in ((plain, [good, good]), (upset, [good, bad, good])):
        for batch in batches:
            learner.train(learner.pack(batch))
            assert [losses is None for losses in learner.read_losses()] == [batch is bad]
    ours, theirs = (
        {**state, "optimiser": state["optimiser"]["state"]} for state in (plain.state(), upset.state())
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


class DeviceTraffic(TorchDispatchMode):
    """Tensors on the `meta` device have no values, so every reading of one, or copy to one, shows here."""

    def __init__(self):
        super().__init__()
        self.waits = self.uploads = self.operations = 0

    def __torch_dispatch__(self, function, _types, arguments=(), keywords=None):
        name, keywords = function.overloadpacket.__name__, keywords or {}
        self.operations += 1
        if name in ("_to_copy", "copy_"):
            source = arguments[name == "copy_"]
            target = arguments[0].device if name == "copy_" else keywords.get("device", source.device)
            if source.is_meta and target.type == "cpu":
                self.waits += 1
                return torch.ones(source.shape, dtype=source.dtype)
            if target.type == "meta" and not source.is_meta:
                self.uploads += 1
                self.waits += not keywords.get("non_blocking")
        if name == "_local_scalar_dense" and arguments[0].is_meta:
            self.waits += 1
            return 1
        return function(*arguments, **keywords)  # such as `nonzero` would raise


@pytest.mark.parametrize(
    ("game", "network", "steps"), [("blob", "blob-towers", 100), ("tic_tac_toe", "resnet", 8)]
)
def test_steps_never_wait_for_the_device_and_reading_their_losses_waits_once(
    game, network, steps, monkeypatch
):
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    game = registry.create(game)
    learner = new_learner(game, network, "meta")
    batch = learner.pack(made_up(game))
    with DeviceTraffic() as traffic:
        for _ in range(steps):
            learner.train(batch)
        assert (traffic.waits, traffic.uploads) == (0, steps)
        assert len(learner.read_losses()) == steps and traffic.waits == 1
        assert torch.ones(1).to("meta") and traffic.waits == 3  # the count does see both kinds


def test_muons_work_follows_the_number_of_shapes_not_of_matrices():
    counts = []
    for layers in (2, 16):
        matrices = [torch.nn.Parameter(torch.ones(20, 20)) for _ in range(layers)]
        sum(matrix.sum() for matrix in matrices).backward()
        muon = Muon(matrices, 0.1)
        with DeviceTraffic() as traffic:
            muon.step(0.1, torch.tensor(True))
        counts.append(traffic.operations)
    assert counts[0] == counts[1]


def test_steps_go_on_while_a_version_is_being_published_and_a_stop_keeps_what_is_owed(run_with_games):
    def held_up(*arguments):
        steps = trainer.learner.steps
        meshes.eventually(lambda: trainer.learner.steps > steps + 3)
        published.set()
        return publish(*arguments)

    trainer = new_trainer(run_with_games, "trainer.publish_seconds=0.1", "trainer.replay_ratio=1000")
    published, publish = threading.Event(), trainer._publisher.publish
    trainer._publisher.publish = lambda *given: (publish if published.is_set() else held_up)(*given)
    trainer.run(published.is_set)
    saved = checkpoints.load_newest(trainer._run.checkpoints)[0]
    assert saved["owed"] + 1024 * saved["steps"] == 1000 * min(saved["positions"], trainer.replay.window_size)


def test_a_helper_that_hangs_stops_the_signs_of_life(monkeypatch):
    beats, release = [], threading.Event()
    monkeypatch.setattr(threads.heartbeat, "beat", lambda: beats.append(1))
    with threads.BackgroundThreads({"stuck": (release.wait, disk.Outage("it"))}) as helpers:
        helpers.check()
        assert not beats
        release.set()
        meshes.eventually(lambda: helpers.check() or beats)


@pytest.mark.parametrize(
    "status", ["CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"]
)
def test_a_librarys_lack_of_memory_is_known_for_one(status):
    assert is_lack_of_memory(RuntimeError(f"error: {status}"))
    assert not is_lack_of_memory(RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"))


def test_out_of_memory_takes_the_same_step_in_parts(run_with_games, caplog):
    def small_card(_network, inputs):
        if len(inputs[0]) > fits:
            raise torch.OutOfMemoryError("CUDA out of memory")

    whole, cramped, fits = *(new_trainer(run_with_games, "trainer.precision=fp32") for _ in range(2)), 300
    for network in (cramped.learner.network, cramped.learner.average):
        network.register_forward_pre_hook(small_card)
    read_everything(whole)
    batch = whole.replay.draw(np.random.default_rng(0)).take(np.arange(1001))
    for trainer in (cramped, whole):
        trainer.learner.train(trainer.learner.pack(batch))
    assert cramped.learner.read_losses()[0].by_head == pytest.approx(
        whole.learner.read_losses()[0].by_head, rel=1e-4
    )
    for ours, theirs in zip(*(t.learner.network.parameters() for t in (cramped, whole)), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    assert "the learning pool ran out of memory" in caplog.text and "parts of 250" in caplog.text
    fits = 100
    np.testing.assert_allclose(*(t.learner.estimate(batch.states) for t in (cramped, whole)), atol=1e-5)
    fits = 0
    with pytest.raises(PlaymeshError, match=r"raise trainer\.memory_gb"):
        cramped.learner.train(cramped.learner.pack(batch))


@pytest.mark.parametrize(("gpu_rate", "chosen"), [(600, "cpu"), (700, "cuda"), (1e12, "cuda")])
def test_the_trainers_auto_leaves_a_card_only_if_one_core_is_clearly_quicker(monkeypatch, gpu_rate, chosen):
    def rate(step, *arguments):
        return real_rate(step, *arguments) and 1000 if step else gpu_rate

    budgets, real_step, real_rate = [], device.trial_step, device.speed.rows_per_second
    monkeypatch.setattr(device, "cuda_fault", lambda: None)
    monkeypatch.setattr(device, "limit_memory", budgets.append)
    monkeypatch.setattr(device, "trial_step", lambda *a: None if a[-1] == device.GPU else real_step(*a))
    monkeypatch.setattr(device.speed, "rows_per_second", rate)
    settings = resolve.without_run(Options())
    allocation = placement.plan(settings, hardware(1)).trainer
    network = functools.partial(build.create, "blob-towers", Blob())
    assert device.choose(Blob(), network, settings.trainer, allocation, TrainerMetrics()).type == chosen
    assert budgets == [4 * 2**30]


def test_init_from_takes_the_weights_and_refuses_another_network(finished_run, tmp_path):
    trainer = new_trainer(tmp_path / "new", f"trainer.init_from={finished_run}")
    source = checkpoints.load_newest(finished_run / "checkpoints")[0]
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
        run_config.load(Options(assignments=["trainer.init_from=old"]))


@pytest.mark.parametrize(("step", "drifts"), [(0, True), (10_000, False)])
def test_later_on_noise_in_the_searchs_values_hardly_moves_the_policy(step, drifts):
    logits = torch.tensor([[3.0, 0.0]], requires_grad=True)
    lucky_and_unlucky = (logits.detach() + torch.tensor([[0, 3.0], [0, -3.0]])).softmax(dim=1)
    batch = SimpleNamespace(policy=lucky_and_unlucky, policy_weight=1)
    losses.annealed_reverse_kl(
        losses.Step(logits.log_softmax(dim=1), None, None, batch, step, None)
    ).backward()
    assert logits.grad[0, 1] < -0.3 if drifts else abs(logits.grad[0, 1]) < 0.03


def test_muon_steps_as_torchs_own_does():
    torch.manual_seed(0)
    shapes = [(20, 40), (30, 30), (20, 40)]
    ours, theirs = ([torch.nn.Parameter(torch.ones(shape)) for shape in shapes] for _ in range(2))
    mine, reference = Muon(ours, weight_decay=0.1), torch.optim.Muon(theirs, lr=0.1, weight_decay=0.1)
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn(one.shape)
        mine.step(0.1, torch.tensor(True))
        reference.step()
    assert (ours[0] - ours[0].mean()).std() > 0.02
    torch.testing.assert_close(ours, theirs, atol=0.004, rtol=0)


@pytest.mark.parametrize("name", ["blob-towers", "blobnet-small"])
def test_each_published_version_computes_what_torch_does(tmp_path, name):
    game, models = Blob(mixed=True), ModelRepository(tmp_path)
    network = build.create(name, game).eval()
    publisher = Publisher(game, network, models)
    rows = game.encode(random_positions(game, 300, np.random.default_rng(0)))
    with torch.no_grad():
        for _ in range(2):
            for parameter in network.parameters():
                parameter += 0.02 * torch.randn_like(parameter)
            model = Model(models.file("blob", publisher.publish(network.state_dict())))
            for got, want in zip(model.run({"rows": rows}), network(torch.from_numpy(rows)), strict=True):
                np.testing.assert_allclose(got, want, atol=1e-4)


def test_exports_leave_no_memory_behind():
    network = build.create("blobnet-small", Blob())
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
        Publisher(Blob(), network, models).publish(network.state_dict())
    assert not models.names()


@pytest.mark.parametrize(("name", "size"), [("blobnet-small", 361_000), ("blobnet", 4_917_000)])
def test_the_reference_networks_have_their_stated_size(name, size):
    assert sum(p.numel() for p in build.create(name, Blob()).parameters()) == pytest.approx(size, rel=0.1)
