"""The execution providers for GPUs. To add one, write its module in this folder, and list it here."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from playmesh.hardware.gpus import Gpu, Survey

if TYPE_CHECKING:
    from playmesh.backends.base import Backend


class Provider(NamedTuple):
    """Its parts are named, not imported, since every service lists the devices and few need ONNX Runtime."""

    title: str
    surveyor: str  # a function that gives a Survey, whose devices are named PROVIDER:N
    backend: str  # a subclass of Backend, made from one of those devices

    def survey(self) -> Survey:
        found: Survey = pkgutil.resolve_name(self.surveyor)()
        return found

    def open(self, gpu: Gpu) -> "Backend":
        backend: Backend = pkgutil.resolve_name(self.backend)(gpu)
        return backend


# By their names in `inference.device`, which are lower-case letters. `auto` takes the first with a GPU.
PROVIDERS = {
    "cuda": Provider("CUDA", "playmesh.hardware.gpus:survey", "playmesh.backends.cuda:Cuda"),
    "webgpu": Provider("WebGPU", "playmesh.hardware.adapters:survey", "playmesh.backends.webgpu:WebGpu"),
}


def besides_cuda() -> dict[str, Provider]:
    """These serve inference alone."""
    return {name: provider for name, provider in PROVIDERS.items() if name != "cuda"}
