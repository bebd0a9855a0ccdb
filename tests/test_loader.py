"""The choice of precision, layout and device as a model loads, and what happens when one fails."""

import contextlib

import numpy as np
import onnx
import pytest
import torch

from playmesh.backends import agreement, checked, precision, typical
from playmesh.backends import cuda as cuda_backend
from playmesh.backends.device import Device
from playmesh.backends.errors import Mismatch, ModelError
from playmesh.backends.mode import Mode
from playmesh.backends.model import Model
from playmesh.config import pretrained
from playmesh.errors import PlaymeshError
from playmesh.hardware.placement import Allocation
from playmesh.inference.versions import Opener
from playmesh.models import loader
from playmesh.models.loader import Rules
from playmesh.networks import build
from playmesh.rules import registry
from playmesh.store import exported
from playmesh.store.models import ModelRepository
from playmesh.trainer.publisher import Publisher
from support import models
from support.cards import ARENA_FULL, GB, StandInCuda
from support.loading import GPU_POST, load, new_loader, serve
from support.toys import random_positions


def published(folder, name="board", game="connect_four", spread=0.03):
    """A network whose answers differ from position to position; with more positions than it carries."""
    torch.manual_seed(0)
    game, repository = registry.create(game), ModelRepository(folder)
    network, states = build.create(name, game).eval(), random_positions(game, 200, np.random.default_rng(0))
    for parameter in network.parameters():
        parameter.data += spread * torch.randn_like(parameter)
    positions = typical.Positions.of_states(game, states)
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


@pytest.mark.parametrize("overflows", {True, precision._sums_can_overflow()})
def test_a_trained_go_network_is_accurate_enough_in_int8(monkeypatch, overflows):
    monkeypatch.setattr(precision, "_sums_can_overflow", lambda: overflows)
    reference = Model(exported.newest_model(pretrained.FOLDER / "go"))
    narrow = Model(precision.converted(reference.source, "int8", typical.calibration_rows(reference)))
    given = agreement.sample(reference)
    divergence, value = agreement.search_errors(narrow.run(given.inputs), given.outputs, given.legal)
    assert 0 < divergence.mean() < agreement.MOST_DIVERGENCE and value.mean() < agreement.MOST_VALUE_ERROR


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
