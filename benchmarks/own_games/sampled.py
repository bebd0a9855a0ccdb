"""PlainHex for `speed.py`. A self-play process that imports it notes its time in the game, and in all."""

import os
import signal
import sys
import time
from pathlib import Path

import plain_hex
from plain_hex import PlainHex  # noqa: F401

_own = _last = _written = 0.0


def _sample(_signal, frame):
    global _own, _last, _written
    now = time.thread_time()  # other threads count towards the whole alone
    _own, _last = _own + (now - _last) * (frame.f_code.co_filename == plain_hex.__file__), now
    if now > _written + 0.2:
        _written, file = now, Path(os.environ["SAMPLES"], f"{os.getpid()}.new")
        file.write_text(f"{_own} {time.process_time()}")
        file.rename(file.with_suffix(".cpu"))


if "selfplay" in sys.argv:
    signal.signal(signal.SIGALRM, _sample)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
