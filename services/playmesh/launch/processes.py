"""Services as child processes that cannot outlive their parent."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self, TextIO

from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.launch.heartbeat import MAX_CAUSE, SAVE_SECONDS, STOP_SECONDS, SUPERVISED

log = logging.getLogger(__name__)

SAVERS = ("selfplay", "trainer")


class Launch(NamedTuple):
    options: Options
    output: TextIO | None = None  # by default, standard error
    environment: Mapping[str, str] = {}
    unrecorded: Sequence[str] = ()  # settings kept from the trainer, which would make them the run's own
    flags: Mapping[str, Sequence[str]] = {}  # by service


class Child:
    """One life of a service, and the other end of its heartbeat's socket."""

    def __init__(self, name: str, launch: Launch) -> None:
        self.name, self._said = name, b""
        options = launch.options
        if name not in ("trainer", "turns"):
            options = options._replace(assignments=[*options.assignments, *launch.unrecorded])
        self._line, theirs = socket.socketpair()
        self._line.setblocking(False)
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "playmesh",
                    name,
                    *launch.flags.get(name, ()),
                    *options.arguments(),
                ],
                stdin=theirs.fileno(),
                stdout=launch.output or sys.stderr,
                stderr=launch.output or sys.stderr,
                env={**os.environ, **launch.environment, SUPERVISED: "1"},
                process_group=0,  # Ctrl-C reaches only the parent
            )

    def has_spoken(self) -> bool:
        """Since the last call."""
        heard = False
        with contextlib.suppress(OSError):
            while data := self._line.recv(2**16):
                heard, self._said = True, (self._said + data).strip()[-4 * MAX_CAUSE :]
        return heard

    def ending(self) -> str | None:
        """How it died, if it has."""
        if (code := self.process.poll()) is None:
            return None
        self.has_spoken()
        if self._said:
            return f"failed: {self._said.decode(errors='replace')}"
        if code >= 0:
            return f"exited with status {code}"
        if code == -signal.SIGKILL:
            return "was killed by SIGKILL, which the system also sends when memory runs out"
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"

    def ask_to_stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self._line.close()


class Services:
    def __init__(self, names: Sequence[str], launch: Launch) -> None:
        self._names, self.launch = names, launch
        self.children: list[Child] = []

    def __enter__(self) -> Self:
        self.children = [Child(name, self.launch) for name in self._names]
        return self

    def check(self) -> None:
        """Raise if a service has ended."""
        for child in self.children:
            child.has_spoken()
            if ending := child.ending():
                kind = InputError if child.process.returncode == InputError.exit_code else PlaymeshError
                raise kind(f"the {child.name} service {ending}")

    def send(self, number: signal.Signals) -> None:
        for child in self.children:
            child.process.send_signal(number)

    def __exit__(self, failure: object, *_exception: object) -> None:
        """Raises if a service could not save its work."""
        running = [child for child in self.children if child.process.poll() is None]
        for child in running:
            child.ask_to_stop()
        asked = time.monotonic()
        failed = []
        for child in sorted(running, key=lambda child: child.name in SAVERS):
            seconds = SAVE_SECONDS if child.name in SAVERS else STOP_SECONDS
            try:
                code = child.process.wait(max(asked + seconds - time.monotonic(), 0))
                ending = None if code in (0, -signal.SIGTERM) else child.ending()
            except subprocess.TimeoutExpired:
                log.warning("killing the %s service, which did not stop in %g s", child.name, seconds)
                child.kill()
                ending = "was killed before it had saved its work"
            if ending and child.name in SAVERS:
                failed.append(f"the {child.name} service {ending}")
        for child in self.children:
            child.close()
        if failed and not failure:
            raise PlaymeshError(f"at the stop, {failed[0]}")
