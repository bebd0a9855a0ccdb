"""Some games, with all that the rules said along the way, by which a change to the rules is noticed.

The games' actions are kept, so that nothing depends on how random numbers are drawn.
"""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel

from playmesh import progress
from playmesh.encoding.calibration import is_plain
from playmesh.encoding.units import value_units
from playmesh.rules.adapter import Adapter
from playmesh.rules.base import CHANCE, ONE, OVER, Array, Game, States
from playmesh.rules.legal_moves import NO_ACTION, LegalMoves
from playmesh.rules.moves import legal_moves_of, random_actions

FEWEST_GAMES, MOST_GAMES, MOST_TURNS = 4, 32, 1000
STATES, PLAIN_STATES = 2000, 600  # in a sample, as near as whole games allow. Every process replays them.
REDRAWS = 4  # of a move that would end a lasting game
TOLERANCE = 1e-4  # so that x / 10 may become x * 0.1
RULES = {
    "movers": "whose turn it is, or when a game ends",
    "legal": "the legal moves, or those among them that are tried",
    "chances": "chance's probabilities",
    "scores": "the scores",
    "values": "the values",
}
FEATURES = {"features": "the features"}


class Trace(BaseModel):
    setup: Any = None
    actions: list[int] = []
    # By turn, each a checksum or a weighted sum.
    movers: list[int] = []
    legal: list[int] = []
    chances: list[float] = []
    features: list[float] = []
    # By seat, if it ended.
    scores: list[float] = []
    values: list[float] = []


class Fingerprint(BaseModel):
    encoding: int
    features: int
    view: int
    actions: int
    seats: int
    values: dict[str, Any] | None = None  # their units
    random: list[Trace] = []
    played: list[Trace] = []  # from self-play, which gets where random play does not
    games: list[dict[str, Any]] = []  # all that formats 1 and 2 kept: actions, and checksums of rows


def _declared(game: Game) -> dict[str, Any]:
    shape = {name: getattr(game.shape, name) for name in game.shape._fields[:4]}
    return {"encoding": game.encoding, **shape, "values": value_units(game).model_dump(exclude={"draw"})}


def _weighted(table: Array) -> list[float]:
    sums: list[float] = (table @ (2 + np.cos(np.arange(table.shape[1]) ** 2.0))).round(6).tolist()
    return sums


def _numbers(game: Game, states: States) -> Array:
    """A row's finest digits would change with a feature's last bit."""
    parts = []
    if isinstance(game, Adapter):
        if layout := vars(game)["__units__"].layout:
            parts.append(np.arcsinh(layout.scaled(game.features(states), game.own_shape)))
        if game.shape.lists:
            parts.append(game.checksums(states, game.shape.lists))
    return np.hstack(parts) if parts else game.encode(states) / ONE


def _note(game: Game, traces: Sequence[Trace], states: States, legal_moves: LegalMoves) -> None:
    legal, sums = np.packbits(game.status(states).legal, axis=1), np.zeros((2, len(states)))
    if (rolling := legal_moves.mover == CHANCE).any():
        sums[0, rolling] = _weighted(game.chances(states.compress(rolling)))
    if (seated := legal_moves.mover >= 0).any():
        sums[1, seated] = _weighted(_numbers(game, states.compress(seated)))
    for at, (trace, moves) in enumerate(zip(traces, legal_moves.moves.astype(np.int16), strict=True)):
        trace.movers.append(int(legal_moves.mover[at]))
        trace.legal.append(zlib.crc32(legal[at].tobytes() + moves[moves >= 0].tobytes()))
        trace.chances.append(float(sums[0, at]))
        trace.features.append(float(sums[1, at]))
        if legal_moves.mover[at] == OVER:
            trace.scores = game.scores(states[at : at + 1])[0].tolist()
            trace.values = game.values(states[at : at + 1])[0].tolist()


def _traced(game: Game, setups: Sequence[Any], choose: Callable[[int, Array, States], Array]) -> list[Trace]:
    """`choose` gets the turn, and the games that are live with their states. It may give NO_ACTION."""
    traces, states = [Trace(setup=setup) for setup in setups], game.from_setups(setups)
    games = np.arange(len(states))
    for turn in range(last := min(game.longest, MOST_TURNS), -1, -1):
        _note(game, [traces[at] for at in games], states, legal_moves := legal_moves_of(game, states))
        live = np.flatnonzero(legal_moves.legal[:, 0] & (legal_moves.mover != OVER))
        if not (turn and len(live)):
            break
        actions = choose(last - turn, games[live], states.take(live))
        is_legal = (legal_moves.moves[live] == actions[:, None]).any(axis=1) & (actions != NO_ACTION)
        games, actions = games[live[is_legal]], actions[is_legal].astype(np.int64)
        if not len(games):
            break
        for at, action in zip(games, actions.tolist(), strict=True):
            traces[at].actions.append(action)
        states = game.step(states.take(live[is_legal]), actions)
        progress.note()
    return traces


def _random(game: Game, count: int, rng: Generator) -> list[Trace]:
    """Every other game avoids ending, since random play may resign or pass long before the rules run out."""

    def choose(_turn: int, games: Array, states: States) -> Array:
        actions, lasting = random_actions(game, states, rng), np.flatnonzero(games % 2)
        for _ in range(REDRAWS):
            if len(lasting):
                after = game.step(states.take(lasting), actions[lasting])
                lasting = lasting[legal_moves_of(game, after).mover == OVER]
            if len(lasting):
                actions[lasting] = random_actions(game, states.take(lasting), rng)
        return actions

    return _traced(game, game.setups(game.start(count, rng)), choose)


def _replayed(game: Game, traces: Sequence[Trace]) -> list[Trace]:
    def choose(turn: int, games: Array, _states: States) -> Array:
        return np.array([(traces[at].actions[turn : turn + 1] or [NO_ACTION])[0] for at in games])

    return _traced(game, [trace.setup for trace in traces], choose) if traces else []


def _budget(game: Game) -> int:
    return PLAIN_STATES if is_plain(game) else STATES


def take(game: Game) -> Fingerprint:
    traces = _random(game, FEWEST_GAMES, rng := np.random.default_rng(0))
    fitting = FEWEST_GAMES * _budget(game) // sum(len(trace.movers) for trace in traces)
    if (more := min(fitting, MOST_GAMES) - FEWEST_GAMES) > 0:
        traces += _random(game, more, rng)
    return Fingerprint(**_declared(game), random=traces)


def of_stored(
    game: Game, setups: Sequence[str], actions: Array, points: Array
) -> tuple[list[Trace], str | None]:
    """Traces of the first few, and how the game has changed if they now have other scores."""
    lengths = (actions != NO_ACTION).sum(axis=1)[:MOST_GAMES]
    stored = [
        Trace(setup=json.loads(setups[at]), actions=actions[at, : lengths[at]].tolist())
        for at in range(max(int((lengths.cumsum() <= _budget(game)).sum()), 1))
    ]
    traces = _replayed(game, stored)
    for trace, scores in zip(traces, points, strict=False):
        if trace.scores and not _are_close(trace.scores, scores.tolist(), "scores"):
            return traces, f"{RULES['scores']} are not those of its stored games"
    return traces, None


def _are_close(then: Sequence[float], now: Sequence[float], aspect: str) -> bool:
    relative, absolute = (TOLERANCE, 0.0) if aspect == "scores" else (0.0, TOLERANCE)
    slack = absolute + relative * max(map(abs, then), default=0)
    return len(then) == len(now) and bool(np.allclose(then, now, 0, slack))


def _differing(then: Trace, now: Trace, aspects: dict[str, str]) -> Iterator[str]:
    """Only as far as the two games are the same: what follows a difference is no news."""
    pairs = [*zip(then.actions, now.actions, strict=False)]
    shared = next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs)) + 1
    shared = min(shared, len(then.movers), len(now.movers)) * (then.setup == now.setup)
    for aspect, words in aspects.items():
        before, after = getattr(then, aspect), getattr(now, aspect)
        if aspect not in ("scores", "values"):
            before, after = before[:shared], after[:shared]
        elif not (shared and before and after and then.actions == now.actions):
            continue
        if not _are_close(before, after, aspect):
            yield words


def _described(then: Sequence[Trace], now: Sequence[Trace], aspects: dict[str, str]) -> str | None:
    found = {words for pair in zip(then, now, strict=False) for words in _differing(*pair, aspects)}
    return ", and in ".join(words for words in aspects.values() if words in found) or None


def rules_between(one: Fingerprint, other: Fingerprint) -> str | None:
    """What differs in two runs' rules. Equal rules draw the same random games, so neither is imported."""
    values = () if one.values == other.values else ("values",)  # which are in each run's own units
    return _described(one.random, other.random, {key: RULES[key] for key in RULES if key not in values})


def change(game: Game, taken: Fingerprint) -> str | None:
    """How the game differs from the one that `taken` came from."""
    *sizes, (_, units) = _declared(game).items()
    for name, value in sizes:
        if getattr(taken, name) != value:
            return f"its {name} was {getattr(taken, name)}, and is now {value}"
    if taken.values not in (None, units):
        return (
            "its values are now scaled otherwise, so calibration.json is not the one that the run began with"
        )
    traces = [*taken.random, *taken.played]
    if found := _described(traces, _replayed(game, traces), RULES | FEATURES):
        return f"it differs in {found}"
    for played in taken.games:
        state = game.from_setups([played["setup"]])
        for checksum, action in played["moves"]:
            if checksum != (
                zlib.crc32(game.encode(state).tobytes()) if game.status(state).mover[0] >= 0 else 0
            ):
                return f"it differs in {FEATURES['features']}"
            if action not in legal_moves_of(game, state).moves[0]:
                return f"it differs in {RULES['legal']}"
            state = game.step(state, np.array([action]))
    return None
