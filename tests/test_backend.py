"""Sessions, padding and captured graphs: on the CPU, and on a stand-in for what is CUDA's alone."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from playmesh.backends import checked, graphs, precision, speed
from playmesh.backends import cuda as cuda_backend
from playmesh.backends.base import SessionOptions
from playmesh.backends.binding import BoundSession
from playmesh.backends.compact import OnDevice
from playmesh.backends.cpu import Cpu
from playmesh.backends.device import Device, free_with
from playmesh.backends.errors import ModelError
from playmesh.backends.mode import Mode
from playmesh.backends.model import Model
from playmesh.games.blob.game import Blob
from playmesh.networks import build
from playmesh.store.models import ModelRepository
from playmesh.trainer.publisher import Publisher
from support import models
from support.cards import ARENA_FULL, GB, StandInCuda
from support.loading import CONVOLUTION, ON_GPU, load
from support.toys import random_positions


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
    free_with(owners[0], buffers.clear)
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
    replays = dict(call for call in cuda.calls if call[1])
    assert cuda.calls[0][0] == 64 and [call for call in cuda.calls if call[1]][-1] == (24, replays[24])
    assert sorted(replays) == ON_GPU.sizes() and len(set(replays.values())) == len(replays)
    assert cuda.opened == [SessionOptions(GB, graphs=True)] and len(cuda.threads) == 1


@pytest.mark.parametrize("most", [1, 7, 100, 257, 4096, 65_536])
def test_padding_is_at_most_a_ninth_of_any_but_a_small_batch(most):
    sizes, rows = np.array(Mode(most).sizes()), np.arange(1, most + 1)
    padded = sizes[np.searchsorted(sizes, rows)]
    assert sizes[-1] == most and len(sizes) < 100 and (padded - rows <= np.maximum(padded / 9, 7)).all()


def test_with_streams_callers_share_one_session_and_compute_at_the_same_time_from_pinned_memory(
    saved, monkeypatch
):
    def in_pinned_memory(_self, _slot, inputs, outputs):
        arrays = [*inputs.values(), *outputs.values()]
        assert all(any(np.shares_memory(array, block) for block in cuda.pinned) for array in arrays)
        real_run(_self, _slot, inputs, outputs)

    cuda, both, real_run = StandInCuda(monkeypatch), threading.Barrier(2), BoundSession.run
    monkeypatch.setattr(BoundSession, "run", in_pinned_memory)
    loaded = load(saved(CONVOLUTION), ON_GPU, cuda)
    cuda.fault = lambda _options, _rows: both.wait(60)
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda x: loaded.run({"x": np.full((9, 1, 2, 2), x, np.float32)})[0], (1, 2))
        assert [answer.mean() for answer in answers] == [3, 6]
    assert cuda.opened == [SessionOptions(GB)]


def test_a_graph_that_replays_old_input_at_one_size_is_turned_off_alone(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch, lambda options, rows: options.graphs and rows == 64 and "stale")
    loaded = load(saved(models.times(2)), ON_GPU._replace(precision="fp16", cuda_graphs=True), cuda)
    assert loaded.mode.options() == ["fp16", "padding"] and "at 64 rows, a graph's y" in str(loaded.fault)


def test_a_graph_that_goes_wrong_after_a_swap_gives_no_wrong_answer_and_is_turned_off(saved, monkeypatch):
    def swapped(factor, old):
        file = saved(models.weighted(factor))
        return checked.load(
            file, Model(file), old.next_mode if old else mode, device, old.built if old else {}
        )

    cuda, x = StandInCuda(monkeypatch), {"x": np.ones((40, 2), np.float32)}
    device, mode, loaded = Device(cuda), ON_GPU._replace(cuda_graphs=True), None
    for factor in (2, 3, 4):
        loaded = swapped(factor, loaded)
        assert [loaded.run(x)[0].mean() for _ in range(4)] == [factor] * 4
    cuda.fault = lambda options, rows: options.graphs and rows == 40 and "stale"
    loaded = swapped(5, loaded)
    assert loaded.mode.cuda_graphs and [loaded.run(x)[0].mean() for _ in range(4)] == [5] * 4
    assert swapped(6, loaded).lost == ["cuda_graphs"]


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
    device, mode, old, graphs_so_far = Device(cuda), ON_GPU._replace(cuda_graphs=True), None, []
    for factor in range(2, 9):
        file = saved(models.weighted(factor))
        new = checked.load(file, Model(file), mode, device, old.built if old else {})
        assert new.fault is None and new.run(x)[0][0, 0] == factor
        assert not old or old.run(x)[0][0, 0] == factor - 1
        old = new
        graphs_so_far.append(max(graph for _, graph in cuda.calls))
    assert len(cuda.opened) == 1 and graphs_so_far[1] == graphs_so_far[-1]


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
    assert max(alive) == 1


@pytest.mark.parametrize(("asked", "use_tf32"), [("fp32", "0"), ("tf32", "1"), ("fp16", "1")])
def test_fp32_is_true_float32_and_the_others_keep_the_tensor_cores(saved, monkeypatch, asked, use_tf32):
    cuda = StandInCuda(monkeypatch)
    assert not load(saved(models.weighted(2)), ON_GPU._replace(precision=asked), cuda).fault
    assert [cuda_backend.provider_options(options)["use_tf32"] for options in cuda.opened] == [use_tf32]


def test_only_the_weights_inputs_are_narrowed_to_fp16(saved):
    graph = precision.converted_graph(
        graphs.Folded(saved(models.weighted(2))).split(ON_GPU, OnDevice()), "fp16"
    )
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
