"""Loads models as the services do."""

from playmesh.backends import checked
from playmesh.backends.cpu import Cpu
from playmesh.backends.device import Device
from playmesh.backends.mode import Mode
from playmesh.backends.model import Model
from playmesh.config.settings import InferenceSettings
from playmesh.hardware.placement import Allocation
from playmesh.inference.metrics import InferenceMetrics
from playmesh.models.loader import Loader, Rules
from playmesh.telemetry.snapshots import add_up
from support import models
from support.cards import GB, hardware

ON_GPU = Mode(64, GB, padding=True)
GPU_POST = Allocation(2, hardware(1).survey.gpus[0], 2 * GB)
CONVOLUTION = models.model(
    "(float[n, 1, 2, 2] x) => (float[n, 1, 2, 2] y)",
    "k = Constant<value = float[1, 1, 1, 1] {3}>() y = Conv(x, k)",
)


def load(file, mode, backend=None):
    return checked.load(file, Model(file), mode, Device(backend or Cpu()))


def new_loader(allocation=GPU_POST, **settings):
    metrics = InferenceMetrics()
    return Loader(InferenceSettings(**settings), allocation, metrics), lambda: add_up([metrics.snapshot()])


def serve(loader, file, version=1):
    return loader.load("m", version, file, Model(file), Rules(own_model=True))
