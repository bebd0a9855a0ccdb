"""A table of Blob, with cards as people know them."""

from collections.abc import Callable, Sequence

import numpy as np
from rich.console import Console

from playmesh.api import OVER, Answer, Game, InputError, Played, States

from . import notation, rules
from .notation import SUIT_NAMES, SYMBOLS

HELP = "Type a bid (2) or a card (td, 10d, T♦). `hint` asks the network, `undo` goes back, and `quit` leaves."
UNDO = "undo"

Ask = Callable[[States], Answer]


class Quit(Exception):
    pass


class Session:
    def __init__(self, game: Game, you: int, choose: Ask, hint: Ask) -> None:
        self._game, self._you, self._choose, self._hint = game, you, choose, hint
        self.console = Console(highlight=False, soft_wrap=True)

    def seat(self, seat: int) -> str:
        return "You" if seat == self._you else f"Seat {seat}"

    def _shown(self, action: str) -> str:
        if action.startswith("bid") or not self.console.encoding.startswith("utf"):
            return action
        card = action[0] + SYMBOLS[action[1]]
        return f"[red]{card}[/red]" if action[1] in "HD" else card

    def _advise(self, ask: Ask, states: States) -> Answer:
        # Even the bare network's value would otherwise come from everyone's real cards.
        seen = states.copy()
        seen["unknown"] = ~(1 << int(states["mover"][0]))
        return ask(seen)

    def play_round(self, played: Played) -> list[int]:
        setup, actions, yours = played.setup, played.actions, list[int]()
        states = notation.parse(setup, actions)
        if states["unknown"][0]:
            raise InputError("to play from a position of Blob, give every hand")
        (setup,) = self._game.setups(states)
        players, trump = len(setup["hands"]), SUIT_NAMES.get(setup["trump"], "none")
        self.console.print(
            f"{len(setup['hands'][self._you])} card(s) each. Trump: {trump}. "
            f"Dealer: {self.seat(setup['dealer'])}."
        )
        while (mover := int(states["mover"][0])) != OVER:
            action = self._ask(states) if mover == self._you else self._advise(self._choose, states).action
            if action == UNDO:
                self.console.print("Taken back." if yours else "You have no move to take back.")
                del actions[yours.pop() if yours else len(actions) :]
                states = notation.parse(setup, actions)
                continue
            yours += [len(actions)] * (mover == self._you)
            verb = "" if action.startswith("bid") else "played "
            self.console.print(f"  {self.seat(mover)} {verb}{self._shown(action)}")
            actions.append(action)
            states = notation.parse(setup, actions)
            if len(actions) > players and len(actions) % players == 0:
                self.console.print(f"  {self.seat(states['winner'][0])} won the trick.\n")
        scores = [int(points) for points in self._game.scores(states)[0, :players]]
        for seat, points in enumerate(scores):
            self.console.print(
                f"{self.seat(seat):7} bid {states['bids'][0, seat]}, "
                f"won {states['tricks'][0, seat]}: {points} points"
            )
        return scores

    def _ask(self, states: States) -> str:
        state, names = states[0], self._game.action_names(states)[0]
        legal = [names[action] for action in np.flatnonzero(self._game.status(states).legal[0])]
        hand = notation.hand_names(rules.hand(state, self._you), int(state["trump"]))
        self.console.print(f"Your hand: {' '.join(map(self._shown, hand))}")
        if bidding := rules.bidding(state):
            prompt = f"Your bid ({', '.join(name.removeprefix('bid ') for name in legal)}): "
        else:
            counts = (
                f"{self.seat(s)} {state['tricks'][s]}/{state['bids'][s]}" for s in range(state["players"])
            )
            self.console.print(f"Won/bid: {', '.join(counts)}")
            prompt = f"Your card ({' '.join(map(self._shown, legal))}): "
        while True:
            try:
                typed = self.console.input(prompt).strip().lower()
            except EOFError:
                raise Quit from None
            if typed in ("quit", "exit", "q"):
                raise Quit
            if typed in (UNDO, "u"):
                return UNDO
            if typed in ("hint", "h", "?"):
                ranked = sorted(self._advise(self._hint, states).policy.items(), key=lambda item: -item[1])[
                    :3
                ]
                self.console.print(
                    "Hint: " + ", ".join(f"{self._shown(name)} {share:.0%}" for name, share in ranked)
                )
            elif not typed and len(legal) == 1:
                return legal[0]
            elif typed in ("", "help"):
                self.console.print(HELP)
            else:
                try:
                    if bidding:
                        return f"bid {notation.checked_bid(state, 'bid ' + typed.removeprefix('bid'))}"
                    return notation.CARD_NAMES[notation.checked_card(state, typed)]
                except InputError as error:
                    self.console.print(
                        f"No: {str(error).replace(f'seat {self._you}', 'your seat')}.", markup=False
                    )


def play(table: Session, rounds: Sequence[Played]) -> None:
    say, totals = table.console.print, np.zeros(len(rounds[0].setup["hands"]), int)
    say(f"An exact bid scores 10 plus the bid.\n{HELP}")
    try:
        for number in range(len(rounds)):
            say(f"\n[bold]Round {number + 1} of {len(rounds)}[/bold]")
            totals += table.play_round(rounds[number])
            if len(rounds) > 1:
                say(
                    "Totals: "
                    + ", ".join(f"{table.seat(seat)} {points}" for seat, points in enumerate(totals))
                )
    except Quit:
        say("\nLeft the table.")
        return
    winners = " and ".join(table.seat(int(seat)) for seat in np.flatnonzero(totals == totals.max()))
    say(f"\n{winners} won, with {totals.max()} points.")
