"""How the threads that do the heavy work share the cores with everything else."""

import contextlib
import os
import sys

STREAK = 8  # calls in a row, with no wait between them, after which a worker keeps to one core


class CpuAffinity:
    """A worker's place on the cores. Make and use it on the worker's own thread.

    Linux leaves two busy workers on one core while another idles between the callers' turns. So with a worker
    for each core, a busy one keeps to its own. One that has had to wait may wake wherever there is room.
    """

    def __init__(self, number: int, workers: int, niceness: int) -> None:
        self._streak, self._all, self._own = 0, set[int](), set[int]()
        if sys.platform == "linux":
            os.nice(niceness)
            if len(cpus := os.sched_getaffinity(0)) == workers:
                self._all, self._own = cpus, {sorted(cpus)[number]}

    def working(self) -> None:
        self._streak += 1
        if self._streak == STREAK:
            self._keep_to(self._own)

    def waiting(self) -> None:
        if self._streak >= STREAK:
            self._keep_to(self._all)
        self._streak = 0

    def _keep_to(self, cpus: set[int]) -> None:
        if cpus:
            with contextlib.suppress(OSError):  # the process may have lost the core since
                os.sched_setaffinity(0, cpus)
