import numpy as np
import pyspiel
import pytest

from playmesh.games.blob.game import Blob
from playmesh.matches import opponents, tables
from playmesh.records.notation import parse
from playmesh.rules.base import OVER
from playmesh.rules.moves import advance, random_actions, skip_forced
from support import training
from support.plain_blob import RANKS, PlainBlob
from support.toys import random_positions

ANY_TABLE = Blob(mixed=True)


def random_rounds(states, rng):
    """Yields (round, mover, legal names, chosen name, state after) for every action of every round."""
    rounds = np.arange(len(states))
    while len(states):
        status, names = ANY_TABLE.status(states), ANY_TABLE.action_names(states)
        actions = random_actions(ANY_TABLE, states, rng)
        states = ANY_TABLE.step(states, actions)
        for row, number in enumerate(rounds):
            legal = {names[row][action] for action in np.flatnonzero(status.legal[row])}
            yield number, status.mover[row], legal, names[row][actions[row]], states[row : row + 1]
        going = ANY_TABLE.status(states).mover != OVER
        states, rounds = states[going], rounds[going]


def spiel_action(name):
    return 52 + int(name[4:]) if name.startswith("bid") else RANKS.index(name[0]) * 4 + "CDSH".index(name[1])


def spiel_round(setup):
    """None where OpenSpiel cannot express the deal: it takes trump from an undealt card."""
    hands = setup["hands"]
    dealt = {card for hand in hands for card in hand}
    spare = [
        rank + suit
        for rank in RANKS
        for suit in "CDSH"
        if suit == setup["trump"] and rank + suit not in dealt
    ]
    if not spare or len(hands) == 8:
        return None
    state = pyspiel.load_game("oh_hell", {"players": len(hands)}).new_initial_state()
    cards = [spiel_action(card) for each in zip(*hands, strict=True) for card in each]
    for action in (len(hands[0]), setup["dealer"], *cards, spiel_action(spare[0])):
        state.apply_action_with_legality_check(action)
    return state


def test_random_rounds_agree_with_openspiel():
    rng = np.random.default_rng(1)
    starts = ANY_TABLE.start(4000, rng)
    theirs = [spiel_round(setup) for setup in ANY_TABLE.setups(starts)]
    starts, theirs = starts[[s is not None for s in theirs]], [s for s in theirs if s is not None]
    finished = 0
    for number, mover, legal, chosen, after in random_rounds(starts, rng):
        state = theirs[number]
        assert state.current_player() == mover  # which also checks who won each trick
        assert sorted(map(spiel_action, legal)) == state.legal_actions()
        state.apply_action_with_legality_check(spiel_action(chosen))
        assert state.is_terminal() == (after["mover"][0] == OVER)
        if state.is_terminal():
            players = state.num_players()
            tricks, scores = after["tricks"][0, :players], ANY_TABLE.scores(after)[0, :players]
            assert state.returns() == list(np.where(scores > 0, scores, tricks))
            finished += 1
    assert finished > 2000


def test_every_table_and_no_trump_agree_with_the_plain_rules():
    rng = np.random.default_rng(2)
    starts = ANY_TABLE.start(1200, rng)
    twins = [PlainBlob(setup) for setup in ANY_TABLE.setups(starts)]
    tables = {(twin.players, twin.cards) for twin in twins}
    assert tables == {(p, c) for p in range(3, 9) for c in range(1, 14) if p * c <= 52}
    assert {twin.trump for twin in twins} == {"S", "H", "C", "D", None}
    for number, mover, legal, chosen, after in random_rounds(starts, rng):
        twin = twins[number]
        assert (mover, legal) == (twin.mover, set(twin.legal()))
        twin.play(chosen)
        if after["mover"][0] == OVER:
            points = np.array(twin.scores())
            margins = points - (points.sum() - points) / (twin.players - 1)
            assert list(ANY_TABLE.scores(after)[0, : twin.players]) == list(points)
            assert ANY_TABLE.values(after)[0, : twin.players] == pytest.approx(margins / (10 + twin.cards))


def test_the_fused_advance_equals_stepping_through_forced_moves():
    rng = np.random.default_rng(3)
    states = random_positions(ANY_TABLE, 2000, rng)
    before, actions = states.copy(), random_actions(ANY_TABLE, states, rng)
    fused, stepped = (
        advance(ANY_TABLE, states, actions)[0],
        skip_forced(ANY_TABLE, ANY_TABLE.step(states, actions))[0],
    )
    assert fused.tobytes() == stepped.tobytes()
    assert states.tobytes() == before.tobytes()


def test_stored_action_numbers_keep_their_meaning():
    setup = {"dealer": 2, "trump": "C", "hands": [["2C", "AD", "AH", "AS", "KC"], None, None]}
    state = parse(ANY_TABLE, setup, ["bid 0"] * 3)
    assert ANY_TABLE.action_names(state) == [["KC", "2C", "AS", "AH", "AD"]]
    assert ANY_TABLE.step(state, np.array([3])).tobytes() != state.tobytes()


def test_a_match_runs_down_to_one_card_and_back():
    rounds = ANY_TABLE.setups(ANY_TABLE.openings(2, np.random.default_rng(0), 5, 7, match=True)[1])
    assert [len(setup["hands"][0]) for setup in rounds] == [7, 6, 5, 4, 3, 2, 1, 1, 1, 1, 1, 2, 3, 4, 5, 6, 7]
    assert [setup["trump"] for setup in rounds[:6]] == ["S", "H", "C", "D", None, "S"]
    assert [setup["dealer"] for setup in rounds[:7]] == [0, 1, 2, 3, 4, 0, 1]


@pytest.mark.parametrize(("player", "opponent", "known"), [("rule", "random", 4.3), ("rollout", "rule", 1.4)])
async def test_the_fixed_opponents_have_their_known_strength(player, opponent, known):
    game, rng = Blob(), np.random.default_rng(4)
    both = [tables.fixed(opponents.find(game, name), rng) for name in (player, opponent)]
    outcome = await training.match(game, 12_000, *both, rng)
    assert outcome.margin == pytest.approx(known, abs=0.25)
