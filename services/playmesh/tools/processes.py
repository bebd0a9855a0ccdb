"""Services as child processes that cannot outlive their parent."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Self, TextIO

from playmesh.errors import InputError, PlaymeshError
from playmesh.runtime.config import Options
from playmesh.runtime.lifetime import SUPERVISED

STOP_SECONDS = 3.3  # then they are killed


class Services:
    def __init__(self, names: Sequence[str], options: Options, output: TextIO | None = None) -> None:
        self._names, self._options, self._output = names, options, output or sys.stderr
        self.children: list[tuple[str, subprocess.Popen[bytes]]] = []

    def __enter__(self) -> Self:
        for name in self._names:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "playmesh", name, *self._options.arguments()],
                stdin=subprocess.PIPE,  # closes when this process dies, however it dies
                stdout=self._output,
                stderr=self._output,
                env={**os.environ, SUPERVISED: "1"},
                process_group=0,  # Ctrl-C reaches only the parent
            )
            self.children.append((name, child))
        return self

    def check(self) -> None:
        """Raise if a service has ended. It has already said why."""
        for name, child in self.children:
            if (code := child.poll()) is not None:
                how = (
                    f"was killed by {signal.Signals(-code).name}"
                    if code < 0
                    else f"exited with status {code}"
                )
                raise (InputError if code == InputError.exit_code else PlaymeshError)(
                    f"the {name} service {how}"
                )

    def send(self, number: signal.Signals) -> None:
        for _, child in self.children:
            child.send_signal(number)

    def __exit__(self, *_exception: object) -> None:
        self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)
        deadline = time.monotonic() + STOP_SECONDS
        for _, child in self.children:
            try:
                child.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
            if child.stdin:
                child.stdin.close()
