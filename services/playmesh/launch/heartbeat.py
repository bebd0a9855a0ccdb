"""A service's end of the socket to `playmesh up`, if that is what started it: its standard input.

An empty line is a sign of life, and any other is the cause of the service's death. Nothing comes the other
way but the socket's closing, when `up` has died.
"""

import contextlib
import ctypes
import os
import signal
import socket
import threading
import time

from playmesh import progress

SUPERVISED = "PLAYMESH_SUPERVISED"
BEAT_SECONDS = 0.5
# For a service to stop, after which it is killed; and for one with work to save, on a busy machine or disk.
STOP_SECONDS, SAVE_SECONDS = 3.3, 20
MAX_CAUSE = 1000  # characters
PR_SET_PDEATHSIG = 1  # from prctl.h

_socket: socket.socket | None = None
_last_beat = 0.0


def connect() -> None:
    global _socket
    if not os.environ.pop(SUPERVISED, None):
        return
    _socket = socket.socket(fileno=os.dup(0))
    progress.listeners.append(beat)
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(PR_SET_PDEATHSIG, signal.SIGCONT)  # a paused process could not notice
    threading.Thread(target=_stop_when_closed, args=[_socket], name="heartbeat", daemon=True).start()


def _stop_when_closed(line: socket.socket) -> None:
    with contextlib.suppress(OSError):
        line.recv(1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(SAVE_SECONDS)
    os._exit(1)


def is_supervised() -> bool:
    return _socket is not None


def beat() -> None:
    """Call from the loop that does the service's work, as often as is convenient."""
    global _last_beat
    if (now := time.monotonic()) > _last_beat + BEAT_SECONDS:
        _last_beat = now
        _send("")


def report_failure(cause: str) -> None:
    _send(" ".join(cause.split())[:MAX_CAUSE])


def _send(text: str) -> None:
    with contextlib.suppress(OSError):  # `up` is paused, or has died
        if _socket:
            _socket.send(f"{text}\n".encode(errors="replace"), socket.MSG_DONTWAIT)
