"""Outside programs as opponents. A subclass speaks one protocol, over the program's standard streams."""

import contextlib
import json
import os
import select
import shlex
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from playmesh import progress
from playmesh.errors import InputError, PlaymeshError
from playmesh.matches.tether import Tethered
from playmesh.records.notation import action_named, names_of
from playmesh.rules.base import Array, Game, States

RESIGNS = -2  # in place of an action
MAX_LINE_BYTES = 2**16
LAST_WORDS = 300  # bytes of its standard error, kept for a report
POLL_SECONDS = 0.5


class EngineFailed(PlaymeshError):
    """It crashed, hung, or broke the rules."""


class Move(NamedTuple):
    seat: int
    name: str
    forced: bool


class Transcript(NamedTuple):
    """A game so far."""

    setup: Any
    moves: list[Move]

    @staticmethod
    def extend_all(game: Game, states: States, actions: Array, transcripts: Sequence["Transcript"]) -> None:
        status = game.status(states)
        for index, (transcript, name) in enumerate(
            zip(transcripts, names_of(game, states, actions), strict=True)
        ):
            forced = status.legal[index].sum() == 1 and status.legal[index, actions[index]]
            transcript.moves.append(Move(int(status.mover[index]), name, bool(forced)))


class Engine(ABC):
    """The program starts, without a shell, when it is first asked for a move, and plays many games."""

    def __init__(self, game: Game, name: str, hang_seconds: float) -> None:
        """`name` is PROTOCOL:COMMAND. Raises InputError if that cannot play `game`."""
        self.game, self.name, self._patience = game, name, hang_seconds
        try:
            self.command = shlex.split(name.partition(":")[2])
        except ValueError as error:
            raise InputError(f"the opponent {name!r}: {error}") from None
        if not self.command or "\0" in name:
            raise InputError(f"the opponent {name!r} needs a command after the colon")
        self.command[0] = os.path.expanduser(self.command[0])
        if not shutil.which(self.command[0]):
            raise InputError(f"the opponent {name!r}: there is no program {self.command[0]} on the path")
        self._process: Tethered | None = None
        self._unread = self._last_words = b""
        self._asked, self._waited = "", 0.0
        self.seconds = 0.0  # spent waiting for it

    @abstractmethod
    def greet(self) -> None:
        """Once, when the program has started."""

    @abstractmethod
    def move(self, transcript: Transcript, seat: int) -> str | None:
        """The action's name, or None to resign."""

    def choose(self, states: States, transcripts: Sequence[Transcript]) -> Array:
        actions = np.empty(len(states), np.int64)
        for index, (transcript, seat) in enumerate(
            zip(transcripts, self.game.status(states).mover, strict=True)
        ):
            try:
                if not self._process:
                    self._start()
                actions[index] = self._action(states[index : index + 1], self.move(transcript, int(seat)))
            except EngineFailed as error:
                self.close()
                setup = {} if transcript.setup is None else {"setup": transcript.setup}
                position = {
                    "game": self.game.name,
                    **setup,
                    "actions": [move.name for move in transcript.moves],
                }
                raise EngineFailed(
                    f"the opponent {self.name} {error}. The game: {json.dumps(position)}"
                ) from None
        return actions

    def _action(self, state: States, name: str | None) -> int:
        try:
            return RESIGNS if name is None else action_named(self.game, state, name)
        except InputError as error:
            raise EngineFailed(f"made an illegal move: {error}") from None

    def _start(self) -> None:
        pipe = subprocess.PIPE
        try:
            self._process = Tethered(self.command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe)
        except OSError as error:
            raise EngineFailed(f"could not start: {error.strerror}") from None
        assert self._process.stdin
        os.set_blocking(self._process.stdin.fileno(), False)
        self._unread = self._last_words = b""
        self.greet()

    def send(self, line: str) -> None:
        """The time for an answer counts from here."""
        assert self._process and self._process.stdin
        self._asked, self._waited, data = line, 0.0, f"{line}\n".encode()
        # If it has died, its output's end says so.
        with contextlib.suppress(BrokenPipeError):
            if self._process.stdin.write(data) != len(data):
                raise EngineFailed("has stopped reading its commands")

    def read_line(self) -> str:
        assert self._process and self._process.stdout and self._process.stderr
        output, streams = self._process.stdout, [self._process.stdout, self._process.stderr]
        while b"\n" not in self._unread:
            if self._waited > self._patience:
                raise EngineFailed(
                    f"did not answer {self._asked!r:.80} within {self._patience:g} s (engine.hang_seconds)"
                )
            if len(self._unread) > MAX_LINE_BYTES:
                raise EngineFailed(f"wrote a line of over {MAX_LINE_BYTES} bytes")
            began = time.monotonic()
            for stream in select.select(streams, [], [], POLL_SECONDS)[0]:
                data = stream.read(MAX_LINE_BYTES)
                if stream is not output:
                    self._last_words = (self._last_words + data)[-LAST_WORDS:]
                    streams = streams if data else [output]
                elif data:
                    self._unread += data
                else:
                    raise EngineFailed(self._ending())
            waited = min(time.monotonic() - began, 2 * POLL_SECONDS)  # more means that the job was suspended
            self._waited, self.seconds = self._waited + waited, self.seconds + waited
            progress.note()
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace").strip()

    def _ending(self) -> str:
        assert self._process
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._last_words = (self._last_words + self._process.communicate(timeout=1)[1])[-LAST_WORDS:]
        code, words = self._process.poll(), " ".join(self._last_words.decode(errors="replace").split())
        how = f"exited with status {code}" if (code or 0) >= 0 else f"was killed by signal {-(code or 0)}"
        return (
            f"{'closed its output' if code is None else how} at {self._asked!r:.80}"
            + f", saying {words!r}" * bool(words)
        )

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.end()
