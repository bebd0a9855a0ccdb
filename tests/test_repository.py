"""Users' own model repositories: each caller gets only its own answer, and the service follows the folder."""

import asyncio
import codecs
import shutil

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playmesh.backends.errors import ModelError
from playmesh.backends.model import Model
from playmesh.hardware.placement import Allocation
from playmesh.inference import triton_config, versions
from playmesh.store.models import ModelRepository
from playmesh_client import AsyncClient, RequestError
from playmesh_client.v1 import inference_pb2 as pb
from support.cards import GB
from support.meshes import ROOT
from support.models import LOOKUP, allow_batching, model, serve, times, until, weighted

X = {"x": np.ones((1, 2), np.float32)}
SAME_SHAPE = (
    "(float[n, 2] x) => (float[n, 2] y) <int64[1] first = {0}, int64 axis = {0}, float tiny = {1e-5}>"
)
MIXING = {
    "softmax over the batch": model(SAME_SHAPE, "y = Softmax<axis = 0>(x)"),
    "transposed": model(SAME_SHAPE, "s = Shape(x) t = Transpose(x) y = Reshape(t, s)"),
    "from earlier rows": model(SAME_SHAPE, "y = CumSum(x, axis)"),
    "from later rows": model(SAME_SHAPE, "y = CumSum<reverse = 1>(x, axis)"),
    "faintly": model(SAME_SHAPE, "m = ReduceMean(x, first) f = Mul(m, tiny) y = Add(x, f)"),
    "only from large values": model(
        SAME_SHAPE, "a = Abs(x) m = ReduceMax(a, first) f = Floor(m) y = Add(x, f)"
    ),
    "only from huge values": model(
        SAME_SHAPE, "m = ReduceMax(x, first) s = Mul(m, tiny) f = Floor(s) y = Add(x, f)"
    ),
    "by the batch's size": model(SAME_SHAPE, "s = Size(x) f = Cast<to = 1>(s) y = Div(x, f)"),
    "of any width": model("(float[n, w] x) => (float[n, w] y)", "y = Softmax<axis = 0>(x)"),
    "one row for all": model("(float[n, 2] x) => (float y)", "y = ReduceSum<keepdims = 0>(x)"),
}


@pytest.fixture
def repository(tmp_path):
    repository = ModelRepository(tmp_path)
    repository.publish("m", 1, times(1))
    return repository


async def answer(client, **options):
    """The first number of it, or the error."""
    try:
        return (await client.infer("m", X, **options)).outputs["y"][0, 0]
    except RequestError as error:
        return str(error)


async def check_each_gets_its_own(server, data, sizes):
    inputs = [{"x": np.random.default_rng(n).random((n, 2), np.float32) * 5} for n in sizes]
    async with AsyncClient(server.address) as one, AsyncClient(server.address) as other:
        for _ in range(2):
            results = await asyncio.gather(*(client.infer("m", x) for client in (one, other) for x in inputs))
            for x, result in zip(2 * inputs, results, strict=True):
                np.testing.assert_allclose(result.outputs["y"], Model(data).run(x)[0], 1e-6, strict=True)
    assert server.metric("playmesh_inference_batch_size_count") == 4 * len(sizes)


@pytest.mark.parametrize("data", MIXING.values(), ids=MIXING)
async def test_rows_that_affect_each_other_are_never_joined_split_or_padded(tmp_path, data, caplog):
    ModelRepository(tmp_path).publish("m", 1, data)
    async with serve(tmp_path, max_batch=8, max_wait_ms=50, padding="true") as server:
        await check_each_gets_its_own(server, data, (1, 2, 3, 20))
        assert not server.metric("playmesh_inference_errors_total", {"code": "INVALID_ARGUMENT"})
    assert caplog.text.count("m gets one request a call, never split or padded, since") == 1
    assert "write `max_batch_size: 256` in m/config.pbtxt" in caplog.text or "for 4 rows" in caplog.text


async def test_nor_are_they_on_a_gpu(tmp_path, adapter):
    ModelRepository(tmp_path).publish("m", 1, data := MIXING["transposed"])
    async with serve(tmp_path, allocation=Allocation(2, adapter, GB), device="webgpu") as server:
        await check_each_gets_its_own(server, data, (1, 3, 20))


async def test_a_fixed_batch_size_is_served_and_described_as_triton_would(tmp_path, caplog):
    ModelRepository(tmp_path).publish("m", 1, data := times(2, "4, 2"))
    async with serve(tmp_path) as server, AsyncClient(server.address) as client:
        await check_each_gets_its_own(server, data, (4, 4))
        assert "must have the shape [4, 2]" in await answer(client)
        request = pb.ModelConfigRequest(name="m")
        config = (
            await client._call(
                "/inference.GRPCInferenceService/ModelConfig", request, pb.ModelConfigResponse, 9
            )
        ).config
    assert (config.max_batch_size, config.input[0].dims) == (
        0,
        [4, 2],
    ) and "batch size is fixed" in caplog.text


@pytest.mark.parametrize(
    "data", [times(2), times(2, "n, w"), LOOKUP, model(SAME_SHAPE, "y = Softmax<axis = 1>(x)")]
)
async def test_a_model_is_batched_once_its_config_says_so(tmp_path, data):
    ModelRepository(tmp_path).publish("m", 1, data)
    allow_batching(tmp_path, "m")
    x = {"x": np.ones(1, np.int64)} if data == LOOKUP else X
    async with serve(tmp_path) as server, AsyncClient(server.address) as client:
        await asyncio.gather(*(client.infer("m", x) for _ in range(8)))
        assert server.catalog.current["m"].success.count == 1


async def test_the_client_merges_nothing_even_for_a_server_that_would_not_refuse_it(tmp_path, monkeypatch):
    monkeypatch.setattr("playmesh.inference.rpc.MERGED", "unknown to Triton")
    ModelRepository(tmp_path).publish("m", 1, MIXING["only from huge values"])
    async with serve(tmp_path) as server, AsyncClient(server.address) as client:
        small, _ = await asyncio.gather(answer(client), client.infer("m", {"x": 5e6 * X["x"]}))
    assert small == 1


async def test_calls_merged_for_a_model_that_has_stopped_being_batched_are_sent_again_alone(tmp_path):
    ModelRepository(tmp_path).publish("m", 1, MIXING["only from huge values"])
    allow_batching(tmp_path, "m")
    async with serve(tmp_path) as server, AsyncClient(server.address) as client:
        await asyncio.gather(answer(client), answer(client))
        (tmp_path / "m" / "config.pbtxt").unlink()
        await server.catalog.poll()
        small, _ = await asyncio.gather(answer(client), client.infer("m", {"x": 5e6 * X["x"]}))
    assert small == 1


@pytest.mark.parametrize("is_batched", [False, True])
async def test_a_dimension_other_than_the_rows_may_be_empty(tmp_path, is_batched):
    data = model("(float[n, w] x) => (float[n, 1] y) <int64[1] last = {1}>", "y = ReduceSum(x, last)")
    ModelRepository(tmp_path).publish("m", 1, data)
    allow_batching(tmp_path, *["m"] * is_batched)
    async with serve(tmp_path) as server, AsyncClient(server.address) as client:
        results = await asyncio.gather(*(client.infer("m", {"x": np.ones((n, 0), "f4")}) for n in (1, 2)))
        assert [result.outputs["y"].tolist() for result in results] == [[[0]], [[0], [0]]]
        with pytest.raises(RequestError, match="zero rows"):
            await client.infer("m", {"x": np.ones((0, 1), "f4")})


@pytest.mark.parametrize("rows", [1, 2])
async def test_an_input_with_a_default_may_be_given_and_changes_no_other_answer(tmp_path, rows):
    data = model("(float[n, 2] x, float[2] w) => (float[n, 2] y) <float[2] w = {3, 3}>", "y = Mul(x, w)")
    ModelRepository(tmp_path).publish("m", 1, data)
    allow_batching(tmp_path, "m")
    x = {"x": np.ones((rows, 2), "f4")}
    async with serve(tmp_path) as server, AsyncClient(server.address) as client:
        calls = [x, x | {"w": np.full(2, 5, "f4")}, x | {"w": np.full(2, 7, "f4")}, x]
        results = await asyncio.gather(*(client.infer("m", inputs) for inputs in calls))
    assert [result.outputs["y"].tolist() for result in results] == [[[k, k]] * rows for k in (3, 5, 7, 3)]


async def test_the_version_policy_says_which_versions_are_served(repository):
    async def under(policy):
        (repository.root / "m" / "config.pbtxt").write_text(f"version_policy: {policy}")
        await server.catalog.poll()
        answers = [await answer(client, version=version) for version in (None, 1, 2, 3)]
        return [None if "version_policy" in str(found) else found for found in answers]

    for version in (2, 3):
        repository.publish("m", version, times(version))
    async with serve(repository.root) as server, AsyncClient(server.address) as client:
        assert await under("{ all {} }") == [3, 1, 2, 3]
        assert await under("{ specific: { versions: [1, 2] } }") == [2, 1, 2, None]
        assert await under("{ specific { versions: 1 versions: 3 } }") == [3, 1, None, 3]
        assert await under("{ latest { num_versions: 2 } }") == [3, None, 2, 3]
        assert [bool(why) for *_, why in server.catalog.index()] == [True, False, False]
        assert await under("{ specific { versions: [9] } }") == [None] * 4


async def test_the_server_is_ready_only_while_every_model_is(repository):
    async with serve(repository.root) as server, AsyncClient(server.address) as client:
        for version, data, is_ready in ((1, b"damaged", False), (2, times(2), True)):
            repository.publish("other", version, data)
            await server.catalog.poll()
            assert await client.is_ready() == is_ready and await answer(client) == 1


async def test_a_batch_size_that_is_fixed_only_inside_the_graph_is_served(tmp_path):
    data = model("(float[n, 2] x) => (float[1, 2] y) <int64[2] s = {1, 2}>", "y = Reshape(x, s)")
    ModelRepository(tmp_path).publish("m", 1, data)
    async with serve(tmp_path) as server:
        await check_each_gets_its_own(server, data, (1, 1))


async def test_with_int8_a_callers_large_numbers_do_not_coarsen_anothers_answer(tmp_path):
    data = model("(float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 0, 0, 1}>", "y = MatMul(x, w)")
    ModelRepository(tmp_path).publish("m", 1, data)
    allow_batching(tmp_path, "m")
    async with serve(tmp_path, precision="int8") as server, AsyncClient(server.address) as client:
        small, _ = await asyncio.gather(answer(client), client.infer("m", {"x": 1e4 * X["x"]}))
        assert small == pytest.approx(1, abs=0.01) and server.metric(
            "playmesh_inference_option", {"option": "int8"}
        )


CONFIG = """name: "m"  # max_batch_size: 99
platform: "onnxruntime_onnx"
max_batch_size: {}
input [ {{ name: "x" data_type: TYPE_FP32 dims: [ -1, 2 ] }} ]
dynamic_batching {{ max_batch_size: 7 }}
"""


async def test_config_pbtxt_limits_the_batch_and_its_other_fields_are_named(repository, caplog):
    async def calls_for_ten_rows():
        before = server.metric("playmesh_inference_batch_size_count")
        await client.infer("m", {"x": np.ones((10, 2), np.float32)})
        return server.metric("playmesh_inference_batch_size_count") - before

    (file := repository.root / "m" / "config.pbtxt").write_text(CONFIG.format(4))
    async with serve(repository.root, max_batch=8) as server, AsyncClient(server.address) as client:
        assert await calls_for_ten_rows() == 3
        assert "m/config.pbtxt are not used: name, platform, input, dynamic_batching" in caplog.text
        file.write_text(CONFIG.format(0))
        await until(lambda: "its config.pbtxt has max_batch_size 0" in caplog.text)
        await server.catalog.poll()
        assert await calls_for_ten_rows() == 1
        file.write_text(CONFIG.format("many"))
        await until(lambda: "its config.pbtxt cannot be read" in caplog.text)
        assert await answer(client) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_pbtxt_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "config.pbtxt").write_bytes(codecs.encode(CONFIG.format(4).replace("\n", "\r\n"), encoding))
    assert triton_config.read(tmp_path).max_batch_size == 4


@given(
    st.lists(
        st.sampled_from(
            [*'{}[]<>:#"\n ', "max_batch_size", "version_policy", "specific", "-1", "8", "a", "1e9", "\xff"]
        ),
        max_size=12,
    )
)
def test_any_config_pbtxt_is_read_or_refused(tmp_path_factory, words):
    (folder := tmp_path_factory.getbasetemp() / "config").mkdir(exist_ok=True)
    (folder / "config.pbtxt").write_text(" ".join(words))
    try:
        assert triton_config.read(folder).max_batch_size in (None, 8)
    except ModelError as error:
        assert "config.pbtxt cannot be read" in str(error)


def with_side_file(folder, factor):
    """The bytes of its two files."""
    folder.mkdir()
    proto = onnx.load_from_string(weighted(factor))
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.full(2, factor, np.float32), "w"))
    onnx.save(proto, folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return [(folder / name).read_bytes() for name in ("model.onnx", "weights")]


async def test_a_side_file_may_come_late_and_be_overwritten(repository, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    (graph, weights), (_, others) = with_side_file(scratch / "a", 2), with_side_file(scratch / "b", 3)
    side = repository.file("m", 2).with_name("weights")
    async with serve(repository.root) as server, AsyncClient(server.address) as client:
        repository.publish("m", 2, graph)
        for data, expected in ((None, 1), (weights, 2), (b"", 2), (others, 3)):
            if data is not None:
                side.write_bytes(data)
            await server.catalog.poll()
            assert await answer(client) == expected


async def test_overwriting_rolling_back_and_deleting_all_take_effect(repository):
    async def after(change, **options):
        change()
        await server.catalog.poll()
        return await answer(client, **options)

    repository.publish("m", 2, times(2))
    async with serve(repository.root) as server, AsyncClient(server.address) as client:
        assert [await answer(client), await answer(client, version=1)] == [2, 1]
        assert await after(lambda: repository.file("m", 2).write_bytes(times(5))) == 5
        assert await after(lambda: repository.file("m", 1).write_bytes(times(7)), version=1) == 7
        assert await after(lambda: shutil.rmtree(repository.file("m", 2).parent)) == 7
        assert "unknown version 2" in await answer(client, version=2)
        assert "unknown model 'm'" in await after(lambda: shutil.rmtree(repository.root / "m"))
        assert not await client.is_ready()
        assert await after(lambda: repository.publish("m", 1, times(9, "n, w"))) == 9


async def test_a_version_that_is_deleted_while_it_loads_is_passed_over(tmp_path, monkeypatch):
    def open_and_delete(file):
        opened = Model(file)
        if file.parent.name == str(newest):
            shutil.rmtree(file.parent)
        return opened

    root = shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "models", tmp_path / "models")
    *_, earlier, newest = ModelRepository(root).versions("blob")
    monkeypatch.setattr(versions, "Model", open_and_delete)
    async with serve(root, own_model="blob") as server:
        assert server.catalog.current["blob"].version == earlier


async def test_a_number_may_have_leading_zeros_and_other_folders_are_named(repository, caplog):
    for name, factor in (("002", 2), ("v3", 3), ("01", 4)):
        (repository.root / "m" / name).mkdir()
        (repository.root / "m" / name / "model.onnx").write_bytes(times(factor))
    async with serve(repository.root) as server, AsyncClient(server.address) as client:
        await server.catalog.poll()
        assert [await answer(client), await answer(client, version=1)] == [2, 1]
    assert [caplog.text.count(f"m/{name} is not served") for name in ("002", "v3", "01")] == [0, 1, 1]


async def test_callers_of_a_refused_model_hear_why(tmp_path):
    ModelRepository(tmp_path).publish("m", 1, b"junk")
    async with serve(tmp_path) as server, AsyncClient(server.address) as client:
        error = await answer(client)
    assert "FAILED_PRECONDITION: m version 1 was refused" in error and "Protobuf" in error
