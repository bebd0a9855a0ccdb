"""A state as a row of bytes, with seats in order of play from the mover.

    table | seats x SEAT | cards x CARD     the mover's view: all that the policy sees
    seats x (SEAT | cards x OPEN_CARD)      the whole deal, for the value alone

Each part is a record of one-byte features, scaled so that ONE stands for a full unit. Empty seats
and places in a hand stay 0. TENSORS.md describes every byte.
"""

from typing import Any, NamedTuple

import numpy as np

from playmesh.api import ONE, Array, Shape, States, count_bits, kernel, nogil_kernel

from .rules import (
    ALL_CARDS,
    NO_BID,
    NO_TRUMP,
    State,
    bidding,
    first_card,
    hand,
    playable,
    seat_after,
    suit_cards,
    winning_cards,
)

VERSION = 1
STEP = 4  # one card, trick or seat, in a feature that counts them


def _record(names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.uint8) for name in names.split()])


TABLE = _record(
    "bidding players cards cards_left no_trump leading last to_follow bid_total overbid underbid "
    "unseen_trumps own_trumps trump_led trump_winning dealt_share"
)
SEAT = _record(
    "present has_bid bid needs needs_none needs_one needs_two needs_all failed "
    "place has_played winning no_trumps cannot_follow"
)
CARD = _record("present trump rank higher lower likely_top suit_length playable follows wins voids")
OPEN_CARD = _record(
    "present trump unseen_higher higher top bottom overtakers suit_length ruffers playable wins"
)


class _Outlook(NamedTuple):
    """Sets of cards, from one seat. Worked out beforehand: after a write, the state would be read again."""

    own: int
    trumps: int
    unseen: int
    rivals: int  # in the other hands
    lowest: int  # each other hand's lowest of each suit
    playable: int
    winners: int  # of those, the ones that would take the lead
    ruffers: int  # not a set: the other seats' `_ruffs`


def layout(seats: int, cards: int) -> np.dtype[Any]:
    open_seat = np.dtype([("seat", SEAT), ("cards", OPEN_CARD, (cards,))])
    return np.dtype(
        [
            ("table", TABLE),
            ("seats", SEAT, (seats,)),
            ("cards", CARD, (cards,)),
            ("deal", open_seat, (seats,)),
        ]
    )


def shape(seats: int, cards: int) -> Shape:
    row = layout(seats, cards)
    return Shape(row.itemsize, row.itemsize - row["deal"].itemsize, cards + 1, seats)


def encode(states: States, row: np.dtype[Any]) -> Array:
    rows = np.zeros((len(states), row.itemsize), np.uint8)
    parts = rows.view(row)[:, 0]
    deal = parts["deal"]
    _encode_view(states, parts["table"], parts["seats"], parts["cards"])
    _encode_deal(states, parts["seats"], deal["seat"], deal["cards"])
    return rows


@nogil_kernel
def _encode_view(states: States, tables: Array, seats: Array, cards: Array) -> None:
    for index in range(len(states)):
        state = states[index]
        held = hand(state, state.mover)
        unseen = ALL_CARDS & ~(state.gone | held)
        in_hands = state.players * state.cards - count_bits(state.gone | held)
        share = in_hands / max(count_bits(unseen), 1)
        _table(tables[index], state, unseen, share)
        for place in range(state.players):
            _seat(seats[index, place], state, place)
        for slot in range(count_bits(held)):
            card = first_card(held, state.trump)
            held ^= 1 << card
            _own_card(cards[index, slot], state, card, unseen, share)


@kernel
def _table(out: Any, state: State, unseen: int, share: float) -> None:
    held, trumps = hand(state, state.mover), suit_cards(state.trump)
    done = state.turn if bidding(state) else state.in_trick
    total = wanted = 0
    for seat in range(state.players):
        total += max(state.bids[seat], 0)
        wanted += max(state.bids[seat] - state.tricks[seat], 0)
    out.bidding = ONE * bidding(state)
    out.players = 2 * state.players
    out.cards = 2 * state.cards
    out.cards_left = STEP * count_bits(held)
    out.no_trump = ONE * (state.trump == NO_TRUMP)
    out.leading = ONE * (done == 0)
    out.last = ONE * (done == state.players - 1)
    out.to_follow = STEP * (state.players - 1 - done)
    out.bid_total = min(STEP * total, 255)
    out.overbid = 2 * STEP * min(max(wanted - count_bits(held), 0), 6)
    out.underbid = 2 * STEP * min(max(count_bits(held) - wanted, 0), 6)
    out.unseen_trumps = 2 * count_bits(unseen & trumps)
    out.own_trumps = 2 * STEP * count_bits(held & trumps)
    out.trump_led = ONE * (state.in_trick > 0 and state.led == state.trump)
    out.trump_winning = ONE * (state.in_trick > 0 and state.best & 3 == state.trump)
    out.dealt_share = int(ONE * share)


@kernel
def _seat(out: Any, state: State, place: int) -> None:
    seat = seat_after(state, state.mover, place)
    order = place + (state.turn if bidding(state) else state.in_trick)
    has_played = order >= state.players and not bidding(state)
    out.present = ONE
    out.place = STEP * (order if order < state.players else order - state.players)
    out.has_played = ONE * has_played
    winning = has_played and state.winner == seat
    out.winning = ONE * winning
    out.no_trumps = ONE * (state.voids[seat] >> state.trump & 1)
    out.cannot_follow = ONE * (state.in_trick > 0 and state.voids[seat] >> state.led & 1)
    if state.bids[seat] != NO_BID:
        needs = state.bids[seat] - state.tricks[seat]
        in_reach = state.cards - count_bits(state.dealt[seat] & state.gone) + winning
        out.has_bid = ONE
        out.bid = STEP * state.bids[seat]
        out.needs = 2 * STEP * max(needs, 0)
        out.needs_none = ONE * (needs == 0)
        out.needs_one = ONE * (needs == 1)
        out.needs_two = ONE * (needs == 2)
        out.needs_all = ONE * (needs == in_reach)
        out.failed = ONE * (needs < 0 or needs > in_reach)


@kernel
def _own_card(out: Any, state: State, card: int, unseen: int, share: float) -> None:
    suit = suit_cards(card & 3)
    higher = count_bits((unseen & suit) >> card)
    allowed = playable(state, state.mover) >> card & 1
    voids = 0
    for place in range(1, state.players):
        voids += state.voids[seat_after(state, state.mover, place)] >> (card & 3) & 1
    out.present = ONE
    out.trump = ONE * (card & 3 == state.trump)
    out.rank = card >> 2
    out.higher = 2 * higher
    out.lower = 2 * (count_bits(unseen & suit) - higher)
    out.likely_top = int(2 * ONE * (1 - share) ** higher)
    out.suit_length = 2 * STEP * count_bits(hand(state, state.mover) & suit)
    out.playable = ONE * allowed
    out.follows = ONE * (state.in_trick > 0 and card & 3 == state.led)
    out.wins = ONE * (state.in_trick > 0 and allowed and winning_cards(state) >> card & 1)
    out.voids = 2 * STEP * voids


@nogil_kernel
def _encode_deal(states: States, public: Array, seats: Array, cards: Array) -> None:
    for index in range(len(states)):
        state = states[index]
        live = ruffers = lowest = 0
        for seat in range(state.players):
            held = hand(state, seat)
            live |= held
            ruffers += _ruffs(state, seat)
            for suit in range(4):
                lowest |= held & suit_cards(suit) & -(held & suit_cards(suit))
        winners = winning_cards(state)
        for place in range(state.players):
            seats[index, place] = public[index, place]
            seat = seat_after(state, state.mover, place)
            held, trump = hand(state, seat), state.trump
            to_play = state.in_trick > 0 and place + state.in_trick < state.players
            allowed = playable(state, seat) if to_play else 0
            outlook = _Outlook(
                own=held,
                trumps=suit_cards(trump),
                unseen=ALL_CARDS & ~(state.gone | held),
                rivals=live & ~held,
                lowest=lowest & ~held,
                playable=allowed,
                winners=winners & allowed,
                ruffers=ruffers - _ruffs(state, seat),
            )
            for slot in range(count_bits(held)):
                card = first_card(held, trump)
                held ^= 1 << card
                _open_card(cards[index, place, slot], card, outlook)


@kernel
def _ruffs(state: State, seat: int) -> int:
    """Four bits for each suit, so that these add up over seats: 1 if the seat would be free to trump it."""
    held, suits = hand(state, seat), 0
    if held & suit_cards(state.trump):
        for suit in range(4):
            suits |= (held & suit_cards(suit) == 0) << 4 * suit
    return suits


@kernel
def _open_card(out: Any, card: int, outlook: _Outlook) -> None:
    suit = suit_cards(card & 3)
    higher = count_bits((outlook.rivals & suit) >> card)
    out.present = ONE
    out.trump = ONE * (outlook.trumps >> card & 1)
    out.unseen_higher = 2 * count_bits((outlook.unseen & suit) >> card)
    out.higher = STEP * higher
    out.overtakers = 3 * STEP * count_bits((outlook.lowest & suit) >> card)
    out.top = ONE * (higher == 0)
    out.bottom = ONE * (count_bits(outlook.rivals & suit) == higher)
    out.suit_length = 2 * STEP * count_bits(outlook.own & suit)
    out.ruffers = 3 * STEP * (outlook.ruffers >> 4 * (card & 3) & 15)
    out.playable = ONE * (outlook.playable >> card & 1)
    out.wins = ONE * (outlook.winners >> card & 1)
