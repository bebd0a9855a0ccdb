"""A process's device: the thread that does all of its work, and the trial that shows whether it works."""

import functools
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from playmesh.backends.base import Backend, Session, SessionOptions
from playmesh.backends.cpu import Cpu
from playmesh.backends.errors import DeviceLost, ModelError, OutOfMemory, classified
from playmesh.backends.providers import PROVIDERS
from playmesh.hardware.gpus import Gpu

Result = TypeVar("Result")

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
    """For the one thread of the process that touches a device.

    A CUDA graph belongs to the thread that captured it, and a capture fails if another thread uses CUDA.
    WebGPU's sessions share one context, which is not safe for threads.
    """
    # The garbage collector adds work too, at any line. An executor's lock would then deadlock.
    queue: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def serve() -> None:
        while True:
            queue.get()()

    threading.Thread(target=serve, name="device", daemon=True).start()
    return queue


class Device:
    """Any thread may call its methods."""

    def __init__(
        self, backend: Backend, count_cpu: Callable[[float], object] = lambda _seconds: None
    ) -> None:
        self.backend, self._count_cpu = backend, count_cpu
        self._work, self._callers = _work(), threading.local()
        self._trials: list[Session] = []  # one, once it has passed
        self.free_with(self, self._trials.clear)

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
            self._count_cpu(time.thread_time() - cpu)
            answer.set_result((outcome, time.perf_counter() - began))

        self._work.put(timed)
        outcome, seconds = answer.result()
        self._callers.seconds = self.seconds_used() + seconds
        if isinstance(outcome, ModelError):
            raise classified(outcome)  # a copy, since this frame and `outcome` would keep each other alive
        return outcome

    def seconds_used(self) -> float:
        """The device's time that the calling thread has had so far."""
        return float(getattr(self._callers, "seconds", 0))

    def free_with(self, owner: object, release: Callable[[], object]) -> None:
        """Call `release` on the device's thread, once `owner` is gone."""
        weakref.finalize(owner, self._work.put, release).atexit = False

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
