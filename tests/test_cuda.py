"""The CUDA driver and wheel, as far as they can be tried without a card."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from playmesh.backends import cuda as cuda_backend
from playmesh.backends import cuda_driver, errors
from playmesh.backends.base import SessionOptions
from playmesh.backends.cpu import Cpu
from playmesh.backends.device import Device
from playmesh.backends.errors import OutOfMemory
from playmesh.backends.model import Model
from playmesh.errors import PlaymeshError
from playmesh.hardware import gpus
from support import meshes, models
from support.cards import StandInCuda
from support.loading import GPU_POST, new_loader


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
