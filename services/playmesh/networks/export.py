"""Turns a torch network into ONNX files."""

import copy
import io
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from torch import nn

from playmesh import plugins
from playmesh.rules.base import POLICY, ROWS, VALUE, Shape
from playmesh.rules.lists import made_up_rows

OPSET = 18


class OnnxExporter:
    """Traces the graph once. After that an export only swaps the weights, which takes milliseconds."""

    def __init__(self, network: nn.Module, shape: Shape, metadata: Mapping[str, str]) -> None:
        traced = copy.deepcopy(network).cpu().eval()
        with torch.no_grad():
            # The tracer merges tensors that are equal, as fresh ones often are.
            for tensor in traced.state_dict().values():
                if tensor.is_floating_point():
                    tensor.uniform_()
        file, axes = io.BytesIO(), {name: {0: "n"} for name in (ROWS, POLICY, VALUE)}
        if shape.lists:
            axes[ROWS][1], axes[POLICY][1] = "bytes", "slots"
        with (
            warnings.catch_warnings(action="ignore"),
            plugins.blamed_on("the network cannot be exported to ONNX"),
        ):
            # The TorchScript exporter: the newer one adds five seconds to every start.
            torch.onnx.export(
                traced,
                (torch.from_numpy(0 * made_up_rows(shape, 3, np.random.default_rng(0))),),
                file,  # type: ignore[arg-type]
                input_names=[ROWS],
                output_names=[POLICY, VALUE],
                dynamic_axes=axes,
                opset_version=OPSET,
                do_constant_folding=False,  # which would rename the weights
                dynamo=False,
            )
        model = onnx.load_from_string(file.getvalue())
        for output, width in zip(model.graph.output, (shape.actions, shape.seats), strict=True):
            if 1 not in axes[output.name]:
                output.type.tensor_type.shape.dim[1].dim_value = width
        self._template, self._metadata = model.SerializeToString(), dict(metadata)

    def export(self, network: nn.Module, metadata: Mapping[str, str] = {}) -> bytes:
        """`network` must be built like the one that was traced."""
        # A new message each time, since protobuf frees no value that is replaced until its message goes.
        model, weights = onnx.load_from_string(self._template), network.state_dict()
        onnx.helper.set_model_props(model, self._metadata | dict(metadata))
        for tensor in model.graph.initializer:
            if tensor.name in weights:  # or it is a constant
                tensor.raw_data = weights[tensor.name].cpu().numpy().tobytes()
        return bytes(model.SerializeToString())
