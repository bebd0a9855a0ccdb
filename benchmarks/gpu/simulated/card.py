"""A card that is not there. It takes one batch at a time, and answers after the time that is stated for it.

Its answers are computed on the CPU meanwhile, so the model must cost almost nothing. With streams, as under
CUDA, a batch can be queued while another runs; without, as under WebGPU, one thread makes every call.
"""

import json
import os
import threading
import time

import numpy as np

from playmesh.backends.cpu import Cpu
from playmesh.hardware.gpus import Gpu, Survey

STATED = json.loads(os.environ["SIMULATED_CARD"])


def survey():
    return Survey((Gpu("simulated:0", "", "simulated", "simulated card", 8 * 2**30, None, "software"),))


class Card(Cpu):
    is_gpu, has_streams = True, STATED["streams"]

    def __init__(self, _gpu):
        self._lock = threading.Lock()
        # When it will be free; and its totals of busy seconds, rows, and bytes sent back.
        self._record = np.memmap(STATED["record"], np.float64, "r+")

    def open(self, source, options):
        return _Session(self, super().open(source, options))

    def compute(self, rows, run):
        """`run` returns its answer, and the bytes in it."""
        seconds = STATED["call_seconds"] + rows * STATED["row_seconds"]
        with self._lock:
            self._record[0] = done = max(self._record[0], time.monotonic()) + seconds
            self._record[1:3] += seconds, rows
        answer, size = run()
        with self._lock:
            self._record[3] += size
        time.sleep(max(done - time.monotonic(), 0))
        return answer


class _Session:
    def __init__(self, card, session):
        self._card, self._session = card, session

    def __getattr__(self, name):
        return getattr(self._session, name)

    def get_provider_graph_assignment_info(self):
        return []

    def run(self, names, inputs):
        def counted():
            outputs = self._session.run(names, inputs)
            return outputs, sum(output.nbytes for output in outputs)

        return self._card.compute(len(next(iter(inputs.values()))), counted)

    def run_with_iobinding(self, binding, options):
        outputs = binding.get_outputs()
        size = sum(output.tensor_size_in_bytes() for output in outputs)
        self._card.compute(outputs[0].shape()[0], lambda: (self._session.run_with_iobinding(binding), size))
