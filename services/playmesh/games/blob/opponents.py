"""Blob's fixed opponents. They measure the network and never train it."""

import numpy as np

from playmesh.api import OVER, Array, States, highest_bit, kernel

from .rules import (
    State,
    act,
    action_of,
    bidding,
    first_card,
    forbidden_bid,
    hand,
    legal_actions,
    margin,
    place_bid,
    play_card,
    playable,
    winning_cards,
)

ROLLOUT_WORLDS = 32
# Expected tricks, in hundredths so that ties are exact.
TRUMP_BASE, TRUMP_PER_RANK = 25, 6
SIDE_CARD = (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 20, 45, 70)
TRUMP_STRENGTH = 7


@kernel
def _rule_bid(state: State) -> int:
    held, expected = hand(state, state.mover), 0
    while held:
        card = highest_bit(held)
        held ^= 1 << card
        rank = card >> 2
        expected += TRUMP_BASE + TRUMP_PER_RANK * rank if card & 3 == state.trump else SIDE_CARD[rank]
    best, forbidden = -1, forbidden_bid(state)
    for bid in range(state.cards + 1):
        if bid != forbidden and (best < 0 or abs(100 * bid - expected) < abs(100 * best - expected)):
            best = bid
    return best


@kernel
def _by_strength(cards: int, trump: int, strongest: bool) -> int:
    best, best_score = -1, -100
    while cards:
        card = first_card(cards, trump)
        cards ^= 1 << card
        strength = (card >> 2) + TRUMP_STRENGTH * (card & 3 == trump)
        score = strength if strongest else -strength
        if score > best_score:
            best, best_score = card, score
    return best


@kernel
def _rule_card(state: State) -> int:
    allowed = playable(state, state.mover)
    short = state.tricks[state.mover] < state.bids[state.mover]
    if state.in_trick == 0:
        return _by_strength(allowed, state.trump, short)
    winning = winning_cards(state) & allowed
    last = state.in_trick == state.players - 1
    if short and winning:
        ruffing = highest_bit(winning) & 3 != state.led
        return _by_strength(winning, state.trump, not (last or ruffing))
    if short or winning == allowed:
        return _by_strength(allowed, state.trump, last and not short)
    return _by_strength(allowed ^ winning, state.trump, True)


@kernel
def rule_all(states: States) -> Array:
    actions = np.empty(len(states), np.int64)
    for index in range(len(states)):
        state = states[index]
        actions[index] = _rule_bid(state) if bidding(state) else action_of(state, _rule_card(state))
    return actions


@kernel
def rollout_all(worlds: States) -> Array:
    """For each run of ROLLOUT_WORLDS worlds, the action that does best when `rule` plays them out."""
    actions = np.empty(len(worlds) // ROLLOUT_WORLDS, np.int64)
    scratch = worlds[:1].copy()
    for index in range(len(actions)):
        first = worlds[index * ROLLOUT_WORLDS]
        legal, best = legal_actions(first), -np.inf
        for action in range(first.cards + 1):
            if not legal >> action & 1:
                continue
            total = 0.0
            for world in range(index * ROLLOUT_WORLDS, (index + 1) * ROLLOUT_WORLDS):
                scratch[0] = worlds[world]
                total += _play_out(scratch[0], action)
            if total > best:
                best, actions[index] = total, action
    return actions


@kernel
def _play_out(state: State, action: int) -> float:
    seat = state.mover
    act(state, action)
    while state.mover != OVER:
        if bidding(state):
            place_bid(state, _rule_bid(state))
        else:
            play_card(state, _rule_card(state))
    return margin(state, seat)
