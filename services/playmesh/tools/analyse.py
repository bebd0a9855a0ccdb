"""`playmesh analyse`: positions in as JSON lines, answers out in the same order."""

import asyncio
import codecs
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from playmesh.errors import InputError
from playmesh.games.base import Game, States
from playmesh.games.positions import read_position
from playmesh.runtime.config import Config
from playmesh.runtime.evaluators import LocalEvaluator
from playmesh.search.advice import Adviser
from playmesh.tools import versions

MAX_LINE_BYTES = 2**16


def batches_of_lines(descriptor: int) -> Iterator[list[bytes]]:
    """Whatever lines have arrived, so that a file is searched in batches and a live caller never waits.

    An overlong line is cut to one byte over the limit.
    """
    rest = b""
    while block := os.read(descriptor, 2**17):
        *lines, rest = (rest + block).split(b"\n")
        rest = rest[: MAX_LINE_BYTES + 1]
        yield lines
    yield [rest]


def _read(game: Game, line: bytes) -> States | InputError:
    if len(line) > MAX_LINE_BYTES:
        return InputError(f"the line is over the limit of {MAX_LINE_BYTES} bytes")
    try:
        return read_position(game, json.loads(line.decode()))
    except InputError as error:
        return error
    except UnicodeDecodeError:
        return InputError("the line is not UTF-8 text")
    except (ValueError, RecursionError) as error:
        return InputError(f"the line is not JSON: {error}")


async def _answer(game: Game, adviser: Adviser, lines: list[bytes], simulations: int) -> list[dict[str, Any]]:
    positions = [_read(game, line) for line in lines]
    good = [position for position in positions if not isinstance(position, InputError)]
    advice = iter(await adviser.advise(np.concatenate(good), simulations) if good else ())
    return [{"error": str(p)} if isinstance(p, InputError) else next(advice).as_json() for p in positions]


def main(config: Config, version: str, simulations: int, seed: int) -> None:
    game = config.game()
    evaluator = LocalEvaluator.load(game, config.run, versions.resolve(config.run, game.name, version))
    adviser = Adviser(game, evaluator, np.random.default_rng(seed))
    for lines in batches_of_lines(sys.stdin.fileno()):
        filled = [line for raw in lines if (line := raw.removeprefix(codecs.BOM_UTF8)).strip()]
        for answer in asyncio.run(_answer(game, adviser, filled, simulations)):
            print(json.dumps(answer))
        sys.stdout.flush()
