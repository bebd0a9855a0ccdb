"""Blob positions as text. Whatever comes from outside is checked here, before any kernel sees it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from playmesh.api import OVER, InputError, States

from . import rules, worlds
from .rules import DECK, MAX_CARDS, MAX_PLAYERS, MIN_PLAYERS, STATE, State

SUITS = "DCHS"
SYMBOLS = {"S": "♠", "H": "♥", "C": "♣", "D": "♦"}
SUIT_NAMES = {"S": "spades", "H": "hearts", "C": "clubs", "D": "diamonds"}
CARD_NAMES = [rank + suit for rank in "23456789TJQKA" for suit in SUITS]
CARDS = {name: card for card, name in enumerate(CARD_NAMES)}
TRUMPS = [*SUITS, None]
# Suit symbols, filled or outlined; spaces; and the marks that make a symbol an emoji or plain.
_AS_TYPED = str.maketrans("♦♣♥♠♢♧♡♤", SUITS * 2, " \t\u00a0\ufe0e\ufe0f")
SETUP_KEYS = ("dealer", "trump", "hands")


def hand_names(cards: int, trump: int) -> list[str]:
    """The names of a set of cards, in the order of a hand."""
    trumps: list[str] = []
    others: list[str] = []
    while cards:
        card = cards.bit_length() - 1
        cards ^= 1 << card
        (trumps if card & 3 == trump else others).append(CARD_NAMES[card])
    return trumps + others


def setups(starts: States) -> list[dict[str, Any]]:
    columns = (starts[field].tolist() for field in ("players", "dealer", "trump", "dealt"))
    return [
        {"dealer": dealer, "trump": TRUMPS[trump], "hands": [hand_names(h, trump) for h in dealt[:players]]}
        for players, dealer, trump, dealt in zip(*columns, strict=True)
    ]


def action_names(states: States) -> list[list[str]]:
    held = states["dealt"][np.arange(len(states)), states["mover"]] & ~states["gone"]
    columns = (states["turn"] < states["players"], states["cards"], held, states["trump"])
    return [
        [f"bid {bid}" for bid in range(cards + 1)] if bidding else hand_names(hand, trump)
        for bidding, cards, hand, trump in zip(*(column.tolist() for column in columns), strict=True)
    ]


def from_setups(setups: Sequence[Any]) -> States:
    states = np.zeros(len(setups), STATE)
    fields = ("dealt", "unknown", "players", "cards", "dealer", "trump")
    for field, column in zip(fields, zip(*map(_read_setup, setups), strict=True), strict=False):
        states[field] = column
    rules.restart_all(states)
    return states


def _read_setup(setup: Any) -> tuple[list[int], int, int, int, int, int]:
    if not isinstance(setup, dict) or setup.keys() != set(SETUP_KEYS):
        raise InputError(f"setup must be an object with the keys {', '.join(SETUP_KEYS)}")
    hands, dealer, trump = setup["hands"], setup["dealer"], setup["trump"]
    if not isinstance(hands, list) or not MIN_PLAYERS <= len(hands) <= MAX_PLAYERS:
        raise InputError(f"hands must list {MIN_PLAYERS} to {MAX_PLAYERS} seats")
    if type(dealer) is not int or not 0 <= dealer < len(hands):
        raise InputError(f"dealer must be a seat from 0 to {len(hands) - 1}, not {dealer!r:.40}")
    if isinstance(trump, str):
        trump = trump.upper().translate(_AS_TYPED)
    if trump not in TRUMPS:
        raise InputError(f"trump must be S, H, C, D or null, not {trump!r:.40}")
    if not all(hand is None or isinstance(hand, list) for hand in hands):
        raise InputError("each hand must be a list of cards, or null")
    sizes = {len(hand) for hand in hands if hand is not None}
    if len(sizes) != 1:
        raise InputError("hands are given as dealt: at least one, and all of the same size")
    cards, most = sizes.pop(), min(MAX_CARDS, DECK // len(hands))
    if not 1 <= cards <= most:
        raise InputError(f"{len(hands)} players are dealt 1 to {most} cards each, not {cards}")
    dealt, seen, unknown = [0] * MAX_PLAYERS, 0, 0
    for seat, hand in enumerate(hands):
        unknown |= (hand is None) << seat
        for name in hand or ():
            card = _read_card(name)
            if seen >> card & 1:
                raise InputError(f"{CARD_NAMES[card]} is dealt twice")
            seen |= 1 << card
            dealt[seat] |= 1 << card
    return dealt, unknown, len(hands), cards, dealer, TRUMPS.index(trump)


def _read_card(name: Any) -> int:
    if isinstance(name, str):
        card = CARDS.get(name)
        if card is None:
            card = CARDS.get(name.upper().translate(_AS_TYPED).replace("10", "T"))
        if card is not None:
            return card
    raise InputError(f"{name!r:.40} is not a card; cards are written like AS, TD or 2C")


def parse(setup: Any, actions: Sequence[str]) -> States:
    states = from_setups([setup])
    state = states[0]
    for number, name in enumerate(actions, start=1):
        try:
            if state["mover"] == OVER:
                raise InputError("the game is already over")
            if rules.bidding(state):
                rules.place_bid(state, checked_bid(state, name))
            else:
                rules.play_card(state, checked_card(state, name))
        except InputError as error:
            raise InputError(f"action {number} ({name!r:.40}): {error}") from None
    if state["mover"] != OVER and state["unknown"] >> state["mover"] & 1:
        raise InputError(f"seat {state['mover']} is to move, so its hand must be given")
    if not worlds.redeal_all(states.copy(), states["unknown"].astype(np.int64), 0):
        raise InputError("no deal fits these plays: too few cards are left for the suits not followed")
    return states


def checked_bid(state: State, name: str) -> int:
    match = re.fullmatch(r"bid\s*([0-9]{1,2})", name.strip().lower())
    if not match or int(match[1]) > state["cards"]:
        raise InputError(f"seat {state['mover']} must bid, from 'bid 0' to 'bid {state['cards']}'")
    if int(match[1]) == rules.forbidden_bid(state):
        raise InputError(f"the dealer may not make the bids total {state['cards']}")
    return int(match[1])


def checked_card(state: State, name: str) -> int:
    """The card, which joins the seat's hand if that was not given."""
    card, seat = _read_card(name), int(state["mover"])
    if state["gone"] >> card & 1:
        raise InputError("that card has already been played")
    if state["unknown"] >> seat & 1:
        if (state["dealt"] >> card & 1).any():
            raise InputError(f"seat {seat} is to play, but that card is in another hand")
        if state["voids"][seat] >> (card & 3) & 1:
            raise InputError(f"seat {seat} did not follow that suit earlier")
        state["dealt"][seat] |= 1 << card
    elif not state["dealt"][seat] >> card & 1:
        raise InputError(f"seat {seat} does not hold that card")
    elif not rules.playable(state, seat) >> card & 1:
        raise InputError(f"seat {seat} must follow suit ({SUITS[state['led']]})")
    return card
