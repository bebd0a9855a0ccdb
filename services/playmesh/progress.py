"""Signs of life from loops over users' code, which may be slow without being stuck."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

listeners: list[Callable[[], object]] = []


def note() -> None:
    for listener in listeners:
        listener()


def noting(items: Iterable[Item]) -> Iterator[Item]:
    """In runs of items that take about a millisecond, since a note for each would slow a quick game."""
    return itertools.chain.from_iterable(_runs(iter(items)))


def _runs(items: Iterator[Item]) -> Iterator[list[Item]]:
    size = 1
    while True:
        began = time.monotonic()
        if not (run := [*itertools.islice(items, size)]):
            return
        yield run
        note()
        size = 4 * size if time.monotonic() < began + 1e-3 else max(size // 2, 1)
