import numpy as np
import psutil
import pytest
import torch

from playmesh.backends.model import Model
from playmesh.errors import PlaymeshError
from playmesh.games.blob.game import Blob
from playmesh.networks import build
from playmesh.networks.export import OnnxExporter
from playmesh.store.models import ModelRepository
from playmesh.trainer.publisher import Publisher
from support.toys import random_positions


@pytest.mark.parametrize("name", ["blob-towers", "blobnet-small"])
def test_each_published_version_computes_what_torch_does(tmp_path, name):
    game, models = Blob(mixed=True), ModelRepository(tmp_path)
    network = build.create(name, game).eval()
    publisher = Publisher(game, network, models)
    rows = game.encode(random_positions(game, 300, np.random.default_rng(0)))
    with torch.no_grad():
        for _ in range(2):
            for parameter in network.parameters():
                parameter += 0.02 * torch.randn_like(parameter)
            model = Model(models.file("blob", publisher.publish(network.state_dict())))
            for got, want in zip(model.run({"rows": rows}), network(torch.from_numpy(rows)), strict=True):
                np.testing.assert_allclose(got, want, atol=1e-4)


def test_exports_leave_no_memory_behind():
    network = build.create("blobnet-small", Blob())
    exporter, resident = OnnxExporter(network, Blob().shape, {}), []
    for _ in range(100):
        size = len(exporter.export(network))
        resident.append(psutil.Process().memory_info().rss)
    assert resident[-1] - resident[10] < 20 * size


def test_an_export_that_differs_from_torch_is_not_published(tmp_path):
    class TwoFaced(torch.nn.Linear):
        def forward(self, rows):
            outputs = super().forward(rows.float()) + float(torch.onnx.is_in_onnx_export())
            return outputs[:, :6], outputs[:, 6:]

    network, models = TwoFaced(Blob().shape.features, 10), ModelRepository(tmp_path)
    with pytest.raises(PlaymeshError, match="differs from torch"):
        Publisher(Blob(), network, models).publish(network.state_dict())
    assert not models.names()


def test_a_network_that_mixes_its_rows_is_not_published(tmp_path):
    class Centred(torch.nn.Linear):
        def forward(self, rows):
            outputs = super().forward(rows.float() - rows.float().mean(0))
            return outputs[:, :6], outputs[:, 6:]

    network = Centred(Blob().shape.features, 10)
    with pytest.raises(PlaymeshError, match="depends on the other rows"):
        Publisher(Blob(), network, ModelRepository(tmp_path)).publish(network.state_dict())


@pytest.mark.parametrize(("name", "size"), [("blobnet-small", 361_000), ("blobnet", 4_917_000)])
def test_the_reference_networks_have_their_stated_size(name, size):
    assert sum(p.numel() for p in build.create(name, Blob()).parameters()) == pytest.approx(size, rel=0.1)
