import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playmesh.errors import InputError
from playmesh.games.blob.game import Blob
from playmesh.games.blob.notation import CARD_NAMES
from playmesh.records.notation import parse, read_position
from support.plain_blob import PlainBlob

GAME = Blob()
BIDS = ["bid 0", "bid 0", "bid 0"]


def position(actions=(), **changes):
    setup = {"dealer": 2, "trump": "S", "hands": [["AS", "TD"], None, None], **changes}
    return {"game": "blob", "setup": setup, "actions": list(actions)}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([], "JSON object"),
        ({**position(), "game": "chess"}, "this run plays blob"),
        ({**position(), "action": []}, "did you mean actions"),
        ({"game": "blob"}, "setup must be"),
        (position([1]), "list of strings"),
        (position(dealer=3), "dealer must be a seat from 0 to 2"),
        (position(dealer=True), "dealer must be"),
        (position(trump="X"), "trump must be"),
        (position(hands=[None] * 3), "at least one"),
        (position(hands=[["AS"], ["KS", "QS"], None]), "same size"),
        (position(hands=[["AS"], ["AS"], None]), "AS is dealt twice"),
        (position(hands=[["1S"], None, None]), "not a card"),
        (position(hands=[CARD_NAMES[:6], None, None]), "beyond this run's network"),
        (position(["bid 3"]), "from 'bid 0' to 'bid 2'"),
        (position(["bid 1", "bid 1", "bid 0"]), "action 3 .* dealer may not"),
        (position(["bid 0"]), "seat 1 is to move, so its hand must be given"),
        (position([*BIDS, "KS"]), "does not hold"),
        (position([*BIDS, "AS", "AS"]), "already been played"),
        (position([*BIDS, "AS", "TD"]), "in another hand"),
        (position([*BIDS, "AS", "2H", "2S", "TD", "3S"]), "did not follow that suit earlier"),
        (position([*BIDS, "2D", "AS"], dealer=1), "must follow suit"),
        (position([*BIDS, "AS", "2S", "3S", "TD", "2D", "3D"]), "the game is over"),
        (position([*BIDS, "AS", "2S", "3S", "TD", "2D", "3D", "4D"]), "already over"),
    ],
)
def test_a_bad_position_names_its_cause(bad, cause):
    with pytest.raises(InputError, match=cause):
        read_position(GAME, bad)


def test_voids_that_no_deal_can_fit_are_refused():
    hand = ["AS", *[rank + "H" for rank in "23456789TJQK"]]
    full_deck = position(["bid 0"] * 4 + ["AS", "2D", "3D", "4D"], dealer=3, hands=[hand, None, None, None])
    with pytest.raises(InputError, match="no deal fits"):
        read_position(Blob(4, 13), full_deck)


def test_cards_may_be_typed_loosely():
    loose = position([" Bid 0", "bid0", "BID 0"], trump="s", hands=[["a♠\ufe0f ", "10d"], None, None])
    assert read_position(GAME, loose).tobytes() == read_position(GAME, position(BIDS)).tobytes()


@given(st.integers(0, 2**32), st.floats(0, 0.99))
def test_hiding_the_other_hands_leaves_the_movers_view(seed, progress):
    game, rng = Blob(mixed=True), np.random.default_rng(seed)
    setup = game.setups(game.start(1, rng))[0]
    twin, actions = PlainBlob(setup), []
    for _ in range(int(progress * twin.players * (twin.cards + 1))):
        actions.append(str(rng.choice(twin.legal())))
        twin.play(actions[-1])
    hidden = {
        **setup,
        "hands": [hand if seat == twin.mover else None for seat, hand in enumerate(setup["hands"])],
    }
    seen = game.sample_worlds(parse(game, hidden, actions), 1, rng)
    rows = game.encode(np.concatenate([parse(game, setup, actions), seen]))[:, : game.shape.view]
    assert (rows[0] == rows[1]).all()


WORDS = st.sampled_from([*CARD_NAMES[-8:], "TD", "bid 0", "bid 1", "S"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | st.text(max_size=3) | WORDS, st.lists
)


@given(
    st.lists(WORDS) | JSON, st.dictionaries(st.sampled_from(["dealer", "trump", "hands"]), JSON, max_size=1)
)
def test_any_input_is_refused_or_gives_a_live_state(actions, changes):
    try:
        states = read_position(GAME, {**position(**changes), "actions": actions})
    except InputError as error:
        assert str(error)
    else:
        assert GAME.status(states).legal.any()
