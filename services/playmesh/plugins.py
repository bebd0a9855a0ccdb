"""Users' own code, named as `module:Name`."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from playmesh.errors import InputError

NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*")
_NOT_THEIRS = ("<", str(Path(__file__).parent), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
importing: ContextVar[str] = ContextVar("importing", default="")  # the module that `load` is in the middle of


def is_theirs(file: str) -> bool:
    return not file.startswith(_NOT_THEIRS)


def describe(error: Exception) -> str:
    """The error, and the last line of the user's code that it came through."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_theirs(f.filename)]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split()):.400}{where}"


@contextlib.contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Whatever is raised inside is a fault in the user's input, described in one line."""
    try:
        yield
    except (InputError, MemoryError):  # a lack of memory is no fault of theirs, and a restart may mend it
        raise
    except Exception as error:
        raise InputError(f"{what}: {describe(error)}") from None


def _is_installed(top: str) -> bool:
    return top in sys.modules or bool((spec := importlib.util.find_spec(top)) and spec.origin)


def refuse_carried(name: object, folder: Path, how: str, named: Collection[object] = ()) -> None:
    """A run or an export may come from anyone, so a `name` that it holds may not lead to its own files.

    Unless the user has `named` that module too, or imported it. `how` is the flag for naming it.
    """
    if not isinstance(name, str) or not NAME.fullmatch(name):
        return
    module, inside = name.partition(":")[0], folder.resolve()
    if module in sys.modules or module in (str(other).partition(":")[0] for other in named):
        return
    parts, suffixes = module.split("."), importlib.machinery.all_suffixes()
    places = [Path(base, *parts[: count + 1]) for base in (*sys.path, ".") for count in range(len(parts))]
    for file in (
        f"{place}{leaf}{suffix}" for place in places for leaf in ("", "/__init__") for suffix in suffixes
    ):
        if os.path.exists(file) and any(
            path.resolve().is_relative_to(inside) for path in (Path(file), *Path(file).absolute().parents)
        ):
            raise InputError(
                f"{folder} names {name}, which would run its own file {file}. "
                f"If you trust that code, give {how}{name}, or in Python import it first"
            )


def load(name: str) -> Any:
    """From an installed module, or else from the working directory."""
    if not NAME.fullmatch(name):
        raise InputError(f"{name!r:.80} is not of the form module:Name")
    module_name, _, attribute = name.partition(":")
    # Only if need be, since any library's optional import would then be looked for there too.
    if os.getcwd() not in sys.path and not _is_installed(module_name.partition(".")[0]):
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
