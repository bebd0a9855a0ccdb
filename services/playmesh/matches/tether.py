"""A child process that cannot outlive this one, however this one ends."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from typing import Any


class Tethered(subprocess.Popen[bytes]):
    """In a session of its own, so that Ctrl-C is not taken for its crash.

    A shell waits on a pipe that closes when this process dies, and then kills the child's whole group.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        super().__init__(command, start_new_session=True, **options)
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"', str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def end(self) -> None:
        with self, self._guard:  # which close their streams, and wait
            self._guard.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
