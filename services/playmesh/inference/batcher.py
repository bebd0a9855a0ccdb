"""Joins the rows of waiting requests into model calls, on threads of its own."""

import asyncio
import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from playmesh.backends.base import Inputs, Tensors
from playmesh.backends.errors import DeviceLost, ModelError, OutOfMemory
from playmesh.clock import cpu_seconds
from playmesh.errors import PlaymeshError
from playmesh.hardware.affinity import CpuAffinity
from playmesh.inference.metrics import InferenceMetrics
from playmesh.inference.served import ALONE, rows_of
from playmesh_client import RequestError

Outcome = Tensors | RequestError

JOB_OVERHEAD_BYTES = 2048  # so that tiny requests count against the queue's limit too
LOW_PRIORITY_TURN = 4  # low priority leads every fourth batch, so that it cannot starve
LEAST_SHARE = 0.25  # of a full batch, for which it is worth waking another worker
NICENESS = 5  # the threads that feed the model must not wait behind it
MAX_PASSED_OVER = 256  # requests of other kinds, in the search for more rows of one


class Runner(Protocol):
    @property
    def max_batch(self) -> int:
        """Rows in one call, or ALONE."""

    def run(self, inputs: Inputs) -> Tensors: ...

    def shrink(self, failed_rows: int) -> None:
        """There was no memory for that many."""


class QueueLimits(NamedTuple):
    queue_bytes: int  # for each priority
    max_wait: float = 0.0  # seconds that a request may be held for a fuller batch


class Job:
    """One request. Its rows may be spread over several calls, all to the same model."""

    def __init__(
        self,
        model: Runner,
        inputs: dict[str, NDArray[Any]],
        deadline: float,
        columns: Mapping[int, str] = {},
    ) -> None:
        """`columns` has the inputs that name the columns to keep, by their output's index."""
        self.model, self.inputs, self.deadline, self.columns = model, inputs, deadline, columns
        self.rows = rows_of(inputs)
        self.bytes = JOB_OVERHEAD_BYTES + sum([array.nbytes for array in inputs.values()])
        shapes = [(name, () if name in columns.values() else a.shape[1:]) for name, a in inputs.items()]
        self.kind = (model, *shapes)  # equal kinds can share a call
        self.arrived = time.monotonic()
        self.queued = 0.0  # seconds until its first rows were taken
        self.answer: asyncio.Future[Tensors] = asyncio.get_running_loop().create_future()
        # The rest is under the batcher's lock.
        self.taken = self.done = 0  # rows given to workers, and rows computed
        self.parts: list[tuple[int, Tensors]] = []  # by first row


class _Slice(NamedTuple):
    job: Job
    start: int
    stop: int


class _Queue:
    def __init__(self) -> None:
        self.jobs: deque[Job] = deque()
        self.rows = self.bytes = 0


class Batcher:
    """A free worker takes whatever is queued, oldest first, without a trip through the event loop."""

    def __init__(self, limits: QueueLimits, metrics: InferenceMetrics) -> None:
        self.limits, self._metrics = limits, metrics
        self._loop = asyncio.get_running_loop()
        self._normal, self._low = _Queue(), _Queue()
        self._changed = threading.Condition(threading.Lock())
        self._batches = self._idle = 0
        self._shares_out = False
        self._stopped = False
        self._workers: list[threading.Thread] = []
        self._failure: asyncio.Queue[Exception] = asyncio.Queue()

    @contextlib.contextmanager
    def running(self) -> Iterator["Batcher"]:
        try:
            yield self
        finally:
            with self._changed:
                self._stopped = True
                self._changed.notify_all()
            for worker in self._workers:
                worker.join()

    async def work(self, workers: int, shares_out: bool = False) -> None:
        """Make that many model calls side by side, while `running`. Raises if a worker fails.

        With `shares_out`, each has a core of its own, so the rows that wait are divided among the idle ones.
        """
        self._shares_out = shares_out and not self.limits.max_wait  # which asks for full batches
        self._workers = [
            threading.Thread(target=self._work, args=(number, workers), name="model")
            for number in range(workers)
        ]
        for worker in self._workers:
            worker.start()
        self._metrics.workers.set(workers)
        raise await self._failure.get()

    def submit(self, job: Job, low_priority: bool = False) -> None:
        """Queue a job. Cancel its answer to withdraw it."""
        queue = self._low if low_priority else self._normal
        with self._changed:
            if queue.jobs and queue.bytes + job.bytes > self.limits.queue_bytes:
                raise RequestError(StatusCode.RESOURCE_EXHAUSTED, "the queue is full (inference.queue_mb)")
            queue.jobs.append(job)
            queue.rows += job.rows
            queue.bytes += job.bytes
            self._changed.notify()

    def _work(self, number: int, workers: int) -> None:
        seat = CpuAffinity(number, workers, NICENESS)
        while (batch := self._next_batch(seat)) is not None:
            seat.working()
            try:
                answers = self._whole_answers(self._compute(batch)) if batch else []
            except DeviceLost as error:
                failure = PlaymeshError(f"the GPU failed, and only a new process can use it again: {error}")
                self._loop.call_soon_threadsafe(self._failure.put_nowait, failure)
                return
            except Exception as error:  # or the service would live on without a worker
                self._loop.call_soon_threadsafe(self._failure.put_nowait, error)
                return
            # The event loop is woken only for whole answers: it would take the core from the model.
            if answers:
                self._loop.call_soon_threadsafe(_deliver, answers)

    def _next_batch(self, seat: CpuAffinity) -> list[_Slice] | None:
        with self._changed:
            while not self._stopped and (wait := self._time_to_wait()) != 0:
                seat.waiting()
                self._idle += 1
                self._changed.wait(wait)
                self._idle -= 1
            if self._stopped:
                return None
            self._batches += 1
            batch: list[_Slice] = []
            queues = (self._normal, self._low)
            share = self._share()
            for queue in queues if self._batches % LOW_PRIORITY_TURN else queues[::-1]:
                if queue.jobs:
                    self._take(queue, batch, share)
            if self._normal.jobs or self._low.jobs:
                self._changed.notify()
            return batch

    def _share(self) -> int:
        """Of the rows that wait, the most for one worker."""
        rows, first = self._normal.rows + self._low.rows, (self._normal.jobs or self._low.jobs)[0]
        if not self._shares_out or first.rows > first.model.max_batch * len(self._workers):
            return rows  # one so large keeps every worker busy as it is
        worth_it = int(rows / (LEAST_SHARE * first.model.max_batch))
        return math.ceil(rows / max(min(1 + self._idle, worth_it), 1))

    def _time_to_wait(self) -> float | None:
        """None while there is nothing to do."""
        heads = [queue.jobs[0] for queue in (self._normal, self._low) if queue.jobs]
        if not heads:
            return None
        if self._normal.rows + self._low.rows >= heads[0].model.max_batch:
            return 0
        return max(0, min([job.arrived for job in heads]) + self.limits.max_wait - time.monotonic())

    def _take(self, queue: _Queue, batch: list[_Slice], share: int) -> None:
        """Move rows from the queue into the batch, while there is room."""
        now = time.monotonic()
        room = min(batch[0].job.model.max_batch, share) - _rows(batch) if batch else 1
        passed_over: list[Job] = []
        while queue.jobs and room > 0 and len(passed_over) < MAX_PASSED_OVER:
            job = queue.jobs.popleft()
            rows = job.rows - job.taken
            if now > job.deadline:
                late = RequestError(StatusCode.DEADLINE_EXCEEDED, "the deadline passed in the queue")
                self._loop.call_soon_threadsafe(_deliver, [(job, late)])
            elif not job.answer.done():
                if batch and job.kind != batch[0].job.kind:
                    passed_over.append(job)
                    continue
                if not job.taken:
                    job.queued = now - job.arrived
                    self._metrics.queue_seconds.observe(job.queued)
                room = room if batch else min(job.model.max_batch, share) or rows
                rows = min(rows, room)
                batch.append(_Slice(job, job.taken, job.taken + rows))
                room -= rows
            job.taken += rows
            queue.rows -= rows
            if job.taken < job.rows:
                passed_over.append(job)
            else:
                queue.bytes -= job.bytes
        queue.jobs.extendleft(reversed(passed_over))

    def _compute(self, batch: list[_Slice]) -> list[tuple[_Slice, Outcome]]:
        try:
            outputs = self._call_model(batch)
        except DeviceLost:
            raise
        except (OutOfMemory, MemoryError):
            if batch[0].job.model.max_batch == ALONE or not (half := _rows(batch) // 2):
                cause = f"no memory for {_rows(batch)} row(s), which cannot be split"
                return [(batch[0], RequestError(StatusCode.RESOURCE_EXHAUSTED, cause))]
            batch[0].job.model.shrink(_rows(batch))
            return [result for part in _cut(batch, half) for result in self._compute(part)]
        except ModelError as error:
            if len(batch) == 1:
                return [(batch[0], RequestError(StatusCode.INVALID_ARGUMENT, f"the model failed: {error}"))]
            # Halve the batch until the request at fault stands alone.
            return self._compute(batch[: len(batch) // 2]) + self._compute(batch[len(batch) // 2 :])
        if batch[0].job.model.max_batch == ALONE:
            return [(batch[0], outputs)]
        results: list[tuple[_Slice, Outcome]] = []
        end = 0
        for piece in batch:
            start, end = end, end + piece.stop - piece.start
            own = [output[start:end] for output in outputs]
            for index, name in piece.job.columns.items():
                own[index] = own[index][:, : piece.job.inputs[name].shape[1]]
            results.append((piece, own))
        return results

    def _call_model(self, batch: list[_Slice]) -> Tensors:
        first, rows = batch[0].job, _rows(batch)
        inputs, is_batched = first.inputs, first.model.max_batch != ALONE
        if is_batched:
            inputs = {name: _join([job.inputs[name][a:b] for job, a, b in batch]) for name in inputs}
        began, cpu = time.perf_counter(), cpu_seconds()
        with self._metrics.computing():
            outputs = first.model.run(inputs)
        self._metrics.model_cpu.inc(cpu_seconds() - cpu)
        self._metrics.compute_seconds.observe(time.perf_counter() - began)
        self._metrics.batch_size.observe(rows)
        if is_batched and any(output.shape[:1] != (rows,) for output in outputs):
            raise ModelError("an output does not have one row for each input row")
        return outputs

    def _whole_answers(self, results: list[tuple[_Slice, Outcome]]) -> list[tuple[Job, Outcome]]:
        answers: list[tuple[Job, Outcome]] = []
        for (job, start, stop), result in results:
            if isinstance(result, RequestError) or stop - start == job.rows:
                answers.append((job, result))
                continue
            with self._changed:
                job.parts.append((start, result))
                job.done += stop - start
                complete = job.done == job.rows
            if complete:
                answers.append((job, _assemble(job)))
        return answers


def _rows(batch: list[_Slice]) -> int:
    return sum([stop - start for _, start, stop in batch])


def _cut(batch: list[_Slice], rows: int) -> tuple[list[_Slice], list[_Slice]]:
    """The first `rows`, and the rest."""
    first, rest = [], []
    for job, start, stop in batch:
        middle = min(start + max(rows, 0), stop)
        rows -= stop - start
        first += [_Slice(job, start, middle)] * (middle > start)
        rest += [_Slice(job, middle, stop)] * (stop > middle)
    return first, rest


def _deliver(answers: Sequence[tuple[Job, Outcome]]) -> None:
    for job, outcome in answers:
        if job.answer.done():
            continue
        if isinstance(outcome, RequestError):
            job.answer.set_exception(outcome)
        else:
            job.answer.set_result(outcome)


def _assemble(job: Job) -> Outcome:
    parts = [tensors for _, tensors in sorted(job.parts, key=lambda part: part[0])]
    try:
        return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
    except ValueError:
        cause = "the shape of the model's output depends on the batch, so the request cannot be split"
        return RequestError(StatusCode.INVALID_ARGUMENT, cause)


def _join(arrays: Tensors) -> NDArray[Any]:
    """Only lists of columns differ in width. The shorter ones ask for column 0 as well."""
    if len(arrays) == 1:
        return arrays[0]
    if all(array.shape[1:] == arrays[0].shape[1:] for array in arrays):
        return np.concatenate(arrays)
    width = max(array.shape[1] for array in arrays)
    return np.concatenate([np.pad(array, ((0, 0), (0, width - array.shape[1]))) for array in arrays])
