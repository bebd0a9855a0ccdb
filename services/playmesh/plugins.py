"""Users' own code, named as `module:Name`."""

import contextlib
import importlib
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from playmesh.errors import InputError

NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*")
_NOT_THEIRS = ("<", str(Path(__file__).parent), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
importing: ContextVar[str] = ContextVar("importing", default="")  # the module that `load` is in the middle of


def describe(error: Exception) -> str:
    """The error, and the last line of the user's code that it came through."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_NOT_THEIRS)]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split()):.400}{where}"


@contextlib.contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Whatever is raised inside is a fault in the user's input, described in one line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{what}: {describe(error)}") from None


def load(name: str) -> Any:
    """From an installed module, or else from the working directory."""
    if not NAME.fullmatch(name):
        raise InputError(f"{name!r:.80} is not of the form module:Name")
    module_name, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    before = importing.set(module_name)
    try:
        with blamed_on(f"cannot import {module_name} from the installed packages or {os.getcwd()}"):
            module = importlib.import_module(module_name)
    finally:
        importing.reset(before)
    if not hasattr(module, attribute):
        raise InputError(f"{getattr(module, '__file__', None) or module_name} has no {attribute}")
    return getattr(module, attribute)
