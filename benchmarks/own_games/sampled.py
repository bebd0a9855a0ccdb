"""Games for `speed.py`. A self-play process that imports them notes its time in the game, and in all."""

import os
import signal
import sys
import time
from pathlib import Path

from plain_hex import PlainHex, SameHex  # noqa: F401

_own = _last = _written = 0.0


def _is_in_game(frame):
    while frame and not frame.f_code.co_filename.endswith("hex.py"):
        frame = frame.f_back
    return frame is not None


def _sample(_signal, frame):
    global _own, _last, _written
    now = time.thread_time()  # other threads count towards the whole alone
    _own, _last = _own + (now - _last) * _is_in_game(frame), now
    if now > _written + 0.2:
        _written, file = now, Path(os.environ["SAMPLES"], f"{os.getpid()}.new")
        file.write_text(f"{_own} {time.process_time()}")
        file.rename(file.with_suffix(".cpu"))


if "selfplay" in sys.argv:
    signal.signal(signal.SIGALRM, _sample)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
