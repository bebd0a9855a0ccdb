import copy
import shlex
import subprocess
import sys

import numpy as np
import pytest

from playmesh.conformance import command
from playmesh.errors import InputError
from playmesh.games.go import features, ladders
from playmesh.games.go.game import Go
from playmesh.matches import opponents, tables
from playmesh.matches.engines import Transcript
from playmesh.matches.gtp import GtpEngine
from playmesh.records.notation import legal_by_name, parse
from playmesh.rules import registry
from playmesh.rules.base import ONE
from support import oracles, training
from support.meshes import program
from support.toys import random_positions

GAME = registry.create("go", {"size": 5})


def after(moves):
    return parse(GAME, None, moves.split())


def choices(state):
    return {GAME.action_names(state)[0][move] for move in GAME.legal_moves(state).moves[0]}


def test_random_games_agree_with_openspiel_and_sgfmill():
    assert oracles.check_go(300, np.random.default_rng(0), size=5) > 0


def test_the_symmetries_and_the_targets_keep_the_rules():
    assert command.check_rules(GAME, 2, 0)[0].size


def test_vertices_are_gtps_and_the_options_are_checked():
    rules = registry.create("go", {"size": 19, "komi": 0}, "uncompiled").first
    assert [rules.action_name(action) for action in (0, 8, 19, 360, 361)] == ["A1", "J1", "A2", "T19", "pass"]
    for options in ({"size": 4}, {"size": 20}, {"komi": 7.3}):
        with pytest.raises(InputError, match=next(iter(options))):
            registry.create("go", options)


def test_a_ko_cannot_be_taken_back_at_once_and_suicide_is_not_legal():
    ko = "B3 C3 A2 D2 B1 C1 C2 B2"
    assert "C2" not in legal_by_name(GAME, after(ko)) and "C2" in legal_by_name(GAME, after(f"{ko} E5 A5"))
    assert "A1" not in legal_by_name(GAME, after("B1 E5 A2"))


def test_players_neither_fill_their_eyes_nor_pass_early_but_anyone_else_may():
    state = after("B1 E5 A2 E4 B2 E3")
    assert set(legal_by_name(GAME, state)) - choices(state) == {"A1", "pass"}
    assert "pass" in choices(after("C3 pass"))
    state["turn"] = GAME.longest - 2
    assert choices(state) == {"pass"}
    assert GAME.scores(end := after("c3 PASS pass")).tolist() == [[25, 7.5]] and GAME.values(end)[0, 0] > 0.9


def test_the_features_and_the_targets_are_from_the_movers_side():
    state, end = after("A1 B1 C1"), after("A1 B1 C1 A2 pass pass")
    planes = GAME.encode(state)[0, : 25 * features.PLANES].reshape(-1, 25) // ONE
    marked = [np.flatnonzero(plane).tolist() for plane in planes]
    assert marked[:6] == [[1], [0, 2], [1], [0], [], [2]] and marked[features.LAST :][:2] == [[2], [1]]
    *ownership, score = GAME.target_values(state, end)[0]
    assert ownership[:4] == [1, 1, -1, 0] and score > 0.5


def ladder_marks(moves):
    game = registry.create("go", {"size": 9})
    planes = game.encode(parse(game, None, moves.split()))[0, : 81 * features.PLANES].reshape(-1, 81)
    names = np.array([*map(Go(9).action_name, range(81))])
    return [" ".join(names[plane > 0]) for plane in planes[-4:]]


def test_a_ladder_is_read_across_the_board_and_a_stone_in_its_way_breaks_it():
    start = "C2 C3 B3 pass D2 pass B4"
    assert ladder_marks(f"{start} pass") == ["", "C3", "", "D3 C4"]
    assert ladder_marks(f"{start} G7") == ["", "", "", ""]
    assert ladder_marks(f"{start} pass D3") == ["C3", "", "", ""]
    assert ladder_marks(f"{start} G7 D3") == ["", "", "C4", ""]


def ladder_moves(state, prey, depth=0, earlier=None):
    """By the game's own rules, and with no short cuts."""
    colour, group, found = state.stones[prey], state.group[prey], []
    hunts = state.liberties[group] == 2
    beside = set(state.neighbours[(state.group == group)[:-1] & (state.stones == colour)[:-1]].ravel())
    for move in np.flatnonzero(state.stones == 0):
        if hunts and (move not in beside or (depth and earlier[move])):
            continue
        later = copy.deepcopy(state)
        later.turn, later.positions = int((colour == 1) == hunts), 0
        if later.is_legal(move):
            later.play(move)
            free = later.liberties[later.group[prey]]
            if free > 2 or (free + hunts == 2 and not ladder_moves(later, prey, depth + 1, state.stones)):
                found.append(move)
    return found


@pytest.mark.slow
def test_ladders_agree_with_a_reading_by_the_rules():
    def bits(points):
        return sum(1 << int(point + point // 6) for point in points)

    rng, outcomes = np.random.default_rng(0), []
    for _ in range(25):
        state = Go(6)
        for _ in range(rng.integers(10, 25)):
            state.play(rng.choice(state.choices()))
        for prey in np.unique(state.group[:-1][state.stones[:-1] > 0]):
            if state.liberties[prey] < 3:
                stones, colour = state.stones[:-1], state.stones[prey]
                position = ladders.Position(
                    *(bits(np.flatnonzero(stones == c)) for c in (colour, 3 - colour, 0)), 7
                )
                group = bits(np.flatnonzero((stones == colour) & (state.group[:-1] == prey)))
                moves = ladders.working_moves(position, group, every=True)
                assert moves == bits(ladder_moves(state, prey)), state.picture()
                outcomes.append((state.liberties[prey], moves > 0))
    assert len(set(outcomes)) == 4


@pytest.mark.parametrize("size", [5, 9, 13, 19])
@pytest.mark.slow
def test_bitboards_of_one_to_six_words_give_what_pythons_integers_do(size):
    game = registry.create("go", {"size": size})
    states = random_positions(game, 40, np.random.default_rng(size), game.start(2, np.random.default_rng(0)))
    assert (game.features(states) == [state.features() for state in game.objects(states)]).all()


def test_a_second_start_compiles_nothing_though_ladders_are_read_by_recursion():
    script = "from playmesh.rules import registry; game = registry.create('go', {'size': 5});"
    script += "game.encode(game.start(1, None)); print(len(game._kernels['encode'].stats.cache_misses))"
    GAME.encode(after(""))
    assert subprocess.check_output([sys.executable, "-c", script]) == b"0\n"


async def test_gnu_go_beats_random_play_with_every_dead_stone_taken():
    rng = np.random.default_rng(0)
    name = f"gtp:{shlex.quote(program('gnugo'))} --mode gtp --level 0"
    name += " --chinese-rules --capture-all-dead --positional-superko"
    engine = opponents.rival(GAME, name, rng, 60)
    match = await training.match(GAME, 8, tables.fixed(opponents.find(GAME, "random"), rng), engine, rng)
    engine.close()
    assert match.win_rate <= 0.25 and match.margin < -10


@pytest.mark.parametrize(("options", "komi"), [({}, 7.5), ({"komi": 7.5}, 7.5), ({"komi": 3}, 3)])
def test_an_outside_engine_is_told_the_komi(options, komi):
    game = registry.create("go", options, "uncompiled")
    engine = GtpEngine(game, f"gtp:{shlex.quote(program('gnugo'))} --mode gtp", 60)
    try:
        engine._start()
        engine.move(Transcript(None, []), 0)
        assert float(engine._ask("get_komi")) == komi
    finally:
        engine.close()
