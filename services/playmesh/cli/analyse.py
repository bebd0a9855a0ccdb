"""`playmesh analyse`: positions in as JSON lines, answers out in the same order."""

import codecs
import itertools
import json
import os
import select
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from playmesh.errors import InputError
from playmesh.models.local import LocalEvaluator
from playmesh.player.analysis import Analyst, Forecast
from playmesh.player.levels import Limits
from playmesh.records.notation import read_position
from playmesh.rules.base import Game, States
from playmesh.rules.extensions import Answer

MAX_LINE_BYTES = 2**16
END_SECONDS = 0.2  # for the rest of a line, or the end of the input, before the lines so far are answered


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    blocks = itertools.chain([first], blocks)
    if json.detect_encoding(first) != "utf-16":
        return blocks
    return (text.encode() for text in codecs.iterdecode(blocks, "utf-16", "replace"))


def batches_of_lines(descriptor: int) -> Iterator[list[bytes]]:
    """Whatever lines have arrived, so that a file is searched in batches and a live caller never waits.

    An overlong line is cut to one byte over the limit.
    """
    rest, blocks = b"", _as_utf8(iter(lambda: os.read(descriptor, 2**17), b""))
    block = next(blocks, None)
    while block is not None:
        *lines, rest = (rest + block).split(b"\n")
        rest = rest[: MAX_LINE_BYTES + 1]
        # A last line with no newline must join the same batch as it would with one.
        if not (rest and select.select([descriptor], [], [], END_SECONDS)[0]):
            yield lines
            lines = []
        if (block := next(blocks, None)) is None:
            lines.append(rest)
        yield lines


def _read(game: Game, line: bytes) -> States | InputError:
    if len(line) > MAX_LINE_BYTES:
        return InputError(f"the line is over the limit of {MAX_LINE_BYTES} bytes")
    try:
        return read_position(game, json.loads(line.decode()))
    except InputError as error:
        return error
    except UnicodeDecodeError:
        return InputError("the line is not UTF-8 text")
    except RecursionError:
        return InputError("the line is nested too deeply")
    except ValueError as error:
        return InputError(f"the line is not JSON: {str(error).replace('line 1 column', 'column')}")


def _as_json(answer: Answer, limits: Limits) -> dict[str, Any]:
    if limits.candidates:
        described = {key: value for key, value in asdict(answer).items() if key not in Forecast._fields}
    else:
        described = {"action": answer.action, "policy": answer.policy, "value": answer.value}
    return described | {key: value for key in Forecast._fields if (value := getattr(answer, key))}


def _answer(analyst: Analyst, lines: Mapping[int, bytes], limits: Limits) -> list[dict[str, Any]]:
    positions = {number: _read(analyst.game, line) for number, line in lines.items()}
    good = [position for position in positions.values() if not isinstance(position, InputError)]
    answers = iter(analyst.answer_all(np.concatenate(good), limits) if good else ())
    return [
        {"error": f"line {number}: {position}"}
        if isinstance(position, InputError)
        else _as_json(next(answers), limits)
        for number, position in positions.items()
    ]


def main(evaluator: LocalEvaluator, limits: Limits, seed: int | None) -> None:
    # A caller that starts it anew for each move must not get the same draw each time.
    is_drawn = evaluator.is_stochastic or limits.temperature
    analyst = Analyst.local(evaluator, np.random.default_rng(seed if is_drawn else seed or 0))
    numbers = itertools.count(1)
    for lines in batches_of_lines(sys.stdin.fileno()):
        numbered = {next(numbers): line.removeprefix(codecs.BOM_UTF8) for line in lines}
        filled = {number: line for number, line in numbered.items() if line.strip()}
        for answer in _answer(analyst, filled, limits):
            print(json.dumps(answer))
        sys.stdout.flush()
