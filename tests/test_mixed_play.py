"""Mixed strategies are played as such, from the mover's view alone; and simultaneous moves."""

import collections
import json
import shutil

import numpy as np
import pyspiel
import pytest

from playmesh.api import Player, evaluate
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.matches import opponents
from playmesh.models import exports
from playmesh.rules import registry
from playmesh.rules.base import CHANCE, OVER
from playmesh.rules.moves import random_actions
from playmesh.store import run_config
from playmesh_client import AgentClient
from support import meshes, training
from support.meshes import ROOT, playmesh, started

pytestmark = pytest.mark.slow

KUHN, DRAWS = "open_spiel:kuhn_poker", 300
# The second seat has the queen, and faces a bet from the jack, or from the king.
BLUFF, VALUE_BET = ({"actions": [f"Deal:{card}", "Deal:1", "Bet"]} for card in (0, 2))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    assignments = [f"{service}.address=127.0.0.1:0" for service in ("inference", "agent")]
    config = run_config.join(Options(tmp_path_factory.mktemp("kuhn"), KUHN, assignments=assignments))
    training.take_turns(config, rounds=1, games=1024, moves=8).checkpoint()
    return config


def check_answers(answers):
    """Of BLUFF and VALUE_BET in turn, as (action, policy)."""
    actions, policies = zip(*answers, strict=True)
    assert all(policy == pytest.approx(policies[0], abs=1e-6) for policy in policies)
    assert 0.2 < policies[0]["Bet"] < 0.8
    assert actions.count("Bet") / len(actions) == pytest.approx(policies[0]["Bet"], abs=0.1)


@pytest.mark.parametrize("simulations", [{}, {"simulations": 0}, {"simulations": 64}])
def test_the_player_of_a_run_or_an_export_draws_from_a_policy_that_is_blind(run, tmp_path, simulations):
    exports.write(run, "latest", tmp_path)
    for path in (run.run.path, tmp_path):
        answers = Player(path, seed=0).moves([BLUFF, VALUE_BET] * DRAWS, **simulations)
        check_answers((answer.action, answer.policy) for answer in answers)
        assert answers[0].value != answers[1].value  # the critic is not blind


def test_analyse_draws_afresh_each_time_unless_it_has_a_seed(run):
    def answers(*flags):
        lines = "\n".join(map(json.dumps, [BLUFF, VALUE_BET] * DRAWS))
        output = playmesh("analyse", "--run-dir", run.run.path, *flags, input=lines).stdout
        return [(answer["action"], answer["policy"]) for answer in map(json.loads, output.splitlines())]

    check_answers(first := answers())
    assert first != answers() and answers("--seed=1") == answers("--seed=1")


def test_the_agent_service_draws_and_says_that_it_did_not_search(run, tmp_path):
    with (
        started("playmesh", "agent", "--run-dir", run.run.path, log=tmp_path / "agent.log"),
        started("playmesh", "inference", "--run-dir", run.run.path, log=tmp_path / "inference.log"),
        AgentClient(meshes.address(run.run.path, "agent")) as agent,
    ):
        moves = [agent.move(position) for position in [BLUFF, VALUE_BET] * DRAWS]
        moves += [agent.move(BLUFF, seconds=0.5), agent.move(BLUFF, simulations=64)]
    check_answers((move.action, dict(move.policy)) for move in moves)
    assert {move.simulations for move in moves} == {0}


def test_a_match_plays_the_strategy_from_the_start_and_counts_every_game(tmp_path):
    config = run_config.join(Options(tmp_path, "rock_paper_scissors:RockPaperScissors"))
    training.new_trainer(config)
    result = evaluate(player := Player(tmp_path), player, games=4000, simulations=64)
    assert (result.simulations, result.random_moves) == (0, 0) and result.win_rate_ci95 < 0.03
    assert result.margin and abs(result.margin) < 2 * result.margin_ci95  # one fixed move would always draw


def test_a_grown_network_is_still_a_mixed_strategy(run, tmp_path):
    grown = shutil.copytree(run.run.path, tmp_path / "run")
    playmesh("grow", "--run-dir", grown, "--set=network.options.width=16")
    check_answers((a.action, a.policy) for a in Player(grown, seed=0).moves([BLUFF, VALUE_BET] * DRAWS))


@pytest.mark.parametrize(
    "name", ["leduc_poker(players=3)", "phantom_ttt", "liars_dice", "goofspiel(num_cards=4)"]
)
def test_the_view_is_the_movers_information_state_and_the_rest_tells_the_worlds_apart(name):
    game, rng = registry.create(f"open_spiel:{name}"), np.random.default_rng(0)
    states, views, rows = game.start(300, rng), collections.defaultdict(set), collections.defaultdict(set)
    while len(states := states[game.status(states).mover != OVER]):
        seated = states[game.status(states).mover >= 0]
        for state, picture, row in zip(seated, game.pictures(seated), game.encode(seated), strict=True):
            views[state.mover(), picture].add(row[: game.shape.view].tobytes())
            rows[state.mover(), picture].add(row.tobytes())
        states = game.step(states, random_actions(game, states, rng))
    assert {*map(len, views.values())} == {1} and max(map(len, rows.values())) > 2


@pytest.mark.parametrize("name", ["matrix_rps", "goofspiel(num_cards=5,players=3)", "oshi_zumo(coins=8)"])
def test_simultaneous_moves_as_turns_make_the_same_game_as_open_spiels_own_conversion(name):
    game, rng = registry.create(f"open_spiel:{name}"), np.random.default_rng(0)
    for _ in range(20):
        state, twin = (
            game.start(1, rng),
            pyspiel.convert_to_turn_based(pyspiel.load_game(name)).new_initial_state(),
        )
        while (status := game.status(state)).mover[0] != OVER:
            assert status.mover[0] == (CHANCE if twin.is_chance_node() else twin.current_player())
            assert np.flatnonzero(status.legal[0]).tolist() == twin.legal_actions()
            state = game.step(state, action := random_actions(game, state, rng))
            twin.apply_action(int(action[0]))
        assert twin.is_terminal() and game.scores(state)[0].tolist() == twin.returns()


def test_a_game_that_cannot_resample_has_no_search_and_no_rollout(tmp_path):
    assert [*opponents.named(registry.create("open_spiel:phantom_ttt"))] == ["random"]
    with pytest.raises(InputError, match="phantom_ttt cannot resample; use mmd"):
        run_config.load(Options(tmp_path, "open_spiel:phantom_ttt", assignments=["method.name=pimc"]))


def test_a_released_run_of_poker_keeps_its_method_and_its_rows(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests" / "fixtures" / "release-1")
    old = shutil.copytree(ROOT / "tests" / "fixtures" / "format-1-poker", tmp_path / "run")
    for _ in range(2):  # the first start migrates it
        config = run_config.join(Options(old))
        trainer = training.take_turns(config, rounds=1, games=64, moves=8)
        trainer.checkpoint()
        assert (
            trainer.learner.method.name == "pimc" and config.game().shape.features == config.game().shape.view
        )
    assert len({answer.action for answer in Player(old).moves([BLUFF] * 50, simulations=0)}) == 1
