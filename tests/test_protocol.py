"""The Open Inference Protocol, as other people's clients speak it, good requests and bad."""

import asyncio
import queue
import subprocess

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
from grpc import StatusCode
from tritonclient.grpc import service_pb2 as standard
from tritonclient.utils import InferenceServerException

from playmesh.inference import rpc
from playmesh.store.models import ModelRepository
from playmesh_client import AsyncClient
from playmesh_client._wire import CHANNEL_OPTIONS, DTYPES, INFERENCE_SERVICE, MAX_MESSAGE_BYTES
from playmesh_client.v1 import inference_pb2 as ours
from support import meshes
from support.models import LOOKUP, allow_batching, model, serve, times, until

ONNX_TYPES = {"FP16": "float16", "FP32": "float", "FP64": "double"}
PAIR = model(
    "(int32[n, m] a, int32[n, 1] b) => (int32[n, m] sum, bool[n, m] same)",
    "sum = Add(a, b) same = Equal(a, b)",
)
ROWS = np.array([[1, 2], [3, 4]], np.float32)
RAW = (ROWS.tobytes(),)


@pytest.fixture
async def server(tmp_path):
    repository = ModelRepository(tmp_path)
    for name, version, data in [
        ("m", 1, times(1)),
        ("m", 2, b"junk"),
        ("m", 3, times(3)),
        ("lookup", 1, LOOKUP),
        ("pair", 1, PAIR),
    ]:
        repository.publish(name, version, data)
        allow_batching(tmp_path, name)
    for datatype in DTYPES:
        kind = ONNX_TYPES.get(datatype, datatype.lower())
        repository.publish(datatype, 1, model(f"({kind}[n, 2] x) => ({kind}[n, 2] y)", "y = Identity(x)"))
    async with (
        serve(tmp_path, max_batch=16) as server,
        grpc.aio.insecure_channel(server.address, CHANNEL_OPTIONS) as channel,
    ):
        server.unary = channel.unary_unary(
            f"/{INFERENCE_SERVICE}/ModelInfer", None, standard.ModelInferResponse.FromString
        )
        server.stream = channel.stream_stream(
            f"/{INFERENCE_SERVICE}/ModelStreamInfer", None, standard.ModelStreamInferResponse.FromString
        )
        yield server


def tensor(array=ROWS):
    return triton.InferInput("x", list(array.shape), "FP32").set_data_from_numpy(array)


def request(name="x", datatype="FP32", shape=(2, 2), raw=RAW, contents=None, **fields):
    inputs = [{"name": name, "datatype": datatype, "shape": shape, "contents": contents}]
    return standard.ModelInferRequest(
        **{"model_name": "m", **fields}, inputs=inputs, raw_input_contents=raw
    ).SerializeToString()


def test_every_field_has_the_standards_number_and_type():
    def compare(mine, theirs):
        for field in mine.fields:
            if field.name != "properties":  # the protocol's own, which Triton lacks
                other = theirs.fields_by_name[field.name]
                assert (field.number, field.type, field.is_repeated) == (
                    other.number,
                    other.type,
                    other.is_repeated,
                )
                if field.message_type:
                    compare(field.message_type, other.message_type)
                for value in field.enum_type.values if field.enum_type else ():
                    assert other.enum_type.values_by_name[value.name].number == value.number

    mine, theirs = (module.DESCRIPTOR.services_by_name["GRPCInferenceService"] for module in (ours, standard))
    assert len(mine.methods) == 10
    for method in mine.methods:
        compare(method.input_type, theirs.methods_by_name[method.name].input_type)
        compare(method.output_type, theirs.methods_by_name[method.name].output_type)


def test_the_protos_pass_buf_lint():
    subprocess.run([meshes.program("buf"), "lint"], cwd=meshes.ROOT / "protos", check=True)


async def test_tritonclient_for_asyncio_can_make_every_call(server):
    async with triton_aio.InferenceServerClient(server.address) as client:
        assert await client.is_server_live() and await client.is_server_ready()
        assert [await client.is_model_ready("m", version) for version in ("", "1", "2", "9")] == [
            True,
            True,
            False,
            False,
        ]
        assert (await client.get_server_metadata()).name == "playmesh"
        metadata = await client.get_model_metadata("m")
        assert (metadata.versions, metadata.inputs[0].shape, metadata.outputs[0].datatype) == (
            ["1", "3"],
            [-1, 2],
            "FP32",
        )
        config = (await client.get_model_config("pair", as_json=True))["config"]
        assert (config["max_batch_size"], config["output"][1]) == (
            16,
            {"name": "same", "data_type": "TYPE_BOOL", "dims": ["-1"]},
        )
        index = (await client.get_model_repository_index()).models
        assert [(m.version, m.state) for m in index if m.name == "m"] == [
            ("1", "READY"),
            ("2", "UNAVAILABLE"),
            ("3", "READY"),
        ]

        many = np.arange(80, dtype=np.float32).reshape(40, 2)
        assert (
            (await client.infer("m", [tensor(many)], priority=2, timeout=10**7)).as_numpy("y") == 3 * many
        ).all()
        assert ((await client.infer("m", [tensor()], model_version="1")).as_numpy("y") == ROWS).all()
        (statistics,) = (await client.get_inference_statistics("m", "3")).model_stats
        assert (
            statistics.inference_count,
            statistics.execution_count,
            statistics.inference_stats.success.count,
        ) == (40, 3, 1)


async def test_blocking_tritonclient_can_infer_and_stream_past_an_error(server):
    def use():
        answers = queue.Queue()
        with triton.InferenceServerClient(server.address) as client:
            assert (client.infer("m", [tensor()]).as_numpy("y") == 3 * ROWS).all()
            with pytest.raises(InferenceServerException, match="unknown model"):
                client.infer("n", [tensor()])
            client.start_stream(lambda result, error: answers.put(error or result.get_response().id))
            for name, request_id in (("m", "a"), ("n", "b"), ("m", "a"), ("m", "")):
                client.async_stream_infer(name, [tensor()], request_id=request_id)
            return [str(answers.get()) for _ in range(4)]

    first, failed, *rest = await asyncio.to_thread(use)
    assert [first, *rest] == ["a", "a", ""]
    assert failed.startswith("NOT_FOUND") and "(request b)" in failed


async def test_every_numeric_type_goes_there_and_back(server):
    async with AsyncClient(server.address) as client:
        for datatype, dtype in DTYPES.items():
            sent = np.array([[0, 1], [100, 0]]).astype(dtype)
            returned = (await client.infer(datatype, {"x": sent})).outputs["y"]
            assert returned.dtype == dtype and (returned == sent).all()


@pytest.mark.parametrize(
    ("datatype", "field"),
    [
        ("BOOL", "bool"),
        ("INT8", "int"),
        ("UINT16", "uint"),
        ("INT64", "int64"),
        ("UINT64", "uint64"),
        ("FP32", "fp32"),
        ("FP64", "fp64"),
    ],
)
async def test_typed_contents_are_accepted(server, datatype, field):
    values = np.array([1, 0, 0, 7]).astype(DTYPES[datatype])
    response = await server.unary(
        request(
            datatype=datatype, raw=(), contents={f"{field}_contents": values.tolist()}, model_name=datatype
        )
    )
    assert response.raw_output_contents == [values.tobytes()]


async def test_several_inputs_and_outputs_with_widths_that_vary(server):
    async with AsyncClient(server.address) as client:
        inputs = [
            {"b": np.ones((2, 1), np.int32), "a": np.arange(2 * width, dtype=np.int32).reshape(2, -1)}
            for width in (1, 3, 5, 3)
        ]
        for sent, result in zip(
            inputs, await asyncio.gather(*[client.infer("pair", sent) for sent in inputs]), strict=True
        ):
            assert np.array_equal(result.outputs["sum"], sent["a"] + 1) and np.array_equal(
                result.outputs["same"], sent["a"] == 1
            )


INVALID, NOT_FOUND = StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND
BAD_REQUESTS = [
    (request(model_name="../m"), NOT_FOUND, "unknown model"),
    (request(model_name="m" * 100_000), NOT_FOUND, "unknown model"),
    (request(model_version="7"), NOT_FOUND, "unknown version 7"),
    (request(model_version="../3"), NOT_FOUND, "versions are numbers"),
    (request(model_version="2"), StatusCode.FAILED_PRECONDITION, "was refused"),
    (request(name="z"), INVALID, "takes the inputs ['x']"),
    (request(outputs=[{"name": "z"}]), INVALID, "has the outputs ['y']"),
    (request(datatype="FP64"), INVALID, "must have the type FP32"),
    (request(shape=(1, 4)), INVALID, "must have the shape [-1, 2]"),
    (request(shape=()), INVALID, "must have the shape"),
    (request(shape=(3, 2)), INVALID, "needs 24 bytes, not 16"),
    (request(shape=(-2, 2)), INVALID, "negative"),
    (request(shape=(2**62, 2)), INVALID, "may have 1048576 rows"),
    (request(shape=(0, 2), raw=(b"",)), INVALID, "zero rows"),
    (request(raw=(b"", b"")), INVALID, "2 raw_input_contents"),
    (request(raw=()), INVALID, "needs 4 values in fp32_contents"),
    (request(contents={"fp32_contents": [1] * 4}), INVALID, "both raw and typed"),
    (
        request("x", "INT8", raw=(), contents={"int_contents": [300] * 4}, model_name="INT8"),
        INVALID,
        "outside the range",
    ),
    (request(parameters={"priority": {"string_param": "high"}}), INVALID, "priority must be an integer"),
    (request("x", "INT64", (1,), (np.int64(9).tobytes(),), model_name="lookup"), INVALID, "the model failed"),
    (b"\xff\xff\xff", INVALID, "not a ModelInferRequest"),
    (request(raw=(bytes(MAX_MESSAGE_BYTES),)), StatusCode.RESOURCE_EXHAUSTED, "over the limit"),
]


async def test_a_bad_request_fails_alone_with_its_status_and_cause(server):
    stream = server.stream()
    for bad, code, cause in BAD_REQUESTS:
        with pytest.raises(grpc.aio.AioRpcError) as failure:
            await server.unary(bad)
        assert failure.value.code() == code and cause in failure.value.details()
        await stream.write(bad)
        await stream.write(request())
        error = (await stream.read()).error_message
        assert error.startswith(code.name) and cause in error
        assert (await stream.read()).infer_response.raw_output_contents == [(3 * ROWS).tobytes()]
    await stream.done_writing()
    assert await stream.code() == StatusCode.OK


async def test_mangled_requests_get_an_answer_or_a_proper_error(server):
    rng, stream, good = np.random.default_rng(0), server.stream(), request(id="a", model_version="3")
    for _ in range(1500):
        mangled = bytearray(good)
        for place in rng.integers(len(good), size=2):
            mangled[place] = rng.integers(256)
        await stream.write(bytes(mangled))
        assert (await stream.read()).error_message.partition(":")[0] in (
            "",
            INVALID.name,
            NOT_FOUND.name,
            "FAILED_PRECONDITION",
        )


async def test_a_caller_that_never_reads_is_held_back_and_harms_nobody(server, monkeypatch):
    monkeypatch.setattr(rpc, "STREAM_WINDOW_BYTES", 2**20)
    wide = (
        {"name": "a", "datatype": "INT32", "shape": (1, 2**16)},
        {"name": "b", "datatype": "INT32", "shape": (1, 1)},
    )
    big = standard.ModelInferRequest(
        model_name="pair", inputs=wide, raw_input_contents=[bytes(2**18), bytes(4)]
    )
    stream, written = server.stream(), 0

    async def flood():
        nonlocal written
        for _ in range(1000):  # 260 MB, if nothing stops it
            await stream.write(big.SerializeToString())
            written += 1

    flooding, last = asyncio.create_task(flood()), -1
    while last != written:
        last = written
        await asyncio.sleep(0.5)
    assert written < 500
    async with AsyncClient(server.address) as client:
        assert (await client.infer("m", {"x": ROWS})).version == 3
        flooding.cancel()
        stream.cancel()
        assert (await client.infer("m", {"x": ROWS})).version == 3


async def test_streams_are_limited_and_a_caller_that_leaves_frees_its_place(server, monkeypatch):
    monkeypatch.setattr(rpc, "MAX_STREAMS", 1)

    async def opens():
        stream = server.stream(iter([request()]))
        try:
            return bool(await stream.read())
        except grpc.aio.AioRpcError:
            return False

    holder = server.stream()
    await holder.write(request())
    await holder.read()
    assert not await opens()
    holder.cancel()
    while not await opens():
        pass


async def test_a_requests_own_timeout_drops_it_before_the_model(tmp_path):
    ModelRepository(tmp_path).publish("m", 1, times(1))
    allow_batching(tmp_path, "m")
    async with (
        serve(tmp_path, max_wait_ms=50) as server,
        triton_aio.InferenceServerClient(server.address) as client,
    ):
        with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
            await client.infer("m", [tensor()], timeout=1000)
        await until(lambda: server.metric("playmesh_inference_errors_total", {"code": "DEADLINE_EXCEEDED"}))
        assert server.metric("playmesh_inference_batch_size_count") == 0


def test_standing_alone_it_serves_a_repository_and_its_own_metrics(tmp_path):
    assert (
        "there is no model in"
        in meshes.playmesh("inference", "--model-repository", tmp_path, expect=2).stderr
    )
    ModelRepository(tmp_path / "models").publish("m", 4, times(4))
    log, command = tmp_path / "log", ["playmesh", "inference", "--model-repository", "models", *meshes.QUICK]
    with meshes.started(*command, log=log, cwd=tmp_path) as process:
        meshes.eventually(lambda: "listening on" in log.read_text())
        inference, exporter = (
            log.read_text().split("listening on ")[1].split()[0],
            log.read_text().split("http://")[1].split("/")[0],
        )
        with triton.InferenceServerClient(inference) as client:
            assert (client.infer("m", [tensor()]).as_numpy("y") == 4 * ROWS).all()
        assert meshes.scrape(exporter).get("playmesh_inference_batch_size_sum") == 2
        process.terminate()
        assert process.wait() == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "models"]
