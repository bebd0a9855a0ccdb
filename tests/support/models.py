"""Small ONNX models, and the real inference service around them."""

import asyncio
import contextlib
from types import SimpleNamespace

import onnx.parser

from playmesh.config import resolve
from playmesh.config.sources import Options
from playmesh.hardware.placement import Allocation
from playmesh.inference import service
from playmesh.inference.catalog import Catalog
from playmesh.inference.metrics import InferenceMetrics
from playmesh.models.loader import Loader
from playmesh.store.models import ModelRepository


def model(signature, body):
    text = f'<ir_version: 9, opset_import: ["" : 18]> test {signature} {{ {body} }}'
    return onnx.parser.parse_model(text).SerializeToString()


def times(factor, shape="n, 2"):
    return model(
        f"(float[{shape}] x) => (float[{shape}] y)",
        f"k = Constant<value_float = {factor:.1f}>() y = Mul(x, k)",
    )


def weighted(factor, operator="Mul"):
    """Like `times`, with the factor as a weight: versions that differ in it have the same graph."""
    weights = f"<float[2] w = {{{factor}, {factor}}}>"
    return model(f"(float[n, 2] x) => (float[n, 2] y) {weights}", f"y = {operator}(x, w)")


def allow_batching(folder, *names):
    for name in names:
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "config.pbtxt").write_text("max_batch_size: 4096")


TWO_CORES = Allocation(threads=2)
# Raises for an index past 2.
LOOKUP = model(
    "(int64[n] x) => (float[n] y)", "t = Constant<value = float[3] {10, 20, 30}>() y = Gather(t, x)"
)


@contextlib.asynccontextmanager
async def serve(folder, own_model=None, security=None, allocation=TWO_CORES, **inference):
    metrics = InferenceMetrics()
    chosen = {
        f"inference.{key}": value
        for key, value in {"address": "127.0.0.1:0", "device": "cpu", **inference}.items()
    }
    chosen |= {f"security.{key}": value for key, value in (security or {}).items()}
    settings = resolve.without_run(Options(assignments=[f"{key}={value}" for key, value in chosen.items()]))
    catalog = Catalog(
        ModelRepository(folder), Loader(settings.inference, allocation, metrics), metrics, own_model=own_model
    )
    catalog.refresh()
    async with service.serving(settings, catalog, metrics) as (listening, batcher):
        follower = asyncio.create_task(service.follow(catalog, listening, batcher))
        try:
            yield SimpleNamespace(
                address=listening.address,
                follower=follower,
                catalog=catalog,
                metric=metrics.registry.get_sample_value,
            )
        finally:
            follower.cancel()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)
