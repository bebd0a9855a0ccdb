"""Runs a model at a few fixed batch sizes, each with buffers of its own. A GPU plans anew for every shape."""

import bisect
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from playmesh.runtime.backend.model import Binding, Inputs, Model, Tensors

Result = TypeVar("Result")


def sizes(max_batch: int) -> list[int]:
    """Close together where padding costs time, and far apart where a call's fixed cost hides it."""
    return sorted({max(max_batch // divisor, 1) for divisor in (1, 2, 4, 16, 256)})


class DeviceThread:
    """Does a process's work on its device, one piece at a time.

    A CUDA graph belongs to the thread that captured it, and a capture fails if another thread uses CUDA.
    """

    def __init__(self, count_cpu: Callable[[float], object] = lambda _seconds: None) -> None:
        self._count_cpu = count_cpu
        # The garbage collector adds work too, at any line. An executor's lock would then deadlock.
        self._work: SimpleQueue[Callable[[], object]] = SimpleQueue()
        threading.Thread(target=self._serve, name="device", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._work.get()()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        answer: Future[Result] = Future()

        def timed() -> None:
            began = time.thread_time()
            try:
                answer.set_result(function(*arguments))
            except BaseException as error:
                answer.set_exception(error)
            self._count_cpu(time.thread_time() - began)

        self._work.put(timed)
        return answer.result()

    def free_with(self, owner: object, resources: list[Any]) -> None:
        """Empty `resources` on this thread, once `owner` is gone."""
        weakref.finalize(owner, self._work.put, resources.clear).atexit = False


class Padded:
    """Any thread may call `run`. It fills its own block of memory while the device runs another's batch."""

    def __init__(
        self,
        model_for: Callable[[int], Model],
        batch_sizes: Sequence[int],
        example: tuple[Inputs, Tensors],
        device: DeviceThread,
    ) -> None:
        """`model_for` gives the session for a size. `example` is valid inputs, and their outputs."""
        self._sizes, self._device, self._blocks = batch_sizes, device, threading.local()
        self._bindings: list[Binding] = []
        device.free_with(self, self._bindings)

        def bind(size: int) -> None:
            inputs = {name: array[:1].repeat(size, axis=0) for name, array in example[0].items()}
            outputs = [array[:1].repeat(size, axis=0) for array in example[1]]
            self._bindings.append(Binding(model_for(size), inputs, outputs, len(self._bindings) + 1))

        for size in batch_sizes:
            device.call(bind, size)

    def run(self, inputs: Inputs) -> Tensors:
        rows = len(next(iter(inputs.values())))
        index = bisect.bisect_left(self._sizes, rows)
        blocks: dict[str, NDArray[Any]] = vars(self._blocks).setdefault("by_name", {})
        filled = {}
        for name, array in inputs.items():
            if name not in blocks:
                blocks[name] = np.empty((self._sizes[-1], *array.shape[1:]), array.dtype)
            block = filled[name] = blocks[name][: self._sizes[index]]
            # Zeros are not valid input for every model, and an old row may be one that made it fail.
            block[:rows], block[rows:] = array, array[0]
        return self._device.call(self._bindings[index].run, filled, rows)
