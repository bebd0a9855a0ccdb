"""A table of Blob, for the browser."""

import math

from playmesh.api import Drawing, Mark

from . import notation, rules
from .notation import SUIT_NAMES, SYMBOLS
from .rules import NO_BID, State

CARD = "M-.4-.7h.8q.1 0 .1.1V.6q0 .1-.1.1h-.8q-.1 0-.1-.1V-.6q0-.1.1-.1z"
WIDTH, CHALK, GOLD = 9, "#f2f5ee", "#ffd45e"


def _card(name: str, x: float, y: float, size: float, cell: str = "", paper: str = "#fff") -> list[Mark]:
    ink, rank = "#c4161c" if name[1] in "HD" else "#161616", name[0].replace("T", "10")
    return [
        Mark(x, y, CARD, size=size, fill=paper, stroke="#555", cell=cell),
        Mark(x, y - 0.32 * size, text=rank, size=0.52 * size, fill=ink, cell=cell),
        Mark(x, y + 0.26 * size, text=SYMBOLS[name[1]], size=0.66 * size, fill=ink, cell=cell),
    ]


def _last_trick(state: State) -> dict[int, str]:
    """By seat: the cards of the trick that is being played, or else of the one that has just ended."""
    played = state["played"][: max(state["turn"] - state["players"], 0)].tolist()
    return {
        int((state["dealt"] >> card & 1).argmax()): notation.CARD_NAMES[card]
        for card in played[-int(state["in_trick"] or state["players"]) :]
    }


def of(state: State, you: int) -> Drawing:
    players, trump, trick = int(state["players"]), notation.TRUMPS[state["trump"]], _last_trick(state)
    marks = [
        Mark(0, 0, f"M-4.5-3.9h{WIDTH}v7.8h-{WIDTH}z", fill="#25694a"),
        Mark(-3.4, -3.55, text=f"Trump: {SUIT_NAMES.get(trump or '', 'none')}", size=0.27, fill=CHALK),
    ]
    for seat in range(players):
        angle = 2 * math.pi * (seat - you) / players
        x, y, bid = -math.sin(angle), math.cos(angle), state["bids"][seat]
        name = ("You" if seat == you else f"Seat {seat}") + ", dealer" * int(seat == state["dealer"])
        count = "no bid yet" if bid == NO_BID else f"won {state['tricks'][seat]} of {bid}"
        colour = GOLD if seat == state["mover"] else CHALK
        marks.append(Mark(3.4 * x, 3 * y - 0.2, text=name, size=0.28, fill=colour))
        marks.append(Mark(3.4 * x, 3 * y + 0.2, text=count, size=0.28, fill=CHALK))
        if seat in trick:
            paper = "#fff0b8" if seat == state["winner"] else "#fff" if state["in_trick"] else "#c9d3cc"
            marks += _card(trick[seat], 1.7 * x, 1.7 * y, 1.1 if players < 7 else 0.85, paper=paper)
    hand = notation.hand_names(rules.hand(state, you), int(state["trump"]))
    is_playing = state["mover"] == you and not rules.bidding(state)
    allowed = notation.hand_names(rules.playable(state, you), int(state["trump"])) if is_playing else hand
    step = min(1.3, WIDTH / max(len(hand), 1))
    for place, name in enumerate(hand):
        paper = "#fff" if name in allowed else "#b9b9b9"
        marks += _card(name, step * (place - (len(hand) - 1) / 2), 4.9, 0.92 * step, name, paper)
    return Drawing((-4.5, -3.9, WIDTH, 9.8), marks)
