"""Magnetic mirror descent: its targets against a plain twin, and what it learns."""

import copy

import numpy as np
import pytest
import torch

from playmesh.api import Player
from playmesh.config.sources import Options
from playmesh.learning import mirror, policy_mean
from playmesh.learning.batches import Batch
from playmesh.learning.examples import Examples
from playmesh.learning.losses import Step
from playmesh.learning.settings import LearningSettings
from playmesh.learning.window import ReplayWindow
from playmesh.networks import build
from playmesh.rules import registry
from playmesh.store import run_config
from support import training
from support.exploitability import Judge

pytestmark = pytest.mark.slow

SEATS, SLOTS = 4, 3
SETTINGS = LearningSettings(td_lambda=0.8, magnet_pull=0.2)


def made_up_game(rng):
    """Its decisions, each with all that a step knows of it. Values are by seat."""
    players, length = rng.integers(1, SEATS + 1), rng.integers(1, 12)
    outcome = rng.uniform(-1, 1, players)
    return [
        {
            "mover": rng.integers(players),
            "slot": rng.integers(SLOTS),
            "left": left,
            "outcome": outcome,
            "value": rng.uniform(-1, 1, players),
            **{name: rng.dirichlet([5] * SLOTS) for name in ("behaviour", "policy", "magnet")},
        }
        for left in reversed(range(length))
    ]


def as_step(decisions):
    def column(read):
        return torch.tensor(np.array([read(one) for one in decisions]), dtype=torch.float32)

    def from_the_mover(name):
        return column(lambda one: np.pad(np.roll(one[name], -one["mover"]), (0, SEATS - len(one[name]))))

    path = column(lambda one: [one["slot"], one["mover"], one["left"]]).short()
    seated = column(lambda one: np.arange(SEATS) < len(one["value"]))
    batch = Batch(
        None, None, column(lambda d: d["behaviour"]), from_the_mover("outcome"), None, seated, None, path
    )
    logs = [column(lambda one, name=name: np.log(one[name])) for name in ("policy", "magnet")]
    return Step(logs[0], from_the_mover("value"), None, batch, 0, SETTINGS, logs[1])


def plain_targets(game):
    """For each decision, the value's target from the mover on, and the push on its logits."""
    ratios = [
        min(one["policy"][one["slot"]] / one["behaviour"][one["slot"]], mirror.MOST_RATIO) for one in game
    ]
    found, ahead = [], game[-1]["value" if game[-1]["left"] else "outcome"]
    for turn, one in reversed([*enumerate(game)]):
        gains, players = -np.log(one["policy"] / one["magnet"]), len(one["value"])
        shares = np.where(np.arange(players) == one["mover"], 1, -1 / max(players - 1, 1))
        penalty = shares * SETTINGS.magnet_pull * (one["policy"] @ gains)
        target = one["value"] + ratios[turn] * (ahead - one["value"]) + penalty
        reach = np.prod(
            [ratio for ratio, d in zip(ratios[:turn], game, strict=False) if d["mover"] != one["mover"]]
        )
        advantage = (ahead - one["value"])[one["mover"]]
        gains[one["slot"]] += advantage / SETTINGS.magnet_pull / one["behaviour"][one["slot"]]
        speeds = np.sqrt(one["behaviour"]) / np.sqrt(one["behaviour"]).sum()
        push = min(reach**mirror.REACH_POWER, mirror.MOST_REACH) * speeds * (gains - speeds @ gains)
        found.insert(0, (np.roll(target, -one["mover"]), push))
        ahead = one["value"] + SETTINGS.td_lambda * (target - one["value"])
    return found


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_gets_the_targets_that_each_of_its_games_would_alone(seed):
    rng = np.random.default_rng(seed)
    games = [made_up_game(rng) for _ in range(6)]
    games[0], games[-1] = (
        games[0][rng.integers(len(games[0])) :],
        games[-1][: 1 + rng.integers(len(games[-1]))],
    )
    batch = mirror.relabelled(as_step([one for game in games for one in game])).batch
    expected = [targets for game in games for targets in plain_targets(game)]
    for value, push, (plain_value, plain_push) in zip(batch.value, batch.policy, expected, strict=True):
        assert np.allclose(value[: len(plain_value)], plain_value, atol=1e-4)
        assert np.allclose(push, plain_push, atol=1e-3)


def trained(folder, game, rounds):
    small = [
        "network.options.width=32",
        "network.options.depth=1",
        "trainer.batch=512",
        "trainer.precision=fp32",
    ]
    training.take_turns(
        run_config.join(Options(folder, game, assignments=small)), rounds, games=1024, moves=8
    )
    return Player(folder, seed=0)


def test_it_finds_the_equilibrium_of_rock_paper_scissors_with_a_double_win(tmp_path):
    player = trained(tmp_path, "rock_paper_scissors:RockPaperScissors", 30)
    for answer in player.moves([{}, {"actions": ["rock"]}]):
        assert answer.policy == pytest.approx({"rock": 0.25, "paper": 0.5, "scissors": 0.25}, abs=0.06)


def test_it_learns_to_bluff_at_kuhn_poker(tmp_path):
    player, judge = trained(tmp_path, "open_spiel:kuhn_poker", 30), Judge("kuhn_poker")
    rounds = [[answer.action for answer in player.moves(judge.positions)] for _ in range(500)]
    assert judge.of_moves(rounds) < 0.1  # no strategy without mixing gets under 1/6


def test_a_window_of_whole_games_gives_each_new_example_once():
    def numbered(first, count):
        column, slots = np.arange(first, first + count), np.zeros((count, 1), np.int16)
        return Examples(column, slots, slots.astype(np.float16), *[column] * 5)

    rng, window, added, drawn = np.random.default_rng(0), ReplayWindow(100, whole_games=True), 0, []
    for count in rng.integers(1, 60, 40):
        window.add(numbered(added, count))
        added += count
        while added - len(drawn) >= 16:
            drawn += window.draw(16, 100, rng).states.tolist()
    assert drawn == [*range(len(drawn))] and len(drawn) > 1000
    assert window.draw(16, 50, rng).states.min() >= added - 50


def test_a_run_can_change_between_the_two_kinds_of_optimiser(tmp_path):
    steps = [0]
    for method in ("pimc", "mmd", "pimc"):
        settings = [f"method.name={method}", "network.options.width=32", "trainer.batch=64"]
        run = run_config.join(Options(tmp_path, "open_spiel:kuhn_poker", assignments=settings))
        assert training.new_trainer(run).learner.steps == steps[-1]
        (trainer := training.take_turns(run, 1, games=256, moves=6)).checkpoint()
        steps.append(trainer.learner.steps)
    assert steps == sorted({*steps})


def test_the_pull_holds_then_falls_with_the_root_of_the_steps_to_a_quarter():
    assert [mirror.pull_share(steps) for steps in (0, 700, 2800, 10**6)] == [1, 1, 0.5, 0.25]


def test_a_late_version_has_the_mean_of_the_probabilities_and_resumes_exactly(monkeypatch):
    monkeypatch.setattr(policy_mean, "FROM_STEP", 0)
    monkeypatch.setattr(policy_mean, "PERIOD", 64)
    monkeypatch.setattr(policy_mean, "RATE", 0.1)
    game = registry.create("rock_paper_scissors:RockPaperScissors")
    rows = torch.from_numpy(game.encode(game.start(8, None)))
    batch = Batch(rows, *[None] * 7)

    def fixed(*policy):
        network = build.create("mlp", game, {"width": 8, "depth": 0}, seed=0).requires_grad_(False)
        network.policy.weight.zero_()
        network.policy.bias.copy_(torch.tensor(policy).log())
        return network

    # The mean of their logits would play the first action a fifth of the time.
    turns, means = (
        (fixed(0.98, 0.01, 0.01), fixed(0.001, 0.899, 0.1)),
        [fixed(1.0, 1.0, 1.0), fixed(1.0, 1.0, 1.0)],
    )
    whole, resumed = (
        policy_mean.PolicyMean(mean, lambda logits, _: logits.log_softmax(dim=1)) for mean in means
    )
    for steps in range(128, 2049, policy_mean.EVERY):
        if steps == 1000:
            state = copy.deepcopy(resumed.state())
            resumed = policy_mean.PolicyMean(means[1], lambda logits, _: logits.log_softmax(dim=1))
            resumed.restore(state)
        for one in (whole, resumed):
            one.follow(turns[steps // policy_mean.EVERY % 2], batch, steps)
    assert means[0](rows)[0][0].softmax(dim=0).tolist() == pytest.approx([0.49, 0.455, 0.055], abs=0.05)
    torch.testing.assert_close(means[0].state_dict(), means[1].state_dict(), rtol=0, atol=0)


def test_a_trainer_hands_its_mean_over_and_keeps_it_in_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(policy_mean, "FROM_STEP", 16)
    monkeypatch.setattr(policy_mean, "PERIOD", 8)
    run = run_config.join(Options(tmp_path, "open_spiel:kuhn_poker", assignments=["trainer.batch=64"]))
    (first := training.take_turns(run, rounds=2, games=1024, moves=8)).checkpoint()
    states = [trainer.learner.state()["policy_mean"] for trainer in (first, training.new_trainer(run))]
    torch.testing.assert_close(states[0]["next"], states[1]["next"], rtol=0, atol=0)
    assert states[1]["optimiser"]["state"]
