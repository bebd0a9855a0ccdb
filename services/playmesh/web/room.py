"""Play on the page. The rules are applied here, and every opponent's move comes from the agent service."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from playmesh.encoding.units import value_units
from playmesh.errors import InputError, PlaymeshError
from playmesh.records import notation, reading, writing
from playmesh.records.stored import Records, as_played
from playmesh.rules import territory
from playmesh.rules.base import CHANCE, OVER, Game
from playmesh.rules.extensions import extensions_of
from playmesh.rules.moves import sample
from playmesh.store.run import RunDirectory
from playmesh.web import advice
from playmesh.web.agent import Agent
from playmesh.web.asked import Change, NewGame, Search, Terms
from playmesh.web.course import Course, Replays
from playmesh.web.tables import Table, Tables

Outcome = TypeVar("Outcome")
View = dict[str, Any]

STORED_HELD = 16  # self-play's games, which are stepped through


class Room:
    def __init__(self, game: Game, agent: Agent, run: RunDirectory | None, thread: Executor) -> None:
        """Whatever calls the game's rules goes to that `thread`."""
        self._game, self.agent, self._run, self._thread = game, agent, run, thread
        self._tables, self._replays, self._rng = Tables(game.name), Replays(game), np.random.default_rng()
        self._stored = LRUCache[str, tuple[Table, Records]](STORED_HELD)

    async def _by_rules(self, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def _course(self, table: Table) -> Course:
        return await self._by_rules(self._replays.course, table)

    async def show(self, name: str, at: int | None = None) -> View:
        course = await self._course(self._tables.get(name))
        with contextlib.suppress(PlaymeshError):  # it starts while the person thinks
            self.agent.wake()
        return {"id": name, **await self._by_rules(course.view, at)}

    async def begin(self, wanted: NewGame) -> View:
        return await self.show(self._tables.add(await self._by_rules(self._new_table, wanted)))

    def _new_table(self, wanted: NewGame) -> Table:
        game = self._game
        if wanted.stored is not None:
            stored, _ = self._read_stored(wanted.stored)
            table = Table(setup=stored.setup, actions=stored.actions[: wanted.at])
        elif wanted.record is not None:
            table = self._pasted(wanted.record)
        else:
            table = Table(setup=game.setups(game.start(1, self._rng))[0])
        course, seat = self._replays.course(table), wanted.seat
        if wanted.stored is not None or wanted.record is not None:
            seat = None if wanted.record is not None and not game.hidden else max(course.mover, 0)
        elif seat is not None:
            seat %= course.players  # tables may differ in size
        return self._on_terms(course, wanted.model_copy(update={"seat": seat}))

    def _pasted(self, text: str) -> Table:
        game, played = self._game, reading.pasted(self._game, text)
        if parser := extensions_of(game).parser:  # the opponents need the hands that a position leaves out
            state = parser.fill_unknown(notation.parse(game, played.setup, played.actions), 1, self._rng)
            (played.setup,) = game.setups(state) if game.hidden else [played.setup]
        return Table(setup=played.setup, actions=tuple(played.actions))

    def _on_terms(self, course: Course, terms: Terms) -> Table:
        if (terms.seat is None and self._game.hidden) or (terms.seat or 0) >= course.players:
            raise InputError(f"choose one of the seats from 0 to {course.players - 1}")
        return course.table.model_copy(update=terms.model_dump(include={*Terms.model_fields}))

    async def change(self, name: str, change: Change) -> View:
        course = await self._course(table := self._tables.get(name))
        changed, turn = table, course.turn_at(change.at)
        if change.last != len(course.stops) - 1 and change.do not in ("resign", "terms"):
            return await self.show(name)
        if change.do == "move":
            changed = await self._by_rules(self._moved, course, turn, change.action)
            if turn < len(table.actions):  # the game that was played stays as it is
                if changed.actions == table.actions[: turn + 1]:
                    return await self.show(name, course.stops.index(turn) + 1)
                return await self.show(self._tables.add(changed))
        elif change.do == "reply":
            changed = await self._replied(course)
        elif change.do == "undo" and course.undone is not None:
            changed = _cut(table, course.undone)
        elif change.do == "resign" and course.mover != OVER:
            resigner = max(course.mover, 0) if table.seat is None else table.seat
            changed = table.model_copy(update={"resigned": resigner})
        elif change.do == "terms":
            if course.keeps_secrets and change.seat != table.seat:
                raise InputError("in a game with secrets, another seat needs a new game")
            changed = self._on_terms(course, change)
        if self._tables.get(name) == table:  # or another request came first
            self._tables.put(name, changed)
        return await self.show(name, change.at if change.do == "terms" else None)

    def _moved(self, course: Course, turn: int, action: str) -> Table:
        if not course.is_theirs(turn):
            raise InputError("it is not your turn")
        if course.is_revealed:
            raise InputError("this game is over, and its secrets are out; start a new one")
        number = notation.action_named(self._game, state := course.states[turn], action)
        return _cut(course.table, turn, *notation.names_of(self._game, state, np.array([number])))

    async def _replied(self, course: Course) -> Table:
        """After one more action; or where the person may not see those, after all up to their turn."""
        while course.is_waiting:
            table, turn = course.table, len(course.table.actions)
            if course.mover == OVER:
                settled = await self._settled(course, turn - 1)
                return table.model_copy(update={"scores": settled.scores, "dead": [*settled.dead]})
            action = await self._by_rules(self._automatic, course) or await self._chosen(course)
            course = await self._course(_cut(table, turn, action))
            if course.shows_actions:
                break
        return course.table

    def _automatic(self, course: Course) -> str | None:
        """Chance's action, or one that is forced."""
        game, state = self._game, course.states[-1]
        if course.mover == CHANCE:
            return notation.names_of(game, state, sample(game.chances(state), self._rng))[0]
        return next(iter(legal)) if len(legal := notation.legal_by_name(game, state)) == 1 else None

    async def _chosen(self, course: Course) -> str:
        table, turn = course.table, len(course.table.actions)
        has_passed = territory.has_territory(self._game) and table.actions[-1:] == (territory.PASS,)
        if has_passed and not (await self._settled(course, turn)).may_gain[course.mover]:
            return territory.PASS
        async with self.agent.asking(table.version) as (client, version):
            return (await client.move(course.position(turn), level=table.level, version=version)).action

    async def _settled(self, course: Course, turn: int) -> territory.Settlement:
        async with self.agent.asking(course.table.version) as (client, version):
            answer = await client.move(
                course.position(turn), simulations=0, playouts=territory.PLAYOUTS, seed=0, version=version
            )
        ends = np.array([[answer.ownership[cell] for cell in territory.cells(self._game)]])
        return await self._by_rules(territory.settled, self._game, course.states[-1], ends)

    async def analyse(self, name: str, search: Search) -> AsyncGenerator[View, None]:
        course = await self._course(self._tables.get(name))
        async with contextlib.aclosing(
            advice.analyse(self.agent, course, course.turn_at(search.at), search.hint)
        ) as found:
            async for message in found:
                yield message

    async def review(self, name: str) -> AsyncGenerator[View, None]:
        course, end = await self._course(self._tables.get(name)), None
        if course.has_ended and not territory.has_territory(self._game):
            values = await self._by_rules(self._game.values, course.states[-1])
            end = value_units(self._game).to_game(values)[0, : course.players].tolist()
        async for message in advice.review(self.agent, course, end):
            yield message

    async def record(self, name: str) -> View:
        return await self._by_rules(self._written, await self._course(self._tables.get(name)))

    def _written(self, course: Course) -> View:
        if not course.may_download:
            raise InputError("the record has every seat's secrets, so it waits for the game's end")
        suffix = own.record_format() if (own := extensions_of(self._game).records) else "jsonl"
        return {
            "name": f"{self._game.name}.{suffix}",
            "text": writing.writer(self._game, suffix)(course.played()),
        }

    def _read_stored(self, key: str) -> tuple[Table, Records]:
        if not self._run:
            raise InputError("this is an exported player, which has no stored games")
        from playmesh.web import stored

        if key not in self._stored:
            (played,) = as_played(self._game, records := stored.read(self._run.chunks, key, self._game.shape))
            facts = {"setup": played.setup, "actions": played.actions, "resigned": played.resigned}
            scores = (
                played.scores if territory.has_territory(self._game) and any(played.scores or ()) else None
            )
            self._stored[key] = Table.model_validate({**facts, "seat": None, "scores": scores}), records
        return self._stored[key]

    async def show_stored(self, key: str, at: int | None) -> View:
        return await self._by_rules(self._stored_view, key, at)

    def _stored_view(self, key: str, at: int | None) -> View:
        """With what the search found there."""
        table, records = self._read_stored(key)
        course, search = self._replays.course(table), None
        turn, (searched,) = course.turn_at(at), records.searched
        if turn < len(table.actions) and searched[turn]:
            row, (names,) = searched[:turn].sum(), self._game.action_names(course.states[turn])
            ranked = sorted(
                zip(records.policy[row].tolist(), records.moves[row].tolist(), strict=True), reverse=True
            )
            search = {
                "value": value_units(self._game).to_game(records.value[row, : course.players]).tolist(),
                "version": int(records.version[row]),
                "candidates": [{"action": names[move], "share": share} for share, move in ranked if share],
            }
        return {**course.view(at), "id": key, "may_move": False, "search": search}


def _cut(table: Table, turn: int, *more: str) -> Table:
    unfinished: dict[str, Any] = {"resigned": None, "scores": None, "dead": []}
    return table.model_copy(update={"actions": (*table.actions[:turn], *more), **unfinished})
