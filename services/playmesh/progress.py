"""Signs of life from loops over users' code, which may be slow without being stuck."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

listeners: list[Callable[[], object]] = []


def note() -> None:
    for listener in listeners:
        listener()


def noting(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        note()
