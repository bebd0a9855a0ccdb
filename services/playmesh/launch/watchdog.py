"""Ends this process if one call of a game's rules never returns, and names the line that it is stuck at."""

import contextlib
import faulthandler
import logging
import math
import os
import sys
import threading
import time
import traceback
from pathlib import Path
from types import FrameType

from playmesh import plugins
from playmesh.config.settings import UpSettings
from playmesh.launch import heartbeat
from playmesh.rules.base import Game
from playmesh.rules.plain import PlainGame
from playmesh.telemetry import logs

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
CHECK_SHARE = 1 / 3  # of the patience, for `check-game`, which has the machine to itself
RETRY_TICKS, STUCK_TICKS = 10, 2  # for a compiled call that is made again in Python
COMPILED = "Compiled._run"
RULES = {"choices", "may_end", "target_values", "advance", *dir(PlainGame), *dir(Game)} - set(dir(object))
EXCUSES = ("numba.", "bdb", "pdb")  # it is compiling, or in a debugger

_seconds = UpSettings().hang_seconds
_is_started = _is_check = False


def follow(hang_seconds: float) -> None:
    """A service waits at least the usual time, since a slow call is no hang."""
    global _seconds
    _seconds = (hang_seconds and max(hang_seconds, UpSettings().hang_seconds * (not _is_check))) or math.inf


def start(is_check: bool = False) -> None:
    global _is_started, _is_check
    if not _is_started:
        _is_started, _is_check = True, is_check
        threading.Thread(target=_watch, name="watchdog", daemon=True).start()


def _call_in(top: FrameType | None) -> FrameType | None:
    """The outermost call of the rules that a thread is in."""
    found = None
    for frame, _ in traceback.walk_stack(top) if top else ():
        code = frame.f_code
        if str(frame.f_globals.get("__name__")).startswith(EXCUSES):
            return None
        if code.co_qualname == COMPILED or (code.co_name in RULES and plugins.is_theirs(code.co_filename)):
            found = frame
    return found


def _watch() -> None:
    ticks: dict[FrameType, int] = {}  # not the clock, which goes on while the job is suspended
    while True:
        limit = _seconds * (CHECK_SHARE if _is_check else 1)
        if _is_check:  # a kernel that holds the GIL keeps this thread from running
            faulthandler.dump_traceback_later(min(limit + TICK_SECONDS, 1e6), exit=True, file=2)
        time.sleep(TICK_SECONDS)
        calls = {call: top for top in sys._current_frames().values() if (call := _call_in(top))}
        ticks = {call: ticks.get(call, 0) + 1 for call in calls}
        for call in (call for call in calls if ticks[call] * TICK_SECONDS > limit):
            faulthandler.cancel_dump_traceback_later()
            where = _in_python(call) if call.f_code.co_qualname == COMPILED else _place(call, calls[call])
            _end(
                f"the game has not returned for {limit:.3g} s from {where}; "
                "if it is only slow, raise up.hang_seconds"
            )
        calls.clear()  # whose frames hold their variables


def _place(call: FrameType, top: FrameType) -> str:
    frames = (frame for frame, _ in traceback.walk_stack(top) if plugins.is_theirs(frame.f_code.co_filename))
    frame = next(frames, call)
    return f"{call.f_code.co_name}() ({Path(frame.f_code.co_filename).name}, line {frame.f_lineno})"


def _in_python(compiled: FrameType) -> str:
    """Machine code has no lines."""
    known, last, ticks = compiled.f_locals, None, 0

    def retry() -> None:
        with contextlib.suppress(Exception):
            known["self"].uncompiled(known["again"], known["states"], known["before"])

    (thread := threading.Thread(target=retry, daemon=True)).start()
    for _ in range(RETRY_TICKS):
        time.sleep(TICK_SECONDS)
        call = _call_in(top := sys._current_frames().get(thread.ident or 0))
        last, ticks = call, ticks + 1 if call is last else 1
        if call and top and ticks >= STUCK_TICKS:
            return _place(call, top)
    return f"its compiled rules, in `{known['loop']}`, though in Python it does"


def _end(cause: str) -> None:
    if logs.are_set_up():
        log.error("%s", cause)
    else:
        print(f"playmesh: {cause}", file=sys.stderr, flush=True)
    heartbeat.report_failure(cause)
    os._exit(1)
