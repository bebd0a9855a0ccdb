"""Padding, precisions and the checks at load on the CPU; and on a stand-in, what is CUDA's alone."""

import gc
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from playmesh.backends import checked, errors, graphs, precision, speed, typical
from playmesh.backends import cuda as cuda_backend
from playmesh.backends.base import SessionOptions
from playmesh.backends.cpu import Cpu
from playmesh.backends.device import Device
from playmesh.backends.errors import ModelError, OutOfMemory
from playmesh.backends.mode import Mode
from playmesh.backends.model import Model
from playmesh.config.settings import InferenceSettings
from playmesh.errors import PlaymeshError
from playmesh.games import registry
from playmesh.games.blob.game import Blob
from playmesh.hardware import gpus
from playmesh.hardware.placement import Allocation
from playmesh.inference.metrics import InferenceMetrics
from playmesh.models import loader
from playmesh.models.loader import Loader, Rules
from playmesh.networks import build
from playmesh.store.models import ModelRepository
from playmesh.telemetry.snapshots import add_up
from playmesh.trainer.publisher import Publisher
from support import models
from support.cards import ARENA_FULL, GB, StandInCuda, hardware
from support.toys import random_positions

ON_GPU = Mode(64, GB, padding=True)
GPU_POST = Allocation(2, hardware(1).survey.gpus[0], 2 * GB)
CONVOLUTION = models.model(
    "(float[n, 1, 2, 2] x) => (float[n, 1, 2, 2] y)",
    "k = Constant<value = float[1, 1, 1, 1] {3}>() y = Conv(x, k)",
)


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "model.onnx").write_bytes(data)
        return tmp_path / "model.onnx"

    return save


def load(file, mode, backend=None):
    return checked.load(file, Model(file), mode, Device(backend or Cpu()))


@pytest.mark.parametrize("name", ["blob-towers", "blobnet-small"])
@pytest.mark.parametrize(
    "mode",
    [
        Mode(64, padding=True),
        Mode(64, precision="fp16", padding=True),
        Mode(64, precision="int8"),
        Mode(64, GB, "fp16", padding=True, cuda_graphs=True),
    ],
    ids=str,
)
def test_callers_side_by_side_get_what_torch_gives_at_every_size(tmp_path, monkeypatch, name, mode):
    torch.manual_seed(0)
    game, repository = Blob(), ModelRepository(tmp_path)
    network = build.create(name, game).eval()
    file = repository.file("blob", Publisher(game, network, repository).publish(network.state_dict()))
    loaded = load(file, mode, mode.gpu_bytes and StandInCuda(monkeypatch))
    assert (loaded.mode, loaded.fault) == (mode, None)
    rows = game.encode(random_positions(game, 2 * mode.max_batch, np.random.default_rng(0)))
    with torch.no_grad():
        expected = [output.numpy() for output in network(torch.from_numpy(rows))]
    tolerance = {"fp32": 1e-4, "fp16": 0.02, "int8": 0.15}[mode.precision]
    parts = [
        slice(size // 2, size // 2 + size) for size in (*range(1, 40), mode.max_batch - 1, mode.max_batch)
    ]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda part: loaded.run({"rows": rows[part]}), parts))
    for part, answer in zip(parts, answers, strict=True):
        for got, want in zip(answer, expected, strict=True):
            np.testing.assert_allclose(got, want[part], atol=tolerance * np.abs(want).max())
    assert (mode.precision == "fp32") or not np.allclose(answers[-1][0], expected[0][parts[-1]], 0, 1e-6)


def test_buffers_can_be_freed_in_the_middle_of_handing_work_to_any_executor(monkeypatch):
    def collect_then_start(thread):  # an executor holds a lock of all executors here
        owners.clear()
        start(thread)

    device, owners, buffers, start = Device(Cpu()), [set()], ["a buffer"], threading.Thread.start
    device.free_with(owners[0], buffers.clear)
    monkeypatch.setattr(threading.Thread, "start", collect_then_start)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(device.call, len, buffers).result() == 0


def test_padding_never_gives_a_model_a_row_that_it_refused(saved):
    loaded = load(saved(models.LOOKUP), Mode(16, padding=True))
    with pytest.raises(ModelError):
        loaded.run({"x": np.array([0, 1, 2, 99])})
    assert loaded.run({"x": np.array([2, 1, 0])})[0].tolist() == [30, 20, 10]


def test_each_size_has_its_own_graph_and_one_thread_runs_them_all(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch)
    loaded = load(saved(CONVOLUTION), ON_GPU._replace(cuda_graphs=True), cuda)
    assert loaded.run({"x": np.ones((17, 1, 2, 2), np.float32)})[0].shape == (17, 1, 2, 2)
    assert cuda.calls[-1] == (32, "2")
    assert list(dict.fromkeys(cuda.calls)) == [(64, "1"), (32, "2"), (16, "3"), (4, "4"), (1, "5")]
    assert cuda.opened == [SessionOptions(GB, graphs=True)] and len(cuda.threads) == 1


def test_without_graphs_a_convolution_has_a_session_for_each_size_within_the_budget(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch)
    load(saved(CONVOLUTION), ON_GPU, cuda)
    assert len(cuda.opened) == 5 and 0.99 * GB < sum(session.memory_bytes for session in cuda.opened) <= GB


def test_a_graph_that_replays_old_input_at_one_size_is_turned_off_alone(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch, lambda cuda, rows: cuda.graphs and rows == 32 and "stale")
    loaded = load(saved(models.times(2)), ON_GPU._replace(precision="fp16", cuda_graphs=True), cuda)
    assert loaded.mode.options() == ["fp16", "padding"] and "at 32 rows, y differs" in str(loaded.fault)


def test_a_gpu_that_is_wrong_with_every_option_off_refuses_the_model(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch, lambda cuda, rows: "stale")
    with pytest.raises(ModelError, match="differs from the CPU's float32 answer"):
        load(saved(models.times(2)), ON_GPU._replace(precision="fp16"), cuda)


def test_a_model_whose_width_varies_runs_unpadded_and_is_still_checked(saved, monkeypatch):
    cuda, file = StandInCuda(monkeypatch), saved(models.times(2, "n, width"))
    assert load(file, ON_GPU, cuda).run({"x": np.ones((2, 3), np.float32)})[0].sum() == 12
    cuda.fault = lambda cuda, rows: "stale"
    with pytest.raises(ModelError, match="differs"):
        load(file, ON_GPU, cuda)


def test_with_graphs_versions_take_turns_in_two_slots_and_each_keeps_its_own_weights(saved, monkeypatch):
    cuda, x = StandInCuda(monkeypatch), {"x": np.ones((3, 2), np.float32)}
    device, mode, old = Device(cuda), ON_GPU._replace(cuda_graphs=True), None
    for factor in range(2, 9):
        file = saved(models.weighted(factor))
        cuda.calls.clear()
        new = checked.load(file, Model(file), mode, device, old and old.built)
        calls = len(cuda.calls)
        assert new.fault is None and new.run(x)[0][0, 0] == factor
        assert not old or old.run(x)[0][0, 0] == factor - 1
        old = new
    assert (len(cuda.opened), calls) == (1, 1) and max(int(graph) for _, graph in cuda.calls) <= 10


def test_the_retry_after_a_lack_of_memory_starts_with_the_failed_sessions_freed(saved, monkeypatch):
    def small_card(_options, rows):
        alive.append(len(cuda.alive))
        if rows > 16:
            raise Exception(ARENA_FULL)

    cuda, alive = StandInCuda(monkeypatch, small_card), []
    gc.disable()  # which could come to the rescue
    try:
        assert load(saved(CONVOLUTION), ON_GPU, cuda).mode.max_batch == 16
    finally:
        gc.enable()
    assert max(alive) == 5


@pytest.mark.parametrize(("asked", "use_tf32"), [("fp32", "0"), ("fp16", "1")])
def test_fp32_is_true_float32_and_fp16_keeps_the_tensor_cores(saved, monkeypatch, asked, use_tf32):
    cuda = StandInCuda(monkeypatch)
    assert not load(saved(models.weighted(2)), ON_GPU._replace(precision=asked), cuda).fault
    assert [cuda_backend.provider_options(options)["use_tf32"] for options in cuda.opened] == [use_tf32]


def test_only_the_weights_inputs_are_narrowed_to_fp16(saved):
    graph = precision.converted_graph(graphs.split(saved(models.weighted(2))), "fp16")
    assert [str(spec) for spec in Model(graph).inputs] == ["x float32 [-1, 2]", "w float16 [2]"]


def test_a_slow_device_gets_a_batch_that_it_can_compute_in_time(monkeypatch):
    def seconds(call, number):
        return call() / 1000

    monkeypatch.setattr(speed.timeit, "timeit", seconds)
    found = [
        speed.largest_batch_within(limit, lambda inputs: len(inputs["x"]), {"x": np.ones(2)}, 2000)
        for limit in (0, 0.1, 1.5, 2)
    ]
    assert found == [1, 64, 1024, 2000]


def new_loader(allocation=GPU_POST, **settings):
    metrics = InferenceMetrics()
    return Loader(InferenceSettings(**settings), allocation, metrics), lambda: add_up([metrics.snapshot()])


def serve(loader, file, version=1):
    return loader.load("m", version, file, Model(file), Rules(own_model=True))


@pytest.mark.parametrize(("gain", "expected"), [(0, 1), (1e9, 0)])
def test_a_board_network_is_served_in_int8_where_that_is_quicker(tmp_path, monkeypatch, gain, expected):
    game, repository = registry.create("connect_four"), ModelRepository(tmp_path)
    network, rows = (
        build.create("board", game).eval(),
        game.encode(random_positions(game, 200, np.random.default_rng(0))),
    )
    for block in network.blocks:
        torch.nn.init.normal_(block.second.weight, std=0.03)
    version = Publisher(game, network, repository).publish(network.state_dict(), 0, typical.as_metadata(rows))
    file = repository.file(game.name, version)
    monkeypatch.setattr(loader, "INT8_GAIN", gain)
    loading, _ = new_loader(Allocation(1))
    served = loading.load("m", 1, file, Model(file), Rules(own_model=True, has_typical_rows=True))
    unseen = {"rows": rows[typical.ROWS :]}
    for got, want, alone in zip(
        served.run(unseen), Model(file).run(unseen), served.run({"rows": unseen["rows"][:1]}), strict=True
    ):
        assert np.abs(got - want).max() < 0.1 * np.abs(want).max()
        assert int(not np.array_equal(got, want)) == expected
        assert np.allclose(
            got[:1], alone, atol=1e-5
        )  # the scales are fixed, so rows do not affect each other


def test_an_option_that_fails_is_turned_off_for_good_with_one_warning(saved, monkeypatch, caplog):
    def overflowing(split, precision):  # the CPU computes float16 in float32, and so would not overflow
        return split.graph if precision == "fp32" else models.times(7)

    StandInCuda(monkeypatch)
    monkeypatch.setattr(precision, "converted_graph", overflowing)
    loader, totals = new_loader(device="cuda:0")
    for version in (1, 2):
        served = serve(loader, saved(models.times(2)), version)
    assert served.run({"x": np.ones((1, 2), np.float32)})[0].tolist() == [[2, 2]]
    assert caplog.text.count("turning off fp16 for m") == 1
    options = totals().by_label("playmesh_inference_option", "option")
    assert (options["fp16"], options["padding"]) == (0, 1)


def test_lack_of_memory_at_load_halves_the_batch_and_names_the_pool(saved, monkeypatch, caplog):
    def small_card(cuda, rows):
        if rows > 1500:
            raise Exception(ARENA_FULL)

    StandInCuda(monkeypatch, small_card)
    loader, totals = new_loader(device="cuda:0", max_batch=4096)
    assert [serve(loader, saved(models.times(2))).max_batch for _ in range(2)] == [1024, 1024]
    assert "the acting pool ran out of memory" in caplog.text and "inference.memory_gb" in caplog.text
    assert totals().get("playmesh_batch_halvings_total", pool="acting") == 1
    (served := serve(loader, saved(models.times(2)))).shrink(3)
    assert (served.max_batch, serve(loader, saved(models.times(2))).max_batch) == (512, 1024)


def test_a_gpu_that_cannot_run_the_first_version_stops_the_service(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch)
    loader, _ = new_loader(device="cuda:0")
    cuda.fault = lambda cuda, rows: rows > 1 and "stale"
    with pytest.raises(PlaymeshError, match="cuda:0 cannot run m: at 16 rows") as caught:
        serve(loader, saved(models.times(2)))
    assert not isinstance(caught.value, ModelError)


@pytest.mark.parametrize(
    ("gpu_rate", "core_rate", "device", "reason"),
    [
        (7000, 1000, "cuda:0", "quicker"),
        (4500, 1000, "cuda:0", "close"),
        (3000, 1000, "cpu", "quicker"),
        # One core runs this model quicker than the card does, but the mesh's cores are needed for the search.
        (2_500_000, 4_000_000, "cuda:0", "close"),
    ],
)
def test_auto_leaves_a_card_only_if_the_mesh_would_be_clearly_quicker_without(
    saved, monkeypatch, caplog, gpu_rate, core_rate, device, reason
):
    cuda, real, batches = StandInCuda(monkeypatch), speed.rows_per_second, set()

    def rate(run, rows, batch, callers, seconds):
        cuda.calls.clear()
        real(run, rows, batch, callers, 0.001)
        batches.add(batch)
        return gpu_rate if cuda.calls else core_rate

    monkeypatch.setattr(speed, "rows_per_second", rate)
    with caplog.at_level(logging.INFO):
        metrics = InferenceMetrics()
        auto = Loader(InferenceSettings(), GPU_POST._replace(threads=6), metrics, expected_batch=5000)
        served = serve(auto, saved(models.times(2)))
    assert batches == {4096, 256} and f"{device}: in batches of 4096 (on the CPU, 256)" in caplog.text
    assert add_up([metrics.snapshot()]).get("playmesh_device", device=device, reason=reason) == 1
    assert (auto.workers, served.max_batch) == ((6, 2048) if device == "cpu" else (2, loader.GPU_BATCH))


def test_the_trial_needs_onnx_runtimes_own_kernels_and_names_the_remedy_if_the_card_has_none(monkeypatch):
    def cudnn_alone(source, options):
        if b"Relu" in source or b"Cast" in source:
            raise Exception("CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available")
        return Cpu().open(source, options)

    cuda = StandInCuda(monkeypatch)
    assert Device(cuda).fault() is None
    monkeypatch.setattr(cuda, "open", cudnn_alone)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [cuda_backend.PROVIDER])
    assert "no kernels for the card: upgrade it, or use inference.device=webgpu" in Device(cuda).fault()


@pytest.mark.skipif(bool(gpus.survey().gpus), reason="needs a machine with no GPU")
def test_when_the_real_wheel_cannot_reach_a_gpu_auto_warns_and_cuda_is_refused(caplog):
    _, totals = new_loader()
    assert totals().get("playmesh_device", device="cpu", reason="gpu_failed") == 1
    assert "running on cpu: cuda:0 cannot work" in caplog.text and "CUDA" in caplog.text
    with pytest.raises(PlaymeshError, match=r"inference\.device=cuda:0 cannot work: .*CUDA"):
        new_loader(device="cuda:0")


def test_a_real_allocation_failure_is_known_for_one():
    huge = models.model(
        "(float[n, 1, 1] x) => (float[n, a, b] y)",
        "s = Constant<value = int64[3] {1, 16777216, 16777216}>() y = Expand(x, s)",
    )
    with pytest.raises(OutOfMemory):
        Model(huge).run({"x": np.ones((1, 1, 1), np.float32)})


def test_the_installed_onnx_runtime_knows_every_cuda_option_and_message_that_is_relied_on():
    folder = Path(onnxruntime.__file__).parent / "capi"
    if not (provider := folder / "libonnxruntime_providers_cuda.so").exists():
        pytest.skip("this wheel has no CUDA provider")
    binaries = provider.read_bytes() + next(folder.glob("onnxruntime_pybind11_state*")).read_bytes()
    options = cuda_backend.provider_options(SessionOptions())
    for word in (*options, *filter(str.isalpha, options.values()), "gpu_graph_id"):
        assert f"{word}\0".encode() in binaries, word
    for message in ("Available memory of", "Failed to allocate memory"):
        assert message.encode() in binaries and type(errors.classified(Exception(message))) is OutOfMemory
