import asyncio
import contextlib
import gc
import mmap
import os
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

from playmesh.inference import rpc, shared
from playmesh.store.models import ModelRepository
from playmesh_client import AsyncClient, _tensors
from playmesh_client._shared import LEAST_BYTES, Region
from playmesh_client._wire import INFERENCE_SERVICE, SHARED_BYTES, SHARED_MEMORY, SHARED_OFFSET, SHARED_REGION
from playmesh_client.v1.inference_pb2 import ModelInferRequest, ModelStreamInferResponse
from support.models import allow_batching, serve, times, until


@pytest.fixture
def repository(tmp_path):
    ModelRepository(tmp_path).publish("double", 1, times(2))
    allow_batching(tmp_path, "double")
    return tmp_path


@pytest.fixture
def views(monkeypatch):
    """The sizes of the inputs that the service has read from shared memory."""
    sizes, view = [], shared.Region.view
    monkeypatch.setattr(shared.Region, "view", lambda *given: sizes.append(len(v := view(*given))) or v)
    return sizes


async def doubles(client, *counts):
    rng = np.random.default_rng(0)
    arrays = [rng.random((count, 2), np.float32) for count in counts]
    for array in arrays[::2]:
        array.flags.writeable = False
    results = await asyncio.gather(*[client.infer("double", {"x": array}) for array in arrays])
    return all((result.outputs["y"] == 2 * x).all() for result, x in zip(results, arrays, strict=True))


async def test_large_inputs_are_shared_until_the_region_is_full_and_its_room_is_used_again(repository, views):
    async with serve(repository) as server, AsyncClient(server.address) as client:
        assert await doubles(client, 1) and not views
        for _ in range(3):
            assert await doubles(client, 1_000_000, 3000, 200, 1_000_000, 9001)
        assert views == [8_000_000, 24_000, 8_000_000, 72_008] * 3
        views.clear()
        assert await doubles(client, *[1_000_000] * 8) and len(views) >= 4


async def test_a_restarted_service_offers_new_memory_and_the_old_is_freed(repository, views, request):
    gc.disable()  # which must not be needed
    request.addfinalizer(gc.enable)

    def regions():
        paths = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
        return {os.readlink(p) for p in paths if os.path.exists(p) and SHARED_MEMORY in os.readlink(p)}

    earlier = regions()
    async with contextlib.AsyncExitStack() as stack:
        async with serve(repository) as server:
            client = await stack.enter_async_context(AsyncClient(server.address))
            assert await doubles(client, 1) and await doubles(client, 5000)
            (first,) = regions() - earlier
        waiting = asyncio.create_task(doubles(client, 6000))
        async with serve(repository, address=server.address):
            assert await waiting and await doubles(client, 7000)
            assert (views[0], views[-1]) == (40_000, 56_000)
            await until(lambda: first not in regions())


@pytest.mark.parametrize("lacking", ["room", "memfd_create"])
async def test_with_no_region_to_be_had_inputs_travel_in_the_messages(
    repository, views, monkeypatch, lacking
):
    if lacking == "room":
        monkeypatch.setattr(rpc, "MAX_REGIONS", 0)
    else:
        monkeypatch.delattr(os, lacking)
    async with serve(repository) as server, AsyncClient(server.address) as client:
        assert await doubles(client, 1) and await doubles(client, 5000) and not views


@contextlib.asynccontextmanager
async def by_hand(address, asks=True):
    """A stream that follows the manual."""
    async with grpc.aio.insecure_channel(address) as channel:
        path = f"/{INFERENCE_SERVICE}/ModelStreamInfer"
        stream = channel.stream_stream(
            path, ModelInferRequest.SerializeToString, ModelStreamInferResponse.FromString
        )(metadata=[(SHARED_MEMORY, "1")] * asks)
        own = SimpleNamespace(name="")
        if asks:
            pid, number, _ = (await stream.initial_metadata())[SHARED_MEMORY].split("/")
            own.path = f"/proc/{pid}/fd/{number}"
            with open(own.path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
                own.name, memory[64:72] = memory[:32].decode(), np.float32([1, 2]).tobytes()

        async def ask(name=own.name, offset=64, size=8, raw=()):
            request = _tensors.request("double", None, 0, (("x", np.dtype("f4"), (2,)),), 1, raw)
            given = request.inputs[0].parameters
            given[SHARED_REGION].string_param = name
            given[SHARED_OFFSET].int64_param, given[SHARED_BYTES].int64_param = offset, size
            await stream.write(request)
            answer = await stream.read()
            return answer.error_message or _tensors.unpack(answer.infer_response).outputs["y"].tolist()

        own.ask = ask
        yield own


async def test_a_caller_can_name_only_its_own_streams_memory_and_cannot_shrink_it(repository):
    async with (
        serve(repository) as server,
        by_hand(server.address) as one,
        by_hand(server.address) as other,
        by_hand(server.address, asks=False) as plain,
    ):
        for name in (other.name, "", one.path, str(repository / "double/1/model.onnx"), "é"):
            assert "does not name this stream's" in await one.ask(name)
        assert "only for a stream that was offered it" in await plain.ask(one.name)
        assert "ends beyond" in await one.ask(offset=shared.REGION_BYTES - 4)
        assert "0 or more" in await one.ask(offset=-8)
        assert "needs 8 bytes, not 12" in await one.ask(size=12)
        assert "all in shared memory, or none" in await one.ask(raw=[bytes(8)])
        with pytest.raises(PermissionError):
            os.truncate(one.path, 0)
        assert await one.ask() == [[2, 4]]


def test_a_client_takes_up_no_offer_of_anything_but_a_region(tmp_path):
    real = shared.Region()
    pid, number, label = real.offer.split("/")
    with (tmp_path / f"memfd:{SHARED_MEMORY}-{label}").open("w+b") as file:
        file.truncate(4 * LEAST_BYTES)
        offers = (
            f"{pid}/{file.fileno()}/{label}",
            f"{pid}/{number}/00",
            f"{pid}/99999/{label}",
            "../1/a",
            None,
        )
        assert [Region.offered(offer) for offer in offers] == [None] * 5
    assert Region.offered(real.offer)
    real.close()
