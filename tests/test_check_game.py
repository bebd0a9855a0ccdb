"""`check-game` passes what ships, and catches a planted fault of each kind."""

import copy
import json
import math
import random
import re

import numpy as np
import pytest
import torch
from torch import nn

from playmesh.api import CHANCE, OVER, WithAdvance, WithEndings, WithOpenings
from playmesh.conformance import cost
from playmesh.conformance.command import check_features, check_network, check_rules
from playmesh.errors import PlaymeshError
from playmesh.games.tic_tac_toe.game import TicTacToe
from playmesh.records.notation import parse
from playmesh.rules import registry
from playmesh.rules.batched import Batched
from playmesh.rules.plain import PlainGame
from support.awkward import Race
from support.plain_games import HighCard, Stroll
from support.toys import Gamble, Nim

HIGH_CARD = "support.plain_games:HighCard"


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("blob", "blob-towers"),
        ("blob", "mlp"),
        ("connect_four", "resnet"),
        ("othello", "resnet"),
        ("tic_tac_toe", "mlp"),
        ("open_spiel:breakthrough(rows=5,columns=4)", "resnet"),
        ("open_spiel:leduc_poker(players=3)", "mlp"),
        ("open_spiel:phantom_ttt", "mlp"),
        ("open_spiel:goofspiel(num_cards=4,players=3)", "mlp"),
        ("rock_paper_scissors:RockPaperScissors", "mlp"),
        ("open_spiel:pig(winscore=10)", "mlp"),
        (HIGH_CARD, "mlp"),
        (HIGH_CARD, "test_check_game:Normalised"),
        ("support.plain_games:Stroll", "mlp"),
        ("support.toys:Nim", "mlp"),
        ("sparse_hex:Hex", "mlp"),
    ],
)
@pytest.mark.slow
def test_sound_games_and_networks_pass(name, network):
    game = registry.create(name)
    positions, lines = check_rules(game, games=8, seed=0)
    assert all(line.startswith(("ok", "note  it cannot resample")) for line in lines)
    assert check_network(game, network, positions).startswith("ok")


def planted(base, *arguments, **faults):
    kind = globals()["Planted"] = type("Planted", (base,), {"__module__": __name__})  # for pickle
    for name, fault in faults.items():
        setattr(kind, name, fault)
    game = Batched(kind) if issubclass(kind, PlainGame) else kind(*arguments)
    game.name = "planted"
    return game


class Cheated(Nim, opponents={"cheat": lambda states, _rng: np.full(len(states), 9)}):
    pass


def in_place(_game, states, actions):
    states["stones"] -= (actions + 1).astype(np.int8)
    return states


def forgets_the_last_seat(state, rng):
    if state.mover() < 2:
        HighCard.resample(state, rng)


FAULTS = {
    "no legal action in a live state": (Stroll, {"legal": lambda s: [0, 1] * (s.steps < 7)}),
    "an endless game": (Race, {"mover": lambda s: 0}),
    "step changes its input; does copy()": (
        HighCard,
        {"copy": lambda s: copy.copy(s) if s.stays else PlainGame.copy(s)},
    ),
    "step changes its input": (Nim, {"step": in_place}),
    "symmetry 0 does not commute": (Stroll, {"transform": lambda s, _: None}),
    "symmetry 0 does not commute with play": (TicTacToe, {"symmetries": TicTacToe.symmetries[::-1]}),
    "symmetry 0 changes the result": (Stroll, {"values": lambda s: [s.place / 100]}),
    "a sampled world changes the mover's view": (HighCard, {"resample": lambda s, rng: rng.shuffle(s.cards)}),
    "the view shows what the mover cannot see": (HighCard, {"features": lambda s: s.cards}),
    "sampled worlds never differ": (Race, {"hidden": True, "resample": lambda s, rng: None}),
    "resample leaves the secret in place at turn 4, when seat 0": (
        HighCard,
        {"resample": lambda s, rng: None},
    ),
    "at turn 6, when seat 2": (HighCard, {"resample": forgets_the_last_seat}),
    "turn 6, when seat 2": (HighCard, {"resample": forgets_the_last_seat, "hidden_features": lambda s: ()}),
    "resample never changes hidden feature 3": (
        HighCard,
        {
            "__init__": lambda s: vars(s).update(cards=[], stays=[], coin=None),
            "mover": lambda s: CHANCE if s.coin is None else HighCard.mover(s),
            "legal": lambda s: [0, 1] if s.coin is None else HighCard.legal(s),
            "play": lambda s, a: vars(s).update(coin=a) if s.coin is None else HighCard.play(s, a),
            "hidden_features": lambda s: [*s.cards, s.coin],
            "longest": 7,
            "scores": lambda s: [s.coin, 0, 0],
        },
    ),
    "endings() does not give the actions that end": (
        type("Eager", (Nim, WithEndings), {"endings": None}),
        {"endings": lambda g, s, moves: moves >= 0},
    ),
    "openings() must give states of the shape": (
        type("Flat", (Nim, WithOpenings), {"openings": None}),
        {"openings": lambda g, count, rng: g.start(count, rng)},
    ),
    "must change the state itself": (HighCard, {"resample": lambda s, rng: s.copy()}),
    "a random first state": (
        Stroll,
        {"__init__": lambda s: vars(s).update(place=random.randrange(-3, 3), steps=50)},
    ),
    "a higher score must be better": (HighCard, {"values": lambda s: [-points for points in s.scores()]}),
    "IndexError": (Stroll, {"picture": lambda s: "."[s.steps // 100]}),
    "a random step": (Stroll, {"symmetries": (), "play": lambda s, _: Stroll.play(s, random.randrange(2))}),
    "not the same every time": (HighCard, {"hidden_features": lambda s: [15 * random.random()]}),
    "features that are not finite": (Stroll, {"features": lambda s: [math.nan]}),
    "always give as many numbers": (Stroll, {"features": lambda s: [0] * (s.steps + 1)}),
    "legal() gave -1": (Stroll, {"legal": lambda s: [-1, 0]}),
    "the mover is 1": (Stroll, {"mover": lambda s: s.steps}),
    "scores that are not finite": (Nim, {"scores": lambda _, s: np.full((len(s), 2), np.nan, np.float32)}),
    "not probabilities": (HighCard, {"chance_weight": lambda s, outcome: outcome - 0.5}),
    "the same name": (Stroll, {"action_name": lambda s, _: "go"}),
    "encode must be uint8 [1, 2], not float64": (Nim, {"encode": lambda _, s: np.zeros((len(s), 2))}),
    "a start that cannot be stored": (
        Nim,
        {"start": lambda g, n, rng: Nim.start(g, n, rng, rng.integers(5, 15))},
    ),
    "depends on the others in its batch": (Nim, {"step": lambda g, s, a: Nim.step(g, s, a * (len(s) == 1))}),
    "advance differs": (
        type("Quick", (Nim, WithAdvance), {"advance": None}),
        {"advance": lambda g, s, a: (s, g.status(s))},
    ),
    "the opponent cheat chose 9, which was not legal": (Cheated, {}),
    "a legal action in a finished game": (
        Nim,
        {"status": lambda g, s: Nim.status(g, s)._replace(mover=np.full(len(s), OVER, np.int8))},
    ),
    "ZeroDivisionError: division by zero (test_check_game.py, line": (Stroll, {"scores": lambda s: 1 / 0}),
}


@pytest.mark.parametrize("rule", FAULTS)
def test_a_planted_fault_in_a_game_is_named(rule):
    base, faults = FAULTS[rule]
    with pytest.raises(PlaymeshError, match=r"^broken: ") as caught:
        check_rules(planted(base, **faults), games=40 if "hidden feature" in rule else 20, seed=0)
    assert rule in str(caught.value)


def test_a_spent_secret_may_stay_and_a_state_may_keep_notes_before_a_run():
    check_rules(planted(HighCard, resample=forgets_the_last_seat, scores=lambda s: s.stays), 20, 0)
    noting = planted(Race, legal=lambda s: vars(s).setdefault(f"legal at {s.total}", [0, 1]))
    assert check_rules(noting, 5, 0, quick=True)[1][0].startswith("ok")


def test_the_moves_that_are_printed_reproduce_the_fault():
    game = planted(Stroll, legal=lambda s: [0, 1] * (abs(s.place) < 3))
    with pytest.raises(PlaymeshError) as caught:
        check_rules(game, games=20, seed=0)
    position = json.loads(str(caught.value).partition("lead to it: ")[2])
    assert not game.status(parse(game, None, position["actions"])).legal.any()


def test_a_game_that_always_ends_alike_gets_a_note():
    game = planted(Gamble, 0, scores=lambda _, states: np.zeros((len(states), 2), np.float32))
    assert "nothing to learn" in check_rules(game, games=20, seed=0)[1][-1]


@pytest.mark.parametrize(
    ("base", "features", "rule"),
    [
        (Stroll, lambda s: [1, 0], "the features are constant"),
        (TicTacToe, lambda s: [s.turn], "the same for states with other legal moves"),
    ],
)
def test_features_that_spoil_learning_fail_the_check_but_only_warn_a_run(base, features, rule):
    def game():
        return planted(base, features=features, board_shape=None)

    with pytest.raises(PlaymeshError, match=rule):
        list(check_features(game(), 0, quick=False))
    assert rule in "".join(check_features(game(), 0, quick=True))


def test_the_cost_of_a_move_is_put_down_to_its_methods():
    game = planted(Stroll, features=lambda s: [sum(range(20_000)) * 0])
    assert re.match(r"a move takes .* us: features", cost.describe(game, game.start(8, None)))


class Sound(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.view, self.body = shape.view, nn.Identity()
        self.policy, self.value = nn.Linear(shape.view, shape.actions), nn.Linear(shape.features, shape.seats)

    def forward(self, rows):
        return self.change(self.body(self.policy(rows[:, : self.view] / 16)), rows), self.value(rows / 16)

    def change(self, logits, rows):
        return logits


class Normalised(Sound):
    def __init__(self, shape):
        super().__init__(shape)
        self.body = nn.Sequential(nn.BatchNorm1d(shape.actions), nn.Dropout(), nn.BatchNorm1d(shape.actions))


NETWORK_FAULTS = {
    "ONNX export's policy differs from torch's": lambda x, rows: x + float(torch.onnx.is_in_onnx_export()),
    "differs from torch's": lambda x, rows: x * (1 + (not rows.any())),  # the tracer saw only one branch
    "cannot be exported to ONNX": lambda x, rows: x.cummax(dim=1).values,
    "must return logits and values of the shapes": lambda x, rows: x[:, :2],
    "policy uses hidden features": lambda x, rows: x + rows[:, -1:],
    "depends on the other rows": lambda x, rows: x - x.mean(dim=0),
    "policy is not finite": lambda x, rows: x.log(),
    "policy has no gradient": lambda x, rows: x.detach(),
}


@pytest.mark.parametrize("rule", NETWORK_FAULTS)
def test_a_planted_fault_in_a_network_is_named(rule, monkeypatch):
    monkeypatch.setattr(Sound, "change", staticmethod(NETWORK_FAULTS[rule]))
    game = registry.create(HIGH_CARD)
    with pytest.raises(PlaymeshError, match=rule):
        check_network(game, "test_check_game:Sound", check_rules(game, games=10, seed=0)[0])
