"""The agent's answers about a game on the page: analysis of one position, and a review of them all."""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import asdict
from typing import Any

import numpy as np

from playmesh.encoding.units import value_units
from playmesh.errors import InputError
from playmesh.rules import territory
from playmesh.search.plan import USUAL_SIMULATIONS
from playmesh.web.agent import Agent
from playmesh.web.course import Course
from playmesh_client import Move

CANDIDATES = 5
REVIEW_SIMULATIONS, REVIEWED_TOGETHER = 256, 16
MISTAKE = 0.3  # of value lost, where the network's values run from -1 to 1


def _value(course: Course, answer: Move) -> list[float]:
    """With secrets, only a search's values are free of them."""
    return next((c.value for c in answer.candidates[:1]), []) if course.keeps_secrets else answer.value


async def analyse(agent: Agent, course: Course, turn: int, is_hint: bool) -> AsyncGenerator[Any, None]:
    if not course.may_ask(turn):
        raise InputError("there is no move of yours to advise on here")
    most = agent.settings.agent.max_simulations
    async with agent.asking(course.table.version) as (client, version):
        answers = client.analyse(
            course.position(turn),
            simulations=min(USUAL_SIMULATIONS, most) if is_hint else most,
            version=version,
            seed=0 if is_hint else None,
            candidates=CANDIDATES,
            playouts=territory.PLAYOUTS * (territory.has_territory(course.game) and not is_hint),
        )
        async with contextlib.aclosing(answers):
            async for answer in answers:
                yield {
                    "value": _value(course, answer),
                    "candidates": [asdict(c) | {"share": answer.policy[c.action]} for c in answer.candidates],
                    **{key: getattr(answer, key) for key in ("simulations", "version", "lead", "ownership")},
                }


def _is_mistake(course: Course, turn: int, answer: Move, after: list[float] | None) -> bool:
    """`after` is the next position's value. Where luck has a part in that, the search's own is used."""
    played, mover = course.table.actions[turn], course.movers[turn]
    if course.game.hidden or not after:
        after = next((c.value for c in answer.candidates if c.action == played), None)
    if played == answer.action or not (after and (before := _value(course, answer))):
        return False
    then, now = value_units(course.game).to_network(np.array([before[mover], after[mover]]))
    return bool(then - now > MISTAKE)


async def review(agent: Agent, course: Course, end: list[float] | None) -> AsyncGenerator[Any, None]:
    """For each position with a choice: its values, the best action, and whether the one played lost much.

    `end` has the values of a game that is over.
    """
    turns, answers = [*filter(course.may_ask, course.stops)], dict[int, Move]()
    last, simulations = (
        len(course.table.actions),
        min(REVIEW_SIMULATIONS, agent.settings.agent.max_simulations),
    )
    for first in range(0, len(turns), REVIEWED_TOGETHER):
        batch = turns[first : first + REVIEWED_TOGETHER]
        async with agent.asking(course.table.version) as (client, version):
            found = await client.moves(
                map(course.position, batch),
                simulations=simulations,
                version=version,
                candidates=CANDIDATES,
                temperature=0,
            )
        answers |= zip(batch, found, strict=True)
        values = {turn: _value(course, answer) for turn, answer in answers.items()} | (
            {last: end} if end else {}
        )
        yield {
            "progress": len(answers) / len(turns),
            "points": [
                {
                    "at": at,
                    "value": values[turn],
                    "better": answers[turn].action
                    if turn < last and _is_mistake(course, turn, answers[turn], values.get(turn + 1))
                    else None,
                }
                for at, turn in enumerate(course.stops)
                if values.get(turn)
            ],
        }
