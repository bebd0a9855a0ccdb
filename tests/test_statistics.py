"""Intervals and the test for promotion, in seeded simulations whose truth is known; and openings."""

import itertools

import numpy as np
import pytest

from playmesh.api import CHANCE, OVER, PlainGame
from playmesh.arena.budget import FEWEST_OPENINGS
from playmesh.arena.service import TEST_OPENINGS
from playmesh.matches import openings, opponents, tables
from playmesh.rules import registry
from playmesh.rules.legal_moves import NO_ACTION
from playmesh.stats import intervals, ratings, sprt, tallies
from support import training
from support.awkward import Race


def paired_games(rng, count, score, draws=0.0, lopsided=0.0, repeats=1):
    """Tallies. `lopsided` openings are won by seat 0, whoever plays it. `score` is the player's mean."""
    share = 0.5 + (score - 0.5) / (1 - lopsided)
    chances = [share - draws / 2, draws, 1 - share - draws / 2]
    own = rng.choice([1, 0.5, 0], (count, 2), p=np.clip(chances, 0, 1))
    own[rng.random(count) < lopsided] = 1, 0
    units = np.arange(count) if repeats == 1 else rng.integers(count, size=count * repeats)
    own, seat = own[units].ravel(), np.tile([0, 1], len(units))
    scores = np.where(seat[:, None] == [0, 1], own[:, None], 1 - own[:, None])[:, None]
    return tallies.of(
        np.stack([units] * 3, axis=1),
        np.arange(len(units)).repeat(2),
        seat,
        seat * 0 + 2,
        scores,
        2 * scores - 1,
    )


def coverage(count, score, matches=400, **how):
    rng, covered = np.random.default_rng(0), []
    for _ in range(matches):
        m = tallies.match(paired_games(rng, count, score, **how))
        assert min(m.win_rate_ci95, m.margin_ci95, m.score_ci95, m.value_ci95) > 0
        gaps = m.win_rate - score, m.score - score, m.margin - (2 * score - 1)
        covered.append(np.abs(gaps) <= np.array([m.win_rate_ci95, m.score_ci95, m.margin_ci95]) + 1e-12)
    return np.mean(covered, axis=0).min()


CASES = [
    *((count, score, {}) for count in (2, 10, 100) for score in (0.5, 0.8, 0.97, 0.995)),
    (1000, 0.5, {}),
    (1000, 0.998, {}),
    (100, 0.6, {"draws": 0.7}),
    (100, 0.55, {"lopsided": 0.85}),
    *((count, score, {"repeats": 30}) for count in (1, 4, 72) for score in (0.5, 0.945)),
]


@pytest.mark.parametrize(("count", "score", "how"), CASES, ids=str)
def test_intervals_cover_the_truth(count, score, how):
    assert coverage(count, score, **how) >= 0.93


def test_intervals_are_no_wider_than_they_need_be():
    rng = np.random.default_rng(0)
    assert tallies.match(paired_games(rng, 1000, 0.5)).win_rate_ci95 == pytest.approx(0.0219, rel=0.05)
    sweep = tallies.match(paired_games(rng, 200, 1))
    assert intervals.share(sweep.win_rate, sweep.win_rate_ci95) == "100% (at least 98.1%)"
    assert (intervals.share(0.5, 1e-5), intervals.number(2, 1e-5)) == ("50.0% ±0.1%", "+2.00 ±0.01")


def promotions(elo, tests=300, **how):
    """The share promoted, and the mean games, with as few looks as the arena might take."""
    rng, score, outcomes = np.random.default_rng(1), 1 / (1 + 10 ** (-elo / 400)), []
    for step in itertools.islice(itertools.cycle([FEWEST_OPENINGS, TEST_OPENINGS]), tests):
        played = paired_games(rng, sprt.MOST_GAMES // 2, score, **how)
        looks = ((sprt.verdict(played[:end]), 2 * end) for end in range(step, len(played) + 1, step))
        outcomes.append(next((look for look in looks if look[0] is not None), (False, sprt.MOST_GAMES)))
    return np.mean(outcomes, axis=0)


@pytest.mark.parametrize("how", [{}, {"draws": 0.6}, {"lopsided": 0.5}], ids=str)
def test_an_equal_version_is_seldom_promoted_and_a_better_one_nearly_always(how):
    assert promotions(0, **how)[0] <= 0.1
    assert promotions(50, **how)[0] >= 0.9


def test_a_small_game_promotes_a_version_that_is_nowhere_worse_and_seldom_an_equal_one():
    rng = np.random.default_rng(0)
    assert sprt.last_word(paired_games(rng, 3, 1)) and not sprt.last_word(paired_games(rng, 3, 0.5, draws=1))
    assert np.mean([sprt.last_word(paired_games(rng, 72, 0.5)) for _ in range(500)]) <= 0.1


def test_sweeps_of_random_do_not_wear_a_level_rating_down():
    def played(gap):
        return tallies.match(paired_games(rng, 25, 1 / (1 + 10 ** (-gap / 400))))

    rng = np.random.default_rng(0)
    results = {(str(n), str(n - 1) if n > 1 else "random"): played(200) for n in range(1, 7)}
    before = ratings.rate(results)["6"]
    for version in map(str, range(7, 50)):
        results |= {(version, "6"): played(0), (version, "random"): played(1200)}
    assert ratings.rate(results)["6"] == pytest.approx(before)
    # Only closer matches can narrow the interval.
    results |= {(version, "5"): played(200) for version in map(str, range(7, 50))}
    after = ratings.rate(results)["6"]
    assert abs(after.mean - 1200) < after.ci95 < before.ci95


def test_a_small_match_that_is_close_by_luck_does_not_displace_a_large_lopsided_one():
    def played(wins, games):
        return tallies.match(paired_games(rng, games // 2, wins))

    for seed in range(20):
        rng = np.random.default_rng(seed)
        results = {
            ("1", "random"): played(0.6, 400),
            ("2", "1"): played(0.9, 400),
            ("3", "2"): played(0.6, 400),
            ("1", "rule"): played(0.5, 8),
            ("3", "rule"): played(0.5, 8),
        }
        rated = ratings.rate(results)
        assert rated["2"].mean - rated["1"].mean > 250  # it is 382


async def test_replays_count_against_a_random_opponent_and_both_sides_meet_the_same_dice():
    def player(name):
        return tables.fixed(opponents.find(game, name), rng)

    game, rng = registry.create("support.awkward:Race"), np.random.default_rng(0)
    match = await training.match(game, 1000, player(f"{__name__}:first_free"), player("random"), rng)
    assert match.openings == 2 and match.win_rate_ci95 < 0.04
    game = registry.create("support.dice:Solitaire")
    match = await training.match(game, 50, *[player(f"{__name__}:last_free")] * 2, rng, shared=True)
    assert match.margin == 0 and match.value == pytest.approx(15, abs=1.5)


def last_free(state, _rng):
    return state.legal()[-1]


def test_one_won_game_promotes_nothing_however_often_it_is_repeated():
    assert sprt.verdict(paired_games(np.random.default_rng(0), 2, 1, repeats=500)) is None


class Long(Race):
    """Each seat adds 1 or 2, and the order is remembered."""

    longest = 16

    def __init__(self):
        super().__init__()
        self.path = 1

    def mover(self):
        return OVER if self.total >= 16 else self.turn

    def play(self, action):
        super().play(action)
        self.path = 2 * self.path + action

    def features(self):
        return [self.path >> bit & 1 for bit in range(17)]


class Tossed(Long):
    """Two tosses come first, and change nothing."""

    longest, tosses = 18, 2

    def mover(self):
        return CHANCE if self.tosses else super().mover()

    def play(self, action):
        if self.tosses:
            self.tosses -= 1
        else:
            super().play(action)


def first_free(state: PlainGame, _rng):
    return state.legal()[0]


async def test_chance_that_changes_nothing_is_no_variety():
    found = []
    for name in ("Long", "Tossed"):
        game, rng = registry.create(f"{__name__}:{name}"), np.random.default_rng(0)
        player = tables.fixed(opponents.find(game, f"{__name__}:first_free"), rng)
        found.append(await training.match(game, 400, player, player, rng))
    assert [(match.games, match.openings) for match in found] == [(400, 16)] * 2
    assert found[0].win_rate_ci95 == pytest.approx(found[1].win_rate_ci95, rel=0.01)
    assert found[0].win_rate_ci95 > 0.1


@pytest.mark.parametrize(
    ("name", "count", "different", "choices"),
    [
        ("tic_tac_toe", 500, 72, 2),
        ("othello", 100, 100, 4),
        ("othello", 1000, 1000, 5),
        ("connect_four", 3000, 3000, 5),
        ("support.plain_games:HighCard", 300, 1, 0),
        ("blob", 50, 50, 0),
    ],
)
def test_openings_go_only_as_deep_as_it_takes_to_differ(name, count, different, choices):
    game = registry.create(name)
    drawn = openings.draw(game, count, np.random.default_rng(0))
    assert (len(drawn.keys), len(set(drawn.keys)), drawn.choices) == (count, different, choices)
    states = drawn.starts[:, 0].copy()
    for actions in drawn.actions.T:
        going = np.flatnonzero(actions != NO_ACTION)
        assert game.status(states).legal[going, actions[going]].all()
        states[going] = game.step(states[going], actions[going])
    assert (game.status(states).mover != OVER).all()
    assert not choices or len(np.unique(game.encode(states), axis=0)) == different
