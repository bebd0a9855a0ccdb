"""Padding, precisions and the checks at load on the CPU; and on a stand-in, what is CUDA's alone."""

import contextlib
import ctypes
import gc
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from playmesh.backends import agreement, checked, cuda_driver, errors, graphs, precision, speed, typical
from playmesh.backends import cuda as cuda_backend
from playmesh.backends.base import SessionOptions
from playmesh.backends.binding import BoundSession
from playmesh.backends.compact import OnDevice
from playmesh.backends.cpu import Cpu
from playmesh.backends.device import Device, free_with
from playmesh.backends.errors import Mismatch, ModelError, OutOfMemory
from playmesh.backends.mode import Mode
from playmesh.backends.model import Model
from playmesh.config.settings import InferenceSettings
from playmesh.errors import PlaymeshError
from playmesh.games.blob.game import Blob
from playmesh.hardware import gpus
from playmesh.hardware.placement import Allocation
from playmesh.inference.metrics import InferenceMetrics
from playmesh.inference.versions import Opener
from playmesh.models import loader
from playmesh.models.loader import Loader, Rules
from playmesh.networks import build
from playmesh.rules import registry
from playmesh.rules.moves import legal_moves_of
from playmesh.store.models import ModelRepository
from playmesh.telemetry.snapshots import add_up
from playmesh.trainer.publisher import Publisher
from support import meshes, models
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


def new_loader(allocation=GPU_POST, **settings):
    metrics = InferenceMetrics()
    return Loader(InferenceSettings(**settings), allocation, metrics), lambda: add_up([metrics.snapshot()])


def serve(loader, file, version=1):
    return loader.load("m", version, file, Model(file), Rules(own_model=True))


def published(folder, name="board", game="connect_four", spread=0.03):
    """A network whose answers differ from position to position; with more positions than it carries."""
    torch.manual_seed(0)
    game, repository = registry.create(game), ModelRepository(folder)
    network, states = build.create(name, game).eval(), random_positions(game, 200, np.random.default_rng(0))
    for parameter in network.parameters():
        parameter.data += spread * torch.randn_like(parameter)
    positions = typical.Positions.of(
        game.encode(states), legal_moves_of(game, states).moves, game.shape.actions
    )
    metadata = typical.as_metadata(positions, calibrates=True)
    version = Publisher(game, network, repository).publish(network.state_dict(), 0, metadata)
    return repository.file(game.name, version), positions


@pytest.mark.parametrize(("gain", "expected"), [(0, 1), (1e9, 0)])
def test_a_board_network_is_served_in_int8_where_that_is_quicker(tmp_path, monkeypatch, gain, expected):
    file, (rows, _) = published(tmp_path, spread=0.01)
    monkeypatch.setattr(loader, "INT8_GAIN", gain)
    loading, _ = new_loader(Allocation(1))
    served = loading.load("m", 1, file, Model(file), Rules(own_model=True, has_typical_rows=True))
    unseen = {"rows": rows[2 * typical.COUNT :]}
    for got, want, alone in zip(
        served.run(unseen), Model(file).run(unseen), served.run({"rows": unseen["rows"][:1]}), strict=True
    ):
        assert np.abs(got - want).max() < 0.1 * np.abs(want).max()
        assert int(not np.array_equal(got, want)) == expected
        assert np.allclose(
            got[:1], alone, atol=1e-5
        )  # the scales are fixed, so rows do not affect each other


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda policy, value, legal: (policy + 50 * ~legal, value), None),
        (lambda policy, value, legal: (policy + 3, value + 0.01), None),
        (lambda policy, value, legal: (policy + 0.5 * (np.arange(7) == 3), value), "policy diverges"),
        (lambda policy, value, legal: (policy, value + 0.03), "value differs"),
        (lambda policy, value, legal: (policy, value + 0.3 * (np.arange(64) == 5)[:, None]), "up to 0.3"),
        (lambda policy, value, legal: (policy * np.nan, value), "policy diverges"),
    ],
)
def test_a_reduced_precision_is_judged_by_the_policy_over_legal_moves_and_by_the_value(
    tmp_path, change, cause
):
    file, positions = published(tmp_path)
    given = agreement.sample(reference := Model(file))
    assert (given.legal == positions.legal[:64]).all() and not given.legal.all()
    with pytest.raises(Mismatch, match=cause) if cause else contextlib.nullcontext():
        changed = list(change(*given.outputs, given.legal))
        agreement.check(lambda _: changed, reference, Mode(64, precision="int8"), given, [64], packed=False)


def test_fp16_that_fails_gives_way_to_tf32_with_one_warning_until_a_version_passes(
    saved, monkeypatch, caplog
):
    def overflowing(split, precision):  # the CPU computes float16 in float32, and so would not overflow
        clipped = models.model(
            "(float[n, 2] x, float[2] w) => (float[n, 2] y)",
            "m = Constant<value_float = 9.0>() k = Min(w, m) y = Mul(x, k)",
        )
        return clipped if precision == "fp16" else split.graph

    cuda, found = StandInCuda(monkeypatch), []
    monkeypatch.setattr(precision, "converted_graph", overflowing)
    loader, totals = new_loader(device="cuda:0", max_batch=16)
    opened = len(cuda.opened)
    for version, factor in enumerate((20, 30, 4), 1):
        served = serve(loader, saved(models.weighted(factor)), version)
        assert served.run({"x": np.ones((1, 2), np.float32)})[0].tolist() == [[factor, factor]]
        options = totals().by_label("playmesh_inference_option", "option")
        found.append([option for option, is_on in options.items() if is_on])
    assert found == [["tf32", "padding"]] * 2 + [["fp16", "padding"]] and len(cuda.opened) == opened + 2
    assert caplog.text.count("turning off fp16 for m until a version passes") == 1


def test_an_option_that_the_device_lacks_is_not_tried_again(saved, monkeypatch, caplog):
    def lacking(split, precision):
        tried.append(precision)
        return split.graph if precision != "fp16" else b"no such kernel"

    StandInCuda(monkeypatch)
    (loader, _), tried = new_loader(device="cuda:0", max_batch=16), []
    monkeypatch.setattr(precision, "converted_graph", lacking)
    assert [serve(loader, saved(models.weighted(n)), n).mode.precision for n in (1, 2)] == ["tf32"] * 2
    assert tried == ["fp16", "tf32"] and caplog.text.count("turning off fp16 for m from version 1 on") == 1


@pytest.mark.parametrize("name", ["board", "resnet"])
@pytest.mark.parametrize("narrow", ["tf32", "fp16"])
def test_convolutions_run_in_nhwc_and_their_next_version_builds_nothing(tmp_path, monkeypatch, name, narrow):
    cuda, built = StandInCuda(monkeypatch), {}
    device, mode = Device(cuda), Mode(8, GB, narrow, padding=True, compact=True, nhwc=True)
    for spread in (0.02, 0.03):
        file, (rows, _) = published(tmp_path, name, "othello", spread)
        loaded = checked.load(file, Model(file), mode, device, built)
        assert loaded.mode.nhwc and not loaded.fault and len(cuda.opened) == 1
        for got, want in zip(
            loaded.run({"rows": rows[-8:]}), Model(file).run({"rows": rows[-8:]}), strict=True
        ):
            np.testing.assert_allclose(
                got, want, atol=(1e-4 if narrow == "tf32" else 0.02) * np.abs(want).max()
            )
        built = loaded.built
    nodes = onnx.load_from_string(cuda.sources[0]).graph.node
    made_by = {name: node for node in nodes for name in node.output}
    convolutions = [node for node in nodes if "Conv" in node.op_type]
    assert {node.op_type for node in convolutions} == {"NhwcConv"}
    assert sum(made_by[node.input[0]].op_type == "Transpose" for node in convolutions) == 1  # the first
    assert not any(node.input[1] in made_by for node in convolutions)  # the host turns the filters
    options = cuda_backend.provider_options(cuda.opened[0])
    assert options["prefer_nhwc"] == options["fuse_conv_bias"] == "1"


def test_a_model_that_is_not_swapped_keeps_its_weights_as_constants_for_the_provider_to_turn(
    tmp_path, monkeypatch
):
    cuda = StandInCuda(monkeypatch)
    assert load(published(tmp_path)[0], Mode(8, GB, "fp16", True, nhwc=True, swapped=False), cuda).mode.nhwc
    assert [tensor.name for tensor in onnx.load_from_string(cuda.sources[0]).graph.input] == ["rows"]


def test_a_layout_that_the_card_gets_wrong_is_turned_off_and_fp16_comes_back(tmp_path, monkeypatch):
    StandInCuda(monkeypatch, lambda options, rows: options.nhwc and "stale")
    loader, file = new_loader(device="cuda:0", max_batch=4)[0], published(tmp_path)[0]
    modes = [serve(loader, file, version).mode for version in (1, 2)]
    assert [(mode.precision, mode.nhwc) for mode in modes] == [("fp32", False), ("fp16", False)]


def test_lack_of_memory_at_load_halves_the_batch_and_names_the_pool(saved, tmp_path, monkeypatch, caplog):
    def small_card(cuda, rows):
        if rows > 1500:
            raise Exception(ARENA_FULL)

    StandInCuda(monkeypatch, small_card)
    loader, totals = new_loader(device="cuda:0", max_batch=4096)
    assert [serve(loader, saved(models.times(2))).mode.max_batch for _ in range(2)] == [1024, 1024]
    assert "the acting pool ran out of memory" in caplog.text and "inference.memory_gb" in caplog.text
    assert totals().get("playmesh_batch_halvings_total", pool="acting") == 1
    (repository := ModelRepository(tmp_path / "served")).publish("m", 1, models.times(2))
    models.allow_batching(repository.root, "m")
    (served := Opener(loader).open("m", 1, repository.file("m", 1), None, True)).shrink(3)
    assert (served.max_batch, serve(loader, saved(models.times(2))).mode.max_batch) == (512, 1024)


def test_a_gpu_that_cannot_run_the_first_version_stops_the_service(saved, monkeypatch):
    cuda = StandInCuda(monkeypatch)
    loader, _ = new_loader(device="cuda:0")
    cuda.fault = lambda cuda, rows: rows > 1 and "stale"
    with pytest.raises(PlaymeshError, match=r"cuda:0 cannot run m: at [0-9]+ rows") as caught:
        serve(loader, saved(models.times(2)))
    assert not isinstance(caught.value, ModelError)


@pytest.mark.parametrize(
    ("fault", "device", "reason"), [(None, "cuda:0", "works"), ("stale", "cpu", "gpu_failed")]
)
def test_auto_takes_a_card_if_it_can_run_the_model(saved, monkeypatch, fault, device, reason):
    cuda = StandInCuda(monkeypatch)
    auto, totals = new_loader(GPU_POST._replace(threads=6))
    cuda.fault = lambda options, rows: fault
    assert serve(auto, saved(models.times(2))).run({"x": np.ones((1, 2), np.float32)})[0].sum() == 4
    assert (
        totals().get("playmesh_device") == totals().get("playmesh_device", device=device, reason=reason) == 1
    )
    assert auto.workers == (6 if fault else 2)


def test_the_driver_finds_its_card_by_uuid_sleeps_while_it_waits_and_frees_pinned_memory(
    tmp_path, monkeypatch
):
    source = Path(__file__).with_name("support") / "libcuda.c"
    subprocess.run([meshes.program("cc"), "-shared", "-fPIC", "-o", tmp_path / "cuda.so", source], check=True)
    monkeypatch.setattr(cuda_driver, "LIBRARY", str(tmp_path / "cuda.so"))

    def state(name):
        return ctypes.c_long.in_dll(ctypes.CDLL(cuda_driver.LIBRARY), name).value

    cuda = cuda_backend.Cuda(GPU_POST.gpu._replace(uuid="GPU-02020202-0202-0202-0202-020202020202"))
    device = Device(cuda)
    view = device.call(cuda.host_memory, 1000)[10:]
    view[:] = 7
    assert [device.call(state, name) for name in ("current", "flags", "live")] == [2, 4, 1]
    del view
    assert device.call(state, "live") == 0
    with pytest.raises(OutOfMemory):
        device.call(cuda.host_memory, 2**40)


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
