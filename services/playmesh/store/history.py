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


def read(run: RunDirectory) -> History:
    return files.read_record(run.history_file, History)


class Recorder:
    """Adds to a run's history. It holds the points as JSON, which takes far less memory than objects."""

    def __init__(self, run: RunDirectory) -> None:
        self._file, self._rest = run.history_file, read(run)
        self._points = [point.model_dump_json() for point in self._rest.points]
        self._rest.points = []

    def add(self, point: Point, memory_mb: dict[str, float]) -> None:
        peaks = self._rest.peak_memory_mb
        for name, size in {**memory_mb, "all": sum(memory_mb.values())}.items():
            peaks[name] = max(size, peaks.get(name, 0))
        self._append(point)
        while len(self._points) > MAX_POINTS:
            points, self._points = self._points, []
            self._rest.step *= 2
            while points:
                self._append(Point.model_validate_json(points.pop(0)))

    def _append(self, point: Point) -> None:
        if self._points and (last := Point.model_validate_json(self._points[-1])).span < self._rest.step:
            self._points[-1] = last.joined(point).model_dump_json()
        else:
            self._points.append(point.model_dump_json())

    def save(self) -> None:
        before, opening, after = self._rest.model_dump_json().partition('"points":[')
        with files.publishing(self._file) as file:
            file.write(f"{before}{opening}".encode())
            file.writelines(f"{',' * (n > 0)}{point}".encode() for n, point in enumerate(self._points))
            file.write(after.encode())
