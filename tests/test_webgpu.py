"""The device path, for real: ONNX Runtime's WebGPU plug-in on a software adapter."""

import asyncio
import json
import logging
import sys

import numpy as np
import onnx
import pytest
import torch

from playmesh.backends import checked, graphs
from playmesh.backends.compact import OnDevice
from playmesh.backends.device import Device, backend_for
from playmesh.backends.errors import OutOfMemory
from playmesh.backends.mode import Mode
from playmesh.backends.model import Model
from playmesh.backends.webgpu import WebGpu
from playmesh.config.settings import InferenceSettings
from playmesh.encoding import calibration
from playmesh.hardware import adapters, gpus
from playmesh.hardware.placement import Allocation
from playmesh.inference import catalog
from playmesh.inference.metrics import InferenceMetrics
from playmesh.models import compact
from playmesh.models.loader import Loader
from playmesh.models.local import file_metadata, model_metadata
from playmesh.networks import build
from playmesh.networks.export import OnnxExporter
from playmesh.networks.registry import reads
from playmesh.rules import registry
from playmesh.rules.moves import legal_moves_of
from playmesh.store import metric_files
from playmesh.store.models import ModelRepository
from playmesh.store.run import RunDirectory
from playmesh_client import AsyncClient, Client, RequestError
from support import meshes, models
from support.cards import GB, hardware
from support.plain_blob import replays
from support.toys import NETWORKS, random_positions

pytestmark = pytest.mark.slow

PADDED = Mode(16, GB, padding=True)
ONES = {"x": np.ones((3, 2), np.float32)}


@pytest.fixture
def device(adapter):
    device = Device(backend_for(adapter))
    assert device.fault() is None
    return device


@pytest.fixture
def load(device, tmp_path):
    def load(data, mode=PADDED, earlier=None):
        (file := tmp_path / "model.onnx").write_bytes(data)
        return checked.load(file, Model(file), mode, device, earlier.built if earlier else {})

    return load


@pytest.fixture
def opened(monkeypatch):
    sources, real = [], WebGpu.open
    monkeypatch.setattr(WebGpu, "open", lambda self, *given: sources.append(given) or real(self, *given))
    return sources


def serve(folder, adapter, **settings):
    return models.serve(
        folder, "m", allocation=Allocation(2, adapter, GB), device="webgpu", max_batch=16, **settings
    )


@pytest.mark.parametrize("name", [*NETWORKS, "mlp with move features"])
def test_every_shipped_network_runs_wholly_on_the_device_and_its_next_version_builds_nothing(
    name, load, opened
):
    torch.manual_seed(0)
    game = registry.create("blob" if name.startswith("blob") else "tic_tac_toe")
    if name in ("sparse", "mlp with move features"):
        game = registry.create("support.listed_games:" + ("BothHeaps" if name == "sparse" else "MoveHeaps"))
        calibration.measure(game, reads=reads(name := name.split()[0], {}))
    network, loaded = build.create(name, game).eval().requires_grad_(False), None
    exporter = OnnxExporter(network, game.shape, file_metadata(game) if game.shape.lists else {})
    rows = game.encode(random_positions(game, 8, np.random.default_rng(0)))[:3]
    for _ in range(2):  # the first has the fresh weights' zeros
        loaded = load(exporter.export(network), PADDED._replace(max_batch=4), loaded)
        assert not loaded.fault and not loaded.on_cpu and len(opened) == 1
        for got, want in zip(loaded.run({"rows": rows}), network(torch.from_numpy(rows)), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4)
        for parameter in network.parameters():
            parameter[1:] += 0.01 * torch.randn_like(parameter[1:])  # a table's first row is padding


@pytest.mark.parametrize("mode", [PADDED, PADDED._replace(padding=False)], ids=str)
def test_versions_in_use_keep_their_own_weights_and_the_others_give_up_their_buffers(load, mode, monkeypatch):
    buffers, allocate = [], WebGpu.allocate
    monkeypatch.setattr(WebGpu, "allocate", lambda *given: buffers.append(allocate(*given)) or buffers[-1])
    first = newest = load(models.weighted(1), mode)
    at_first = len(buffers)
    for factor in range(2, 12):
        newest = load(models.weighted(factor), mode, newest)
        for rows in (1, 5, 16):
            x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
            assert [v.run({"x": x})[0].tolist() for v in (first, newest)] == [
                x.tolist(),
                (factor * x).tolist(),
            ]
    assert len(buffers) == at_first + 2 and "cpu" not in {buffer.device_name() for buffer in buffers}


@pytest.mark.parametrize(("name", "network"), [("chess", "board"), ("go", "board"), ("go", "mlp")])
def test_the_device_unpacks_planes_and_picks_legal_moves_and_serves_plain_callers_too(
    adapter, tmp_path, name, network, opened
):
    def copied(direction):
        return metrics.registry.get_sample_value(
            "playmesh_inference_device_bytes_total", {"direction": direction}
        )

    game, metrics, file = registry.create(name), InferenceMetrics(), tmp_path / "model.onnx"
    small = build.create(network, game, {"width": 8, "depth": 1}, seed=0)
    file.write_bytes(OnnxExporter(small, game.shape, model_metadata(game)).export(small))
    mode = Mode(8, GB, padding=True, compact=True)
    loaded = checked.load(file, Model(file), mode, Device(backend_for(adapter), metrics))
    assert (loaded.mode, loaded.on_cpu, len(opened)) == (mode, {}, 1)
    states = random_positions(game, 8, np.random.default_rng(0))[:8]
    rows, moves = game.encode(states), np.maximum(legal_moves_of(game, states).moves, 0)
    policy, value = Model(file).run({"rows": rows})
    sent = compact.inputs(game.shape, rows, moves) | {"policy:columns": moves}
    before = copied("to_device"), copied("from_device")
    got = loaded.run(sent)
    assert copied("to_device") - before[0] < 0.5 * rows.nbytes
    assert copied("from_device") - before[1] == 8 * 4 * (moves.shape[1] + 2)
    np.testing.assert_allclose(got[0], np.take_along_axis(policy, moves, 1), atol=1e-4)
    np.testing.assert_allclose(got[1], value, atol=1e-4)
    for plain in (
        {"rows": rows[:3]},
        {key: array[:3] for key, array in sent.items() if key != "policy:columns"},
    ):
        np.testing.assert_allclose(loaded.run(plain)[0], policy[:3], atol=1e-4)


def test_a_version_with_another_graph_gets_sessions_of_its_own(load):
    old = load(models.weighted(3))
    new = load(models.weighted(3, "Add"), earlier=old)
    assert [version.run(ONES)[0][0, 0] for version in (old, new)] == [3, 4]


def test_weights_in_a_side_file_and_batch_normalisation_are_served_with_the_same_sessions(device, tmp_path):
    network, built = torch.nn.Sequential(torch.nn.Conv2d(2, 32, 3), torch.nn.BatchNorm2d(32)).eval(), {}
    x, file = torch.rand(2, 2, 3, 3), tmp_path / "model.onnx"
    for _ in range(2):
        network[1].running_mean += 1
        with pytest.warns(DeprecationWarning):
            torch.onnx.export(
                network, (x,), file, input_names=["x"], dynamic_axes={"x": {0: "n"}}, dynamo=False,
                do_constant_folding=False,
            )  # fmt: skip
        onnx.save(onnx.load(file), file, save_as_external_data=True, size_threshold=0)
        loaded = checked.load(file, Model(file), PADDED, device, built)
        np.testing.assert_allclose(loaded.run({"x": x.numpy()})[0], network(x).detach(), atol=1e-4)
        assert built in ({}, loaded.built)
        built = loaded.built


@pytest.mark.parametrize(
    ("body", "is_widened"),
    [
        ("p = Slice(x, a, b, a) y = Cast<to = 1>(p)", True),
        ("p = Slice(x, a, b, a) q = Identity(p) y = Cast<to = 1>(q)", True),
        ("p = Slice(x, a, b, a) q = BitwiseNot(p) y = Cast<to = 1>(q)", False),
    ],
)
def test_bytes_are_widened_early_only_where_that_changes_nothing(load, tmp_path, body, is_widened):
    data = models.model("(uint8[n, 4] x) => (float[n, 2] y) <int64[1] a = {1}, int64[1] b = {3}>", body)
    loaded, x = load(data), {"x": np.array([[0, 7, 255, 9]], np.uint8)}
    assert loaded.run(x)[0].tolist() == Model(data).run(x)[0].tolist()
    assert (
        b"as_float" in graphs.Folded(tmp_path / "model.onnx").split(PADDED, OnDevice()).graph,
        not loaded.on_cpu,
    ) == (is_widened,) * 2


def test_the_adapter_has_no_fp16_so_that_alone_is_turned_off(load):
    loaded = load(models.weighted(2), PADDED._replace(precision="fp16"))
    assert loaded.mode == PADDED and "f16" in str(loaded.fault)


def test_a_buffer_too_large_for_the_device_is_a_lack_of_memory_and_spoils_nothing(load):
    body = "e = Expand(x, s) y = ReduceMax(e, a)"
    head = "(float[n, 1, 1] x) => (float[n, 1, 1] y) <int64[3] s = {1, 256, 256}, int64[2] a = {1, 2}>"
    loaded = load(models.model(head, body), Mode(1, GB))
    with pytest.raises(OutOfMemory):
        loaded.run({"x": np.ones((10_000, 1, 1), np.float32)})
    assert loaded.run({"x": np.ones((1, 1, 1), np.float32)})[0].item() == 1


def test_an_index_out_of_range_reads_nothing_but_the_models_own_table(load):
    answers = load(models.LOOKUP).run({"x": np.arange(16) * 7})[0]
    assert set(answers.tolist()) <= {0, 10, 20, 30}


async def test_a_node_that_falls_back_to_the_cpu_is_reported_and_shape_arithmetic_is_not(
    adapter, tmp_path, caplog
):
    body = "s = Shape(x) z = ConstantOfShape(s) d = Hardmax(x) y = Add(d, z)"
    ModelRepository(tmp_path).publish("m", 1, models.model("(float[n, 2] x) => (float[n, 2] y)", body))
    async with serve(tmp_path, adapter) as server:
        assert "webgpu:0 leaves nodes of m to the CPU, which slows it: 1 x Hardmax\n" in caplog.text
        assert server.metric("playmesh_inference_cpu_nodes") == 1


async def test_under_load_every_answer_comes_from_the_version_that_it_names(
    adapter, tmp_path, opened, monkeypatch
):
    async def call(rows):
        while 8 not in seen:
            x = rng.integers(100, size=(rows, 2)).astype(np.float32)
            answer = await client.infer("m", {"x": x})
            assert (answer.outputs["y"] == int(answer.version) * x).all()
            seen.add(int(answer.version))

    monkeypatch.setattr(catalog, "LONGEST_SWAP_WAIT", 0)
    repository, seen, rng = ModelRepository(tmp_path), set(), np.random.default_rng(0)
    repository.publish("m", 1, models.weighted(1))
    async with serve(tmp_path, adapter) as server, AsyncClient(server.address) as client:
        callers, sessions = asyncio.gather(*map(call, (1, 5, 50))), len(opened)
        for version in range(2, 9):
            repository.publish("m", version, models.weighted(version))
            await models.until(lambda version=version: version in seen or callers.done())
        await callers
        assert (await client.infer("m", ONES, version=2)).outputs["y"][0, 0] == 2
        assert len(opened) == sessions and server.metric("playmesh_model_swap_seconds_total") > 0


async def test_a_version_that_the_device_gets_wrong_is_refused_and_the_last_goes_on(adapter, tmp_path):
    # The sine of a large number is exact on the CPU, and not in a shader.
    def version(scale):
        head = f"(float[n, 2] x) => (float[n, 2] y) <float[2] w = {{{scale}, {scale}}}>"
        return models.model(head, "a = Mul(x, w) y = Sin(a)")

    repository = ModelRepository(tmp_path)
    repository.publish("m", 1, version(1))
    async with serve(tmp_path, adapter) as server, AsyncClient(server.address) as client:
        repository.publish("m", 2, version(1e12))
        await models.until(lambda: server.metric("playmesh_model_loads_total", {"result": "refused"}))
        np.testing.assert_allclose((await client.infer("m", ONES)).outputs["y"], np.sin(1), atol=1e-3)
        with pytest.raises(RequestError, match="differs from the CPU's float32 answer"):
            await client.infer("m", ONES, version=2)


@pytest.mark.skipif(bool(gpus.survey().gpus), reason="needs a machine with no GPU")
def test_where_the_real_cuda_fails_auto_goes_to_the_same_cards_adapter(adapter, caplog):
    card = hardware(1).survey.gpus[0]._replace(uuid=adapter.uuid)
    with caplog.at_level(logging.INFO):
        loader = Loader(InferenceSettings(), Allocation(2, card, GB), InferenceMetrics())
    assert loader.choice.device == "webgpu:0" and "trying webgpu:0, since cuda:0 cannot work" in caplog.text


def test_without_the_plug_in_the_refusal_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, adapters.PLUGIN, None)
    assert "pip install onnxruntime-ep-webgpu" in adapters.survey.__wrapped__().absence


def test_doctor_tries_the_adapter_and_auto_passes_it_over(adapter, tmp_path):
    report = json.loads(meshes.playmesh("doctor", "--json", "--run-dir", tmp_path, *meshes.QUICK[:3]).stdout)
    found = {finding["check"]: finding for finding in report["checks"]}
    assert found["webgpu:0"]["status"] == "ok" and "SwiftShader" in found["webgpu:0"]["text"]
    assert "webgpu" not in found["placement"]["text"]


def test_the_whole_mesh_plays_trains_and_swaps_on_the_adapter(adapter, tmp_path):
    def has_swapped_and_played_on():
        served = reader.totals().get("playmesh_model_version")
        at_swap.setdefault(served > 1, run.chunks.listing().games)
        return up.poll() is not None or run.chunks.listing().games > at_swap.get(True, np.inf)

    run, at_swap = RunDirectory(tmp_path / "run"), {}
    small = {"inference.device": "webgpu", "selfplay.games": 12, "search.worlds": 1, "trainer.batch": 16}
    settings = [
        *meshes.QUICK,
        "--set=arena.share=0",
        *(f"--set={key}={value}" for key, value in small.items()),
    ]
    reader = metric_files.SnapshotReader(run.metrics)
    with meshes.started("playmesh", "up", "--run-dir", run.path, *settings, log=tmp_path / "log") as up:
        meshes.eventually(has_swapped_and_played_on)
        totals = meshes.scrape(meshes.address(run.path, "exporter"))
        rows = registry.create("blob").encode(
            random_positions(registry.create("blob"), 9, np.random.default_rng(0))
        )
        with Client(meshes.address(run.path, "inference")) as client:
            answer = client.infer("blob", {"rows": rows}, version=1, timeout=100)
        up.terminate()
        assert up.wait() == 0
    for got, want in zip(
        answer.outputs.values(), Model(run.models.file("blob", 1)).run({"rows": rows}), strict=True
    ):
        np.testing.assert_allclose(got, want, atol=1e-4)
    assert totals.get("playmesh_device", service="inference", device="webgpu:0", reason="asked") == 1
    assert totals.get("playmesh_trainer_positions_total") and not totals.get(
        "playmesh_inference_errors_total"
    )
    assert all(map(replays, meshes.stored_games(run.path)))
