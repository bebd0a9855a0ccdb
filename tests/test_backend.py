"""Padding, precisions and the checks at load: on the CPU, on a stand-in for CUDA, and with --gpu on a GPU."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from playmesh import networks
from playmesh.errors import PlaymeshError
from playmesh.games.blob.game import Blob
from playmesh.inference import loader
from playmesh.inference.loader import Loader
from playmesh.inference.meters import InferenceMeters
from playmesh.runtime import gpus
from playmesh.runtime.backend import checked, model
from playmesh.runtime.backend.checked import Mode
from playmesh.runtime.backend.model import Cuda, Model, ModelError, OutOfMemory
from playmesh.runtime.backend.padded import DeviceThread
from playmesh.runtime.placement import Post
from playmesh.runtime.settings import InferenceSettings
from playmesh.runtime.snapshots import add_up
from playmesh.store.models import ModelRepository
from playmesh.trainer.publisher import Publisher
from support import models
from support.cards import ARENA_FULL, GB, StandInCuda, hardware
from support.toys import random_positions

ON_GPU = Mode(64, GB, padding=True)
GPU_POST = Post(2, hardware(1).survey.gpus[0], 2 * GB)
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


def load(file, mode):
    return checked.load(file, Model(file), mode, DeviceThread())


def on_real_gpu(*modes):
    return [pytest.param(mode, marks=pytest.mark.gpu) for mode in modes]


@pytest.mark.parametrize("name", ["blob-towers", "blobnet-small"])
@pytest.mark.parametrize(
    "mode",
    [
        Mode(64, padding=True),
        Mode(64, precision="fp16", padding=True),
        Mode(64, precision="int8"),
        *on_real_gpu(
            Mode(4096, GB),
            Mode(4096, GB, padding=True),
            Mode(4096, GB, "fp16", padding=True),
            Mode(4096, GB, "fp16", padding=True, cuda_graphs=True),
        ),
    ],
    ids=str,
)
def test_callers_side_by_side_get_what_torch_gives_at_every_size(tmp_path, name, mode):
    torch.manual_seed(0)
    game, repository = Blob(), ModelRepository(tmp_path)
    network = networks.create(name, game.shape).eval()
    file = repository.file("blob", Publisher(game, network, repository).publish(network))
    loaded = load(file, mode)
    assert (loaded.mode, loaded.fault) == (mode, None)
    rows = game.encode(random_positions(game, 2 * mode.max_batch, np.random.default_rng(0)))
    with torch.no_grad():
        expected = [output.numpy() for output in network(torch.from_numpy(rows))]
    tolerance = {"fp32": 5e-3 if mode.gpu_bytes else 1e-4, "fp16": 0.02, "int8": 0.15}[mode.precision]
    parts = [
        slice(size // 2, size // 2 + size) for size in (*range(1, 40), mode.max_batch - 1, mode.max_batch)
    ]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda part: loaded.run({"rows": rows[part]}), parts))
    for part, answer in zip(parts, answers, strict=True):
        for got, want in zip(answer, expected, strict=True):
            np.testing.assert_allclose(got, want[part], atol=tolerance * np.abs(want).max())
    assert (mode.precision == "fp32") or not np.allclose(answers[-1][0], expected[0][parts[-1]], 0, 1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("graphs", [False, True])
def test_on_a_gpu_a_convolution_is_served_while_others_load(saved, graphs):
    file, device, x = saved(CONVOLUTION), DeviceThread(), np.ones((5, 1, 2, 2), np.float32)
    mode = ON_GPU._replace(cuda_graphs=graphs)
    served = checked.load(file, Model(file), mode, device)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(lambda: [checked.load(file, Model(file), mode, device).fault for _ in range(5)])
        while not loading.done():
            assert (served.run({"x": x})[0] == 3).all()
    assert [served.fault, *loading.result()] == [None] * 6


@pytest.mark.gpu
def test_on_a_gpu_the_memory_limit_holds(saved):
    wide = saved(models.model("(float[n, 4096] x) => (float[n, 4096] y)", "a = Relu(x) y = Mul(a, x)"))
    loaded = load(wide, Mode(4096, 2**24, padding=True))
    assert isinstance(loaded.fault, OutOfMemory) and loaded.mode.max_batch < 4096


def test_buffers_can_be_freed_in_the_middle_of_handing_work_to_any_executor(monkeypatch):
    def collect_then_start(thread):  # an executor holds a lock of all executors here
        owners.clear()
        start(thread)

    device, owners, buffers, start = DeviceThread(), [set()], ["a buffer"], threading.Thread.start
    device.free_with(owners[0], buffers)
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
    loaded = load(saved(CONVOLUTION), ON_GPU._replace(cuda_graphs=True))
    assert loaded.run({"x": np.ones((17, 1, 2, 2), np.float32)})[0].shape == (17, 1, 2, 2)
    assert cuda.calls[-1] == (32, "4")
    assert sorted(set(cuda.calls)) == [(1, "1"), (4, "2"), (16, "3"), (32, "4"), (64, "5")]
    assert cuda.opened == [Cuda(GB, graphs=True)] and len(cuda.threads) == 1


def test_without_graphs_a_convolution_has_a_session_for_each_size_within_the_budget(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch)
    load(saved(CONVOLUTION), ON_GPU)
    assert len(cuda.opened) == 5 and 0.99 * GB < sum(session.memory_bytes for session in cuda.opened) <= GB


def test_a_graph_that_replays_old_input_at_one_size_is_turned_off_alone(saved, monkeypatch):
    StandInCuda(monkeypatch, lambda cuda, rows: cuda.graphs and rows == 32 and "stale")
    loaded = load(saved(models.times(2)), ON_GPU._replace(precision="fp16", cuda_graphs=True))
    assert loaded.mode.options() == ["fp16", "padding"] and "at 32 rows, y differs" in str(loaded.fault)


def test_a_gpu_that_is_wrong_with_every_option_off_refuses_the_model(saved, monkeypatch):
    StandInCuda(monkeypatch, lambda cuda, rows: "stale")
    with pytest.raises(ModelError, match="differs from the CPU's float32 answer"):
        load(saved(models.times(2)), ON_GPU._replace(precision="fp16"))


def test_a_model_whose_width_varies_runs_unpadded_and_is_still_checked(saved, monkeypatch):
    cuda, file = StandInCuda(monkeypatch), saved(models.times(2, "n, width"))
    assert load(file, ON_GPU).run({"x": np.ones((2, 3), np.float32)})[0].sum() == 12
    cuda.fault = lambda cuda, rows: "stale"
    with pytest.raises(ModelError, match="differs"):
        load(file, ON_GPU)


def new_loader(post=GPU_POST, **settings):
    meters = InferenceMeters()
    return Loader(InferenceSettings(**settings), post, meters), lambda: add_up([meters.snapshot()])


def serve(loader, file, version=1):
    return loader.load("m", version, file, Model(file), own_model=True)


def test_an_option_that_fails_is_turned_off_for_good_with_one_warning(saved, monkeypatch, caplog):
    def overflowing(file, precision):  # the CPU computes float16 in float32, and so would not overflow
        return file if precision == "fp32" else models.times(7)

    StandInCuda(monkeypatch)
    monkeypatch.setattr(checked.precision, "converted", overflowing)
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
    loader, totals = new_loader(device="cuda:0")
    assert [serve(loader, saved(models.times(2))).max_batch for _ in range(2)] == [1024, 1024]
    assert "the acting pool ran out of memory" in caplog.text and "inference.memory_gb" in caplog.text
    assert totals().get("playmesh_batch_halvings_total", pool="acting") == 1
    (served := serve(loader, saved(models.times(2)))).shrink(3)
    assert (served.max_batch, serve(loader, saved(models.times(2))).max_batch) == (512, 1024)


def test_a_gpu_that_cannot_run_the_first_version_stops_the_service(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch)
    loader, _ = new_loader(device="cuda:0")
    cuda.fault = lambda cuda, rows: "stale"
    with pytest.raises(PlaymeshError, match="cuda:0 cannot run m: at 16 rows") as caught:
        serve(loader, saved(models.times(2)))
    assert not isinstance(caught.value, ModelError)


@pytest.mark.parametrize(("gpu_rate", "device", "workers"), [(900, "cpu", 6), (1100, "cuda:0", 2)])
def test_auto_times_both_devices_and_takes_the_quicker(saved, monkeypatch, caplog, gpu_rate, device, workers):
    cuda, real = StandInCuda(monkeypatch), loader.speed.rows_per_second

    def rate(run, rows, batch, callers, _seconds):
        cuda.calls.clear()
        real(run, rows, batch, callers, 0.01)
        return gpu_rate if cuda.calls else 1000

    monkeypatch.setattr(loader.speed, "rows_per_second", rate)
    with caplog.at_level(logging.INFO):
        auto, totals = new_loader(GPU_POST._replace(threads=6))
        served = serve(auto, saved(models.times(2)))
    assert f"running on {device}: at 256 rows a batch, cuda:0 does {gpu_rate:,} rows/s" in caplog.text
    assert totals().get("playmesh_device", device=device, reason="quicker") == 1
    assert (auto.workers, served.max_batch) == (workers, 1024 if device == "cpu" else 4096)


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
    options = Cuda(0).provider_options()
    for word in (*options, *filter(str.isalpha, options.values()), "gpu_graph_id"):
        assert f"{word}\0".encode() in binaries, word
    for message in ("Available memory of", "Failed to allocate memory", "CUDA error"):
        assert message.encode() in binaries and type(model.classified(Exception(message))) is not ModelError
