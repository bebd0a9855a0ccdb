"""The inference service beside the real Triton server: same model, same clients, taking turns.

Also measures one-row latency under self-play, self-play against Triton, and the cost of swaps.
Run it with `make bench-serving`. Everything listens on loopback, and it ends by itself.
"""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import numpy as np
import tritonclient.grpc.aio as triton
import uvloop

from playmesh.config import resolve, sources
from playmesh.store.metric_files import SnapshotReader
from playmesh.tuning import trial_mesh
from playmesh.tuning.bench.command import REFERENCE
from playmesh.tuning.workload import Workload, fresh_model, real_positions
from playmesh_client import AsyncClient, Client

SECONDS, ROUNDS = 3, 3
SWAP_SECONDS, SWAP_STRETCH = 2, 4


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


async def calls_per_second(call, callers):
    async def keep_calling():
        count = 0
        while time.perf_counter() < began + SECONDS:
            await call()
            count += 1
        return count

    await asyncio.gather(*[call() for _ in range(callers)])
    began = time.perf_counter()
    return sum(await asyncio.gather(*[keep_calling() for _ in range(callers)])) / (
        time.perf_counter() - began
    )


async def through_tritonclient(address, callers, rows):
    tensor = triton.InferInput("rows", list(rows.shape), "UINT8").set_data_from_numpy(rows)
    async with triton.InferenceServerClient(address) as client:
        return len(rows) * await calls_per_second(lambda: client.infer("blob", [tensor]), callers)


async def through_our_client(address, callers, rows):
    async with AsyncClient(address) as client:
        return len(rows) * await calls_per_second(lambda: client.infer("blob", {"rows": rows}), callers)


def p99_ms(address, row):
    times = []
    with Client(address) as client:
        client.infer("blob", {"rows": row})
        for _ in range(500):
            began = time.perf_counter()
            client.infer("blob", {"rows": row})
            times.append(time.perf_counter() - began)
            time.sleep(0.002)
    return 1000 * np.percentile(times, 99)


@contextlib.contextmanager
def triton_server(python, model, address):
    command = [python, Path(__file__).with_name("triton_server.py"), model, address.rpartition(":")[2]]
    environment = {**os.environ, "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as server:
        if b"ready\n" not in server.stdout:
            sys.exit("Triton did not start")
        try:
            yield
        finally:
            server.communicate()


@contextlib.contextmanager
def swapping(models):
    """Publish the same file as a new version every SWAP_SECONDS."""
    done, data = threading.Event(), models.file("blob", 1).read_bytes()

    def keep_publishing():
        while True:
            models.publish("blob", models.versions("blob")[-1] + 1, data)
            if done.wait(SWAP_SECONDS):
                return

    thread = threading.Thread(target=keep_publishing)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def address_of(mesh):
    mesh.measure(0)
    while not (address := mesh.run.find_address("inference", ":0")):
        time.sleep(0.1)
    return address


def compare(ours, theirs, rows):
    print(f"{'rows/s through tritonclient':34}{'playmesh':>10}{'Triton':>10}{'ratio':>7}")
    for callers, size in ((1, 1), (64, 1), (4, 256)):
        pairs = [
            [uvloop.run(through_tritonclient(address, callers, rows[:size])) for address in (ours, theirs)]
            for _ in range(ROUNDS)
        ]
        first, second = map(median, zip(*pairs, strict=True))
        print(
            f"{f'{callers} caller(s) of {size} row(s)':34}"
            f"{first:10,.0f}{second:10,.0f}{median(a / b for a, b in pairs):7.1f}"
        )
    merged = median(asyncio.run(through_our_client(ours, 256, rows[:1])) for _ in range(ROUNDS))
    print(f"256 one-row callers through playmesh_client, on plain asyncio: {merged:,.0f} rows/s")


def under_selfplay(workload, rows):
    with trial_mesh.started(workload) as probe:
        probe.warm_up()
        address, run = address_of(probe), probe.run
        print(
            "p99 of a one-row call under self-play: "
            f"{median(p99_ms(address, rows[:1]) for _ in range(ROUNDS)):.1f} ms"
        )
        ratios = []
        for _ in range(2 * ROUNDS):
            steady = probe.measure(SWAP_STRETCH).evaluations_per_second
            with swapping(run.models):
                ratios.append(probe.measure(SWAP_STRETCH).evaluations_per_second / steady)
        totals = SnapshotReader(run.metrics).totals()
    print(
        f"a swap every {SWAP_SECONDS} s: {median(ratios):.1%} of steady throughput "
        f"({min(ratios):.0%} to {max(ratios):.0%}), "
        f"{totals.get('playmesh_model_loads_total') - 1:.0f} swaps, "
        f"{totals.get('playmesh_inference_errors_total'):.0f} failed requests"
    )


def main(triton_python):
    with tempfile.TemporaryDirectory(prefix="playmesh-bench-") as folder:
        settings, theirs = resolve.without_run(sources.Options()), free_address()
        game, file = settings.game.create(), Path(folder, "model.onnx")
        file.write_bytes(fresh_model(game, REFERENCE["network.name"], 0, Path(folder)))
        workload, rows = (
            Workload(settings.flat() | REFERENCE, file.read_bytes()),
            game.encode(real_positions(game)[:256]),
        )
        with triton_server(triton_python, file, theirs):
            with trial_mesh.started(workload, ["inference"]) as mesh:
                ours = address_of(mesh)
                with Client(ours) as one, Client(theirs) as other:
                    expected, got = (
                        client.infer("blob", {"rows": rows}).outputs["value"] for client in (one, other)
                    )
                np.testing.assert_allclose(got, expected, atol=1e-5)
                compare(ours, theirs, rows)
            with trial_mesh.started(workload, ["selfplay"]) as mesh:
                mesh.run.record_address("inference-0", theirs)
                mesh.warm_up()
                print(
                    f"self-play against Triton: {mesh.measure(2 * SECONDS).games_per_minute:,.0f} games/min"
                )
        under_selfplay(workload, rows)


if __name__ == "__main__":
    main(sys.argv[1])
