"""A process's device: the thread that looks after it, and the trial that shows whether it works."""

import functools
import itertools
import math
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from playmesh.backends.base import Backend, Session, SessionOptions, Tensors
from playmesh.backends.cpu import Cpu
from playmesh.backends.errors import DeviceLost, ModelError, OutOfMemory, classified
from playmesh.backends.providers import PROVIDERS
from playmesh.hardware.gpus import Gpu

Result = TypeVar("Result")

ALIGNMENT = 256  # bytes
TRIAL_BYTES = 2**28
# With CUDA, the convolution is cuDNN's, the product cuBLAS's, and the rest ONNX Runtime's own kernels.
# Each can be missing alone.
TRIAL = """
    <ir_version: 9, opset_import: ["" : 18]>
    trial (uint8[1, 1, 3, 3] bytes) => (float[1, 1] y) {
        x = Cast<to = 1>(bytes)  c = Conv(x, x)  f = Flatten(c)  p = Gemm(f, f)  s = Sub(p, f)  y = Relu(s)
    }
"""
TRIAL_INPUT, TRIAL_ANSWER = {"bytes": np.full((1, 1, 3, 3), 2, np.uint8)}, 36 * 36 - 36


def backend_for(gpu: Gpu | None) -> Backend:
    return PROVIDERS[gpu.provider].open(gpu) if gpu else Cpu()


@functools.cache
def _work() -> SimpleQueue[Callable[[], object]]:
    """For the one thread of the process that sets a device up, and frees its memory.

    A CUDA graph belongs to the thread that captured it, and a capture fails if another thread uses CUDA.
    WebGPU's sessions share one context, which is not safe for threads. With either, it makes every call.
    """
    # The garbage collector adds work too, at any line. An executor's lock would then deadlock.
    queue: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def serve() -> None:
        while True:
            queue.get()()

    threading.Thread(target=serve, name="device", daemon=True).start()
    return queue


def free_with(owner: object, release: Callable[[], object]) -> None:
    """Call `release` on the device's thread, once `owner` is gone."""
    weakref.finalize(owner, _work().put, release).atexit = False


class Meter:
    """Hears what a device does. This one keeps nothing."""

    def count_cpu(self, seconds: float) -> None:
        """Of the device's thread."""

    def count_batch(self, padding_rows: int, sent_bytes: int, fetched_bytes: int) -> None:
        pass


class Device:
    """Any thread may call its methods."""

    def __init__(self, backend: Backend, meter: Meter | None = None, one_thread: bool = False) -> None:
        """`one_thread` is for a process in which some model will capture graphs."""
        self.backend, self.meter = backend, meter or Meter()
        self._has_streams = backend.has_streams and not one_thread
        self._callers = threading.local()
        self._trials: list[Session] = []  # one, once it has passed
        free_with(self, self._trials.clear)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """On the device's thread. Raises only ModelError."""
        answer: Future[tuple[Result | ModelError, float]] = Future()

        def timed() -> None:
            began, cpu = time.perf_counter(), time.thread_time()
            outcome: Result | ModelError
            try:
                outcome = function(*arguments)
            except Exception as error:
                outcome = classified(error)
            if type(outcome) is ModelError and self._is_lost():
                outcome = DeviceLost(str(outcome))
            self.meter.count_cpu(time.thread_time() - cpu)
            answer.set_result((outcome, time.perf_counter() - began))

        _work().put(timed)
        outcome, seconds = answer.result()
        self._callers.seconds = self.seconds_used() + seconds
        if isinstance(outcome, ModelError):
            raise classified(outcome)  # a copy, since this frame and `outcome` would keep each other alive
        return outcome

    def compute(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """As `call`; but with streams, on the calling thread, so that its copies overlap another's work."""
        if not self._has_streams:
            return self.call(function, *arguments)
        try:
            return function(*arguments)
        except Exception as error:
            fault = classified(error)
        if type(fault) is ModelError and self.call(self._is_lost):
            raise DeviceLost(str(fault))
        raise classified(fault)

    def host_arrays(self, layouts: Sequence[tuple[tuple[int, ...], np.dtype[Any]]]) -> Tensors:
        """Of those shapes and types, in `Backend.host_memory`. The thread's next call reuses the memory."""
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in layouts]
        *starts, end = itertools.accumulate([size + -size % ALIGNMENT for size in sizes], initial=0)
        if len(getattr(self._callers, "block", ())) < end:
            self._callers.block = self.call(self.backend.host_memory, end + end // 4)
        return [
            np.ndarray(shape, dtype, self._callers.block, start)
            for (shape, dtype), start in zip(layouts, starts, strict=True)
        ]

    def seconds_used(self) -> float:
        """For which the calling thread has had the device's thread so far."""
        return float(getattr(self._callers, "seconds", 0))

    def fault(self) -> str | None:
        """Why the device cannot compute, with the remedy."""
        try:
            self.call(self._try_out)
        except OutOfMemory:
            return "its memory is full; stop whatever else is using it"
        except ModelError as error:
            return f"{error}; {self.backend.remedy(str(error))}"
        return None

    def _try_out(self) -> None:
        import onnx.parser

        source = onnx.parser.parse_model(TRIAL).SerializeToString()
        session = self.backend.open(source, SessionOptions(TRIAL_BYTES))
        _check(session)
        if self.backend.is_gpu:
            session.get_provider_graph_assignment_info()  # which every load asks for
            self.backend.host_memory(ALIGNMENT)
        self._trials[:] = [session]

    def _is_lost(self) -> bool:
        """An error's text does not say whether it has spoiled the device. Another trial does."""
        try:
            for trial in self._trials:
                _check(trial)
        except Exception as error:
            return not isinstance(classified(error), OutOfMemory)
        return False


def _check(trial: Session) -> None:
    answer = trial.run(None, TRIAL_INPUT)[0].item()
    if not abs(answer - TRIAL_ANSWER) < 1:
        raise ModelError(f"a trial computation gave {answer} in place of {TRIAL_ANSWER}")
