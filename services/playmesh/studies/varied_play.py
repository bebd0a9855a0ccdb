"""A trained player against itself, in games that differ without its playing worse."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from playmesh.encoding.units import value_units
from playmesh.models.local import LocalEvaluator
from playmesh.player.analysis import Analyst
from playmesh.player.levels import Limits
from playmesh.rules.base import CHANCE, OVER, Array, Game, States
from playmesh.rules.extensions import Answer
from playmesh.rules.moves import automatic_actions, drawn, final_scores, legal_moves_of

CANDIDATES = 6
# A move is as good as the best if its value is within this, and the search has looked at it enough to know.
TOLERANCE, LEAST_SHARE = 0.04, 0.05
LEAD = 0.2  # in value, over the next seat's. Values here are the network's, from -1 to 1.


@dataclass
class Log:
    """Of one game."""

    first: str | None = None  # its first choice; if one is given, that is made
    opener: int = 0  # the seat that had it
    offered: dict[str, float] = field(default_factory=dict)  # the policy there
    choices: list[str] = field(default_factory=list)
    legal: Counter[str] = field(default_factory=Counter)  # at those choices
    length: int = 0  # the seats' actions, forced ones too
    has_luck: bool = False
    trace: int = 0  # a hash of its setup and all its actions
    leader: int | None = None
    lead_changes: int = 0
    scores: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)  # in the game's own units


def _chosen(game: Game, answer: Answer, mover: int, rng: Generator) -> str:
    tried = [candidate for candidate in answer.candidates if candidate.value]
    if not tried:  # a mixed strategy, or the bare network
        return answer.action
    values = value_units(game).to_network(np.array([candidate.value[mover] for candidate in tried]))
    shares = np.array([answer.policy[candidate.action] for candidate in tried])
    odds = np.sqrt(shares) * (values >= values[0] - TOLERANCE) * (shares >= LEAST_SHARE * shares[0])
    if not odds.any():  # all that was tried is proven lost, so the policy is on the rest
        return answer.action
    return tried[rng.choice(len(tried), p=odds / odds.sum())].action


def _note(game: Game, log: Log, answer: Answer, mover: int, name: str) -> str:
    """Returns the action to play."""
    if not log.choices:
        log.first = name = log.first if log.first in answer.policy else name
        log.opener, log.offered = mover, answer.policy
    log.choices.append(name)
    log.legal.update(answer.policy.keys())
    values = value_units(game).to_network(np.array(answer.value))
    if len(values) > 1 and np.diff(np.sort(values))[-1] > LEAD:
        log.lead_changes += log.leader not in (None, leader := int(values.argmax()))
        log.leader = leader
    return name


def play(evaluator: LocalEvaluator, simulations: int, logs: list[Log], rng: Generator) -> None:
    """A game for each log, which it fills in."""
    game, analyst = evaluator.game, Analyst.local(evaluator, rng)
    limits = Limits(simulations, temperature=None if simulations else 1, candidates=CANDIDATES)
    states, live = game.start(len(logs), rng), np.arange(len(logs))
    for log, setup in zip(logs, game.setups(states), strict=True):
        log.has_luck = setup is not None or evaluator.is_stochastic
        log.trace = hash(repr(setup))
    for _ in range(game.longest):
        live = live[legal_moves_of(game, states.take(live)).mover != OVER]
        if not len(live):
            break
        legal = legal_moves_of(game, now := states.take(live))
        actions = automatic_actions(game, now, legal, rng)
        for index, mover in zip(live.tolist(), legal.mover.tolist(), strict=True):
            logs[index].length += mover >= 0
            logs[index].has_luck |= mover == CHANCE
        if len(choosing := np.flatnonzero((legal.mover >= 0) & legal.has_choice)):
            answers = analyst.answer_all(now.take(choosing), limits)
            for at, answer in zip(choosing.tolist(), answers, strict=True):
                mover = int(legal.mover[at])
                name = _note(game, logs[live[at]], answer, mover, _chosen(game, answer, mover, rng))
                actions[at] = legal.moves[at, [*answer.policy].index(name)]
        for index, action in zip(live.tolist(), actions.tolist(), strict=True):
            logs[index].trace = hash((logs[index].trace, action))
        states.put(live, game.step(now, actions))
    _note_ends(game, states, logs)


def _note_ends(game: Game, ends: States, logs: list[Log]) -> None:
    values: Array = drawn(game, ends)
    if (over := (legal := legal_moves_of(game, ends)).mover == OVER).any():
        values[over] = game.values(ends.compress(over))
    own, scores = value_units(game).to_game(values).tolist(), final_scores(game, ends).tolist()
    for log, players, worth, points in zip(logs, legal.players.tolist(), own, scores, strict=True):
        log.values, log.scores = worth[:players], points[:players]
