"""The lines of `kata-analyze`: a search's candidates, with the lead and the ownership from playouts."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from playmesh.engines.gtp_words import Question
from playmesh.models.local import finish
from playmesh.player.analysis import Analyst
from playmesh.records.notation import legal_by_name
from playmesh.rules.base import Array, States
from playmesh.rules.extensions import Answer
from playmesh.search.playouts import Playouts

AT_ONCE, MOST = 16, 2048  # playouts
# A candidate with few playouts is taken to be like the others, as if it had had so many more of theirs.
PRIOR_PLAYOUTS = 8
TIME_SHARE = 0.5  # of an interval, on top of it


class KataReport:
    """Everything is from the mover's side. A line has no lead or ownership until some playouts have ended."""

    def __init__(self, analyst: Analyst, state: States, asked: Question) -> None:
        self._analyst, self._state, self._asked = analyst, state, asked
        self._legal, self._rng = legal_by_name(analyst.game, state), np.random.default_rng(0)
        self._playing: tuple[list[str], Playouts] | None = None  # with their first moves
        self._firsts, self._leads, self._owned = list[str](), list[float](), np.zeros(())

    def lines(self, answers: Iterator[Answer], is_over: Callable[[], bool], enough: int) -> Iterator[str]:
        """Once the search has ended, it goes on until there are `enough` playouts, or its time `is_over`."""
        answer, seconds = None, self._asked.interval
        for answer in answers:
            self._play(answer, TIME_SHARE * seconds, is_over, enough)
            yield self._line(answer)
        while answer and len(self._leads) < enough and not is_over():
            self._play(answer, seconds, is_over, enough)
            yield self._line(answer)

    def _play(self, answer: Answer, seconds: float, is_over: Callable[[], bool], enough: int) -> None:
        until, game = time.monotonic() + seconds, self._analyst.game
        while time.monotonic() < until and len(self._leads) < enough and not is_over():
            if not self._playing:
                names, shares = zip(*answer.policy.items(), strict=True)
                firsts = self._rng.choice(names, AT_ONCE, p=np.divide(shares, sum(shares))).tolist()
                after = game.step(
                    self._state.repeat(AT_ONCE), np.array([self._legal[name] for name in firsts])
                )
                self._playing = firsts, self._analyst.playouts(after, 1, self._rng)
            firsts, playouts = self._playing
            if not finish(playouts.step()):
                (leads, ownership), self._playing = playouts.outcomes(), None
                self._firsts += firsts
                self._leads += leads[:, self._asked.seat].tolist()
                self._owned = self._owned + ownership.sum(axis=0) * (1 - 2 * self._asked.seat)

    def _line(self, answer: Answer) -> str:
        seat, leads, firsts, parts = self._asked.seat, np.array(self._leads), np.array(self._firsts, str), []

        def figures(visits: int, value: float, own: Array) -> str:
            searched = f"visits {visits} utility {value:.4f} winrate {(1 + value) / 2:.4f}"
            if not len(leads):
                return searched
            lead = (own.sum() + PRIOR_PLAYOUTS * leads.mean()) / (len(own) + PRIOR_PLAYOUTS)
            return f"{searched} scoreMean {lead:.2f} scoreStdev {leads.std():.2f} scoreLead {lead:.2f}"

        for order, c in enumerate(answer.candidates):
            if c.visits or not order:
                found = figures(c.visits, (c.value or answer.value)[seat], leads[firsts == c.action])
                parts.append(
                    f"info move {c.action} {found} prior {c.prior:.4f} order {order} pv {' '.join(c.line)}"
                )
        if "rootinfo" in self._asked.switches:
            parts.append(f"rootInfo {figures(answer.simulations, answer.value[seat], leads)}")
        if "ownership" in self._asked.switches and len(leads):
            from_the_top = self._owned.reshape(math.isqrt(self._owned.size), -1)[::-1] / len(leads)
            parts.append("ownership " + " ".join(f"{share:.3f}" for share in from_the_top.ravel()))
        return " ".join(parts)
