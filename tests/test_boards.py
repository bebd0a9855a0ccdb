"""The board games' rules, against published counts and OpenSpiel; and the fixed opponents."""

import numpy as np
import pyspiel
import pytest

from playmesh.errors import InputError
from playmesh.games.connect_four.game import LINES
from playmesh.learning.examples import Augmenter, Examples
from playmesh.matches import openings, opponents, tables
from playmesh.records.notation import parse, read_position
from playmesh.rules import registry
from playmesh.rules.base import OVER
from playmesh.rules.moves import legal_moves_of, random_actions
from playmesh.stats import tallies
from support.toys import random_positions

BOARDS = ["connect_four", "othello", "tic_tac_toe"]


def levels(game):
    states = game.start(1, None)
    while True:
        owners, actions = np.nonzero(game.status(states).legal)
        if not len(owners):
            return
        yield (states := game.step(states.take(owners), actions))


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("connect_four", [7, 49, 343, 2401, 16807, 117649, 823536, 5673234]),
        ("othello", [4, 12, 56, 244, 1396, 8200, 55092, 390216]),
    ],
)
def test_move_sequences_by_depth(name, counts):
    assert [len(states) for _, states in zip(counts, levels(registry.create(name)), strict=False)] == counts


def test_tic_tac_toe_has_255168_games():
    game = registry.create("tic_tac_toe")
    assert sum((game.status(states).mover == OVER).sum() for states in levels(game)) == 255_168


@pytest.mark.parametrize("name", BOARDS)
def test_random_games_agree_with_open_spiel(name):
    game, theirs, rng, results = (
        registry.create(name),
        pyspiel.load_game(name),
        np.random.default_rng(0),
        set(),
    )
    for _ in range(300):
        state, twin = game.start(1, rng), theirs.new_initial_state()
        while not twin.is_terminal():
            (mover,), (legal,), _ = game.status(state)
            assert (mover, np.flatnonzero(legal).tolist()) == (twin.current_player(), twin.legal_actions())
            action = random_actions(game, state, rng)
            assert name != "othello" or twin.action_to_string(action[0]) == game.first.action_name(action[0])
            state = game.step(state, action)
            twin.apply_action(action[0])
        assert (game.status(state).mover[0], game.values(state)[0].tolist()) == (OVER, twin.returns())
        results.add(twin.returns()[0])
    assert results >= {1, -1}


def test_connect_fours_row_marks_threats_and_open_lines():
    game = registry.create("connect_four")
    state = parse(game, None, list("22334"))
    assert game.pictures(state)[0].splitlines()[-2:] == ["  . O O . . . .", "  . X X X . . ."]
    (row,) = game.encode(state) // 16
    own, other, playable, own_wins, other_wins = (np.argwhere(p).tolist() for p in row[:210].reshape(5, 7, 6))
    assert (own, other) == ([[1, 1], [2, 1]], [[1, 0], [2, 0], [3, 0]])
    assert (own_wins, other_wins, playable[3]) == ([], [[0, 0], [4, 0]], [3, 1])
    assert len(LINES) == 69 and [sorted(part[part > 0]) for part in row[210:-1].reshape(2, 69)] == [
        [1, 1],
        [1, 2, 2],
    ]


@pytest.mark.parametrize(
    ("position", "cause"),
    [
        ({"actions": ["8"]}, "action 1: '8' is not one of 1, 2, 3"),
        ({"actions": ["1"] * 7}, "action 7: '1' is not one of 2, 3"),
        ({"actions": list("12121212")}, "action 8: the game is over"),
        ({"setup": {"rows": 9}}, "has no setup"),
    ],
)
def test_a_bad_position_is_refused_with_its_cause(position, cause):
    with pytest.raises(InputError, match=cause):
        read_position(registry.create("connect_four"), position)


def test_names_may_be_typed_loosely():
    game = registry.create("othello")
    assert parse(game, None, [" D3 "]) == parse(game, {}, ["d3"])


def test_augmentation_turns_the_policy_with_the_board():
    game = registry.create("othello")
    states = random_positions(game, 1, np.random.default_rng(0)).repeat(16)
    turned = Augmenter(game, {})(
        Examples(states, legal_moves_of(game, states).moves, *[None] * 4, np.zeros((16, 0)), None)
    )
    assert (np.sort(turned.moves) == legal_moves_of(game, turned.states).moves).all()
    assert len({state.tobytes() for state in turned.states}) == 8


def test_minimax_picks_what_a_plain_search_of_depth_3_would():
    def worth(state, seat, depth):
        (mover,), (legal,), _ = game.status(state)
        if mover == OVER or not depth:
            discs = game.scores(state)[0]
            return (
                discs[seat] - discs[1 - seat] + (mover == OVER) * (1e6 + depth) * game.values(state)[0, seat]
            )
        below = [worth(game.step(state, action), seat, depth - 1) for action in np.argwhere(legal)]
        return max(below) if mover == seat else min(below)

    game, rng = registry.create("othello"), np.random.default_rng(0)
    states = random_positions(game, 60, rng)
    for state, action in zip(states[:, None], opponents.find(game, "minimax")(states, rng), strict=True):
        seat = game.status(state).mover[0]
        assert worth(game.step(state, action[None]), seat, 2) == worth(state, seat, 3)


@pytest.mark.parametrize("name", BOARDS)
@pytest.mark.parametrize("opponent", ["rollout", "minimax"])
async def test_the_fixed_opponents_beat_random_play_from_varied_openings(name, opponent):
    game, rng = registry.create(name), np.random.default_rng(0)
    starts = openings.for_games(game, 100, rng)
    assert len(set(starts.keys)) > 25
    players = (tables.fixed(opponents.find(game, how), rng) for how in (opponent, "random"))
    assert tallies.match(await tables.play(game, starts, *players, rng)).win_rate > 0.65
