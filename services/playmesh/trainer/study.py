"""Learning from imported games. They are read in loads that fill the window, and trained on load by load."""

import math

from playmesh.store.chunks import Chunk, Chunks
from playmesh.trainer.reader import Reader

MOST_HELD_OUT = 8192  # positions


class Study:
    """It keeps the account. Each position is replayed `ratio` times on average, as self-play's are."""

    def __init__(self, store: Chunks, reader: Reader, capacity: int, ratio: float) -> None:
        self._store, self.reader, self._capacity, self._ratio = store, reader, capacity, ratio
        self.through = 0  # the time in the name of the last file that has been learned
        self._load: list[Chunk] = []
        self._waiting = 0  # positions in later files
        self.in_load, self.read = 0, 0  # positions in the window from this load; and from all since the start
        self.debt = 0.0  # examples still to be drawn from the load

    @property
    def is_on(self) -> bool:
        return bool(self._load)

    @property
    def positions_left(self) -> float:
        unread = sum(chunk.positions for chunk in self.reader.unread.copy())
        return math.ceil(self._waiting + unread + max(self.debt, 0) / self._ratio) if self._load else 0

    def look(self) -> None:
        if self._load or not self._ratio:
            return
        waiting = [chunk for chunk in self._store.listing().chunks if chunk.nanoseconds > self.through]
        self._waiting = sum(chunk.positions for chunk in waiting)
        # Loads are of one size, since a small last one would be learned by heart.
        room, self.in_load, self.debt = self._waiting / (self._waiting // self._capacity + 1), 0, 0
        load, size = list[Chunk](), 0
        for chunk in waiting:
            if load and (room < chunk.positions / 2 or size + chunk.positions > self._capacity):
                break
            load.append(chunk)
            size += chunk.positions
            room, self._waiting = room - chunk.positions, self._waiting - chunk.positions
        self._load, self.reader.unread = load, {chunk: chunk for chunk in load}

    def restart(self, through: int, read: int) -> None:
        self.through, self.read, self._load, self.reader.unread = through, read, [], {}
        self.look()

    def note_read(self, positions: int) -> None:
        self.in_load, self.read = self.in_load + positions, self.read + positions
        self.debt += self._ratio * positions

    def go_on_if_learned(self) -> bool:
        if is_learned := bool(self._load) and not self.reader.unread and self.debt <= 0:
            self.through, self._load = self._load[-1].nanoseconds, []
            self.look()
        return is_learned
