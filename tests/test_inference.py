"""The real service, over real gRPC, on real ONNX Runtime."""

import asyncio
import contextlib
import itertools
import socket
import threading
from types import SimpleNamespace

import grpc
import numpy as np
import onnx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client import Counter

from playmesh.backends.model import Model
from playmesh.config.settings import SecuritySettings
from playmesh.errors import PlaymeshError
from playmesh.games.blob.game import Blob
from playmesh.hardware.placement import Allocation
from playmesh.models.local import SIZE
from playmesh.networks import build
from playmesh.rpc import server as grpc_server
from playmesh.store.models import ModelRepository
from playmesh.trainer.publisher import Publisher
from playmesh_client import AsyncClient, RequestError
from playmesh_client._wire import CHANNEL_OPTIONS
from playmesh_client.v1.inference_pb2 import DESCRIPTOR
from support.cards import StandInCuda, hardware
from support.models import allow_batching, model, serve, times, until

X = {"x": np.array([[1, 2]], np.float32)}


@pytest.fixture
def repository(tmp_path):
    repository = ModelRepository(tmp_path)
    repository.publish("m", 1, times(1))
    allow_batching(tmp_path, "m")
    return repository


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


async def test_callers_of_1_3_and_2_rows_each_get_what_onnx_runtime_gives(tmp_path):
    game, repository = Blob(), ModelRepository(tmp_path)
    network = build.create("blobnet-small", game)
    Publisher(game, network, repository).publish(network.state_dict())
    blocks = np.split(game.encode(game.start(6, np.random.default_rng(0))), [1, 4])

    async def call(rows):
        async with AsyncClient(server.address) as client:
            return await client.infer("blob", {"rows": rows})

    async with serve(tmp_path, max_batch=6, max_wait_ms=1000) as server:
        results = await asyncio.gather(*map(call, blocks))
    assert server.metric("playmesh_inference_batch_size_count") == 1
    assert server.metric("playmesh_inference_batch_size_sum") == 6
    for rows, result in zip(blocks, results, strict=True):
        policy, value = Model(repository.file("blob", 1)).run({"rows": rows})
        np.testing.assert_allclose(result.outputs["policy"], policy, atol=1e-5)
        np.testing.assert_allclose(result.outputs["value"], value, atol=1e-5)


@pytest.mark.parametrize(("name", "is_spared"), [("blob-towers", True), ("blobnet-small", False)])
async def test_a_call_for_the_policy_alone_is_spared_a_large_critic(tmp_path, name, is_spared):
    game, repository = Blob(), ModelRepository(tmp_path)
    network = build.create(name, game)
    Publisher(game, network, repository).publish(network.state_dict())
    rows = {"rows": game.encode(game.start(6, np.random.default_rng(0)))}
    policy, value = Model(repository.file("blob", 1)).run(rows)
    async with serve(tmp_path, own_model="blob") as server, AsyncClient(server.address) as client:
        served = server.catalog.current["blob"]
        actor, spared = served.actor, []
        served.actor = actor and (lambda inputs: spared.append(answer := actor(inputs)) or answer)
        asked = (["policy"], [], ["value"])
        alone, both, other = await asyncio.gather(*(client.infer("blob", rows, outputs=o) for o in asked))
    assert [list(result.outputs) for result in (alone, both, other)] == [
        ["policy"],
        ["policy", "value"],
        ["value"],
    ]
    np.testing.assert_allclose(alone.outputs["policy"], policy, atol=1e-5)
    np.testing.assert_allclose(other.outputs["value"], value, atol=1e-5)
    assert [*map(len, spared)] == [1] * is_spared


async def test_the_client_waits_for_the_server_and_rides_out_a_restart(repository):
    address = free_address()
    async with AsyncClient(address) as client:
        for _ in range(2):
            early = asyncio.create_task(client.infer("m", X))
            await asyncio.sleep(0.1)
            assert not early.done()
            async with serve(repository.root, address=address):
                assert (await early).outputs["y"].tolist() == [[1, 2]]


async def test_a_call_ends_at_its_deadline_and_the_client_goes_on(repository):
    address = free_address()
    async with AsyncClient(address) as client:
        with pytest.raises(RequestError, match=f"DEADLINE_EXCEEDED: no answer from {address}"):
            await client.infer("m", X, timeout=0.05)
        async with serve(repository.root, address=address) as server:
            assert (await client.infer("m", X)).version == 1
            assert server.metric("playmesh_inference_batch_size_sum") == 1


async def test_health_says_serving_only_once_there_is_a_model(tmp_path):
    async with (
        serve(tmp_path) as server,
        grpc.aio.insecure_channel(server.address, CHANNEL_OPTIONS) as channel,
    ):
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert (await watch.read()).status == health_pb2.HealthCheckResponse.NOT_SERVING
        ModelRepository(tmp_path).publish("m", 1, times(1))
        assert (await watch.read()).status == health_pb2.HealthCheckResponse.SERVING


async def test_a_port_in_use_says_so(repository):
    async with serve(repository.root) as first:
        with pytest.raises(PlaymeshError, match=r"inference\.address: port \d+ is already in use"):
            async with serve(repository.root, address=first.address):
                pass


async def test_swaps_under_load_fail_no_request_and_mix_no_versions(repository):
    rows, seen = np.ones((50, 2), np.float32), set()

    async def keep_calling():
        while 5 not in seen:
            result = await client.infer("m", {"x": rows})
            assert (result.outputs["y"] == result.version).all()
            seen.add(result.version)

    async def keep_publishing():
        for version in range(2, 6):
            await until(lambda: version - 1 in seen)  # noqa: B023
            repository.publish("m", version, times(version))

    async with serve(repository.root, max_batch=8) as server, AsyncClient(server.address) as client:
        await asyncio.gather(keep_publishing(), *[keep_calling() for _ in range(4)])
    assert seen == {1, 2, 3, 4, 5}


async def test_every_swap_is_loaded_by_the_same_thread(repository, monkeypatch):
    together, threads = threading.Barrier(4), []
    await asyncio.gather(*[asyncio.to_thread(together.wait) for _ in range(4)])  # asyncio now has four
    async with serve(repository.root) as server:
        load = server.catalog.loader.load

        def noted(*arguments):
            threads.append(threading.get_ident())
            return load(*arguments)

        monkeypatch.setattr(server.catalog.loader, "load", noted)
        for version in range(2, 6):
            repository.publish("m", version, times(version))
            await until(lambda: server.catalog.current["m"].version == version)  # noqa: B023
    assert threads == threads[:1] * 4


async def test_a_dear_swap_delays_the_next_unless_it_brought_a_new_size(repository, monkeypatch):
    def sized(version, size):
        graph = onnx.load_from_string(times(version))
        onnx.helper.set_model_props(graph, {SIZE: size})
        return graph.SerializeToString()

    async with serve(repository.root, own_model="m") as server:
        monkeypatch.setattr(server.catalog.loader, "serving_seconds_taken", itertools.count().__next__)
        for version, served in (2, 2), (3, 3), (4, 3):
            repository.publish("m", version, sized(version, "grown"))
            await server.catalog.poll()
            assert server.catalog.current["m"].version == served


async def test_a_restart_serves_the_newest_version_and_never_the_first(repository, caplog):
    repository.publish("m", 2, times(2))
    repository.file("m", 3).parent.mkdir()
    with caplog.at_level("INFO"):
        async with serve(repository.root, own_model="m"):
            assert [m for m in caplog.messages if "serving" in m] == ["serving m version 2"]
            assert "refused m version 3" in caplog.text


BAD_MODELS = {
    "truncated": (times(2)[:-9], "Protobuf"),
    "fixed batch": (times(2, "4, 2"), "callers expect"),
    "wrong width": (times(2, "n, 3"), "callers expect"),
    "hidden fixed batch": (
        model(
            "(float[n, 2] x) => (float[n, 2] y)",
            "k = Constant<value = float[3, 1] {1, 1, 1}>() y = Mul(x, k)",
        ),
        "",
    ),
    "not finite": (model("(float[n, 2] x) => (float[n, 2] y)", "y = Div(x, x)"), "not finite"),
}


@pytest.mark.parametrize(("bad", "cause"), BAD_MODELS.values(), ids=BAD_MODELS)
async def test_a_bad_version_is_refused_once_and_the_next_good_one_loads(repository, bad, cause, caplog):
    repository.publish("m", 2, bad)
    async with serve(repository.root, own_model="m") as server, AsyncClient(server.address) as client:
        server.catalog.refresh()
        assert (await client.infer("m", X)).version == 1
        assert server.metric("playmesh_model_loads_total", {"result": "refused"}) == 1
        assert "refused m version 2" in caplog.text and cause in caplog.text
        repository.publish("m", 3, times(3))
        await until(lambda: server.metric("playmesh_model_version") == 3)
        assert (await client.infer("m", X)).outputs["y"].tolist() == [[3, 6]]


async def test_padding_is_not_counted_as_rows(repository):
    async with serve(repository.root, padding="true") as server, AsyncClient(server.address) as client:
        rows = np.arange(34, dtype=np.float32).reshape(17, 2)
        assert (await client.infer("m", {"x": rows})).outputs["y"].tolist() == rows.tolist()
    assert server.metric("playmesh_inference_batch_size_sum") == 17
    assert server.metric("playmesh_inference_option", {"option": "padding"}) == 1


async def test_a_cuda_error_ends_the_service_and_blames_no_caller(repository, monkeypatch):
    def lost(_cuda, _rows):
        raise Exception("CUDA failure 700: an illegal memory access was encountered")

    cuda, allocation = StandInCuda(monkeypatch), Allocation(2, hardware(1).survey.gpus[0], 2**30)
    async with (
        serve(repository.root, allocation=allocation, device="cuda:0") as server,
        AsyncClient(server.address) as client,
    ):
        assert (await client.infer("m", X)).outputs["y"].tolist() == [[1, 2]]
        cuda.fault = lost
        with pytest.raises(RequestError, match="DEADLINE_EXCEEDED"):
            await client.infer("m", X, timeout=0.2)
        with pytest.raises(PlaymeshError, match=r"the GPU failed.*illegal memory access"):
            await server.follower


async def test_a_cuda_error_that_leaves_the_card_usable_fails_only_its_own_request(repository, monkeypatch):
    def odd_shape(_options, rows):
        if rows == 4:
            raise Exception("CUDNN failure 3000: CUDNN_STATUS_NOT_SUPPORTED")

    cuda, allocation = StandInCuda(monkeypatch), Allocation(2, hardware(1).survey.gpus[0], 2**30)
    async with (
        serve(repository.root, allocation=allocation, device="cuda:0") as server,
        AsyncClient(server.address) as client,
    ):
        cuda.fault = odd_shape
        with pytest.raises(RequestError, match=r"INVALID_ARGUMENT.*NOT_SUPPORTED"):
            await client.infer("m", {"x": np.ones((3, 2), np.float32)})
        assert (await client.infer("m", {"x": np.ones((17, 2), np.float32)})).outputs["y"].sum() == 34
        assert not server.follower.done()


async def test_a_stream_that_outlives_a_stop_is_not_warned_of(caplog):
    handlers, stopped = [], asyncio.Event()

    async def late(_requests, context):
        handlers.append(asyncio.current_task())
        with contextlib.suppress(asyncio.CancelledError):
            await stopped.wait()
        await stopped.wait()
        await context.read()

    service = DESCRIPTOR.services_by_name["GRPCInferenceService"]
    servicer = SimpleNamespace(**{method.name: late for method in service.methods})
    api = grpc_server.Api(service, [servicer], Counter("errors", "", ["code"], registry=None))
    async with contextlib.AsyncExitStack() as later:
        async with grpc_server.listen(api, "address", "127.0.0.1:0", SecuritySettings()) as listening:
            channel = await later.enter_async_context(grpc.aio.insecure_channel(listening.address))
            call = channel.stream_stream(f"/{service.full_name}/ModelStreamInfer")()
            await call.write(b"")
            await until(lambda: handlers)
        stopped.set()
        await asyncio.wait(handlers)
    assert "server stop" not in caplog.text
