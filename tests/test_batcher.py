"""The model is held still and released, so that nothing here depends on timing."""

import asyncio
import contextlib
import math
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from grpc import StatusCode

from playmesh.backends.errors import ModelError, OutOfMemory
from playmesh.clock import cpu_seconds
from playmesh.hardware.affinity import STREAK, CpuAffinity
from playmesh.inference.batcher import JOB_OVERHEAD_BYTES, Batcher, Job, QueueLimits
from playmesh.inference.metrics import InferenceMetrics
from playmesh_client import RequestError
from support.models import until


class HeldModel:
    """Negates its rows, refuses 13, and does nothing until released."""

    def __init__(self, max_batch):
        self.batches, self.released, self.max_batch, self.fits = [], threading.Event(), max_batch, math.inf

    def shrink(self, failed_rows):
        self.max_batch = min(self.max_batch, failed_rows // 2)

    def run(self, inputs):
        self.batches.append(inputs["x"][:, 0].tolist())
        self.released.wait()
        if len(inputs["x"]) > self.fits and inputs["x"].any():
            raise OutOfMemory
        if 13 in inputs["x"]:
            raise ModelError("unlucky")
        return [-inputs["x"]]


@contextlib.asynccontextmanager
async def busy_batcher(max_batch=8, queue_bytes=10**6, max_wait=0):
    """Yields `send` and the model, whose one worker is held on a first request."""
    model = HeldModel(max_batch)
    with Batcher(QueueLimits(queue_bytes, max_wait), InferenceMetrics()).running() as batcher:
        working = asyncio.create_task(batcher.work(1))

        def send(*rows, low=False, deadline=math.inf, width=1):
            job = Job(model, {"x": np.array(rows)[:, None].repeat(width, 1)}, deadline)
            batcher.submit(job, low)
            return job.answer

        send(*[0] * max_batch)
        await until(lambda: model.batches)
        model.batches.clear()
        try:
            yield send, model
        finally:
            working.cancel()
            model.released.set()


async def release(model, *answers):
    model.released.set()
    results = await asyncio.gather(*answers, return_exceptions=True)
    return [r.code if isinstance(r, RequestError) else r[0][:, 0].tolist() for r in results]


async def test_waiting_requests_share_one_call_and_get_their_own_rows():
    async with busy_batcher() as (send, model):
        assert await release(model, send(1), send(2, 3, 4), send(5, 6)) == [[-1], [-2, -3, -4], [-5, -6]]
        assert model.batches == [[1, 2, 3, 4, 5, 6]]


async def test_a_lone_request_does_not_wait_for_a_batch_to_fill():
    async with busy_batcher() as (send, model):
        assert await release(model, send(1)) == [[-1]]


async def test_with_waiting_on_a_full_batch_goes_at_once():
    async with busy_batcher(max_batch=2, max_wait=1000) as (send, model):
        model.released.set()
        first = send(1)
        await asyncio.sleep(0.05)
        assert await release(model, first, send(2)) == [[-1], [-2]]
        assert model.batches == [[1, 2]]


@pytest.mark.parametrize(
    ("shares_out", "rows", "sizes"), [(True, 12, [6, 6]), (True, 7, [7]), (False, 12, [12])]
)
async def test_idle_cores_share_a_request_that_is_worth_it(shares_out, rows, sizes):
    model = HeldModel(16)
    with Batcher(QueueLimits(10**6), InferenceMetrics()).running() as batcher:
        working = asyncio.create_task(batcher.work(2, shares_out))
        await until(lambda: batcher._idle == 2)
        batcher.submit(job := Job(model, {"x": np.arange(rows)[:, None]}, math.inf))
        assert await release(model, job.answer) == [[-row for row in range(rows)]]
        working.cancel()
    assert [len(batch) for batch in model.batches] == sizes


async def test_a_large_request_is_split_and_put_together_again():
    async with busy_batcher(max_batch=3) as (send, model):
        assert await release(model, send(1, 2, 3, 4, 5, 6, 7), send(8)) == [
            [-1, -2, -3, -4, -5, -6, -7],
            [-8],
        ]
        assert model.batches == [[1, 2, 3], [4, 5, 6], [7, 8]]


async def test_only_requests_of_the_same_width_share_a_call():
    async with busy_batcher() as (send, model):
        await release(model, send(1), send(2, width=2), send(3), send(4, width=2))
        assert model.batches == [[1, 3], [2, 4]]


async def test_requests_for_different_numbers_of_columns_share_a_call_and_get_their_own():
    class Picking(HeldModel):
        def run(self, inputs):
            return [super().run(inputs)[0] * (10 + inputs["y:columns"])]

    with Batcher(QueueLimits(10**6), InferenceMetrics()).running() as batcher:
        model, asked = Picking(8), [(1, [4, 2, 7]), (2, [5])]
        jobs = [
            Job(model, {"x": np.array([[x]]), "y:columns": np.array([wanted])}, math.inf, {0: "y:columns"})
            for x, wanted in asked
        ]
        for job in jobs:
            batcher.submit(job)
        model.released.set()
        working = asyncio.create_task(batcher.work(1))
        assert [(await job.answer)[0].tolist() for job in jobs] == [[[-14, -12, -17]], [[-30]]]
        assert model.batches == [[1, 2]]
        working.cancel()


async def test_low_priority_gives_way_but_does_not_starve():
    async with busy_batcher(max_batch=1) as (send, model):
        await release(model, send(101, low=True), send(102, low=True), *[send(n) for n in range(1, 8)])
        assert [row for (row,) in model.batches] == [1, 2, 101, 3, 4, 5, 102, 6, 7]


async def test_expired_and_cancelled_work_never_reaches_the_model():
    async with busy_batcher() as (send, model):
        send(1).cancel()
        assert await release(model, send(2, deadline=0), send(3)) == [StatusCode.DEADLINE_EXCEEDED, [-3]]
        assert model.batches == [[3]]


async def test_a_full_queue_refuses_at_once_and_only_its_own_priority():
    async with busy_batcher(queue_bytes=2 * JOB_OVERHEAD_BYTES + 100) as (send, model):
        queued = [send(1, low=True), send(2, low=True)]
        with pytest.raises(RequestError, match="RESOURCE_EXHAUSTED"):
            send(3, low=True)
        assert await release(model, *queued, send(4)) == [[-1], [-2], [-4]]
        assert await release(model, send(5, low=True), send(6, low=True)) == [[-5], [-6]]


async def test_a_row_that_breaks_the_model_fails_alone():
    async with busy_batcher() as (send, model):
        answers = await release(model, send(1), send(2), send(13, 3), send(4))
        assert answers == [[-1], [-2], StatusCode.INVALID_ARGUMENT, [-4]]


async def test_lack_of_memory_halves_the_batch_and_fails_no_request():
    async with busy_batcher() as (send, model):
        model.fits = 2
        assert await release(model, send(1, 2, 3), send(4, 5, 6, 7, 8)) == [
            [-1, -2, -3],
            [-4, -5, -6, -7, -8],
        ]
        model.batches.clear()
        await release(model, send(1, 2, 3))
        assert model.batches == [[1, 2], [3]]
        model.fits = 0
        assert await release(model, send(1)) == [StatusCode.RESOURCE_EXHAUSTED]


@pytest.mark.parametrize("spare", [0, 1])
def test_a_busy_worker_keeps_to_a_core_only_if_each_core_has_one(spare):
    def sit():
        seat, seen = CpuAffinity(0, len(cpus) + spare, 5), []
        for act in [seat.working] * STREAK + [seat.waiting]:
            act()
            seen.append(os.sched_getaffinity(0))
        return seen

    cpus = os.sched_getaffinity(0)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(sit).result() == [cpus] * (STREAK - 1) + [cpus if spare else {min(cpus)}, cpus]


def test_the_workers_clock_is_the_threads_cpu_time():
    assert time.thread_time() - 1e-6 <= cpu_seconds() <= time.thread_time() + 1e-6
