"""Failures that the command line reports as one line, with no traceback."""

import difflib
from collections.abc import Iterable


class PlaymeshError(Exception):
    """Something went wrong, and the message says what."""

    exit_code = 1


class InputError(PlaymeshError):
    """The user's settings, arguments or input are at fault."""

    exit_code = 2


class OutOfRange(InputError):
    """A game gave a number that the run cannot hold. The stored games that show it are not at fault."""


def unknown(
    kind: str, name: object, choices: Iterable[str], *, always_guess: bool = False, prefix: str = ""
) -> InputError:
    """The error for a name that is not one of `choices`. Their common `prefix` is no likeness."""
    ends = {choice.removeprefix(prefix): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).removeprefix(prefix), ends, 1, 0 if always_guess else 0.6)
    hint = f"did you mean {ends[nearest[0]]}?" if nearest else f"choose from {', '.join(ends.values())}"
    return InputError(f"unknown {kind} {name!r}; {hint}")
