import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from playmesh.config.settings import TrainerSettings
from playmesh.games.blob.game import Blob
from playmesh.learning import losses, methods
from playmesh.learning.examples import Examples
from playmesh.learning.learner import Learner, is_lack_of_memory
from playmesh.learning.muon import Muon
from playmesh.networks import build
from playmesh.rules import registry
from playmesh.rules.extensions import targets_of
from playmesh.rules.moves import legal_moves_of
from support.toys import random_positions


def new_learner(game, network, device):
    network = build.create(network, game, seed=0)
    return Learner(game, network, methods.choose("auto", game), TrainerSettings(), torch.device(device))


def made_up(game, count=32):
    rng, shape = np.random.default_rng(0), game.shape
    states = random_positions(game, count, rng)[:count]
    _, moves, players = legal_moves_of(game, states)
    policy, value = (moves >= 0).astype(np.float16), rng.random((count, shape.seats), np.float32)
    extras = np.zeros((count, sum(target.size for target in targets_of(game).values())), np.float16)
    return Examples(
        states,
        moves,
        policy,
        value,
        np.ones(count, np.float16),
        players,
        extras,
        np.zeros((count, 3), np.int16),
    )


def test_a_step_that_is_not_finite_leaves_no_trace_in_the_optimisers():
    good = made_up(Blob())
    bad = good._replace(value=good.value * np.inf)
    plain, upset = (new_learner(Blob(), "blob-towers", "cpu") for _ in range(2))
    for learner, batches in ((plain, [good, good]), (upset, [good, bad, good])):
        for batch in batches:
            learner.train(learner.pack(batch))
            assert [losses is None for losses in learner.read_losses()] == [batch is bad]
    ours, theirs = (
        {**state, "optimiser": state["optimiser"]["state"], "optimiser_kind": 0}
        for state in (plain.state(), upset.state())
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
@pytest.mark.slow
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


@pytest.mark.parametrize(
    "status", ["CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"]
)
def test_a_librarys_lack_of_memory_is_known_for_one(status):
    assert is_lack_of_memory(RuntimeError(f"error: {status}"))
    assert not is_lack_of_memory(RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"))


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
