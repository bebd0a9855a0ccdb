"""A run's figures over time, thinned so that the file stays small: history.json."""

from pydantic import BaseModel

from playmesh.store import files
from playmesh.store.run import RunDirectory

MAX_POINTS = 400  # then neighbours are merged, and each point covers twice as long


class Point(BaseModel):
    """A stretch of the run. The first two fields are as they were at its end."""

    time: float
    seconds: float  # for which the run had been up
    span: float  # in seconds
    means: dict[str, float]

    def joined(self, later: "Point") -> "Point":
        span = self.span + later.span
        means = self.means | later.means
        for name in self.means.keys() & later.means.keys():
            means[name] = (self.span * self.means[name] + later.span * later.means[name]) / span
        return later.model_copy(update={"span": span, "means": means})


class History(BaseModel):
    step: float = 1.0  # the least span of any point but the last
    points: list[Point] = []
    peak_memory_mb: dict[str, float] = {}  # by service, and `all`

    def add(self, point: Point, memory_mb: dict[str, float]) -> None:
        for name, size in {**memory_mb, "all": sum(memory_mb.values())}.items():
            self.peak_memory_mb[name] = max(size, self.peak_memory_mb.get(name, 0))
        self._append(point)
        while len(self.points) > MAX_POINTS:
            points, self.points, self.step = self.points, [], 2 * self.step
            for old in points:
                self._append(old)

    def _append(self, point: Point) -> None:
        if self.points and self.points[-1].span < self.step:
            point = self.points.pop().joined(point)
        self.points.append(point)


def read(run: RunDirectory) -> History:
    return files.read_record(run.history_file, History)


def write(run: RunDirectory, history: History) -> None:
    files.write(run.history_file, history.model_dump_json().encode())
