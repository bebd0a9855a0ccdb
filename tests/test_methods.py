"""Users' own methods: the examples and the manual's train, and a mistake is put down to its line."""

import re

import numpy as np
import pytest

from playmesh.api import AlphaZero, Gumbel, InputError, Loss, Puct
from playmesh.config.sources import Options
from playmesh.learning import methods
from playmesh.models.local import finish
from playmesh.rules import registry
from playmesh.search.plan import Plan
from playmesh.search.search import Search
from playmesh.selfplay.cohort import Cohort, SelfplayOptions
from playmesh.store import run_config
from support import training
from support.meshes import ROOT
from support.toys import StandInNetwork

pytestmark = pytest.mark.slow


def trained(path, method, rounds=1):
    values = {"method.name": method, "trainer.batch": 64, "trainer.replay_ratio": 8, "search.simulations": 8}
    run = run_config.join(Options(path, "tic_tac_toe", values=values))
    return run, training.take_turns(run, rounds, games=64, moves=12)


def reported(trainer, head):
    return trainer._metrics.registry.get_sample_value(
        "playmesh_trainer_loss", {"head": head, "split": "training"}
    )


@pytest.mark.parametrize(
    "method", ["entropy_bonus:EntropyBonus", "cosine_sgd:CosineSgd", "slower_puct:SlowerPuct"]
)
def test_each_example_learns_and_resumes(tmp_path, method):
    run, trainer = trained(tmp_path, method, rounds=10)
    assert training.margin_against(run, "random") > 0.3
    trainer.checkpoint()
    resumed = training.new_trainer(run).learner
    assert resumed.optimiser.state and resumed.learning_rate == trainer.learner.learning_rate
    assert len((ROOT / "examples" / f"{method.partition(':')[0]}.py").read_text().splitlines()) < 60


def test_the_manuals_methods_train_and_a_new_loss_is_reported(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "methods.md").read_text(), re.S)
    (tmp_path / "from_the_manual.py").write_text("\n".join(blocks))
    monkeypatch.syspath_prepend(tmp_path)
    assert reported(trained(tmp_path / "a", "from_the_manual:Curious")[1], "bonus") < 0
    assert reported(trained(tmp_path / "b", "from_the_manual:Halfway")[1], "value") > 0


def test_a_run_may_change_its_optimiser(tmp_path):
    trained(tmp_path, "gumbel")[1].checkpoint()
    learner = trained(tmp_path, "cosine_sgd:CosineSgd")[1].learner
    assert type(learner.optimiser).__name__ == "SGD" and learner.learning_rate == pytest.approx(
        0.05, rel=0.01
    )


class Least(Puct):
    def select(value, prior, visits, parent_visits, exploration):
        return -visits


def test_the_search_follows_a_methods_own_score():
    game, rng = registry.create("connect_four"), np.random.default_rng(0)
    search = Search(game, StandInNetwork(game), rng)
    visits = [
        finish(search.run(game.start(1, rng), method.selfplay_plan(Plan(1, 70)))).visits[0].tolist()
        for method in (Least(), Puct(), Least())
    ]
    assert visits[0] == visits[2] == [10] * 7 != visits[1]


class BadLoss(Gumbel):
    losses = {"mine": Loss(lambda step: step.logits.sum())}


class UnsummedLoss(Gumbel):
    losses = {"mine": Loss(lambda step: step.values)}


class BareLoss(Gumbel):
    losses = {"mine": print}


class BadOptimiser(Gumbel):
    def optimiser(self, network, settings):
        return settings.momentum


class BadSchedule(Gumbel):
    def schedule(self, step, settings):
        return 1 / step


class BadTarget(AlphaZero):
    def value_target(self, games, td_lambda):
        return games.outcomes


class BadScore(Puct):
    def select(value, prior, visits, parent_visits, exploration):
        return value + bonus  # noqa: F821


class ScoreWithSelf(Puct):
    def select(self, value, prior, visits, parent_visits, exploration):
        return value


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("BadLoss", r"loss mine of the method badloss: AttributeError.*test_methods.py, line \d+"),
        ("UnsummedLoss", r"one number.*not one of shape \[64, 2\] \(test_methods.py, line \d+"),
        ("BareLoss", r"a Loss\(function, weight\)"),
        ("BadOptimiser", r"optimiser of the method.*test_methods.py, line \d+"),
        ("BadSchedule", r"schedule of the method.*ZeroDivisionError.*test_methods.py, line \d+"),
        ("BadTarget", "value_target.*must give an array of the shape"),
        ("BadScore", r"cannot be compiled \(test_methods.py, line \d+\).*bonus"),
        ("ScoreWithSelf", r"must be a function of \(value, prior"),
        ("trained", "is not a subclass of playmesh.api.Method"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        trained(tmp_path, f"{__name__}:{name}")


def test_a_low_dirichlet_alpha_puts_the_noise_on_fewer_moves():
    def likeliest(alpha):
        plan = methods.named("puct").selfplay_plan(
            Plan(1, 50, exploration=100, noise=1, dirichlet_alpha=alpha)
        )
        return finish(search.run(game.start(64, rng), plan)).policy.max(axis=1).mean()

    game, rng = registry.create("connect_four"), np.random.default_rng(0)
    search = Search(game, StandInNetwork(game), rng)
    assert likeliest(0.001) > 0.9 > likeliest(0.5) > 0.25 > likeliest(1000)


def test_from_its_move_on_a_temperature_of_0_plays_the_likeliest_move():
    game, rng = registry.create("tic_tac_toe"), np.random.default_rng(0)
    cohort = Cohort(game, StandInNetwork(game), 64, rng, SelfplayOptions(temperature=[(0, 100), (2, 0)]))
    batches = [finish(cohort.move(Puct().selfplay_plan(Plan(1, 20)))) for _ in range(20)]
    turns, is_likeliest = [], []
    for records in filter(None, batches):
        owner, turn = np.nonzero(records.searched)
        played = (records.policy * (records.moves == records.actions[owner, turn, None])).sum(axis=1)
        turns, is_likeliest = [*turns, *turn], [*is_likeliest, *(played == records.policy.max(axis=1))]
    late, is_likeliest = np.array(turns) >= 2, np.array(is_likeliest)
    assert is_likeliest[late].all() and is_likeliest[~late].mean() < 0.6
