import asyncio
import contextlib
import math
import socket
import subprocess
import sys

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from grpc import StatusCode
from hypothesis import given
from hypothesis import strategies as st

from playmesh.store.models import ModelRepository
from playmesh_client import AsyncClient, Client, RequestError, _raw
from playmesh_client.v1.inference_pb2 import ModelInferRequest
from support.meshes import ROOT
from support.models import LOOKUP, allow_batching, serve


@pytest.fixture
async def server(tmp_path):
    ModelRepository(tmp_path).publish("lookup", 1, LOOKUP)
    allow_batching(tmp_path, "lookup")
    async with serve(tmp_path) as server:
        yield server


def look_up(client, *indexes, **options):
    return client.infer("lookup", {"x": np.array(indexes)}, **options)


async def test_one_row_calls_travel_in_blocks_and_get_their_own_rows(server):
    async with AsyncClient(server.address, timeout=math.inf) as client:
        results = await asyncio.gather(*[look_up(client, n % 3) for n in range(300)])
    assert [result.outputs["y"].tolist() for result in results] == [[10], [20], [30]] * 100
    assert server.metric("playmesh_inference_request_seconds_count") == 3


async def test_a_bad_or_cancelled_call_leaves_its_block_mates_alone(server):
    async with AsyncClient(server.address) as client:
        calls = [
            asyncio.create_task(look_up(client, *rows)) for rows in ([0], [1, 2], [99], [1], [0.5], [], [2])
        ]
        await asyncio.sleep(0)
        calls[3].cancel()
        first, second, fails, cancelled, mistyped, empty, last = await asyncio.gather(
            *calls, return_exceptions=True
        )
    assert [result.outputs["y"].tolist() for result in (first, second, last)] == [[10], [20, 30], [30]]
    assert isinstance(cancelled, asyncio.CancelledError)
    for error, cause in ((fails, "the model failed"), (mistyped, "INT64"), (empty, "input x")):
        assert error.code == StatusCode.INVALID_ARGUMENT and cause in error.message


async def test_an_asyncio_client_may_be_made_before_its_loop_starts(server):
    def program():
        client = AsyncClient(server.address)

        async def main():
            async with client:
                return await look_up(client, 2)

        return asyncio.run(main())

    assert (await asyncio.to_thread(program)).outputs["y"].item() == 30


async def test_an_oversized_call_is_refused_before_it_is_sent(server):
    async with AsyncClient(server.address) as client:
        with pytest.raises(RequestError, match=r"RESOURCE_EXHAUSTED.*over the limit"):
            await client.infer("lookup", {"x": np.zeros(5_000_000, np.int64)})


async def test_closing_fails_calls_in_flight_and_later_ones(tmp_path):
    async with serve(tmp_path, own_model="lookup") as server:
        client = AsyncClient(server.address)
        waiting = asyncio.create_task(look_up(client, 0))
        await asyncio.sleep(0.1)
        await client.close()
        for call in (waiting, look_up(client, 0)):
            with pytest.raises(RequestError, match="the client was closed"):
                await call


async def test_both_clients_wait_for_a_runs_first_model(tmp_path):
    async with serve(tmp_path, own_model="lookup") as server, AsyncClient(server.address) as for_asyncio:
        with Client(server.address) as blocking:
            with pytest.raises(RequestError, match=r"not yet published|no answer"):
                await asyncio.to_thread(look_up, blocking, 1, timeout=0.1)
            calls = asyncio.gather(asyncio.to_thread(look_up, blocking, 1), look_up(for_asyncio, 1))
            await asyncio.sleep(0.1)
            ModelRepository(tmp_path).publish("lookup", 5, LOOKUP)
            assert [(result.version, result.outputs["y"].item()) for result in await calls] == [(5, 20)] * 2


@pytest.mark.slow
def test_the_client_installs_alone(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    python = tmp_path / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run(
        [
            *pip,
            "install",
            "--quiet",
            "--no-compile",
            "-c",
            ROOT / "deploy" / "constraints.txt",
            ROOT / "clients",
        ],
        check=True,
    )
    installed = subprocess.run(
        [*pip, "list", "--format=freeze"], capture_output=True, text=True
    ).stdout.lower()
    assert {line.partition("==")[0].replace("_", "-") for line in installed.split()} == {
        "grpcio", "numpy", "playmesh-client", "protobuf", "typing-extensions",
    }  # fmt: skip
    subprocess.run([python, "-I", "-c", "from playmesh_client import *; Client().close()"], check=True)


async def test_closing_the_client_fails_a_waiting_call_and_does_not_cancel_its_caller():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = AsyncClient(f"127.0.0.1:{silent.getsockname()[1]}")
        waiting = asyncio.create_task(client.is_ready())
        await asyncio.sleep(0.05)
        await client.close()
        with pytest.raises(RequestError, match="closed"):
            await waiting


@given(
    st.lists(st.sampled_from([0, 1, 127, 128, 2**14, 2**21]), max_size=3),
    st.integers(0, 99),
    st.binary(max_size=3),
)
def test_contents_are_attached_and_detached_as_protobuf_would(sizes, place, noise):
    def parsed(data, contents=()):
        with contextlib.suppress(DecodeError):
            message = ModelInferRequest.FromString(data)
            message.raw_input_contents.extend(map(bytes, contents))
            return message

    request, contents = (
        ModelInferRequest(model_name="m", id="x" * 200),
        [bytes([n]) * s for n, s in enumerate(sizes)],
    )
    data = _raw.attach(request, contents)
    request.raw_input_contents.extend(contents)
    assert parsed(data) == request == parsed(*_raw.detach(data))
    assert bool(_raw.detach(data)[1]) == (len(data) >= _raw.WORTHWHILE_BYTES)
    for spoiled in (
        data[:place] + noise + data[place + 1 :],
        data[:206] + noise + data[207:],
        data + noise,
        data[:-1],
    ):
        assert parsed(spoiled) == parsed(*_raw.detach(spoiled))
